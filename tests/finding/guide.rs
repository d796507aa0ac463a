//! The guide's commands, word for word, on the example.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::fixture::assert_says;
use crate::support::terminal::Terminal;
use crate::support::{FLOODLIT, Project, Ran, real_filecheck, real_lit};

const CLONE: &str = "my clöne";

/// Each fenced block in the sections that are about the example, as its language and its text.
fn blocks() -> Vec<(&'static str, &'static str)> {
    let guide = include_str!("../../docs/guides/get-started.md");
    let (_, rest) = guide.split_once("## Build the example").unwrap();
    let (sections, _) = rest.split_once("## Check that the verdicts").unwrap();
    let fenced = sections.split("```").skip(1).step_by(2);
    fenced.map(|it| it.split_once('\n').unwrap()).collect()
}

fn clone() -> Project {
    let project = Project::new();
    let sources = Path::new(env!("CARGO_MANIFEST_DIR"));
    for folder in ["examples/cmake", "examples/cmake/test", "python/scripts"] {
        for entry in fs::read_dir(sources.join(folder)).unwrap().flatten() {
            if let Ok(content) = fs::read(entry.path()) {
                let name = entry.file_name().into_string().unwrap();
                project.write(&format!("{CLONE}/{folder}/{name}"), content);
            }
        }
    }
    let ignored = include_str!("../../.gitignore");
    project.write(&format!("{CLONE}/.gitignore"), ignored);
    fs::create_dir(project.path(CLONE).join(".git")).unwrap();
    for (name, program) in [
        ("floodlit", FLOODLIT.into()),
        ("lit", real_lit()),
        ("FileCheck", real_filecheck()),
    ] {
        symlink::<PathBuf, _>(program, project.path("bin").join(name)).unwrap();
    }
    project
}

/// Runs `script` in the folder where the last one ended.
fn shell(project: &Project, start: &[&str], script: &str) -> Command {
    let path = format!(
        "{}:{}",
        project.path("bin").display(),
        env::var("PATH").unwrap()
    );
    let mut command = project.command(start[0]);
    command.args(&start[1..]).arg("-ec");
    command.arg(format!("cd \"$(cat \"$0\")\"\n{script}\npwd > \"$0\""));
    command.arg(project.path("folder")).env("PATH", path);
    command.env("FLOODLIT_CACHE_DIR", project.path("cache"));
    command
}

fn watch_an_edit(project: &Project, script: &str) {
    let command = shell(
        project,
        &["setsid", "--ctty", "sh"],
        &format!("exec {script}"),
    );
    let mut terminal = Terminal::start(command);
    terminal.wait_for("waiting for a save");
    let file = format!("{CLONE}/examples/cmake/fold.c");
    let original = project.read(&file);
    project.write(&file, original.replace("left + right", "left - right"));
    terminal.wait_for("ran, 1 failed");
    assert_says(&terminal.text(), "FAIL: Fold :: add.fold");
    assert_says(&terminal.text(), "building: cmake --build build --parallel");
    terminal.type_keys("\x03");
    assert_eq!(terminal.finish(), Some(0));
    project.write(&file, original);
}

#[test]
fn the_example_goes_through_the_guide() {
    let project = clone();
    project.write("folder", CLONE);
    let (mut last, mut all) = (String::new(), String::new());
    for (language, text) in blocks() {
        if language == "text" {
            assert_says(&last, text);
        } else if text.starts_with("floodlit watch") {
            watch_an_edit(&project, text);
        } else {
            assert_eq!(language, "sh");
            let ran = Ran::of(&mut shell(&project, &["sh"], &format!("exec 2>&1\n{text}")));
            last = ran.expect_exit(0).stdout.clone();
            all += &last;
        }
        // From here on, only floodlit.toml knows where lit is.
        if text.contains("old_lit=") {
            let file = format!("{CLONE}/examples/cmake/floodlit.toml");
            let settings = project.read(&file).replace("/bin/lit", "/kept-lit");
            fs::rename(project.path("bin/lit"), project.path("kept-lit")).unwrap();
            project.write(&file, settings);
        }
    }
    assert_eq!(all.matches("PASS: Fold :: add.fold (1 of 1)").count(), 2);
    assert!(!all.contains("warning"), "{all}");
    // The test that failed under `watch` has passed plainly.
    assert_says(&last, "floodlit: 2 of 3 passes came from the cache");
    let report = project.read(&format!("{CLONE}/examples/cmake/build/report.html"));
    assert_says(&report, "<html");
}
