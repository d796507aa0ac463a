//! Running one test's RUN lines side by side, on slots that would otherwise be idle.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use crossbeam::channel::{RecvTimeoutError, unbounded};

use crate::context::Context;
use crate::line_runner::{LineRunner, Tools};
use crate::shell::{Halt, Script, Transcript};

const LOOK_FOR_SLOTS_EVERY: Duration = Duration::from_millis(20);

/// Each thread takes the next line that no other has. The caller must then check that the lines kept
/// apart.
pub fn run_side_by_side(
    context: &Arc<Context>,
    tools: &Arc<Tools>,
    script: &Arc<Script>,
) -> Result<Transcript, Halt> {
    let count = script.line_count();
    let next = Arc::new(AtomicUsize::new(0));
    let (sender, results) = unbounded();
    let run_lines = || {
        let (next, script, sender) = (Arc::clone(&next), Arc::clone(script), sender.clone());
        LineRunner::run(context, tools, move |runner| {
            for index in
                std::iter::repeat_with(|| next.fetch_add(1, SeqCst)).take_while(|i| *i < count)
            {
                let ran = script.run(runner, index..index + 1);
                if !ran.as_ref().is_ok_and(|line| line.status == 0) {
                    next.store(count, SeqCst);
                }
                let _ = sender.send((index, ran));
            }
        })
    };
    thread::scope(|scope| -> io::Result<()> {
        let (alive, first_runner_ended) = unbounded::<()>();
        let start = |held: (Option<_>, Option<_>)| {
            thread::Builder::new().spawn_scoped(scope, move || (run_lines(), drop(held)).0)
        };
        let mut runners = vec![start((Some(alive), None))?];
        loop {
            let waiting = || count.saturating_sub(next.load(SeqCst).max(runners.len()));
            if let Some(slot) = (waiting() > 0)
                .then(|| context.services.slots.try_acquire())
                .flatten()
            {
                context.used.lock().split = true;
                runners.push(start((None, Some(slot)))?);
            } else if first_runner_ended.recv_timeout(LOOK_FOR_SLOTS_EVERY)
                != Err(RecvTimeoutError::Timeout)
            {
                break;
            }
        }
        let panicked = || Err(io::Error::other("a thread of the runner failed"));
        runners
            .into_iter()
            .try_for_each(|runner| runner.join().unwrap_or_else(|_| panicked()))
    })?;

    let mut lines: Vec<_> = results.try_iter().collect();
    lines.sort_by_key(|(index, _)| *index);
    let mut whole = Transcript::default();
    for (_, line) in lines {
        whole.append(line?);
        if whole.status != 0 {
            break;
        }
    }
    Ok(whole)
}
