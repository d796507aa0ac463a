//! Running a batch of jobs as one action of an outside engine.
//!
//! [`run`] lays the batch's files out in a temporary folder, and starts floodlit again to make that
//! its root. [`floodlit_proto::grpc::batch`] has the format.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use floodlit_proto::grpc::fleet::{Identity, Task, TaskResult};
use floodlit_proto::grpc::{SharedSet, SharedSets};
use floodlit_proto::{Digest, InputSet, Outcome};
use prost::Message;

pub use crate::compat::batch::*;
use crate::sandbox::{self, Reply, Request, Root, frame, read_frame};

/// However slow the machine, tests get this many times as long as it took to lay out their files.
const WORK_PER_SETUP: u32 = 10;
/// Warm start distrusts a file that changed within this tick of the clock.
const TICK: Duration = Duration::from_millis(20);

/// Runs the batch in the current folder.
pub fn run() -> Result<(), (Step, io::Error)> {
    let began = Instant::now();
    let during = |step| move |error| (step, error);
    let entering = during(match Identity::of_this_process().user_id {
        0 => Step::EnteringAsRoot,
        _ => Step::Entering,
    });
    let mut batch = read_batch().map_err(during(Step::LayingOut))?;
    let folder = tempfile::Builder::new().prefix("floodlit-").tempdir();
    let folder = folder.map_err(during(Step::Entering))?;
    let root = Root::create(&folder.path().join("run")).map_err(during(Step::Entering))?;
    let mut host = Host::start(&batch.command, &root).map_err(entering)?;
    lay_out(&root, &batch.inputs.take().unwrap_or_default()).map_err(during(Step::LayingOut))?;
    batch.seconds = (batch.seconds).max((began.elapsed() * WORK_PER_SETUP).as_secs_f64());
    thread::sleep(TICK);
    run_tasks(batch, &root, &mut host).map_err(during(Step::Testing))
}

/// The process that [`run`] starts. It returns only if it cannot enter `root`.
pub fn host(root: &Path) -> io::Error {
    match read_batch() {
        Ok(batch) => sandbox::nested_host(root, batch.identity.unwrap_or_default()),
        Err(error) => error,
    }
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
    let lacking = root.lay_out(inputs, fill).map_err(io::Error::other)?;
    match lacking.first() {
        Some(blob) => Err(io::Error::other(format!("{} is cut short", blob.hash))),
        None => root.check_room(),
    }
}

fn run_tasks(batch: Batch, root: &Root, host: &mut Host) -> io::Result<()> {
    let mut results = File::create(RESULTS_FILE)?;
    let (began, mut sent) = (Instant::now(), SharedSets::default());
    for task in batch.tasks {
        let mut outcome = host.run(task)?;
        root.check_room()?;
        // The tool may have removed what filled it.
        if outcome.output.contains("No space left on device") {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let shared = SharedSet::take_from(&mut outcome);
        let mut result = TaskResult {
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

/// It says why it failed on our stderr.
struct Host(Child);

impl Host {
    fn start(command: &[String], root: &Root) -> io::Result<Host> {
        let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidData)?;
        let child = Command::new(program)
            .args(arguments)
            .arg(root.path())
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut host = Host(child);
        host.reply()?;
        Ok(host)
    }

    fn run(&mut self, task: Task) -> io::Result<Outcome> {
        let request = Request {
            id: task.id,
            job: task.job,
            attempt: task.attempt,
        };
        let input = self.0.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        input.write_all(&frame(&request))?;
        Ok(self.reply()?.outcome.unwrap_or_default())
    }

    fn reply(&mut self) -> io::Result<Reply> {
        let output = self.0.stdout.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        read_frame(output).map_err(|_| io::Error::other("the tests' sandbox ended"))
    }
}

impl Drop for Host {
    /// Waiting closes its input, which ends it.
    fn drop(&mut self) {
        self.0.wait().ok();
    }
}
