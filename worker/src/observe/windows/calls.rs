//! What each of the DLL's notes means for the work that it is about.

use std::path::Path;
use std::sync::Arc;

use floodlit_inputs::Reason;
use floodlit_observer::{Call, Message, Note};
use floodlit_store::spelled;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use windows_sys::Wdk::Storage::FileSystem::{
    FILE_CREATE, FILE_DELETE_ON_CLOSE, FILE_OPEN, FILE_OPEN_BY_FILE_ID, FILE_OPEN_IF,
    FILE_OPEN_REPARSE_POINT, FILE_OVERWRITE,
};
use windows_sys::Win32::Foundation::{GENERIC_ALL, GENERIC_EXECUTE, GENERIC_READ, GENERIC_WRITE};
use windows_sys::Win32::Storage::FileSystem::{
    DELETE, FILE_APPEND_DATA, FILE_EXECUTE, FILE_READ_DATA, FILE_WRITE_ATTRIBUTES, FILE_WRITE_DATA,
    FILE_WRITE_EA, WRITE_DAC, WRITE_OWNER,
};

use super::names::{Named, identify};
use super::system_libraries;
use crate::observe::ObservedWork;
use crate::observe::recorder::Access;

const MAXIMUM_ALLOWED: u32 = 0x0200_0000;
const EVERYTHING: u32 = GENERIC_ALL | MAXIMUM_ALLOWED;
const READS: u32 = FILE_READ_DATA | FILE_EXECUTE | GENERIC_READ | GENERIC_EXECUTE | EVERYTHING;
const WRITES: u32 = FILE_WRITE_DATA | GENERIC_WRITE | EVERYTHING;
/// With these a handle can remove a file, move it, or change its attributes.
const ALTERS: u32 = DELETE | WRITE_DAC | WRITE_OWNER | EVERYTHING;
const SETS_ATTRIBUTES: u32 = FILE_WRITE_ATTRIBUTES | FILE_WRITE_EA;

/// Hears all that one piece of observed work does.
pub(super) struct Listener {
    work: Arc<ObservedWork>,
    /// The processes that have not reported yet, each with whether it was given the DLL.
    silent: Mutex<FxHashMap<u32, bool>>,
    /// Any other pipe leads to a process that is not observed.
    own_pipes: Mutex<FxHashSet<String>>,
}

impl Listener {
    pub fn new(work: Arc<ObservedWork>) -> Listener {
        Listener {
            work,
            silent: Mutex::default(),
            own_pipes: Mutex::default(),
        }
    }

    pub fn hear(&self, message: &Message) {
        for note in &message.notes {
            let [process, _, options] = note.numbers;
            let name = || String::from_utf16_lossy(&note.name);
            tracing::trace!(message.process, ?note.call, ?note.numbers, name = name());
            match note.call {
                Call::Start => {
                    // Windows gives the number of a process that has ended to the next.
                    let earlier = self.silent.lock().insert(process, false);
                    earlier.inspect(|had_library| self.note_silence(*had_library));
                }
                Call::Inject => _ = self.silent.lock().insert(process, true),
                Call::Attach => _ = self.silent.lock().remove(&message.process),
                Call::Unfollowable => self.add_reason(Reason::NotRecorded),
                Call::Open if options & FILE_OPEN_BY_FILE_ID != 0 => {
                    self.add_reason(Reason::Facility("a file's id in place of its name"));
                }
                _ => self.note_name(note, message.process),
            }
        }
    }

    pub fn finish(&self, was_message_lost: bool) {
        let silent = std::mem::take(&mut *self.silent.lock());
        silent.into_values().for_each(|it| self.note_silence(it));
        if was_message_lost {
            self.add_reason(Reason::NotRecorded);
        }
    }

    fn note_silence(&self, had_library: bool) {
        self.add_reason(Reason::Facility("a program that cannot be followed"));
        // The DLL may be why it did not start, and `not` would take that for a pass.
        if had_library {
            (self.work.stop).abort("a program did not start with the observer's DLL");
        }
    }

    fn add_reason(&self, reason: Reason) {
        if let Some(recorder) = self.work.recorder() {
            recorder.add_reason(reason);
        }
    }

    fn note_name(&self, note: &Note, process: u32) {
        match identify(&note.name) {
            Named::File(path) => {
                let follow = note.numbers[2] & FILE_OPEN_REPARSE_POINT == 0;
                for access in accesses(note) {
                    self.note_file(&path, follow, access, process);
                }
            }
            Named::Pipe(name) if note.call == Call::MakePipe => {
                self.own_pipes.lock().insert(name);
            }
            Named::Pipe(name) if note.call == Call::List || !self.is_own_pipe(&name) => {
                self.add_reason(Reason::VirtualFile(format!(r"\\.\pipe\{name}")));
            }
            Named::Volume if note.numbers[0] & (READS | WRITES) != 0 => {
                self.add_reason(Reason::Facility("a whole disk"));
            }
            Named::Pipe(_) | Named::Volume | Named::NoInput => {}
            Named::Unobservable(reason) => self.add_reason(reason),
        }
    }

    fn is_own_pipe(&self, name: &str) -> bool {
        name.is_empty() || self.own_pipes.lock().contains(name)
    }

    fn note_file(&self, path: &Path, follow: bool, access: Access, process: u32) {
        if let Some(lines) = &self.work.line_recorder {
            let shared = (access == Access::Read)
                .then(|| system_libraries::evidence_of(path, &lines.recorder));
            match shared.flatten() {
                Some(evidence) => lines.recorder.add_shared_work(&evidence),
                None => _ = lines.note(path, follow, access, process.cast_signed()),
            }
        }
        if !access.only_reads() {
            self.work.note_write(&spelled(path), access);
        }
    }
}

fn accesses(note: &Note) -> Vec<Access> {
    match note.call {
        Call::Open => accesses_of_open(note.numbers),
        Call::Probe => vec![Access::Look],
        Call::Stat => vec![Access::Stat],
        Call::List => vec![Access::List],
        Call::Delete => vec![Access::Alter],
        Call::Replace => vec![Access::Update, Access::Alter],
        _ => vec![Access::Read],
    }
}

/// What a handle may do counts as done, so that no call on a handle needs a hook.
fn accesses_of_open([mask, disposition, options]: [u32; 3]) -> Vec<Access> {
    let may = |rights: u32| mask & rights != 0;
    let use_of_content = if may(READS) {
        Access::Read
    } else {
        Access::Stat
    };
    let mut accesses = match disposition {
        FILE_OPEN if may(WRITES | FILE_APPEND_DATA | SETS_ATTRIBUTES) => {
            vec![Access::Read, Access::Alter]
        }
        FILE_OPEN => vec![use_of_content],
        FILE_OPEN_IF if may(WRITES) => vec![Access::Update],
        FILE_OPEN_IF if may(FILE_APPEND_DATA | SETS_ATTRIBUTES) => vec![Access::Append],
        FILE_OPEN_IF => vec![Access::Make, use_of_content],
        FILE_CREATE => vec![Access::Make],
        FILE_OVERWRITE => vec![Access::Alter],
        _ => vec![Access::Overwrite],
    };
    if may(ALTERS) || options & FILE_DELETE_ON_CLOSE != 0 {
        accesses.push(Access::Alter);
    }
    accesses
}
