//! Nothing that a test is called, or holds, reaches GitHub Actions as a workflow command.

#![cfg(unix)]

use crate::support::{Project, Ran};

fn has_command(text: &str) -> bool {
    let is_command = |line: &str| line.trim_start().starts_with("::") || line.contains("##[");
    text.split(['\n', '\r']).any(is_command)
}

#[test]
fn names_and_content_are_broken_up_only_in_actions() {
    let project = Project::with_config("config.name = '::error::suite'");
    for name in ["a\n::error::line", "b\r ::error::return", "c ##[error]old"] {
        project.test(name, &["echo ##[error]content"]);
    }
    for words in [
        &["list", "suite"][..],
        &["list", "suite", "-v", "--grep=content"],
        &["why", "suite"],
        &["suite", "--show-tests"],
        &["suite", "--show-suites"],
        &["list", "gone\n::error::argument"],
    ] {
        let printed = |ran: Ran| ran.stdout + &ran.stderr;
        let elsewhere = printed(project.call(words));
        assert!(has_command(&elsewhere), "{words:?}: {elsewhere}");
        let mut command = project.floodlit();
        let in_actions = printed(Ran::of(command.env("GITHUB_ACTIONS", "true").args(words)));
        assert!(!has_command(&in_actions), "{words:?}: {in_actions}");
        assert_eq!(in_actions.replace('\u{200b}', ""), elsewhere);
    }
}
