//! A listening socket, and TLS on it with a certificate that can be replaced.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt as _, stream};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig, crypto};
use tonic::transport::server::{Router, TcpIncoming};
use tracing::info;

use super::{Error, read};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(15);
/// Accepting fails at once for as long as the process is out of descriptors.
const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(100);

/// PEM files.
#[derive(Clone)]
pub struct Tls {
    pub certificate_file: PathBuf,
    pub key_file: PathBuf,
    /// Peers must then show a certificate that it signed.
    pub client_authority_file: Option<PathBuf>,
}

/// What new connections get. Open ones keep what they had.
pub(super) type CurrentTls = Arc<Mutex<TlsAcceptor>>;

impl Tls {
    pub(super) fn load(&self) -> Result<TlsAcceptor, Error> {
        let bad =
            |cause: &dyn ToString| Error::Tls(self.certificate_file.clone(), cause.to_string());
        let chain = certificates(&self.certificate_file)?;
        let key = PrivateKeyDer::from_pem_slice(&read(&self.key_file)?).map_err(|_| {
            bad(&format!(
                "{} holds no private key as PEM",
                self.key_file.display()
            ))
        })?;
        // The provider that the gRPC clients use, so that the binary holds only one.
        #[allow(deprecated)]
        let provider = Arc::new(crypto::ring::default_provider());
        let clients = match &self.client_authority_file {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(file) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates(file)?);
                let verifier =
                    WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
                verifier.build().map_err(|error| bad(&error))?
            }
        };
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|it| {
                it.with_client_cert_verifier(clients)
                    .with_single_cert(chain, key)
            })
            .map_err(|error| bad(&error))?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(file)?).collect();
    let none = || {
        Error::File(
            file.to_owned(),
            io::Error::other("it holds no certificate as PEM"),
        )
    };
    found.ok().filter(|it| !it.is_empty()).ok_or_else(none)
}

pub(super) struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
}

impl Listener {
    pub fn bind(address: SocketAddr) -> Result<Listener, Error> {
        let bind = || {
            let socket = TcpListener::bind(address)?;
            socket.set_nonblocking(true)?;
            let address = socket.local_addr()?;
            Ok(Listener { socket, address })
        };
        bind().map_err(|error| Error::Listen(address, error))
    }

    pub async fn serve(self, router: Router, tls: Option<CurrentTls>) -> Result<(), Error> {
        let socket = tokio::net::TcpListener::from_std(self.socket)
            .map_err(|error| Error::Listen(self.address, error))?;
        let incoming = TcpIncoming::from(socket).with_nodelay(Some(true));
        let ended = match tls {
            None => router.serve_with_incoming(incoming).await,
            Some(tls) => serve_tls(router, incoming, tls).await,
        };
        ended.map_err(|error| Error::Stopped(error.to_string()))
    }
}

/// Each handshake has a task of its own, so that a slow peer holds up no other.
async fn serve_tls(
    router: Router,
    mut incoming: TcpIncoming,
    tls: CurrentTls,
) -> Result<(), tonic::transport::Error> {
    let (ready, mut connections) = mpsc::unbounded_channel();
    let accept = async {
        while let Some(accepted) = incoming.next().await {
            let Ok(socket) = accepted else {
                sleep(PAUSE_AFTER_FAULT).await;
                continue;
            };
            let peer = socket.peer_addr().map(|it| it.to_string()).ok();
            let (handshake, ready) = (tls.lock().accept(socket), ready.clone());
            tokio::spawn(async move {
                match timeout(HANDSHAKE_TIMEOUT, handshake).await {
                    Ok(Ok(connection)) => drop(ready.send(Ok::<_, io::Error>(connection))),
                    // A probe that only connects, or a peer that went away, is no news.
                    Ok(Err(cause)) if cause.kind() == ErrorKind::InvalidData => {
                        info!(peer, %cause, "TLS handshake failed");
                    }
                    _ => {}
                }
            });
        }
    };
    let connections = stream::poll_fn(|context| connections.poll_recv(context));
    tokio::select! {
        ended = router.serve_with_incoming(connections) => ended,
        () = accept => Ok(()),
    }
}
