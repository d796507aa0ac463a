//! The only code that says whether evidence holds.

use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use floodlit_proto::Sha256;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{Depth, Evidence, Fact, State};

/// The files of the machine on which evidence is to hold.
pub trait FileSystem: Send + Sync {
    /// What is at `path` itself. A file or folder is read only if `depth` asks for that, once it
    /// has been shown the outline. A file whose hash is not worth waiting for is `Stamped`.
    fn state(&self, path: &str, depth: &dyn Fn(&State) -> Depth) -> io::Result<State>;

    /// The file at `path` as `Stamped`, even if its hash is known.
    fn stamped(&self, path: &str) -> io::Result<State>;

    fn modified(&self, path: &str) -> io::Result<SystemTime>;

    /// Whether a folder above `path` is a link or is missing, or the disk spells the path otherwise.
    fn is_below_link(&self, path: &str) -> bool;

    /// A number that grows whenever files may have changed.
    fn epoch(&self) -> u64;
}

/// Why evidence does not hold.
#[derive(Debug, PartialEq, Eq)]
pub enum Refusal<'a> {
    /// It may lack something that the attempt read.
    Incomplete,
    /// This is the first fact that is no longer true.
    Broken(&'a Fact),
}

/// A program that an attempt only ran, and that has been built anew since.
pub struct Rebuilt<'a> {
    pub path: &'a str,
    /// The hash of the build that the attempt ran.
    pub hash: Sha256,
    pub functions: &'a [u8],
}

/// Compares builds of programs.
pub trait BuildComparer {
    /// How a new build can affect an attempt.
    type Effect;

    /// Fails if the attempt with this evidence might go otherwise with the new builds.
    fn compare(&self, rebuilt: &[Rebuilt], evidence: &Evidence) -> Result<(), Self::Effect>;
}

/// How far evidence holds.
#[derive(Debug, PartialEq, Eq)]
pub enum Standing<E> {
    Holds,
    /// Only programs have changed, and in no code that the attempt entered.
    HoldsByFunction,
    /// Only programs have changed, and this is how that can affect the attempt.
    Affected(E),
    Refused,
}

/// Make one for each run: it takes a shared fact that was once broken for broken from then on,
/// which can only cost time.
pub struct Validator<F: ?Sized = dyn FileSystem> {
    /// The last epoch in which each shared fact held, or `None` once it has not.
    shared: Mutex<FxHashMap<Fact, Option<u64>>>,
    files: Arc<F>,
}

impl<F: FileSystem + ?Sized> Validator<F> {
    pub fn new(files: Arc<F>) -> Self {
        let shared = Mutex::default();
        Validator { shared, files }
    }

    /// Evidence holds if it is complete, and each of its facts is true here and now.
    pub fn check<'a>(&self, evidence: &'a Evidence) -> Result<(), Refusal<'a>> {
        if evidence.is_incomplete() {
            return Err(Refusal::Incomplete);
        }
        // After a rebuild, this answers for most tests without a look at any file.
        let known = self.shared.lock();
        let known_broken = (evidence.shared.iter()).find(|fact| known.get(fact) == Some(&None));
        drop(known);
        let broken = known_broken.or_else(|| self.broken(evidence).next());
        broken.map_or(Ok(()), |fact| Err(Refusal::Broken(fact)))
    }

    /// As [`Validator::check`], where a program that was only run may be judged by its functions.
    pub fn check_by_function<C: BuildComparer>(
        &self,
        evidence: &Evidence,
        comparer: &C,
    ) -> Standing<C::Effect> {
        let rebuilt = self
            .broken(evidence)
            .map(|fact| self.as_rebuilt(fact, evidence));
        match rebuilt.collect::<Option<Vec<_>>>() {
            _ if evidence.is_incomplete() => Standing::Refused,
            None => Standing::Refused,
            Some(rebuilt) if rebuilt.is_empty() => Standing::Holds,
            Some(rebuilt) => match comparer.compare(&rebuilt, evidence) {
                Ok(()) => Standing::HoldsByFunction,
                Err(effect) => Standing::Affected(effect),
            },
        }
    }

    /// `None` unless nothing but the file's content differs from a broken fact.
    fn as_rebuilt<'a>(&self, fact: &'a Fact, evidence: &'a Evidence) -> Option<Rebuilt<'a>> {
        let (path, functions) = (&fact.path, evidence.functions_entered(fact)?);
        match (&fact.state, self.files.state(path, &|_| Depth::Look).ok()?) {
            (
                &State::Content {
                    mode: then, hash, ..
                },
                State::File { mode, .. },
            ) if mode == then && !self.files.is_below_link(path) => Some(Rebuilt {
                path,
                hash,
                functions,
            }),
            _ => None,
        }
    }

    /// Each fact of the evidence that is not true, the shared ones first.
    pub fn broken<'a>(&self, evidence: &'a Evidence) -> impl Iterator<Item = &'a Fact> {
        let shared = evidence.shared.iter().filter(|it| !self.shared_holds(it));
        shared.chain(evidence.own.iter().filter(|it| !self.holds(it)))
    }

    /// Looks at the path each time, and remembers nothing.
    pub fn holds(&self, fact: &Fact) -> bool {
        fact.is_true_in(&*self.files)
    }

    /// Looks at the path at most once in an epoch, since thousands of tests have the same fact.
    pub fn shared_holds(&self, fact: &Fact) -> bool {
        let epoch = self.files.epoch();
        let known = self.shared.lock().get(fact).copied();
        match known {
            Some(None) => false,
            Some(Some(held_in)) if held_in == epoch => true,
            _ => {
                // A later look may know the hash.
                let Some(holds) = fact.truth_in(&*self.files) else {
                    return false;
                };
                (self.shared.lock()).insert(fact.clone(), holds.then_some(epoch));
                holds
            }
        }
    }

    /// What became of a broken fact, as the end of a sentence that starts with its path.
    pub fn describe_change(&self, fact: &Fact) -> String {
        let then = &fact.state;
        let now = match then {
            State::Stamped { .. } => self.files.stamped(&fact.path),
            _ => self.files.state(&fact.path, &|_| then.depth()),
        };
        let now = match now {
            Ok(now) => now,
            Err(error) => return format!("cannot be read: {error}"),
        };
        let kind = |state: &State| std::mem::discriminant(&state.outline());
        match (then, &now) {
            (State::Unknown, _) => "was recorded in a way that this release does not know".into(),
            (
                State::Modified {
                    is_later: true,
                    than,
                },
                _,
            ) => format!("is no longer newer than {than}"),
            (State::Modified { than, .. }, _) => format!("no longer has the same time as {than}"),
            (State::Absent, _) => "has appeared".into(),
            (_, State::Absent) => "is gone".into(),
            _ if *then == now && cfg!(windows) => {
                "now has a name in another case, or is reached through a link".into()
            }
            _ if *then == now => "is now reached through a link".into(),
            _ if kind(then) != kind(&now) => "is now another kind of file".into(),
            (_, State::Link { target }) => format!("now points to {target}"),
            _ if then.mode() != now.mode() => {
                format!("had mode {:o}, now {:o}", then.mode(), now.mode())
            }
            (State::Stamped { .. }, _) if then.outline() == now.outline() => {
                "has been written again, and the run that stored the pass ended before it was hashed".into()
            }
            (State::Listing { .. }, _) => "has other entries".into(),
            _ => "has changed".into(),
        }
    }
}

impl Fact {
    /// For a caller that has one fact, and no run. [`Validator::holds`] is the same.
    pub fn is_true_in(&self, files: &(impl FileSystem + ?Sized)) -> bool {
        self.truth_in(files) == Some(true)
    }

    /// `None` if it depends on a hash that is not worth waiting for.
    fn truth_in(&self, files: &(impl FileSystem + ?Sized)) -> Option<bool> {
        // Another size or mode settles it without hashing.
        let depth = |outline: &State| match *outline == self.state.outline() {
            true => self.state.depth(),
            false => Depth::Look,
        };
        let now = match &self.state {
            State::Unknown => return Some(false),
            State::Entered { .. } => return Some(true),
            State::Modified { is_later, than } => {
                let times = (files.modified(&self.path).ok()).zip(files.modified(than).ok());
                let is_in_order = |(time, other)| time >= other && (time > other) == *is_later;
                return Some(times.is_some_and(is_in_order));
            }
            State::Stamped { .. } => files.stamped(&self.path),
            _ => files.state(&self.path, &depth),
        };
        match (&self.state, now) {
            (State::Content { .. }, Ok(State::Stamped { .. })) => None,
            (then, now) => Some(
                now.is_ok_and(|now| now == *then)
                    && (*then == State::Absent || !files.is_below_link(&self.path)),
            ),
        }
    }
}
