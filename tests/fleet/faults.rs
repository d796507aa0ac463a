//! Workers, clients, blobs and coordinators that fail.

use std::fs;

use floodlit_proto::Verdict;
use floodlit_proto::grpc::fleet::Disposition;

use crate::fixture::{Fleet, damage, file, output, upload};
use crate::support::wait_until;

const UNTIL_RELEASED: &str = "echo >/tmp/started; until test -e /tmp/go; do sleep 0.01; done";

#[tokio::test(flavor = "multi_thread")]
async fn the_tests_of_a_worker_that_dies_or_hangs_go_to_another() {
    for signal in ["KILL", "STOP"] {
        let fleet = Fleet::start(&["--worker-timeout", "3"]);
        let lost = fleet.worker("lost");
        let mut client = fleet.client().await;
        client.submit(0, UNTIL_RELEASED);
        (1..30).for_each(|id| client.submit(id, &format!("echo {id}")));
        fleet.wait_for_start("lost");
        lost.signal(signal);
        wait_until("it is missed", || {
            fleet.status(&[]).stdout.contains("No workers.")
        });
        let _sound = fleet.worker("sound");
        fs::write(fleet.wait_for_start("sound").join("tmp/go"), "").unwrap();
        for (id, (result, _)) in client.collect(30).await.into_iter().skip(1) {
            assert_eq!(output(&result, Verdict::Pass), format!("{id}\n"));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_test_that_three_workers_die_under_is_reported() {
    let fleet = Fleet::start(&[]);
    let mut client = fleet.client().await;
    client.submit(0, UNTIL_RELEASED);
    for name in ["a", "b", "c"] {
        let _worker = fleet.worker(name);
        fleet.wait_for_start(name);
    }
    assert_eq!(client.result().await.disposition(), Disposition::Poison);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_told_to_stop_ends_its_test_first() {
    let fleet = Fleet::start(&[]);
    let mut worker = fleet.worker("a");
    let mut client = fleet.client().await;
    client.submit(0, UNTIL_RELEASED);
    let root = fleet.wait_for_start("a");
    worker.signal("TERM");
    wait_until("it drains", || {
        fleet.status(&[]).stdout.contains("draining")
    });
    fs::write(root.join("tmp/go"), "").unwrap();
    output(&client.result().await, Verdict::Pass);
    assert!(worker.0.wait().unwrap().success());
    assert!(!root.exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_goes_away_frees_the_worker_and_gets_nobody_its_results() {
    let fleet = Fleet::start(&[]);
    let _worker = fleet.worker("a");
    let (gone, mut staying) = (fleet.client().await, fleet.client().await);
    gone.submit(7, UNTIL_RELEASED);
    let root = fleet.wait_for_start("a");
    drop(gone);
    let result = staying.run(staying.task(7, "echo mine")).await;
    assert_eq!(output(&result, Verdict::Pass), "mine\n");
    wait_until("its files are removed", || !root.exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_return_to_a_restarted_coordinator() {
    let mut fleet = Fleet::start(&[]);
    let _worker = fleet.worker("a");
    let mut client = fleet.client().await;
    client.submit(0, UNTIL_RELEASED);
    fleet.wait_for_start("a");
    fleet.restart();
    let broken = client.results.next().await.err().unwrap();
    assert!(floodlit_proto::grpc::is_transient(&broken), "{broken:?}");
    output(&fleet.client().await.sh("true").await, Verdict::Pass);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missing_blob_is_asked_for_and_a_damaged_one_fetched_again() {
    let fleet = Fleet::start(&[]);
    let _worker = fleet.worker("a");
    for content in [b"small\n".to_vec(), b"large\n".repeat(1 << 20)] {
        let mut client = fleet.client().await;
        let task = client
            .task_with(
                "read line <data; echo $line",
                vec![file("/suite/data", &content)],
            )
            .await;
        let result = client.run(task.clone()).await;
        assert_eq!(result.disposition(), Disposition::MissingBlobs);
        upload(&client.cache, &content).await;
        assert_eq!(
            output(&client.run(task.clone()).await, Verdict::Pass).as_bytes(),
            &content[..6]
        );
        damage(&fleet.project.path("a"), &content);
        assert_eq!(
            output(&fleet.client().await.run(task).await, Verdict::Pass).as_bytes(),
            &content[..6]
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_without_room_declines_and_a_refuted_one_is_set_aside() {
    let fleet = Fleet::start(&[]);
    let _cramped = fleet.join(
        "cramped",
        fleet.worker_command("cramped").args(["--max-size", "1M"]),
    );
    let mut client = fleet.client().await;
    upload(&client.cache, &[0; 2 << 20]).await;
    let task = client
        .task_with("true", vec![file("/suite/data", &[0; 2 << 20])])
        .await;
    assert_eq!(
        client.run(task.clone()).await.disposition(),
        Disposition::NoWorker
    );
    let _roomy = fleet.worker("roomy");
    assert_eq!(client.run(task).await.worker, "roomy");
    (0..5).for_each(|_| client.sender.refute("roomy"));
    wait_until("it is set aside", || {
        fleet.status(&[]).stdout.contains("roomy    set aside")
    });
}
