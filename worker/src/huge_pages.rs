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
pub const FORKS_BEFORE_COPYING: u32 = 256;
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
    pub fn for_huge_pages() -> Budget {
        let setting = fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
        match setting.is_ok_and(|setting| !setting.contains("[never]")) {
            true => Budget::for_recording(),
            false => Budget(AtomicU64::new(0)),
        }
    }

    pub fn for_recording() -> Budget {
        let machine = rustix::system::sysinfo();
        let memory = machine.totalram * u64::from(machine.mem_unit);
        let limit = fs::read_to_string("/sys/fs/cgroup/memory.max");
        let limit = limit.ok().and_then(|max| max.trim().parse().ok());
        Budget(AtomicU64::new(
            memory.min(limit.unwrap_or(u64::MAX)) / SHARE,
        ))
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

/// An empty file in memory.
pub fn code_file() -> io::Result<File> {
    Ok(memfd_create("floodlit-code", MemfdFlags::CLOEXEC)?.into())
}

/// Fails where a security module forbids running code from such a file.
pub fn can_execute(file: &File) -> io::Result<()> {
    // SAFETY: the mapping is new, and nothing learns of it before it is unmapped.
    unsafe {
        let start = mmap(
            null_mut(),
            1,
            ProtFlags::READ | ProtFlags::EXEC,
            MapFlags::PRIVATE,
            file,
            0,
        )?;
        Ok(munmap(start, 1)?)
    }
}

/// A file of at least `size` zeros, all on huge pages.
pub fn huge_file(size: u64) -> io::Result<File> {
    let file = code_file()?;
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
