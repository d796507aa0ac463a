//! Whether this machine still has what a test read.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use floodlit_proto::{Input, InputSet, Message, Sha256};
use floodlit_store::Files;
use rustc_hash::FxHashMap;

/// Looks at each shared input, and each set of them, once.
pub struct Checker {
    files: Arc<Files>,
    /// By the encoded input.
    inputs: Mutex<FxHashMap<Vec<u8>, bool>>,
    /// By the set's digest, and the suite whose roots it was read under.
    sets: Mutex<FxHashMap<(Sha256, usize), bool>>,
}

impl Checker {
    pub fn new(files: Arc<Files>) -> Checker {
        Checker {
            files,
            inputs: Mutex::default(),
            sets: Mutex::default(),
        }
    }

    /// Remembers nothing: no other test asks for these, and memory must not grow with the run.
    pub fn own_hold(&self, set: &InputSet) -> bool {
        set.inputs.iter().all(|input| self.files.holds(input))
    }

    pub fn shared_hold(&self, set: &InputSet) -> bool {
        set.inputs.iter().all(|input| self.holds(input))
    }

    /// A set that cannot be loaded does not hold, but may once it has been stored again.
    pub(super) fn stored_shared_hold(
        &self,
        name: (Sha256, usize),
        load: impl FnOnce() -> Option<InputSet>,
    ) -> bool {
        if let Some(&known) = lock(&self.sets).get(&name) {
            return known;
        }
        load().is_some_and(|set| {
            let holds = self.shared_hold(&set);
            lock(&self.sets).insert(name, holds);
            holds
        })
    }

    fn holds(&self, input: &Input) -> bool {
        let encoded = input.encode_to_vec();
        if let Some(&known) = lock(&self.inputs).get(&encoded) {
            return known;
        }
        let holds = self.files.holds(input);
        lock(&self.inputs).insert(encoded, holds);
        holds
    }
}

/// These maps are only ever added to.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
