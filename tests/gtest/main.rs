//! Real GoogleTest programs in the cache, on a fleet and under `--affected`.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

#[path = "../support/mod.rs"]
mod support;

#[allow(dead_code)]
#[path = "../fleet/fixture.rs"]
mod fleet;

use std::sync::LazyLock;

use fleet::{Fleet, was_remote};
use support::{Project, Ran, real_lit};

const CONFIG: &str = "
config.test_format = lit.formats.GoogleTest('unit', 'Tests')
config.environment['DATA'] = os.path.join(root, 'suite', 'data')";

const CASES: &str = r#"
#include <gtest/gtest.h>
#include <csignal>
#include <fstream>
extern "C" int zero(void), zero_in_child(void);
static std::string data() {
  std::string word;
  std::ifstream(getenv("DATA")) >> word;
  return word;
}
TEST(Code, IsZero) { EXPECT_EQ(zero(), 0); }
TEST(Data, IsGood) {
  if (data() == "exit") _exit(0);
  EXPECT_EQ(data(), "good");
}
TEST(Other, IsSkipped) { GTEST_SKIP(); }
TEST(Other, DISABLED_Fails) { FAIL(); }
TEST(DeathTest, Forks) { EXPECT_DEATH({ fputs("last words", stderr); raise(zero_in_child() ? 0 : SIGKILL); }, "last words"); }
TEST(DeathTest, StartsAgain) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(_exit(3), testing::ExitedWithCode(3), "");
}
int main(int count, char **words) {
  testing::InitGoogleTest(&count, words);
  return RUN_ALL_TESTS() && data() != "ignored";
}
"#;

/// GoogleTest's header is slow to compile, so all tests share the object file.
static OBJECT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let project = Project::new();
    let mut compiler = project.command("g++");
    Ran::of(compiler.arg("-c").arg(project.write("cases.cpp", CASES))).expect_exit(0);
    std::fs::read(project.path("cases.o")).unwrap()
});

/// No case calls `unused`. It and the functions that the cases call give 0, unless they are `broken`.
fn build(project: &Project, broken: &[&str], more_source: &str) {
    let define = |name: &str| {
        format!(
            "int {name}(void) {{ return {}; }}\n",
            u8::from(broken.contains(&name))
        )
    };
    let source = ["zero", "zero_in_child", "unused"].map(define).concat() + more_source;
    let object = project.write("cases.o", &*OBJECT);
    let flags = [object.to_str().unwrap(), "-lgtest", "-lstdc++", "-lm"];
    project.compile("suite/unit/OneTests", &source, &flags);
}

fn prepare(project: &Project) {
    project.configure(CONFIG);
    project.write("suite/data", "good");
    std::fs::create_dir(project.path("suite/unit")).unwrap();
    build(project, &[], "");
}

fn new_project() -> Project {
    let project = Project::new();
    prepare(&project);
    project
}

fn case(name: &str) -> String {
    format!("unit/OneTests/{name}")
}

/// Also checks that no results file is left.
#[track_caller]
fn expect_lits_codes(project: &Project, ours: &Ran, flags: &[&str]) {
    let files = std::fs::read_dir(project.path("suite/unit")).unwrap();
    assert_eq!(files.count(), 1);
    let lits = Ran::with_results(project.command(real_lit()).arg("suite").args(flags));
    assert_eq!(ours.codes(), lits.codes(), "{ours:?}");
    assert_eq!(ours.exit_code, lits.exit_code);
}

#[test]
fn cases_are_cached_until_the_program_or_its_input_changes() {
    for flags in [&[][..], &["--no-gtest-sharding"]] {
        let project = new_project();
        let first = project.run(flags);
        assert_eq!(first.expect_exit(0).executed().len(), 4);
        let second = project.run(flags);
        assert!(second.executed().is_empty(), "{first:?}");
        assert!(second.stderr.contains("4 of 4 passes came from the cache"));
        expect_lits_codes(&project, &second, flags);

        project.write("suite/data", "evil");
        let ran = project.run(flags);
        expect_lits_codes(&project, ran.expect_exit(1), flags);
        project.write("suite/data", "good");
        build(&project, &["zero"], "");
        expect_lits_codes(&project, project.run(flags).expect_exit(1), flags);
    }
}

#[test]
fn a_program_that_exits_with_0_and_has_not_passed_always_runs() {
    let (project, flags) = (new_project(), &["--no-gtest-sharding"]);
    for word in ["exit", "ignored"] {
        project.write("suite/data", word);
        for _ in 0..2 {
            let ran = project.run(flags);
            assert_eq!(ran.expect_exit(1).executed().len(), ran.tests.len());
            expect_lits_codes(&project, &ran, flags);
        }
    }
}

#[test]
fn filters_marks_and_shuffling_get_no_pass_that_is_not_theirs() {
    let project = new_project();
    project.write("suite/data", "evil");
    for is_cached in [false, true] {
        let ran = project.run(&["--filter=OneTests/Code/"]);
        assert_eq!(ran.expect_exit(0).tests.len(), 1);
        assert_eq!(ran.test(&case("Code/IsZero")).cached, is_cached);
    }
    let marked = project.run(&["--filter=OneTests/Code/", "--xfail", &case("Code/IsZero")]);
    assert_eq!(
        marked.expect_exit(1).test(&case("Code/IsZero")).code,
        "XPASS"
    );
    assert_eq!(project.run(&[]).test(&case("Data/IsGood")).code, "FAIL");
    project.write("suite/data", "good");
    for _ in 0..2 {
        assert_eq!(project.run(&["--order=random"]).executed().len(), 4);
    }
}

#[test]
fn shards_run_on_a_fleet_and_share_their_passes() {
    let fleet = Fleet::start(&[]);
    let (_worker, project) = (fleet.worker("one"), &fleet.project);
    prepare(project);
    let ran = fleet.run(&["--remote-cache", &fleet.url]);
    assert!(ran.tests.values().all(was_remote), "{ran:?}");
    expect_lits_codes(project, ran.expect_exit(0), &[]);
    let other = fleet.run(&["--remote-cache", &fleet.url, "--cache-dir", "other"]);
    assert!(other.executed().is_empty(), "{other:?}");
    assert_eq!(other.codes(), ran.codes());
    project.write("suite/data", "evil");
    expect_lits_codes(project, fleet.run(&[]).expect_exit(1), &[]);
}

#[test]
fn shards_that_entered_no_changed_code_are_spared() {
    let project = new_project();
    project.run(&["--affected"]).expect_exit(0);
    build(&project, &["unused"], "");
    let ran = project.run(&["--affected"]);
    let why = || project.call(&["why", "suite"]).stdout;
    assert!(
        ran.tests.values().all(|it| it.by_function),
        "{ran:?}{}",
        why()
    );
    expect_lits_codes(&project, &ran, &[]);
    build(&project, &["unused", "zero"], "");
    expect_lits_codes(&project, project.run(&["--affected"]).expect_exit(1), &[]);
}

#[test]
fn code_that_only_a_death_test_enters_and_a_new_constructor_count() {
    // A new file of cases comes in through such a constructor.
    let constructor = "#include <stdlib.h>
        __attribute__((constructor)) static void add(void) { setenv(\"DATA\", \"\", 1); }";
    for (broken, more_source) in [(&["zero_in_child"][..], ""), (&[], constructor)] {
        let project = new_project();
        project.run(&["--affected"]).expect_exit(0);
        build(&project, broken, more_source);
        expect_lits_codes(&project, project.run(&["--affected"]).expect_exit(1), &[]);
    }
}
