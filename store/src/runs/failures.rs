//! The failed and flaky tests of the remembered runs, which can be read without all the verdicts.

use floodlit_proto::{RunSummary, TestVerdict};
use rusqlite::Connection;

use super::Runs;
use crate::StoreError;
use crate::database::now;

const MOST_SIGNATURES: u32 = 8;
const FLAKY_FOR_SECONDS: i64 = 30 * 24 * 3600;

/// A test that was flaky in some of the remembered runs.
pub struct FlakyTest {
    pub name: String,
    pub flaky_runs: u64,
    /// All runs since the first of those.
    pub runs: u64,
    /// Of the latest.
    pub log: String,
}

pub(super) fn insert(
    connection: &Connection,
    run: &RunSummary,
    tests: &[TestVerdict],
) -> rusqlite::Result<()> {
    let kind = (run.is_trusted && !run.has_edits).then_some(&run.kind);
    let number = connection.last_insert_rowid();
    let mut insert =
        connection.prepare_cached("INSERT INTO failures VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?;
    for test in tests.iter().filter(|it| it.is_failure || it.is_flaky) {
        let TestVerdict {
            name,
            signature,
            is_failure,
            is_flaky,
            log,
            ..
        } = test;
        insert.execute((
            number,
            name,
            signature,
            is_failure,
            is_flaky,
            kind,
            now(),
            log,
        ))?;
    }
    Ok(())
}

impl Runs {
    /// The name and the signature of each test that failed in the run.
    pub fn failures(&self, id: &str) -> Result<Vec<(String, String)>, StoreError> {
        let select = "SELECT name, signature FROM failures
            WHERE is_failure AND run = (SELECT number FROM runs WHERE id = ?)";
        self.rows(select, [id], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// The latest few ways in which the test failed while it was flaky, in the last 30 days'
    /// runs of this kind that were trusted and had no edits.
    pub fn flaky_signatures(&self, name: &str, kind: &str) -> Result<Vec<String>, StoreError> {
        let select = "SELECT signature FROM failures
            WHERE is_flaky AND is_failure AND name = ? AND excuses_kind = ? AND stored_at > ?
            GROUP BY signature ORDER BY max(run) DESC LIMIT ?";
        self.rows(
            select,
            (name, kind, now() - FLAKY_FOR_SECONDS, MOST_SIGNATURES),
            |row| row.get(0),
        )
    }

    /// Those that were flaky most often come first.
    pub fn flaky_tests(&self, count: u32) -> Result<Vec<FlakyTest>, StoreError> {
        let select = "SELECT name, times, (SELECT max(number) FROM runs) - first + 1,
                (SELECT log FROM failures WHERE is_flaky AND name = it.name ORDER BY run DESC)
            FROM (SELECT name, count(*) AS times, min(run) AS first FROM failures WHERE is_flaky
                  GROUP BY name ORDER BY times DESC, name LIMIT ?) AS it
            ORDER BY times DESC, name";
        self.rows(select, [count], |row| {
            Ok(FlakyTest {
                name: row.get(0)?,
                flaky_runs: row.get(1)?,
                runs: row.get(2)?,
                log: row.get(3)?,
            })
        })
    }
}
