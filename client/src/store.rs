//! The cache folder: stored passes, history and the hashes of large files.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};

use floodlit_store::{Files, History, Key, Keys, Results, StoreError, Tables};

/// The size of the stored passes, where `floodlit.toml` sets no limit.
pub const DEFAULT_MAX_BYTES: u64 = 2 << 30;

#[derive(Clone, Debug)]
pub struct StoreOptions {
    /// Without one, nothing is remembered.
    pub folder: Option<PathBuf>,
    /// Use and store passes. History is kept either way.
    pub results: bool,
}

pub fn default_cache_folder() -> Option<PathBuf> {
    dirs::cache_dir().map(|folder| folder.join("floodlit"))
}

/// Whatever part of the cache folder could be opened.
pub struct Store {
    pub(crate) results: Option<Arc<Results>>,
    pub(crate) tables: Arc<Tables>,
    pub(crate) keys: Keys,
    /// Only the deprecated `Options::choose_keys` sets this, and only `Runner` reads it.
    pub(crate) chosen_platform: OnceLock<String>,
    /// In a run that uses no stored pass, they are opened only to end those of a failing test.
    unused_results: OnceLock<Option<Results>>,
    folder: Option<PathBuf>,
    history: Option<History>,
    files: Arc<Files>,
    fault: Option<StoreError>,
}

impl Store {
    /// Reads the umask by setting it, so no other thread may be making files or processes.
    pub fn open(options: &StoreOptions) -> Store {
        let (folder, mut fault) = (options.folder.as_deref(), None);
        let mut note = |error| _ = fault.get_or_insert(error);
        let results = folder.filter(|_| options.results);
        let results = results.and_then(|it| Results::open(it).map_err(&mut note).ok());
        let history = folder.and_then(|it| History::open(it).map_err(&mut note).ok());
        let known = history.iter().flat_map(History::known_hashes);
        let (files, results) = (Arc::new(Files::remembered(known)), results.map(Arc::new));
        let archive = results.as_ref().map_or_else(Weak::new, Arc::downgrade);
        Store {
            tables: Arc::new(Tables::new(Arc::clone(&files), archive)),
            files,
            keys: Keys::for_this_machine().for_build(env!("FLOODLIT_BUILD")),
            chosen_platform: OnceLock::new(),
            unused_results: OnceLock::new(),
            folder: options.folder.clone(),
            results,
            history,
            fault,
        }
    }

    pub fn files(&self) -> &Arc<Files> {
        &self.files
    }

    /// Its ids are those of [`history_id`](crate::history_id).
    pub fn history(&self) -> Option<&History> {
        self.history.as_ref()
    }

    /// Ends every stored pass under `key`, whether or not this store is to use passes.
    pub(crate) fn forget(&self, key: &Key) {
        let open = || Results::open_existing(self.folder.as_deref()?);
        let results =
            (self.results.as_deref()).or_else(|| self.unused_results.get_or_init(open).as_ref());
        results.inspect(|it| it.forget(key.digest));
    }

    /// A run calls it often, so that it also notices what others change meanwhile.
    pub(crate) fn flush(&self) {
        self.files.begin_epoch();
        let unused = self.unused_results.get().into_iter().flatten();
        (self.results.as_deref().into_iter().chain(unused)).for_each(Results::flush);
        if let Some(history) = &self.history {
            history.remember_hashes(self.files.learned());
            history.flush();
        }
    }

    /// Writes what is pending, and keeps the store within its size.
    pub(crate) fn tidy(&self, max_bytes: u64) {
        self.flush();
        self.tables.forget_all();
        if let Some(results) = self.results.as_ref().filter(|it| it.bytes() > max_bytes) {
            results.collect_garbage(max_bytes);
        }
        if let Some(history) = self.history().filter(|it| it.has_grown()) {
            history.collect_garbage();
        }
    }

    /// Gives the first fault of the store since it was opened. It deserves a warning, no more.
    pub fn close(self) -> Result<(), StoreError> {
        self.flush();
        let results = self
            .results
            .and_then(Arc::into_inner)
            .map_or(Ok(()), Results::close);
        let history = self.history.map_or(Ok(()), History::close);
        self.fault.map_or(Ok(()), Err).and(results).and(history)
    }
}
