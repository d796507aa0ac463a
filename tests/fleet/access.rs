//! What is refused, and that the service goes on afterwards.

use std::time::Duration;

use floodlit_proto::grpc::fleet::fleet_client::FleetClient;
use floodlit_proto::grpc::fleet::{FromClient, OpenRun, Packet, Version, from_client};
use floodlit_proto::grpc::reapi::ActionResult;
use floodlit_proto::grpc::{Cache, Code, MAX_MESSAGE_BYTES, Source, Status, open_run, pack};
use floodlit_proto::{Digest, Verdict};

use crate::fixture::{Fleet, output, upload};
use crate::support::{FLOODLIT, Project, Ran};

const RIGHTS: [&str; 4] = ["submit", "work", "read", "write"];

fn token(right: &str) -> String {
    format!("secret-for-tests-{right}")
}

fn guarded_fleet() -> Fleet {
    let project = Project::new();
    project.write(
        "tokens",
        RIGHTS
            .map(|right| format!("{right} {}\n", token(right)))
            .concat(),
    );
    Fleet::start_in(project, &["--tokens", "tokens"])
}

fn code<T>(result: Result<T, Status>) -> Code {
    result.err().map_or(Code::Ok, |status| status.code())
}

#[tokio::test(flavor = "multi_thread")]
async fn each_right_allows_only_its_own_calls() {
    let fleet = guarded_fleet();
    for stranger in ["", "a-token-that-nobody-issued"] {
        let connection = fleet.connect(stranger).await;
        assert_eq!(
            code(open_run(connection.clone(), OpenRun::default()).await),
            Code::Unauthenticated
        );
        assert_eq!(
            code(Cache::new(connection, "", Duration::ZERO).await),
            Code::Unauthenticated
        );
    }
    assert!(
        fleet
            .status(&[])
            .expect_exit(2)
            .stderr
            .contains("needs a token")
    );

    let writer = fleet.cache(&token("write")).await;
    for content in [b"small".to_vec(), vec![7; 3 << 20]] {
        let digest = upload(&writer, &content).await;
        for right in RIGHTS {
            let cache = fleet.cache(&token(right)).await;
            let blob = (digest.clone(), Source::Bytes(content.clone().into()));
            let calls = [
                (
                    code(open_run(fleet.connect(&token(right)).await, OpenRun::default()).await),
                    "submit",
                ),
                (code(cache.upload(vec![blob]).await), "submit write"),
                (
                    code(cache.read(std::slice::from_ref(&digest)).await),
                    "work read",
                ),
                (code(cache.get_action_result(&digest).await), "read"),
                (
                    code(
                        cache
                            .update_action_result(&digest, ActionResult::default())
                            .await,
                    ),
                    "write",
                ),
            ];
            for (got, allowed) in calls {
                let expected = if allowed.contains(right) {
                    Code::Ok
                } else {
                    Code::PermissionDenied
                };
                assert_eq!(got, expected, "{right}, on a call for {allowed}");
            }
        }
    }
    let impostor = Ran::of(
        fleet
            .worker_command("impostor")
            .env("FLOODLIT_TOKEN", token("submit")),
    );
    assert!(
        impostor
            .expect_exit(2)
            .stderr
            .contains("lacks the work right")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_test_finds_no_token_and_a_mere_submitter_sets_no_worker_aside() {
    let fleet = guarded_fleet();
    let mut command = fleet.worker_command("a");
    let _worker = fleet.join(
        "a",
        command
            .env("FLOODLIT_TOKEN", token("work"))
            .args(["--log", "trace"]),
    );
    let mut client = fleet
        .client_with(&token("submit"), OpenRun::default())
        .await;
    (0..20).for_each(|_| client.sender.refute("a"));
    let result = client
        .sh("for id in 1 2; do case $(cat /proc/$id/cmdline) in \
               *sandbox-host*) cat /proc/$id/environ /proc/$id/cmdline; ls -l /proc/$id/fd/;; \
               *) exit 1;; \
             esac; done; cat /proc/self/environ")
        .await;
    let seen = output(&result, Verdict::Pass);
    assert!(seen.contains("PATH=/bin"), "{seen}");
    for text in [
        seen,
        &fleet.project.read("a.log"),
        &fleet.project.read("coordinator.log"),
    ] {
        assert!(!text.contains("secret-for-tests"), "{text}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn oversized_malformed_and_foreign_messages_are_refused() {
    let fleet = Fleet::start(&[]);
    let mut raw = FleetClient::new(fleet.connect("").await);
    let open = |protocol, label| {
        let version = Some(Version {
            protocol,
            release: "9.9".to_owned(),
        });
        let kind = Some(from_client::Kind::Open(OpenRun {
            version,
            label,
            ..OpenRun::default()
        }));
        pack(tokio_stream::iter([FromClient { kind }]))
    };
    let packet = |size| {
        tokio_stream::iter([Packet {
            zstd: vec![1; size],
        }])
    };
    assert_eq!(
        code(raw.run(packet(MAX_MESSAGE_BYTES + 1)).await),
        Code::OutOfRange
    );
    assert_eq!(code(raw.run(packet(100)).await), Code::InvalidArgument);
    let bomb = raw
        .run(open(1, "x".repeat(2 * MAX_MESSAGE_BYTES)))
        .await
        .unwrap_err();
    assert!(bomb.message().contains("larger than 16 MiB"), "{bomb}");
    let foreign = raw.run(open(999, String::new())).await.unwrap_err();
    assert_eq!(foreign.code(), Code::FailedPrecondition);
    assert!(
        foreign
            .message()
            .contains("floodlit 9.9 (protocol 999) cannot talk"),
        "{foreign}"
    );

    let _worker = fleet.worker("a");
    let mut client = fleet.client().await;
    let mut task = client.task(0, "true");
    task.input_sets.push(Digest {
        hash: "../../lock".to_owned(),
        size_bytes: 0,
    });
    assert!(client.run(task).await.detail.contains("malformed"));
    output(&client.sh("true").await, Verdict::Pass);
}

#[test]
fn an_unprotected_coordinator_stays_on_loopback() {
    // In a network of its own, so that nothing is exposed if the refusal breaks.
    let words = [
        "-rn",
        FLOODLIT,
        "coordinator",
        "--listen=0.0.0.0:0",
        "--state=state",
    ];
    let project = Project::new();
    project.write("tokens", format!("read {}", token("read")));
    for flags in [&[][..], &["--tokens", "tokens"]] {
        let ran = Ran::of(project.command("unshare").args(words).args(flags));
        assert!(
            ran.expect_exit(2)
                .stderr
                .contains("without both TLS and tokens")
        );
    }
}

#[test]
fn tls_checks_both_ends() {
    let project = Project::new();
    for name in ["server", "client", "stranger"] {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        project.write(&format!("{name}.pem"), made.cert.pem());
        project.write(&format!("{name}.key"), made.signing_key.serialize_pem());
    }
    let flags = [
        "--tls-cert=server.pem",
        "--tls-key=server.key",
        "--tls-client-ca=client.pem",
    ];
    let fleet = Fleet::start_in(project, &flags);
    let good = [
        "--tls-ca=server.pem",
        "--tls-cert=client.pem",
        "--tls-key=client.key",
    ];
    for bad in [
        &good[..1],
        &["--tls-ca=stranger.pem", good[1], good[2]],
        &[good[0], "--tls-cert=stranger.pem", "--tls-key=stranger.key"],
    ] {
        fleet.status(bad).expect_exit(3);
    }
    let _worker = fleet.join("a", fleet.worker_command("a").args(good));
    assert!(fleet.status(&good).expect_exit(0).stdout.contains("active"));
}
