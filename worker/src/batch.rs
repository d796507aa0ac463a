//! Running a batch of jobs as one action of an outside engine.
//!
//! [`run`] lays the batch's files out in a temporary folder, and starts floodlit again to make that
//! its root. [`floodlit_proto::grpc::batch`] has the format.

use std::ffi::OsString;
use std::fs::{self, File};
use std::future::pending;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use floodlit_proto::grpc::fleet::{Identity, TaskResult};
use floodlit_proto::grpc::{SharedSet, SharedSets};
use floodlit_proto::{Digest, InputSet};
use prost::Message;

pub use crate::compat::batch::*;
use crate::sandbox::{self, Container, Root, Sandbox};

/// However slow the machine, tests get this many times as long as it took to lay out their files.
const WORK_PER_SETUP: u32 = 10;
/// Warm start distrusts a file that changed within this tick of the clock.
const TICK: Duration = Duration::from_millis(20);

/// Runs the batch in the current folder.
pub fn run() -> Result<(), (Step, io::Error)> {
    run_in(None)
}

/// As [`run`], with the action's container as the sandbox. Actions that share one take turns.
/// A missing file may be added anywhere, since no one can name the writable folders of an engine.
pub fn run_in_container() -> Result<(), (Step, io::Error)> {
    let container = Container::open(&["/".into()], true);
    let container = container.map_err(|error| (Step::Entering, error))?;
    run_in(Some(&container))
}

fn run_in(container: Option<&Arc<Container>>) -> Result<(), (Step, io::Error)> {
    let began = Instant::now();
    let during = |step| move |error| (step, error);
    let entering = during(match Identity::of_this_process().user_id {
        0 if container.is_none() => Step::EnteringAsRoot,
        _ => Step::Entering,
    });
    let mut batch = read_batch().map_err(during(Step::LayingOut))?;
    let folder = tempfile::Builder::new().prefix("floodlit-").tempdir();
    let folder = folder.map_err(during(Step::Entering))?;
    let root = Root::create_in(&folder.path().join("run"), container);
    let root = root.map_err(during(Step::Entering))?;
    let mut command: Vec<_> = batch.command.iter().map(OsString::from).collect();
    command.push(root.path().into());
    let sandbox = Sandbox::new(root, command, batch.identity.unwrap_or_default());
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let runtime = runtime.map_err(during(Step::Entering))?;
    let ended = runtime.block_on(async {
        sandbox.start().await.map_err(entering)?;
        let inputs = batch.inputs.take().unwrap_or_default();
        lay_out(&sandbox.root, &inputs).map_err(during(Step::LayingOut))?;
        batch.seconds = (batch.seconds).max((began.elapsed() * WORK_PER_SETUP).as_secs_f64());
        tokio::time::sleep(TICK).await;
        run_tasks(batch, &sandbox)
            .await
            .map_err(during(Step::Testing))
    });
    runtime.block_on(sandbox.stop());
    ended
}

/// The process that [`run`] starts. It returns only if it cannot enter `root`.
pub fn serve(root: &Path) -> io::Error {
    sandbox::serve_nested(root)
}

fn read_batch() -> io::Result<Batch> {
    Ok(Batch::decode(&fs::read(BATCH_FILE)?[..])?)
}

/// Copies, since a test may write to a file that the engine has linked from its store.
fn lay_out(root: &Root, inputs: &InputSet) -> io::Result<()> {
    let fill = |digest: &Digest, file: &mut File| {
        let folder = Path::new(BLOBS_FOLDER).join(&digest.hash[..1]);
        let copied = io::copy(&mut File::open(folder.join(&digest.hash))?, file)?;
        Ok(copied == digest.size_bytes as u64)
    };
    // This process has the container to itself, so no other run is in the way.
    root.claim(inputs)?;
    let lacking = root.lay_out(inputs, fill).map_err(io::Error::other)?;
    match lacking.first() {
        Some(blob) => Err(io::Error::other(format!("{} is cut short", blob.hash))),
        None => root.check_room(),
    }
}

async fn run_tasks(batch: Batch, sandbox: &Sandbox) -> io::Result<()> {
    let mut results = File::create(RESULTS_FILE)?;
    let (began, mut sent) = (Instant::now(), SharedSets::default());
    for task in batch.tasks {
        let (job, attempt) = (
            task.job.unwrap_or_default(),
            task.attempt.unwrap_or_default(),
        );
        sandbox.root.claim_folders(&job)?;
        // No input arrives after the first task, so none is disturbed.
        let ran = sandbox.run(task.id, job, attempt, pending::<()>()).await;
        let (mut outcome, _) = ran.map_err(io::Error::other)?;
        let shared = SharedSet::take_from(&mut outcome);
        let mut result = TaskResult {
            id: task.id,
            outcome: Some(outcome),
            ..TaskResult::default()
        };
        shared.inspect(|set| sent.attach(&mut result, set));
        results.write_all(&result.encode_length_delimited_to_vec())?;
        if began.elapsed().as_secs_f64() > batch.seconds {
            break;
        }
    }
    Ok(())
}
