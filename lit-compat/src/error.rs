//! Why the tests could not be found.

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct LoadError {
    pub(crate) message: String,
    pub(crate) reported: bool,
}

impl LoadError {
    pub(crate) fn new(message: impl ToString) -> Self {
        Self {
            message: message.to_string(),
            reported: false,
        }
    }

    /// lit has already printed the cause.
    pub fn already_reported(&self) -> bool {
        self.reported
    }
}
