//! All the processes that one attempt started.
//!
//! Under lit no command leads a process group, and a program can tell: `setsid` fails for a leader.
//! So the commands join a group that another process leads. Only our own group can use our terminal,
//! so where there is one they stay in that group, as under lit, and are found by other means.

use std::collections::hash_map::Entry;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::process::{Pid, test_kill_process, test_kill_process_group};

use super::{Process, has_terminal, members};
use crate::process::platform::listing::{command_line, is_used_since};
use crate::process::platform::{CleanupProcess, GroupLeader};

pub struct ProcessTree {
    cleanup: Arc<CleanupProcess>,
    is_in_our_group: AtomicBool,
    /// Each thread that starts commands has a group, by which an observer tells their calls apart.
    leaders: Mutex<FxHashMap<ThreadId, GroupLeader>>,
    /// The groups and the commands. A command may go on to lead a group of its own.
    ids: Mutex<Vec<Pid>>,
    first_id: OnceLock<Pid>,
    /// No other running attempt has it.
    temporary_folder: Option<String>,
}

impl ProcessTree {
    pub fn new(
        cleanup: Arc<CleanupProcess>,
        temporary_folder: Option<String>,
    ) -> io::Result<ProcessTree> {
        Ok(ProcessTree {
            cleanup,
            is_in_our_group: has_terminal().into(),
            leaders: Mutex::default(),
            ids: Mutex::default(),
            first_id: OnceLock::new(),
            temporary_folder,
        })
    }

    /// For an attempt that will be aborted if it opens the terminal.
    pub fn do_without_terminal(&self) {
        self.is_in_our_group.store(false, Relaxed);
    }

    /// The group that this thread's commands are to join. With `None` they stay in ours.
    pub fn group(&self) -> io::Result<Option<Pid>> {
        if self.is_in_our_group.load(Relaxed) {
            return Ok(None);
        }
        Ok(Some(
            match self.leaders.lock().entry(thread::current().id()) {
                Entry::Occupied(leader) => leader.get().pid(),
                Entry::Vacant(place) => {
                    let group = place.insert(GroupLeader::start()?).pid();
                    self.add(group);
                    group
                }
            },
        ))
    }

    pub fn add(&self, id: Pid) {
        self.first_id.get_or_init(|| id);
        self.cleanup.watch(id);
        self.ids.lock().push(id);
    }

    /// A number that no process or group has may be given to a stranger, so it must not be kept.
    pub(in crate::process) fn forget_finished(&self) {
        self.ids.lock().retain(|&id| {
            let is_in_use = test_kill_process_group(id).is_ok() || test_kill_process(id).is_ok();
            if !is_in_use {
                self.cleanup.forget(id);
            }
            is_in_use
        });
    }

    pub fn kill(&self) {
        self.forget_finished();
        let ids = self.ids.lock().clone();
        members::kill(&ids, self.temporary_folder.as_deref());
    }

    /// Call it after the last command. Returns whether a quick look finds none left.
    pub(in crate::process) fn close(&self) -> bool {
        self.leaders.lock().clear();
        self.forget_finished();
        let is_used = |(first, folder): (&Pid, &str)| {
            is_used_since(*first, folder, self.is_in_our_group.load(Relaxed))
        };
        self.ids.lock().is_empty()
            && !(self.first_id.get().zip(self.temporary_folder.as_deref())).is_some_and(is_used)
    }

    pub(in crate::process) fn members(&self) -> Vec<Process> {
        self.forget_finished();
        let ids = self.ids.lock().clone();
        members::find(&ids, self.temporary_folder.as_deref())
    }

    pub(in crate::process) fn member_names(&self) -> Vec<String> {
        self.members()
            .into_iter()
            .map(|member| command_line(member).chars().take(200).collect())
            .collect()
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        self.leaders.get_mut().clear();
        self.forget_finished();
        if !self.ids.get_mut().is_empty() {
            self.kill();
        }
        self.ids
            .get_mut()
            .drain(..)
            .for_each(|id| self.cleanup.forget(id));
    }
}
