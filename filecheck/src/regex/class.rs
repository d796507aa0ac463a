//! Bracket expressions, and the sets of bytes that they stand for.

use super::error::SyntaxError;
use crate::text::{eat, take_while};

#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub struct ByteSet([u64; 4]);

impl ByteSet {
    /// What `.` matches.
    pub const NOT_NEWLINE: ByteSet = ByteSet([!(1 << b'\n'), !0, !0, !0]);

    pub fn of(byte: u8) -> Self {
        let mut set = ByteSet::default();
        set.insert(byte);
        set
    }

    pub fn contains(&self, byte: u8) -> bool {
        self.0[usize::from(byte >> 6)] >> (byte & 63) & 1 != 0
    }

    fn insert(&mut self, byte: u8) {
        self.0[usize::from(byte >> 6)] |= 1 << (byte & 63);
    }

    fn add_other_case(&mut self) {
        const UPPER: u64 = ((1 << 26) - 1) << 1;
        let letters = (self.0[1] | self.0[1] >> 32) & UPPER;
        self.0[1] |= letters | letters << 32;
    }

    fn invert_within_line(&mut self) {
        for (word, allowed) in self.0.iter_mut().zip(Self::NOT_NEWLINE.0) {
            *word = !*word & allowed;
        }
    }
}

pub struct Bracket {
    pub set: ByteSet,
    /// A range ran from a non-ASCII byte to an ASCII one, which LLVM accepts only where C's `char`
    /// is signed.
    pub needs_signed_char: bool,
}

impl Bracket {
    /// Reads from just after the `[` to just after the `]`.
    pub fn parse(rest: &mut &[u8], ignore_case: bool) -> Result<Bracket, SyntaxError> {
        let mut bracket = Bracket {
            set: ByteSet::default(),
            needs_signed_char: false,
        };
        let negated = eat(rest, "^");
        if let [first @ (b']' | b'-'), after @ ..] = *rest {
            bracket.set.insert(*first);
            *rest = after;
        }
        while !matches!(*rest, [] | [b']', ..] | [b'-', b']', ..]) {
            bracket.add_term(rest)?;
        }
        if eat(rest, "-") {
            bracket.set.insert(b'-');
        }
        if !eat(rest, "]") {
            return Err(SyntaxError::Brackets);
        }
        if ignore_case {
            bracket.set.add_other_case();
        }
        if negated {
            bracket.set.invert_within_line();
        }
        Ok(bracket)
    }

    fn add_term(&mut self, rest: &mut &[u8]) -> Result<(), SyntaxError> {
        match *rest {
            [b'-', ..] => return Err(SyntaxError::Range),
            [b'[', b':' | b'='] => return Err(SyntaxError::Brackets),
            [b'[', b'=', b'-' | b']', ..] => return Err(SyntaxError::Collation),
            _ => {}
        }
        if eat(rest, "[:") {
            return self.add_named_class(rest);
        }
        if eat(rest, "[=") {
            self.set.insert(named_byte(rest, b"=]")?);
            return Ok(());
        }
        let first = endpoint(rest)?;
        let mut last = first;
        if matches!(*rest, [b'-', next, ..] if *next != b']') {
            eat(rest, "-");
            last = endpoint(rest)?;
        }
        if first.cast_signed() > last.cast_signed() {
            return Err(SyntaxError::Range);
        }
        self.needs_signed_char |= first > last;
        for byte in first.cast_signed()..=last.cast_signed() {
            self.set.insert(byte.cast_unsigned());
        }
        Ok(())
    }

    fn add_named_class(&mut self, rest: &mut &[u8]) -> Result<(), SyntaxError> {
        let ranges: &[u8] = match take_while(rest, |byte| byte.is_ascii_alphabetic()) {
            b"alnum" => b"09AZaz",
            b"alpha" => b"AZaz",
            b"blank" => b"\t\t  ",
            b"cntrl" => b"\x01\x1f\x7f\x7f",
            b"digit" => b"09",
            b"graph" => b"!~",
            b"lower" => b"az",
            b"print" => b" ~",
            b"punct" => b"!/:@[`{~",
            b"space" => b"\t\r  ",
            b"upper" => b"AZ",
            b"xdigit" => b"09AFaf",
            _ => return Err(SyntaxError::ClassName),
        };
        if rest.is_empty() {
            return Err(SyntaxError::Brackets);
        }
        if !eat(rest, ":]") {
            return Err(SyntaxError::ClassName);
        }
        for byte in ranges.chunks(2).flat_map(|pair| pair[0]..=pair[1]) {
            self.set.insert(byte);
        }
        Ok(())
    }
}

fn endpoint(rest: &mut &[u8]) -> Result<u8, SyntaxError> {
    if eat(rest, "[.") {
        return named_byte(rest, b".]");
    }
    rest.split_off_first().copied().ok_or(SyntaxError::Brackets)
}

/// The inside of `[.name.]` or `[=name=]`.
fn named_byte(rest: &mut &[u8], closer: &[u8; 2]) -> Result<u8, SyntaxError> {
    let length = (rest.windows(2).position(|pair| pair == closer)).ok_or(SyntaxError::Brackets)?;
    let name = &rest[..length];
    *rest = &rest[length + 2..];
    if let [byte] = name {
        return Ok(*byte);
    }
    let is_named = |names: &str| names.split('/').any(|known| known.as_bytes() == name);
    (BYTE_NAMES.iter())
        .flat_map(|&(first, names)| (first..=127).zip(names.split(' ')))
        .find_map(|(byte, names)| is_named(names).then_some(byte))
        .ok_or(SyntaxError::Collation)
}

/// POSIX's names for runs of consecutive bytes. Slashes separate synonyms.
const BYTE_NAMES: [(u8, &str); 4] = [
    (
        0,
        "NUL SOH STX ETX EOT ENQ ACK BEL/alert BS/backspace HT/tab LF/newline VT/vertical-tab \
         FF/form-feed CR/carriage-return SO SI DLE DC1 DC2 DC3 DC4 NAK SYN ETB CAN EM SUB ESC \
         IS4/FS IS3/GS IS2/RS IS1/US",
    ),
    (
        b' ',
        "space exclamation-mark quotation-mark number-sign dollar-sign percent-sign ampersand \
         apostrophe left-parenthesis right-parenthesis asterisk plus-sign comma \
         hyphen/hyphen-minus period/full-stop slash/solidus zero one two three four five six \
         seven eight nine colon semicolon less-than-sign equals-sign greater-than-sign \
         question-mark commercial-at",
    ),
    (
        b'[',
        "left-square-bracket backslash/reverse-solidus right-square-bracket \
         circumflex/circumflex-accent underscore/low-line grave-accent",
    ),
    (
        b'{',
        "left-brace/left-curly-bracket vertical-line right-brace/right-curly-bracket tilde DEL",
    ),
];
