//! Requests to GitHub's API, by the rules of its "Best practices for using the REST API".

use std::net::IpAddr;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, SystemTime};

use serde_json::Value;
use ureq::http::{HeaderMap, HeaderValue, Method, Request, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Proxy};

use super::GitHubError;

pub(super) const ATTEMPTS: u32 = 4;
const MOST_REDIRECTS: u32 = 5;
const REQUEST_TIME: Duration = Duration::from_secs(60);
/// A page holds 100 comments of up to 256 KiB, which JSON's escapes make longer.
const MOST_REPLY_BYTES: u64 = 128 << 20;

pub struct GitHub {
    agent: Agent,
    /// Without a final `/`.
    pub(super) api_url: String,
    /// The token goes nowhere else.
    origin: String,
    token: String,
    patience: Duration,
    announce: fn(&str),
}

pub(super) struct Reply {
    status: u16,
    headers: HeaderMap,
    pub body: Value,
}

impl GitHub {
    /// Waits for rate limits for at most `max_wait` in all, and tells `announce` of each wait.
    pub fn new(
        api_url: &str,
        token: &str,
        max_wait: Duration,
        announce: fn(&str),
    ) -> Result<GitHub, GitHubError> {
        let usage = |message: &str| GitHubError::Usage(message.to_owned());
        let bad_url = || usage("the API's address must be like https://HOST/api/v3");
        let uri: Uri = api_url.parse().map_err(|_| bad_url())?;
        let (scheme, authority) = uri.scheme_str().zip(uri.authority()).ok_or_else(bad_url)?;
        let address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>();
        let is_local = address.is_ok_and(|it| it.is_loopback()) || authority.host() == "localhost";
        if authority.as_str().contains('@') || !matches!(scheme, "http" | "https") {
            return Err(bad_url());
        }
        if scheme == "http" && !is_local {
            return Err(usage("http:// would expose the token: use https://"));
        }
        let token = token.trim();
        if token.is_empty() || HeaderValue::from_str(token).is_err() {
            return Err(usage("there is no usable token: set GITHUB_TOKEN"));
        }
        let exceptions = ["NO_PROXY", "no_proxy"].map(|it| std::env::var(it).unwrap_or_default());
        let is_proxied = !is_local && !exceptions.iter().any(|it| covers(it, authority.host()));
        let config = Agent::config_builder()
            .user_agent(concat!("floodlit/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_global(Some(REQUEST_TIME))
            .proxy(Proxy::try_from_env().filter(|_| is_proxied))
            .tls_config(system_trust());
        Ok(GitHub {
            agent: config.build().new_agent(),
            api_url: api_url.trim_end_matches('/').to_owned(),
            origin: format!("{scheme}://{authority}"),
            token: token.to_owned(),
            patience: max_wait,
            announce,
        })
    }

    /// For a request that does no harm when it is made twice.
    pub(super) fn send_with_retries(
        &mut self,
        method: Method,
        url: &str,
        body: Option<&Value>,
    ) -> Result<Reply, GitHubError> {
        for attempt in 1..ATTEMPTS {
            match self.send(method.clone(), url, body) {
                Err(error) if error.is_passing() => pause_after(attempt),
                outcome => return outcome,
            }
        }
        self.send(method, url, body)
    }

    /// Repeats the request only after an answer which says that it took no effect.
    pub(super) fn send(
        &mut self,
        method: Method,
        url: &str,
        body: Option<&Value>,
    ) -> Result<Reply, GitHubError> {
        let mut url = url.to_owned();
        let (mut redirects, mut limited) = (0, 0);
        loop {
            let reply = self.exchange(method.clone(), &url, body)?;
            if let Some(wait) = reply.rate_limit_wait(limited) {
                let left = self.patience.checked_sub(wait);
                self.patience = left.ok_or(GitHubError::RateLimited(wait))?;
                let seconds = wait.as_secs();
                (self.announce)(&format!("waiting {seconds} s for GitHub's rate limit"));
                thread::sleep(wait);
                limited += 1;
                continue;
            }
            match (reply.status, reply.header("location")) {
                (200..=299, _) => return Ok(reply),
                (301 | 302 | 307 | 308, Some(location)) if redirects < MOST_REDIRECTS => {
                    url = location.to_owned();
                    redirects += 1;
                }
                (status, _) => {
                    return Err(GitHubError::Refused {
                        request: self.shown(&format!("{method} {url}")),
                        status,
                        message: self.shown(&reply.message()),
                    });
                }
            }
        }
    }

    fn exchange(
        &self,
        method: Method,
        url: &str,
        body: Option<&Value>,
    ) -> Result<Reply, GitHubError> {
        let path = url.strip_prefix(&self.origin).unwrap_or(url);
        if !path.starts_with('/') {
            let message = format!("the server points to another host, {url}");
            return Err(GitHubError::Unexpected(self.shown(&message)));
        }
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.origin))
            .header("authorization", format!("Bearer {}", self.token))
            .header("accept", "application/vnd.github+json")
            .header("x-github-api-version", "2022-11-28");
        let exchange = || -> Result<Reply, ureq::Error> {
            let response = match body {
                Some(body) => {
                    let request = request.header("content-type", "application/json");
                    self.agent.run(request.body(body.to_string())?)
                }
                None => self.agent.run(request.body(())?),
            };
            let (head, body) = response?.into_parts();
            let body = body.into_with_config().limit(MOST_REPLY_BYTES);
            Ok(Reply {
                status: head.status.as_u16(),
                headers: head.headers,
                body: serde_json::from_slice(&body.read_to_vec()?).unwrap_or_default(),
            })
        };
        exchange().map_err(|error| GitHubError::Unreachable {
            url: self.origin.clone(),
            cause: self.shown(&error.to_string()),
        })
    }

    /// The server's words, fit for one line of a log.
    pub(super) fn shown(&self, words: &str) -> String {
        let words = words.replace(&self.token, "***");
        words
            .chars()
            .filter(|c| !c.is_control())
            .take(500)
            .collect()
    }
}

impl Reply {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn next_page(&self) -> Option<String> {
        let mut links = self.header("link")?.split('<');
        links.find_map(|link| {
            let (url, parameters) = link.split_once('>')?;
            parameters.contains("rel=\"next\"").then(|| url.to_owned())
        })
    }

    fn message(&self) -> String {
        let details = self.body["errors"].as_array().into_iter().flatten();
        let parts = [&self.body].into_iter().chain(details);
        let messages: Vec<&str> = parts.filter_map(|it| it["message"].as_str()).collect();
        match messages.is_empty() {
            true => "no reason given".to_owned(),
            false => messages.join(": "),
        }
    }

    /// `earlier` counts the times that this request was already limited.
    fn rate_limit_wait(&self, earlier: u32) -> Option<Duration> {
        if !matches!(self.status, 403 | 429) {
            return None;
        }
        let number = |name| self.header(name)?.trim().parse::<u64>().ok();
        let reset =
            number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let until_reset = reset.map(|reset| reset.saturating_sub(now.as_secs()).saturating_add(1));
        let is_limit = self.status == 429 || self.message().contains("rate limit");
        let growth = 1 << earlier.min(20);
        let asked = number("retry-after").max(until_reset);
        let seconds = asked.or(is_limit.then_some(60 * growth))?;
        Some(Duration::from_secs(seconds.max(growth)))
    }
}

pub(super) fn pause_after(attempt: u32) {
    thread::sleep(Duration::from_secs(1 << (attempt - 1)));
}

/// The system's certificates, since an Enterprise host is often signed by its company.
fn system_trust() -> TlsConfig {
    let found = rustls_native_certs::load_native_certs().certs;
    let roots = found.iter().map(|it| Certificate::from_der(it).to_owned());
    // The provider that the gRPC connections use, so that the binary holds only one.
    #[allow(deprecated)]
    let ring = rustls::crypto::ring::default_provider();
    TlsConfig::builder()
        .root_certs(RootCerts::Specific(Arc::new(roots.collect())))
        .unversioned_rustls_crypto_provider(Arc::new(ring))
        .build()
}

/// As for curl, a name in `no_proxy` covers its subdomains too. ureq takes it for that host alone.
fn covers(no_proxy: &str, host: &str) -> bool {
    let host = format!(".{}", host.to_ascii_lowercase());
    let mut names = no_proxy
        .split(',')
        .map(|it| it.trim().trim_start_matches('.'));
    names.any(|name| !name.is_empty() && host.ends_with(&format!(".{}", name.to_ascii_lowercase())))
}

#[test]
fn a_name_in_no_proxy_covers_its_subdomains() {
    for host in ["example.com", "git.EXAMPLE.com"] {
        assert!(covers("other.test, example.com", host) && covers(".example.com", host));
    }
    assert!(!covers("example.com", "notexample.com") && !covers(",", "example.com."));
}
