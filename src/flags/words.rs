//! The words that lit would parse: the command line, `LIT_OPTS`, and the files named by `@FILE`.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;

use floodlit_proto::text;

use crate::Failure;

const DEEPEST_NESTING: usize = 32;

/// Of all response files together: room for a million paths.
const MOST_BYTES: u64 = 256 << 20;
const MOST_FILES: usize = 10_000;

pub fn expand(mut words: Vec<OsString>) -> Result<Vec<OsString>, Failure> {
    let options = text::from_os(std::env::var_os("LIT_OPTS").unwrap_or_default());
    words.extend(
        split_options(&options)?
            .iter()
            .map(|word| text::to_os(word)),
    );
    let mut expansion = Expansion::default();
    for word in words {
        expansion.add(word, 0)?;
    }
    Ok(expansion.words)
}

/// As Python's `shlex.split`, to which `#` starts no comment.
fn split_options(options: &str) -> Result<Vec<String>, Failure> {
    let words = shlex::split(&options.replace('#', "\0"));
    let words = words.ok_or_else(|| Failure::usage("LIT_OPTS has a quote that is not closed"))?;
    Ok(words.iter().map(|word| word.replace('\0', "#")).collect())
}

#[derive(Default)]
struct Expansion {
    words: Vec<OsString>,
    bytes_read: u64,
    files_read: usize,
}

impl Expansion {
    fn add(&mut self, word: OsString, depth: usize) -> Result<(), Failure> {
        let Some(name) = word.as_encoded_bytes().strip_prefix(b"@") else {
            self.words.push(word);
            return Ok(());
        };
        let path = text::to_path(&text::from_bytes(name));
        let refuse = |cause: &dyn std::fmt::Display| {
            let path = path.display();
            Failure::usage(format!("cannot read the response file '{path}': {cause}"))
        };
        self.files_read += 1;
        if depth == DEEPEST_NESTING || self.files_read > MOST_FILES {
            return Err(refuse(&"too many are nested. Does one name itself?"));
        }
        let mut bytes = Vec::new();
        let room = MOST_BYTES - self.bytes_read;
        let read = File::open(&path).and_then(|file| file.take(room + 1).read_to_end(&mut bytes));
        self.bytes_read += read.map_err(|error| refuse(&error))? as u64;
        if self.bytes_read > MOST_BYTES {
            return Err(refuse(&"response files may hold 256 MiB in all"));
        }
        let content = text::from_bytes(&bytes);
        let lines = content.trim_start_matches('\u{FEFF}').lines();
        lines
            .filter(|line| !line.is_empty())
            .try_for_each(|line| self.add(text::to_os(line), depth + 1))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn expanded(word: String) -> Result<Vec<OsString>, Failure> {
        let mut expansion = Expansion::default();
        expansion.add(word.into(), 0).map(|()| expansion.words)
    }

    #[test]
    fn a_line_is_a_word_and_files_nest() {
        let folder = tempfile::tempdir().unwrap();
        let [outer, inner] = ["outer", "inner"].map(|name| folder.path().join(name));
        fs::write(&outer, format!("-v\n@{}\nlast", inner.display())).unwrap();
        fs::write(&inner, "\u{FEFF}a b\r\n\r\n").unwrap();
        let words = expanded(format!("@{}", outer.display())).unwrap();
        assert_eq!(words, ["-v", "a b", "last"]);

        fs::write(&inner, format!("@{}", outer.display())).unwrap();
        assert!(expanded(format!("@{}", outer.display())).is_err());
    }

    #[test]
    fn options_have_quotes_and_no_comments() {
        let words = split_options("-D 'a=b c' --filter #1").unwrap();
        assert_eq!(words, ["-D", "a=b c", "--filter", "#1"]);
        assert!(split_options("'open").is_err());
    }
}
