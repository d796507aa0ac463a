//! What the fleet's commands share: logs, signals and a runtime.

use std::io;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::Failure;

#[derive(clap::Args)]
pub struct LogArgs {
    /// What to log to stderr: error, warn, info, or debug for a line about each test
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log: Level,
}

impl LogArgs {
    pub fn start(&self) {
        start_logging(self.log);
    }
}

pub fn start_logging(level: Level) {
    // Only ours: the libraries' debug logs show headers.
    let ours = Targets::new().with_target("floodlit", level);
    let format = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false);
    tracing_subscriber::registry()
        .with(format)
        .with(ours)
        .init();
}

pub fn store_size(text: &str) -> Result<u64, String> {
    match floodlit_config::parse_size(text)? {
        ..0x10_0000 => Err("write a size of at least 1MiB, such as 20GiB".into()),
        bytes => Ok(bytes),
    }
}

pub fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime = tokio::runtime::Runtime::new().map_err(Failure::unfinished)?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

/// Requests to stop: Ctrl-C, and SIGTERM.
pub struct Stops {
    #[cfg(unix)]
    signals: [tokio::signal::unix::Signal; 2],
}

#[cfg(unix)]
impl Stops {
    pub fn listen() -> Result<Stops, Failure> {
        use tokio::signal::unix::{SignalKind, signal};
        let listen = |kind| signal(kind).map_err(Failure::unfinished);
        let signals = [
            listen(SignalKind::interrupt())?,
            listen(SignalKind::terminate())?,
        ];
        Ok(Stops { signals })
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.signals;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(not(unix))]
impl Stops {
    pub fn listen() -> Result<Stops, Failure> {
        Ok(Stops {})
    }

    pub async fn next(&mut self) {
        if tokio::signal::ctrl_c().await.is_err() {
            std::future::pending().await
        }
    }
}

/// Calls `reload` on each SIGHUP, for as long as the runtime lives.
#[cfg(unix)]
pub fn on_hangup(reload: impl Fn() + Send + 'static) -> Result<(), Failure> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut hangups = signal(SignalKind::hangup()).map_err(Failure::unfinished)?;
    tokio::spawn(async move {
        while hangups.recv().await.is_some() {
            reload();
        }
    });
    Ok(())
}

#[cfg(not(unix))]
pub fn on_hangup(_reload: impl Fn()) -> Result<(), Failure> {
    Ok(())
}
