//! Changing tokens and certificates, falling back, and the guide's recipes.

use std::fs::{self, File};
use std::process::Stdio;

use crate::dashboard::get;
use crate::fixture::{Fleet, Process, was_remote};
use crate::support::{FLOODLIT, Project, Ran, read_results, real_lit, wait_until};

const OLD: &str = "0123456789abcdef-old";
const NEW: &str = "0123456789abcdef-new";
/// On a worker it holds the run up, until the test lets it go.
const HOLD: &str = "sh -c 'case $(cat /proc/1/cmdline) in *sandbox-host*) ;; *) exit;; esac; \
    : >/tmp/started; until [ -e /tmp/go ]; do sleep 0.05; done'";

fn reload(fleet: &Fleet, word: &str) {
    let count = || fleet.project.read("coordinator.log").matches(word).count();
    let before = count();
    fleet.signal("HUP");
    wait_until("the coordinator reloads", || count() > before);
}

fn start_client(fleet: &Fleet, name: &str, token: &str, flags: &[&str]) -> Process {
    let mut client = fleet.project.floodlit();
    client.args([
        "suite",
        "--no-cache",
        "--coordinator",
        &fleet.url,
        "-o",
        name,
    ]);
    client
        .args(flags)
        .env("FLOODLIT_TOKEN", token)
        .stdout(Stdio::null());
    client.stderr(File::create(fleet.project.path(&format!("{name}.log"))).unwrap());
    Process(client.spawn().unwrap())
}

#[test]
fn a_removed_token_stops_working_and_no_run_is_lost() {
    let project = Project::new();
    let line = |token| format!("submit,work,read,write {token}\n");
    project.write("tokens", line(OLD) + &line(NEW));
    project.write("old", OLD);
    project.test("a", &["grep RUN %s"]);
    let fleet = Fleet::start_in(project, &["--tokens=tokens"]);
    let mut command = fleet.worker_command("old-worker");
    let mut old_worker = fleet.join("old-worker", command.arg("--token-file=old"));
    // No worker suits these runs yet, so both are open when the tokens change.
    let flags = ["--remote-platform=kind=new", "--remote-patience=600"];
    let clients = [("of-old", OLD), ("of-new", NEW)];
    let mut clients = clients.map(|(name, token)| start_client(&fleet, name, token, &flags));
    let opened = || {
        fleet
            .project
            .read("coordinator.log")
            .matches("run opened")
            .count()
    };
    wait_until("both runs are open", || opened() == 2);

    fleet.project.write("tokens", "submit");
    reload(&fleet, "not reloaded");
    fleet.status(&["--token-file=old"]).expect_exit(0);

    fleet.project.write("tokens", line(NEW));
    reload(&fleet, "certificates reloaded");
    fleet.status(&["--token-file=old"]).expect_exit(2);
    let bearer = format!("Authorization: Bearer {OLD}\r\n");
    assert_eq!(get(&fleet.web_url, "/api/fleet", &bearer).0, "401");
    assert_eq!(old_worker.0.wait().unwrap().code(), Some(2));

    let mut command = fleet.worker_command("new-worker");
    command
        .arg("--platform=kind=new")
        .env("FLOODLIT_TOKEN", NEW);
    let _worker = fleet.join("new-worker", &mut command);
    assert!(clients.iter_mut().all(|it| it.0.wait().unwrap().success()));
    let was_sent = |name| was_remote(&read_results(&fleet.project.path(name))["a"]);
    assert_eq!((was_sent("of-old"), was_sent("of-new")), (false, true));
    assert!(
        fleet
            .project
            .read("of-old.log")
            .contains("tests run on this machine")
    );
    assert!(!fleet.project.read("coordinator.log").contains("0123456789"));
}

fn write_certificate(project: &Project, name: &str, is_authority: bool) {
    let mut params = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    if is_authority {
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    }
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = params.self_signed(&key).unwrap().pem();
    project.write(&format!("{name}.pem"), &certificate);
    project.write("server.pem", certificate);
    project.write("server.key", key.serialize_pem());
}

#[test]
fn certificates_are_replaced_in_place_and_mistakes_are_explained() {
    let project = Project::new();
    write_certificate(&project, "first", false);
    project.test("a", &["grep RUN %s"]);
    let fleet = Fleet::start_in(project, &["--tls-cert=server.pem", "--tls-key=server.key"]);
    let (project, url) = (&fleet.project, &fleet.url);
    let _worker = fleet.join("a", fleet.worker_command("a").arg("--tls-ca=first.pem"));

    write_certificate(project, "second", false);
    reload(&fleet, "certificates reloaded");
    project.call(&["status"]).expect_exit(2);
    let config = format!("[fleet]\ncoordinator = '{url}'\ntls_ca = 'second.pem'");
    project.write("floodlit.toml", config);
    let status = Ran::of(
        project
            .floodlit()
            .arg("status")
            .current_dir(project.path("suite")),
    );
    assert!(status.expect_exit(0).stdout.contains("active"));
    assert!(was_remote(project.run(&[]).expect_exit(0).test("a")));
    wait_until("the run is closed", || {
        project.read("coordinator.log").contains("run closed")
    });
    let log = project.read("coordinator.log");
    assert!(!log.contains("cause=") && !log.contains("WARN"), "{log}");

    // The checkout may not vouch for a service that a flag names.
    fleet.status(&[]).expect_exit(3);
    fleet.run(&[]).expect_exit(3);

    let says = |words: &[&str], hint: &str| {
        let said = project.call(&[&["status"], words].concat()).stderr;
        assert!(said.contains(hint), "{said}");
    };
    says(
        &["--coordinator", &url.replace("grpcs", "grpc")],
        "write grpcs://",
    );
    let plain = Fleet::start(&[]);
    says(
        &[
            "--coordinator",
            &plain.url.replace("grpc", "grpcs"),
            "--tls-ca=first.pem",
        ],
        "write grpc://",
    );
    write_certificate(project, "third", true);
    reload(&fleet, "certificates reloaded");
    says(
        &["--coordinator", url, "--tls-ca=third.pem"],
        "is an authority's (CA:TRUE)",
    );
}

#[test]
fn with_a_fallback_tests_run_here_when_the_coordinator_is_down() {
    let mut fleet = Fleet::start(&[]);
    let _worker = fleet.worker("a");
    fleet.project.test("held", &[HOLD]);
    fleet.project.test("fails", &["false"]);
    let flags = ["--remote-fallback", "--remote-patience=1"];
    let mut client = start_client(&fleet, "results", "", &flags);
    fleet.wait_for_start("a");
    fleet.kill();
    assert_eq!(client.0.wait().unwrap().code(), Some(1));
    assert_eq!(
        read_results(&fleet.project.path("results"))["held"].code,
        "PASS"
    );

    let ran = fleet.run(&flags);
    assert_eq!(
        ran.expect_exit(1).codes(),
        [("fails", "FAIL"), ("held", "PASS")].into()
    );
    assert_eq!(ran.stderr.matches("warning").count(), 1, "{}", ran.stderr);
    assert!(
        ran.stderr
            .contains("tests run on this machine: cannot reach the coordinator")
    );
    fleet.run(&[]).expect_exit(3);
}

#[test]
fn a_worker_is_ready_only_while_it_is_connected() {
    let mut fleet = Fleet::start(&[]);
    let _worker = fleet.join(
        "a",
        fleet.worker_command("a").arg("--health-listen=127.0.0.1:0"),
    );
    let log = fleet.project.read("a.log");
    let address = log
        .split("address=")
        .nth(1)
        .unwrap()
        .lines()
        .next()
        .unwrap();
    wait_until("it is ready", || get(address, "/", "").0 == "200");
    fleet.kill();
    wait_until("it is not ready", || get(address, "/", "").0 == "503");
}

/// The shell commands under a heading of the guide, as they stand there.
fn commands_under(heading: &str) -> String {
    let guide = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/guides/fleet.md");
    let guide = fs::read_to_string(guide).unwrap();
    let (_, section) = guide.split_once(&format!("# {heading}\n")).unwrap();
    let blocks = section
        .split("\n##")
        .next()
        .unwrap()
        .split("```sh\n")
        .skip(1);
    let commands: String = blocks.map(|it| it.split("```").next().unwrap()).collect();
    assert!(!commands.is_empty(), "{heading}");
    commands
}

/// The guide listens on every address, so it is followed in a network of its own.
#[test]
fn the_guide_works_word_for_word() {
    let project = Project::new();
    let config = project
        .read("suite/lit.cfg.py")
        .replace("'suite'", "'test'");
    project.write("build/test/lit.cfg.py", config);
    project.write("build/test/a.test", "RUN: grep RUN %s");
    std::os::unix::fs::symlink(FLOODLIT, project.path("bin/floodlit")).unwrap();
    let [coordinator, worker, client] = [
        "3. Start the coordinator",
        "4. Start the workers",
        "5. Run tests",
    ]
    .map(commands_under);
    let steps = [
        "set -e; HOST=localhost; PATH=$PWD/bin:$PATH
        python3 -c 'import fcntl, socket; s = socket.socket(); \
fcntl.ioctl(s, 0x8914, b\"lo\".ljust(16, b\"\\0\") + b\"\\1\".ljust(24, b\"\\0\"))'
        await() { for _ in $(seq 1200); do eval \"$1\" && return; sleep 0.1; done; false; }
        joined() { await \"[ \\$(grep -c 'worker joined' log) -ge $1 ]\"; }",
        &commands_under("1. Make a certificate"),
        &commands_under("2. Make the tokens"),
        &coordinator,
        &worker,
        "joined 1",
        &client,
        &commands_under("Watch it"),
        "python3 -c 'import ssl, urllib.request as it; print(it.urlopen(it.Request(\
\"https://localhost:7072/api/fleet\", headers={\"Authorization\": \"Bearer \" + \
open(\"ci.token\").read().strip()}), context=ssl.create_default_context(cafile=\"ca.pem\")).read())'",
        &commands_under("Change a token or a certificate"),
        "await 'grep -q reloaded log'",
        // The upgrade happens under a run whose test takes a while.
        "echo 'RUN: sleep 4' > build/test/a.test",
        &format!("{{ {client}}} & run=$!"),
        "await '[ $(grep -c \"run opened\" log) = 2 ]'",
        &commands_under("Upgrade the coordinator"),
        &coordinator,
        "joined 2",
        &commands_under("Upgrade a worker"),
        &worker,
        "joined 3; wait $run",
    ];
    project.write("steps", steps.join("\n"));
    let mut shell = project.command("unshare");
    shell.args([
        "-rnpf",
        "--mount-proc",
        "--kill-child",
        "bash",
        "-c",
        "bash steps 2>log",
    ]);
    shell.env("FLOODLIT_CACHE_DIR", project.path("cache"));
    let ran = Ran::of(shell.env("FLOODLIT_LIT", real_lit()));
    let log = project.read("log");
    assert_eq!(ran.exit_code, Some(0), "{}{log}", ran.stdout);
    assert_eq!(log.matches("1 ran on other machines").count(), 2, "{log}");
    assert_eq!(
        log.matches("the report is at https://localhost:7072/runs/")
            .count(),
        2,
        "{log}"
    );
    assert!(
        ran.stdout.contains(r#""label":"1 test of demo""#),
        "{}",
        ran.stdout
    );
}
