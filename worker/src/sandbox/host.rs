//! The process that runs one root's jobs for its parent, over standard input and output.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Mutex, mpsc};
use std::{process, thread};

use floodlit_proto::grpc::fleet::Identity;
use floodlit_proto::{Attempt, Job, Outcome, lock};
use prost::Message;

use super::platform;
use crate::{Cancel, Executor};

/// Without a job, it cancels the one with this id.
#[derive(Clone, Message)]
pub(crate) struct Request {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(message, tag = "2")]
    pub job: Option<Job>,
    #[prost(message, tag = "3")]
    pub attempt: Option<Attempt>,
}

/// The first is empty, and says that the host is ready.
#[derive(Clone, Message)]
pub(crate) struct Reply {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(message, tag = "2")]
    pub outcome: Option<Outcome>,
}

/// A message after its length, as four big-endian bytes.
pub(crate) fn frame(message: &impl Message) -> Vec<u8> {
    let length = message.encoded_len() as u32;
    [&length.to_be_bytes()[..], &message.encode_to_vec()].concat()
}

/// Enters `root` as the [`Identity`] that comes first, and answers requests. The process must be
/// new and have one thread. It exits, and all that it started with it, when its input ends.
pub fn host(root: &Path, slots: NonZeroUsize) -> io::Error {
    platform::detach();
    let entered = read_frame(&mut io::stdin()).and_then(|it| platform::enter(root, it));
    let Err(error) = entered.and_then(|()| serve(slots.get()));
    error
}

/// As [`host`], with one slot, inside an engine's sandbox.
pub(crate) fn nested_host(root: &Path, identity: Identity) -> io::Error {
    platform::detach();
    let Err(error) = platform::enter_nested(root, identity).and_then(|()| serve(1));
    error
}

fn serve(slots: usize) -> io::Result<std::convert::Infallible> {
    let executor = Executor::new(slots)?;
    let cancels = Mutex::new(HashMap::<u64, Cancel>::new());
    let cancels = || lock(&cancels);
    let (queue, jobs) = mpsc::channel::<(u64, Job, Attempt, Cancel)>();
    let jobs = Mutex::new(jobs);
    let next_job = || jobs.lock().ok()?.recv().ok();
    let run_jobs = || {
        let _exit_on_panic = ExitWhenDropped;
        while let Some((id, job, attempt, cancel)) = next_job() {
            let outcome = Some(executor.run(&job, &attempt, &cancel));
            cancels().remove(&id);
            if reply(&Reply { id, outcome }).is_err() {
                break;
            }
        }
    };
    reply(&Reply::default())?;
    thread::scope(|scope| {
        let _exit_without_joining = ExitWhenDropped;
        for _ in 0..slots {
            scope.spawn(run_jobs);
        }
        loop {
            let Request { id, job, attempt } = read_frame(&mut io::stdin())?;
            if let Some(job) = job {
                let cancel = cancels().entry(id).or_default().clone();
                queue
                    .send((id, job, attempt.unwrap_or_default(), cancel))
                    .ok();
            } else if let Some(cancel) = cancels().get(&id) {
                cancel.cancel();
            }
        }
    })
}

/// The parent would wait for ever on a host that had lost a thread.
struct ExitWhenDropped;

impl Drop for ExitWhenDropped {
    fn drop(&mut self) {
        process::exit(thread::panicking().into());
    }
}

pub(crate) fn read_frame<M: Message + Default>(input: &mut impl Read) -> io::Result<M> {
    let mut length = [0; 4];
    input.read_exact(&mut length)?;
    let mut encoded = vec![0; u32::from_be_bytes(length) as usize];
    input.read_exact(&mut encoded)?;
    Ok(M::decode(&encoded[..])?)
}

fn reply(reply: &Reply) -> io::Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(&frame(reply))?;
    output.flush()
}
