//! Finds and checks the directives in a test file.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use floodlit_proto::text;

use super::{Stop, features, invalid};
use crate::python_text::{lstrip, repr, rstrip, strip};

pub const RUN: &str = "RUN:";
pub const DEFINE: &str = "DEFINE:";
const REDEFINE: &str = "REDEFINE:";
const XFAIL: &str = "XFAIL:";
const REQUIRES: &str = "REQUIRES:";
const UNSUPPORTED: &str = "UNSUPPORTED:";
const ALLOW_RETRIES: &str = "ALLOW_RETRIES:";
const END: &str = "END.";
const KEYWORDS: [&str; 8] = [
    RUN,
    XFAIL,
    REQUIRES,
    UNSUPPORTED,
    ALLOW_RETRIES,
    END,
    DEFINE,
    REDEFINE,
];

static SEARCHER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostFirst)
        .build(KEYWORDS)
        .expect("a few short words are within the searcher's limits")
});

#[derive(Debug, Default)]
pub struct Directives {
    pub steps: Vec<Step>,
    pub xfails: Vec<String>,
    pub requires: Vec<String>,
    pub unsupported: Vec<String>,
    pub retries: Vec<i64>,
}

/// A `RUN`, `DEFINE` or `REDEFINE`, with its continuation lines.
#[derive(Debug)]
pub struct Step {
    pub keyword: &'static str,
    /// A command starts with its `%dbg(...)` label, which substitutions can see.
    pub text: String,
    first_line: usize,
    last_line: usize,
}

impl Step {
    pub fn location(&self) -> String {
        if self.first_line == self.last_line {
            format!("at line {}", self.first_line)
        } else {
            format!("from line {} to {}", self.first_line, self.last_line)
        }
    }

    /// The name and the value of a `DEFINE` or `REDEFINE`.
    pub fn definition(&self) -> Result<(&str, &str), Stop> {
        let Some((name, value)) = self.text.split_once('=') else {
            return invalid("Substitution's definition does not contain '='");
        };
        let name = strip(name);
        let inside = name
            .strip_prefix("%{")
            .and_then(|rest| rest.strip_suffix('}'));
        let well_formed = inside.is_some_and(|inside| {
            inside.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
                && inside
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_:".contains(c))
        });
        if !well_formed {
            return invalid(format!(
                "Substitution name '{name}' is malformed as it must start with '%{{', it must end \
                 with '}}', and the rest must start with a letter or underscore and contain only \
                 alphanumeric characters, hyphens, underscores, and colons"
            ));
        }
        Ok((name, strip(value)))
    }

    fn continues(&self) -> bool {
        if self.keyword == RUN {
            &self.text
        } else {
            rstrip(&self.text)
        }
        .ends_with('\\')
    }

    fn extend(&mut self, number: usize, line: &str) -> Result<(), Stop> {
        self.last_line = number;
        if self.keyword == RUN {
            self.text.pop();
            self.text.push_str(rstrip(line));
            return Ok(());
        }
        if strip(line).is_empty() {
            return invalid("Substitution's continuation is empty");
        }
        let before_backslash = rstrip(&self.text).len() - 1;
        self.text
            .truncate(rstrip(&self.text[..before_backslash]).len());
        self.text.push(' ');
        self.text.push_str(lstrip(line));
        Ok(())
    }
}

pub fn read(file: &Path, needs_run_line: bool) -> Result<Directives, Stop> {
    let bytes = std::fs::read(file).map_err(|error| os_error(&error, file))?;
    parse(&bytes, needs_run_line)
}

fn os_error(error: &io::Error, file: &Path) -> Stop {
    let class = match error.kind() {
        io::ErrorKind::NotFound => "FileNotFoundError",
        io::ErrorKind::PermissionDenied => "PermissionError",
        io::ErrorKind::IsADirectory => "IsADirectoryError",
        _ => "OSError",
    };
    let cause = error.to_string();
    let cause = cause.split(" (os error").next().unwrap_or_default();
    let number = error.raw_os_error().unwrap_or_default();
    Stop::Exception(format!(
        "{class}: [Errno {number}] {cause}: {}",
        repr(&text::from_os(file))
    ))
}

fn parse(bytes: &[u8], needs_run_line: bool) -> Result<Directives, Stop> {
    let mut found = Directives::default();
    let (mut rest, mut number) = (bytes, 1);
    while let Some(hit) = SEARCHER.find(rest) {
        number += memchr::memchr_iter(b'\n', &rest[..hit.start()]).count();
        let keyword = KEYWORDS[hit.pattern().as_usize()];
        let after = &rest[hit.end()..];
        let line;
        (line, rest) = after.split_at(memchr::memchr(b'\n', after).unwrap_or(after.len()));
        let line = decode(line)?;
        let line = line.trim_end_matches('\r');
        if keyword == END && strip(line).is_empty() {
            break;
        }
        found.add(keyword, number, line).map_err(|stop| {
            stop.reword(|cause| format!("{cause}\nin {keyword} directive on test line {number}"))
        })?;
    }
    found.check(needs_run_line)?;
    Ok(found)
}

fn decode(line: &[u8]) -> Result<std::borrow::Cow<'_, str>, Stop> {
    let Err(error) = str::from_utf8(line) else {
        return Ok(text::from_bytes(line));
    };
    let start = error.valid_up_to();
    let cause = match error.error_len() {
        None => "unexpected end of data",
        Some(_) if matches!(line[start], 0xc2..=0xf4) => "invalid continuation byte",
        Some(_) => "invalid start byte",
    };
    let place = match error.error_len().unwrap_or(line.len() - start) {
        1 => format!("byte {:#04x} in position {start}", line[start]),
        length => format!("bytes in position {start}-{}", start + length - 1),
    };
    invalid(format!("'utf-8' codec can't decode {place}: {cause}"))
}

impl Directives {
    fn add(&mut self, keyword: &'static str, number: usize, line: &str) -> Result<(), Stop> {
        match keyword {
            XFAIL => add_expressions(&mut self.xfails, line),
            REQUIRES => add_expressions(&mut self.requires, line),
            UNSUPPORTED => add_expressions(&mut self.unsupported, line),
            ALLOW_RETRIES => integer(line).map(|count| self.retries.push(count)),
            END => Ok(()),
            _ => self.add_step(keyword, number, &with_line_numbers(line, number)?),
        }
    }

    fn add_step(&mut self, keyword: &'static str, number: usize, line: &str) -> Result<(), Stop> {
        match self.steps.last_mut() {
            Some(last) if last.keyword == keyword && last.continues() => {
                last.extend(number, line)?
            }
            _ => {
                let mut text = match keyword {
                    RUN => format!("%dbg(RUN: at line {number}) {line}"),
                    _ => line.to_owned(),
                };
                text.truncate(rstrip(&text).len());
                self.steps.push(Step {
                    keyword,
                    text,
                    first_line: number,
                    last_line: number,
                });
            }
        }
        match self.steps.last() {
            Some(last) if keyword != RUN && !last.continues() => last.definition().map(drop),
            _ => Ok(()),
        }
    }

    fn check(&self, needs_run_line: bool) -> Result<(), Stop> {
        if needs_run_line && !self.steps.iter().any(|step| step.keyword == RUN) {
            return invalid("Test has no 'RUN:' line");
        }
        if let Some(step) = self.steps.iter().find(|step| step.continues()) {
            let (keyword, location) = (step.keyword, step.location());
            return invalid(format!(
                "Test has unterminated '{keyword}' directive (with '\\') {location}"
            ));
        }
        for (keyword, list) in [
            (XFAIL, &self.xfails),
            (REQUIRES, &self.requires),
            (UNSUPPORTED, &self.unsupported),
        ] {
            if list.last().is_some_and(|last| last.ends_with('\\')) {
                return invalid(format!(
                    "Test has unterminated '{keyword}' lines (with '\\')"
                ));
            }
        }
        if self.retries.len() > 1 {
            return invalid("Test has more than one ALLOW_RETRIES lines");
        }
        Ok(())
    }
}

fn add_expressions(list: &mut Vec<String>, line: &str) -> Result<(), Stop> {
    let mut parts = line.split(',').map(strip).filter(|part| !part.is_empty());
    let mut first_new = list.len();
    if let Some(last) = list.last_mut().filter(|last| last.ends_with('\\')) {
        let Some(part) = parts.next() else {
            return Err(Stop::Exception(
                "IndexError: list index out of range".into(),
            ));
        };
        last.pop();
        last.push_str(part);
        first_new -= 1;
    }
    list.extend(parts.map(str::to_owned));
    for expression in &list[first_new..] {
        if expression != "*" && !expression.ends_with('\\') {
            features::evaluate(expression, &BTreeSet::new())?;
        }
    }
    Ok(())
}

fn unusual_number(text: &str) -> Stop {
    Stop::Unsure(format!("cannot read the number in {}", repr(text)))
}

/// Python's `int`.
fn integer(line: &str) -> Result<i64, Stop> {
    let text = line.trim();
    if !text.is_ascii() {
        return Err(unusual_number(text));
    }
    let mut runs = text.strip_prefix(['+', '-']).unwrap_or(text).split('_');
    if !runs.all(|run| !run.is_empty() && run.bytes().all(|byte| byte.is_ascii_digit())) {
        return invalid(format!(
            "INTEGER parser requires the input to be an integer (got {line})"
        ));
    }
    text.replace('_', "")
        .parse()
        .map_err(|_| unusual_number(text))
}

/// Expands `%(line)`, then `%(line+N)` and `%(line-N)`.
fn with_line_numbers(line: &str, number: usize) -> Result<String, Stop> {
    if !line.contains("%(line") {
        return Ok(line.to_owned());
    }
    let line = line.replace("%(line)", &number.to_string());
    let mut parts = line.split("%(line");
    let mut out = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let signed = part.trim_start_matches(' ');
        let offset = signed
            .strip_prefix(['+', '-'])
            .and_then(|rest| rest.trim_start_matches(' ').split_once(')'))
            .filter(|(digits, _)| !digits.is_empty() && digits.chars().all(char::is_numeric));
        match offset {
            Some((digits, rest)) => {
                let offset = i128::from(digits.parse::<u64>().map_err(|_| unusual_number(digits))?);
                let offset = if signed.starts_with('-') {
                    -offset
                } else {
                    offset
                };
                out.extend([&(number as i128 + offset).to_string(), rest]);
            }
            None => out.extend(["%(line", part]),
        }
    }
    Ok(out)
}
