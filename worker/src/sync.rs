//! Locking, and the count of busy slots.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use floodlit_proto::lock;

/// A mutex that outlives a panic. A panic aborts its own attempt, and should cost no other.
#[derive(Default)]
pub struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    pub fn new(value: T) -> Lock<T> {
        Lock(Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        lock(&self.0)
    }
}

/// Lets a test's RUN lines use the slots that no other test is using.
pub struct Slots {
    idle: Lock<usize>,
    freed: Condvar,
}

pub struct Slot(Arc<Slots>);

impl Slots {
    pub fn new(count: usize) -> Arc<Slots> {
        Arc::new(Slots {
            idle: Lock::new(count),
            freed: Condvar::new(),
        })
    }

    pub fn take(self: &Arc<Self>) -> Slot {
        let waited = self.freed.wait_while(self.idle.lock(), |idle| *idle == 0);
        *waited.unwrap_or_else(PoisonError::into_inner) -= 1;
        Slot(Arc::clone(self))
    }

    pub fn take_if_idle(self: &Arc<Self>) -> Option<Slot> {
        let mut idle = self.idle.lock();
        *idle = idle.checked_sub(1)?;
        Some(Slot(Arc::clone(self)))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        *self.0.idle.lock() += 1;
        self.0.freed.notify_one();
    }
}
