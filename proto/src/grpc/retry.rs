//! Trying again after failures that may pass.

use std::error::Error as _;
use std::time::{Duration, Instant};

use prost::Message as _;
use tonic::{Code, Status};

use super::google;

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

/// `google.rpc.RetryInfo`, by which a server says when to try again.
#[derive(prost::Message)]
struct RetryInfo {
    #[prost(message, optional, tag = "1")]
    retry_delay: Option<google::protobuf::Duration>,
}

/// How long the server asked to be left alone. Zero if it did not say.
pub fn retry_delay(status: &Status) -> Duration {
    let details = google::rpc::Status::decode(status.details()).unwrap_or_default();
    let delay = |detail: &google::protobuf::Any| {
        detail.type_url.strip_suffix("/google.rpc.RetryInfo")?;
        let delay = RetryInfo::decode(&detail.value[..]).ok()?.retry_delay?;
        Duration::try_from_secs_f64(delay.seconds as f64 + f64::from(delay.nanos) / 1e9).ok()
    };
    details.details.iter().find_map(delay).unwrap_or_default()
}

/// A status that came inside a message, with its details kept.
pub fn status_from(status: google::rpc::Status) -> Status {
    let details = status.encode_to_vec();
    Status::with_details(status.code.into(), status.message, details.into())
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
        self.wait_at_least(Duration::ZERO).await
    }

    /// Also returns false if patience would run out within `delay`.
    pub async fn wait_at_least(&mut self, delay: Duration) -> bool {
        let spent = self
            .first_failure
            .get_or_insert_with(Instant::now)
            .elapsed();
        let left = self.patience.saturating_sub(spent);
        if left <= delay {
            return false;
        }
        let wait = self.next.mul_f64(0.5 + fastrand::f64() / 2.0);
        let wait = wait.clamp(delay, left);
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
                Err(status)
                    if is_transient(&status) && self.wait_at_least(retry_delay(&status)).await => {}
                result => return result,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn no_try_comes_sooner_than_the_server_asks() {
        let retry_delay = Some(google::protobuf::Duration {
            seconds: 3600,
            nanos: 500_000_000,
        });
        let status = status_from(google::rpc::Status {
            code: Code::ResourceExhausted as i32,
            message: "full".to_owned(),
            details: vec![google::protobuf::Any {
                type_url: "type.googleapis.com/google.rpc.RetryInfo".to_owned(),
                value: RetryInfo { retry_delay }.encode_to_vec(),
            }],
        });
        assert_eq!(
            super::retry_delay(&status),
            Duration::from_millis(3_600_500)
        );
        let mut tries = 0;
        let full = || {
            tries += 1;
            std::future::ready(Err::<(), _>(status.clone()))
        };
        assert!(
            Backoff::new(Duration::from_secs(60))
                .retry(full)
                .await
                .is_err()
        );
        assert_eq!(tries, 1);
    }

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
