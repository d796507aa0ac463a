//! Starts and ends the Python process, and carries its lines.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use floodlit_proto::text;
use serde_json::{Value, json};

use super::messages::Message;

const BOOT: &str = include_str!("../../python/boot.py");
const FIRST_STATEMENT: &str = "import sys;exec(sys.stdin.buffer.read(int(sys.argv[1])))";
/// For the pool's processes to be killed, and for configs' exit handlers.
const TIME_TO_LEAVE: Duration = Duration::from_secs(10);

macro_rules! modules {
    ($($name:literal),*) => {
        [$((
            concat!("floodlit_host.", $name),
            include_str!(concat!("../../python/floodlit_host/", $name, ".py")),
        )),*]
    };
}

fn sources() -> BTreeMap<&'static str, &'static str> {
    let mut sources = BTreeMap::from(modules![
        "catalog",
        "changes",
        "channel",
        "fingerprint",
        "launcher",
        "loading",
        "main",
        "observed",
        "package",
        "pool",
        "processes",
        "requests",
        "runner",
        "settings",
        "statements",
        "time_limit",
        "tracing",
        "traits",
        "tuning",
        "watch"
    ]);
    sources.insert(
        "floodlit_host",
        include_str!("../../python/floodlit_host/__init__.py"),
    );
    sources.insert("boot", BOOT);
    sources
}

type Writer = Box<dyn Write + Send>;
type Reader = Box<dyn Read + Send>;

/// The Python process leaves when this is dropped, and also when our process dies.
pub struct PythonProcess {
    child: Child,
    requests: Writer,
}

pub struct Messages(BufReader<Reader>);

/// One socket carries both directions, so the Python process's output can be ours.
#[cfg(unix)]
fn spawn(mut command: Command) -> io::Result<(Child, Writer, Reader)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    let reader = ours.try_clone()?;
    let child = command
        .stdin(Stdio::from(std::os::fd::OwnedFd::from(theirs)))
        .spawn()?;
    Ok((child, Box::new(ours), Box::new(reader)))
}

/// The Python process takes both pipes for itself, and sends what configs print to standard error.
#[cfg(not(unix))]
fn spawn(mut command: Command) -> io::Result<(Child, Writer, Reader)> {
    let (their_input, writer) = io::pipe()?;
    let (reader, their_output) = io::pipe()?;
    let child = command
        .stdin(Stdio::from(their_input))
        .stdout(their_output)
        .spawn()?;
    Ok((child, Box::new(writer), Box::new(reader)))
}

pub fn start(python: &Path, options: &Value) -> io::Result<(PythonProcess, Messages)> {
    let mut command = Command::new(python);
    command.args(["-c", FIRST_STATEMENT, &BOOT.len().to_string()]);
    let (child, requests, reader) = spawn(command)?;
    let mut process = PythonProcess { child, requests };
    // If the program has already gone, the reader finds that out, with its exit status.
    let _ = process.requests.write_all(BOOT.as_bytes());
    let _ = process.send(&json!({ "sources": sources(), "options": options }));
    Ok((process, Messages(BufReader::new(reader))))
}

impl PythonProcess {
    pub fn send(&mut self, request: &Value) -> io::Result<()> {
        self.requests
            .write_all(&text::to_bytes(&format!("{request}\n")))
    }

    pub fn end(&mut self) -> Option<ExitStatus> {
        let _ = self.requests.write_all(b"\n");
        let start = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) {
            if start.elapsed() > TIME_TO_LEAVE {
                let _ = self.child.kill();
                break;
            }
            std::thread::sleep(start.elapsed() / 8 + Duration::from_micros(200));
        }
        self.child.wait().ok()
    }
}

impl Drop for PythonProcess {
    fn drop(&mut self) {
        self.end();
    }
}

impl Messages {
    /// `None` once the Python process has gone.
    pub fn next(&mut self) -> serde_json::Result<Option<Message>> {
        let mut line = Vec::new();
        if self.0.read_until(b'\n', &mut line).is_err() || !line.ends_with(b"\n") {
            return Ok(None);
        }
        serde_json::from_str(&text::from_bytes(&line)).map(Some)
    }
}
