//! Workers that can make no namespace, in a container that has none of the client's files.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};
use std::thread;

use floodlit_proto::Verdict;

use crate::fixture::{Fleet, Process, file, output, was_remote};
use crate::support::{FLOODLIT, Project, Ran, SLOW_START, wait_until};

const TOKEN: &str = "0123456789abcdef-secret";

/// The image has this machine's system, an empty `/tmp`, and a volume at `/work`.
fn container(project: &Project, user: u32, more: &[&str]) -> Command {
    let mut command = project.command("bwrap");
    command.args(["--unshare-user", "--disable-userns", "--cap-drop", "ALL"]);
    command.args([
        "--unshare-pid",
        "--die-with-parent",
        "--uid",
        &user.to_string(),
    ]);
    for folder in ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64"] {
        match fs::read_link(folder) {
            Ok(target) => command.arg("--symlink").arg(target).arg(folder),
            Err(_) => command.args(["--ro-bind-try", folder, folder]),
        };
    }
    command.args(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/work"]);
    // The test looks at the container's /tmp from outside.
    let outer = project.path(&format!("tmp-of-{user}"));
    fs::create_dir_all(&outer).unwrap();
    fs::set_permissions(&outer, fs::metadata("/tmp").unwrap().permissions()).unwrap();
    command.arg("--bind").arg(outer).arg("/tmp");
    command.args(["--ro-bind", FLOODLIT, "/floodlit", "--chdir", "/"]);
    command.args(more).arg("/floodlit");
    command
}

fn worker_command(fleet: &Fleet, user: u32, more: &[&str]) -> Command {
    let mut command = container(&fleet.project, user, more);
    command.args([
        "worker",
        "--coordinator",
        &fleet.url,
        "--work-dir=/work",
        "-j2",
    ]);
    command.args(["--name=boxed", "--log=debug"]);
    command
}

fn worker(fleet: &Fleet, user: u32, more: &[&str]) -> Process {
    let mut command = worker_command(fleet, user, more);
    fleet.join("boxed", command.arg("--isolation=container"))
}

fn own_user(project: &Project) -> u32 {
    fs::metadata(project.root()).unwrap().uid()
}

fn left_in_tmp(project: &Project, user: u32) -> Vec<String> {
    let entries = fs::read_dir(project.path(&format!("tmp-of-{user}"))).unwrap();
    let names = entries.map(|it| it.unwrap().file_name().into_string().unwrap());
    names.filter(|it| it != "floodlit-container.v1").collect()
}

#[test]
fn tests_start_warm_are_recorded_and_leave_nothing_behind() {
    let fleet = Fleet::start(&[]);
    let (project, user) = (&fleet.project, own_user(&fleet.project));
    let source = |other: u32| {
        format!("{SLOW_START} int other(void) {{ return {other}; }} int main(void) {{}}")
    };
    project.compile("bin/tool", &source(1), &[]);
    project.test("warm", &["tool"; 20]);
    project.write("suite/Inputs/é a/data", "here");
    project.set_mode("suite/Inputs/é a", 0o555);
    project.test("reads", &["grep here '%S/Inputs/é a/data' > %t"]);
    project.script("bin/miss", r#"! test -e "$1ite/Inputs/é a/data""#);
    project.test("would-pass-without-a-file", &["miss %{root}/su"]);

    let refused = Ran::of(&mut worker_command(&fleet, user, &[]));
    assert!(
        refused
            .expect_exit(2)
            .stderr
            .contains("--isolation container")
    );
    let _worker = worker(&fleet, user, &[]);
    let ran = fleet.run(&[]);
    assert_eq!(ran.test("would-pass-without-a-file").code, "FAIL");
    assert!(
        was_remote(ran.test("reads")) && was_remote(ran.test("warm")),
        "{ran:?}"
    );
    assert!(ran.test("warm").used("warm"));
    wait_until("the files are gone", || {
        left_in_tmp(project, user).is_empty()
    });

    project.compile("bin/tool", &source(2), &[]);
    assert!(fleet.run(&["--affected"]).test("warm").by_function);
    project.set_mode("suite/Inputs/é a", 0o755);
}

#[test]
fn the_images_files_are_never_replaced_and_a_difference_is_named_once() {
    let fleet = Fleet::start(&[]);
    let (project, system) = (&fleet.project, Project::new());
    let (differs, missing) = (
        system.write("differs", "client"),
        system.write("missing", ""),
    );
    for name in ["a", "b"] {
        project.test(name, &[&format!("grep client {}", differs.display())]);
    }
    project.test("wrong", &[&format!("grep image {}", differs.display())]);
    project.test("other", &["cat %s"]);
    let image = Project::new();
    image.write("differs", "image!");
    let bind = [image.root(), system.root()].map(|it| it.to_str().unwrap());
    let _worker = worker(&fleet, own_user(project), &["--bind", bind[0], bind[1]]);

    let ran = fleet.run(&[]);
    let codes = [
        ("a", "PASS"),
        ("b", "PASS"),
        ("other", "PASS"),
        ("wrong", "FAIL"),
    ];
    assert_eq!(ran.codes(), codes.into());
    assert!(was_remote(ran.test("other")) && !was_remote(ran.test("a")));
    let warning = format!(
        "{} is not the same in the container of boxed",
        differs.display()
    );
    assert_eq!(ran.stderr.matches(&warning).count(), 1, "{}", ran.stderr);
    assert_eq!(image.read("differs"), "image!");

    // The folder is below /tmp, where a missing file may be added for as long as the run lasts.
    project.test("adds", &[&format!("cat {}", missing.display())]);
    assert!(was_remote(fleet.run(&["--filter=adds"]).test("adds")));
    wait_until("it is removed", || !image.path("missing").exists());
}

#[tokio::test]
async fn a_file_goes_into_a_folder_of_the_image_only_if_that_is_given() {
    let fleet = Fleet::start(&[]);
    let mut command = worker_command(&fleet, 1000, &["--dir", "/given", "--dir", "/suite"]);
    let _worker = fleet.join(
        "boxed",
        command.args(["--isolation=container", "--writable=/given"]),
    );
    let mut client = fleet.client().await;
    crate::fixture::upload(&client.cache, b"x").await;
    let inputs = ["/given/a", "/suite/a", "/suite/new/a"].map(|path| file(path, b"x"));
    let task = client
        .task_with(
            "ls /given/* /suite/*/* && ! ls /suite/a 2>&-",
            inputs.into(),
        )
        .await;
    let listed = client.run(task).await;
    assert!(output(&listed, Verdict::Pass).contains("/given/a\n/suite/new/a"));
}

#[tokio::test]
async fn no_test_runs_in_an_output_folder_of_the_image() {
    let fleet = Fleet::start(&[]);
    let _worker = worker(&fleet, 1000, &["--dir", "/suite/Output"]);
    let mut client = fleet.client().await;
    let mut task = client.task(0, "true");
    task.job.as_mut().unwrap().scratch_base = "/suite/Output/a.ll".to_owned();
    let refusal = client.run(task).await.detail;
    assert!(
        refusal.starts_with("/suite/Output belongs to the worker's container"),
        "{refusal}"
    );
}

#[test]
fn two_clients_with_different_trees_at_one_path_get_their_own_verdicts() {
    let fleet = Fleet::start(&[]);
    let _worker = worker(&fleet, own_user(&fleet.project), &[]);
    let place = Project::new();
    let run = |word: &str| {
        let tree = Project::new();
        tree.write("suite/Inputs/word", word);
        for number in 0..20 {
            let wanted = ["salt", "pepper"][number % 2];
            let check = format!("grep {wanted} %S/Inputs/word");
            tree.test(&format!("{wanted}-{number}"), &["sleep 0.2", &check]);
        }
        let folders = [tree.root(), place.root()].map(|it| it.to_str().unwrap());
        let words = [
            "bwrap",
            "--dev-bind",
            "/",
            "/",
            "--bind",
            folders[0],
            folders[1],
        ];
        let mut client = tree.floodlit_under(&words);
        client
            .arg(place.path("suite"))
            .args(["--coordinator", &fleet.url]);
        for (name, test) in Ran::with_results(&mut client).expect_exit(1).tests.iter() {
            let passes = name.starts_with(word);
            assert_eq!(
                (test.code == "PASS", was_remote(test)),
                (passes, passes),
                "{name}"
            );
        }
    };
    thread::scope(|scope| drop(["salt", "pepper"].map(|word| scope.spawn(move || run(word)))));
    let log = fleet.project.read("boxed.log");
    assert!(
        log.contains("waiting for folders that another run has"),
        "{log}"
    );
}

#[test]
fn a_test_that_asks_for_its_user_runs_on_the_client_if_only_one_is_root() {
    let fleet = Fleet::start(&[]);
    let other = if own_user(&fleet.project) == 0 {
        1000
    } else {
        0
    };
    let _worker = worker(&fleet, other, &[]);
    fleet
        .project
        .test("asks", &[&format!("id -u | grep -x {other}")]);
    fleet.project.test("does-not", &["grep RUN %s"]);
    let ran = fleet.run(&[]);
    assert_eq!(ran.test("asks").code, "FAIL");
    assert!(was_remote(ran.test("does-not")), "{}", ran.stderr);
    assert!(
        ran.stderr
            .contains("tests that ask who their user is run here")
    );
}

#[test]
fn a_worker_that_may_not_make_the_clients_folder_says_so() {
    let fleet = Fleet::start(&[]);
    let (project, closed) = (&fleet.project, Project::new());
    let root = project.root().to_str().unwrap();
    let _worker = worker(
        &fleet,
        1000,
        &["--ro-bind", closed.root().to_str().unwrap(), root],
    );
    project.test("a", &["grep RUN %s"]);
    let ran = fleet.run(&[]);
    let warning = format!("the worker's container has no folder {root}/out");
    assert!(
        ran.expect_exit(0).stderr.contains(&warning),
        "{}",
        ran.stderr
    );
}

#[tokio::test]
async fn a_test_cannot_read_the_token_and_does_not_outlive_its_run() {
    let project = Project::new();
    project.write("tokens", format!("submit,work,read,write {TOKEN}"));
    let fleet = Fleet::start_in(project, &["--tokens=tokens"]);
    let mut command = worker_command(&fleet, 0, &["--dir", "/suite", "--as-pid-1"]);
    command
        .arg("--isolation=container")
        .env("FLOODLIT_TOKEN", TOKEN);
    let _worker = fleet.join("boxed", &mut command);
    let mut client = fleet.client_with(TOKEN, Default::default()).await;
    let script = "cat /proc/*/environ; ! (exec </proc/1/mem) && ! ls /proc/1/fd/0 -L";
    let tried = client.sh(script).await;
    assert!(!output(&tried, Verdict::Pass).contains("secret"));

    let stray = "(setsid env -i sleep 987 >/dev/null 2>&1 &); sleep 0.2";
    output(&client.sh(stray).await, Verdict::Pass);
    drop(client);
    let mut client = fleet.client_with(TOKEN, Default::default()).await;
    let gone = "while cat /proc/*/cmdline 2>&- | grep -aq 'sleep.98[7]'; do sleep 0.05; done";
    output(&client.sh(gone).await, Verdict::Pass);
}

#[test]
fn what_a_killed_worker_left_is_removed_by_the_next() {
    let fleet = Fleet::start(&[]);
    let (project, user) = (&fleet.project, own_user(&fleet.project));
    let first = worker(&fleet, user, &[]);
    let mut second = worker_command(&fleet, user, &[]);
    let second = Ran::of(second.arg("--isolation=container"));
    assert!(
        second
            .expect_exit(2)
            .stderr
            .contains("give each worker its own container")
    );

    project.test("waits", &["sleep 600"]);
    let mut client = project.floodlit();
    let client = Process(
        client
            .args(["suite", "--coordinator", &fleet.url])
            .stdout(Stdio::null())
            .spawn()
            .unwrap(),
    );
    let tree = project
        .path(&format!("tmp-of-{user}"))
        .join(project.root().strip_prefix("/tmp").unwrap());
    wait_until("the test starts", || tree.join("out/Output").exists());
    drop(first);
    drop(client);
    assert!(tree.exists());
    let journal = project.path(&format!("tmp-of-{user}/floodlit-container.v1"));
    wait_until("the worker has ended", || {
        fs::File::open(&journal).unwrap().try_lock().is_ok()
    });
    let _next = worker(&fleet, user, &[]);
    assert!(!tree.exists());
}
