//! The copies of programs and libraries that record, each made when a test first loads its file.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use floodlit_functions::{CopyLayout, RequestCall, Role};
use floodlit_proto::{Sha256, text};
use floodlit_shim::OWN_CALL;
use floodlit_store::{Allowance, NoTable, Stamp, Tables};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::huge_pages::{Budget, Grant, HUGE_PAGE, can_execute, code_file, huge_file};

/// Each holds a descriptor. Further files count as a whole.
const MOST_COPIES: usize = 96;

/// Nobody rebuilds what is here to test it.
const SYSTEM_FOLDERS: [&str; 10] = [
    "/bin",
    "/lib",
    "/lib64",
    "/sbin",
    "/usr/bin",
    "/usr/lib",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/sbin",
    "/usr/share",
];

/// The runtimes of C and C++ rarely change, and every test spends much of its time in them.
const RUNTIMES: [&str; 9] = [
    "ld-linux",
    "libc.so",
    "libdl.so",
    "libgcc_s.so",
    "libm.so",
    "libpthread.so",
    "librt.so",
    "libstdc++.so",
    "libutil.so",
];

pub struct RecordingCopy {
    /// The number by which a process names it.
    pub number: u32,
    pub path: String,
    pub stamp: Stamp,
    pub hash: Sha256,
    pub numbering: u64,
    pub file: File,
    pub layout: CopyLayout,
    pub is_large: bool,
    pub is_on_huge_pages: bool,
    _memory: Grant,
}

/// The error has the run for which the copy cost too much, if that was the cause.
type Slot = Arc<OnceLock<Result<Arc<RecordingCopy>, Option<u64>>>>;

pub struct Copies {
    tables: Arc<Tables>,
    /// It has only the last version of each file.
    made: Mutex<FxHashMap<(String, Role), (Stamp, Slot)>>,
    last_number: AtomicU32,
    memory: Arc<Budget>,
}

impl Copies {
    pub fn new(tables: Arc<Tables>) -> Copies {
        Copies {
            tables,
            made: Mutex::default(),
            last_number: AtomicU32::new(0),
            memory: Arc::new(Budget::for_recording()),
        }
    }

    /// Whether the path alone leaves it open that the file has a copy.
    pub fn may_have(path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        cfg!(target_arch = "x86_64")
            && !SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
            && !RUNTIMES
                .iter()
                .any(|start| name.starts_with(start.as_bytes()))
    }

    /// It waits while another thread makes the same copy.
    pub fn get(&self, path: &Path, role: Role, allowance: Allowance) -> Option<Arc<RecordingCopy>> {
        let stamp = Stamp::of(&fs::metadata(path).ok().filter(fs::Metadata::is_file)?);
        let path = text::from_os(path);
        let mut made = self.made.lock();
        let is_full = made
            .values()
            .filter(|it| matches!(it.1.get(), Some(Ok(_))))
            .count()
            >= MOST_COPIES;
        let entry = made.entry((path.clone(), role)).or_default();
        if entry.0 != stamp
            || matches!(entry.1.get(), Some(Err(Some(run))) if *run != allowance.run)
        {
            *entry = (stamp, Slot::default());
        }
        let slot = Arc::clone(&entry.1);
        drop(made);
        let make = || {
            let made = match is_full {
                true => Err(io::Error::other("too many files are recorded")),
                false => self.make(&path, stamp, role, allowance),
            };
            made.map(Arc::new).map_err(|error| {
                tracing::debug!("{path} counts as a whole, since {error}");
                let cause = error.get_ref().and_then(|it| it.downcast_ref());
                (cause == Some(&NoTable::TooCostly)).then_some(allowance.run)
            })
        };
        slot.get_or_init(make).clone().ok()
    }

    fn make(
        &self,
        path: &str,
        stamp: Stamp,
        role: Role,
        allowance: Allowance,
    ) -> io::Result<RecordingCopy> {
        let original = File::open(text::to_path(path))?;
        let (hash, table) =
            (self.tables.of(path, &original, allowance, true)).map_err(io::Error::other)?;
        let size = table.copy_size(role);
        let memory = self.memory.grant(size).ok_or(io::ErrorKind::OutOfMemory)?;
        let is_large = size >= 2 * HUGE_PAGE;
        let huge = is_large.then(|| huge_file(size).ok()).flatten();
        let is_on_huge_pages = huge.is_some();
        let file = huge.map_or_else(code_file, Ok)?;
        let number = self.last_number.fetch_add(1, Relaxed) + 1;
        let call = RequestCall {
            number: libc::SYS_faccessat as u32,
            marker: OWN_CALL,
            copy: number,
        };
        let layout = table.write_copy(&original, &file, role, call)?;
        can_execute(&file)?;
        if Stamp::of(&original.metadata()?) != stamp {
            return Err(io::Error::other("it changed while it was read"));
        }
        Ok(RecordingCopy {
            path: path.to_owned(),
            numbering: table.numbering(),
            _memory: memory,
            number,
            stamp,
            hash,
            file,
            layout,
            is_large,
            is_on_huge_pages,
        })
    }
}
