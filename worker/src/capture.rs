//! Keeping a command's output in bounded memory.

use std::fs::File;
use std::io::{self, Seek, Write};

/// Of each end of one output.
const SHOWN_BYTES: usize = 256 * 1024;
/// The checker's input moves to a file past this, and the real FileCheck reads it.
const SPOOLED_BYTES: usize = 64 * 1024 * 1024;
/// lit reads all that a pipeline's later commands leave unread, so `yes | head -1` never ends
/// there. Past this the pipe is closed.
const MOST_UNREAD_BYTES: u64 = 4 << 30;

/// The start and the end of a stream.
#[derive(Debug)]
pub struct Excerpt {
    each_end: usize,
    head: Vec<u8>,
    /// Grows to twice its size before it is cut, so that cutting costs little.
    tail: Vec<u8>,
    length: u64,
}

impl Default for Excerpt {
    fn default() -> Excerpt {
        Excerpt::keeping(SHOWN_BYTES)
    }
}

impl Excerpt {
    pub fn keeping(each_end: usize) -> Excerpt {
        Excerpt {
            each_end,
            head: Vec::new(),
            tail: Vec::new(),
            length: 0,
        }
    }

    pub fn of(bytes: impl AsRef<[u8]>) -> Excerpt {
        let mut excerpt = Excerpt::default();
        excerpt.push(bytes);
        excerpt
    }

    pub fn push(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        self.length += bytes.len() as u64;
        let (head, tail) = bytes.split_at(bytes.len().min(self.each_end - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend_from_slice(tail);
        if self.tail.len() > 2 * self.each_end {
            self.tail.drain(..self.tail.len() - self.each_end);
        }
    }

    pub fn is_whole(&self) -> bool {
        self.length <= 2 * self.each_end as u64
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn text(&self) -> String {
        let tail = &self.tail[self.tail.len().saturating_sub(self.each_end)..];
        let gap = match self.length - (self.head.len() + tail.len()) as u64 {
            0 => String::new(),
            left_out => format!("\n... {left_out} bytes left out ...\n"),
        };
        String::from_utf8_lossy(&[&self.head, gap.as_bytes(), tail].concat()).into_owned()
    }
}

impl Write for Excerpt {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A whole stream: in memory, or in a file once it is large.
#[derive(Default)]
pub struct Spool {
    bytes: Vec<u8>,
    file: Option<File>,
}

impl Spool {
    fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.bytes.extend_from_slice(bytes);
        if self.file.is_some() || self.bytes.len() > SPOOLED_BYTES {
            let file = self.spill()?;
            self.file = Some(file);
        }
        Ok(())
    }

    fn spill(&mut self) -> io::Result<File> {
        let mut file = self.file.take().map_or_else(unnamed_file, Ok)?;
        file.write_all(&std::mem::take(&mut self.bytes))?;
        Ok(file)
    }

    pub fn in_memory(&self) -> Option<&[u8]> {
        self.file.is_none().then_some(&self.bytes)
    }

    pub fn into_file(mut self) -> io::Result<File> {
        let mut file = self.spill()?;
        file.rewind()?;
        Ok(file)
    }
}

/// Opened on a thread of its own that is not observed: it is no input or output of the test.
fn unnamed_file() -> io::Result<File> {
    crate::observe::unobserved(tempfile::tempfile)?
}

pub enum Sink {
    Shown(Excerpt),
    /// What a later command of the pipeline did not read.
    Unread(Excerpt),
    Spooled(Spool),
}

impl Sink {
    /// Returns whether it wants more.
    pub fn accept(&mut self, bytes: &[u8]) -> io::Result<bool> {
        match self {
            Sink::Shown(excerpt) | Sink::Unread(excerpt) => excerpt.push(bytes),
            Sink::Spooled(spool) => spool.push(bytes)?,
        }
        Ok(!matches!(self, Sink::Unread(excerpt) if excerpt.length > MOST_UNREAD_BYTES))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_keeps_both_ends() {
        let mut excerpt = Excerpt::keeping(3);
        excerpt.push("abcdef");
        assert_eq!(excerpt.text(), "abcdef");
        for piece in ["gh", "ijklmnopq", "r"] {
            excerpt.push(piece);
        }
        assert_eq!(excerpt.text(), "abc\n... 12 bytes left out ...\npqr");
    }
}
