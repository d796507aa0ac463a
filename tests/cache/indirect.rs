//! However a test comes to depend on a file, the file is one of its inputs.

use std::fs::{self, File};
use std::time::UNIX_EPOCH;

use crate::fixture::{NONE, cache_mended_tests, expect_failing, fill_cache, python};
use crate::support::{Project, real_filecheck};

#[test]
fn every_way_to_read_a_file() {
    let project = Project::with_config("config.substitutions.append(('%{data}', root + '/data'))");
    let reader = r#"
        #define _GNU_SOURCE
        #include <fcntl.h>
        #include <linux/openat2.h>
        #include <sys/stat.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            int folder = open(argv[2], O_PATH), file = -1;
            struct stat found;
            char first = 0;
            switch (*argv[1]) {
            case 'a': file = openat(folder, "file", O_RDONLY); break;
            case 'c': file = fchdir(folder) ? -1 : open("file", O_RDONLY); break;
            case '2': file = syscall(SYS_openat2, folder, "file", &(struct open_how){0}, 24); break;
            case 's': return fstatat(folder, "file", &found, AT_EMPTY_PATH) || found.st_size != 4;
            }
            return read(file, &first, 1) != 1 || first != 'g';
        }"#;
    project.compile("bin/reader", reader, &["-static"]);
    project.write("data/file", "good");
    project.write("data/below/good", "good");
    let mut ways = [
        ("builtin-cat", "cat %{data}/file | grep good"),
        ("builtin-diff", "diff %{data}/file %{data}/below/good"),
        ("copied", "cp -r %{data} %t && grep good %t/file"),
        ("dirfd", "reader at %{data}"),
        ("dot-dot", "cd %{data}/below && grep good ../file"),
        ("fchdir", "reader chdir %{data}"),
        ("openat2", "reader 2 %{data}"),
        ("proc-root", "grep good /proc/self/root%{data}/file"),
        ("redirect", "grep good < %{data}/file"),
        (
            "renamed-link",
            "ln -s %{data} %t && mv %t %t2 && grep good %t2/file",
        ),
        ("reopened", "grep good /dev/stdin < %{data}/file"),
        ("stat-with-empty-path-flag", "reader stat %{data}"),
        ("walked", "not grep -r longer %{data}"),
    ];
    ways.sort();
    for (name, command) in ways {
        project.test(name, &[command]);
    }
    fill_cache(&project);
    project.write("data/file", "longer");
    expect_failing(&project, &ways.map(|(name, _)| name));
}

#[test]
fn a_source_that_python_judges_by_its_time_is_an_input() {
    let project = Project::new();
    let module = project.write("suite/Inputs/module.py", "WORD = 'good'");
    File::open(module)
        .unwrap()
        .set_modified(UNIX_EPOCH)
        .unwrap();
    project.write("suite/Inputs/main.py", "import module\nprint(module.WORD)");
    let command = format!("'{}' -ES %S/Inputs/main.py | grep good", python());
    project.test("a", &[&command]);
    // This one writes the compiled module, and later ones read nothing else.
    project.run(&["--plain"]).expect_exit(0);
    assert!(project.path("suite/Inputs/__pycache__").exists());
    fill_cache(&project);
    project.write("suite/Inputs/module.py", "WORD = 'evil'");
    expect_failing(&project, &["a"]);
}

#[test]
fn a_scripts_interpreter_is_an_input() {
    let project = Project::new();
    let interpreter = project.script("interpreter", "exit 0");
    project.write("bin/tool", format!("#! {} -x\n", interpreter.display()));
    project.set_mode("bin/tool", 0o755);
    project.test("a", &["tool"]);
    fill_cache(&project);
    project.script("interpreter", "exit 1");
    expect_failing(&project, &["a"]);
}

#[test]
fn a_missing_folder_differs_from_a_file_in_its_place() {
    let project = Project::new();
    let expecting = |error| format!("not head %{{root}}/place/below 2>&1 | grep '{error}'");
    project.test("a", &[&expecting("No such file")]);
    project.run(&[]).expect_exit(0);
    assert_eq!(project.run(&[]).executed(), NONE);
    project.write("place", "");
    expect_failing(&project, &["a"]);

    project.test("a", &[&expecting("Not a directory")]);
    project.run(&[]).expect_exit(0);
    cache_mended_tests(&project);
    fs::remove_file(project.path("place")).unwrap();
    expect_failing(&project, &["a"]);
}

#[test]
fn the_real_path_of_a_temporary_file_is_no_input() {
    let project = Project::new();
    project.test("a", &["sh -c 'realpath $TMPDIR/file'"]);
    fill_cache(&project);
}

#[test]
fn what_the_in_process_checker_reads_and_replaces_are_inputs() {
    let project = Project::new();
    let filecheck = project.path("bin/FileCheck");
    std::os::unix::fs::symlink(real_filecheck(), &filecheck).unwrap();
    project.write("check", "CHECK: good");
    project.write("input", "good");
    let users = ["a", "b", "c", "d", "e"];
    for name in users {
        project.test(
            name,
            &["FileCheck %{root}/check --input-file %{root}/input"],
        );
    }
    let first = project.run(&["-j1"]);
    let mut shortcuts = first.tests.values().flat_map(|test| &test.shortcuts);
    assert!(shortcuts.any(|name| name == "checker"), "{first:?}");

    for (file, good, evil) in [
        ("check", "CHECK: good", "CHECK: evil"),
        ("input", "good", "evil"),
    ] {
        project.write(file, evil);
        expect_failing(&project, &users);
        project.write(file, good);
        assert_eq!(project.run(&["-j1"]).expect_exit(0).executed(), users);
        cache_mended_tests(&project);
    }
    fs::remove_file(filecheck).unwrap();
    project.script("bin/FileCheck", "exit 1");
    expect_failing(&project, &users);
}
