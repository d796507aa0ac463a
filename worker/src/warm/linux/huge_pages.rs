//! Memory for copies of the tools' code.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};

pub const HUGE_PAGE: u64 = 2 << 20;
/// Copying the code costs about what this many forks save by it.
pub const FORKS_BEFORE_COPYING: u32 = 32;
/// Since Linux 6.1. It works on a file in memory even where those get no huge pages by default.
const MADV_COLLAPSE: libc::c_int = 25;
/// Of the machine's memory, or the container's.
const SHARE: u64 = 8;

pub struct Budget(AtomicU64);

pub struct Grant {
    budget: Arc<Budget>,
    bytes: u64,
}

impl Budget {
    pub fn of_this_machine() -> Budget {
        let read = |path| fs::read_to_string(path).ok();
        let setting = read("/sys/kernel/mm/transparent_hugepage/enabled");
        let is_enabled = setting.is_some_and(|setting| !setting.contains("[never]"));
        let machine = rustix::system::sysinfo();
        let memory = machine.totalram * u64::from(machine.mem_unit);
        let limit = read("/sys/fs/cgroup/memory.max").and_then(|max| max.trim().parse().ok());
        let memory = memory.min(limit.unwrap_or(u64::MAX));
        Budget(AtomicU64::new(if is_enabled { memory / SHARE } else { 0 }))
    }

    pub fn grant(self: &Arc<Self>, bytes: u64) -> Option<Grant> {
        let take = |left: u64| left.checked_sub(bytes);
        self.0.fetch_update(Relaxed, Relaxed, take).ok()?;
        let budget = Arc::clone(self);
        Some(Grant { budget, bytes })
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.budget.0.fetch_add(self.bytes, Relaxed);
    }
}

/// A file of at least `size` zeros, all on huge pages.
pub fn huge_file(size: u64) -> io::Result<File> {
    let file = File::from(memfd_create("floodlit-code", MemfdFlags::CLOEXEC)?);
    let size = size.next_multiple_of(HUGE_PAGE);
    // The kernel collapses no range that is all hole.
    for end in (HUGE_PAGE..=size).step_by(HUGE_PAGE as usize) {
        file.write_all_at(&[0], end - 1)?;
    }
    let (size, room) = (size as usize, (size + HUGE_PAGE) as usize);
    // SAFETY: the fixed mapping lies within the room that was just reserved, and nothing else
    // learns of either before both are unmapped.
    unsafe {
        let start = mmap_anonymous(null_mut(), room, ProtFlags::empty(), MapFlags::PRIVATE)?;
        let aligned = start.map_addr(|address| address.next_multiple_of(HUGE_PAGE as usize));
        let flags = MapFlags::SHARED | MapFlags::FIXED;
        let collapsed = match mmap(aligned, size, ProtFlags::READ, flags, &file, 0) {
            Ok(_) if libc::madvise(aligned, size, MADV_COLLAPSE) == 0 => Ok(file),
            Ok(_) => Err(io::Error::last_os_error()),
            Err(error) => Err(error.into()),
        };
        munmap(start, room)?;
        collapsed
    }
}
