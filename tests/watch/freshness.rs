//! The configs are read again when they would say something else, and only then.

use std::fs;

use crate::fixture::{Watch, assert_lacks, assert_says, project, save, set_build};

#[test]
fn an_edited_test_or_tool_needs_no_config() {
    let project = project("");
    let mut watch = Watch::start(&project, &[]);
    assert_eq!(watch.round().matches("loading").count(), 1);
    for (file, content, failure) in [
        ("suite/other.test", "RUN: false\n", "other"),
        ("src/tool.c", "#!/bin/sh\nfalse\n", "uses"),
    ] {
        save(&project, file, content);
        let round = watch.round();
        assert_says(&round, &format!("FAIL: demo :: {failure}.test"));
        assert_lacks(&round, "loading");
    }
    watch.interrupt();
}

#[test]
fn tests_come_and_go() {
    let project = project("");
    let mut watch = Watch::start(&project, &["-j1"]);
    watch.round();
    project.write("ignored/déjà vu/deep/new.test", "RUN: true\n");
    fs::rename(
        project.path("ignored/déjà vu"),
        project.path("suite/déjà vu"),
    )
    .unwrap();
    assert_says(
        &watch.round(),
        "PASS: demo :: déjà vu/deep/new.test (1 of 3)",
    );
    fs::rename(project.path("suite/déjà vu"), project.path("suite/moved")).unwrap();
    assert_says(&watch.round(), "PASS: demo :: moved/deep/new.test");
    save(&project, "suite/moved/deep/new.test", "RUN: false\n");
    assert_says(&watch.round(), "FAIL: demo :: moved/deep/new.test");
    save(
        &project,
        "suite/moved/lit.local.cfg",
        "config.unsupported = True\n",
    );
    assert_says(&watch.round(), "UNSUPPORTED: demo :: moved/deep/new.test");
    fs::remove_file(project.path("suite/other.test")).unwrap();
    assert_says(&watch.round(), "Total Discovered Tests: 2");
    watch.interrupt();
}

#[test]
fn features_follow_the_tools_the_modules_and_the_files_that_a_config_asks() {
    let project = project(
        "import subprocess, sys\nsys.path.append(root + '/src')\nimport helper\n\
         config.available_features.update(helper.FEATURES + open(root + '/features').read().split())\n\
         config.available_features.update(subprocess.getoutput(root + '/bin/tool').split())",
    );
    project.write("src/helper.py", "FEATURES = []");
    project.write("features", "");
    for name in ["probed", "imported", "read"] {
        project.write(
            &format!("suite/{name}.test"),
            format!("REQUIRES: {name}\nRUN: true\n"),
        );
    }
    let mut watch = Watch::start(&project, &[]);
    assert_says(&watch.round(), "Unsupported: 3");
    for (file, content, name) in [
        ("src/tool.c", "#!/bin/sh\necho probed\n", "probed"),
        ("src/helper.py", "FEATURES = ['imported']", "imported"),
        ("features", "read", "read"),
    ] {
        save(&project, file, content);
        assert_says(&watch.round(), &format!("PASS: demo :: {name}.test"));
    }
    save(&project, "suite/other.test", "RUN: false\n");
    assert_lacks(&watch.round(), "loading");
    watch.interrupt();
}

#[test]
fn broken_settings_are_reported_until_they_are_mended() {
    let project = project("");
    let mut watch = Watch::start(&project, &[]);
    watch.round();
    let config = project.read("suite/lit.cfg.py");
    save(&project, "suite/lit.cfg.py", "1 / 0");
    assert_says(&watch.round(), "ZeroDivisionError");
    save(&project, "suite/other.test", "RUN: true\n\n");
    assert_says(&watch.round(), "ZeroDivisionError");
    save(
        &project,
        "suite/lit.cfg.py",
        &config.replace("'demo'", "'renamed'"),
    );
    assert_says(&watch.round(), "PASS: renamed :: other.test");

    save(&project, "floodlit.toml", "[run]\nbiuld = ''");
    assert_says(&watch.round(), "floodlit.toml:2: unknown key `biuld`");
    save(
        &project,
        "floodlit.toml",
        "[run]\npaths = ['suite/uses.test']\nbuild = 'echo new'",
    );
    let round = watch.round();
    assert_says(&round, "building: echo new");
    assert_says(&round, "Total Discovered Tests: 1");
    watch.interrupt();
}

#[test]
fn a_saved_test_of_a_format_in_python_runs_again() {
    let project = project("class Own(lit.formats.ShTest): pass\nconfig.test_format = Own()");
    set_build(&project, "");
    let mut watch = Watch::start(&project, &[]);
    assert_says(&watch.round(), "2 tests ran, 0 failed");
    save(&project, "suite/other.test", "RUN: false\n");
    assert_says(&watch.round(), "1 test ran, 1 failed");
    watch.interrupt();
}
