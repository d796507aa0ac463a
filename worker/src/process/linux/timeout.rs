//! Learning where a test was when its time ran out.
//!
//! LLVM's tools answer SIGABRT with their stack and the pass that is running, in less time than a
//! debugger needs to attach. So the command that seems to hang gets that signal before it is killed.

use std::fs;
use std::iter::successors;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};

use super::ProcessTree;
use super::listing::command_line;
use crate::process::unix::Process;
use crate::stop::Stop;

/// A stack may take this share of the test's time limit, and then some of the reserve.
const SHARE_OF_TIMEOUT: u32 = 10;
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const FULL_RESERVE: Duration = Duration::from_secs(3);
const LOOK_EVERY: Duration = Duration::from_millis(10);
const DEEPEST_ANCESTOR: usize = 32;

/// All tests share it, so that a run in which each one hangs is hardly longer for their stacks.
static RESERVE: Mutex<Duration> = Mutex::new(FULL_RESERVE);

/// Gives the command line of the process that seems to hang. If `stop` wants a stack and that
/// process has a handler to print one, the others are killed and it is aborted.
pub fn examine_timeout(tree: &ProcessTree, stop: &Stop) -> Option<String> {
    let mut members = tree.members();
    let suspect = members.swap_remove(suspect(&members)?);
    let pid = suspect.pid;
    let command = command_line(suspect);
    if let Some(timeout) = stop.timeout_if_stack_wanted()
        && catches_abort(pid)
    {
        // It may lose its parent, through which the tree knew it.
        tree.add(pid);
        // A shell must not go on to its next command, nor a checker judge half an output.
        for signal in [Signal::STOP, Signal::KILL] {
            members
                .iter()
                .for_each(|it| _ = kill_process(it.pid, signal));
        }
        abort(pid, timeout, || stop.timeout_if_stack_wanted().is_some());
    }
    Some(command)
}

/// One that is computing comes first. Otherwise a parent waits for its child, and a pipeline's later
/// commands wait for the first.
fn suspect(members: &[Process]) -> Option<usize> {
    let parents = FxHashMap::from_iter(members.iter().filter_map(|it| Some((it.pid, it.parent?))));
    let have_children = FxHashSet::from_iter(parents.values());
    (0..members.len()).min_by_key(|&index| {
        let pid = members[index].pid;
        let is_computing = status(pid, "State").is_some_and(|state| state.starts_with('R'));
        // Numbers rise, so the first command's descendants sort before the second command.
        let ancestors = successors(Some(&pid), |pid| parents.get(pid)).take(DEEPEST_ANCESTOR);
        let ancestors = ancestors.filter(|pid| parents.contains_key(pid));
        let mut lineage = Vec::from_iter(ancestors.map(|pid| pid.as_raw_pid()));
        lineage.reverse();
        (!is_computing, have_children.contains(&pid), lineage)
    })
}

fn abort(pid: Pid, timeout: Duration, is_wanted: impl Fn() -> bool) {
    // A limit of one byte also keeps the kernel from piping the core to a collector.
    let no_core = Rlimit {
        current: Some(1),
        maximum: Some(1),
    };
    let _ = prlimit(Some(pid), Resource::Core, no_core);
    let _ = kill_process(pid, Signal::ABORT);

    let allowed = timeout / SHARE_OF_TIMEOUT + std::mem::take(&mut *RESERVE.lock());
    let began = Instant::now();
    let is_living = || status(pid, "State").is_some_and(|state| !state.starts_with(['Z', 'X']));
    while is_living() && is_wanted() && began.elapsed() < allowed.min(LONGEST_WAIT) {
        thread::sleep(LOOK_EVERY);
    }
    let mut reserve = RESERVE.lock();
    *reserve = FULL_RESERVE.min(*reserve + allowed.saturating_sub(began.elapsed()));
}

fn catches_abort(pid: Pid) -> bool {
    let caught = status(pid, "SigCgt").and_then(|mask| u64::from_str_radix(&mask, 16).ok());
    caught.is_some_and(|mask| mask >> (Signal::ABORT.as_raw() - 1) & 1 == 1)
}

fn status(pid: Pid, field: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let value = (status.lines()).find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    Some(value?.trim().to_owned())
}
