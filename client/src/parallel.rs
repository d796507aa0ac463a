//! Spreading a question about many tests over the cores.

use std::thread::{self, ScopedJoinHandle};

pub fn joined<T>(thread: ScopedJoinHandle<T>) -> T {
    (thread.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// The answers that `ask` gives, in no order.
pub fn ask_each<T: Send>(
    tests: &[usize],
    ask: impl Fn(usize) -> Option<T> + Sync,
) -> Vec<(usize, T)> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    // Large tests lie together, so the shares are interleaved.
    let share = |first: usize| -> Vec<(usize, T)> {
        let tests = tests.iter().skip(first).step_by(cores);
        tests.filter_map(|&test| Some((test, ask(test)?))).collect()
    };
    thread::scope(|scope| {
        let threads = (0..cores).map(|first| scope.spawn(move || share(first)));
        let threads: Vec<_> = threads.collect();
        threads.into_iter().flat_map(joined).collect()
    })
}
