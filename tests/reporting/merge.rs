//! `floodlit report`.

use crate::assert_says;
use crate::support::{Project, Ran, real_lit};

/// Tests are named after `shard`, and the failures come first.
fn junit(shard: &str, failed: usize, passed: usize) -> String {
    let case = |number| {
        let failure = format!("<failure>Exit Code: 1\nerror: no é in {shard}</failure>");
        let failure = if number < failed { &*failure } else { "" };
        format!("<testcase classname='s.{shard}' name='{number}.ll'>{failure}</testcase>\n")
    };
    let cases: String = (0..failed + passed).map(case).collect();
    format!("<testsuites>\n<testsuite name='s'>\n{cases}</testsuite>\n</testsuites>\n")
}

#[test]
fn shards_of_floodlit_and_of_lit_are_merged() {
    let project = Project::new();
    project.test("a", &["true"]);
    project.test("b", &["false"]);
    project.write("suite/c.test", "REQUIRES: more\nRUN: true\n");
    project.test("d", &["true"]);
    project.run(&["--filter=[ab].test", "--xunit-xml-output=1.xml"]);
    let words = ["suite", "--filter=[cd].test", "--xunit-xml-output=2.xml"];
    Ran::of(project.command(real_lit()).args(words)).expect_exit(0);

    let printed = project.call(&["report", "1.xml", "2.xml", "--title=Linux"]);
    let counts = "# Linux\n\n* 2 tests passed\n* 1 test skipped\n* 1 test failed\n";
    assert!(
        printed.expect_exit(0).stdout.starts_with(counts),
        "{printed:?}"
    );
    let files = [
        "--markdown=r.md",
        "--html=r.html",
        "--xunit-xml-output=all.xml",
    ];
    let written =
        project.call(&[&["report", "1.xml", "2.xml", "--title=Linux"], &files[..]].concat());
    assert_eq!(written.expect_exit(0).stdout, "");
    assert_eq!(project.read("r.md"), printed.stdout);
    assert_says(&project.read("r.html"), "b.test");
    let again = project.call(&["report", "all.xml", "--title=Linux"]);
    assert_eq!(again.stdout, printed.stdout);
}

#[test]
fn a_missing_or_cut_off_file_is_an_error_and_nothing_is_written() {
    let project = Project::new();
    let whole = junit("a", 0, 9);
    project.write("whole.xml", &whole);
    project.write("cut.xml", &whole[..whole.len() / 2]);
    project.write("empty.xml", "");
    for word in ["absent.xml", "cut.xml", "empty.xml", "--baseline=cut.xml"] {
        let ran = project.call(&["report", "whole.xml", "--markdown=r.md", word]);
        assert_says(
            &ran.expect_exit(2).stderr,
            word.trim_start_matches("--baseline="),
        );
        assert!(!project.path("r.md").exists());
    }
}

#[test]
fn ten_thousand_failures_fit_a_comment() {
    let project = Project::new();
    project.write("a.xml", junit("a", 6000, 5));
    project.write("b.xml", junit("b", 4000, 7));
    let text = project.call(&["report", "a.xml", "b.xml"]).stdout;
    assert!((60_000..=65_000).contains(&text.len()), "{}", text.len());
    assert_says(&text, "* 12 tests passed\n* 10000 tests failed\n");
    let small = project
        .call(&["report", "b.xml", "--markdown-limit=2kB"])
        .stdout;
    assert!(small.len() <= 2000 && small.contains("* 4000 tests failed"));
}

#[test]
fn files_as_windows_saves_them() {
    let project = Project::new();
    let report = |bytes: Vec<u8>| {
        project.write("a.xml", bytes);
        project
            .call(&["report", "a.xml"])
            .expect_exit(0)
            .stdout
            .clone()
    };
    let clean = report(junit("a", 1, 1).into());
    assert_says(&clean, "no é in a");
    let saved = format!("\u{feff}{}", junit("a", 1, 1).replace('\n', "\r\n"));
    assert_eq!(
        report(saved.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        clean
    );
    assert_eq!(report(saved.into()), clean);
    assert_eq!(report(junit("a", 1, 1).replace('\n', "\r").into()), clean);
}

#[test]
fn printed_markdown_holds_no_workflow_command() {
    let project = Project::new();
    let log = "Exit Code: 1\n ::error::forged\na ##[error]forged";
    project.write("1.xml", junit("a", 1, 0).replace("Exit Code: 1", log));
    let mut command = project.floodlit();
    let ran = Ran::of(
        command
            .args(["report", "1.xml"])
            .env("GITHUB_ACTIONS", "true"),
    );
    assert_says(&ran.expect_exit(0).stdout, "forged");
    let is_command = |line: &str| line.trim_start().starts_with("::") || line.contains("##[");
    assert!(!ran.stdout.lines().any(is_command), "{}", ran.stdout);
}
