//! The events that the coordinator counts for its metrics.

use prometheus_client::metrics::counter::Counter;

#[derive(Default)]
pub(super) struct Counters {
    pub results: Counter,
    pub given_up: Counter,
    pub workers_lost: Counter,
    pub bytes_received: Counter,
    pub bytes_sent: Counter,
    pub action_hits: Counter,
    pub action_misses: Counter,
}
