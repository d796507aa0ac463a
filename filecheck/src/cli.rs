//! FileCheck as a program.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Read, Write};

use crate::checker::{Checker, NumericScope};
use crate::defines::CommandLineSources;
use crate::diagnostic::{Diagnostics, aborts};
use crate::flags::{self, Request, UsageError};
use crate::input::Input;
use crate::matcher::{Budget, Matcher};
use crate::options::{DumpWhen, Options};
use crate::report::paint::Painter;
use crate::report::source::Source;
use crate::report::{Reporter, ScriptSources, dump};
use crate::script::{Script, ScriptError};
use crate::text::{canonicalize, show};
use crate::words;

const PASSED: u8 = 0;
const FAILED: u8 = 1;
const BAD_USAGE: u8 = 1;
const COULD_NOT_CHECK: u8 = 2;

/// The automaton's and the backtracker's allowance for one search, and for each input byte.
const STEPS: u64 = 200_000_000;
const STEPS_PER_BYTE: u64 = 1_000;

/// What the program has to say, and its exit code.
pub struct Outcome {
    pub code: u8,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// The whole program. `args[0]` is its name. It reads `FILECHECK_OPTS`, the files that it is given
/// and standard input, writes to standard output and standard error, and returns the exit code.
pub fn main(args: Vec<OsString>) -> u8 {
    let args: Vec<_> = args.into_iter().map(OsString::into_encoded_bytes).collect();
    let args: Vec<_> = args.iter().map(Vec::as_slice).collect();
    let filecheck_opts = std::env::var_os("FILECHECK_OPTS").unwrap_or_default();
    let shows_color = std::env::var_os("TERM").is_some_and(|name| name != "dumb");
    let host = Host {
        read: &read_file,
        filecheck_opts: filecheck_opts.as_encoded_bytes(),
        stdout_has_color: shows_color && io::stdout().is_terminal(),
        stderr_has_color: shows_color && io::stderr().is_terminal(),
    };
    let outcome = host.run(&args);
    // The verdict stands even if nobody is reading.
    let _ = (io::stdout().write_all(&outcome.stdout)).and_then(|()| io::stdout().flush());
    let _ = io::stderr().write_all(&outcome.stderr);
    outcome.code
}

/// The program on texts in memory: any check file that `args` name holds `check_text`, and standard
/// input holds `input`. As in [`main`], `args[0]` is the program's name.
pub fn run_in_memory(args: &[&[u8]], check_text: &[u8], input: &[u8]) -> Outcome {
    let host = Host {
        read: &|path| Ok(if path == b"-" { input } else { check_text }.to_vec()),
        filecheck_opts: b"",
        stdout_has_color: false,
        stderr_has_color: false,
    };
    host.run(args)
}

fn read_file(path: &[u8]) -> io::Result<Vec<u8>> {
    if path != b"-" {
        return std::fs::read(words::to_path(path));
    }
    let mut contents = Vec::new();
    io::stdin().read_to_end(&mut contents)?;
    Ok(contents)
}

struct Host<'a> {
    read: &'a dyn Fn(&[u8]) -> io::Result<Vec<u8>>,
    filecheck_opts: &'a [u8],
    stdout_has_color: bool,
    stderr_has_color: bool,
}

impl Host<'_> {
    fn run(&self, args: &[&[u8]]) -> Outcome {
        let mut stdout = Painter::new(self.stdout_has_color);
        let mut stderr = Painter::new(self.stderr_has_color);
        let program = show(args.first().copied().unwrap_or(b"FileCheck"));
        let mut words = words::split(self.filecheck_opts);
        words.extend(args.iter().skip(1).map(|arg| arg.to_vec()));
        let request = words::expand_response_files(words)
            .map_err(|problem| problem + "\n")
            .and_then(|words| {
                flags::parse(words.iter().map(Vec::as_slice))
                    .map_err(|errors| errors.iter().map(|each| explain(each, &program)).collect())
            });
        let mut code = PASSED;
        match request {
            Err(message) => {
                stderr.write(message);
                code = BAD_USAGE;
            }
            Ok(Request::Help) => stdout.write(flags::help(&program)),
            // It must not read as LLVM's own, or we would be taken for a reference.
            Ok(Request::Version) => stdout.write(format!(
                "floodlit filecheck {}, after the FileCheck of LLVM 21.1.8\n",
                env!("CARGO_PKG_VERSION")
            )),
            Ok(Request::Check(options)) if options.dump_when() == DumpWhen::Help => {
                stdout.has_color = options.color.unwrap_or(stdout.has_color);
                dump::print_legend(&mut stdout);
            }
            Ok(Request::Check(options)) => {
                stderr.has_color = options.color.unwrap_or(stderr.has_color);
                code = (self.check(&options, args, &mut stderr)).unwrap_or_else(|message| {
                    stderr.write(message);
                    COULD_NOT_CHECK
                });
            }
        }
        Outcome {
            code,
            stdout: stdout.bytes,
            stderr: stderr.bytes,
        }
    }

    fn read(&self, role: &str, path: &[u8]) -> Result<Vec<u8>, String> {
        (self.read)(path).map_err(|error| {
            let error = error.to_string();
            let reason = error.split(" (os error").next().unwrap_or_default();
            format!("Could not open {role} file '{}': {reason}\n", show(path))
        })
    }

    fn check(&self, options: &Options, args: &[&[u8]], out: &mut Painter) -> Result<u8, String> {
        options.validate()?;
        let check_text = self.read("check", &options.check_file)?;
        let check_text = canonicalize(&check_text, options.strict_whitespace);
        let command_line = CommandLineSources::new(options);
        let sources = ScriptSources {
            check_file: Source::new(display_name(&options.check_file), &check_text),
            defines: Source::new(b"Global defines", &command_line.defines),
            implicit_nots: (command_line.implicit_nots.iter())
                .map(|text| Source::new(b"command line", text))
                .collect(),
        };
        let mut tolerated = Vec::new();
        let parsed = Script::parse(&check_text, options, &command_line, &mut tolerated);
        for errors in &tolerated {
            print_errors(out, &sources, errors);
        }
        let (script, values) = match parsed {
            Ok(parsed) => parsed,
            Err(ScriptError::UnusedPrefixes(names)) => return Err(unused_prefixes(&names)),
            Err(ScriptError::Invalid(errors)) => {
                print_errors(out, &sources, &errors);
                return Ok(if aborts(&errors) {
                    FAILED
                } else {
                    COULD_NOT_CHECK
                });
            }
        };

        let input_path = options.input_file().unwrap_or(b"-");
        let input_name = display_name(input_path);
        let input = self.read("input", input_path)?;
        if input.is_empty() && !options.allow_empty {
            return Err(format!(
                "FileCheck error: '{}' is empty.\nFileCheck command line:  {}\n",
                show(input_name),
                show(&args.join(&b' ')),
            ));
        }
        let input = canonicalize(&input, options.strict_whitespace);
        let budget = Budget::EachSearch(STEPS + STEPS_PER_BYTE * input.len() as u64);
        let mut reporter = Reporter {
            options,
            sources: &sources,
            input: &Source::new(input_name, &input),
            out,
            annotations: Vec::new(),
        };
        let checker = Checker {
            script: &script,
            options,
            numeric_scope: NumericScope::FirstLabelOnly,
            matcher: Matcher::new(Input::new(&input, options.ignore_case), values, budget),
            observer: &mut reporter,
        };
        let passed = checker.passes();
        let annotations = reporter.annotations;
        if options.dump_when() == DumpWhen::Always
            || options.dump_when() == DumpWhen::Fail && !passed
        {
            out.write([b"\nInput file: ", input_name].concat());
            out.write([b"\nCheck file: ", &options.check_file[..]].concat());
            out.write("\n\n-dump-input=help explains the following input dump.\n\n");
            dump::print(out, options, &input, annotations);
        }
        Ok(if passed { PASSED } else { FAILED })
    }
}

fn display_name(path: &[u8]) -> &[u8] {
    if path == b"-" { b"<stdin>" } else { path }
}

fn print_errors(out: &mut Painter, sources: &ScriptSources, errors: &Diagnostics) {
    for error in errors {
        sources.print_error(out, error);
    }
}

fn unused_prefixes(names: &[Vec<u8>]) -> String {
    let plural = if names.len() > 1 { "es" } else { "" };
    let quoted: Vec<_> = (names.iter().map(|name| format!("'{}:'", show(name)))).collect();
    let list = quoted.join(", ");
    format!("error: no check strings found with prefix{plural} {list}\n")
}

fn explain(error: &UsageError, program: &str) -> String {
    let name = program.rsplit(std::path::is_separator).next();
    let name = name.unwrap_or(program);
    match error {
        UsageError::Unknown { word, nearest } => format!(
            "{name}: Unknown command line argument '{}'.  Try: '{program} --help'\n\
             {name}: Did you mean '{nearest}'?\n",
            show(word)
        ),
        UsageError::BadValue { flag, problem } => {
            format!("{name}: for the {flag} option: {problem}\n")
        }
        UsageError::TooManyFiles => format!(
            "{name}: Too many positional arguments specified!\n\
             Can specify at most 1 positional arguments: See: {program} --help\n"
        ),
    }
}
