//! What a test sees on a worker, and what it cannot reach.

use floodlit_proto::grpc::fleet::{Disposition, Identity, OpenRun};
use floodlit_proto::{Attempt, Input, Kind, Verdict, text};

use crate::fixture::{Fleet, file, output, upload};

#[tokio::test(flavor = "multi_thread")]
async fn a_test_sees_its_inputs_and_nothing_of_the_machine() {
    let fleet = Fleet::start(&[]);
    let _worker = fleet.worker("a");
    let identity = Some(Identity {
        user_id: 1234,
        group_id: 5678,
        ..Identity::default()
    });
    let mut client = fleet
        .client_with(
            "",
            OpenRun {
                identity,
                ..OpenRun::default()
            },
        )
        .await;
    upload(&client.cache, b"shipped").await;
    let script = format!(
        "cat '/suite/caf\u{e9} 1' /proc/self/status /proc/net/dev && ! test -e '{}' && echo >/dev/null \
         && ! test -w /proc/sys/kernel/hostname && ! test -w /sys/devices/system/cpu",
        fleet.project.root().display()
    );
    let task = client
        .task_with(&script, vec![file("/suite/caf\u{e9} 1", b"shipped")])
        .await;
    let result = client.run(task).await;
    let seen = output(&result, Verdict::Pass);
    for part in [
        "shipped",
        "Uid:\t1234",
        "CapPrm:\t0000000000000000",
        "CapBnd:\t0000000000000000",
        "lo:",
    ] {
        assert!(seen.contains(part), "{part}: {seen}");
    }
    assert_eq!(result.worker, "a");
    output(&client.sh("exit 3").await, Verdict::Fail);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_test_alters_only_its_own_runs_copy() {
    let fleet = Fleet::start(&[]);
    let _worker = fleet.worker("a");
    let (mut vandal, mut other) = (fleet.client().await, fleet.client().await);
    upload(&vandal.cache, b"original").await;
    let inputs = vec![file("/suite/data", b"original")];
    let task = vandal
        .task_with("cat data && echo vandalised >data", inputs)
        .await;
    assert_eq!(
        output(&vandal.run(task.clone()).await, Verdict::Pass),
        "original"
    );
    assert_eq!(
        output(&other.run(task.clone()).await, Verdict::Pass),
        "original"
    );
    let restoring = floodlit_proto::grpc::fleet::Task {
        restore_inputs: true,
        ..task
    };
    assert_eq!(
        output(&vandal.run(restoring).await, Verdict::Pass),
        "original"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn no_path_or_link_leads_out_of_the_root() {
    let fleet = Fleet::start(&[]);
    let _worker = fleet.worker("a");
    let mut client = fleet.client().await;
    upload(&client.cache, b"x").await;
    let link = Input {
        path: "/link".to_owned(),
        kind: Kind::Link.into(),
        target: text::from_os(fleet.project.root()),
        ..Input::default()
    };
    for inputs in [
        vec![file("/../../../../escaped", b"x")],
        vec![link, file("/link/escaped", b"x")],
    ] {
        let result = client.run(client.task_with("true", inputs).await).await;
        assert_eq!(result.disposition(), Disposition::Refused, "{result:?}");
    }
    assert!(!fleet.project.path("escaped").exists());
    output(&client.sh("true").await, Verdict::Pass);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_that_arrives_under_a_test_does_not_make_a_pass() {
    let fleet = Fleet::start(&[]);
    let _worker = fleet.worker("a");
    let mut client = fleet.client().await;
    upload(&client.cache, b"late").await;
    let script = "cat late && exit 1; echo >/tmp/started; until test -e late; do sleep 0.01; done";
    let mut task = client.task(1, script);
    task.attempt = Some(Attempt {
        observe: true,
        ..Attempt::default()
    });
    client.sender.submit(task).unwrap();
    fleet.wait_for_start("a");
    client
        .sender
        .submit(
            client
                .task_with("true", vec![file("/suite/late", b"late")])
                .await,
        )
        .unwrap();
    let (result, _) = &client.collect(2).await[&1];
    // It is run again, unless the observer itself saw the change.
    let outcome = result.outcome.as_ref().unwrap();
    let is_void = outcome.observation.as_ref().unwrap().incomplete;
    assert!(is_void || outcome.verdict() == Verdict::Fail, "{result:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_test_that_kills_its_sandbox_is_aborted_and_the_next_one_runs() {
    let fleet = Fleet::start(&[]);
    let _worker = fleet.worker("a");
    let mut client = fleet.client().await;
    // In the sandbox's own PID namespace, 2 is the process that runs the jobs.
    let script = "case $(cat /proc/2/cmdline) in *sandbox-host*) kill -9 2; sleep 100;; esac";
    output(&client.sh(script).await, Verdict::Aborted);
    output(&client.sh("true").await, Verdict::Pass);
}
