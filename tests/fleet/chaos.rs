//! Whole runs, with faults drawn from a seeded deck. `FLOODLIT_TEST_FAULT_RUNS` says how many.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::fixture::{Fleet, Process, was_remote, worker_words};
use crate::support::link::Link;
use crate::support::{FLOODLIT, Project, read_results, wait_until};

const TESTS: usize = 60;
/// These stop themselves until the harness lets them go on, so a run cannot outpace its faults.
const PAUSING_TESTS: usize = TESTS / 2;
const FAULTS_PER_RUN: usize = 3;
/// A worker with this limit on its stack fails tests that pass elsewhere.
const ODD_LIMIT: u32 = 4001;
const LONGER_THAN_A_HEARTBEAT: Duration = Duration::from_millis(2500);

#[derive(Clone, Copy, Debug)]
enum Fault {
    WorkerDies,
    WorkerHangs,
    WorkerDrains,
    WorkerIsWrong,
    WorkerIsCutOff,
    WorkerLinkStalls,
    DiskFills,
    BlobsAreDamaged,
    ClientIsCutOff,
    ClientLinkStalls,
    OtherClientLeaves,
    CoordinatorRestarts,
}
use Fault::*;

const DECK: [Fault; 12] = [
    WorkerDies,
    WorkerHangs,
    WorkerDrains,
    WorkerIsWrong,
    WorkerIsCutOff,
    WorkerLinkStalls,
    DiskFills,
    BlobsAreDamaged,
    ClientIsCutOff,
    ClientLinkStalls,
    OtherClientLeaves,
    CoordinatorRestarts,
];

#[test]
fn every_test_gets_its_verdict_once_whatever_goes_wrong() {
    run_through_deck(DECK.len() / FAULTS_PER_RUN, false);
}

#[test]
fn so_it_does_on_workers_in_containers() {
    run_through_deck(1, true);
}

fn run_through_deck(default_runs: usize, in_containers: bool) {
    let runs = std::env::var("FLOODLIT_TEST_FAULT_RUNS").ok();
    let runs = runs.map_or(default_runs, |it| it.parse().unwrap());
    let (mut rng, mut deck) = (fastrand::Rng::with_seed(1), Vec::new());
    for _ in 0..runs {
        if deck.is_empty() {
            deck = DECK.to_vec();
            rng.shuffle(&mut deck);
        }
        let faults = deck.drain(..FAULTS_PER_RUN);
        run_with(
            faults
                .map(|it| (it, rng.usize(1..PAUSING_TESTS / 2)))
                .collect(),
            in_containers,
        );
    }
}

/// Returns each test's verdict. A lost input, or a write that fails, would turn some around.
fn write_suite(project: &Project) -> BTreeMap<String, &'static str> {
    let inputs = project.path("suite/Inputs");
    let show =
        format!("[ $(ulimit -s) != {ODD_LIMIT} ] && kill -STOP $$ && cat {inputs:?}/$1/data");
    project.script("bin/show", &show);
    let write = |number: usize| {
        project.write(
            &format!("suite/Inputs/{number}/data"),
            format!("is {number}\n"),
        );
        let (command, verdict) = match number % 10 {
            0 => ("grep other %S/Inputs/N/data", "FAIL"),
            1 => ("! cat %S/Inputs/N/data", "FAIL"),
            2 => ("! cp %S/Inputs/N/data %t", "FAIL"),
            3 | 4 => ("cp %S/Inputs/N/data %t && grep N %t", "PASS"),
            _ => ("show N > %t && grep 'is N' %t", "PASS"),
        };
        let name = number.to_string();
        project.test(&name, &[&command.replace('N', &name)]);
        (name, verdict)
    };
    (0..TESTS).map(write).collect()
}

/// The ids of the project's `show` processes that have stopped themselves.
fn paused_attempts(project: &Project) -> Vec<String> {
    let show = project.path("bin/show").display().to_string();
    let has = |pid: &str, file: &str, text: &str| {
        fs::read_to_string(format!("/proc/{pid}/{file}")).is_ok_and(|it| it.contains(text))
    };
    let names = fs::read_dir("/proc").unwrap().flatten();
    let pids = names.filter_map(|it| it.file_name().into_string().ok());
    pids.filter(|pid| has(pid, "stat", ") T ") && has(pid, "cmdline", &show))
        .collect()
}

fn results_shown(project: &Project) -> usize {
    let is_result = |line: &&str| line.ends_with(&format!(" of {TESTS})"));
    project.read("client.out").lines().filter(is_result).count()
}

/// Each fault strikes at the pause with its number, and has a worker of its own.
fn run_with(faults: Vec<(Fault, usize)>, in_containers: bool) {
    let mut fleet = Fleet::start(&["--worker-timeout=2"]);
    let expected = write_suite(&fleet.project);
    let _steady = start_worker(&fleet, &fleet.url, "steady", "true", in_containers);
    let start = |(fault, _): &(Fault, usize)| Victim::start(&fleet, *fault, in_containers);
    let mut victims: Vec<Victim> = faults.iter().map(start).collect();

    let link = Link::to(&fleet.url);
    let mut command = client(&fleet.project, &link.url);
    command.args(["-o", "results.json"]);
    command.stdout(File::create(fleet.project.path("client.out")).unwrap());
    command.stderr(File::create(fleet.project.path("client.log")).unwrap());
    let mut client = Process(command.spawn().unwrap());
    let (mut pauses, mut struck) = (0, 0);
    wait_until("the client ends", || {
        for pid in paused_attempts(&fleet.project) {
            pauses += 1;
            for ((fault, pause), victim) in faults.iter().zip(&mut victims) {
                if *pause == pauses {
                    victim.strike(*fault, &mut fleet, &link);
                    assert!(results_shown(&fleet.project) < TESTS, "{fault:?} came late");
                    struck += 1;
                }
            }
            // The fault may have ended the process.
            let resume = format!("kill -CONT {pid}");
            Command::new("sh").args(["-c", &resume]).output().unwrap();
        }
        client.0.try_wait().unwrap().is_some()
    });

    let code = client.0.wait().unwrap().code();
    let story = format!("{faults:?}\n{}", fleet.project.read("client.log"));
    let shown = results_shown(&fleet.project);
    assert_eq!(
        (code, shown, struck),
        (Some(1), TESTS, faults.len()),
        "{story}"
    );
    let results = read_results(&fleet.project.path("results.json"));
    for (name, verdict) in expected {
        assert_eq!(
            results[&name].code, verdict,
            "{name}: {:?}\n{story}",
            results[&name]
        );
    }
    let remote = results.values().filter(|it| was_remote(it)).count();
    assert!(remote > 0, "{story}");
    println!("{faults:?}: {remote} tests decided elsewhere");
}

fn client(project: &Project, url: &str) -> Command {
    let mut command = project.floodlit();
    command.args(["suite", "-j1", "--order=lexical", "--coordinator", url]);
    command
}

/// A container here has a small `/tmp` of its own, which hides the project, and can make no namespace.
fn start_worker(fleet: &Fleet, url: &str, name: &str, setup: &str, in_container: bool) -> Process {
    let start = match in_container {
        false => r#"exec "$0" "$@""#,
        true => {
            r#"exec 9<"$0" && mount -t tmpfs -o size=64m tmpfs /tmp && cd /tmp &&
            echo 0 >/proc/sys/user/max_user_namespaces &&
            exec /proc/self/fd/9 "$@" --isolation=container"#
        }
    };
    // The worker must be root only if the client is.
    let mut command = fleet.project.command("unshare");
    command.args([
        "-cm",
        "--keep-caps",
        "sh",
        "-c",
        &format!("{setup} && {start}"),
        FLOODLIT,
    ]);
    fleet.join(name, command.args(worker_words(url, name)))
}

struct Victim {
    link: Link,
    worker: Process,
    other_client: Option<Process>,
}

impl Victim {
    fn start(fleet: &Fleet, fault: Fault, in_container: bool) -> Victim {
        let (name, link) = (format!("{fault:?}"), Link::to(&fleet.url));
        let setup = match fault {
            DiskFills if !in_container => {
                format!("mkdir {name} && mount -t tmpfs -o size=64m tmpfs {name}")
            }
            WorkerIsWrong => format!("ulimit -s {ODD_LIMIT}"),
            _ => "true".to_owned(),
        };
        let worker = start_worker(fleet, &link.url, &name, &setup, in_container);
        let other_client = matches!(fault, OtherClientLeaves).then(|| {
            let mut command = client(&fleet.project, &fleet.url);
            command.args([
                "--no-cache",
                "--cache-dir=other-cache",
                "--filter=[5-9].test",
            ]);
            Process(command.stdout(Stdio::null()).spawn().unwrap())
        });
        Victim {
            link,
            worker,
            other_client,
        }
    }

    fn strike(&mut self, fault: Fault, fleet: &mut Fleet, client_link: &Link) {
        let work_dir = PathBuf::from(format!("/proc/{}/cwd/{fault:?}", self.worker.0.id()));
        match fault {
            WorkerDies => self.worker.signal("KILL"),
            WorkerHangs => self.worker.signal("STOP"),
            WorkerDrains => self.worker.signal("TERM"),
            WorkerIsWrong => {}
            WorkerIsCutOff => self.link.cut(),
            WorkerLinkStalls => self.link.stall(LONGER_THAN_A_HEARTBEAT),
            DiskFills => {
                let full = fs::write(work_dir.join("filler"), vec![1; 64 << 20]).unwrap_err();
                assert_eq!(full.kind(), std::io::ErrorKind::StorageFull);
            }
            BlobsAreDamaged => {
                for folder in [fleet.project.path("state"), work_dir] {
                    damage_every_blob(&folder);
                }
                // It must then lay its files out again.
                self.link.cut();
            }
            ClientIsCutOff => client_link.cut(),
            ClientLinkStalls => client_link.stall(LONGER_THAN_A_HEARTBEAT),
            OtherClientLeaves => self.other_client = None,
            CoordinatorRestarts => fleet.restart(),
        }
    }
}

fn damage_every_blob(folder: &Path) {
    let shelves = fs::read_dir(folder.join("blobs/v1")).unwrap();
    let shelves = shelves.flatten().filter(|it| it.file_name().len() == 2);
    for blob in shelves.flat_map(|it| fs::read_dir(it.path()).unwrap().flatten()) {
        if let Ok(mut file) = File::options().write(true).open(blob.path()) {
            std::io::Write::write_all(&mut file, b"\x01").unwrap();
        }
    }
}
