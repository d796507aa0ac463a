//! Finding tests by their content.

use std::io;
use std::path::Path;

use regex::bytes::{Regex, RegexBuilder};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// A pattern that is matched against each line, as by `grep -E`.
#[derive(Clone, Debug)]
pub struct Grep {
    regex: Regex,
}

impl Grep {
    pub fn new(pattern: &str) -> Result<Grep, regex::Error> {
        let mut builder = RegexBuilder::new(pattern);
        let regex = builder.multi_line(true).crlf(true).build()?;
        Ok(Grep { regex })
    }

    pub fn matches(&self, file: &Path) -> io::Result<bool> {
        Ok(self.lines_in(&read(file)?).next().is_some())
    }

    /// Each with its number.
    pub fn matching_lines(&self, file: &Path) -> io::Result<Vec<(usize, String)>> {
        let content = read(file)?;
        let shown = |(number, line)| (number, String::from_utf8_lossy(line).into_owned());
        Ok(self.lines_in(&content).map(shown).collect())
    }

    fn lines_in<'a>(&'a self, content: &'a [u8]) -> impl Iterator<Item = (usize, &'a [u8])> {
        let content = content.strip_prefix(BYTE_ORDER_MARK).unwrap_or(content);
        // One search of the whole rules out most files. Its match may span lines, so it only hints.
        let hinted = self.regex.is_match(content);
        let content = if hinted { content } else { &[] };
        let lines = content.split_inclusive(|&byte| byte == b'\n').map(|line| {
            let line = line.strip_suffix(b"\n").unwrap_or(line);
            line.strip_suffix(b"\r").unwrap_or(line)
        });
        (1..)
            .zip(lines)
            .filter(|(_, line)| self.regex.is_match(line))
    }
}

/// A test of a format written in Python may be a folder, or no file at all.
fn read(file: &Path) -> io::Result<Vec<u8>> {
    if file.is_file() {
        std::fs::read(file)
    } else {
        Ok(Vec::new())
    }
}
