//! Makes the [`Table`] of a file.
//!
//! The loaded bytes are cut into parts: [`code`] by its symbols, and [`data`] by its symbols and by
//! the addresses that anything holds. Each part gets a [`content`] hash, in which an address counts
//! by what it means. A function whose entry is recorded counts by its name, since a test that comes
//! to it is seen to enter it. Any other part counts with all that it leads to, which [`graph`] adds up.

mod code;
mod commits;
mod content;
mod data;
mod graph;
mod layout;
mod tabulate;

use std::fs::File;
use std::num::NonZero;
use std::thread;

use object::read::ReadCache;

use crate::Table;
use crate::elf::{Image, Result};
use layout::Layout;

impl Table {
    pub fn of(file: &File) -> Result<Table> {
        let cache = ReadCache::new(file);
        let image = Image::read(&cache)?;
        let layout = Layout::of(&image)?;
        Ok(tabulate::tabulate(&image, &layout))
    }
}

/// Maps the numbers up to `count`. It has threads of its own, since a caller may hold a lock that
/// the other work of a shared pool waits for.
fn in_parallel<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    const LEAST_PER_THREAD: usize = 4096;
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let share = count.div_ceil(cores).max(LEAST_PER_THREAD);
    let work_from = |first: usize| Vec::from_iter((first..count.min(first + share)).map(&work));
    thread::scope(|scope| {
        let start = |first| thread::Builder::new().spawn_scoped(scope, move || work_from(first));
        let others: Vec<_> = (share..count)
            .step_by(share)
            .map(|it| (it, start(it)))
            .collect();
        let mut results = work_from(0);
        for (first, thread) in others {
            let done = thread.ok().and_then(|thread| thread.join().ok());
            results.extend(done.unwrap_or_else(|| work_from(first)));
        }
        results
    })
}
