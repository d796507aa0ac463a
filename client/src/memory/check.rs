//! Whether this machine still has what a test read.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use floodlit_proto::{Input, InputSet, Message, Sha256, lock};
use floodlit_store::Files;
use rustc_hash::FxHashMap;

const UNCHECKED: u64 = u64::MAX;

/// Not looked at again: taking it for changed costs only time.
const BROKEN: u64 = u64::MAX - 1;

/// An input that many tests have.
struct Shared {
    input: Input,
    /// The last of [`Files::epoch`] in which it held, or one of the constants above.
    held_in: AtomicU64,
}

type SharedSet = Arc<[Arc<Shared>]>;

/// Loads each set of shared inputs once, and looks at each of them once in an epoch.
pub struct Checker {
    files: Arc<Files>,
    /// By the encoded input.
    inputs: Mutex<FxHashMap<Vec<u8>, Arc<Shared>>>,
    /// By the set's digest, and the suite whose roots it was read under.
    sets: Mutex<FxHashMap<(Sha256, usize), SharedSet>>,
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
        set.inputs.iter().all(|it| self.holds(&self.intern(it)))
    }

    /// A set that cannot be loaded does not hold, but may once it has been stored again.
    pub(super) fn stored_shared_hold(
        &self,
        name: (Sha256, usize),
        load: impl FnOnce() -> Option<InputSet>,
    ) -> bool {
        let known = lock(&self.sets).get(&name).cloned();
        let set = known.or_else(|| {
            let set: SharedSet = load()?.inputs.iter().map(|it| self.intern(it)).collect();
            lock(&self.sets).insert(name, Arc::clone(&set));
            Some(set)
        });
        set.is_some_and(|set| {
            set.iter()
                .all(|shared| shared.held_in.load(Relaxed) != BROKEN)
                && set.iter().all(|shared| self.holds(shared))
        })
    }

    fn intern(&self, input: &Input) -> Arc<Shared> {
        let new = || {
            let (input, held_in) = (input.clone(), AtomicU64::new(UNCHECKED));
            Arc::new(Shared { input, held_in })
        };
        let encoded = input.encode_to_vec();
        Arc::clone(lock(&self.inputs).entry(encoded).or_insert_with(new))
    }

    fn holds(&self, shared: &Shared) -> bool {
        let epoch = self.files.epoch();
        match shared.held_in.load(Relaxed) {
            BROKEN => false,
            held_in if held_in == epoch => true,
            _ => {
                let holds = self.files.holds(&shared.input);
                (shared.held_in).store(if holds { epoch } else { BROKEN }, Relaxed);
                holds
            }
        }
    }
}
