use floodlit_proto::Job;

use super::*;
use crate::Keys;

fn set(paths: &[&str]) -> InputSet {
    let input = |path: &&str| Input {
        path: path.to_string(),
        ..Input::default()
    };
    InputSet {
        inputs: paths.iter().map(input).collect(),
    }
}

fn record_trace(history: &History, id: &str, own: &str, shared: &str, passed: bool) {
    let job = Job::default();
    let trace = NewTrace {
        key: &Keys::for_this_machine().key(&job, &Default::default(), false),
        inputs: &Inputs::of(&set(&[own]), &set(&[shared])),
        variables: &Content::of(&Variables::of(&job)),
        uncacheable: String::new(),
        incomplete: false,
        passed,
    };
    history.record(id.to_owned(), Sighting::default());
    history.record_trace(id.to_owned(), trace);
    history.flush();
}

fn readers(history: &History, path: &str) -> Vec<String> {
    let mut ids = Vec::new();
    history.find_readers(|input| input.path == path, |id, _| ids.push(id.to_owned()));
    ids
}

#[test]
fn what_a_run_did_not_show_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let history = History::open(folder.path()).unwrap();
    let first = Sighting {
        seconds: 2.0,
        failed: true,
        splittable: Some(true),
        shortcuts_blamed: true,
        flaky: true,
        trace_tag: Some(7),
    };
    history.record("a".into(), first);
    let second = Sighting {
        seconds: 3.0,
        ..Sighting::default()
    };
    history.record("a".into(), second);
    history.flush();
    let expected = Past {
        seconds: 3.0,
        failed: false,
        splittable: true,
        plain: true,
        flaky: true,
        trace_tag: 7,
    };
    let ids = ["unknown", "a"].into_iter().map(String::from);
    assert_eq!(history.pasts(ids), [Past::default(), expected]);
}

#[test]
fn readers_are_those_of_the_last_pass() {
    let folder = tempfile::tempdir().unwrap();
    let history = History::open(folder.path()).unwrap();
    record_trace(&history, "a", "/old", "/tool", true);
    record_trace(&history, "a", "/new", "/tool", true);
    record_trace(&history, "a", "/cut-short", "/tool", false);
    record_trace(&history, "b", "/b", "/tool", false);
    history.collect_garbage();

    assert_eq!(readers(&history, "/tool"), ["a", "b"]);
    assert_eq!(readers(&history, "/new"), ["a"]);
    assert!(readers(&history, "/old").is_empty());
    assert!(readers(&history, "/cut-short").is_empty());
    assert!(!history.trace("a").unwrap().incomplete);
    assert!(history.trace("b").unwrap().incomplete);
    let old = Content::of(&set(&["/old"])).digest;
    assert_eq!(history.input_set(&old), None);
}

#[test]
fn a_hash_is_remembered_only_for_its_own_path() {
    let folder = tempfile::tempdir().unwrap();
    let history = History::open(folder.path()).unwrap();
    let known = KnownHash {
        path: "/tool".into(),
        stamp: Stamp {
            device: u64::MAX,
            modified_ns: -5,
            ..Stamp::default()
        },
        sha256: sha256(b"tool"),
    };
    history.remember_hashes(vec![known.clone()]);
    history.flush();
    assert_eq!(history.known_hashes(), [known]);

    let rename = "UPDATE hashes SET path = '/other'";
    history.database.write(|c| c.execute(rename, [])).unwrap();
    assert!(history.known_hashes().is_empty());
}
