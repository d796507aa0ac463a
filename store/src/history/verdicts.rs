//! Each test's last verdicts.

use floodlit_proto::Message;
use rusqlite::{OptionalExtension, Row};

use super::History;
use crate::database::now;

const MOST_VERDICTS: usize = 20;
/// So many failures outlast later passes, since a rare failure is what one looks for.
const LASTING_FAILURES: usize = 10;

/// What became of a test that ran.
#[derive(Clone, PartialEq, Message)]
pub struct PastVerdict {
    /// When the run began, in seconds since the Unix epoch.
    #[prost(uint64, tag = "1")]
    pub run_began: u64,
    /// The start of the hash of what was checked out. Empty outside git.
    #[prost(string, tag = "2")]
    pub commit: String,
    /// Such as `PASS`.
    #[prost(string, tag = "3")]
    pub code: String,
    #[prost(bool, tag = "4")]
    pub failed: bool,
    /// It both passed and failed in that run.
    #[prost(bool, tag = "5")]
    pub flaky: bool,
    #[prost(float, tag = "6")]
    pub seconds: f32,
    /// Why it passed by a plain attempt, and not with shortcuts. It is usually empty.
    #[prost(string, tag = "7")]
    pub fallback: String,
    /// Equal for two failures that are the same.
    #[prost(string, tag = "8")]
    pub signature: String,
    /// Of a failure, in one line.
    #[prost(string, tag = "9")]
    pub cause: String,
    /// Of a flaky verdict, cut short.
    #[prost(string, tag = "10")]
    pub log: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct PastVerdicts {
    /// The test's full name.
    #[prost(string, tag = "1")]
    pub name: String,
    /// The oldest comes first.
    #[prost(message, repeated, tag = "2")]
    pub verdicts: Vec<PastVerdict>,
}

impl PastVerdict {
    fn is_notable(&self) -> bool {
        self.failed || self.flaky
    }
}

impl PastVerdicts {
    fn push(&mut self, verdict: PastVerdict) {
        if self.verdicts.len() >= MOST_VERDICTS {
            let notable = self.verdicts.iter().filter(|it| it.is_notable()).count();
            let may_go = |it: &PastVerdict| notable > LASTING_FAILURES || !it.is_notable();
            self.verdicts
                .remove(self.verdicts.iter().position(may_go).unwrap_or(0));
        }
        self.verdicts.push(verdict);
    }

    /// A damaged row counts as an empty one.
    fn from_row(row: &Row) -> rusqlite::Result<PastVerdicts> {
        let bytes = row.get_ref(0)?.as_blob().unwrap_or_default();
        Ok(PastVerdicts::decode(bytes).unwrap_or_default())
    }
}

impl History {
    pub fn record_verdict(&self, id: String, name: String, verdict: PastVerdict) {
        self.change_verdicts(id, move |kept| {
            kept.name = name;
            kept.push(verdict);
        });
    }

    /// For a test that gave both verdicts when it was repeated.
    pub fn record_flaky(&self, id: String) {
        self.change_verdicts(id.clone(), |kept| {
            let last_failure = kept.verdicts.iter_mut().rfind(|it| it.failed);
            last_failure.into_iter().for_each(|it| it.flaky = true);
        });
        self.database.write_later(&[], move |connection| {
            let mark = "UPDATE tests SET flaky_at = ? WHERE id = ?";
            connection.execute(mark, (now(), id)).map(drop)
        });
    }

    pub fn verdicts(&self, id: &str) -> Option<PastVerdicts> {
        self.database.read(|connection| {
            let mut select = connection.prepare_cached(SELECT)?;
            select.query_row([id], PastVerdicts::from_row).optional()
        })?
    }

    /// Those of each test that has a failure, or a flaky pass, among them.
    pub fn notable_verdicts(&self) -> Vec<PastVerdicts> {
        let all = self.database.read(|connection| {
            let mut select = connection.prepare("SELECT recent FROM verdicts WHERE is_notable")?;
            select.query_map([], PastVerdicts::from_row)?.collect()
        });
        all.unwrap_or_default()
    }

    fn change_verdicts(&self, id: String, change: impl FnOnce(&mut PastVerdicts) + Send + 'static) {
        self.database.write_later(&[], move |connection| {
            let mut select = connection.prepare_cached(SELECT)?;
            let kept = select.query_row([&id], PastVerdicts::from_row).optional()?;
            let mut kept = kept.unwrap_or_default();
            change(&mut kept);
            let is_notable = kept.verdicts.iter().any(PastVerdict::is_notable);
            connection
                .prepare_cached("INSERT OR REPLACE INTO verdicts VALUES (?, ?, ?, ?)")?
                .execute((id, now(), is_notable, kept.encode_to_vec()))
                .map(drop)
        });
    }
}

const SELECT: &str = "SELECT recent FROM verdicts WHERE id = ?";

#[test]
fn a_rare_failure_outlasts_later_passes_and_the_latest_verdict_is_always_kept() {
    let mut kept = PastVerdicts::default();
    let mut push = |runs: std::ops::Range<u64>, fails: fn(u64) -> bool| {
        for run_began in runs {
            let failed = fails(run_began);
            kept.push(PastVerdict {
                run_began,
                failed,
                ..PastVerdict::default()
            });
        }
        Vec::from_iter(kept.verdicts.iter().map(|it| it.run_began))
    };
    assert_eq!(
        push(0..100, |run| run == 3),
        Vec::from_iter([3].into_iter().chain(81..100))
    );
    assert_eq!(push(100..200, |_| true), Vec::from_iter(180..200));
    assert_eq!(
        push(200..300, |_| false),
        Vec::from_iter((190..200).chain(290..300))
    );
}
