//! Numeric blocks, `[[#%x,NAME:EXPRESSION]]`: their formats, syntax and values.

mod expression;
mod format;
mod parser;

pub use expression::{Expression, ValueError};
pub use format::Format;
pub use parser::{Block, parse_block, parse_line_offset};

/// Bounds the digits of a number, so that arithmetic and printing stay quick.
const MAX_DIGITS: usize = 100_000;
