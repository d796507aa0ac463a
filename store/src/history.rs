//! What earlier runs showed of each test. It orders and explains tests, its marks keep a test
//! from shortcuts or from the cache, and its hashes stand for the content of large files.

mod verdicts;

use std::collections::HashMap;
use std::path::Path;

use floodlit_proto::{Input, InputSet, Message, Sha256, sha256};
use rusqlite::{Connection, OptionalExtension, Row};

use crate::database::{Content, Database, Layout, StoreError, now, number, shrink, used_bytes};
use crate::files::{KnownHash, Stamp};
use crate::key::{Key, KeyParts, Variables};
use crate::results::{InputDigests, Inputs};
pub use verdicts::{PastVerdict, PastVerdicts};

const LAYOUT: Layout = Layout {
    file_name: "history.sqlite",
    migrations: &[
        "
        CREATE TABLE contents (digest BLOB PRIMARY KEY, bytes BLOB NOT NULL);
        CREATE TABLE tests (
            id TEXT PRIMARY KEY,
            seconds REAL NOT NULL,
            failed INTEGER NOT NULL,
            splittable INTEGER NOT NULL,
            blamed_at INTEGER NOT NULL,
            flaky_at INTEGER NOT NULL,
            trace_tag INTEGER NOT NULL,
            seen_at INTEGER NOT NULL
        ) WITHOUT ROWID;
        CREATE TABLE traces (
            id TEXT PRIMARY KEY,
            own BLOB NOT NULL,
            shared BLOB NOT NULL,
            variables BLOB NOT NULL,
            details BLOB NOT NULL
        ) WITHOUT ROWID;
        CREATE TABLE hashes (
            path TEXT PRIMARY KEY,
            stamped_hash BLOB NOT NULL,
            seen_at INTEGER NOT NULL
        ) WITHOUT ROWID;
        CREATE TABLE sweep (bytes_after INTEGER NOT NULL);
        INSERT INTO sweep VALUES (0);",
        "CREATE TABLE misses (id TEXT PRIMARY KEY) WITHOUT ROWID;",
        "CREATE TABLE verdicts (
            id TEXT PRIMARY KEY,
            seen_at INTEGER NOT NULL,
            is_notable INTEGER NOT NULL,
            recent BLOB NOT NULL
        );",
    ],
};

const DAY: i64 = 24 * 3600;
const MARKS_LAST: i64 = 30 * DAY;
const TESTS_LAST: i64 = 90 * DAY;

/// All are loaded at the start of a run. A build of LLVM has a few hundred large files.
const MOST_HASHES: u32 = 4000;

/// Below this, garbage is not worth looking for.
const SMALL_BYTES: u64 = 8 << 20;

/// What is known of one test. A run holds one for each, so it is small.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Past {
    /// Of its last execution. 0 if there was none.
    pub seconds: f32,
    pub failed: bool,
    /// Its RUN lines were seen to share nothing.
    pub splittable: bool,
    /// It has lately failed with shortcuts, and only with them.
    pub plain: bool,
    /// It has lately both passed and failed in one run.
    pub flaky: bool,
    /// The [`Trace::tag`] of its last pass. 0 if there was none.
    pub trace_tag: u32,
}

/// What one run showed of a test. What it did not show keeps its old value.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sighting {
    pub seconds: f64,
    pub failed: bool,
    pub splittable: Option<bool>,
    pub shortcuts_blamed: bool,
    pub flaky: bool,
    pub trace_tag: Option<u32>,
}

/// An observed attempt: that of the test's last pass, or its first failure if it never passed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace {
    pub key: KeyParts,
    /// Their paths are absolute.
    pub inputs: InputDigests,
    /// The digest of its [`Variables`].
    pub variables: Sha256,
    /// Why the pass was not cached. Empty if it was.
    pub uncacheable: String,
    /// The inputs may lack something that the test reads.
    pub incomplete: bool,
}

impl Trace {
    /// Tells whether the stored trace is already that of this pass, without reading it.
    pub fn tag(key: &Key, inputs: InputDigests) -> u32 {
        let hash = sha256(&[key.digest, inputs.own, inputs.shared].concat());
        u32::from_le_bytes([hash[0], hash[1], hash[2], hash[3] | 1])
    }
}

/// A [`Trace`] to be stored.
pub struct NewTrace<'a> {
    pub key: &'a Key,
    pub inputs: &'a Inputs,
    /// Encoded [`Variables`].
    pub variables: &'a Content,
    pub uncacheable: String,
    pub incomplete: bool,
    pub passed: bool,
}

#[derive(Clone, PartialEq, Message)]
struct TraceDetails {
    #[prost(message, required, tag = "1")]
    key: KeyParts,
    #[prost(string, tag = "2")]
    uncacheable: String,
    #[prost(bool, tag = "3")]
    incomplete: bool,
}

/// Tests are named by an id of the caller's. Writes wait for [`History::flush`] or
/// [`History::close`].
pub struct History {
    database: Database,
}

impl History {
    pub fn open(folder: &Path) -> Result<History, StoreError> {
        Database::open(folder, &LAYOUT).map(|database| History { database })
    }

    /// One for each id, in their order.
    pub fn pasts(&self, ids: impl ExactSizeIterator<Item = String>) -> Vec<Past> {
        let count = ids.len();
        let recent = now() - MARKS_LAST;
        let pasts = self.database.read(|connection| {
            let snapshot = connection.unchecked_transaction()?;
            let mut select = snapshot.prepare_cached(
                "SELECT seconds, failed, splittable, blamed_at > ?2, flaky_at > ?2, trace_tag
                 FROM tests WHERE id = ?1",
            )?;
            let past = |id| select.query_row((id, recent), past_from_row).optional();
            let pasts = ids.map(past).map(|found| Ok(found?.unwrap_or_default()));
            pasts.collect()
        });
        pasts.unwrap_or_else(|| vec![Past::default(); count])
    }

    pub fn record(&self, id: String, seen: Sighting) {
        self.database.write_later(&[], move |connection| {
            let mut upsert = connection.prepare_cached(
                "INSERT INTO tests
                 VALUES (?1, ?2, ?3, ifnull(?4, 0), ?5 * ?8, ?6 * ?8, ifnull(?7, 0), ?8)
                 ON CONFLICT DO UPDATE SET
                     seconds = ?2,
                     failed = ?3,
                     splittable = ifnull(?4, splittable),
                     blamed_at = max(?5 * ?8, blamed_at),
                     flaky_at = max(?6 * ?8, flaky_at),
                     trace_tag = ifnull(?7, trace_tag),
                     seen_at = ?8",
            )?;
            let row = (
                id,
                seen.seconds.max(0.0),
                seen.failed,
                seen.splittable,
                seen.shortcuts_blamed,
                seen.flaky,
                seen.trace_tag,
                now(),
            );
            upsert.execute(row).map(drop)
        });
    }

    /// The tests that have failed although they had entered no changed code.
    pub fn misses(&self) -> Vec<String> {
        let ids = self.database.read(|connection| {
            let mut select = connection.prepare("SELECT id FROM misses")?;
            select.query_map([], |row| row.get(0))?.collect()
        });
        ids.unwrap_or_default()
    }

    pub fn record_miss(&self, id: String) {
        self.database.write_later(&[], move |connection| {
            connection
                .execute("INSERT OR IGNORE INTO misses VALUES (?)", [id])
                .map(drop)
        });
    }

    pub fn record_trace(&self, id: String, trace: NewTrace) {
        let details = TraceDetails {
            key: trace.key.parts,
            uncacheable: trace.uncacheable,
            incomplete: trace.incomplete || !trace.passed,
        };
        let statement = if trace.passed {
            "INSERT OR REPLACE INTO traces VALUES (?, ?, ?, ?, ?)"
        } else {
            "INSERT OR IGNORE INTO traces VALUES (?, ?, ?, ?, ?)"
        };
        let contents = [&trace.inputs.own, &trace.inputs.shared, trace.variables];
        let [own, shared, variables] = contents.map(|content| content.digest);
        self.database.write_later(&contents, move |connection| {
            let row = (id, own, shared, variables, details.encode_to_vec());
            connection.prepare_cached(statement)?.execute(row).map(drop)
        });
    }

    pub fn trace(&self, id: &str) -> Option<Trace> {
        self.database.read(|connection| {
            connection
                .prepare_cached("SELECT own, shared, variables, details FROM traces WHERE id = ?")?
                .query_row([id], |row| Ok(trace_from_row(row)))
                .optional()
        })??
    }

    /// `None` if it is missing or damaged.
    pub fn input_set(&self, digest: &Sha256) -> Option<InputSet> {
        self.database.content(digest)
    }

    pub fn variables(&self, trace: &Trace) -> Option<Variables> {
        self.database.content(&trace.variables)
    }

    /// Calls `found` with the id of each test whose trace has an input that `is_wanted` accepts,
    /// and with the paths of those inputs. Paths are absolute, and cross no link.
    pub fn find_readers(
        &self,
        mut is_wanted: impl FnMut(&Input) -> bool,
        mut found: impl FnMut(&str, &[String]),
    ) {
        self.database.read(|connection| {
            let snapshot = connection.unchecked_transaction()?;
            let mut wanted_in: HashMap<Sha256, Vec<String>> = HashMap::new();
            let mut sets = snapshot.prepare(
                "SELECT digest, bytes FROM contents
                 WHERE digest NOT IN (SELECT variables FROM traces)",
            )?;
            let mut rows = sets.query([])?;
            while let Some(row) = rows.next()? {
                let set = InputSet::decode(row.get_ref(1)?.as_blob()?).unwrap_or_default();
                let wanted = set.inputs.into_iter().filter(&mut is_wanted);
                let paths: Vec<String> = wanted.map(|input| input.path).collect();
                if !paths.is_empty() {
                    wanted_in.insert(row.get(0)?, paths);
                }
            }
            let mut traces = snapshot.prepare("SELECT id, own, shared FROM traces")?;
            let mut rows = traces.query([])?;
            while let Some(row) = rows.next()? {
                let digests: [Sha256; 2] = [row.get(1)?, row.get(2)?];
                let paths = digests.iter().filter_map(|digest| wanted_in.get(digest));
                let paths: Vec<String> = paths.flatten().cloned().collect();
                if !paths.is_empty() {
                    found(row.get_ref(0)?.as_str()?, &paths);
                }
            }
            Ok(())
        });
    }

    /// For [`Files::remembered`](crate::Files::remembered).
    pub fn known_hashes(&self) -> Vec<KnownHash> {
        let known = self.database.read(|connection| {
            connection
                .prepare("SELECT path, stamped_hash FROM hashes")?
                .query_map([], |row| Ok(hash_from_row(row)))?
                .filter_map(Result::transpose)
                .collect()
        });
        known.unwrap_or_default()
    }

    pub fn remember_hashes(&self, learned: Vec<KnownHash>) {
        if learned.is_empty() {
            return;
        }
        self.database.write_later(&[], move |connection| {
            let mut insert =
                connection.prepare("INSERT OR REPLACE INTO hashes VALUES (?, ?, ?)")?;
            for known in learned {
                insert.execute((&known.path, StampedHash::of(&known).encode_to_vec(), now()))?;
            }
            let trim = "DELETE FROM hashes WHERE path IN (
                SELECT path FROM hashes ORDER BY seen_at DESC LIMIT -1 OFFSET ?)";
            connection.execute(trim, [MOST_HASHES]).map(drop)
        });
    }

    pub fn flush(&self) {
        self.database.flush();
    }

    pub fn count(&self) -> u64 {
        self.database.count("tests")
    }

    pub fn bytes(&self) -> u64 {
        self.database.bytes()
    }

    /// Whether it has doubled since [`History::collect_garbage`] last ran.
    pub fn has_grown(&self) -> bool {
        let swept = |connection: &Connection| number(connection, "SELECT bytes_after FROM sweep");
        let swept = self.database.read(swept).unwrap_or(0);
        self.bytes() > swept.saturating_mul(2).max(SMALL_BYTES)
    }

    /// Forgets tests that have long not run, and inputs that no trace names.
    pub fn collect_garbage(&self) {
        self.database.write(|connection| {
            connection.execute("DELETE FROM tests WHERE seen_at < ?", [now() - TESTS_LAST])?;
            connection.execute(
                "DELETE FROM verdicts WHERE seen_at < ?",
                [now() - TESTS_LAST],
            )?;
            connection.execute_batch(
                "DELETE FROM traces WHERE id NOT IN (SELECT id FROM tests);
                 DELETE FROM misses WHERE id NOT IN (SELECT id FROM tests);
                 DELETE FROM contents WHERE digest NOT IN (
                     SELECT own FROM traces UNION SELECT shared FROM traces
                     UNION SELECT variables FROM traces);",
            )?;
            shrink(connection)?;
            let bytes = used_bytes(connection)? as i64;
            connection.execute("UPDATE sweep SET bytes_after = ?", [bytes])
        });
    }

    /// Checks the file, removes damaged inputs, and returns how many there were.
    pub fn verify(&self) -> u64 {
        self.database.remove_damaged_contents()
    }

    /// Flushes, and says what went wrong since the file was opened.
    pub fn close(self) -> Result<(), StoreError> {
        self.database.close()
    }
}

fn past_from_row(row: &Row) -> rusqlite::Result<Past> {
    Ok(Past {
        seconds: row.get(0)?,
        failed: row.get(1)?,
        splittable: row.get(2)?,
        plain: row.get(3)?,
        flaky: row.get(4)?,
        trace_tag: row.get(5)?,
    })
}

fn trace_from_row(row: &Row) -> Option<Trace> {
    let details = TraceDetails::decode(row.get_ref(3).ok()?.as_blob().ok()?).ok()?;
    Some(Trace {
        key: details.key,
        inputs: InputDigests {
            own: row.get(0).ok()?,
            shared: row.get(1).ok()?,
        },
        variables: row.get(2).ok()?,
        uncacheable: details.uncacheable,
        incomplete: details.incomplete,
    })
}

/// A hash stands in for a file's content, so unlike the rest of history it has a checksum.
#[derive(Clone, PartialEq, Message)]
struct StampedHash {
    #[prost(uint64, repeated, tag = "1")]
    stamp: Vec<u64>,
    #[prost(bytes = "vec", tag = "2")]
    sha256: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    checksum: Vec<u8>,
}

impl StampedHash {
    fn of(known: &KnownHash) -> StampedHash {
        let Stamp {
            device,
            inode,
            size,
            modified_ns,
            changed_ns,
        } = known.stamp;
        let mut stamped = StampedHash {
            stamp: vec![device, inode, size, modified_ns as u64, changed_ns as u64],
            sha256: known.sha256.to_vec(),
            checksum: known.path.clone().into_bytes(),
        };
        stamped.checksum = sha256(&stamped.encode_to_vec()).to_vec();
        stamped
    }
}

fn hash_from_row(row: &Row) -> Option<KnownHash> {
    let stored = StampedHash::decode(row.get_ref(1).ok()?.as_blob().ok()?).ok()?;
    let [device, inode, size, modified_ns, changed_ns] = stored.stamp[..].try_into().ok()?;
    let known = KnownHash {
        path: row.get(0).ok()?,
        stamp: Stamp {
            device,
            inode,
            size,
            modified_ns: modified_ns as i64,
            changed_ns: changed_ns as i64,
        },
        sha256: stored.sha256[..].try_into().ok()?,
    };
    (StampedHash::of(&known) == stored).then_some(known)
}

#[cfg(test)]
mod tests;
