//! A checkout whose suite needs a site config.

use std::fs;
use std::process::Command;

use crate::support::{FLOODLIT, Project, Ran};

/// Its test `which` prints the name of the build that it runs with.
pub fn sources() -> Project {
    let project = Project::with_config(
        "config.test_exec_root = config.built\n\
         config.substitutions.append(('%{build}', config.build_name))",
    );
    fs::create_dir(project.path(".git")).unwrap();
    project.write("suite/lit.site.cfg.py.in", "");
    project.test("which", &["echo 'built by <%{build}>'"]);
    project
}

/// A CMake tree of those sources in `folder`, with its site config in `site_folder` below that.
pub fn build(project: &Project, folder: &str, site_folder: &str) {
    let root = project.root().display();
    project.write(
        &format!("{folder}/CMakeCache.txt"),
        format!(
            "\u{FEFF}CMAKE_HOME_DIRECTORY:INTERNAL={root}\r\nCMAKE_BUILD_TYPE:STRING=Debug\r\n"
        ),
    );
    let site = format!(
        "import os\nconfig.built = os.path.dirname(__file__)\nconfig.build_name = '{folder}'\n\
         config.sources = r\"{root}\"\n\
         lit_config.load_config(\n    config, os.path.join(config.sources, \"suite/lit.cfg.py\"))\n"
    );
    project.write(&format!("{folder}/{site_folder}/lit.site.cfg.py"), site);
}

#[track_caller]
pub fn build_used(command: &mut Command) -> String {
    let ran = Ran::of(command.args(["-a", "--no-cache"]));
    let output = &ran.expect_exit(0).stdout;
    assert!(!ran.stderr.contains("Traceback"), "{}", ran.stderr);
    let (_, rest) = output.rsplit_once("built by <").unwrap();
    rest.split_once('>').unwrap().0.to_owned()
}

#[track_caller]
pub fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in:\n{text}");
}

/// Exit code 2, and one error with these words.
#[track_caller]
pub fn assert_refused(ran: &Ran, words: &[&str]) {
    let said = &ran.expect_exit(2).stderr;
    assert_eq!(said.matches("error:").count(), 1, "{said}");
    assert!(!said.contains("Traceback"), "{said}");
    words.iter().for_each(|it| assert_says(said, it));
}

/// Runs a command as it would be pasted into a shell.
pub fn paste(project: &Project, command: &str) -> Ran {
    let script = format!("floodlit() {{ \"$program\" \"$@\"; }}\n{command}");
    let mut shell = project.command("sh");
    shell.env("program", FLOODLIT);
    shell.env("FLOODLIT_CACHE_DIR", project.path("cache"));
    Ran::of(shell.args(["-c", &script]))
}
