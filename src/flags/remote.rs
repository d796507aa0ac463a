//! Flags for the services that a run uses, and for being let in to them.

use std::path::PathBuf;
use std::time::Duration;

use floodlit_client::Selection;
use floodlit_client::remote::{Modes, Options, Service};
use floodlit_config::{Config, Fleet};
use floodlit_proto::grpc::{Credentials, Target, Token};
use tracing::Level;

use crate::failure::say;
use crate::{Failure, token};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Isolation {
    Namespaces,
    Container,
}

#[derive(clap::Args)]
pub struct RemoteFlags {
    /// Run tests on this coordinator's workers: grpc://HOST:PORT, or grpcs://HOST:PORT for TLS
    #[arg(long, value_name = "URL")]
    coordinator: Option<String>,

    /// Run tests on this REAPI engine
    #[arg(long, value_name = "URL")]
    remote_executor: Option<String>,

    /// About how long each of the engine's actions runs tests
    #[arg(long, value_name = "SECONDS", default_value_t = 10.0, value_parser = batch_seconds)]
    remote_batch: f64,

    /// Share passes through this REAPI cache [default: the coordinator's or the engine's]
    #[arg(long, value_name = "URL")]
    remote_cache: Option<String>,

    /// Store nothing in the shared cache
    #[arg(long)]
    remote_read_only: bool,

    /// The REAPI instance to use
    #[arg(long, value_name = "NAME")]
    remote_instance: Option<String>,

    /// Send this header to REAPI services other than the coordinator
    #[arg(long, value_name = "NAME=VALUE")]
    remote_header: Vec<String>,

    /// Run tests only on machines with this property
    #[arg(long, value_name = "NAME=VALUE", value_parser = property)]
    remote_platform: Vec<(String, String)>,

    /// How long to wait for a service to come back, or for a worker to join
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    remote_patience: u32,

    /// Run tests here if the coordinator or the engine is down
    #[arg(long)]
    remote_fallback: bool,

    /// What keeps the tests of an engine's action from its machine
    #[arg(long, value_name = "KIND", default_value = "namespaces")]
    remote_isolation: Isolation,

    /// What to log to stderr: debug says why a test was sent again, or ran here
    #[arg(long, value_name = "LEVEL")]
    pub remote_log: Option<Level>,

    #[command(flatten)]
    credentials: CredentialFlags,
}

impl RemoteFlags {
    fn named_urls(&self) -> impl Iterator<Item = &String> {
        let flags = [&self.coordinator, &self.remote_executor, &self.remote_cache];
        flags.into_iter().flatten().filter(|url| !url.is_empty())
    }

    pub fn modes(&self) -> Modes {
        Modes {
            falls_back: self.remote_fallback,
            uses_container: self.remote_isolation == Isolation::Container,
        }
    }

    /// `None` if no service is named. A flag overrides `[fleet]`, even when it is empty.
    pub fn options(&self, selection: &Selection) -> Result<Option<Options>, Failure> {
        let setting = |flag: &Option<String>, key: fn(&Fleet) -> &Option<String>| {
            let configured = || {
                selection
                    .rules()
                    .iter()
                    .find_map(|it| key(&it.config.fleet).clone())
            };
            flag.clone().or_else(configured).filter(|it| !it.is_empty())
        };
        let mut coordinator = setting(&self.coordinator, |it| &it.coordinator);
        let mut executor = setting(&self.remote_executor, |it| &it.remote_executor);
        if coordinator.is_some() && executor.is_some() {
            match (&self.coordinator, &self.remote_executor) {
                (Some(_), None) => executor = None,
                (None, Some(_)) => coordinator = None,
                _ => {
                    let text = "both a coordinator and a remote executor are named; choose one";
                    return Err(Failure::usage(text));
                }
            }
        }
        let cache = setting(&self.remote_cache, |it| &it.remote_cache);
        let urls: Vec<&String> = [&coordinator, &executor, &cache]
            .into_iter()
            .flatten()
            .collect();
        if urls.is_empty() {
            return Ok(None);
        }

        let (credentials, headers) = (self.credentials.load()?, self.headers()?);
        let named = Vec::from_iter(self.named_urls());
        let has_tls = |url: &String| url.starts_with("grpcs:");
        let target = |url: &String| {
            let mut credentials = credentials.clone();
            if named.is_empty() {
                let configs = selection.rules().iter().map(|it| &it.config);
                configs.for_each(|it| trust_configured_authority(&mut credentials, it, url));
            }
            if coordinator.as_ref() != Some(url) {
                credentials.headers.clone_from(&headers);
                // A coordinator's token is not for other services to see.
                credentials.token.take_if(|_| coordinator.is_some());
            }
            if !has_tls(url) && urls.iter().any(|url| has_tls(url)) {
                (credentials.authority_file, credentials.identity_files) = (None, None);
                credentials
                    .token
                    .take_if(|_| coordinator.is_none() && executor.as_ref() != Some(url));
            }
            // Whoever can edit floodlit.toml must not get what was given for another service.
            if !named.is_empty() && !named.contains(&url) {
                withhold_secrets(&mut credentials, url);
            }
            let target = Target::new(url, &credentials).map_err(Failure::usage)?;
            Ok::<_, Failure>(match coordinator.as_ref() == Some(url) {
                true => target,
                false => target.pinging_seldom(),
            })
        };
        let runs_tests = coordinator.as_ref().or(executor.as_ref());
        let service = |target| match executor {
            Some(_) => Service::Engine {
                target,
                batch_seconds: self.remote_batch,
            },
            None => Service::Coordinator(target),
        };
        let service_target = runs_tests.map(target).transpose()?;
        let cache_target = cache.as_ref().map(target).transpose()?;
        Ok(Some(Options {
            cache: cache_target.or_else(|| service_target.clone()),
            service: service_target.map(service),
            read_only: self.remote_read_only,
            instance: setting(&self.remote_instance, |it| &it.remote_instance).unwrap_or_default(),
            platform: self.remote_platform.iter().cloned().collect(),
            patience: Duration::from_secs(self.remote_patience.into()),
        }))
    }

    /// Not left to clap, whose errors quote the value.
    fn headers(&self) -> Result<Vec<(String, String)>, Failure> {
        let headers = self.remote_header.iter().map(|text| property(text));
        let headers: Result<_, _> = headers.collect();
        headers.map_err(|cause| Failure::usage(format!("argument --remote-header: {cause}")))
    }
}

/// Only for an address that the file gave. Otherwise a checkout could vouch for a false service, and
/// so get the token that was given for the real one.
pub fn trust_configured_authority(credentials: &mut Credentials, config: &Config, url: &str) {
    if credentials.authority_file.is_none() && url.starts_with("grpcs:") {
        credentials.authority_file = config.tls_ca.as_ref().map(|it| config.root.join(it));
    }
}

fn withhold_secrets(credentials: &mut Credentials, url: &str) {
    let had = [
        credentials.token.take().is_some(),
        credentials.identity_files.take().is_some(),
        !std::mem::take(&mut credentials.headers).is_empty(),
    ];
    if had.contains(&true) {
        let text = format!(
            "sending no token, header or client certificate to {url}, since only floodlit.toml \
             names it while a flag names another service; name it with a flag too if it needs them"
        );
        say("warning", text);
    }
}

#[derive(clap::Args)]
pub struct CredentialFlags {
    /// A file that holds the token [default: the variable FLOODLIT_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// Trust this authority, not the system's
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,

    /// A client certificate, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The client certificate's key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl CredentialFlags {
    pub fn has_token_file(&self) -> bool {
        self.token_file.is_some()
    }

    pub fn load(&self) -> Result<Credentials, Failure> {
        let from_file = self.token_file.as_deref().map(Token::read).transpose();
        Ok(Credentials {
            token: from_file
                .map_err(Failure::usage)?
                .or_else(token::from_environment),
            authority_file: self.tls_ca.clone(),
            identity_files: self.tls_cert.clone().zip(self.tls_key.clone()),
            headers: Vec::new(),
        })
    }
}

fn batch_seconds(text: &str) -> Result<f64, &'static str> {
    let seconds = text.parse().ok().filter(|it| (0.01..=3600.0).contains(it));
    seconds.ok_or("write a number of seconds from 0.01 to 3600")
}

pub fn property(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err("write NAME=VALUE"),
    }
}
