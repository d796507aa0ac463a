//! One SQLite file that runs share. A fault in it costs speed, and never stops a run.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use floodlit_proto::{Message, Sha256, sha256};
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OptionalExtension, TransactionBehavior};
use rusqlite_migration::{HookError, M, Migrations};
use rustc_hash::FxHashMap;

/// How long another run may hold the write lock.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use {}: {cause}. Choose another folder with --cache-dir", path.display())]
    Unusable { path: PathBuf, cause: String },
    #[error("{} was damaged, and starts again empty", path.display())]
    Damaged { path: PathBuf },
    #[error(
        "{} has format {found}, from a newer floodlit, and is left alone. \
         Upgrade, or choose another folder with --cache-dir",
        path.display()
    )]
    Newer { path: PathBuf, found: u32 },
}

/// An encoded message, stored once under its SHA-256.
#[derive(Clone, Debug)]
pub struct Content {
    pub digest: Sha256,
    bytes: Arc<[u8]>,
}

impl Content {
    pub fn of(message: &impl Message) -> Content {
        Content::of_bytes(message.encode_to_vec())
    }

    pub fn of_bytes(bytes: Vec<u8>) -> Content {
        Content {
            digest: sha256(&bytes),
            bytes: bytes.into(),
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn shared_bytes(&self) -> Arc<[u8]> {
        Arc::clone(&self.bytes)
    }
}

pub(crate) struct Layout {
    pub file_name: &'static str,
    /// The SQL that leads from each format version to the next, starting from an empty file. So
    /// their number is the current version. A file that keeps a [`Content`] has the table `contents`.
    /// A released one is never edited.
    pub migrations: &'static [&'static str],
}

type Change = Box<dyn FnOnce(&Connection) -> rusqlite::Result<()> + Send>;

#[derive(Default)]
struct Batch {
    contents: FxHashMap<Sha256, Arc<[u8]>>,
    changes: Vec<Change>,
}

pub(crate) struct Database {
    path: PathBuf,
    reader: Mutex<Connection>,
    /// Apart from the reader, so that waiting for another run holds up no lookup.
    writer: Mutex<Option<Connection>>,
    batch: Mutex<Batch>,
    /// After a fault, the file is not touched again.
    fault: OnceLock<StoreError>,
    replaced_damaged_file: bool,
}

impl Database {
    pub fn open(folder: &Path, layout: &Layout) -> Result<Database, StoreError> {
        let path = folder.join(layout.file_name);
        create_private_folder(folder).map_err(|cause| unusable(folder, cause))?;
        let mut reader = prepare(&path, layout);
        let replaced_damaged_file = matches!(reader, Err(StoreError::Damaged { .. }));
        if replaced_damaged_file {
            remove(&path).map_err(|cause| unusable(&path, cause))?;
            reader = prepare(&path, layout);
        }
        Ok(Database {
            reader: Mutex::new(reader?),
            writer: Mutex::default(),
            batch: Mutex::default(),
            fault: OnceLock::new(),
            replaced_damaged_file,
            path,
        })
    }

    /// `None` after a fault, which [`Database::close`] returns.
    pub fn read<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Option<T> {
        if self.fault.get().is_some() {
            return None;
        }
        self.noting_fault(query(&self.reader.lock()))
    }

    /// `None` if it is missing or damaged.
    pub fn content<M: Message + Default>(&self, digest: &Sha256) -> Option<M> {
        M::decode(self.raw_content(digest)?.bytes()).ok()
    }

    pub fn raw_content(&self, digest: &Sha256) -> Option<Content> {
        let bytes = self.read(|connection| {
            connection
                .prepare_cached("SELECT bytes FROM contents WHERE digest = ?")?
                .query_row([digest], |row| Ok(row.get::<_, Vec<u8>>(0).ok()))
                .optional()
        })???;
        Some(Content::of_bytes(bytes)).filter(|it| it.digest == *digest)
    }

    /// Keeps a change, and the contents that it names, for the next [`Database::flush`].
    pub fn write_later(
        &self,
        contents: &[&Content],
        change: impl FnOnce(&Connection) -> rusqlite::Result<()> + Send + 'static,
    ) {
        let mut batch = self.batch.lock();
        for content in contents {
            let bytes = Arc::clone(&content.bytes);
            batch.contents.insert(content.digest, bytes);
        }
        batch.changes.push(Box::new(change));
    }

    pub fn flush(&self) {
        let batch = std::mem::take(&mut *self.batch.lock());
        if batch.changes.is_empty() {
            return;
        }
        self.write(|connection| {
            // Replacing different bytes repairs a damaged row.
            let mut insert = connection.prepare_cached(
                "INSERT INTO contents VALUES (?1, ?2)
                 ON CONFLICT DO UPDATE SET bytes = ?2 WHERE bytes IS NOT ?2",
            )?;
            for (digest, bytes) in &batch.contents {
                insert.execute((digest, &**bytes))?;
            }
            let mut changes = batch.changes.into_iter();
            changes.try_for_each(|change| change(connection))
        });
    }

    /// Makes all of `change` or none of it, now.
    pub fn write<T>(&self, change: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Option<T> {
        if self.fault.get().is_some() {
            return None;
        }
        let mut writer = self.writer.lock();
        let connection = match &mut *writer {
            Some(connection) => connection,
            None => writer.insert(self.noting_fault(connect(&self.path))?),
        };
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate);
        self.noting_fault(transaction.and_then(|transaction| {
            let value = change(&transaction)?;
            transaction.commit()?;
            Ok(value)
        }))
    }

    pub fn count(&self, table: &'static str) -> u64 {
        let query = format!("SELECT count(*) FROM {table}");
        self.read(|connection| number(connection, &query))
            .unwrap_or(0)
    }

    pub fn bytes(&self) -> u64 {
        self.read(used_bytes).unwrap_or(0)
    }

    /// Checks SQLite's own structure, then removes each content that is not what its digest says.
    /// Returns how many there were.
    pub fn remove_damaged_contents(&self) -> u64 {
        let removed = self.write(|connection| {
            let verdict: String =
                connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
            if verdict != "ok" {
                let corrupt = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT);
                return Err(rusqlite::Error::SqliteFailure(corrupt, None));
            }
            remove_rows(connection, "contents", "digest, bytes", |row| {
                let bytes = row.get::<_, Vec<u8>>(2);
                bytes.is_ok_and(|bytes| row.get(1) == Ok(sha256(&bytes)))
            })
        });
        removed.unwrap_or(0)
    }

    /// Flushes, and says what went wrong since the file was opened. A damaged file is removed.
    pub fn close(self) -> Result<(), StoreError> {
        self.flush();
        drop((self.reader, self.writer));
        match self.fault.into_inner() {
            Some(damaged @ StoreError::Damaged { .. }) => {
                remove(&self.path).map_err(|cause| unusable(&self.path, cause))?;
                Err(damaged)
            }
            Some(fault) => Err(fault),
            None if self.replaced_damaged_file => Err(StoreError::Damaged { path: self.path }),
            None => Ok(()),
        }
    }

    fn noting_fault<T>(&self, result: rusqlite::Result<T>) -> Option<T> {
        let note = |error| self.fault.get_or_init(|| classify(&self.path, error));
        result.map_err(note).ok()
    }
}

/// Deletes the rows that `is_sound` refuses. It sees the row's id, then `columns`.
pub(crate) fn remove_rows(
    connection: &Connection,
    table: &'static str,
    columns: &'static str,
    is_sound: impl Fn(&rusqlite::Row) -> bool,
) -> rusqlite::Result<u64> {
    let mut damaged: Vec<i64> = Vec::new();
    let mut select = connection.prepare(&format!("SELECT rowid, {columns} FROM {table}"))?;
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        if !is_sound(row) {
            damaged.push(row.get(0)?);
        }
    }
    let mut delete = connection.prepare(&format!("DELETE FROM {table} WHERE rowid = ?"))?;
    for row in &damaged {
        delete.execute([row])?;
    }
    Ok(damaged.len() as u64)
}

pub(crate) fn number(connection: &Connection, query: &str) -> rusqlite::Result<u64> {
    let value: i64 = connection.query_row(query, [], |row| row.get(0))?;
    Ok(value.max(0) as u64)
}

pub(crate) fn used_bytes(connection: &Connection) -> rusqlite::Result<u64> {
    let pages = number(connection, "PRAGMA page_count")?;
    let free = number(connection, "PRAGMA freelist_count")?;
    Ok(pages.saturating_sub(free) * number(connection, "PRAGMA page_size")?)
}

/// Hands free pages back to the file system.
pub(crate) fn shrink(connection: &Connection) -> rusqlite::Result<()> {
    let mut vacuum = connection.prepare("PRAGMA incremental_vacuum")?;
    let mut steps = vacuum.query([])?;
    while steps.next()?.is_some() {}
    Ok(())
}

/// Seconds since the Unix epoch.
pub(crate) fn now() -> i64 {
    let since = SystemTime::now().duration_since(UNIX_EPOCH);
    since.map_or(0, |since| since.as_secs() as i64)
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(PATIENCE)?;
    // A killed process loses nothing without fsync. What a power cut tears, checksums catch.
    connection.execute_batch("PRAGMA synchronous = OFF")?;
    Ok(connection)
}

fn prepare(path: &Path, layout: &Layout) -> Result<Connection, StoreError> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match connect_with_tables(path, layout) {
            Ok((connection, found)) if found as usize == layout.migrations.len() => {
                return Ok(connection);
            }
            Ok((_, found)) => {
                let path = path.to_owned();
                return Err(StoreError::Newer { path, found });
            }
            // SQLite does not wait when two runs switch a new file to WAL at once.
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && Instant::now() < deadline =>
            {
                std::thread::sleep(Duration::from_millis(2));
            }
            Err(error) => return Err(classify(path, error)),
        }
    }
}

/// Brings a file of an older format up to date. Returns its format version too.
fn connect_with_tables(path: &Path, layout: &Layout) -> rusqlite::Result<(Connection, u32)> {
    let version = |connection: &Connection| number(connection, "PRAGMA user_version");
    let mut connection = connect(path)?;
    loop {
        let found = version(&connection)?;
        if found >= layout.migrations.len() as u64 {
            return Ok((connection, found as u32));
        }
        if found == 0 {
            let modes = "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL";
            connection.execute_batch(modes)?;
        }
        // The library reads the version before it takes the write lock, and another run may come
        // in between.
        let is_still_due = move |transaction: &rusqlite::Transaction| match version(transaction)? {
            now if now == found => Ok(()),
            _ => Err(HookError::Hook("another run has migrated it".into())),
        };
        let steps = (layout.migrations.iter()).map(|sql| M::up_with_hook(sql, is_still_due));
        connection.set_transaction_behavior(TransactionBehavior::Immediate);
        let migrated = Migrations::new(steps.collect()).to_latest(&mut connection);
        connection.set_transaction_behavior(TransactionBehavior::Deferred);
        match migrated {
            Err(_) if version(&connection)? != found => {}
            Err(rusqlite_migration::Error::RusqliteError { err, .. }) => return Err(err),
            Err(other) => return Err(rusqlite::Error::ToSqlConversionFailure(other.into())),
            Ok(()) => {}
        }
    }
}

fn classify(path: &Path, error: rusqlite::Error) -> StoreError {
    use ErrorCode::{ConstraintViolation, DatabaseCorrupt, NotADatabase, Unknown};
    match error.sqlite_error_code() {
        // Our statements fail in the other ways only where the tables are not what we made.
        Some(DatabaseCorrupt | NotADatabase | ConstraintViolation | Unknown) | None => {
            let path = path.to_owned();
            StoreError::Damaged { path }
        }
        Some(_) => unusable(path, error),
    }
}

fn unusable(path: &Path, cause: impl ToString) -> StoreError {
    StoreError::Unusable {
        path: path.to_owned(),
        cause: cause.to_string(),
    }
}

fn remove(path: &Path) -> io::Result<()> {
    for ending in ["sqlite-wal", "sqlite-shm", "sqlite"] {
        match fs::remove_file(path.with_extension(ending)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

/// Whoever can write the cache can make tests pass, and it holds their output.
fn create_private_folder(folder: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_format_is_migrated_once_and_keeps_its_rows() {
        const STEPS: [&str; 2] = [
            "CREATE TABLE counts (n); INSERT INTO counts VALUES (5);",
            "UPDATE counts SET n = n * 2;",
        ];
        let folder = tempfile::tempdir().unwrap();
        let count_with = |migrations| {
            let file_name = "test.sqlite";
            let database = Database::open(
                folder.path(),
                &Layout {
                    file_name,
                    migrations,
                },
            );
            database.map(|it| it.read(|it| number(it, "SELECT n FROM counts")).unwrap())
        };
        assert_eq!(count_with(&STEPS[..1]).unwrap(), 5);
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| assert_eq!(count_with(&STEPS).unwrap(), 10));
            }
        });
        let older = count_with(&STEPS[..1]);
        assert!(matches!(older, Err(StoreError::Newer { found: 2, .. })));
    }
}
