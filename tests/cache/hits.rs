//! An edit reruns the tests that it can affect, and no other.

use std::fs::{self, File};
use std::os::unix::fs::symlink;

use crate::fixture::{NONE, cache_mended_tests, expect_failing, fill_cache};
use crate::support::{BASH, Project, Ran};

#[test]
fn a_hit_has_the_output_of_its_pass_and_is_counted_once() {
    let project = Project::new();
    project.test("a", &["echo hello"]);
    let [first, second] = [(); 2].map(|()| project.run(&[]));
    assert!(second.test("a").cached);
    assert!(first.test("a").output.contains("hello"));
    assert_eq!(second.test("a").output, first.test("a").output);
    assert_eq!(first.stderr, "");
    assert_eq!(
        second.stderr,
        "floodlit: 1 of 1 passes came from the cache\n"
    );
    assert_eq!(project.run(&["-q"]).stderr, "");
}

#[test]
fn editing_a_test_reruns_it_even_if_no_command_reads_it() {
    let project = Project::new();
    project.test("a", &["true"]);
    fill_cache(&project);
    project.write("suite/a.test", "RUN: true\nA remark.\n");
    assert_eq!(project.run(&[]).expect_exit(0).executed(), ["a"]);
}

#[test]
fn an_input_edited_with_size_and_time_kept_reruns_its_reader() {
    let project = Project::new();
    let padding = "\n".repeat(300_000);
    let data = project.write("suite/Inputs/data", format!("good{padding}"));
    project.test("a", &["grep good %S/Inputs/data"]);
    fill_cache(&project);

    let modified = fs::metadata(&data).unwrap().modified().unwrap();
    project.write("suite/Inputs/data", format!("evil{padding}"));
    File::open(&data).unwrap().set_modified(modified).unwrap();
    expect_failing(&project, &["a"]);

    // The failure ended the old pass.
    project.write("suite/Inputs/data", format!("good{padding}"));
    assert_eq!(project.run(&[]).expect_exit(0).executed(), ["a"]);
}

#[test]
fn a_tool_and_its_library_are_inputs_by_content() {
    let project = Project::new();
    let library = |code: u8| {
        let source = format!("int answer(void) {{ return {code}; }}");
        project.compile("bin/libanswer.so", &source, &["-shared", "-fPIC"]);
    };
    let tool = |extra: u8| {
        // Only a tool that is slow to start is started warm.
        let source = format!(
            "volatile char table[4 << 20];
             __attribute__((constructor)) void fill(void) {{
                 for (int at = 0; at < sizeof table; at += 4096) table[at] = 1;
             }}
             int answer(void);
             int main(void) {{ return answer() + {extra}; }}"
        );
        let flags = ["-Lbin", "-lanswer", "-Wl,-rpath,$ORIGIN"];
        project.compile("bin/tool", &source, &flags);
    };
    library(0);
    tool(0);
    let users = ["a", "b", "c", "d", "e", "f"];
    for name in users {
        project.test(name, &["tool", "tool"]);
    }
    fill_cache(&project);
    let hits = project.run(&[]);
    let mut shortcuts = hits.tests.values().flat_map(|test| &test.shortcuts);
    assert!(shortcuts.any(|name| name == "warm"), "{hits:?}");

    let builds: [&dyn Fn(_); 2] = [&library, &tool];
    for build in builds {
        build(0);
        assert_eq!(project.run(&[]).expect_exit(0).executed(), NONE);
        build(1);
        expect_failing(&project, &users);
        build(0);
        assert_eq!(project.run(&[]).expect_exit(0).executed(), users);
        cache_mended_tests(&project);
    }
}

#[test]
fn a_file_that_was_absent_is_an_input() {
    let project = Project::new();
    project.test("a", &["not cat %{root}/later"]);
    fill_cache(&project);
    project.write("later", "");
    expect_failing(&project, &["a"]);
}

#[test]
fn a_tool_shadowed_on_the_path_is_seen() {
    let project = Project::new();
    project.test("a", &["uname"]);
    fill_cache(&project);
    project.script("bin/uname", "exit 1");
    expect_failing(&project, &["a"]);
}

#[test]
fn a_listing_is_an_input() {
    let project = Project::new();
    project.write("data/one", "");
    project.test("a", &["ls %{root}/data > %t", "not grep two %t"]);
    fill_cache(&project);
    project.write("data/two", "");
    expect_failing(&project, &["a"]);
}

#[test]
fn a_link_and_a_mode_are_inputs_and_a_time_is_not() {
    let project = Project::new();
    let tool = project.script("data/runnable", "");
    project.write("data/inert", "");
    symlink("runnable", project.path("data/link")).unwrap();
    project.test("a", &["test -x %{root}/data/link"]);
    fill_cache(&project);

    let long_ago = std::time::UNIX_EPOCH;
    File::open(tool).unwrap().set_modified(long_ago).unwrap();
    assert_eq!(project.run(&[]).executed(), NONE);

    project.set_mode("data/runnable", 0o644);
    expect_failing(&project, &["a"]);
    project.set_mode("data/runnable", 0o755);
    fs::remove_file(project.path("data/link")).unwrap();
    symlink("inert", project.path("data/link")).unwrap();
    expect_failing(&project, &["a"]);
}

#[test]
fn devices_and_scratch_files_are_no_inputs_but_paths_through_them_are() {
    let project = Project::new();
    project.write("data/file", "good");
    let own = "head -c 9 /dev/urandom /proc/self/status /dev/null > %t";
    project.test("own", &[own, "cat %t", "sh -c 'date > $TMPDIR/now'"]);
    let through_proc = ["cd %{root}/data", "grep good /proc/self/cwd/file"];
    project.test("through-proc", &through_proc);
    project.test(
        "through-scratch",
        &["ln -s %{root}/data %t", "grep good %t/file"],
    );
    fill_cache(&project);

    project.write("data/file", "evil");
    expect_failing(&project, &["through-proc", "through-scratch"]);
}

#[test]
fn bash_scripts_are_cached_too() {
    let project = Project::with_config(BASH);
    project.write("data", "good");
    project.test("a", &["for f in %{root}/data; do grep good $f; done"]);
    fill_cache(&project);
    project.write("data", "evil");
    expect_failing(&project, &["a"]);
}

#[test]
fn the_environment_the_umask_and_the_limits_are_in_the_key() {
    let project = Project::with_config(
        "config.environment.update((k, os.environ[k]) for k in ['MODE', 'SSH_TTY'])",
    );
    project.test("a", &["true"]);
    let is_cached = |settings: &str| {
        let usual = "umask 22; ulimit -Sn 500; export MODE=a SSH_TTY=a";
        let mut shell = project.floodlit_after(&format!("{usual}; {settings}"));
        Ran::with_results(shell.arg("suite"))
            .expect_exit(0)
            .test("a")
            .cached
    };
    assert!(!is_cached(":"));
    assert!(is_cached("SSH_TTY=b"));
    assert!(is_cached("export TMPDIR=$PWD/bin"));
    assert!(!is_cached("MODE=b"));
    assert!(!is_cached("umask 77"));
    assert!(!is_cached("ulimit -Hn 600"));
    for limit in ["sigpending=777", "msgqueue=777", "locks=777"] {
        assert!(!is_cached(&format!("prlimit --pid $$ --{limit}")));
    }
    let first_core = "$(taskset -cp $$ | sed 's/.*: //; s/[-,].*//')";
    let has_one_core = std::thread::available_parallelism().unwrap().get() == 1;
    let on_one_core = format!("taskset -cp {first_core} $$");
    assert_eq!(is_cached(&on_one_core), has_one_core);
}

#[test]
fn checkouts_share_hits_only_if_they_ask_to() {
    for shares in [false, true] {
        let projects = [(); 2].map(|()| Project::new());
        let cache = projects[0].path("cache");
        for project in &projects {
            let settings = format!("[cache]\nshare_across_paths = {shares}\n");
            project.write("floodlit.toml", settings);
            project.write("suite/Inputs/data", "good");
            project.test("a", &["grep good %S/Inputs/data"]);
        }
        let run = |project: &Project| project.run(&["--cache-dir", cache.to_str().unwrap()]);
        run(&projects[0]).expect_exit(0);
        let second = run(&projects[1]);
        assert_eq!(second.test("a").cached, shares);
        let own_path = projects[1].path("suite/Inputs/data");
        assert!(second.test("a").output.contains(own_path.to_str().unwrap()));

        projects[1].write("suite/Inputs/data", "evil");
        assert_eq!(run(&projects[1]).test("a").code, "FAIL");
    }
}

#[test]
fn the_order_in_time_of_files_that_were_only_looked_at() {
    let project = Project::new();
    for (name, time) in [("source", 1000), ("built", 2000)] {
        project.write(name, name);
        project.set_time(name, time);
    }
    let read = "/bin/cat %{root}/built %{root}/source";
    project.test("a", &[read, "test %{root}/built -nt %{root}/source"]);
    fill_cache(&project);
    project.set_time("built", 3000);
    assert_eq!(project.run(&[]).executed(), NONE);
    project.set_time("source", 3000);
    let why = project.call(&["why", "suite/a.test"]);
    assert!(
        why.stdout.contains("built is no longer newer than"),
        "{why:?}"
    );
    expect_failing(&project, &["a"]);
}

#[test]
fn the_content_of_a_file_whose_time_counts_too() {
    let project = Project::new();
    for (name, time) in [("older", 1000), ("newer", 2000)] {
        project.write(name, "good");
        project.set_time(name, time);
    }
    let order = "test %{root}/newer -nt %{root}/older";
    project.test("a", &[order, "grep good %{root}/newer"]);
    fill_cache(&project);
    project.write("newer", "evil");
    expect_failing(&project, &["a"]);
}

#[test]
fn the_type_of_an_entry_that_was_listed() {
    let project = Project::new();
    project.write("folder/file", "");
    std::os::unix::fs::symlink("file", project.path("folder/entry")).unwrap();
    project.test("a", &["find %{root}/folder -type l | grep entry"]);
    fill_cache(&project);
    let replace = ["-c", "rm folder/entry && mkfifo folder/entry"];
    Ran::of(project.command("sh").args(replace)).expect_exit(0);
    expect_failing(&project, &["a"]);

    project.test("a", &["test -p %{root}/folder/entry"]);
    project.run(&[]).expect_exit(0);
    fs::remove_file(project.path("folder/entry")).unwrap();
    std::os::unix::net::UnixListener::bind(project.path("folder/entry")).unwrap();
    expect_failing(&project, &["a"]);
}

#[test]
fn what_a_test_inherits() {
    for (setup, check) in [
        ("trap '' USR1", "! sh -c 'sh -c \"kill -USR1 \\$\\$\"'"),
        ("renice -n 19 $$", "sh -c '[ $(nice) != 19 ]'"),
    ] {
        let project = Project::new();
        project.test("a", &[check]);
        let run = |setup| Ran::with_results(project.floodlit_after(setup).arg("suite"));
        run("true").expect_exit(0);
        assert!(run("true").test("a").cached, "{setup}");
        assert_eq!(run(setup).test("a").code, "FAIL", "{setup}");
    }
}

#[test]
fn times_that_are_read_through_a_bare_descriptor_count() {
    let project = Project::new();
    let source = "#include <fcntl.h>
        #include <sys/stat.h>
        long time_of(char *path) { struct stat it; fstat(open(path, O_PATH), &it); return it.st_mtime; }
        int main(int count, char **words) { return time_of(words[1]) <= time_of(words[2]); }";
    project.compile("bin/newer", source, &["-D_GNU_SOURCE"]);
    for (name, time) in [("suite/a", 2000), ("suite/b", 1000)] {
        project.write(name, "");
        project.set_time(name, time);
    }
    project.test("order", &["newer %S/a %S/b"]);
    fill_cache(&project);
    project.set_time("suite/b", 3000);
    expect_failing(&project, &["order"]);
}

#[test]
fn a_terminals_variables_count_only_for_a_test_that_may_show_them() {
    let project = Project::with_config("config.environment['BUILD_ID'] = os.environ['BUILD_ID']");
    project.write(
        "floodlit.toml",
        "[cache]\nignore_environment = ['BUILD_ID']",
    );
    project.test("quiet", &["cat %s"]);
    project.test("names", &["sh -c 'echo $TERM'"]);
    project.test("prints", &["env | cat"]);
    project.write("suite/Inputs/terminfo/x/xterm", "");
    project.test("describes", &["cat %S/Inputs/terminfo/x/xterm"]);
    project.write("suite/Inputs/open.sh", "true < /dev/tty; exit 0");
    project.test("opens", &["sh %S/Inputs/open.sh"]);
    let run = |term: &str| {
        let mut floodlit = project.floodlit();
        Ran::with_results(
            floodlit
                .arg("suite")
                .env("TERM", term)
                .env("BUILD_ID", term),
        )
    };
    run("xterm").expect_exit(0);
    assert_eq!(run("xterm").executed(), ["describes", "opens"]);
    assert_eq!(
        run("screen").executed(),
        ["describes", "names", "opens", "prints"]
    );
}
