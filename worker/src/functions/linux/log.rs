//! The flags that the processes of one attempt set.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use floodlit_functions::{FunctionSet, Role};
use floodlit_inputs::{Fact, State};
use floodlit_shim::Remapping;
use floodlit_store::Allowance;
use parking_lot::Mutex;

use super::{Copies, RecordingCopy};
use crate::functions::Entered;
use crate::process::linux::memory_file;

/// Processes that run at once would fight over the cache lines of shared flags. So each gets the
/// next of this many areas.
const AREAS_PER_FILE: usize = 4;

pub struct FunctionLog {
    copies: Arc<Copies>,
    allowance: Allowance,
    state: Mutex<Areas>,
}

#[derive(Default)]
struct Areas {
    /// It is made when the first area is.
    memory: Option<Arc<File>>,
    size: u64,
    files: Vec<LoggedFile>,
}

struct LoggedFile {
    copy: Arc<RecordingCopy>,
    offsets: Vec<u64>,
    uses: usize,
    loads: u32,
    is_incomplete: bool,
    /// Where the last process that loaded it has its flags.
    address: u64,
    /// What was entered before a process had its area.
    earlier: FunctionSet,
}

/// What a warm parent passes on to each child, of one file that it records.
pub struct Inheritance {
    pub copy: Arc<RecordingCopy>,
    pub address: u64,
    entered: FunctionSet,
}

impl FunctionLog {
    pub fn new(copies: &Arc<Copies>, allowance: Allowance) -> FunctionLog {
        FunctionLog {
            copies: Arc::clone(copies),
            allowance,
            state: Mutex::default(),
        }
    }

    /// The copy that a process is to load in place of this file.
    pub fn copy_of(&self, path: &Path, role: Role) -> Option<Arc<RecordingCopy>> {
        let copy = self.copies.get(path, role, self.allowance)?;
        self.state.lock().file_of(&copy);
        Some(copy)
    }

    pub fn copy_with_number(&self, number: u32) -> Option<Arc<RecordingCopy>> {
        let state = self.state.lock();
        let mut copies = state.files.iter().map(|it| &it.copy);
        copies.find(|it| it.number == number).cloned()
    }

    pub fn is_empty(&self) -> bool {
        self.state.lock().files.is_empty()
    }

    /// Gives a process that has loaded a copy the memory for its flags, and their offset in it.
    /// `flags` are those that it has set so far.
    pub fn area_for(
        &self,
        copy: &Arc<RecordingCopy>,
        address: u64,
        flags: &[u8],
    ) -> io::Result<(Arc<File>, u64)> {
        let mut state = self.state.lock();
        let area = state.next_area(copy)?;
        let file = state.file_of(copy);
        file.earlier.add_flags(flags);
        file.address = address;
        Ok(area)
    }

    /// Says that a process has been given its area.
    pub fn count_load(&self, copy: &Arc<RecordingCopy>) {
        self.state.lock().file_of(copy).loads += 1;
    }

    /// Says that a process goes on without an area.
    pub fn give_up(&self, copy: &Arc<RecordingCopy>) {
        self.state.lock().file_of(copy).is_incomplete = true;
    }

    /// For the log of a warm parent, once that has reached `main`.
    pub fn inheritance(&self) -> io::Result<Vec<Inheritance>> {
        let state = self.state.lock();
        let inherited = state
            .files
            .iter()
            .filter(|it| it.loads > 0 && !it.is_incomplete)
            .map(|file| {
                Ok(Inheritance {
                    copy: Arc::clone(&file.copy),
                    address: file.address,
                    entered: state.entered_in(file)?,
                })
            });
        inherited.collect()
    }

    /// Gives a warm child its own areas. Returns their memory, and where the child maps each.
    pub fn add_child(
        &self,
        inherited: &[Inheritance],
    ) -> io::Result<(Option<Arc<File>>, Vec<Remapping>)> {
        let (mut state, mut areas) = (self.state.lock(), Vec::new());
        for Inheritance {
            copy,
            address,
            entered,
        } in inherited
        {
            let (_, offset) = state.next_area(copy)?;
            state.file_of(copy).earlier.add_all(entered);
            areas.push(Remapping {
                address: *address,
                length: copy.layout.flags_size,
                offset,
                is_code: false,
            });
        }
        Ok((state.memory.clone().filter(|_| !areas.is_empty()), areas))
    }

    /// It leaves out a file that was used in two ways, or in two versions.
    pub fn entered(&self) -> Vec<Entered> {
        let state = self.state.lock();
        let is_alone = |file: &&LoggedFile| {
            state
                .files
                .iter()
                .filter(|it| it.copy.path == file.copy.path)
                .count()
                == 1
        };
        let complete = state.files.iter().filter(|it| !it.is_incomplete);
        let entered = complete.filter(is_alone).filter_map(|file| {
            let functions = state
                .entered_in(file)
                .ok()?
                .encode(file.copy.numbering)
                .into();
            let (path, hash) = (file.copy.path.clone(), file.copy.hash);
            Some(Entered {
                fact: Fact {
                    path,
                    state: State::Entered { hash, functions },
                },
                loads: file.loads,
            })
        });
        entered.collect()
    }
}

impl Areas {
    fn file_of(&mut self, copy: &Arc<RecordingCopy>) -> &mut LoggedFile {
        let known = self.files.iter().position(|it| Arc::ptr_eq(&it.copy, copy));
        let index = known.unwrap_or(self.files.len());
        self.files.extend(known.is_none().then(|| LoggedFile {
            copy: Arc::clone(copy),
            offsets: Vec::new(),
            uses: 0,
            loads: 0,
            is_incomplete: false,
            address: 0,
            earlier: FunctionSet::default(),
        }));
        &mut self.files[index]
    }

    fn next_area(&mut self, copy: &Arc<RecordingCopy>) -> io::Result<(Arc<File>, u64)> {
        let memory = match &self.memory {
            Some(memory) => Arc::clone(memory),
            None => Arc::clone(self.memory.insert(Arc::new(memory_file()?))),
        };
        if self.file_of(copy).offsets.len() < AREAS_PER_FILE {
            let offset = self.size;
            memory.set_len(offset + copy.layout.flags_size)?;
            self.size += copy.layout.flags_size;
            self.file_of(copy).offsets.push(offset);
        }
        let file = self.file_of(copy);
        file.uses += 1;
        Ok((memory, file.offsets[(file.uses - 1) % file.offsets.len()]))
    }

    fn entered_in(&self, file: &LoggedFile) -> io::Result<FunctionSet> {
        let mut entered = file.earlier.clone();
        let mut flags = vec![0; file.copy.layout.flags_size as usize];
        for (memory, offset) in self.memory.iter().cycle().zip(&file.offsets) {
            memory.read_exact_at(&mut flags, *offset)?;
            entered.add_flags(&flags);
        }
        Ok(entered)
    }
}
