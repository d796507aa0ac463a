//! Things that cost a few commands' time to set up, and so are made only for keys that recur.

use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

/// The first uses go without. One small test should not pay for what it cannot earn back.
const USES_BEFORE_MAKING: u32 = 2;
const MOST_KEYS: usize = 10_000;

enum Entry<V> {
    Wanted(u32),
    /// Being made, or it cannot be.
    Unavailable,
    Made {
        value: Arc<V>,
        last_use: u64,
    },
}

struct Table<K, V> {
    entries: FxHashMap<K, Entry<V>>,
    clock: u64,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Table {
            entries: FxHashMap::default(),
            clock: 0,
        }
    }
}

pub struct OnDemand<K, V> {
    table: Mutex<Table<K, V>>,
    /// Held while things are dropped, so that when a discard returns, earlier ones are complete too.
    discarding: Mutex<()>,
    capacity: usize,
}

impl<K: Clone + Eq + Hash, V> OnDemand<K, V> {
    pub fn new(capacity: usize) -> Self {
        OnDemand {
            table: Mutex::default(),
            discarding: Mutex::default(),
            capacity,
        }
    }

    /// Never waits for another thread's `make`: going without is quicker.
    pub fn get(&self, key: &K, make: impl FnOnce() -> Option<V>) -> Option<Arc<V>> {
        let mut table = self.table.lock();
        table.clock += 1;
        let now = table.clock;
        match table.entries.get_mut(key) {
            Some(Entry::Made { value, last_use }) => {
                *last_use = now;
                return Some(Arc::clone(value));
            }
            Some(Entry::Unavailable) => return None,
            Some(entry @ Entry::Wanted(USES_BEFORE_MAKING)) => *entry = Entry::Unavailable,
            Some(Entry::Wanted(uses)) => {
                *uses += 1;
                return None;
            }
            None => {
                if table.entries.len() >= MOST_KEYS {
                    table.entries.retain(|_, e| matches!(e, Entry::Made { .. }));
                }
                table.entries.insert(key.clone(), Entry::Wanted(1));
                return None;
            }
        }
        drop(table);

        let value = Arc::new(make()?);
        let made = Entry::Made {
            value: Arc::clone(&value),
            last_use: now,
        };
        self.table.lock().entries.insert(key.clone(), made);
        if let Some(oldest) = self.oldest_beyond_capacity() {
            self.discard(&oldest);
        }
        Some(value)
    }

    /// The next use makes the thing, if none has tried yet.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub fn make_on_next_use(&self, key: &K) {
        let entries = &mut self.table.lock().entries;
        if matches!(entries.get(key), None | Some(Entry::Wanted(_))) {
            entries.insert(key.clone(), Entry::Wanted(USES_BEFORE_MAKING));
        }
    }

    pub fn discard(&self, key: &K) {
        self.drop_taken(|table| table.entries.remove(key));
    }

    /// Discards the things that were made for these keys.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub fn discard_made(&self, is_meant: impl Fn(&K) -> bool) {
        let is_meant =
            |key: &K, entry: &mut Entry<V>| matches!(entry, Entry::Made { .. }) && is_meant(key);
        self.drop_taken(|table| Vec::from_iter(table.entries.extract_if(is_meant)));
    }

    pub fn discard_all(&self) {
        self.drop_taken(|table| std::mem::take(&mut table.entries));
    }

    fn drop_taken<T>(&self, take: impl FnOnce(&mut Table<K, V>) -> T) {
        let _discarding = self.discarding.lock();
        let taken = take(&mut self.table.lock());
        // The table is free again, since ending a process takes time.
        drop(taken);
    }

    fn oldest_beyond_capacity(&self) -> Option<K> {
        let table = self.table.lock();
        let made = table.entries.iter().filter_map(|(key, entry)| match entry {
            Entry::Made { last_use, .. } => Some((*last_use, key)),
            _ => None,
        });
        let is_over = made.clone().count() > self.capacity;
        let (_, oldest) = made.min_by_key(|(last_use, _)| *last_use)?;
        is_over.then(|| oldest.clone())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::thread;
    use std::time::Duration;

    use super::*;

    #[test]
    fn makes_on_the_third_use_and_keeps_the_most_recent() {
        let things = OnDemand::new(1);
        let get = |key, value| things.get(&key, || Some(value)).map(|made| *made);
        assert_eq!(
            [1, 2, 3, 4].map(|n| get('a', n)),
            [None, None, Some(3), Some(3)]
        );
        assert_eq!([5, 6, 7].map(|n| get('b', n)), [None, None, Some(7)]);
        assert_eq!(get('a', 8), None);
    }

    #[test]
    fn a_discard_waits_for_what_another_thread_is_dropping() {
        struct SlowToDrop(mpsc::Sender<&'static str>);
        impl Drop for SlowToDrop {
            fn drop(&mut self) {
                self.0.send("began").unwrap();
                thread::sleep(Duration::from_millis(100));
                self.0.send("ended").unwrap();
            }
        }
        let (things, (sender, events)) = (OnDemand::new(1), mpsc::channel());
        things.make_on_next_use(&'a');
        things.get(&'a', || Some(SlowToDrop(sender)));
        thread::scope(|scope| {
            scope.spawn(|| things.discard_all());
            assert_eq!(events.recv(), Ok("began"));
            things.discard_made(|key| *key == 'a');
            assert_eq!(events.try_recv(), Ok("ended"));
        });
    }
}
