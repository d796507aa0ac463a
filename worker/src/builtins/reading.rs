//! Reading a builtin's operands as the Python program in its place would.

use std::fs::File;
use std::io;
use std::path::Path;

const STDIN_NAMES: [&str; 3] = ["/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"];

/// What Python's text mode does on reading.
pub fn universal_newlines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Whether it names a part of the process that reads it. For a builtin that would be ours.
pub fn needs_own_process(operand: &str) -> bool {
    let folders = ["/proc/self/", "/proc/thread-self/", "/dev/fd/"];
    folders.iter().any(|it| operand.starts_with(it)) && !STDIN_NAMES.contains(&operand)
}

pub fn open_for_reading(path: &Path, stdin: &File) -> io::Result<File> {
    match STDIN_NAMES.iter().any(|name| path == Path::new(name)) {
        true => stdin.try_clone(),
        false => File::open(path),
    }
}
