//! The dashboard: one page, whose script draws what `views` gives as JSON. It only reads.

mod views;

use std::io::Read;
use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use base64::prelude::{BASE64_STANDARD, Engine};
use floodlit_store::{Blobs, StoreError};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::task::block_in_place;
use tracing::warn;

use super::access::{Gate, Right};
use super::hub::Hub;
use super::runs::RunBook;

const HTML: &str = "text/html; charset=utf-8";
const OWN_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
/// A client wrote the report. The sandbox gives it an origin of its own, so it can read nothing here.
const REPORT_POLICY: &str = "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline'; \
    style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const MAX_REPORT_BYTES: u64 = 256 << 20;
/// Readers may keep only this many threads from the scheduler's work.
const READERS_AT_ONCE: usize = 2;

pub(super) struct Dashboard {
    hub: Arc<Hub>,
    book: Arc<RunBook>,
    blobs: Blobs,
    gate: Gate,
    /// The host of the dashboard's public address.
    host: Option<String>,
    readers: Semaphore,
}

type Shared = State<Arc<Dashboard>>;

pub(super) fn router(hub: Arc<Hub>, book: Arc<RunBook>, blobs: Blobs, gate: Gate) -> Router {
    let url = book.dashboard_url.as_ref();
    let url = url.and_then(|it| it.parse::<axum::http::Uri>().ok());
    let dashboard = Arc::new(Dashboard {
        host: url.and_then(|it| it.host().map(str::to_owned)),
        hub,
        book,
        blobs,
        gate,
        readers: Semaphore::new(READERS_AT_ONCE),
    });
    let file = |kind, text: &'static str| get(move || async move { content(kind, text) });
    Router::new()
        .route("/", file(HTML, include_str!("page.html")))
        .route("/page.css", file("text/css", include_str!("page.css")))
        .route("/page.js", file("text/javascript", include_str!("page.js")))
        .route("/runs/{id}", get(run_page))
        .route("/api/fleet", get(fleet))
        .route("/api/runs/{id}", get(run))
        .route("/api/runs/{id}/tests", get(tests))
        .layer(from_fn_with_state(dashboard.clone(), guard))
        .with_state(dashboard)
}

async fn guard(State(dashboard): Shared, request: Request, next: Next) -> Response {
    let mut response = if !dashboard
        .gate
        .allows(token(&request).as_deref(), Right::Read)
    {
        let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"floodlit\"")];
        let text = "Sign in with any name, and a token that has the read right as the password.\n";
        (StatusCode::UNAUTHORIZED, challenge, text).into_response()
    } else if dashboard.gate.is_open() && !dashboard.is_own_host(&request) {
        let text = "This is not the dashboard's host. Give its address to --web-url.\n";
        (StatusCode::MISDIRECTED_REQUEST, text).into_response()
    } else {
        next.run(request).await
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, OWN_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        (response.headers_mut().entry(name)).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// A browser sends it as a password, and a script may send it as a bearer token.
fn token(request: &Request) -> Option<String> {
    let value = request
        .headers()
        .get(header::AUTHORIZATION)?
        .to_str()
        .ok()?;
    let (scheme, rest) = value.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(rest.to_owned());
    }
    let pair = String::from_utf8(BASE64_STANDARD.decode(rest).ok()?).ok()?;
    Some(pair.split_once(':')?.1.to_owned())
}

impl Dashboard {
    /// Without tokens, any site could read the dashboard by pointing its own name at this address.
    fn is_own_host(&self, request: &Request) -> bool {
        let named = request.headers().get(header::HOST);
        let named = named.and_then(|it| Authority::try_from(it.as_bytes()).ok());
        let named = named.or_else(|| request.uri().authority().cloned());
        named.is_some_and(|it| {
            let host = it.host();
            host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || (self.host.as_deref().into_iter().chain(["localhost"]))
                    .any(|own| own.eq_ignore_ascii_case(host))
        })
    }

    async fn answer(
        &self,
        read: impl FnOnce() -> Result<Option<Response>, StoreError>,
    ) -> Response {
        let _turn = self.readers.acquire().await;
        match block_in_place(read) {
            Ok(Some(response)) => response,
            Ok(None) => {
                let text = "There is no such run. It may be too old to be remembered.\n";
                (StatusCode::NOT_FOUND, text).into_response()
            }
            Err(error) => {
                warn!(%error, "cannot read the remembered runs");
                let text = "The remembered runs cannot be read. See the coordinator's log.\n";
                (StatusCode::INTERNAL_SERVER_ERROR, text).into_response()
            }
        }
    }
}

/// The report once there is one, and until then the dashboard's view of that run.
async fn run_page(State(dashboard): Shared, Path(id): Path<String>) -> Response {
    let page = || {
        let Some(packed) = dashboard.book.finished.report(&id)? else {
            let page = include_str!("page.html").replace("\"./", "\"../");
            return Ok(views::run(&dashboard.book, &id)?.map(|_| content(HTML, page)));
        };
        let mut page = Vec::new();
        let unpacked = zstd::Decoder::new(&packed[..])
            .and_then(|it| it.take(MAX_REPORT_BYTES).read_to_end(&mut page));
        let policy = [(header::CONTENT_SECURITY_POLICY, REPORT_POLICY)];
        Ok((unpacked.ok()).map(|_| (policy, content(HTML, page)).into_response()))
    };
    dashboard.answer(page).await
}

async fn fleet(State(it): Shared) -> Response {
    it.answer(|| Ok(Some(json(views::fleet(&it.hub, &it.book, &it.blobs)?))))
        .await
}

async fn run(State(it): Shared, Path(id): Path<String>) -> Response {
    it.answer(|| Ok(views::run(&it.book, &id)?.map(json))).await
}

async fn tests(State(it): Shared, Path(id): Path<String>) -> Response {
    it.answer(|| Ok(views::tests(&it.book, &id)?.map(json)))
        .await
}

fn json(value: Value) -> Response {
    content("application/json", value.to_string())
}

fn content(kind: &'static str, body: impl IntoResponse) -> Response {
    ([(header::CONTENT_TYPE, kind)], body).into_response()
}
