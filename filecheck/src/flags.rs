//! The flags, and LLVM's syntax for them: one dash or two, and a value after `=` or as the next word.

use crate::options::{DumpFilter, DumpWhen, Options};
use crate::text::{eat, edit_distance, show, split_once, take_number, take_radix};

pub enum Request {
    Check(Box<Options>),
    Help,
    Version,
}

pub enum UsageError {
    Unknown { word: Vec<u8>, nearest: String },
    BadValue { flag: String, problem: String },
    TooManyFiles,
}

enum Action {
    Switch(fn(&mut Options, bool)),
    Text(fn(&mut Options, &[u8])),
    /// The error says what is wrong with the value.
    Parsed(fn(&mut Options, &[u8]) -> Result<(), String>),
    Help,
    Version,
}
use Action::{Parsed, Switch, Text};

struct Flag {
    name: &'static str,
    /// How the help writes its value.
    value: &'static str,
    /// The help leaves it out if this is empty.
    help: &'static str,
    action: Action,
}

const fn flag(name: &'static str, value: &'static str, help: &'static str, action: Action) -> Flag {
    Flag {
        name,
        value,
        help,
        action,
    }
}

const GENERIC_SWITCH: Action = Switch(|options, _| options.has_generic_flag = true);
const GENERIC_TEXT: Action = Text(|options, _| options.has_generic_flag = true);

const FLAGS: &[Flag] = &[
    flag(
        "input-file",
        "=FILE",
        "Check FILE instead of standard input",
        Text(|options, path| options.input_file = Some(path.to_vec())),
    ),
    flag(
        "check-prefix",
        "=NAME",
        "Look for NAME: instead of CHECK:; may be repeated",
        Text(|options, name| options.check_prefixes.push(name.to_vec())),
    ),
    flag(
        "check-prefixes",
        "=A,B",
        "Several check prefixes at once",
        Text(|options, names| options.check_prefixes.extend(comma_separated(names))),
    ),
    flag(
        "comment-prefixes",
        "=A,B",
        "Ignore the rest of a line after these; the default is COM,RUN",
        Text(|options, names| options.comment_prefixes.extend(comma_separated(names))),
    ),
    flag(
        "implicit-check-not",
        "=PATTERN",
        "Fail if PATTERN occurs outside the matched text",
        Text(|options, pattern| options.implicit_nots.push(pattern.to_vec())),
    ),
    flag(
        "D",
        "NAME=VALUE",
        "Define a variable; -D#NAME=EXPRESSION defines a numeric one",
        Text(|options, define| options.defines.push(define.to_vec())),
    ),
    flag(
        "strict-whitespace",
        "",
        "Tell spaces, tabs and runs of them apart",
        Switch(|options, on| options.strict_whitespace = on),
    ),
    flag(
        "ignore-case",
        "",
        "Match ASCII letters in either case",
        Switch(|options, on| options.ignore_case = on),
    ),
    flag(
        "match-full-lines",
        "",
        "Make each pattern, other than CHECK-NOT, match a whole line",
        Switch(|options, on| options.match_full_lines = on),
    ),
    flag(
        "enable-var-scope",
        "",
        "Forget variables at a CHECK-LABEL, unless they start with $",
        Switch(|options, on| options.enable_var_scope = on),
    ),
    flag(
        "allow-empty",
        "",
        "Accept empty input",
        Switch(|options, on| options.allow_empty = on),
    ),
    flag(
        "allow-unused-prefixes",
        "",
        "Accept a check prefix that the check file never uses",
        Switch(|options, on| options.allow_unused_prefixes = on),
    ),
    flag(
        "allow-deprecated-dag-overlap",
        "",
        "Let the matches of neighbouring CHECK-DAG lines overlap",
        Switch(|options, on| options.allow_dag_overlap = on),
    ),
    flag(
        "v",
        "",
        "Report good matches too",
        Switch(|options, on| options.verbose = on),
    ),
    flag(
        "vv",
        "",
        "Also report discarded matches and satisfied CHECK-NOT lines",
        Switch(|options, on| options.very_verbose = on),
    ),
    flag(
        "dump-input",
        "=WHEN",
        "Show the annotated input: always, fail (the default), never or help",
        Parsed(set_dump_when),
    ),
    flag(
        "dump-input-filter",
        "=LINES",
        "Which lines to show: all, annotation-full, annotation or error",
        Parsed(set_dump_filter),
    ),
    flag(
        "dump-input-context",
        "=N",
        "Show N lines around those; the default is 5",
        Parsed(set_dump_context),
    ),
    flag(
        "color",
        "",
        "Use colour even when not writing to a terminal",
        Switch(|options, on| options.color = Some(on)),
    ),
    flag("help", "", "Print this help", Action::Help),
    flag("version", "", "Print the version", Action::Version),
    flag("h", "", "", Action::Help),
    flag("help-hidden", "", "", Action::Help),
    flag("help-list", "", "", Action::Help),
    flag("help-list-hidden", "", "", Action::Help),
    flag("crash-diagnostics-dir", "", "", GENERIC_TEXT),
    flag("debug-counter", "", "", GENERIC_TEXT),
    flag("debug-counter-break-on-last", "", "", GENERIC_SWITCH),
    flag("disable-symbolication", "", "", GENERIC_SWITCH),
    flag("info-output-file", "", "", GENERIC_TEXT),
    flag("print-all-options", "", "", GENERIC_SWITCH),
    flag("print-debug-counter", "", "", GENERIC_SWITCH),
    flag("print-options", "", "", GENERIC_SWITCH),
    flag("rng-seed", "", "", GENERIC_TEXT),
    flag("sort-timers", "", "", GENERIC_SWITCH),
    flag("stats", "", "", GENERIC_SWITCH),
    flag("stats-json", "", "", GENERIC_SWITCH),
    flag("track-memory", "", "", GENERIC_SWITCH),
    flag(
        "treat-scalable-fixed-error-as-warning",
        "",
        "",
        GENERIC_SWITCH,
    ),
];

fn comma_separated(list: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    list.split(|&byte| byte == b',').map(<[u8]>::to_vec)
}

fn no_such_choice(value: &[u8]) -> String {
    format!("Cannot find option named '{}'!", show(value))
}

fn set_dump_when(options: &mut Options, value: &[u8]) -> Result<(), String> {
    options.dump_when = options.dump_when.max(Some(match value {
        b"never" => DumpWhen::Never,
        b"fail" => DumpWhen::Fail,
        b"always" => DumpWhen::Always,
        b"help" => DumpWhen::Help,
        _ => return Err(no_such_choice(value)),
    }));
    Ok(())
}

fn set_dump_filter(options: &mut Options, value: &[u8]) -> Result<(), String> {
    options.dump_filter = options.dump_filter.max(Some(match value {
        b"error" => DumpFilter::Error,
        b"annotation" => DumpFilter::Annotation,
        b"annotation-full" => DumpFilter::AnnotationFull,
        b"all" => DumpFilter::All,
        _ => return Err(no_such_choice(value)),
    }));
    Ok(())
}

fn set_dump_context(options: &mut Options, value: &[u8]) -> Result<(), String> {
    let mut rest = value;
    let radix = take_radix(&mut rest);
    let Some(Ok(lines)) =
        (take_number(&mut rest, radix).map(u32::try_from)).filter(|_| rest == b"")
    else {
        return Err(format!(
            "'{}' value invalid for uint argument!",
            show(value)
        ));
    };
    options.dump_context = options.dump_context.max(Some(lines));
    Ok(())
}

fn switch_value(value: &[u8]) -> Result<bool, String> {
    match value {
        b"" | b"1" | b"true" | b"True" | b"TRUE" => Ok(true),
        b"0" | b"false" | b"False" | b"FALSE" => Ok(false),
        _ => Err(format!(
            "'{}' is invalid value for boolean argument! Try 0 or 1",
            show(value)
        )),
    }
}

fn dashed(name: &str) -> String {
    format!("{}{name}", if name.len() == 1 { "-" } else { "--" })
}

fn unknown(word: &[u8], name: &[u8], value: Option<&[u8]>) -> UsageError {
    let distance = |flag: &&Flag| edit_distance(flag.name.as_bytes(), name, 64).unwrap_or(64);
    let nearest = FLAGS.iter().rev().min_by_key(distance);
    let mut nearest = dashed(nearest.map_or("help", |flag| flag.name));
    if let Some(value @ [_, ..]) = value {
        nearest = format!("{nearest}={}", show(value));
    }
    let word = word.to_vec();
    UsageError::Unknown { word, nearest }
}

/// `words` exclude the program's name, and response files have been expanded in them.
pub fn parse<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> Result<Request, Vec<UsageError>> {
    let mut options = Box::<Options>::default();
    let mut errors = Vec::new();
    let mut files = Vec::new();
    while let Some(word) = words.next() {
        let mut body = word;
        if word == b"--" {
            files.extend(&mut words);
            break;
        } else if word == b"-" || !(eat(&mut body, "--") || eat(&mut body, "-")) {
            files.push(word);
            continue;
        }
        let (name, value) = match (body, split_once(body, b'=')) {
            ([b'D', _, ..], _) => (&body[..1], Some(&body[1..])),
            (_, Some((name, value))) => (name, Some(value)),
            (_, None) => (body, None),
        };
        let Some(flag) = FLAGS.iter().find(|flag| flag.name.as_bytes() == name) else {
            errors.push(unknown(word, name, value));
            continue;
        };
        let mut required = || {
            let given = value.or_else(|| (name != b"D").then(|| words.next()).flatten());
            given.ok_or_else(|| "requires a value!".to_string())
        };
        let applied = match (&flag.action, value) {
            (Switch(set), _) => switch_value(value.unwrap_or(b"")).map(|on| set(&mut options, on)),
            (Text(set), _) => required().map(|value| set(&mut options, value)),
            (Parsed(set), _) => required().and_then(|value| set(&mut options, value)),
            (Action::Help, None) => return Ok(Request::Help),
            (Action::Version, None) => return Ok(Request::Version),
            (_, Some(value)) => Err(format!(
                "does not allow a value! '{}' specified.",
                show(value)
            )),
        };
        if let Err(problem) = applied {
            let flag = dashed(flag.name);
            errors.push(UsageError::BadValue { flag, problem });
        }
    }
    match files[..] {
        [] => {}
        [file] => options.check_file = file.to_vec(),
        _ => errors.push(UsageError::TooManyFiles),
    }
    if errors.is_empty() {
        Ok(Request::Check(options))
    } else {
        Err(errors)
    }
}

pub fn help(program: &str) -> String {
    let mut text = format!(
        "Checks that the input matches the directives in a check file.\n\n\
         USAGE: {program} [options] <check-file>\n\nOPTIONS:\n"
    );
    for flag in FLAGS.iter().filter(|flag| !flag.help.is_empty()) {
        let usage = dashed(flag.name) + flag.value;
        text += &format!("  {usage:<31} {}\n", flag.help);
    }
    text + "\nFILECHECK_OPTS holds options that come before these. @FILE reads options from FILE.\n"
}
