//! Cached passes: a key leads to a few passes, each with the inputs that it was seen to read.

use std::path::Path;

use floodlit_proto::{
    BuildOrigin, InputSet, Kind, Message, Outcome, Sha256, Shortcuts, Verdict, sha256,
};
use rusqlite::{Connection, OptionalExtension, Row};
use rustc_hash::FxHashSet;

use crate::database::{
    Content, Database, Layout, StoreError, now, number, remove_rows, shrink, used_bytes,
};

const LAYOUT: Layout = Layout {
    file_name: "results.sqlite",
    migrations: &[
        "
        CREATE TABLE contents (digest BLOB PRIMARY KEY, bytes BLOB NOT NULL);
        CREATE TABLE passes (
            key BLOB NOT NULL,
            own BLOB NOT NULL,
            shared BLOB NOT NULL,
            used_at INTEGER NOT NULL,
            checksum BLOB NOT NULL,
            details BLOB NOT NULL,
            UNIQUE (key, own, shared)
        );",
        "CREATE TABLE builds (
            file BLOB PRIMARY KEY,
            functions BLOB NOT NULL,
            origin BLOB NOT NULL
        ) WITHOUT ROWID;",
    ],
};

/// Enough to switch among a few branches or builds.
const PASSES_PER_KEY: u32 = 4;

/// A hit is written down only if the last use was longer ago, so that most runs write nothing.
const USE_PRECISION_SECONDS: i64 = 3600;

const COLUMNS: &str = "key, own, shared, used_at, checksum, details";

/// The two halves of what a test read, by the digests of their [`InputSet`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InputDigests {
    pub own: Sha256,
    pub shared: Sha256,
}

/// The two halves of what a test read, ready to be stored.
#[derive(Clone, Debug)]
pub struct Inputs {
    pub own: Content,
    pub shared: Content,
}

impl Inputs {
    pub fn of(own: &InputSet, shared: &InputSet) -> Inputs {
        Inputs {
            own: Content::of(own),
            shared: Content::of(shared),
        }
    }

    pub fn digests(&self) -> InputDigests {
        InputDigests {
            own: self.own.digest,
            shared: self.shared.digest,
        }
    }
}

#[derive(Clone, PartialEq, Message)]
struct Details {
    #[prost(double, tag = "1")]
    elapsed_seconds: f64,
    #[prost(message, optional, tag = "2")]
    used: Option<Shortcuts>,
    #[prost(bytes = "vec", tag = "3")]
    zstd_output: Vec<u8>,
    #[prost(bool, tag = "4")]
    failed: bool,
    #[prost(bytes = "vec", optional, tag = "5")]
    zstd_results: Option<Vec<u8>>,
}

/// A pass that stands if its inputs still hold.
#[derive(Clone, Debug)]
pub struct Pass {
    pub inputs: InputDigests,
    key: Sha256,
    used_at: i64,
    details: Details,
}

impl Pass {
    pub fn elapsed_seconds(&self) -> f64 {
        self.details.elapsed_seconds
    }

    pub fn shortcuts(&self) -> Shortcuts {
        self.details.used.unwrap_or_default()
    }

    pub fn output(&self) -> String {
        let bytes = zstd::decode_all(&*self.details.zstd_output).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Whether it is an expected failure.
    pub fn has_failed(&self) -> bool {
        self.details.failed
    }

    /// The content of the job's results file.
    pub fn results(&self) -> Option<Vec<u8>> {
        zstd::decode_all(self.details.zstd_results.as_deref()?).ok()
    }

    /// From a row's id and [`COLUMNS`]. `None` if it is damaged.
    fn from_row(row: &Row) -> Option<Pass> {
        let key = row.get(1).ok()?;
        let inputs = InputDigests {
            own: row.get(2).ok()?,
            shared: row.get(3).ok()?,
        };
        let details = row.get_ref(6).ok()?.as_blob().ok()?;
        if row.get(5) != Ok(checksum(&key, inputs, details)) {
            return None;
        }
        Some(Pass {
            inputs,
            key,
            used_at: row.get(4).ok()?,
            details: Details::decode(details).ok()?,
        })
    }
}

fn checksum(key: &Sha256, inputs: InputDigests, details: &[u8]) -> Sha256 {
    sha256(&[key, &inputs.own, &inputs.shared, details].concat())
}

/// The cache of passes. Writes wait for [`Results::flush`] or [`Results::close`].
pub struct Results {
    database: Database,
}

impl Results {
    pub fn open(folder: &Path) -> Result<Results, StoreError> {
        Database::open(folder, &LAYOUT).map(|database| Results { database })
    }

    /// `None` if the folder has no such file, or it cannot be used.
    pub fn open_existing(folder: &Path) -> Option<Results> {
        let exists = folder.join(LAYOUT.file_name).exists();
        exists.then(|| Results::open(folder).ok())?
    }

    /// The undamaged passes of `key`, the last used first.
    pub fn passes(&self, key: &Sha256) -> Vec<Pass> {
        let passes = self.database.read(|connection| {
            connection
                .prepare_cached(
                    "SELECT rowid, key, own, shared, used_at, checksum, details
                     FROM passes WHERE key = ? ORDER BY used_at DESC, rowid DESC",
                )?
                .query_map([key], |row| Ok(Pass::from_row(row)))?
                .filter_map(Result::transpose)
                .collect::<rusqlite::Result<Vec<Pass>>>()
        });
        let mut passes = passes.unwrap_or_default();
        // A damaged index could lead to the row of another key.
        passes.retain(|pass| pass.key == *key);
        passes
    }

    /// `None` if it is missing or damaged.
    pub fn input_set(&self, digest: &Sha256) -> Option<InputSet> {
        self.database.content(digest)
    }

    pub fn add(&self, key: Sha256, inputs: &Inputs, seconds: f64, used: Shortcuts, output: String) {
        let outcome = Outcome {
            verdict: Verdict::Pass.into(),
            elapsed_seconds: seconds,
            used: Some(used),
            output,
            ..Outcome::default()
        };
        self.add_outcome(key, inputs, outcome);
    }

    /// Stores a pass, or an expected failure.
    pub fn add_outcome(&self, key: Sha256, inputs: &Inputs, outcome: Outcome) {
        let digests = inputs.digests();
        let insert = move |connection: &Connection| {
            let compress = |bytes: &[u8]| zstd::bulk::compress(bytes, 1).unwrap_or_default();
            let details = Details {
                elapsed_seconds: outcome.elapsed_seconds,
                used: outcome.used,
                zstd_output: compress(outcome.output.as_bytes()),
                failed: outcome.verdict() != Verdict::Pass,
                zstd_results: outcome.results.as_deref().map(compress),
            };
            let details = details.encode_to_vec();
            let sum = checksum(&key, digests, &details);
            connection
                .prepare_cached("INSERT OR REPLACE INTO passes VALUES (?, ?, ?, ?, ?, ?)")?
                .execute((key, digests.own, digests.shared, now(), sum, details))?;
            connection
                .prepare_cached(
                    "DELETE FROM passes WHERE rowid IN (
                         SELECT rowid FROM passes WHERE key = ?
                         ORDER BY used_at DESC, rowid DESC LIMIT -1 OFFSET ?)",
                )?
                .execute((key, PASSES_PER_KEY))
                .map(drop)
        };
        self.database
            .write_later(&[&inputs.own, &inputs.shared], insert);
    }

    /// Notes a hit, which keeps the pass from being evicted.
    pub fn mark_used(&self, pass: &Pass) {
        if now().saturating_sub(pass.used_at) >= USE_PRECISION_SECONDS {
            self.set_used(pass, now());
        }
    }

    /// Keeps a pass from being the one that a new pass of its key replaces.
    pub fn keep(&self, pass: &Pass) {
        // Times are whole seconds, and a newer pass would win a tie.
        self.set_used(pass, now() + 1);
    }

    fn set_used(&self, pass: &Pass, now: i64) {
        let (key, inputs) = (pass.key, pass.inputs);
        self.database.write_later(&[], move |connection| {
            connection
                .prepare_cached(
                    "UPDATE passes SET used_at = ? WHERE key = ? AND own = ? AND shared = ?",
                )?
                .execute((now, key, inputs.own, inputs.shared))
                .map(drop)
        });
    }

    /// Drops every pass of a key that has been seen to fail.
    pub fn forget(&self, key: Sha256) {
        self.database.write_later(&[], move |connection| {
            let mut delete = connection.prepare_cached("DELETE FROM passes WHERE key = ?")?;
            delete.execute([key]).map(drop)
        });
    }

    /// The encoded table of the program with this hash. `None` if it is missing or damaged.
    pub fn table(&self, file: &Sha256) -> Option<Content> {
        let digest = self.build_column("SELECT functions FROM builds WHERE file = ?", file)?;
        self.database.raw_content(&digest.try_into().ok()?)
    }

    /// `None` unless the program's table is stored too.
    pub fn origin(&self, file: &Sha256) -> Option<BuildOrigin> {
        let origin = self.build_column("SELECT origin FROM builds WHERE file = ?", file)?;
        BuildOrigin::decode(&*origin).ok()
    }

    pub fn has_builds(&self) -> bool {
        self.database.count("builds") > 0
    }

    fn build_column(&self, query: &str, file: &Sha256) -> Option<Vec<u8>> {
        self.database.read(|connection| {
            let mut select = connection.prepare_cached(query)?;
            select
                .query_row([file], |row| Ok(row.get(0).ok()))
                .optional()
        })??
    }

    /// Keeps a program's table for as long as a pass has entered that program.
    pub fn add_build(&self, file: Sha256, table: &Content, origin: &BuildOrigin) {
        let row = (file, table.digest, origin.encode_to_vec());
        self.database.write_later(&[table], move |connection| {
            let mut insert =
                connection.prepare_cached("INSERT OR REPLACE INTO builds VALUES (?, ?, ?)")?;
            insert.execute(row).map(drop)
        });
    }

    pub fn set_origin(&self, file: Sha256, origin: &BuildOrigin) {
        let row = (origin.encode_to_vec(), file);
        self.database.write_later(&[], move |connection| {
            let mut update =
                connection.prepare_cached("UPDATE builds SET origin = ? WHERE file = ?")?;
            update.execute(row).map(drop)
        });
    }

    pub fn flush(&self) {
        self.database.flush();
    }

    pub fn count(&self) -> u64 {
        self.database.count("passes")
    }

    pub fn bytes(&self) -> u64 {
        self.database.bytes()
    }

    /// Removes the inputs and tables that no pass names. If more than `max_bytes` remain, evicts the passes that
    /// were used longest ago, with room to spare. Returns how many were evicted.
    pub fn collect_garbage(&self, max_bytes: u64) -> u64 {
        let evicted = self.database.write(|connection| {
            let mut evicted = 0;
            remove_unused_inputs(connection)?;
            let goal = max_bytes / 5 * 4;
            let mut bytes = used_bytes(connection)?;
            while bytes > goal && (evicted > 0 || bytes > max_bytes) {
                let count = number(connection, "SELECT count(*) FROM passes")?;
                if count == 0 {
                    break;
                }
                let share = ((bytes - goal) as f64 / bytes as f64).max(0.05);
                evicted += connection.execute(
                    "DELETE FROM passes WHERE rowid IN (
                         SELECT rowid FROM passes ORDER BY used_at, rowid LIMIT ?)",
                    [(count as f64 * share).ceil() as i64],
                )? as u64;
                remove_unused_inputs(connection)?;
                bytes = used_bytes(connection)?;
            }
            shrink(connection)?;
            Ok(evicted)
        });
        evicted.unwrap_or(0)
    }

    /// Checks every entry, removes those that are damaged, and returns how many passes were lost.
    pub fn verify(&self) -> u64 {
        self.database.remove_damaged_contents();
        let removed = self.database.write(|connection| {
            let is_sound = |row: &Row| Pass::from_row(row).is_some();
            let damaged = remove_rows(connection, "passes", COLUMNS, is_sound)?;
            let without_inputs = connection.execute(
                "DELETE FROM passes WHERE own NOT IN (SELECT digest FROM contents)
                 OR shared NOT IN (SELECT digest FROM contents)",
                [],
            )?;
            connection.execute(
                "DELETE FROM builds WHERE functions NOT IN (SELECT digest FROM contents)",
                [],
            )?;
            Ok(damaged + without_inputs as u64)
        });
        removed.unwrap_or(0)
    }

    /// Flushes, and says what went wrong since the file was opened.
    pub fn close(self) -> Result<(), StoreError> {
        self.database.close()
    }
}

fn remove_unused_inputs(connection: &Connection) -> rusqlite::Result<usize> {
    let mut entered: FxHashSet<Vec<u8>> = FxHashSet::default();
    if number(connection, "SELECT count(*) FROM builds")? > 0 {
        let mut sets = connection.prepare(
            "SELECT bytes FROM contents
             WHERE digest IN (SELECT own FROM passes UNION SELECT shared FROM passes)",
        )?;
        let mut rows = sets.query([])?;
        while let Some(row) = rows.next()? {
            let set = row
                .get_ref(0)?
                .as_blob()
                .ok()
                .and_then(|it| InputSet::decode(it).ok());
            let inputs = set.into_iter().flat_map(|it| it.inputs);
            entered.extend(
                inputs
                    .filter(|it| it.kind() == Kind::Entered)
                    .map(|it| it.sha256),
            );
        }
    }
    let mut builds = connection.prepare("SELECT file FROM builds")?;
    let builds: Vec<Vec<u8>> = builds.query_map([], |row| row.get(0))?.flatten().collect();
    for file in builds.iter().filter(|it| !entered.contains(*it)) {
        connection.execute("DELETE FROM builds WHERE file = ?", [file])?;
    }
    connection.execute(
        "DELETE FROM contents WHERE digest NOT IN (
             SELECT own FROM passes UNION SELECT shared FROM passes
             UNION SELECT functions FROM builds)",
        [],
    )
}

#[cfg(test)]
mod tests;
