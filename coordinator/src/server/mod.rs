//! The coordinator as a gRPC server.
//!
//! [`Server::bind`] checks the [`Options`] and opens the state; [`Server::serve`] then answers.
//! `fleet` turns calls into events for the `hub`, which holds the scheduler. `storage` and
//! `byte_stream` are REAPI's cache. `access` says who may call what.

mod access;
mod byte_stream;
mod counters;
mod fleet;
mod hub;
mod metrics;
mod storage;
mod tasks;

use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use floodlit_proto::grpc::MAX_MESSAGE_BYTES;
use floodlit_proto::grpc::fleet::fleet_server::FleetServer;
use floodlit_proto::grpc::google::bytestream::byte_stream_server::ByteStreamServer;
use floodlit_proto::grpc::reapi::action_cache_server::ActionCacheServer;
use floodlit_proto::grpc::reapi::capabilities_server::CapabilitiesServer;
use floodlit_proto::grpc::reapi::content_addressable_storage_server::ContentAddressableStorageServer;
use floodlit_store::{Blobs, Records};
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Certificate, Identity, ServerTlsConfig};

use access::Gate;
use hub::Hub;
use storage::Storage;

const TICK: Duration = Duration::from_millis(250);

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

/// PEM files.
pub struct Tls {
    pub certificate_file: PathBuf,
    pub key_file: PathBuf,
    /// Peers must then show a certificate that it signed.
    pub client_authority_file: Option<PathBuf>,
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
    transport: tonic::transport::Server,
    listener: Listener,
    metrics_listener: Option<Listener>,
    gate: Gate,
    storage: Storage,
    worker_timeout: Duration,
}

impl Server {
    pub fn bind(options: &Options) -> Result<Server, Error> {
        let protected = options.tls.is_some() && options.tokens_file.is_some();
        if !(options.listen.ip().is_loopback() || protected || options.insecure) {
            return Err(Error::Unprotected(options.listen));
        }
        let gate = match &options.tokens_file {
            Some(file) => Gate::parse(&String::from_utf8_lossy(&read(file)?))
                .map_err(|cause| Error::Tokens(file.clone(), cause))?,
            None => Gate::open(),
        };
        let mut transport = tonic::transport::Server::builder()
            .http2_keepalive_interval(Some(Duration::from_secs(15)))
            .http2_keepalive_timeout(Some(Duration::from_secs(30)))
            .max_concurrent_streams(128)
            .initial_stream_window_size(8 << 20)
            .initial_connection_window_size(32 << 20);
        if let Some(tls) = &options.tls {
            transport = transport.tls_config(tls.load()?).map_err(|error| {
                let cause = std::error::Error::source(&error).unwrap_or(&error);
                Error::Tls(tls.certificate_file.clone(), cause.to_string())
            })?;
        }
        let unusable = |error| Error::File(options.state.clone(), error);
        let tenth = options.state_limit_bytes / 10;
        let storage = Storage {
            blobs: Blobs::open(&options.state.join("blobs"), tenth * 9).map_err(unusable)?,
            actions: Arc::new(
                Records::open(&options.state.join("actions"), tenth).map_err(unusable)?,
            ),
            counters: Arc::default(),
        };
        Ok(Server {
            transport,
            listener: Listener::bind(options.listen)?,
            metrics_listener: options.metrics_listen.map(Listener::bind).transpose()?,
            gate,
            storage,
            worker_timeout: options.worker_timeout,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics_listener.as_ref().map(|it| it.address)
    }

    /// Answers until it is dropped. Needs tokio's multi-threaded runtime.
    pub async fn serve(mut self) -> Result<(), Error> {
        let (storage, gate) = (self.storage, self.gate);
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
        let services = (self.transport.add_service(health_service))
            .add_service(guarded!(FleetServer::new(fleet)))
            .add_service(guarded!(CapabilitiesServer::new(storage.clone())))
            .add_service(guarded!(ContentAddressableStorageServer::new(
                storage.clone()
            )))
            .add_service(guarded!(ActionCacheServer::new(storage.clone())))
            .add_service(guarded!(ByteStreamServer::new(storage.clone())))
            .serve_with_incoming(self.listener.incoming()?);
        let metrics_incoming = self.metrics_listener.map(Listener::incoming).transpose()?;
        let metrics = async {
            match metrics_incoming {
                Some(incoming) => metrics::serve(incoming, hub.clone(), storage).await,
                None => std::future::pending().await,
            }
        };
        let clock = async {
            loop {
                tokio::time::sleep(TICK).await;
                hub.tick();
            }
        };
        let ended = tokio::select! {
            ended = services => ended,
            ended = metrics => ended,
            ended = clock => ended,
        };
        ended.map_err(|error| Error::Stopped(error.to_string()))
    }
}

impl Tls {
    fn load(&self) -> Result<ServerTlsConfig, Error> {
        let identity = Identity::from_pem(read(&self.certificate_file)?, read(&self.key_file)?);
        let config = ServerTlsConfig::new()
            .identity(identity)
            .timeout(Duration::from_secs(15));
        Ok(match &self.client_authority_file {
            Some(file) => config.client_ca_root(Certificate::from_pem(read(file)?)),
            None => config,
        })
    }
}

fn read(file: &Path) -> Result<Vec<u8>, Error> {
    fs::read(file).map_err(|error| Error::File(file.to_owned(), error))
}

struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

impl Listener {
    fn bind(address: SocketAddr) -> Result<Listener, Error> {
        let bind = || {
            let socket = TcpListener::bind(address)?;
            socket.set_nonblocking(true)?;
            let address = socket.local_addr()?;
            Ok(Listener { socket, address })
        };
        bind().map_err(|error| Error::Listen(address, error))
    }

    fn incoming(self) -> Result<TcpIncoming, Error> {
        let socket = tokio::net::TcpListener::from_std(self.socket)
            .map_err(|error| Error::Listen(self.address, error))?;
        Ok(TcpIncoming::from(socket).with_nodelay(Some(true)))
    }
}
