//! `floodlit worker`: runs a coordinator's tests.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, thread};

use floodlit_proto::grpc::Target;
use floodlit_worker::fleet::{Options, Worker};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::service::{self, LogArgs, Stops};
use crate::Failure;
use crate::flags::{CredentialFlags, Isolation, property};

#[derive(clap::Args)]
pub struct Args {
    /// grpc://HOST:PORT, or grpcs://HOST:PORT for TLS
    #[arg(long, value_name = "URL")]
    coordinator: String,
    #[command(flatten)]
    credentials: CredentialFlags,
    /// The folder for blobs and for the files of runs
    #[arg(long, value_name = "DIR")]
    work_dir: PathBuf,
    /// Tests to run at once [default: the number of CPUs]
    #[arg(short = 'j', long, value_name = "N")]
    workers: Option<NonZeroUsize>,
    /// Unique in the fleet [default: the host's name and the process's id]
    #[arg(long)]
    name: Option<String>,
    /// A property that runs may ask for, beside os and arch
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_property)]
    platform: Vec<(String, String)>,
    /// The most that is kept of blobs, such as 500M or 20G
    #[arg(long, value_name = "SIZE", default_value = "20G", value_parser = service::store_size)]
    max_size: u64,
    /// What keeps tests from this machine and from each other
    #[arg(long, value_name = "KIND", default_value = "namespaces")]
    isolation: Isolation,
    /// With --isolation container, a folder of the image in which clients' files may be put too
    #[arg(long, value_name = "DIR")]
    writable: Vec<PathBuf>,
    /// Where to answer any HTTP request with 200 while connected, and otherwise with 503
    #[arg(long, value_name = "ADDR")]
    health_listen: Option<SocketAddr>,
    #[command(flatten)]
    log: LogArgs,
}

fn parse_property(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = property(text)?;
    match &*name {
        "os" | "arch" => Err("os and arch are set by the worker"),
        _ => Ok((name, value)),
    }
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    args.log.start();
    let is_container = args.isolation == Isolation::Container;
    if is_container && !cfg!(target_os = "linux") {
        return Err(Failure::usage("--isolation container needs Linux"));
    } else if !is_container && !args.writable.is_empty() {
        return Err(Failure::usage("--writable needs --isolation container"));
    } else if is_container && args.credentials.has_token_file() {
        tracing::warn!(
            "tests in this container can read --token-file; give FLOODLIT_TOKEN instead"
        );
    }
    let default_name = || {
        format!(
            "{}-{}",
            gethostname::gethostname().display(),
            std::process::id()
        )
    };
    let cpus = || thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
    // This stays the same program when an upgrade replaces the file.
    let program = match cfg!(target_os = "linux") {
        true => PathBuf::from("/proc/self/exe"),
        false => env::current_exe().map_err(Failure::unfinished)?,
    };
    let options = Options {
        coordinator: Target::new(&args.coordinator, &args.credentials.load()?)
            .map_err(Failure::usage)?,
        name: args.name.unwrap_or_else(default_name),
        platform: args.platform.into_iter().collect(),
        slots: args.workers.unwrap_or_else(cpus),
        work_dir: args.work_dir,
        blobs_limit_bytes: args.max_size,
        host_command: (program, vec!["sandbox-host".into()]),
    };
    service::block_on(async {
        let mut stops = Stops::listen()?;
        let worker = match is_container {
            true => Worker::in_container(options, &args.writable).await,
            false => Worker::new(options).await,
        };
        let worker = worker.map_err(Failure::usage)?;
        if let Some(address) = args.health_listen {
            let listener = TcpListener::bind(address).await;
            let listener = listener
                .map_err(|it| Failure::usage(format!("cannot listen on {address}: {it}")))?;
            tracing::info!(address = %listener.local_addr().unwrap_or(address), "answering probes");
            tokio::spawn(answer_probes(listener, worker.has_joined()));
        }
        let (drain, draining) = watch::channel(false);
        let interrupted = async {
            stops.next().await;
            drain.send_replace(true);
            stops.next().await;
        };
        tokio::select! {
            ended = worker.serve(draining) => ended.map(|()| ExitCode::SUCCESS).map_err(Failure::usage),
            () = interrupted => Err(Failure::unfinished("stopped before its tests had ended")),
        }
    })
}

/// A probe that ran a command in the container would show the token to the tests.
async fn answer_probes(listener: TcpListener, has_joined: watch::Receiver<bool>) {
    loop {
        let Ok((mut socket, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let status = if *has_joined.borrow() {
            "200 OK"
        } else {
            "503 Service Unavailable"
        };
        let answer = format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
        tokio::spawn(timeout(Duration::from_secs(10), async move {
            // Closing with the request unread would reset the connection.
            let _request_bytes = socket.read(&mut [0; 4096]).await?;
            socket.write_all(answer.as_bytes()).await
        }));
    }
}

/// Of the process that a worker starts for each run.
#[derive(clap::Args)]
pub struct HostArgs {
    root: PathBuf,
    slots: NonZeroUsize,
}

pub fn host(args: HostArgs) -> ExitCode {
    let error = floodlit_worker::sandbox::serve(&args.root, args.slots);
    // The worker puts this into a message of its own.
    writeln!(io::stderr(), "{error}").ok();
    ExitCode::FAILURE
}
