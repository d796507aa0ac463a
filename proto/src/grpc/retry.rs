//! Trying again after failures that may pass.

use std::error::Error as _;
use std::time::{Duration, Instant};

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
    patience: Duration,
    first_failure: Option<Instant>,
}

impl Backoff {
    /// `patience` runs from the first failure, through the waits and the tries between them.
    pub fn new(patience: Duration) -> Backoff {
        Backoff {
            next: Duration::from_millis(100),
            patience,
            first_failure: None,
        }
    }

    /// For a try that the service spent at work.
    pub fn excuse(&mut self, time: Duration) {
        self.first_failure = self.first_failure.map(|it| it + time);
    }

    /// Returns false, at once, when patience has run out.
    pub async fn wait(&mut self) -> bool {
        let spent = self
            .first_failure
            .get_or_insert_with(Instant::now)
            .elapsed();
        let left = self.patience.saturating_sub(spent);
        if left.is_zero() {
            return false;
        }
        let wait = self.next.mul_f64(0.5 + fastrand::f64() / 2.0).min(left);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn slow_tries_use_patience_up() {
        let patience = Duration::from_millis(300);
        let mut tries = 0;
        let silent = || {
            tries += 1;
            async move {
                tokio::time::sleep(patience).await;
                Err::<(), _>(Status::unavailable("no answer"))
            }
        };
        assert!(Backoff::new(patience).retry(silent).await.is_err());
        assert_eq!(tries, 2);
    }
}
