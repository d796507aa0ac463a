//! Answers an observer's notifications: notes each call for the work that made it, and lets it go on.
//!
//! A signal interrupts a call that waits for its answer, even one such as `stat` that never fails
//! with EINTR otherwise. We are not told, but the kernel numbers a filter's calls consecutively, so
//! a number goes missing. The call is made again unless the signal's handler lacks `SA_RESTART`.

use std::collections::VecDeque;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use floodlit_functions::Request;
use floodlit_inputs::Reason;
use floodlit_shim::OWN_CALL;
use libc::seccomp_notif;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::process::Pid;

use super::caller::note_call;
use super::filter::Filter;
use super::loading::{answer_load, answer_request};
use super::seccomp::{Answer, Listener, Received};
use crate::observe::work::ObservedWork;
use crate::process::linux::group_of;

/// Before Linux 5.19, a timer that is quicker than our answer would restart a call for ever.
const MOST_ANSWERS_TOO_LATE: u32 = 1000;

/// Says which work a call belongs to.
#[derive(Default)]
pub struct CallRouter {
    all: Mutex<Option<Arc<ObservedWork>>>,
    /// These do not keep the work of an attempt that has ended.
    groups: Mutex<FxHashMap<Pid, Weak<ObservedWork>>>,
    failure: OnceLock<String>,
}

impl CallRouter {
    pub fn route_all(&self, work: Option<Arc<ObservedWork>>) {
        *self.all.lock() = work;
    }

    pub fn route_group(&self, group: Pid, work: &Arc<ObservedWork>) {
        let mut groups = self.groups.lock();
        groups.retain(|_, work| work.strong_count() > 0);
        groups.insert(group, Arc::downgrade(work));
    }

    /// Fails if calls have gone unanswered. They failed with ENOSYS then, so no exit status counts.
    pub fn check(&self) -> io::Result<()> {
        (self.failure.get()).map_or(Ok(()), |cause| Err(io::Error::other(cause.clone())))
    }

    fn current_work(&self) -> Vec<Arc<ObservedWork>> {
        let mut current = Vec::from_iter(self.all.lock().clone());
        current.extend(self.groups.lock().values().filter_map(Weak::upgrade));
        current
    }

    /// The work that made the call, or all that may have.
    fn route(&self, call: &seccomp_notif) -> Vec<Arc<ObservedWork>> {
        if let Some(work) = self.all.lock().clone() {
            return vec![work];
        }
        // A caller that has been killed does nothing more.
        let Some(group) = Pid::from_raw(call.pid as i32).and_then(group_of) else {
            return Vec::new();
        };
        let known = self.groups.lock().get(&group).cloned();
        let Some(work) = known else {
            let current = self.current_work();
            for recorder in current.iter().filter_map(|work| work.recorder()) {
                recorder.add_reason(Reason::UntracedProcess);
            }
            return current;
        };
        if let Some(new_group) = group_made_by(call) {
            self.groups.lock().insert(new_group, work.clone());
        }
        Vec::from_iter(work.upgrade())
    }
}

fn group_made_by(call: &seccomp_notif) -> Option<Pid> {
    let [process, group] = match call.data.nr.into() {
        libc::SYS_setsid => [0, 0],
        libc::SYS_setpgid => [0, 1].map(|index| call.data.args[index] as i32),
        _ => return None,
    };
    let process = if process == 0 {
        call.pid as i32
    } else {
        process
    };
    Pid::from_raw(process.max(0)).filter(|_| group == 0 || group == process)
}

/// The numbers of the calls that have been received. Before Linux 5.19 they come in any order.
#[derive(Default)]
struct CallNumbers {
    first: Option<u64>,
    /// How many calls have been made, as far as the highest number shows.
    made: u64,
    accounted_for: u64,
}

impl CallNumbers {
    fn add(&mut self, number: u64) {
        let first = *self.first.get_or_insert(number);
        self.made = self.made.max(number.wrapping_sub(first).saturating_add(1));
        self.accounted_for += 1;
    }

    fn are_any_missing(&self) -> bool {
        self.accounted_for < self.made
    }

    fn forget_missing(&mut self) {
        self.accounted_for = self.made;
    }
}

pub fn supervise(listener: Listener, filter: Filter, router: &CallRouter) {
    listener.wake_on_the_same_cpu();
    let cause = match catch_unwind(AssertUnwindSafe(|| answer_all(&listener, filter, router))) {
        Ok(Ok(())) => return,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the supervisor of system calls failed".to_owned(),
    };
    // The listener is still open here, so the failure is known before any call can fail.
    router.failure.get_or_init(|| cause);
}

fn abort(works: &[Arc<ObservedWork>], cause: &str) {
    works.iter().for_each(|work| work.stop.abort(cause));
}

fn answer_all(listener: &Listener, filter: Filter, router: &CallRouter) -> io::Result<()> {
    let abort_if_interruptible = |works: &[Arc<ObservedWork>]| {
        let handlers_are_known = filter == Filter::Attempt;
        for work in works {
            if !handlers_are_known || work.has_interrupting_handler.load(SeqCst) {
                work.stop
                    .abort("a signal may have interrupted a system call that was being observed");
            }
        }
    };
    let (mut numbers, mut waiting) = (CallNumbers::default(), VecDeque::new());
    let mut answers_too_late = 0;
    loop {
        // A missing call may only be further down the queue, so that is emptied before any answer.
        match listener.receive(numbers.are_any_missing().then_some(Duration::ZERO))? {
            Received::Closed => return Ok(()),
            Received::Call(call) => {
                numbers.add(call.id);
                waiting.push_back(call);
            }
            Received::Nothing => {
                abort_if_interruptible(&router.current_work());
                numbers.forget_missing();
            }
        }
        while !numbers.are_any_missing()
            && let Some(call) = waiting.pop_front()
        {
            let is_ours = i64::from(call.data.nr) == libc::SYS_faccessat
                && call.data.args[0] as i32 == OWN_CALL;
            let request = Request::from_number(call.data.args[2] as u32).filter(|_| is_ours);
            let works = if is_ours && request.is_none() {
                Vec::new()
            } else {
                router.route(&call)
            };
            let noted = works
                .iter()
                .filter(|_| !is_ours)
                .map(|work| note_call(&call, work));
            let load = noted.fold(None, |_, noted| noted.load);
            // An aborted attempt starts no program, since that may be what it was aborted for.
            let executes = [libc::SYS_execve, libc::SYS_execveat].contains(&call.data.nr.into());
            let may_go_on = !executes || works.iter().all(|work| work.stop.check().is_ok());
            if !may_go_on {
                abort(&works, "one of its programs may have been refused");
            }
            let was_waiting = match (&works[..], request, load) {
                _ if !may_go_on => listener.answer(&call, Answer::Refuse)?,
                ([work], Some(request), _) => answer_request(listener, &call, request, work)?,
                ([work], _, Some(load)) => answer_load(listener, &call, &load, work)?,
                _ => listener.answer(&call, Answer::GoOn)?,
            };
            if was_waiting || listener.holds_received_calls {
                answers_too_late = 0;
                continue;
            }
            abort_if_interruptible(&works);
            answers_too_late += 1;
            if answers_too_late > MOST_ANSWERS_TOO_LATE {
                abort(
                    &works,
                    "signals keep interrupting a system call that is being observed",
                );
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_missing_only_until_it_comes() {
        let mut numbers = CallNumbers::default();
        let offsets = [0, 1, 3, 2, 5];
        let missing = offsets.map(|offset| {
            numbers.add((u64::MAX - 1).wrapping_add(offset));
            numbers.are_any_missing()
        });
        assert_eq!(missing, [false, false, true, false, true]);
    }
}
