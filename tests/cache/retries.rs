//! A test with retries is cached if it passes at once, and has as many tries as under lit.

use crate::support::{Project, Ran, real_lit};

/// The test counts its tries in `%t`, and passes from try number `needed` on.
fn project_with(needed: u32) -> Project {
    let project = Project::new();
    let script = format!("echo >> $1; test $(wc -l < $1) -ge {needed}");
    project.script("bin/count", &script);
    project.write("suite/a.test", "ALLOW_RETRIES: 2\nRUN: count %t\n");
    project
}

#[test]
fn it_has_the_tries_and_the_files_that_lit_gives_it() {
    for needed in 1..=4 {
        let project = project_with(needed);
        let lits = Ran::with_results(project.command(real_lit()).arg("suite"));
        let tries = project.read("out/Output/a.test.tmp");
        for run in 0..3 {
            let ours = project.run(&[]);
            assert_eq!(ours.codes(), lits.codes());
            assert_eq!(project.read("out/Output/a.test.tmp"), tries);
            assert_eq!(ours.test("a").cached, needed == 1 && run > 0, "{ours:?}");
        }
    }
}

#[test]
fn after_a_retry_it_starts_plainly() {
    let project = project_with(2);
    assert!(project.run(&[]).stderr.contains("it needed a retry (1)"));
    let why = project.call(&["why", "suite"]).stdout;
    assert!(why.contains("it has lately needed a retry"), "{why}");
}
