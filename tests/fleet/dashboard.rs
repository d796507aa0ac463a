//! The dashboard, and the runs that a coordinator remembers.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use floodlit_proto::grpc::fleet::OpenRun;
use serde_json::{Value, json};

use crate::fixture::{Fleet, Process};
use crate::support::browser::Browser;
use crate::support::{Project, Ran, wait_until};

const MARKUP: &str = "<img src=x onerror=ran=1><b>";
const TOKEN: &str = "0123456789abcdef-all";
const WORK_TOKEN: &str = "0123456789abcdef-work";

/// The status line, and the body.
pub fn get(url: &str, path: &str, headers: &str) -> (String, String) {
    let host = url.trim_start_matches("http://");
    let mut socket = TcpStream::connect(host).unwrap();
    let host = match headers.contains("Host:") {
        true => String::new(),
        false => format!("Host: {host}\r\n"),
    };
    let request = format!("GET {path} HTTP/1.0\r\n{host}{headers}\r\n");
    socket.write_all(request.as_bytes()).unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    (head.split(' ').nth(1).unwrap().to_owned(), body.to_owned())
}

fn api(fleet: &Fleet, path: &str) -> Value {
    serde_json::from_str(&get(&fleet.web_url, path, "").1).unwrap()
}

fn with_tokens(project: Project) -> Fleet {
    let tokens = format!("submit,read,write {TOKEN}\nwork {WORK_TOKEN}\n");
    project.write("tokens", tokens);
    Fleet::start_in(project, &["--tokens=tokens"])
}

#[test]
fn a_run_is_followed_to_its_report_by_keyboard_on_a_phone() {
    let fleet = with_tokens(Project::with_config(&format!("config.name = '{MARKUP}'")));
    let project = &fleet.project;
    let long = "w".repeat(150);
    project.test(
        &format!("a{MARKUP}{long}"),
        &[&format!("sh -c 'echo \"error: {MARKUP}\" >&2; false'")],
    );
    project.test("b", &["true"]);
    project.script("bin/wait-for", r#"until [ -e "$1" ]; do sleep 0.05; done"#);
    project.test("waits", &["wait-for %{root}/go"]);
    project.write("floodlit.toml", "[tests]\nlocal = ['**/waits.test']");
    let mut worker = fleet.project.command(crate::support::FLOODLIT);
    worker.args([
        "worker",
        "--coordinator",
        &fleet.url,
        "--work-dir=a",
        "--name",
        MARKUP,
    ]);
    worker.args(["--platform", &format!("{long}=<b>")]);
    let _worker = fleet.join("a", worker.env("FLOODLIT_TOKEN", WORK_TOKEN));

    let mut browser = Browser::new(360, 640);
    browser.open(&fleet.web_url.replace("//", &format!("//me:{TOKEN}@")));
    browser.wait_for_text("1 worker, with 0 of");

    let mut client = project.floodlit();
    client.args(["suite", "-j2", "--coordinator", &fleet.url]);
    client.envs([("GITHUB_ACTOR", MARKUP), ("GITHUB_HEAD_REF", MARKUP)]);
    client.envs([
        ("GITHUB_REF", "refs/pull/7/merge"),
        ("FLOODLIT_TOKEN", TOKEN),
    ]);
    client.stdout(Stdio::null()).stderr(Stdio::null());
    let mut client = Process(client.spawn().unwrap());
    let check_page = |browser: &mut Browser| {
        let injected = "[window.ran ?? 0, document.querySelectorAll('img, b').length]";
        assert_eq!(browser.value(injected), json!([0, 0]));
        assert!(!browser.scrolls_sideways(), "{}", browser.text());
    };
    browser.wait_for_text("2 of 3 · 1 failed · 1 passed");
    browser.wait_for_text(&format!("{MARKUP} · pull request 7 · {MARKUP}"));
    browser.wait_for_text(&format!("FAIL: {MARKUP} :: a{MARKUP}"));
    browser.wait_for_text(&format!("error: {MARKUP}"));
    check_page(&mut browser);

    // The focus must outlast the page's updates.
    browser.tab_to("#live a");
    let before = browser.text();
    browser.wait_for(&format!("document.body.innerText !== {}", json!(before)));
    browser.press("Enter");
    browser.wait_for("location.pathname.startsWith('/runs/')");
    browser.wait_for_text("2 of 3");
    check_page(&mut browser);

    project.write("go", "");
    assert_eq!(client.0.wait().unwrap().code(), Some(1));
    browser.wait_for("document.title === 'Test Results'");
    browser.wait_for_text("2 passed");
    check_page(&mut browser);
    // A client wrote the report, so it must not be able to read the dashboard.
    let read = "fetch(location.origin + '/api/fleet').then(() => 'read', () => 'refused')";
    assert_eq!(browser.value(read), "refused");
    assert_eq!(browser.value("window.origin"), "null");

    browser.open(&fleet.web_url);
    browser.tab_to("#finished a");
    browser.wait_for_text("0% of the passes in the last 1 run");
    check_page(&mut browser);
}

#[test]
fn a_wrong_token_sees_nothing() {
    let fleet = with_tokens(Project::new());
    fleet.project.test("a", &["false"]);
    fleet
        .project
        .write("floodlit.toml", "[tests]\nlocal = ['**']");
    fleet.project.write("token", TOKEN);
    let ran = fleet.run(&["--token-file=token"]);
    let run = ran.stderr.split(&fleet.web_url).nth(1).unwrap().trim_end();
    let (api, tests) = (format!("/api{run}"), format!("/api{run}/tests"));
    for path in ["/", "/page.js", "/api/fleet", run, &api, &tests] {
        let bearer = |token| format!("Authorization: Bearer {token}\r\n");
        assert_eq!(get(&fleet.web_url, path, &bearer(TOKEN)).0, "200", "{path}");
        for header in ["".into(), bearer("0123456789abcdef"), bearer(WORK_TOKEN)] {
            let (status, body) = get(&fleet.web_url, path, &header);
            assert!(status == "401" && body.starts_with("Sign in"), "{path}");
        }
    }
}

#[test]
fn without_tokens_another_sites_name_is_refused() {
    let fleet = Fleet::start(&[]);
    for (host, status) in [
        ("site.example", "421"),
        ("localhost:1", "200"),
        ("[::1]", "200"),
    ] {
        let header = format!("Host: {host}\r\n");
        assert_eq!(get(&fleet.web_url, "/api/fleet", &header).0, status);
    }
}

#[test]
fn runs_are_remembered_across_a_restart() {
    let mut fleet = Fleet::start(&[]);
    let _worker = fleet.worker("a");
    fleet.project.test("passes", &["sleep 0.1"]);
    fleet.project.test("fails", &["false"]);
    let script = "git init -qb topic && git -c user.name=a -c user.email=a@example.com \
        commit -q --allow-empty -m a && git rev-parse HEAD";
    let commit = Ran::of(fleet.project.command("sh").args(["-c", script])).stdout;
    fleet.run(&[]).expect_exit(1);
    fleet.run(&[]).expect_exit(1);
    fleet.restart();

    let seen = api(&fleet, "/api/fleet");
    let last = &seen["finished"][0];
    assert_eq!(
        (&last["commit"], &last["branch"]),
        (&json!(commit.trim()), &json!("topic"))
    );
    assert_eq!(
        (&seen["cache"]["hits"], &seen["cache"]["passes"]),
        (&json!(1.0), &json!(2.0))
    );
    assert!(seen["cache"]["saved_seconds"].as_f64().unwrap() >= 0.1);
    let id = last["id"].as_str().unwrap();
    let tests = api(&fleet, &format!("/api/runs/{id}/tests"));
    let find = |name: &str| {
        tests
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .unwrap()
    };
    assert_eq!(find("demo :: fails.test")["code"], "FAIL");
    assert!(find("demo :: passes.test")["seconds"].as_f64().unwrap() >= 0.1);
    assert_eq!(get(&fleet.web_url, "/runs/unknown", "").0, "404");
}

#[test]
fn a_run_whose_client_is_killed_is_remembered_as_stopped() {
    let fleet = Fleet::start(&[]);
    fleet.project.test("waits", &["sleep 600"]);
    let mut client = fleet.project.floodlit();
    client.args(["suite", "--coordinator", &fleet.url]);
    let client = Process(client.stdout(Stdio::null()).spawn().unwrap());
    let state = |list: &str| api(&fleet, "/api/fleet")[list][0]["state"].clone();
    wait_until("it is live", || state("live") == "live");
    drop(client);
    wait_until("it is stopped", || state("finished") == "stopped");
    assert_eq!(state("live"), Value::Null);
}

#[tokio::test]
async fn a_worker_that_is_set_aside_shows_why() {
    let fleet = Fleet::start(&[]);
    let _worker = fleet.worker("a");
    let client = fleet.client_with("", OpenRun::default()).await;
    (0..5).for_each(|_| client.sender.refute("a"));
    while api(&fleet, "/api/fleet")["workers"][0]["state"] != "set aside" {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    let reason = "it failed tests that pass elsewhere";
    assert_eq!(api(&fleet, "/api/fleet")["workers"][0]["reason"], reason);
    let status: Value = serde_json::from_str(&fleet.status(&["--json"]).stdout).unwrap();
    assert_eq!(status["workers"][0]["reason"], reason);
    assert!(
        fleet
            .status(&[])
            .stdout
            .contains(&format!("set aside: {reason}"))
    );
}
