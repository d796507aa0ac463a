//! The process that runs one root's jobs for its parent, over standard input and output.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::{process, thread};

use floodlit_proto::grpc::fleet::Identity;
use floodlit_store::Files;
use parking_lot::Mutex;
use tokio_util::bytes::BytesMut;

use super::messages::{HashedFile, JobRequest, JobResponse, frame, read_from_stdin};
use super::platform;
use crate::{Cancel, Executor};

/// Enters `root` as the [`Identity`] that comes first, and answers requests. The process must be
/// new and have one thread. It exits, and all that it started with it, when its input ends.
/// If `root` is `/`, the container is the sandbox, and the process keeps its user.
pub fn serve(root: &Path, slots: NonZeroUsize) -> io::Error {
    let Err(error) = enter_and_serve(root, platform::enter, slots.get());
    error
}

/// As [`serve`], with one slot, inside an engine's sandbox.
pub(crate) fn serve_nested(root: &Path) -> io::Error {
    let Err(error) = enter_and_serve(root, platform::enter_nested, 1);
    error
}

fn enter_and_serve(
    root: &Path,
    enter: fn(&Path, Identity) -> io::Result<()>,
    slots: usize,
) -> io::Result<Infallible> {
    platform::detach();
    let mut unread = BytesMut::new();
    let identity = read_from_stdin(&mut unread)?;
    match root == Path::new("/") {
        true => platform::enter_container(identity)?,
        false => enter(root, identity)?,
    }
    let files = Arc::new(Files::default());
    let executor = Executor::with_files(slots, files.clone())?;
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
        while let Ok(JobRequest {
            id,
            job,
            attempt,
            hashed,
        }) = read_from_stdin(&mut unread)
        {
            files.remember(hashed.into_iter().filter_map(HashedFile::into_known));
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
