//! Which service gets the token, the headers and the client certificate.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use floodlit_proto::grpc::tonic::service::InterceptorLayer;
use floodlit_proto::grpc::tonic::transport::server::TcpIncoming;
use floodlit_proto::grpc::tonic::transport::{Certificate, Identity, Server, ServerTlsConfig};
use floodlit_proto::grpc::tonic::{Request, Status};

use crate::support::{Project, Ran};

const NOTHING: [&str; 0] = [];
const ALL: [&str; 3] = ["certificate", "header", "token"];

/// Refuses every call, and notes the credentials that came with it.
struct Listener {
    url: String,
    /// `None` until it is called.
    received: Arc<Mutex<Option<BTreeSet<&'static str>>>>,
}

impl Listener {
    fn start(project: &Project, scheme: &str) -> Listener {
        let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let url = format!("{scheme}://{}", incoming.local_addr().unwrap());
        let mut server = Server::builder();
        if scheme == "grpcs" {
            let tls = ServerTlsConfig::new()
                .identity(Identity::from_pem(
                    project.read("server.pem"),
                    project.read("server.key"),
                ))
                .client_ca_root(Certificate::from_pem(project.read("client.pem")))
                .client_auth_optional(true);
            server = server.tls_config(tls).unwrap();
        }
        let received = Arc::new(Mutex::new(None::<BTreeSet<_>>));
        let notes = received.clone();
        let note = move |request: Request<()>| {
            let has = |name| request.metadata().contains_key(name);
            let came = [
                request.peer_certs().is_some(),
                has("x-api-key"),
                has("authorization"),
            ];
            let came = ALL.into_iter().zip(came).filter(|it| it.1).map(|it| it.0);
            notes.lock().unwrap().get_or_insert_default().extend(came);
            Err(Status::permission_denied("this service only listens"))
        };
        let router = (server.layer(InterceptorLayer::new(note)))
            .add_service(tonic_health::server::health_reporter().1);
        tokio::spawn(router.serve_with_incoming(incoming));
        Listener { url, received }
    }

    #[track_caller]
    fn received(&self) -> Vec<&'static str> {
        let received = self.received.lock().unwrap().take();
        Vec::from_iter(received.expect("nothing called the service"))
    }
}

fn project() -> Project {
    let project = Project::new();
    project.test("a", &["true"]);
    for name in ["server", "client"] {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        project.write(&format!("{name}.pem"), made.cert.pem());
        project.write(&format!("{name}.key"), made.signing_key.serialize_pem());
    }
    project
}

/// Gives every kind of credential. Each service is the name of its setting, and its listener.
fn run(project: &Project, flags: &[(&str, &Listener)], file: &[(&str, &Listener)]) -> Ran {
    let settings = file
        .iter()
        .map(|(name, it)| format!("{} = '{}'\n", name.replace('-', "_"), it.url));
    project.write(
        "suite/floodlit.toml",
        format!("[fleet]\n{}", String::from_iter(settings)),
    );
    let mut command = project.floodlit();
    command.env("FLOODLIT_TOKEN", "a-token-made-up-for-tests");
    command.args([
        "suite",
        "--remote-header=x-api-key=made-up",
        "--tls-ca=server.pem",
    ]);
    command.args(["--tls-cert=client.pem", "--tls-key=client.key"]);
    Ran::of(
        command.args(
            flags
                .iter()
                .map(|(name, it)| format!("--{name}={}", it.url)),
        ),
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn an_address_that_only_the_checkout_names_gets_nothing_that_was_given_for_a_flag() {
    let project = project();
    let [named, other] = ["grpcs"; 2].map(|it| Listener::start(&project, it));
    for (flag, setting, expected) in [
        ("remote-executor", "remote-cache", &ALL[..]),
        ("remote-cache", "remote-executor", &ALL),
        ("coordinator", "remote-cache", &["certificate", "token"]),
        // The token may be the coordinator's, which no cache is to see.
        ("remote-cache", "coordinator", &["certificate", "header"]),
    ] {
        let ran = run(&project, &[(flag, &named)], &[(setting, &other)]);
        assert_eq!(named.received(), expected, "--{flag}");
        assert_eq!(other.received(), NOTHING, "{setting}");
        let warning = format!(
            "sending no token, header or client certificate to {}",
            other.url
        );
        assert_eq!(ran.stderr.matches(&warning).count(), 1, "{ran:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn services_that_are_named_in_one_way_share_the_credentials() {
    let project = project();
    let [engine, cache] = ["grpcs"; 2].map(|it| Listener::start(&project, it));
    let both = [("remote-executor", &engine), ("remote-cache", &cache)];
    for (flags, file) in [(&both[..], &[][..]), (&[], &both), (&both, &both)] {
        run(&project, flags, file);
        assert_eq!([engine.received(), cache.received()], [ALL, ALL]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_token_of_an_engine_with_tls_is_withheld_from_a_cache_without() {
    let project = project();
    let [engine, cache] = ["grpcs", "grpc"].map(|it| Listener::start(&project, it));
    run(
        &project,
        &[("remote-executor", &engine), ("remote-cache", &cache)],
        &[],
    );
    assert_eq!(engine.received(), ALL);
    assert_eq!(cache.received(), ["header"]);
}
