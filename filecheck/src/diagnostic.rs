//! The ways in which reading or matching a pattern can go wrong.

/// An error at a place in the check file or on the command line.
#[derive(Debug)]
pub struct Diagnostic<'a> {
    /// Starts at the offending byte. `None` when the error is about no place in particular.
    pub at: Option<&'a [u8]>,
    pub message: String,
    pub sequel: Sequel,
}

/// What FileCheck does after printing an error.
#[derive(Debug, PartialEq)]
pub enum Sequel {
    Nothing,
    BlankLine,
    /// It stops at once, with exit code 1.
    Abort,
}

pub type Diagnostics<'a> = Vec<Diagnostic<'a>>;
pub type Parsed<'a, T> = Result<T, Diagnostics<'a>>;

impl<'a> Diagnostic<'a> {
    pub fn new(at: &'a [u8], message: impl Into<String>) -> Self {
        Diagnostic {
            at: Some(at),
            message: message.into(),
            sequel: Sequel::Nothing,
        }
    }
}

pub fn fail<'a, T>(at: &'a [u8], message: impl Into<String>) -> Parsed<'a, T> {
    Err(vec![Diagnostic::new(at, message)])
}

pub fn with_blank_lines(mut errors: Diagnostics) -> Diagnostics {
    for error in errors.iter_mut().filter(|error| error.at.is_some()) {
        error.sequel = Sequel::BlankLine;
    }
    errors
}

pub fn aborts(errors: &Diagnostics) -> bool {
    errors.iter().any(|error| error.sequel == Sequel::Abort)
}

/// A search passed one of our limits. This is neither a match nor the absence of one, so that it
/// satisfies no directive, not even `CHECK-NOT`.
#[derive(Debug, PartialEq)]
pub struct GaveUp;

/// The steps that searches may still take.
#[derive(Default)]
pub struct Fuel(pub u64);

impl Fuel {
    pub fn burn(&mut self, steps: usize) -> Result<(), GaveUp> {
        self.0 = self.0.checked_sub(steps as u64).ok_or(GaveUp)?;
        Ok(())
    }
}
