//! The bar names slow tests, and a run that ends early names those that it stopped.

use crate::support::Project;
use crate::support::terminal::Terminal;
use crate::{assert_says, command};

#[test]
fn the_bar_names_a_slow_test_and_so_does_ctrl_c() {
    let with_time = regex::Regex::new(r"1 of 3, \d+s *\n? +(\d+)s  demo :: hangs.test").unwrap();
    let ending = r"skipping remaining tests\nStopped 1 running test:\n +\d+s  demo :: hangs.test\n";
    let ending = regex::Regex::new(ending).unwrap();
    // A plain attempt gets the terminal's signal itself, and one with shortcuts does not.
    for way in ["--no-cache", "--plain"] {
        let project = Project::new();
        project.test("a", &["true"]);
        project.test("hangs", &["sleep 1000"]);
        project.test("waits", &["true"]);
        let words = ["suite", "-s", "-j1", "--order=lexical", way];
        let mut terminal = Terminal::start(command(&project, &words));
        crate::support::wait_until("the bar ticks, with no time left", || {
            let text = terminal.text();
            let times = Vec::from_iter(with_time.captures_iter(&text).map(|it| it[1].to_owned()));
            times.first() != times.last()
        });
        terminal.type_keys("\x03");
        assert_eq!(terminal.finish(), Some(3));
        let text = terminal.text();
        assert!(ending.is_match(&text), "{text}");
        assert_says(&text, "Skipped: 2");
        assert!(!text.contains("waits.test"));
    }
}

#[test]
fn a_limit_on_the_run_names_the_tests_that_it_stopped() {
    let project = Project::new();
    project.test("hangs", &["touch %{root}/started", "sleep 1000"]);
    let timed = project.run(&["--max-time=3"]);

    std::fs::remove_file(project.path("started")).ok();
    let fail = "sh -c 'until [ -e %{root}/started ]; do sleep 0.1; done; false'";
    project.test("fails", &[fail]);
    let failed = project.run(&["-j2", "--max-failures=1"]);
    for ran in [timed, failed] {
        assert_says(&ran.stderr, "Stopped 1 running test:\n");
        assert_says(&ran.stderr, "s  demo :: hangs.test\n");
        assert!(!ran.stdout.contains("hangs"));
    }
}
