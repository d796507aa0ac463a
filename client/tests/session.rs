//! A session makes many runs, and tells of each only through events.
#![cfg(target_os = "linux")]

use std::fs;
use std::path::Path;
use std::sync::Arc;

use floodlit_client::{Ending, Event, Selection, Session, Settings, Store, StoreOptions};
use floodlit_lit_compat::{LoadOptions, find_tests};

/// The events of one run, each in a few words.
fn run(session: &Session, suite: &Path) -> Vec<String> {
    let options = LoadOptions {
        inputs: vec![suite.to_owned()],
        ..LoadOptions::default()
    };
    let selection = Selection::of_all(find_tests(&options).unwrap()).unwrap();
    let settings = Settings {
        workers: 1,
        ..Settings::default()
    };
    let mut events = Vec::new();
    let mut listener = |event: Event| {
        events.push(match event {
            Event::Started { selected, .. } => format!("started {selected}"),
            Event::Decided { record, .. } => {
                let how = if record.cached { "cached" } else { "ran" };
                format!("{} {} {how}", record.path, record.code.name)
            }
            Event::Ended(Ending::Complete) => "complete".to_owned(),
            Event::Cached { .. } | Event::Attempted(_) => return,
            _ => "unexpected".to_owned(),
        });
    };
    let plan = session.plan(selection, settings, None);
    session.run(plan, &Arc::default(), &mut listener).unwrap();
    events
}

#[test]
fn a_later_run_uses_what_an_earlier_one_stored_and_sees_what_changed() {
    let folder = tempfile::tempdir().unwrap();
    let suite = folder.path().canonicalize().unwrap().join("suite");
    fs::create_dir(&suite).unwrap();
    let write = |name: &str, text: &str| fs::write(suite.join(name), text).unwrap();
    write("floodlit.toml", "[suite]\nsuffixes = ['.test']\n");
    write("a.test", "RUN: grep good %S/data\n");
    write("b.test", "RUN: cat %s\n");
    write("data", "good");
    let store = Store::open(&StoreOptions {
        folder: Some(folder.path().join("cache")),
        results: true,
    });
    let session = Session::new(store, 1, None).unwrap();

    let expect =
        |a: &str, b: &str| assert_eq!(run(&session, &suite), ["started 2", a, b, "complete"]);
    expect("a.test PASS ran", "b.test PASS ran");
    expect("a.test PASS cached", "b.test PASS cached");
    write("data", "evil");
    expect("a.test FAIL ran", "b.test PASS cached");
    session.close().unwrap();
}
