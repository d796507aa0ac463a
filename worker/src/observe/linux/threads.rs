//! Running work on another thread, to give it a filter or to keep it from one.

use std::io;
use std::sync::OnceLock;
use std::thread;

use crossbeam::channel::{Sender, bounded, unbounded};

use super::seccomp;

pub type Work = Box<dyn FnOnce() + Send>;

/// Runs `work` on a thread without a filter. A thread cannot shed its own, and passes it on to the
/// threads that it makes, so the first call must come from an unobserved one: it does, since
/// starting an observer is such a call.
pub fn unobserved<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    static QUEUE: OnceLock<Sender<Work>> = OnceLock::new();
    let queue = QUEUE.get_or_init(|| {
        seccomp::keep_malloc_from_opening_files();
        let (queue, works) = unbounded::<Work>();
        // A thread for each, so that hashing a compiler holds no other work up. Work that gets
        // no thread is dropped, and its call fails.
        let start = |work| _ = thread::Builder::new().spawn(work);
        let _ = thread::Builder::new().spawn(move || works.into_iter().for_each(start));
        queue
    });
    call(queue, work)
}

pub fn call<T: Send + 'static>(
    queue: &Sender<Work>,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let (sender, result) = bounded(1);
    let _ = queue.send(Box::new(move || _ = sender.send(work())));
    result
        .recv()
        .map_err(|_| io::Error::other("a thread of the runner failed"))
}
