//! Arguments that arrive as text: `FILECHECK_OPTS` and response files.

use std::io::ErrorKind;
use std::path::PathBuf;

use encoding_rs::Encoding;

use crate::text::show;

const MAX_RESPONSE_DEPTH: usize = 64;
const MAX_RESPONSE_FILES: usize = 10_000;

/// Splits at white space. Quotes group, a backslash escapes anywhere, and empty words vanish.
pub fn split(text: &[u8]) -> Vec<Vec<u8>> {
    let mut words = Vec::new();
    let mut word = Vec::new();
    let mut quote = None;
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => word.push(bytes.next().unwrap_or(byte)),
            (b'"' | b'\'', None) => quote = Some(byte),
            (b' ' | b'\t' | b'\r' | b'\n', None) => words.push(std::mem::take(&mut word)),
            _ if quote == Some(byte) => quote = None,
            _ => word.push(byte),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(unix)]
pub fn to_path(bytes: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into()
}

#[cfg(not(unix))]
pub fn to_path(bytes: &[u8]) -> PathBuf {
    show(bytes).into_owned().into()
}

/// Replaces each `@FILE` with the words in that file. If there is no such file, the word stays.
pub fn expand_response_files(words: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>, String> {
    let mut pending: Vec<_> = words.into_iter().rev().map(|word| (word, 0)).collect();
    let mut expanded = Vec::new();
    let mut files_read = 0;
    while let Some((word, depth)) = pending.pop() {
        let Some(name) = word.strip_prefix(b"@") else {
            expanded.push(word);
            continue;
        };
        if depth == MAX_RESPONSE_DEPTH || files_read == MAX_RESPONSE_FILES {
            return Err(format!("recursive expansion of: '{}'", show(name)));
        }
        match std::fs::read(to_path(name)) {
            Ok(contents) => {
                files_read += 1;
                let inner = split(&without_byte_order_mark(contents));
                pending.extend(inner.into_iter().rev().map(|word| (word, depth + 1)));
            }
            Err(error) if error.kind() == ErrorKind::NotFound => expanded.push(word),
            Err(error) => return Err(format!("cannot open file '{}': {error}", show(name))),
        }
    }
    Ok(expanded)
}

/// Converts from UTF-16 if the mark says so.
fn without_byte_order_mark(contents: Vec<u8>) -> Vec<u8> {
    match Encoding::for_bom(&contents) {
        Some((encoding, _)) => encoding.decode(&contents).0.into_owned().into_bytes(),
        None => contents,
    }
}
