//! How a number is written: `%u`, `%d`, `%x` or `%X`, with a precision and an optional `0x`.

use num_bigint::{BigInt, Sign};

use super::MAX_DIGITS;
use crate::text::eat;

#[derive(Clone, Copy, PartialEq, Default)]
pub enum Conversion {
    #[default]
    Unsigned,
    Signed,
    LowerHex,
    UpperHex,
}

#[derive(Clone, Copy, PartialEq, Default)]
pub struct Format {
    pub conversion: Conversion,
    /// The least number of digits.
    pub precision: usize,
    pub has_0x: bool,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self.conversion {
            Conversion::Unsigned => "%u",
            Conversion::Signed => "%d",
            Conversion::LowerHex => "%x",
            Conversion::UpperHex => "%X",
        }
    }

    pub fn radix(self) -> u32 {
        match self.conversion {
            Conversion::Unsigned | Conversion::Signed => 10,
            Conversion::LowerHex | Conversion::UpperHex => 16,
        }
    }

    fn prefix(self) -> &'static str {
        if self.has_0x { "0x" } else { "" }
    }

    /// A regex for any number in this format.
    pub fn wildcard(self) -> String {
        let (lead, letters) = match self.conversion {
            Conversion::Unsigned => ("", ""),
            Conversion::Signed => ("-?", ""),
            Conversion::LowerHex => (self.prefix(), "a-f"),
            Conversion::UpperHex => (self.prefix(), "A-F"),
        };
        match self.precision {
            0 => format!("{lead}[0-9{letters}]+"),
            width => format!("{lead}([1-9{letters}][0-9{letters}]*)?[0-9{letters}]{{{width}}}"),
        }
    }

    /// `None` if the format cannot hold the value.
    pub fn write(self, value: &BigInt) -> Option<String> {
        let negative = value.sign() == Sign::Minus;
        if negative && self.conversion != Conversion::Signed || self.precision > MAX_DIGITS {
            return None;
        }
        let mut digits = value.magnitude().to_str_radix(self.radix());
        if self.conversion == Conversion::UpperHex {
            digits.make_ascii_uppercase();
        }
        let zeros = "0".repeat(self.precision.saturating_sub(digits.len()));
        Some([if negative { "-" } else { self.prefix() }, &zeros, &digits].concat())
    }

    /// The value of text that matched this format.
    pub fn read(self, mut text: &[u8]) -> Option<BigInt> {
        let negative = eat(&mut text, "-");
        // With case ignored `0X` matches too, and LLVM then crashes or reads zero.
        if !eat(&mut text, self.prefix()) || text.len() > MAX_DIGITS {
            return None;
        }
        let magnitude = BigInt::parse_bytes(text, self.radix())?;
        Some(if negative { -magnitude } else { magnitude })
    }
}
