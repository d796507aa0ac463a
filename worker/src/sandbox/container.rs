//! Sharing a container's one file system among runs, without touching the image's own files.
//!
//! A run *claims* the topmost missing folder of each of its paths, and writes only below its claims.
//! Two runs that need one claim take turns.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Instant, UNIX_EPOCH};

use floodlit_inputs::{Fact, State};
use floodlit_proto::{Input, Kind, text};
use floodlit_store::Stamp;
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::watch;

use super::platform;

/// It lasts as long as the container's files do. Its lock keeps a second floodlit out.
const JOURNAL: &str = "/tmp/floodlit-container.v1";

/// What the next process removes if this one is killed.
#[derive(Message)]
struct Journal {
    /// By path, the inode and the time of birth, so that nothing which took the path is removed.
    #[prost(btree_map = "string, string", tag = "1")]
    made: BTreeMap<String, String>,
}

pub(crate) struct Container {
    /// Below these, a missing file or link can be claimed too.
    writable: Vec<PathBuf>,
    claims: Mutex<Claims>,
}

struct Claims {
    held: BTreeMap<String, Holder>,
    /// Those of them at which something has been put.
    journal: Journal,
    /// When each claim ended. A test that was running then may have seen its files.
    released: HashMap<String, Instant>,
    /// When each tenant came.
    tenants: Vec<Instant>,
    journal_file: File,
}

/// Another run, which has a folder that this one needs.
#[derive(Clone, Debug)]
pub(crate) struct Holder(watch::Sender<Option<Instant>>);

impl Holder {
    /// Returns once its files are gone.
    pub async fn ask_to_leave(&self) {
        (self.0).send_modify(|asked| _ = asked.get_or_insert_with(Instant::now));
        self.0.closed().await;
    }
}

impl Container {
    /// Without `waits`, it fails if another floodlit has the container.
    pub fn open(writable: &[PathBuf], waits: bool) -> io::Result<Arc<Container>> {
        let about = |path: &Path, error: io::Error| {
            let text = format!("cannot use {}: {error}", path.display());
            io::Error::new(error.kind(), text)
        };
        let folders = writable.iter().map(PathBuf::as_path);
        let writable = (folders.chain([Path::new("/tmp")]))
            .map(|it| it.canonicalize().map_err(|error| about(it, error)))
            .collect::<io::Result<_>>()?;
        let journal_file = take_journal(waits).map_err(|error| about(JOURNAL.as_ref(), error))?;
        let mut claims = Claims {
            held: BTreeMap::new(),
            journal: Journal::default(),
            released: HashMap::new(),
            tenants: Vec::new(),
            journal_file,
        };
        claims.save()?;
        let claims = Mutex::new(claims);
        Ok(Arc::new(Container { writable, claims }))
    }

    /// The path that a run must claim to place `input`. `None` if the image has the last word.
    fn top_of<'a>(&self, input: &'a Input) -> Option<&'a str> {
        let is_missing = |path: &&str| {
            fs::symlink_metadata(text::to_path(path))
                .is_err_and(|it| it.kind() == ErrorKind::NotFound)
        };
        let top = prefixes(&input.path).find(is_missing)?;
        let above = text::to_path(top).parent()?.to_owned();
        let is_folder = top != input.path || input.kind() == Kind::Folder;
        let is_allowed = is_folder || self.writable.iter().any(|it| above.starts_with(it));
        (is_allowed
            && platform::may_write(&above)
            && above.canonicalize().is_ok_and(|real| real == above))
        .then_some(top)
    }
}

/// Locks the journal, and removes what it lists.
fn take_journal(waits: bool) -> io::Result<File> {
    let mut file = platform::open_own_file(JOURNAL.as_ref())?;
    match waits {
        true => file.lock()?,
        false => file.try_lock().map_err(|_| {
            io::Error::other("another floodlit has it; give each worker its own container")
        })?,
    }
    let mut encoded = Vec::new();
    file.read_to_end(&mut encoded)?;
    for (path, made) in Journal::decode(&encoded[..]).unwrap_or_default().made {
        remove(&path, &made)?;
    }
    Ok(file)
}

impl Claims {
    fn holder_of(&self, path: &str) -> Option<&Holder> {
        prefixes(path).find_map(|above| self.held.get(above))
    }

    fn note_made(&mut self, path: &str) -> io::Result<()> {
        (self.journal.made).extend(identify(path).map(|it| (path.to_owned(), it)));
        self.save()
    }

    fn save(&mut self) -> io::Result<()> {
        let encoded = self.journal.encode_to_vec();
        self.journal_file.rewind()?;
        self.journal_file.write_all(&encoded)?;
        self.journal_file.set_len(encoded.len() as u64)
    }
}

/// One run's share of a container. Dropping it removes the run's files.
pub(super) struct Tenant {
    container: Arc<Container>,
    came: Instant,
    holder: Holder,
    /// When another run first asked for one of its folders.
    asked: watch::Receiver<Option<Instant>>,
    /// Paths that were sent, and left as the image has them.
    kept: Mutex<HashSet<String>>,
}

impl Tenant {
    pub fn new(container: Arc<Container>) -> Tenant {
        let ((sender, asked), came) = (watch::channel(None), Instant::now());
        container.claims.lock().tenants.push(came);
        Tenant {
            container,
            came,
            holder: Holder(sender),
            asked,
            kept: Mutex::default(),
        }
    }

    /// `make` creates a claim that is a folder. Where it fails, the image keeps the path.
    pub fn claim<'a>(
        &self,
        inputs: impl Iterator<Item = &'a Input>,
        mut make: impl FnMut(&str) -> io::Result<()>,
    ) -> io::Result<Option<Holder>> {
        let (mut claims, mut kept) = (self.container.claims.lock(), self.kept.lock());
        for input in inputs {
            match claims.holder_of(&input.path) {
                Some(holder) if self.is(holder) => continue,
                Some(holder) => return Ok(Some(holder.clone())),
                None if kept.contains(&input.path) => continue,
                None => {}
            }
            let top = (self.container.top_of(input)).filter(|_| input.kind() != Kind::Absent);
            let is_file = |top: &str| top == input.path && input.kind() != Kind::Folder;
            match top.filter(|top| is_file(top) || make(top).is_ok()) {
                Some(top) => {
                    claims.held.insert(top.to_owned(), self.holder.clone());
                    if !is_file(top) {
                        claims.note_made(top)?;
                    }
                }
                None => drop(kept.insert(input.path.clone())),
            }
        }
        Ok(None)
    }

    pub fn holds(&self, path: &str) -> bool {
        (self.container.claims.lock().holder_of(path)).is_some_and(|it| self.is(it))
    }

    /// Whether tests may remove and write their scratch files in the folder.
    pub fn may_use(&self, folder: &str) -> bool {
        let is_given = |it: &PathBuf| text::to_path(folder).starts_with(it);
        self.holds(folder) || self.container.writable.iter().any(is_given)
    }

    /// A claim that is a file can be entered in the journal only once it is there.
    pub fn note_placed(&self, path: &str) -> io::Result<()> {
        let mut claims = self.container.claims.lock();
        match claims.held.contains_key(path) {
            true => claims.note_made(path),
            false => Ok(()),
        }
    }

    /// The paths at which no shipment can change what a test finds.
    pub fn image_paths(&self, facts: impl Iterator<Item = Fact>) -> Vec<String> {
        let (claims, kept) = (self.container.claims.lock(), self.kept.lock());
        let is_the_images = |Fact { path, state }: &Fact| {
            claims.holder_of(path).is_none() && (*state != State::Absent || kept.contains(path))
        };
        facts.filter(is_the_images).map(|it| it.path).collect()
    }

    /// Whether a test may have met another run's files, which can change without a trace here.
    pub fn met_others(&self, mut facts: impl Iterator<Item = Fact>, started: Instant) -> bool {
        let claims = self.container.claims.lock();
        let held = claims.held.iter().filter(|(_, holder)| !self.is(holder));
        let released = claims.released.iter().filter(|(_, at)| **at >= started);
        let others: HashSet<&str> = (held.map(|it| &**it.0))
            .chain(released.map(|it| &**it.0))
            .collect();
        let lists = |fact: &Fact, top: &&str| Path::new(top).parent() == Some(fact.path.as_ref());
        !others.is_empty()
            && facts.any(|fact| {
                prefixes(&fact.path).any(|above| others.contains(above))
                    || matches!(fact.state, State::Listing { .. })
                        && others.iter().any(|top| lists(&fact, top))
            })
    }

    /// Waits until another run wants one of its folders, and returns since when.
    pub async fn wanted(&self) -> Instant {
        let mut asked = self.asked.clone();
        let asked = asked
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|it| *it);
        asked.unwrap_or_else(Instant::now)
    }

    fn is(&self, holder: &Holder) -> bool {
        holder.0.same_channel(&self.holder.0)
    }
}

impl Drop for Tenant {
    fn drop(&mut self) {
        let held = self.container.claims.lock().held.clone();
        let own: Vec<String> = (held.into_iter().filter(|it| self.is(&it.1)))
            .map(|(path, _)| path)
            .collect();
        let made = self.container.claims.lock().journal.made.clone();
        for (path, made) in own.iter().filter_map(|it| made.get_key_value(it)) {
            if let Err(error) = remove(path, made) {
                tracing::warn!(%error, path, "cannot remove a run's files");
            }
        }
        let mut claims = self.container.claims.lock();
        for path in own {
            claims.held.remove(&path);
            claims.journal.made.remove(&path);
            claims.released.insert(path, Instant::now());
        }
        if let Some(place) = claims.tenants.iter().position(|it| *it == self.came) {
            claims.tenants.remove(place);
        }
        let oldest = claims.tenants.iter().min().copied();
        (claims.released).retain(|_, at| oldest.is_some_and(|came| came <= *at));
        claims.save().ok();
    }
}

/// `/a/b` gives `/a`, and then `/a/b`.
fn prefixes(path: &str) -> impl Iterator<Item = &str> {
    let ends = path.match_indices('/').skip(1).map(|(at, _)| at);
    ends.chain([path.len()]).map(|end| &path[..end])
}

fn identify(path: &str) -> Option<String> {
    let found = fs::symlink_metadata(text::to_path(path)).ok()?;
    let born = (found.created().ok()).and_then(|it| it.duration_since(UNIX_EPOCH).ok());
    let born = born.unwrap_or_default().as_nanos();
    Some(format!("{} {born}", Stamp::of(&found).inode))
}

/// Leaves alone whatever has taken the place of what was `made`.
fn remove(path: &str, made: &str) -> io::Result<()> {
    if identify(path).is_none_or(|found| found != made) {
        return Ok(());
    }
    let path = text::to_path(path);
    match fs::symlink_metadata(&path) {
        Ok(found) if found.is_dir() => platform::remove_tree(&path),
        Ok(_) => fs::remove_file(&path),
        Err(_) => Ok(()),
    }
}
