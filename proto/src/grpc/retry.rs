//! Trying again after failures that may pass.

use std::error::Error as _;
use std::time::Duration;

use tonic::{Code, Status};

/// Whether the same call may succeed later: the codes that Bazel retries, and a broken connection.
pub fn is_transient(status: &Status) -> bool {
    match status.code() {
        Code::Unavailable
        | Code::Aborted
        | Code::ResourceExhausted
        | Code::DeadlineExceeded
        | Code::Internal
        | Code::Unknown => true,
        Code::Cancelled => status.source().is_some(),
        _ => false,
    }
}

/// Waits that double from 100 ms to 5 s, with jitter.
#[derive(Clone, Debug)]
pub struct Backoff {
    next: Duration,
    left: Duration,
}

impl Backoff {
    /// The waits add up to at most `patience`.
    pub fn new(patience: Duration) -> Backoff {
        Backoff {
            next: Duration::from_millis(100),
            left: patience,
        }
    }

    /// Returns false, at once, when patience has run out.
    pub async fn wait(&mut self) -> bool {
        if self.left.is_zero() {
            return false;
        }
        let wait = self
            .next
            .mul_f64(0.5 + fastrand::f64() / 2.0)
            .min(self.left);
        self.left -= wait;
        self.next = (self.next * 2).min(Duration::from_secs(5));
        tokio::time::sleep(wait).await;
        true
    }

    /// Repeats `call` while its failure [`is_transient`].
    pub async fn retry<T, F>(mut self, mut call: impl FnMut() -> F) -> Result<T, Status>
    where
        F: Future<Output = Result<T, Status>>,
    {
        loop {
            match call().await {
                Err(status) if is_transient(&status) && self.wait().await => {}
                result => return result,
            }
        }
    }
}
