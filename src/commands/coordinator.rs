//! `floodlit coordinator`: schedules a fleet's tests and stores its files.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use floodlit_coordinator::server::{Options, Server, Tls};
use gethostname::gethostname;
use tracing::{error, info};

use super::service::{self, LogArgs, Stops};
use crate::Failure;

#[derive(clap::Args)]
pub struct Args {
    /// Where to serve gRPC, as IP:PORT. Port 0 picks a free one
    #[arg(long, value_name = "ADDR")]
    listen: SocketAddr,
    /// The folder for blobs, cached results and remembered runs
    #[arg(long, value_name = "DIR")]
    state: PathBuf,
    /// The most that blobs and cached results take, such as 500M or 20G
    #[arg(long, value_name = "SIZE", default_value = "50G", value_parser = service::store_size)]
    max_size: u64,
    /// The most that remembered runs take, beside that
    #[arg(long, value_name = "SIZE", default_value = "1G", value_parser = service::store_size)]
    max_runs_size: u64,
    /// A file of lines 'RIGHTS TOKEN'. The rights are submit, work, read and write, with commas
    #[arg(long, value_name = "FILE")]
    tokens: Option<PathBuf>,
    /// The server's certificate chain, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Require a client certificate signed by this authority
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,
    /// Listen beyond loopback even without TLS or tokens
    #[arg(long)]
    insecure: bool,
    /// Where to serve the dashboard, with the same tokens and TLS
    #[arg(long, value_name = "ADDR")]
    web_listen: Option<SocketAddr>,
    /// The dashboard's address in links [default: from --web-listen and the host's name]
    #[arg(long, value_name = "URL", requires = "web_listen", value_parser = web_url)]
    web_url: Option<String>,
    /// Where to serve Prometheus metrics, as plain HTTP at /metrics
    #[arg(long, value_name = "ADDR")]
    metrics_listen: Option<SocketAddr>,
    /// Give a silent worker's tests to others after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    worker_timeout: u32,
    #[command(flatten)]
    log: LogArgs,
}

fn web_url(text: &str) -> Result<String, &'static str> {
    let rest = (text.strip_prefix("https://")).or_else(|| text.strip_prefix("http://"));
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-._~:/[]%".contains(it);
    match rest.is_some_and(|it| !it.is_empty() && it.chars().all(is_plain)) {
        true => Ok(text.to_owned()),
        false => Err("write https://HOST, with a port or a path if it has one"),
    }
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    args.log.start();
    let tls = args
        .tls_cert
        .zip(args.tls_key)
        .map(|(certificate_file, key_file)| Tls {
            certificate_file,
            key_file,
            client_authority_file: args.tls_client_ca,
        });
    let secure = if tls.is_some() { "s" } else { "" };
    let options = Options {
        listen: args.listen,
        metrics_listen: args.metrics_listen,
        state: args.state,
        state_limit_bytes: args.max_size,
        tls,
        tokens_file: args.tokens,
        insecure: args.insecure,
        worker_timeout: Duration::from_secs(args.worker_timeout.into()),
    };
    let mut server = Server::bind(&options).map_err(Failure::usage)?;
    server.limit_runs(args.max_runs_size);
    let url = |bound: SocketAddr| match (args.web_url, bound.ip().is_unspecified()) {
        (Some(url), _) => url,
        (None, false) => format!("http{secure}://{bound}"),
        (None, true) => format!(
            "http{secure}://{}:{}",
            gethostname().display(),
            bound.port()
        ),
    };
    let dashboard = args.web_listen.map(|it| server.bind_dashboard(it, url));
    let dashboard = dashboard.transpose().map_err(Failure::usage)?;
    service::block_on(async {
        let mut stops = Stops::listen()?;
        let credentials = server.credentials();
        service::on_hangup(move || match &credentials.reload()[..] {
            [] => info!("tokens and certificates reloaded"),
            errors => errors
                .iter()
                .for_each(|error| error!(%error, "not reloaded; the last ones stay")),
        })?;
        writeln!(
            io::stdout(),
            "listening on grpc{secure}://{}",
            server.address()
        )
        .ok();
        if let Some(address) = server.metrics_address() {
            writeln!(io::stdout(), "metrics on http://{address}/metrics").ok();
        }
        if let Some(url) = dashboard {
            writeln!(io::stdout(), "dashboard on {url}").ok();
        }
        tokio::select! {
            ended = server.serve() => ended.map_err(Failure::unfinished)?,
            () = stops.next() => {}
        }
        Ok(ExitCode::SUCCESS)
    })
}
