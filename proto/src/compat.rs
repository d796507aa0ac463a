//! What earlier releases exported, kept so that programs written against them still work.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic aborts its own attempt, and should cost no other. So nothing may be left half changed
/// under such a lock.
#[deprecated(note = "use `parking_lot::Mutex`")]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
