//! The ways in which a regex can be invalid.

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum SyntaxError {
    Backreference,
    Bounds,
    Braces,
    Brackets,
    ClassName,
    Collation,
    Empty,
    Escape,
    Parentheses,
    Range,
    Repetition,
    /// Our limit, not LLVM's.
    TooDeep,
}

impl SyntaxError {
    pub fn message(self) -> &'static str {
        match self {
            Self::Backreference => "invalid backreference number",
            Self::Bounds => "invalid repetition count(s)",
            Self::Braces => "braces not balanced",
            Self::Brackets => "brackets ([ ]) not balanced",
            Self::ClassName => "invalid character class",
            Self::Collation => "invalid collating element",
            Self::Empty => "empty (sub)expression",
            Self::Escape => "trailing backslash (\\)",
            Self::Parentheses => "parentheses not balanced",
            Self::Range => "invalid character range",
            Self::Repetition => "repetition-operator operand invalid",
            Self::TooDeep => "groups nested more than 256 deep",
        }
    }
}
