//! URLs, TLS and the headers that go with every call.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, fs};

use tonic::metadata::{AsciiMetadataKey, AsciiMetadataValue};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity, Uri};
use tonic::{Request, Status};

/// What generated clients are made from. Clones share one socket, which reconnects by itself.
pub type Connection = InterceptedService<Channel, Headers>;

/// A mistake in a URL, a header or a credential's file.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConnectError(String);

/// A bearer token. It does not print.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    pub fn read(file: &Path) -> Result<Token, ConnectError> {
        let token = Token::new(&String::from_utf8_lossy(&read(file)?));
        token.ok_or_else(|| ConnectError(format!("{} holds no token", file.display())))
    }

    /// `None` when the text is blank.
    pub fn new(text: &str) -> Option<Token> {
        let text = text.trim_start_matches('\u{FEFF}').trim();
        (!text.is_empty()).then(|| Token(text.to_owned()))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Token(..)")
    }
}

#[derive(Clone, Default)]
pub struct Credentials {
    /// PEM. Without it, the system's authorities are trusted.
    pub authority_file: Option<PathBuf>,
    /// PEM files of a client certificate and its key.
    pub identity_files: Option<(PathBuf, PathBuf)>,
    pub token: Option<Token>,
    /// Names and values, sent with every call.
    pub headers: Vec<(String, String)>,
}

#[derive(Clone)]
pub struct Headers(Arc<[(AsciiMetadataKey, AsciiMetadataValue)]>);

impl Interceptor for Headers {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        for (name, value) in self.0.iter() {
            request.metadata_mut().append(name.clone(), value.clone());
        }
        Ok(request)
    }
}

/// Where a service is, and how to be let in. It prints as its URL.
#[derive(Clone)]
pub struct Target {
    url: String,
    endpoint: Endpoint,
    headers: Headers,
}

impl Target {
    /// Checks a `grpc://` or `grpcs://` URL and reads the credentials' files.
    pub fn new(url: &str, credentials: &Credentials) -> Result<Target, ConnectError> {
        if url.contains('@') {
            let text = "a service's URL cannot hold a user or a password; use a token";
            return Err(ConnectError(text.to_owned()));
        }
        let malformed = || {
            ConnectError(format!(
                "'{url}' is not a service's URL; write grpc://HOST:PORT, or grpcs://HOST:PORT for TLS"
            ))
        };
        let (scheme, address) = match url.split_once("://") {
            Some(("grpc", address)) => ("http", address),
            Some(("grpcs", address)) => ("https", address),
            _ => return Err(malformed()),
        };
        let uri: Uri = (format!("{scheme}://{address}").parse()).map_err(|_| malformed())?;
        let host = uri.host().unwrap_or_default().to_owned();
        let bad_port = uri.port().is_none() && address.trim_end_matches('/') != host;
        if host.is_empty() || bad_port || uri.path() != "/" || uri.query().is_some() {
            return Err(malformed());
        }
        let mut endpoint = Endpoint::from(uri)
            .connect_timeout(Duration::from_secs(10))
            .tcp_nodelay(true)
            .http2_keep_alive_interval(Duration::from_secs(30))
            .keep_alive_timeout(Duration::from_secs(20))
            .initial_stream_window_size(8 << 20)
            .initial_connection_window_size(32 << 20);
        if scheme == "https" {
            let tls = tls_config(credentials)?.domain_name(host.trim_matches(['[', ']']));
            endpoint = endpoint.tls_config(tls).map_err(|error| {
                ConnectError(format!("cannot set up TLS for {url}: {}", causes(&error)))
            })?;
        } else if credentials.authority_file.is_some() || credentials.identity_files.is_some() {
            let text = format!("certificates were given, but {url} has no TLS; write grpcs://");
            return Err(ConnectError(text));
        }
        Ok(Target {
            url: url.to_owned(),
            endpoint,
            headers: headers(credentials)?,
        })
    }

    /// For a service other than a coordinator. By default a gRPC server hangs up on a client that
    /// pings more often than every five minutes.
    pub fn pinging_seldom(mut self) -> Target {
        self.endpoint = (self.endpoint).http2_keep_alive_interval(Duration::from_secs(330));
        self
    }

    /// As [`describe`], for a first call. A port with TLS answers plain gRPC with an alert and hangs
    /// up, and which of the two is noticed is a matter of chance.
    pub fn describe_first_failure(&self, status: &Status) -> String {
        match self.url.starts_with("grpc:") && status.source().is_some() {
            true => format!(
                "it hung up, or gave no gRPC answer ({}); if the port has TLS, write grpcs://",
                describe(status)
            ),
            false => describe(status),
        }
    }

    /// Opens a socket of its own. Failure is `UNAVAILABLE`.
    pub async fn connect(&self) -> Result<Connection, Status> {
        let connecting = tokio::time::timeout(Duration::from_secs(15), self.endpoint.connect());
        let channel = (connecting.await)
            .map_err(|_| Status::unavailable("no answer in 15 s"))?
            .map_err(|error| Status::unavailable(causes(&error)))?;
        Ok(InterceptedService::new(channel, self.headers.clone()))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.url)
    }
}

/// A failed call, for people to read.
pub fn describe(status: &Status) -> String {
    match status.source() {
        Some(source) => causes(source),
        None if status.message().is_empty() => status.code().description().to_owned(),
        None => status.message().to_owned(),
    }
}

/// The innermost cause: the outer ones say only "transport error".
fn causes(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    let text = error.to_string();
    let explained = EXPLANATIONS.iter().find(|(sign, _)| text.contains(sign));
    explained.map_or(text, |(_, explanation)| (*explanation).to_owned())
}

/// The libraries' words for what commonly goes wrong, with the cause and the way out.
const EXPLANATIONS: [(&str, &str); 4] = [
    (
        "CaUsedAsEndEntity",
        "the certificate is an authority's (CA:TRUE), as `openssl req -x509` makes by default, and \
         cannot serve as a host's; use one that an authority signed, as in the fleet guide",
    ),
    (
        "UnknownIssuer",
        "no trusted authority signed the certificate; name the authority with --tls-ca",
    ),
    (
        "InvalidContentType",
        "the answer is not TLS, most likely because the port has none; write grpc://",
    ),
    (
        "without sending TLS close_notify",
        "the connection was closed",
    ),
];

fn read(file: &Path) -> Result<Vec<u8>, ConnectError> {
    fs::read(file).map_err(|error| ConnectError(format!("cannot read {}: {error}", file.display())))
}

fn tls_config(credentials: &Credentials) -> Result<ClientTlsConfig, ConnectError> {
    let mut tls = match &credentials.authority_file {
        Some(file) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(file)?)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    if let Some((certificate, key)) = &credentials.identity_files {
        tls = tls.identity(Identity::from_pem(read(certificate)?, read(key)?));
    }
    Ok(tls)
}

fn headers(credentials: &Credentials) -> Result<Headers, ConnectError> {
    let bearer = |token: &Token| ("authorization".to_owned(), format!("Bearer {}", token.0));
    let given = credentials.headers.iter().cloned();
    let parse = |(name, value): (String, String)| {
        let key =
            (name.parse()).map_err(|_| ConnectError("a header's name is not valid".into()))?;
        let mut value: AsciiMetadataValue = value.parse().map_err(|_| {
            ConnectError(format!(
                "the {name} header must be one line of printable text"
            ))
        })?;
        value.set_sensitive(true);
        Ok((key, value))
    };
    let all = given.chain(credentials.token.as_ref().map(bearer));
    all.map(parse).collect::<Result<_, _>>().map(Headers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_grpc_urls_are_taken() {
        let is_taken = |url| Target::new(url, &Credentials::default()).is_ok();
        for url in ["grpc://127.0.0.1:1", "grpc://[::1]:1/", "grpc://localhost"] {
            assert!(is_taken(url), "{url}");
        }
        let bad = [
            "localhost:1",
            "http://a:1",
            "grpc://",
            "grpc://a:x",
            "grpc://a:1/b",
        ];
        for url in bad {
            assert!(!is_taken(url), "{url}");
        }
    }

    #[test]
    fn errors_keep_secrets() {
        let credentials = Credentials {
            token: Token::new("secret\nsecret"),
            ..Credentials::default()
        };
        for url in ["grpc://localhost:1", "grpc://me:secret@localhost:1"] {
            let error = Target::new(url, &credentials).err().unwrap();
            assert!(!error.to_string().contains("secret"));
        }
    }
}
