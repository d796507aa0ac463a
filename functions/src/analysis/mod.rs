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
use std::panic::resume_unwind;
use std::thread;

use object::read::ReadCache;
use rayon::ThreadPoolBuilder;

use crate::Table;
use crate::elf::{Image, NotUnderstood, Result, loaded_size};
use layout::Layout;

/// A smaller share is done before another thread would have helped.
const BYTES_PER_THREAD: usize = 2 << 20;
const MOST_THREADS: usize = 16;

impl Table {
    pub fn of(file: &File) -> Result<Table> {
        let wanted = loaded_size(file)? as usize / BYTES_PER_THREAD;
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        on_own_threads(wanted.clamp(1, cores.min(MOST_THREADS)), || analyse(file))
    }
}

fn analyse(file: &File) -> Result<Table> {
    let cache = ReadCache::new(file);
    let image = Image::read(&cache, file)?;
    let layout = Layout::of(&image)?;
    Ok(tabulate::tabulate(&image, &layout))
}

/// A caller may hold a lock that the other work of a shared pool waits for. So the work has a pool
/// of its own, and the caller does not enter it: a pool's thread takes up other work while it waits.
fn on_own_threads<T: Send>(count: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let pool = ThreadPoolBuilder::new().num_threads(count);
    let pool = pool.build().map_err(|_| NotUnderstood::Damaged)?;
    thread::scope(|scope| {
        let waiter = thread::Builder::new().spawn_scoped(scope, || pool.install(work));
        let ended = waiter.map_err(|_| NotUnderstood::Damaged)?.join();
        ended.unwrap_or_else(|panic| resume_unwind(panic))
    })
}

#[cfg(all(test, target_os = "linux", target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn a_table_does_not_depend_on_the_number_of_threads() {
        let program = File::open(std::env::current_exe().unwrap()).unwrap();
        let [alone, shared] =
            [1, 5].map(|count| on_own_threads(count, || analyse(&program)).unwrap());
        assert!(alone.function_count() > 1000);
        assert!(alone == shared);
    }
}
