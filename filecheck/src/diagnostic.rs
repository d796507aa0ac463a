//! The ways in which reading or matching a pattern can go wrong.

/// An error at a place in the check file or on the command line.
#[derive(Debug)]
pub struct Diagnostic<'a> {
    /// Starts at the offending byte. `None` when the error is about no place in particular.
    pub at: Option<&'a [u8]>,
    pub message: String,
    /// FileCheck stops at once, with exit code 1, on this error.
    pub aborts: bool,
}

pub type Diagnostics<'a> = Vec<Diagnostic<'a>>;
pub type Parsed<'a, T> = Result<T, Diagnostics<'a>>;

impl<'a> Diagnostic<'a> {
    pub fn new(at: &'a [u8], message: impl Into<String>) -> Self {
        Diagnostic {
            at: Some(at),
            message: message.into(),
            aborts: false,
        }
    }
}

pub fn fail<'a, T>(at: &'a [u8], message: impl Into<String>) -> Parsed<'a, T> {
    Err(vec![Diagnostic::new(at, message)])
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
