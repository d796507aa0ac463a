//! The runs that a coordinator remembers. The oldest go when there are too many, or they are too large.

mod failures;

use std::path::{Path, PathBuf};

use floodlit_proto::{Message, RunSummary, TestVerdicts};
use parking_lot::Mutex;
use rusqlite::{Params, Row};

use crate::StoreError;
use crate::database::{Database, Layout, number, shrink, used_bytes};
pub use failures::FlakyTest;

const MOST_RUNS: u64 = 10_000;

const LAYOUT: Layout = Layout {
    file_name: "runs.sqlite",
    migrations: &["
        CREATE TABLE runs (
            number INTEGER PRIMARY KEY,
            id TEXT NOT NULL UNIQUE,
            commit_hash TEXT NOT NULL,
            summary BLOB NOT NULL,
            verdicts BLOB NOT NULL,
            report BLOB NOT NULL
        );
        CREATE INDEX runs_by_commit ON runs (commit_hash);
        CREATE TABLE failures (
            run INTEGER NOT NULL,
            name TEXT NOT NULL,
            signature TEXT NOT NULL,
            is_failure INTEGER NOT NULL,
            is_flaky INTEGER NOT NULL,
            -- The run's kind if its failures may excuse others, and when it was stored.
            excuses_kind TEXT,
            stored_at INTEGER NOT NULL,
            log TEXT NOT NULL
        );
        CREATE INDEX failures_by_run ON failures (run);
        CREATE INDEX flaky_by_name ON failures (name, run) WHERE is_flaky;
        CREATE TRIGGER forget_failures AFTER DELETE ON runs BEGIN
            DELETE FROM failures WHERE run = old.number;
        END;
    "],
};

pub struct Runs {
    folder: PathBuf,
    /// `None` after a fault. A coordinator lives long, so the next call opens the file again.
    database: Mutex<Option<Database>>,
}

impl Runs {
    pub fn open(folder: &Path) -> Result<Runs, StoreError> {
        Ok(Runs {
            database: Mutex::new(Some(Database::open(folder, &LAYOUT)?)),
            folder: folder.to_owned(),
        })
    }

    /// Replaces any run of that id. `verdicts` is an encoded [`TestVerdicts`]. The newest run stays
    /// even if it alone is over the limit.
    pub fn add(
        &self,
        summary: &RunSummary,
        verdicts: &[u8],
        report: &[u8],
        limit_bytes: u64,
    ) -> Result<(), StoreError> {
        let tests = TestVerdicts::decode(verdicts).unwrap_or_default().tests;
        let verdicts = zstd::bulk::compress(verdicts, 0).unwrap_or_default();
        let row = (
            &summary.id,
            &summary.commit,
            summary.encode_to_vec(),
            verdicts,
            report,
        );
        self.using(|database| {
            database.write(|connection| {
                connection.execute("DELETE FROM runs WHERE id = ?", [&summary.id])?;
                connection.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?)", row)?;
                failures::insert(connection, summary, &tests)?;
                let mut count = number(connection, "SELECT count(*) FROM runs")?;
                while count > MOST_RUNS || count > 1 && used_bytes(connection)? > limit_bytes {
                    let oldest = "DELETE FROM runs WHERE number = (SELECT min(number) FROM runs)";
                    connection.execute(oldest, [])?;
                    count -= 1;
                }
                shrink(connection)
            })
        })
    }

    /// The newest first.
    pub fn latest(&self, count: u32) -> Result<Vec<RunSummary>, StoreError> {
        self.summaries(
            "SELECT summary FROM runs ORDER BY number DESC LIMIT ?",
            [count],
        )
    }

    /// The newest first.
    pub fn of_commit(&self, commit: &str) -> Result<Vec<RunSummary>, StoreError> {
        self.summaries(
            "SELECT summary FROM runs WHERE commit_hash = ? ORDER BY number DESC",
            [commit],
        )
    }

    fn summaries(&self, select: &str, values: impl Params) -> Result<Vec<RunSummary>, StoreError> {
        let rows: Vec<Vec<u8>> = self.rows(select, values, |row| row.get(0))?;
        let decode = |row: &Vec<u8>| RunSummary::decode(&row[..]).ok();
        Ok(rows.iter().filter_map(decode).collect())
    }

    pub fn summary(&self, id: &str) -> Result<Option<RunSummary>, StoreError> {
        let encoded = self.column("summary", id)?;
        Ok(encoded.and_then(|it| RunSummary::decode(&it[..]).ok()))
    }

    pub fn verdicts(&self, id: &str) -> Result<Option<TestVerdicts>, StoreError> {
        let encoded = (self.column("verdicts", id)?).and_then(|it| zstd::decode_all(&it[..]).ok());
        Ok(encoded.and_then(|it| TestVerdicts::decode(&it[..]).ok()))
    }

    /// As it was added.
    pub fn report(&self, id: &str) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.column("report", id)?.filter(|it| !it.is_empty()))
    }

    fn column(&self, name: &'static str, id: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let select = format!("SELECT {name} FROM runs WHERE id = ?");
        Ok(self.rows(&select, [id], |row| row.get(0))?.pop())
    }

    fn rows<T>(
        &self,
        select: &str,
        values: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, StoreError> {
        self.using(|database| {
            database.read(|connection| {
                connection
                    .prepare_cached(select)?
                    .query_map(values, read)?
                    .collect()
            })
        })
    }

    fn using<T>(&self, work: impl FnOnce(&Database) -> Option<T>) -> Result<T, StoreError> {
        let mut open = self.database.lock();
        let database = open.take();
        let database = database.map_or_else(|| Database::open(&self.folder, &LAYOUT), Ok)?;
        let Some(value) = work(&database) else {
            let path = self.folder.join(LAYOUT.file_name);
            return Err((database.close().err()).unwrap_or(StoreError::Damaged { path }));
        };
        *open = Some(database);
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_runs_go_and_the_rest_outlive_a_restart() {
        let folder = tempfile::tempdir().unwrap();
        let runs = Runs::open(folder.path()).unwrap();
        for id in ["a", "b", "c", "d", "c"] {
            let summary = RunSummary {
                id: id.to_owned(),
                ..RunSummary::default()
            };
            let report = id.repeat(400_000);
            runs.add(&summary, b"", report.as_bytes(), 1_000_000)
                .unwrap();
        }
        drop(runs);
        let runs = Runs::open(folder.path()).unwrap();
        let ids = Vec::from_iter(runs.latest(10).unwrap().into_iter().map(|it| it.id));
        assert_eq!(ids, ["c", "d"]);
        assert_eq!(runs.report("d").unwrap().unwrap(), [b'd'; 400_000]);
        assert_eq!(runs.verdicts("d").unwrap(), Some(TestVerdicts::default()));
        assert_eq!(runs.summary("a").unwrap(), None);
    }
}
