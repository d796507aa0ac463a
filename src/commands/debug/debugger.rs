//! Starts a tool under gdb, under lldb, or after any other command.

use std::env;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::process::{Command, ExitCode};

use floodlit_lit_compat::python_text::shlex_quote;
use floodlit_proto::text;

use super::replay::{Tool, find_program};
use crate::Failure;
use crate::failure::{UNFINISHED, say};

pub struct Debugger {
    kind: Kind,
    program: String,
    arguments: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Gdb,
    Lldb,
    /// It cannot be told what to give the tool, so it gets all of that itself.
    Other,
}

impl Debugger {
    /// `command` is the value of `--with`.
    pub fn find(command: Option<&str>) -> Result<Debugger, Failure> {
        let Some(command) = command else {
            let mut names = ["gdb", "lldb"];
            if cfg!(target_os = "macos") {
                names.reverse();
            }
            let found = names.iter().find_map(|it| Debugger::named(it, &[]));
            return found.ok_or_else(|| {
                Failure::usage(
                    "neither gdb nor lldb is on PATH. Install one, or name a command with --with",
                )
            });
        };
        let words = shlex::split(command);
        let words = words.ok_or_else(|| Failure::usage("--with has a quote that is not closed"))?;
        let Some((name, arguments)) = words.split_first() else {
            return Err(Failure::usage("--with needs a command, such as gdb"));
        };
        Debugger::named(name, arguments).ok_or_else(|| {
            Failure::usage(format!(
                "--with names '{name}', which is not found. Install it, or give its path"
            ))
        })
    }

    fn named(name: &str, arguments: &[String]) -> Option<Debugger> {
        let path = text::from_os(env::var_os("PATH").unwrap_or_default());
        let program = find_program(name, &env::current_dir().unwrap_or_default(), &path)?;
        // Such as gdb-multiarch, rust-gdb and lldb-19.
        let stem = text::from_os(text::to_path(name).file_stem()?);
        let kind = match stem.split('-').find(|it| matches!(*it, "gdb" | "lldb")) {
            Some("gdb") => Kind::Gdb,
            Some(_) => Kind::Lldb,
            None => Kind::Other,
        };
        let arguments = match arguments {
            [before @ .., last] if kind != Kind::Other && matches!(&**last, "--args" | "--") => {
                before
            }
            all => all,
        };
        Some(Debugger {
            kind,
            program,
            arguments: arguments.to_vec(),
        })
    }

    /// Waits for its end, and gives its exit code. It shares floodlit's terminal and process group.
    pub fn run(&self, tool: &Tool) -> Result<ExitCode, Failure> {
        if self.kind != Kind::Other && is_script(&tool.program) {
            return Err(Failure::usage(format!(
                "{} is a script, which a debugger cannot load. \
                 Choose another program with --tool, or pass a command such as --with 'bash -x'",
                tool.program
            )));
        }
        let mut command = match self.kind {
            Kind::Gdb => self.gdb(tool),
            Kind::Lldb => self.lldb(tool),
            Kind::Other => self.other(tool),
        };
        let status = command.args(tool.words().map(text::to_os)).status();
        let status = status
            .map_err(|error| Failure::usage(format!("cannot start {}: {error}", self.program)))?;
        let code = status.code().and_then(|code| u8::try_from(code).ok());
        Ok(ExitCode::from(code.unwrap_or(UNFINISHED)))
    }

    /// The user's arguments come last, since they may run the tool.
    fn command(&self, flag: &str, settings: &[String]) -> Command {
        let mut command = Command::new(text::to_os(&self.program));
        for setting in settings {
            command.arg(flag).arg(text::to_os(setting));
        }
        command.args(self.arguments.iter().map(|it| text::to_os(it)));
        command
    }

    /// For each `run`, gdb has `$SHELL` do `exec WRAPPER PROGRAM ARGUMENTS`.
    fn gdb(&self, tool: &Tool) -> Command {
        let setting = format!("set exec-wrapper {}", after_exec(tool));
        let mut command = self.command("-ex", &[setting]);
        command.env("SHELL", "/bin/sh").args(["-q", "--args"]);
        command
    }

    fn lldb(&self, tool: &Tool) -> Command {
        let quote = |word: &str| {
            let escaped = word.replace('\\', r"\\").replace('"', r#"\""#);
            format!("\"{}\"", escaped.replace('`', r"\`"))
        };
        let mut settings = vec![
            "settings set target.inherit-env false".to_owned(),
            format!("settings set target.input-path {}", quote(&tool.input)),
        ];
        if would_garble_terminal(tool) {
            settings.push("settings set target.output-path /dev/null".into());
        }
        let mut variables = Vec::new();
        for (name, value) in &tool.env {
            if value.contains(['\n', '\r']) {
                let cause = "since lldb's settings cannot hold a line break";
                say("warning", format!("the tool does not get {name}, {cause}"));
            } else {
                variables.push(quote(&format!("{name}={value}")));
            }
        }
        if !variables.is_empty() {
            let variables = variables.join(" ");
            settings.push(format!("settings set -- target.env-vars {variables}"));
        }
        let mut command = self.command("-O", &settings);
        command.current_dir(text::to_path(&tool.directory));
        command.arg("--");
        command
    }

    fn other(&self, tool: &Tool) -> Command {
        let mut command = Command::new("/bin/sh");
        let script = format!(r#"exec {} "$@""#, after_exec(tool));
        command.arg("-c").arg(text::to_os(&script)).arg("sh");
        let words = [&self.program].into_iter().chain(&self.arguments);
        command.args(words.map(|it| text::to_os(it)));
        command
    }
}

/// The shell text between `exec` and a program that gives it the tool's input, folder, limits and
/// environment. gdb counts on exactly one program, here `env`, between the shell and the tool.
fn after_exec(tool: &Tool) -> String {
    let variables = (tool.env.iter()).map(|(name, value)| shlex_quote(&format!("{name}={value}")));
    let output = match would_garble_terminal(tool) {
        true => " >/dev/null",
        false => "",
    };
    format!(
        "<{}{output}; {}; cd {} && exec /usr/bin/env -i {}",
        shlex_quote(&tool.input),
        tool.limits,
        shlex_quote(&tool.directory),
        Vec::from_iter(variables).join(" ")
    )
}

/// These flags make LLVM's tools write an object file, which they do even to a terminal.
fn would_garble_terminal(tool: &Tool) -> bool {
    let words = Vec::from_iter(tool.words().map(|word| word.trim_start_matches('-')));
    let writes_object = words
        .iter()
        .any(|it| matches!(*it, "filetype=obj" | "emit-obj"))
        || words.windows(2).any(|pair| pair == ["filetype", "obj"]);
    writes_object && io::stdout().is_terminal()
}

fn is_script(program: &str) -> bool {
    let mut start = [0; 2];
    let read = File::open(text::to_path(program)).and_then(|mut it| it.read_exact(&mut start));
    read.is_ok() && start == *b"#!"
}
