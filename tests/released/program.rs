//! A program that was written against release 0.1.0's client, and runs a suite.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use floodlit_client::{
    Answer, Backend, Checker, Ending, Finished, Memory, Offer, Remembering, Reply, Runner,
    Selection, Settings,
};
use floodlit_lit_compat::{LoadOptions, Order};
use floodlit_proto::{Input, InputSet, Observation, Outcome, Verdict, text};
use floodlit_report::console;
use floodlit_store::{Depth, Files};

use crate::support::Project;

/// Answers for `answered.test` with a pass, and drops every other reply.
#[derive(Default)]
struct OneAnswer {
    offered: Mutex<Vec<String>>,
}

impl Backend for OneAnswer {
    fn offer(&self, offer: Offer, reply: Reply) {
        self.offered.lock().unwrap().push(offer.job.name.clone());
        if !offer.job.name.ends_with("answered.test") {
            return;
        }
        let own = Files::default().describe(&offer.job.test_file, Depth::Read);
        reply.answer(Answer {
            outcome: Outcome {
                verdict: Verdict::Pass.into(),
                attempts: 1,
                observation: Some(Observation {
                    own: Some(set_of(own.unwrap())),
                    shared: Some(InputSet::default()),
                    ..Observation::default()
                }),
                ..Outcome::default()
            },
            worker: "elsewhere".into(),
            slot: 0,
            cached: false,
            explained: false,
        });
    }
}

fn set_of(input: Input) -> InputSet {
    InputSet {
        inputs: vec![input],
    }
}

/// Returns what `explain` said of each test before the run, and the run's results.
fn run(project: &Project, backend: Option<Arc<dyn Backend>>) -> (Vec<String>, Finished) {
    let memory = Memory::open(&Remembering {
        folder: Some(project.path("cache")),
        results: true,
    });
    let settings = Settings {
        workers: 2,
        ..Settings::default()
    };
    let mut runner = Runner::new(settings, memory).unwrap();
    let options = LoadOptions {
        inputs: vec![project.path("described")],
        ..LoadOptions::default()
    };
    let discovery = runner.discover(&options, Some(&|_| true)).unwrap();
    let mut selection = Selection::of_all(discovery).unwrap();
    selection.sort(Order::Lexical, 2, runner.memory());
    let explained = runner.explain(&selection);
    let explained = explained.map(|(test, why)| format!("{}: {}", test.path(), why.status));
    let explained = explained.collect();
    let (console, interrupted) = (console::Options::default(), AtomicBool::new(false));
    let finished = runner.run(selection, backend, &console, &interrupted);
    (explained, finished.unwrap())
}

#[test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "only Linux observes what a test reads"
)]
fn a_suite_runs_with_a_backend_and_is_then_cached() {
    let _alone = crate::CHILD_PROCESSES.lock();
    let project = Project::new();
    project.write(
        "described/floodlit.toml",
        "[suite]\nname = 'demo'\nsuffixes = ['.test']\n",
    );
    project.write("described/answered.test", "RUN: echo here > %t\n");
    project.write("described/dropped.test", "RUN: echo here > %t\n");
    project.write("described/fails.test", "RUN: cat %S/missing\n");

    let backend = Arc::new(OneAnswer::default());
    let (explained, finished) = run(&project, Some(backend.clone()));
    assert_eq!(
        explained,
        [
            "answered.test: would run",
            "dropped.test: would run",
            "fails.test: would run"
        ]
    );
    assert_eq!(backend.offered.lock().unwrap().len(), 3);
    assert_eq!((finished.ending, finished.selected), (Ending::Complete, 3));
    let records = finished.records.iter();
    let failed: BTreeMap<_, _> = records.map(|it| (&*it.path, it.code.is_failure)).collect();
    assert_eq!(
        failed,
        [
            ("answered.test", false),
            ("dropped.test", false),
            ("fails.test", true)
        ]
        .into()
    );
    let ran_here = |name| {
        project
            .path(&format!("described/Output/{name}.test.tmp"))
            .exists()
    };
    assert_eq!((ran_here("answered"), ran_here("dropped")), (false, true));

    let (explained, finished) = run(&project, None);
    assert_eq!(
        explained,
        [
            "answered.test: cached",
            "dropped.test: cached",
            "fails.test: would run"
        ]
    );
    assert_eq!((finished.tally.passes, finished.tally.cached), (2, 2));
}

#[test]
fn a_checker_notices_an_edit() {
    let project = Project::new();
    let path = text::from_os(project.write("input", "before"));
    let files = Arc::new(Files::default());
    let set = set_of(files.describe(&path, Depth::Read).unwrap());
    let checker = Checker::new(files.clone());
    assert!(checker.own_hold(&set) && checker.shared_hold(&set));
    project.write("input", "afterwards");
    files.begin_epoch();
    assert!(!checker.own_hold(&set) && !checker.shared_hold(&set));
}
