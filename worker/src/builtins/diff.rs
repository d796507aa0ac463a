//! `diff`. Its verdict is lit's; where several shortest diffs exist, it may print another.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use floodlit_lit_compat::pyregex::Regex;
use floodlit_lit_compat::python_text::is_space;
use floodlit_lit_compat::syntax::{Arguments, getopt};
use floodlit_proto::text;
use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline, group_diff_ops};

use super::files::locate;
use super::{Error, describe};
use crate::process::Status;

/// After this the diff that is printed is longer than it need be.
const LONGEST_SEARCH: Duration = Duration::from_secs(5);

struct Differ<'a, W> {
    /// What stands between words, if space is to be ignored.
    word_separator: Option<&'static str>,
    strips_carriage_returns: bool,
    ignored: Option<Regex>,
    is_unified: bool,
    context: usize,
    stdin: &'a mut File,
    stdout: &'a mut W,
}

fn parse(args: Vec<String>) -> Result<Arguments, String> {
    getopt(args, "wbuI:U:r", &["strip-trailing-cr"])
        .map_err(|cause| format!("Unsupported: 'diff': {cause}\n"))
}

/// Python may accept a regex that we cannot translate, so that is no exit status for `not` to turn.
pub fn check_regex(args: &[String]) -> Result<(), Error> {
    let Ok(parsed) = parse(args.to_vec()) else {
        return Ok(());
    };
    let unusable = |cause| Error::Exception(format!("cannot use the regex of diff -I: {cause}"));
    let compiled = parsed.value("I").map(Regex::new).transpose();
    compiled.map(drop).map_err(unusable)
}

/// lit's `diff -r` raises an exception at anything but folders. In lit's own process, that ends the
/// test, and is no exit status for `not` to turn.
pub fn check_folders(args: &[String], directory: &str) -> Result<(), Error> {
    let operands = match parse(args.to_vec()) {
        Ok(parsed) if parsed.has("r") && parsed.operands.len() == 2 => parsed.operands,
        _ => return Ok(()),
    };
    let is_no_folder = |name: &&String| !locate(name, directory).is_dir();
    match operands.iter().find(is_no_folder) {
        Some(name) if operands.iter().all(|it| it != "-") => Err(Error::Exception(format!(
            "diff -r needs folders, and {name} is none"
        ))),
        _ => Ok(()),
    }
}

/// The error is what it says on stderr.
pub fn diff(
    args: Vec<String>,
    directory: &Path,
    stdin: &mut File,
    stdout: &mut impl Write,
) -> Result<Status, String> {
    let parsed = parse(args)?;
    let context = parsed.value("U").unwrap_or("3");
    let ignored = parsed.value("I").map(Regex::new).transpose();
    let mut differ = Differ {
        word_separator: parsed
            .has("w")
            .then_some("")
            .or(parsed.has("b").then_some(" ")),
        strips_carriage_returns: parsed.has("strip-trailing-cr"),
        ignored: ignored.map_err(|cause| format!("Error: invalid '-I' argument: {cause}\n"))?,
        is_unified: parsed.has("u") || parsed.has("U"),
        context: context
            .parse()
            .map_err(|_| format!("Error: invalid '-U' argument: {context}\n"))?,
        stdin,
        stdout,
    };
    let [left, right] = &parsed.operands[..] else {
        return Err("Error: missing or extra operand\n".into());
    };
    let paths = [left, right].map(|name| match name.as_str() {
        "-" => PathBuf::from(name),
        _ => locate(name, text::from_os(directory)),
    });
    let differs = if !parsed.has("r") {
        differ.files(&paths)
    } else if left == "-" || right == "-" {
        return Err("Error: cannot recursively compare '-'\n".into());
    } else {
        differ.folders(&paths)
    };
    differs
        .map(Status::from)
        .map_err(|cause| format!("Error: 'diff' command failed, {cause}\n"))
}

impl<W: Write> Differ<'_, W> {
    fn say(&mut self, line: String) -> Result<bool, String> {
        let written = self.stdout.write_all(&text::to_bytes(&line));
        written
            .map(|()| true)
            .map_err(|error| describe(&error, None))
    }

    fn folders(&mut self, folders: &[PathBuf; 2]) -> Result<bool, String> {
        let list = |folder: &PathBuf| {
            let names =
                fs::read_dir(folder).and_then(|all| all.map(|e| Ok(e?.file_name())).collect());
            names.map_err(|error| describe(&error, Some(folder)))
        };
        let names: [BTreeSet<OsString>; 2] = [list(&folders[0])?, list(&folders[1])?];
        let mut differs = false;
        for name in names[0].union(&names[1]) {
            let paths = folders.each_ref().map(|folder| folder.join(name));
            let lone = (0..2).find(|side| !names[1 - side].contains(name));
            differs |= match (lone, paths[0].is_dir(), paths[1].is_dir()) {
                (Some(side), ..) => {
                    let (folder, name) = (text::from_os(&folders[side]), text::from_os(name));
                    self.say(format!("Only in {folder}: {name}\n"))?
                }
                (None, true, true) => self.folders(&paths)?,
                (None, false, false) => self.files(&paths)?,
                (None, ..) => {
                    let [left, right] = paths.each_ref().map(|path| describe_kind(path));
                    self.say(format!("File {left} while file {right}\n"))?
                }
            };
        }
        Ok(differs)
    }

    fn read(&mut self, path: &Path) -> Result<Vec<u8>, String> {
        let mut content = Vec::new();
        let mut read = || match path == Path::new("-") {
            true => self.stdin.read_to_end(&mut content),
            false => super::reading::open_for_reading(path, self.stdin)?.read_to_end(&mut content),
        };
        read().map_err(|error| describe(&error, Some(path)))?;
        Ok(content)
    }

    fn files(&mut self, paths: &[PathBuf; 2]) -> Result<bool, String> {
        let (left, right) = (self.read(&paths[0])?, self.read(&paths[1])?);
        if left == right {
            return Ok(false);
        }
        // Files that are not text are compared as they are, whatever the options.
        let (lines, is_unified) = match (str::from_utf8(&left), str::from_utf8(&right)) {
            (Ok(left), Ok(right)) => ([left, right].map(|text| self.lines(text)), self.is_unified),
            _ => ([&left, &right].map(|bytes| binary_lines(bytes)), true),
        };
        if lines[0] == lines[1] && (str::from_utf8(&left).is_ok() && str::from_utf8(&right).is_ok())
        {
            return Ok(false);
        }
        let deadline = Some(Instant::now() + LONGEST_SEARCH);
        let changes =
            capture_diff_slices_deadline(Algorithm::Myers, &lines[0], &lines[1], deadline);
        let [left, right] = paths.each_ref().map(text::from_os);
        let marks = if is_unified {
            ["---", "+++"]
        } else {
            ["***", "---"]
        };
        self.say(format!("{} {left}\n{} {right}\n", marks[0], marks[1]))?;
        for hunk in group_diff_ops(changes, self.context.min(lines[0].len() + lines[1].len())) {
            self.say(if is_unified {
                unified(&hunk, &lines)
            } else {
                with_context(&hunk, &lines)
            })?;
        }
        Ok(true)
    }

    fn lines(&self, text: &str) -> Vec<String> {
        let is_kept = |line: &&str| !self.ignored.as_ref().is_some_and(|i| i.matches_start(line));
        let normalize = |line: &str| match self.word_separator {
            Some(separator) => {
                let words: Vec<_> = line
                    .split(is_space)
                    .filter(|word| !word.is_empty())
                    .collect();
                words.join(separator) + "\n"
            }
            None if self.strips_carriage_returns => line.replace("\r\n", "\n"),
            None => line.to_owned(),
        };
        text.split_inclusive('\n')
            .filter(is_kept)
            .map(normalize)
            .collect()
    }
}

fn describe_kind(path: &Path) -> String {
    let kind = match fs::metadata(path) {
        Ok(found) if found.is_dir() => "directory",
        Ok(found) if found.len() == 0 => "regular empty file",
        _ => "regular file",
    };
    format!("{} is a {kind}", text::from_os(path))
}

/// With Python's `backslashreplace` for bytes that are not UTF-8.
fn binary_lines(content: &[u8]) -> Vec<String> {
    let escape = |line: &[u8]| {
        let chunks = line.utf8_chunks();
        chunks
            .map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()))
            .collect()
    };
    content
        .split_inclusive(|&byte| byte == b'\n')
        .map(escape)
        .collect()
}

fn range(change: &DiffOp, side: usize) -> Range<usize> {
    if side == 0 {
        change.old_range()
    } else {
        change.new_range()
    }
}

fn span(hunk: &[DiffOp], side: usize) -> Range<usize> {
    let ranges = || hunk.iter().map(|change| range(change, side));
    let start = ranges().next().map_or(0, |first| first.start);
    start..start + ranges().map(|range| range.len()).sum::<usize>()
}

fn marked(mark: &str, lines: &[String]) -> String {
    lines.iter().flat_map(|line| [mark, line]).collect()
}

fn unified(hunk: &[DiffOp], lines: &[Vec<String>; 2]) -> String {
    let [left, right] = [0, 1].map(|side| match span(hunk, side) {
        span if span.len() == 1 => span.end.to_string(),
        span => format!("{},{}", (span.start + 1).min(span.end), span.len()),
    });
    let mut shown = format!("@@ -{left} +{right} @@\n");
    for change in hunk {
        let (old, new) = (&lines[0][change.old_range()], &lines[1][change.new_range()]);
        shown += &match change.tag() {
            DiffTag::Equal => marked(" ", old),
            _ => marked("-", old) + &marked("+", new),
        };
    }
    shown
}

fn with_context(hunk: &[DiffOp], lines: &[Vec<String>; 2]) -> String {
    let mut shown = String::from("***************\n");
    for (side, rule, own) in [(0, "***", DiffTag::Delete), (1, "---", DiffTag::Insert)] {
        let numbers = match span(hunk, side) {
            span if span.len() <= 1 => span.end.to_string(),
            span => format!("{},{}", span.start + 1, span.end),
        };
        shown += &format!("{rule} {numbers} {rule}{}\n", &rule[..1]);
        if !hunk
            .iter()
            .any(|change| [own, DiffTag::Replace].contains(&change.tag()))
        {
            continue;
        }
        for change in hunk {
            let mark = match change.tag() {
                DiffTag::Equal => "  ",
                DiffTag::Delete => "- ",
                DiffTag::Insert => "+ ",
                DiffTag::Replace => "! ",
            };
            shown += &marked(mark, &lines[side][range(change, side)]);
        }
    }
    shown
}
