//! The process that runs one root's jobs for its parent, over standard input and output.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::{process, thread};

use floodlit_proto::grpc::fleet::Identity;
use parking_lot::Mutex;
use tokio_util::bytes::BytesMut;

use super::messages::{JobRequest, JobResponse, frame, read_from_stdin};
use super::platform;
use crate::{Cancel, Executor};

/// Enters `root` as the [`Identity`] that comes first, and answers requests. The process must be
/// new and have one thread. It exits, and all that it started with it, when its input ends.
pub fn serve(root: &Path, slots: NonZeroUsize) -> io::Error {
    let Err(error) = enter_and_serve(|identity| platform::enter(root, identity), slots.get());
    error
}

/// As [`serve`], with one slot, inside an engine's sandbox.
pub(crate) fn serve_nested(root: &Path) -> io::Error {
    let Err(error) = enter_and_serve(|identity| platform::enter_nested(root, identity), 1);
    error
}

fn enter_and_serve(
    enter: impl FnOnce(Identity) -> io::Result<()>,
    slots: usize,
) -> io::Result<Infallible> {
    platform::detach();
    let mut unread = BytesMut::new();
    enter(read_from_stdin(&mut unread)?)?;
    let executor = Executor::new(slots)?;
    let cancels = Mutex::new(HashMap::<u64, Cancel>::new());
    // The parent would wait for ever for a job whose thread was lost, so the process ends then.
    let run = |id, job, attempt, cancel| {
        let outcome = catch_unwind(AssertUnwindSafe(|| executor.run(&job, &attempt, &cancel))).ok();
        cancels.lock().remove(&id);
        if outcome.is_none() || respond(&JobResponse { id, outcome }).is_err() {
            process::exit(1);
        }
    };
    respond(&JobResponse::default())?;
    thread::scope(|scope| {
        while let Ok(JobRequest { id, job, attempt }) = read_from_stdin(&mut unread) {
            if let Some(job) = job {
                let cancel = cancels.lock().entry(id).or_default().clone();
                let work = move || run(id, job, attempt.unwrap_or_default(), cancel);
                if thread::Builder::new().spawn_scoped(scope, work).is_err() {
                    process::exit(1);
                }
            } else if let Some(cancel) = cancels.lock().get(&id) {
                cancel.cancel();
            }
        }
        process::exit(0)
    })
}

fn respond(response: &JobResponse) -> io::Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(&frame(response)?)?;
    output.flush()
}
