//! `floodlit run` through a coordinator.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use crate::fixture::{Fleet, Process, was_remote, worker_words};
use crate::support::link::Link;
use crate::support::{BASH, Project, Ran, SLOW_START, real_lit, wait_until};

/// `show NAME` prints a file that no command names.
fn add_show(project: &Project) {
    let inputs = project.path("suite/Inputs");
    project.script("bin/show", &format!("exec cat '{}'/$1", inputs.display()));
}

#[test]
fn two_workers_give_lits_verdicts_in_both_shells() {
    let fleet = Fleet::start(&[]);
    let _workers = [fleet.worker("a"), fleet.worker("b")];
    let project = &fleet.project;
    add_show(project);
    project.write("suite/Inputs/caf\u{e9} 1", "hello\n");
    project.write("suite/Inputs/tree/deep/leaf", "leaf\n");
    project.test("named", &["grep hello '%S/Inputs/caf\u{e9} 1'"]);
    project.test("unnamed", &["show tree/deep/leaf | grep leaf"]);
    project.test("listed", &["ls -R %S/Inputs | grep leaf"]);
    project.test("scratch", &["echo a > %t", "cp %t %t.b", "diff %t %t.b"]);
    project.test("fails", &["grep goodbye %S/Inputs/tree/deep/leaf"]);
    project.test("strays", &["touch %S/../stray"]);
    project.write("suite/expected.test", "RUN: false\nXFAIL: *\n");
    project.write("suite/unsupported.test", "RUN: true\nREQUIRES: nothing\n");
    for config in ["", BASH] {
        project.configure(config);
        let ours = fleet.run(&["--no-cache"]);
        let lits = Ran::with_results(project.command(real_lit()).arg("suite"));
        assert_eq!(ours.expect_exit(1).codes(), lits.codes());
        for name in ["named", "unnamed", "listed", "scratch"] {
            assert!(was_remote(ours.test(name)), "{name}: {}", ours.stderr);
        }
        assert!(!was_remote(ours.test("fails")) && !was_remote(ours.test("strays")));
    }
}

#[test]
fn a_file_that_was_not_shipped_makes_no_pass() {
    let fleet = Fleet::start(&[]);
    let _worker = fleet.worker("a");
    let project = &fleet.project;
    add_show(project);
    project.write("suite/Inputs/present", "");
    project.write("suite/Inputs/.private", "a private key");
    for name in ["present", ".private", "absent"] {
        let test = format!("not{name}");
        project.test(&test, &[&format!("sh -c '! show {name}'")]);
    }
    let ran = fleet.run(&[]);
    let expected = [
        ("not.private", "FAIL"),
        ("notabsent", "PASS"),
        ("notpresent", "FAIL"),
    ];
    assert_eq!(ran.codes(), expected.into());
    assert!(was_remote(ran.test("notabsent")), "{}", ran.stderr);
    // A worker's word that a test wanted it does not get a hidden file sent.
    assert!(fleet.has_blob(&fs::read(project.path("bin/show")).unwrap()));
    assert!(!fleet.has_blob(b"a private key"));
}

#[test]
fn another_client_gets_the_passes_until_an_input_changes() {
    let fleet = Fleet::start(&[]);
    let _worker = fleet.worker("a");
    let project = &fleet.project;
    add_show(project);
    project.write("suite/Inputs/data", "one");
    project.test("reads", &["show data | grep one"]);
    project.test("other", &["true"]);
    let afresh = |flags: &[&str]| {
        fs::remove_dir_all(project.path("cache")).ok();
        fleet.run(flags)
    };
    assert_eq!(afresh(&["--remote-read-only"]).executed().len(), 2);
    assert_eq!(afresh(&[]).executed().len(), 2);
    assert_eq!(afresh(&[]).expect_exit(0).executed().len(), 0);
    project.write("suite/Inputs/data", "two");
    assert_eq!(afresh(&[]).expect_exit(1).executed(), ["reads"]);

    let cache_alone = ["--coordinator=", "--remote-cache", &fleet.url];
    // The fleet's passes were not this machine's.
    assert_eq!(afresh(&cache_alone).executed().len(), 2);
    assert_eq!(afresh(&cache_alone).executed(), ["reads"]);
}

#[test]
fn the_config_names_the_coordinator_and_keeps_tests_here() {
    let fleet = Fleet::start(&[]);
    let _worker = fleet.worker("a");
    let project = &fleet.project;
    let config = format!(
        "[fleet]\ncoordinator = '{}'\n[tests]\nlocal = ['gpu*']",
        fleet.url
    );
    project.write("floodlit.toml", config);
    project.test("gpu", &["true"]);
    project.test("cpu", &["true"]);
    let ran = project.run(&["--no-cache", "-j1"]);
    assert_eq!(ran.expect_exit(0).test("cpu").worker, "a");
    assert!(!was_remote(ran.test("gpu")));
    assert!(!was_remote(project.run(&["--plain"]).test("cpu")));

    let unsuited = [
        "--no-cache",
        "--remote-platform=gpu=yes",
        "--remote-patience=1",
    ];
    let ran = project.run(&unsuited);
    assert!(!was_remote(ran.expect_exit(0).test("cpu")));
    assert!(ran.stderr.contains("no worker of"), "{}", ran.stderr);
    // A pass that fell back says nothing of the machines that were asked for.
    project.run(&unsuited[1..]).expect_exit(0);
    assert!(project.run(&unsuited[1..]).executed().is_empty());
    let mut command = project.floodlit();
    command.args(worker_words(&fleet.url, "b"));
    let _suited = fleet.join("b", command.arg("--platform=gpu=yes"));
    assert_eq!(project.run(&unsuited[1..2]).test("cpu").worker, "b");
}

#[test]
fn a_remote_test_meets_what_a_local_one_would() {
    let fleet = Fleet::start(&[]);
    let _worker = fleet.worker("a");
    let project = &fleet.project;
    project.write("floodlit.toml", "tests.uncached = ['uncached.test']");
    project.test("uncached", &["true"]);
    project.test("mask", &["touch %t && stat -c %%a %t | grep -x 600"]);
    project.test("stack", &["sh -c 'ulimit -s' | grep -x 4001"]);
    project.test("sys", &["grep . /sys/devices/system/cpu/online"]);
    let mut command = project.floodlit_after("umask 77 && ulimit -Ss 4001");
    let ran = Ran::with_results(command.args(["suite", "--coordinator", &fleet.url]));
    let remote = ran
        .expect_exit(0)
        .tests
        .iter()
        .filter(|(_, it)| was_remote(it));
    assert_eq!(
        Vec::from_iter(remote.map(|(name, _)| name)),
        ["mask", "stack", "sys"]
    );
}

#[test]
fn a_growing_file_beside_an_input_keeps_no_test_at_home() {
    let fleet = Fleet::start(&[]);
    let _worker = fleet.worker("a");
    let project = &fleet.project;
    add_show(project);
    project.write("suite/Inputs/data", "");
    project.test("reads", &["show data"]);
    let mut log = fs::File::create(project.path("suite/Inputs/build.log")).unwrap();
    let ran = std::thread::scope(|scope| {
        let run = scope.spawn(|| fleet.run(&[]));
        wait_until("the run has ended", || {
            log.write_all(b"more\n").is_ok() && run.is_finished()
        });
        run.join().unwrap()
    });
    assert!(was_remote(ran.test("reads")), "{}", ran.stderr);
}

#[test]
fn a_local_test_cannot_read_the_token_from_floodlits_process() {
    let project = Project::new();
    project.test("a", &["sh -c 'grep -az FLOODLIT_ /proc/$PPID/environ'"]);
    let mut command = project.floodlit();
    let ran = Ran::with_results(command.arg("suite").env("FLOODLIT_TOKEN", "secret"));
    let output = &ran.expect_exit(0).test("a").output;
    assert!(output.contains("FLOODLIT_LIT=") && !output.contains("=secret"));
}

#[test]
fn an_unreachable_coordinator_is_one_error_and_a_cache_one_warning() {
    // Bound and not listening, so that it refuses connections and stays ours.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("grpc://{}", socket.local_addr().unwrap());
    let project = Project::new();
    project.test("a", &["true"]);
    for (flag, url, code, words) in [
        (
            "--coordinator",
            &*url,
            3,
            "error: cannot reach the coordinator at grpc://",
        ),
        ("--coordinator", "localhost", 2, "write grpc://HOST:PORT"),
        (
            "--remote-cache",
            &*url,
            0,
            "warning: going on without the cache",
        ),
    ] {
        let ran = project.run(&[flag, url]);
        assert!(
            ran.expect_exit(code).stderr.contains(words),
            "{}",
            ran.stderr
        );
        assert_eq!(ran.stderr.lines().count(), 1, "{}", ran.stderr);
    }
}

#[test]
fn a_second_run_sends_no_file_again_and_keeps_the_token_from_tests() {
    let fleet = Fleet::start(&[]);
    let _worker = fleet.worker("a");
    let (project, link) = (&fleet.project, Link::to(&fleet.url));
    project.configure("config.environment.update(os.environ)");
    let mut rng = fastrand::Rng::with_seed(1);
    project.write(
        "suite/Inputs/large",
        Vec::from_iter((0..3 << 20).map(|_| rng.u8(..))),
    );
    project.test(
        "reads",
        &[
            "cp %S/Inputs/large %t",
            "sh -c 'test -z \"$FLOODLIT_TOKEN\"'",
        ],
    );
    let [first, second] = [(); 2].map(|()| {
        let mut command = project.floodlit();
        command.args(["suite", "--no-cache", "--coordinator", &link.url]);
        let ran = Ran::with_results(command.env("FLOODLIT_TOKEN", "secret-for-tests"));
        assert!(was_remote(ran.expect_exit(0).test("reads")));
        link.take_bytes()
    });
    assert!(
        first > 3 << 20 && second < first / 100,
        "{first}, then {second}"
    );
}

#[test]
fn a_coordinator_that_stays_away_ends_the_run_with_its_reports() {
    let mut fleet = Fleet::start(&[]);
    let _worker = fleet.worker("a");
    let command = "touch %{root}/started && sleep 1000";
    fleet.project.test("slow", &[command]);
    let mut command = fleet.project.floodlit();
    command.args([
        "suite",
        "--coordinator",
        &fleet.url,
        "--remote-patience=1",
        "--xunit-xml-output=out.xml",
    ]);
    command.stderr(fs::File::create(fleet.project.path("client.log")).unwrap());
    let mut client = Process(command.stdout(Stdio::null()).spawn().unwrap());
    fleet.wait_for_file("a", &fleet.project.path("started"));
    fleet.kill();
    assert_eq!(client.0.wait().unwrap().code(), Some(3));
    let log = fleet.project.read("client.log");
    assert!(
        log.starts_with("floodlit: error: cannot go on with the coordinator"),
        "{log}"
    );
    assert!(fleet.project.read("out.xml").contains("<skipped"));
}

#[test]
fn a_warm_tool_is_started_again_once_its_files_have_arrived() {
    let fleet = Fleet::start(&[]);
    let _worker = fleet.worker("a");
    let project = &fleet.project;
    let settings = project.write("suite/Inputs/settings", "");
    let source = format!(
        "{SLOW_START}
         int missing;
         __attribute__((constructor)) static void load(void) {{
             missing = access({settings:?}, F_OK);
         }}
         int main(void) {{ return 0; }}"
    );
    project.compile("bin/tool", &source, &[]);
    project.test("often", &["tool"; 8]);
    let ran = fleet.run(&[]);
    assert_eq!(
        ran.test("often").shortcuts,
        ["warm", "remote"],
        "{}",
        ran.stderr
    );
}

#[test]
fn a_remote_test_has_the_client_s_personality_and_rarer_limits() {
    let fleet = Fleet::start(&[]);
    let _worker = fleet.worker("one");
    let checks = [
        "grep 00040000 /proc/self/personality",
        "grep 'pending signals *777' /proc/self/limits",
    ];
    fleet.project.test("a", &checks);
    let mut client =
        fleet
            .project
            .floodlit_under(&["setarch", "-R", "prlimit", "--sigpending=777"]);
    let ran =
        crate::support::Ran::with_results(client.args(["--coordinator", &fleet.url, "suite"]));
    assert!(
        ran.expect_exit(0).test("a").used("remote") && !ran.stderr.contains("without shortcuts")
    );
}
