//! A job's lines as bash that needs no floodlit, for `show` and `debug`.
//!
//! A line that was written for bash stays as it is. One for lit's internal shell is translated, and
//! may call the `functions` that [`bash_setup`] defines.

mod builtins;
mod functions;
mod prefixes;
mod translation;

use floodlit_proto::{Job, ScriptLine, Shell};

use super::simple_bash::is_simple;
use super::{Command, Connector, List, Quoting, loose_words, parse_internal, parse_simple_bash};
use crate::python_text::{shlex_quote, strip};
pub use prefixes::program_words;
use translation::Translation;

#[derive(Debug, Default)]
pub struct BashLine {
    /// One list of commands, after which `|| exit` may be written.
    pub text: String,
    /// Sentences that say where bash may act otherwise than the run does.
    pub differences: Vec<&'static str>,
    /// The programs that it starts, in the order of their places. It is empty if only bash can tell.
    pub programs: Vec<String>,
}

impl BashLine {
    /// With a `wrapper`, each program is started as `WRAPPER PLACE WORDS...`. Its place tells it from
    /// the line's other commands, and starts with a number that grows from left to right.
    /// [`program_words`] finds the program among the words. `None` if lit cannot parse the line.
    pub fn of(job: &Job, line: &ScriptLine, wrapper: Option<&str>) -> Option<BashLine> {
        let command = &line.command;
        if command.is_empty() {
            return Some(BashLine::verbatim(":".into()));
        }
        if job.shell() == Shell::Internal {
            let dialect = job.dialect.unwrap_or_default();
            let list = parse_internal(command, Quoting::of(dialect))?;
            return Some(Translation::new(dialect, wrapper).line(&list));
        }
        let are_simple = |stages: &[Command]| stages.iter().all(|it| is_simple(it, stages.len()));
        let list = parse_simple_bash(command).filter(|it| it.iter().all(|it| are_simple(&it.1)));
        // lit writes these braces, and they decide what a comment or a last `&` does.
        let group = format!("{{ {}; }}", strip(command));
        Some(match (list, wrapper) {
            (Some(_), None) => BashLine::verbatim(strip(command).into()),
            (None, None) => BashLine::verbatim(group),
            (Some(list), Some(wrapper)) => wrap_parsed(&list, wrapper),
            (None, Some(wrapper)) => BashLine::verbatim(shadows(command, wrapper) + &group),
        })
    }

    fn verbatim(text: String) -> BashLine {
        BashLine {
            text,
            ..BashLine::default()
        }
    }

    /// Notes a program, and gives what is to be written before its command.
    fn add_program(&mut self, name: &str, wrapper: Option<&str>) -> String {
        let place = self.programs.len();
        self.programs.push(name.to_owned());
        wrapper.map_or_else(String::new, |wrapper| format!("{wrapper} {place} "))
    }
}

/// What has to come before these lines of the job, in a shell that has the job's environment.
pub fn bash_setup(job: &Job, lines: &[BashLine]) -> String {
    let mut setup = String::from(if job.pipefail {
        "set -o pipefail\n"
    } else {
        ""
    });
    if job.shell() == Shell::Internal {
        // bash exports these, and lit's shell does not.
        let mut added = vec!["OLDPWD", "PWD", "SHLVL"];
        added.retain(|name| !job.env.contains_key(*name));
        if !added.is_empty() {
            setup += &format!("export -n {}\n", added.join(" "));
        }
        setup.extend(functions::used_by(lines));
    }
    setup
}

fn join_list(list: &List, mut write: impl FnMut(&[Command]) -> String) -> String {
    let mut text = String::new();
    for (connector, pipeline) in list {
        text += match connector {
            _ if text.is_empty() => "",
            Connector::Then => "; ",
            Connector::And => " && ",
            Connector::Or => " || ",
            Connector::Background => " & ",
        };
        text += &write(pipeline);
    }
    text
}

fn wrap_parsed(list: &List, wrapper: &str) -> BashLine {
    let mut line = BashLine::default();
    let mut write = |command: &Command| {
        let words: Vec<String> = command.words.iter().map(|it| it.text.clone()).collect();
        let mut text = match program_words(&words, &mut Default::default()).first() {
            Some(name) if !matches!(&*words[0], "cd" | "echo" | ":") => {
                line.add_program(name, Some(wrapper))
            }
            _ => String::new(),
        };
        text += &Vec::from_iter(words.iter().map(|word| shlex_quote(word))).join(" ");
        for redirect in &command.redirects {
            let descriptor = redirect.descriptor.map(|it| it.to_string());
            let target = shlex_quote(redirect.target.as_ref().map_or("", |it| &it.text));
            let descriptor = descriptor.unwrap_or_default();
            text.extend([" ", &descriptor, redirect.operator, &target]);
        }
        text
    };
    let text = join_list(list, |stages| {
        Vec::from_iter(stages.iter().map(&mut write)).join(" | ")
    });
    BashLine { text, ..line }
}

/// For a line that only bash can parse. Each word that could name a program becomes a function,
/// which bash prefers to the program, and calls with the arguments expanded.
fn shadows(command: &str, wrapper: &str) -> String {
    let may_name_function = |word: &String| {
        !word.starts_with('-') && word.chars().all(|c| !c.is_ascii() || is_name_part(c))
    };
    let mut names = Vec::new();
    for word in loose_words(command).into_iter().filter(may_name_function) {
        if !names.contains(&word) {
            names.push(word);
        }
    }
    let define = |(place, name): (usize, &String)| {
        let body = format!(r#"{wrapper} {place}-$# command {name} "$@""#);
        format!("case $(type -t {name}) in file | '') function {name} {{ {body}; }};; esac; ")
    };
    names.iter().enumerate().map(define).collect()
}

fn is_name_part(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-./+@".contains(character)
}
