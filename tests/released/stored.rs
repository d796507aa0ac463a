//! A cache, a history and a coordinator's state from release 0.1.0 open with every entry.
//!
//! `fixtures/make` made them: that release's binary ran five tests in `/tmp/floodlit-fixture`,
//! with its own coordinator as the remote cache. Python's `sqlite3` then copied the rows to
//! `rows.json`, so what these tests expect comes from no code of floodlit's.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use floodlit_coordinator::server::{Options, Server};
use floodlit_proto::grpc::{Cache, Credentials, Target};
use floodlit_proto::{Digest, InputSet, Message, Sha256, SharedPass, sha256};
use floodlit_store::{History, Past, Results};
use serde_json::Value;

use crate::support::Project;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/fixtures");
const LARGE_FILE: &str = "/tmp/floodlit-fixture/suite/large";

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let files = |path: PathBuf| {
        if path.is_dir() {
            files_under(&path)
        } else {
            vec![path]
        }
    };
    paths.flat_map(files).collect()
}

/// Opening may migrate the files, so each test has a copy.
fn copy_of_fixtures() -> Project {
    let project = Project::new();
    for file in files_under(Path::new(FIXTURES)) {
        let relative = file.strip_prefix(FIXTURES).unwrap().to_str().unwrap();
        project.write(relative, fs::read(&file).unwrap());
    }
    project
}

fn rows(table: &str, count: usize) -> Vec<Value> {
    let tables: Value = serde_json::from_str(include_str!("fixtures/rows.json")).unwrap();
    let rows = tables[table].as_array().unwrap().clone();
    assert_eq!(rows.len(), count);
    rows
}

fn hash(hex: &Value) -> Sha256 {
    let hex = hex.as_str().unwrap();
    std::array::from_fn(|at| u8::from_str_radix(&hex[2 * at..][..2], 16).unwrap())
}

/// Inputs and variables are stored under the hash of their encoding.
#[track_caller]
fn assert_content(found: Option<impl Message>, digest: &Value) {
    assert_eq!(sha256(&found.unwrap().encode_to_vec()), hash(digest));
}

fn assert_every_pass(project: &Project) {
    let results = Results::open(&project.path("cache")).unwrap();
    assert_eq!(results.count(), 2);
    for (row, printed) in rows("passes", 2)
        .iter()
        .zip(["second line", "a small input"])
    {
        let [pass] = &results.passes(&hash(&row["key"]))[..] else {
            panic!("the key of {row} does not have one pass");
        };
        assert!(pass.output().contains(printed), "{}", pass.output());
        assert!(pass.elapsed_seconds() > 0.0);
        assert_content(results.input_set(&pass.inputs.own), &row["own"]);
        assert_content(results.input_set(&pass.inputs.shared), &row["shared"]);
    }
    results.close().unwrap();
}

fn assert_whole_history(project: &Project) {
    let history = History::open(&project.path("cache")).unwrap();
    assert_eq!(history.count(), 5);
    for row in rows("tests", 5) {
        let expected = Past {
            seconds: row["seconds"].as_f64().unwrap() as f32,
            failed: row["failed"] != 0,
            splittable: row["splittable"] != 0,
            plain: row["blamed_at"] != 0,
            flaky: row["flaky_at"] != 0,
            trace_tag: row["trace_tag"].as_u64().unwrap() as u32,
        };
        let id = row["id"].as_str().unwrap().to_owned();
        assert_eq!(history.pasts([id].into_iter()), [expected], "{row}");
    }
    for row in rows("traces", 5) {
        let id = row["id"].as_str().unwrap();
        let trace = history.trace(id).unwrap();
        assert_content(history.input_set(&trace.inputs.own), &row["own"]);
        assert_content(history.input_set(&trace.inputs.shared), &row["shared"]);
        assert_content(history.variables(&trace), &row["variables"]);
        assert_ne!(trace.key.commands, 0);
        let is_one_of = |names: &[&str]| names.iter().any(|name| id.contains(name));
        assert_eq!(
            trace.incomplete,
            is_one_of(&["fails", "flaky", "blamed"]),
            "{id}"
        );
        assert_eq!(
            trace.uncacheable.contains(".log"),
            is_one_of(&["flaky", "blamed"]),
            "{id}"
        );
    }
    let known = history.known_hashes().into_iter();
    let known: BTreeMap<_, _> = known.map(|it| (it.path.clone(), it)).collect();
    assert_eq!(
        Vec::from_iter(known.keys()),
        ["/tmp/floodlit-fixture/bin/exits", LARGE_FILE]
    );
    assert_eq!(known[LARGE_FILE].sha256, sha256(&vec![0; 200_000]));
    assert_eq!(known[LARGE_FILE].stamp.size, 200_000);
    history.close().unwrap();
}

#[test]
fn the_cache_has_every_pass() {
    assert_every_pass(&copy_of_fixtures());
}

#[test]
fn the_history_has_every_test_trace_mark_and_hash() {
    assert_whole_history(&copy_of_fixtures());
}

#[test]
fn the_cache_command_counts_every_entry_and_removes_none() {
    let _alone = crate::CHILD_PROCESSES.lock();
    let project = copy_of_fixtures();
    for action in ["stats", "verify", "gc"] {
        let ran = project.call(&["cache", action]);
        let said = &ran.expect_exit(0).stdout;
        assert!(
            said.contains("Passes:  2 ") && said.contains("History: 5 tests"),
            "{said}"
        );
        assert_eq!(ran.stderr, "");
    }
    assert_every_pass(&project);
    assert_whole_history(&project);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_coordinator_serves_every_blob_and_action_result() {
    let project = copy_of_fixtures();
    let stored = files_under(&project.path("coordinator/blobs/v1")).into_iter();
    let stored = stored.map(|file| fs::read(file).unwrap());
    let stored: Vec<_> = stored.map(|it| (Digest::of(&it), it)).collect();
    assert_eq!(stored.len(), 5);

    let server = Server::bind(&Options {
        listen: "127.0.0.1:0".parse().unwrap(),
        metrics_listen: None,
        state: project.path("coordinator"),
        state_limit_bytes: 1 << 30,
        tls: None,
        tokens_file: None,
        insecure: false,
        worker_timeout: Duration::from_secs(60),
    });
    let server = server.unwrap();
    let target = Target::new(
        &format!("grpc://{}", server.address()),
        &Credentials::default(),
    );
    tokio::spawn(server.serve());
    let connection = target.unwrap().connect().await.unwrap();
    let cache = Cache::new(connection, "", Duration::ZERO).await.unwrap();

    let digests: Vec<Digest> = stored.iter().map(|it| it.0.clone()).collect();
    let served = cache.read(&digests).await.unwrap();
    assert_eq!(served, stored.into_iter().collect());

    // Each action is itself one of the blobs, and its result names the blob of a pass.
    let mut passes = BTreeMap::<Vec<u8>, Option<InputSet>>::new();
    for digest in &digests {
        if let Some(result) = cache.get_action_result(digest).await.unwrap() {
            let blob = Digest::from(result.output_files[0].digest.clone().unwrap());
            let pass = SharedPass::decode(&served[&blob][..]).unwrap();
            passes.insert(pass.key, pass.own);
        }
    }
    for row in rows("passes", 2) {
        assert_content(passes.remove(&hash(&row["key"])[..]).flatten(), &row["own"]);
    }
}
