//! The coordinator as a gRPC server.
//!
//! [`Server::bind`] checks the [`Options`] and opens the state; [`Server::serve`] then answers.
//! `fleet` turns calls into events for the `hub`, which holds the scheduler. `storage` and
//! `byte_stream` are REAPI's cache. `runs` hears how clients' runs go, and the `dashboard` shows it.
//! `access` says who may call what.

mod access;
mod baseline;
mod byte_stream;
mod counters;
mod dashboard;
mod fleet;
mod hub;
mod listener;
mod metrics;
mod runs;
mod storage;
mod tasks;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use floodlit_proto::grpc::MAX_MESSAGE_BYTES;
use floodlit_proto::grpc::fleet::fleet_server::FleetServer;
use floodlit_proto::grpc::fleet::runs_server::RunsServer;
use floodlit_proto::grpc::google::bytestream::byte_stream_server::ByteStreamServer;
use floodlit_proto::grpc::reapi::action_cache_server::ActionCacheServer;
use floodlit_proto::grpc::reapi::capabilities_server::CapabilitiesServer;
use floodlit_proto::grpc::reapi::content_addressable_storage_server::ContentAddressableStorageServer;
use floodlit_store::{Blobs, Records, Runs};
use parking_lot::Mutex;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;

use access::{Gate, Tokens};
use hub::Hub;
pub use listener::Tls;
use listener::{CurrentTls, Listener};
use runs::RunBook;
use storage::Storage;

const TICK: Duration = Duration::from_millis(250);
const RUNS_LIMIT_BYTES: u64 = 1 << 30;

pub struct Options {
    pub listen: SocketAddr,
    pub metrics_listen: Option<SocketAddr>,
    pub state: PathBuf,
    /// A tenth is for action results, and the rest for blobs.
    pub state_limit_bytes: u64,
    pub tls: Option<Tls>,
    /// Without it, anyone may do anything.
    pub tokens_file: Option<PathBuf>,
    /// Listen beyond loopback even without TLS or tokens.
    pub insecure: bool,
    /// A worker that is silent for this long loses its leases.
    pub worker_timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "refusing to listen on {0} without both TLS and tokens: whoever reaches it could run \
         commands on the workers\nhint: give --tls-cert, --tls-key and --tokens, or --insecure"
    )]
    Unprotected(SocketAddr),
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    #[error("cannot use {0}: {1}")]
    File(PathBuf, io::Error),
    #[error(
        "{0}: {1}\nhint: each line is RIGHTS TOKEN, with rights such as submit,work,read,write"
    )]
    Tokens(PathBuf, String),
    #[error("cannot use the certificate {0} and its key: {1}")]
    Tls(PathBuf, String),
    #[error("the server stopped: {0}")]
    Stopped(String),
}

pub struct Server {
    listener: Listener,
    metrics_listener: Option<Listener>,
    web_listener: Option<Listener>,
    credentials: Credentials,
    may_leave_loopback: bool,
    storage: Storage,
    book: RunBook,
    worker_timeout: Duration,
}

/// A server's tokens and certificates, with the files that they come from.
#[derive(Clone)]
pub struct Credentials {
    gate: Gate,
    tokens_file: Option<PathBuf>,
    tls: Option<(Tls, CurrentTls)>,
}

impl Credentials {
    fn load(options: &Options) -> Result<Credentials, Error> {
        let load = |tls: &Tls| Ok((tls.clone(), Arc::new(Mutex::new(tls.load()?))));
        Ok(Credentials {
            gate: Gate::new(
                options
                    .tokens_file
                    .as_deref()
                    .map(read_tokens)
                    .transpose()?,
            ),
            tokens_file: options.tokens_file.clone(),
            tls: options.tls.as_ref().map(load).transpose()?,
        })
    }

    /// Reads the files again, and ends the calls of tokens that are gone. What cannot be read stays
    /// as it was, and is returned.
    pub fn reload(&self) -> Vec<Error> {
        let tokens =
            (self.tokens_file.iter()).map(|it| read_tokens(it).map(|it| self.gate.replace(it)));
        let tls =
            (self.tls.iter()).map(|(files, current)| files.load().map(|it| *current.lock() = it));
        tokens.chain(tls).filter_map(Result::err).collect()
    }
}

impl Server {
    pub fn bind(options: &Options) -> Result<Server, Error> {
        let may_leave_loopback =
            options.tls.is_some() && options.tokens_file.is_some() || options.insecure;
        check_address(options.listen, may_leave_loopback)?;
        let credentials = Credentials::load(options)?;
        let unusable = |error| Error::File(options.state.clone(), error);
        let tenth = options.state_limit_bytes / 10;
        let storage = Storage {
            blobs: Blobs::open(&options.state.join("blobs"), tenth * 9).map_err(unusable)?,
            actions: Arc::new(
                Records::open(&options.state.join("actions"), tenth).map_err(unusable)?,
            ),
            counters: Arc::default(),
        };
        let finished = Runs::open(&options.state).map_err(|it| unusable(io::Error::other(it)))?;
        Ok(Server {
            listener: Listener::bind(options.listen)?,
            metrics_listener: options.metrics_listen.map(Listener::bind).transpose()?,
            web_listener: None,
            credentials,
            may_leave_loopback,
            storage,
            book: RunBook {
                live: Mutex::default(),
                finished,
                limit_bytes: RUNS_LIMIT_BYTES,
                dashboard_url: None,
                arriving: Default::default(),
            },
            worker_timeout: options.worker_timeout,
        })
    }

    /// The dashboard has the same tokens and TLS. `url` is given the address that was bound, and
    /// returns the one that people open.
    pub fn bind_dashboard(
        &mut self,
        address: SocketAddr,
        url: impl FnOnce(SocketAddr) -> String,
    ) -> Result<String, Error> {
        check_address(address, self.may_leave_loopback)?;
        let url = url(self.web_listener.insert(Listener::bind(address)?).address);
        self.book.dashboard_url = Some(url.trim_end_matches('/').to_owned());
        Ok(url)
    }

    /// Remembered runs take at most this, beside the state's own limit.
    pub fn limit_runs(&mut self, bytes: u64) {
        self.book.limit_bytes = bytes;
    }

    pub fn credentials(&self) -> Credentials {
        self.credentials.clone()
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics_listener.as_ref().map(|it| it.address)
    }

    /// Answers until it is dropped. Needs tokio's multi-threaded runtime.
    pub async fn serve(self) -> Result<(), Error> {
        let (storage, book) = (self.storage, Arc::new(self.book));
        let (gate, tls) = (self.credentials.gate, self.credentials.tls.map(|it| it.1));
        let hub = Arc::new(Hub::new(storage.counters.clone()));
        let fleet = fleet::Service {
            hub: hub.clone(),
            blobs: storage.blobs.clone(),
            worker_timeout: self.worker_timeout,
        };
        let (health, health_service) = tonic_health::server::health_reporter();
        health.set_serving::<FleetServer<fleet::Service>>().await;
        macro_rules! guarded {
            ($server:expr) => {
                InterceptedService::new(
                    $server.max_decoding_message_size(MAX_MESSAGE_BYTES),
                    gate.clone(),
                )
            };
        }
        let services = tonic::transport::Server::builder()
            .http2_keepalive_interval(Some(Duration::from_secs(15)))
            .http2_keepalive_timeout(Some(Duration::from_secs(30)))
            .max_concurrent_streams(128)
            .initial_stream_window_size(8 << 20)
            .initial_connection_window_size(32 << 20)
            .add_service(health_service)
            .add_service(guarded!(FleetServer::new(fleet)))
            .add_service(guarded!(RunsServer::new(runs::Service(book.clone()))))
            .add_service(guarded!(CapabilitiesServer::new(storage.clone())))
            .add_service(guarded!(ContentAddressableStorageServer::new(
                storage.clone()
            )))
            .add_service(guarded!(ActionCacheServer::new(storage.clone())))
            .add_service(guarded!(ByteStreamServer::new(storage.clone())));
        let dashboard = dashboard::router(hub.clone(), book, storage.blobs.clone(), gate);
        let metrics = metrics::router(hub.clone(), storage);
        let clock = async {
            loop {
                tokio::time::sleep(TICK).await;
                hub.tick();
            }
        };
        tokio::select! {
            ended = self.listener.serve(services, tls.clone()) => ended,
            ended = serve_http(self.web_listener, dashboard, tls) => ended,
            ended = serve_http(self.metrics_listener, metrics, None) => ended,
            ended = clock => ended,
        }
    }
}

async fn serve_http(
    listener: Option<Listener>,
    pages: axum::Router,
    tls: Option<CurrentTls>,
) -> Result<(), Error> {
    let Some(listener) = listener else {
        return std::future::pending().await;
    };
    let mut server = tonic::transport::Server::builder().accept_http1(true);
    listener
        .serve(server.add_routes(Routes::from(pages)), tls)
        .await
}

fn check_address(address: SocketAddr, may_leave_loopback: bool) -> Result<(), Error> {
    match address.ip().is_loopback() || may_leave_loopback {
        true => Ok(()),
        false => Err(Error::Unprotected(address)),
    }
}

fn read_tokens(file: &Path) -> Result<Tokens, Error> {
    Tokens::parse(&String::from_utf8_lossy(&read(file)?))
        .map_err(|cause| Error::Tokens(file.to_owned(), cause))
}

fn read(file: &Path) -> Result<Vec<u8>, Error> {
    fs::read(file).map_err(|error| Error::File(file.to_owned(), error))
}
