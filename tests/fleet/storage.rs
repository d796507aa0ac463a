//! The coordinator as a REAPI cache, and what an operator sees of it.

use std::io::{Read, Write};
use std::net::TcpStream;

use floodlit_proto::Digest;
use floodlit_proto::grpc::reapi::ActionResult;
use floodlit_proto::grpc::{Code, Source};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::fixture::{Fleet, damage, upload};

/// One for a batch, and one for ByteStream.
fn contents() -> [Vec<u8>; 2] {
    let mut rng = fastrand::Rng::with_seed(1);
    [1000, 3 << 20].map(|size| (0..size).map(|_| rng.u8(..16)).collect())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_blob_must_match_its_digest_going_in_and_coming_out() {
    let fleet = Fleet::start(&[]);
    let cache = fleet.cache("").await;
    for content in contents() {
        let digests = [Digest::of(&content)];
        let forged = Source::Bytes(vec![0; content.len()].into());
        let refusal = cache
            .upload(vec![(digests[0].clone(), forged)])
            .await
            .unwrap_err();
        assert_eq!(refusal.code(), Code::InvalidArgument, "{refusal}");
        assert_eq!(cache.find_missing(&digests).await.unwrap().len(), 1);

        upload(&cache, &content).await;
        assert!(cache.read(&digests).await.unwrap()[&digests[0]] == content);
        damage(&fleet.project.path("state"), &content);
        assert!(cache.read(&digests).await.unwrap().is_empty());
        assert_eq!(cache.find_missing(&digests).await.unwrap().len(), 1);
    }
    let path = Digest {
        hash: "../../lock".to_owned(),
        size_bytes: 1,
    };
    assert_eq!(
        cache.find_missing(&[path]).await.unwrap_err().code(),
        Code::InvalidArgument
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_result_outlasts_a_kill_and_is_served_only_with_its_blobs() {
    let mut fleet = Fleet::start(&[]);
    let action = Digest::of(b"action");
    let result = ActionResult {
        stdout_digest: Some(Digest::of(b"log").into()),
        ..ActionResult::default()
    };
    let cache = fleet.cache("").await;
    cache
        .update_action_result(&action, result.clone())
        .await
        .unwrap();
    assert_eq!(cache.get_action_result(&action).await.unwrap(), None);
    upload(&cache, b"log").await;
    fleet.restart();
    assert_eq!(
        fleet
            .cache("")
            .await
            .get_action_result(&action)
            .await
            .unwrap(),
        Some(result)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn status_health_and_metrics_answer() {
    let fleet = Fleet::start(&[]);
    let _worker = fleet.worker("only");
    let mut client = fleet.client().await;
    client.sh("true").await;

    let status = fleet.status(&[]).expect_exit(0).stdout.clone();
    let table =
        "WORKER  STATE   SLOTS  LEASED  FINISHED  PLATFORM\nonly    active  1      0       1  ";
    assert!(status.contains(table), "{status}");
    let mut health = HealthClient::new(fleet.connect("").await);
    let answer = health.check(HealthCheckRequest::default()).await.unwrap();
    assert_eq!(answer.get_ref().status(), ServingStatus::Serving);

    let mut socket = TcpStream::connect(fleet.metrics_url.split('/').nth(2).unwrap()).unwrap();
    socket
        .write_all(b"GET /metrics HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n")
        .unwrap();
    let mut page = String::new();
    socket.read_to_string(&mut page).unwrap();
    for sample in [
        "workers 1\n",
        "workers_set_aside 0\n",
        "slots 1\n",
        "runs 1\n",
        "tasks_queued 0\n",
        "tasks_leased 0\n",
        "stored_bytes ",
        "results_total 1\n",
        "tasks_given_up_total 0\n",
        "workers_lost_total 0\n",
        "blob_received_bytes_total ",
        "blob_sent_bytes_total ",
        "action_hits_total 0\n",
        "action_misses_total 0\n",
    ] {
        assert!(page.contains(&format!("\nfloodlit_{sample}")), "{page}");
    }
    let log = fleet.project.read("coordinator.log");
    assert!(
        log.contains(&format!(
            "run={} test=\"demo :: 0\"",
            client.results.opened.run
        )),
        "{log}"
    );
}
