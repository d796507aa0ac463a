//! Strings that hold any bytes.
//!
//! File names need not be UTF-8, but lit's regexes and our messages work on text. As with Python's
//! `surrogateescape`, a stray byte stands as one reserved character: U+10FF00 plus the byte.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

const ESCAPE_BASE: u32 = 0x10_FF00;

fn escape(byte: u8) -> char {
    char::from_u32(ESCAPE_BASE + u32::from(byte)).unwrap_or(char::REPLACEMENT_CHARACTER)
}

fn escaped_byte(character: char) -> Option<u8> {
    let offset = u32::from(character).checked_sub(ESCAPE_BASE + 0x80)?;
    Some(offset as u8 + 0x80)
}

fn has_escapes(text: &str) -> bool {
    !text.is_ascii() && text.chars().any(|c| escaped_byte(c).is_some())
}

pub fn from_bytes(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes)
        && !has_escapes(text)
    {
        return Cow::Borrowed(text);
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if escaped_byte(character).is_some() {
                text.extend(character.encode_utf8(&mut [0; 4]).bytes().map(escape));
            } else {
                text.push(character);
            }
        }
        text.extend(chunk.invalid().iter().copied().map(escape));
    }
    Cow::Owned(text)
}

pub fn to_bytes(text: &str) -> Cow<'_, [u8]> {
    if !has_escapes(text) {
        return Cow::Borrowed(text.as_bytes());
    }
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match escaped_byte(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    Cow::Owned(bytes)
}

/// For people to read: stray bytes become U+FFFD.
pub fn display(text: &str) -> Cow<'_, str> {
    match to_bytes(text) {
        Cow::Borrowed(_) => Cow::Borrowed(text),
        Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
    }
}

pub fn from_os(name: impl AsRef<OsStr>) -> String {
    from_bytes(name.as_ref().as_encoded_bytes()).into_owned()
}

#[cfg(unix)]
pub fn to_os(text: &str) -> OsString {
    std::os::unix::ffi::OsStringExt::from_vec(to_bytes(text).into_owned())
}

#[cfg(not(unix))]
pub fn to_os(text: &str) -> OsString {
    display(text).into_owned().into()
}

pub fn to_path(text: &str) -> PathBuf {
    to_os(text).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn reserved_characters_survive() {
        let bytes = "a\u{10FF80}é".as_bytes();
        assert_eq!(to_bytes(&from_bytes(bytes)), bytes);
        assert_eq!(display(&from_bytes(b"caf\xe9")), "caf\u{FFFD}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_bytes_survive(bytes: Vec<u8>) {
            prop_assert_eq!(to_bytes(&from_bytes(&bytes)).into_owned(), bytes);
        }
    }
}
