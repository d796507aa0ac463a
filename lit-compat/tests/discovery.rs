//! Finding suites, lits and tests, and what goes wrong there.

mod common;

use common::{CONFIG, Folder, NEWEST, OLDEST, job, load};
use floodlit_lit_compat::times::Times;
use floodlit_lit_compat::{LoadOptions, Plan, Test, find_tests};
use floodlit_proto::Dialect;

fn error(options: &LoadOptions) -> (String, bool) {
    let error = find_tests(options).err().expect("an error");
    (error.to_string(), error.already_reported())
}

#[test]
fn bad_input_gives_one_error() {
    let folder = Folder::suite("");
    let options = folder.options(NEWEST);
    let outside = Folder::new();
    let at = |path| LoadOptions {
        inputs: vec![path],
        ..options.clone()
    };
    let missing = Some(folder.root.join("missing"));
    for (options, expected) in [
        (
            at(folder.root.join("missing.t")),
            "missing.t does not exist",
        ),
        (at(outside.root.join("missing")), "missing does not exist"),
        (at(outside.root.clone()), "is in no test suite"),
        (
            LoadOptions {
                python: missing.clone(),
                ..options.clone()
            },
            "cannot start Python",
        ),
        (
            LoadOptions {
                lit: missing.clone(),
                ..options.clone()
            },
            "--lit, does not exist",
        ),
        (
            LoadOptions {
                lit: Some(folder.write("empty.py", "")),
                ..options.clone()
            },
            "never calls",
        ),
    ] {
        let (message, reported) = error(&options);
        assert!(message.contains(expected) && !reported, "{message}");
    }
    assert!(error(&Folder::suite("1 / 0").options(NEWEST)).1);
    assert!(
        error(&Folder::suite("import os; os._exit(7)").options(NEWEST))
            .0
            .contains('7')
    );
}

#[test]
fn the_dialect_follows_the_lit() {
    let folder = Folder::suite("print('{\"done\": 1}')");
    folder.write("a.t", "RUN: true");
    assert_eq!(
        job(&folder.load(OLDEST).tests[0]).dialect,
        Some(Dialect::default())
    );

    // A suite without Python is the newest lit's in every respect.
    let line = "RUN: %s %{s:stem} %{/t:real} %T";
    folder.write("a.t", line);
    let from_lit = job(&folder.load(NEWEST).tests[0]);
    std::fs::remove_file(folder.root.join("lit.cfg.py")).unwrap();
    folder.write("floodlit.toml", "[suite]\nname = 'demo'\nsuffixes = ['.t']");
    let mut from_toml = job(&folder.load(NEWEST).tests[0]);
    assert!(from_toml.env["PATH"].starts_with(&from_lit.env["PATH"]));
    from_toml
        .env
        .insert("PATH".into(), from_lit.env["PATH"].clone());
    assert_eq!(from_toml, from_lit);
}

#[test]
fn a_build_trees_launcher_maps_configs() {
    let folder = Folder::new();
    let source = folder.write(
        "src/lit.cfg.py",
        format!("{CONFIG}config.name = config.made_by"),
    );
    let site = folder.write(
        "build/lit.site.cfg.py",
        format!(
            "config.made_by = lit_config.params['mode']\nconfig.test_source_root = {:?}\n\
             lit_config.load_config(config, {source:?})",
            source.parent().unwrap()
        ),
    );
    let python = common::python(NEWEST);
    folder.write(
        "bin/llvm-lit",
        format!(
            "#!{}\nfrom lit.main import main\n\
             main({{'mode': 'Debug', 'config_map': {{{source:?}: {site:?}}}}})",
            python.get_program().display()
        ),
    );
    let local = folder.write("src/sub/lit.local.cfg", "");
    let inputs = vec![folder.write("src/sub/a.t", "RUN: true")];
    let discovery = load(&LoadOptions {
        inputs,
        ..LoadOptions::default()
    });
    assert_eq!(discovery.tests[0].full_name(), "Debug :: sub/a.t");
    assert_eq!(discovery.tests[0].config_files(), [site, source, local]);
}

#[test]
fn a_later_config_can_change_earlier_tests() {
    let folder = Folder::suite("lit_config.first = config");
    folder.write("a.t", "RUN: %late");
    folder.write(
        "b/lit.local.cfg",
        "lit_config.first.substitutions.append(('%late', 'new'))",
    );
    let discovery = folder.load(NEWEST);
    assert_eq!(job(&discovery.tests[0]).lines[0].command, "  new");
    assert_eq!(discovery.tests[0].suite().substitutions.len(), 1);
}

#[test]
fn timeouts_come_from_where_the_lit_keeps_them() {
    for (variable, owner) in [(OLDEST, "lit_config"), (NEWEST, "config")] {
        let folder = Folder::suite(&format!("{owner}.maxIndividualTestTime = 9"));
        folder.write("a.t", "RUN: true");
        assert_eq!(job(&folder.load(variable).tests[0]).timeout_seconds, 9);
        let options = LoadOptions {
            timeout: Some(4),
            ..folder.options(variable)
        };
        assert_eq!(job(&load(&options).tests[0]).timeout_seconds, 4);
    }
}

#[test]
fn both_kinds_of_suite_mix() {
    let folder = Folder::new();
    folder.write(
        "floodlit.toml",
        "[suite]\nname = 'top'\nsuffixes = ['.t']\nexcludes = ['Inputs']\n\
         substitutions = { '%c++' = 'a\\1' }",
    );
    for name in [
        "a.t",
        "Inputs/b.t",
        "Output/c.t",
        "py/d.t",
        "inner/e.t",
        ".f.t",
    ] {
        folder.write(name, "RUN: %c++ %if true %{%iffy%}");
    }
    folder.write("py/lit.cfg.py", CONFIG);
    folder.write("inner/floodlit.toml", "[suite]\nsuffixes = ['.t']");
    #[cfg(unix)]
    std::os::unix::fs::symlink(".", folder.root.join("circle")).unwrap();
    let discovery = folder.load(NEWEST);
    let names: Vec<_> = discovery.tests.iter().map(Test::full_name).collect();
    assert_eq!(names, ["demo :: d.t", "inner :: e.t", "top :: a.t"]);
    assert_eq!(job(&discovery.tests[2]).lines[0].command, r"  a\1 %iffy");
    for test in &discovery.tests {
        assert_eq!(discovery.suites[test.suite().id].name, test.suite().name);
    }
}

#[test]
fn a_described_suite_names_its_own_folders() {
    let folder = Folder::new();
    folder.write(
        "floodlit.toml",
        "[suite]\nsuffixes = ['.t']\nexec_root = './build/'\npath = ['bin']\n\
         substitutions = { '%cc' = '%{suite-root}/cc' }\nenvironment = { A = '%{suite-root}' }",
    );
    folder.write("x/a.t", "RUN: %cc %{suite-root}");
    folder.write("build/made.t", "");
    let discovery = folder.load(NEWEST);
    assert_eq!(discovery.tests.len(), 1);
    let (job, root) = (job(&discovery.tests[0]), folder.root.to_str().unwrap());
    assert_eq!(job.lines[0].command.trim(), format!("{root}/cc {root}"));
    assert_eq!(job.env["A"], root);
    let first = std::env::split_paths(&job.env["PATH"]).next();
    assert_eq!(first, Some(folder.root.join("bin")));
}

#[test]
fn the_command_line_marks_tests() {
    let folder = Folder::suite("");
    for (name, text) in [
        ("a", ""),
        ("b", "XFAIL: *"),
        ("c", ""),
        ("d", "UNSUPPORTED: true || x"),
    ] {
        folder.write(format!("{name}.t"), format!("RUN: true\n{text}"));
    }
    let discovery = load(&LoadOptions {
        no_execute: true,
        xfail: vec!["a.t".into()],
        xfail_not: vec!["demo :: b.t".into()],
        unsupported: vec!["c.t".into()],
        unsupported_not: vec!["d.t".into()],
        ..folder.options(NEWEST)
    });
    for (test, code) in discovery
        .tests
        .iter()
        .zip(["XPASS", "PASS", "UNSUPPORTED", "PASS"])
    {
        assert!(
            matches!(test.plan(), Plan::Decided(decided) if decided.code == code),
            "{test:?}"
        );
        assert_eq!(discovery.pool.run(test).unwrap().code.name, code);
    }
    assert_eq!(
        Vec::from_iter(discovery.tests[3].used_features().unwrap()),
        ["true", "x"]
    );
}

#[cfg(target_os = "linux")]
#[test]
fn names_need_not_be_utf8() {
    let name = floodlit_proto::text::from_bytes(b"caf\xe9.t");
    let folder = Folder::suite("");
    let file = folder.write(floodlit_proto::text::to_path(&name), "RUN: cat '%s'");
    let discovery = folder.load(NEWEST);
    assert_eq!(discovery.tests[0].file(), file);
    assert_eq!(
        discovery.pool.run(&discovery.tests[0]).unwrap().code.name,
        "PASS"
    );
}

#[test]
fn damaged_times_do_not_stop_a_run() {
    let folder = Folder::suite("");
    folder.write("a b.t", "RUN: true");
    let file = folder.write(
        ".lit_test_times.txt",
        b"1.5e+00 a b.t\r\n\nnan x\n\xff\0\n2.0e",
    );
    let suite = &folder.load(NEWEST).suites[0];
    let mut times = Times::read(suite);
    assert_eq!((times.get("a b.t"), times.get("x")), (Some(1.5), None));
    times.set("c.t", 0.0, true);
    times.write(suite).unwrap();
    let written = std::fs::read_to_string(file).unwrap();
    assert_eq!(written, "1.500000e+00 a b.t\n-1.000000e-06 c.t\n");
}

#[cfg(unix)]
#[test]
fn links_in_a_described_suite_lose_no_test() {
    let folder = Folder::new();
    folder.write("floodlit.toml", "[suite]\nsuffixes = ['.t']");
    folder.write("z/a.t", "RUN: true");
    for (link, target) in [("alias", "z"), ("dangling.t", "gone"), ("z/up", "..")] {
        std::os::unix::fs::symlink(target, folder.root.join(link)).unwrap();
    }
    let discovery = folder.load(NEWEST);
    let paths = Vec::from_iter(discovery.tests.iter().map(Test::path));
    assert_eq!(paths, ["alias/a.t", "dangling.t", "z/a.t"]);
    let below = LoadOptions {
        inputs: vec![folder.root.join("z")],
        ..folder.options(NEWEST)
    };
    assert_eq!(load(&below).tests.len(), 1);
}

#[test]
fn nothing_that_a_launcher_does_is_lost() {
    let folder = Folder::suite("");
    folder.write("a.t", "RUN: true");
    let launching = |first: &str| {
        let script = format!("import os, sys, lit.main\n{first}\nlit.main.main()");
        LoadOptions {
            lit: Some(folder.write("launch.py", script)),
            python: Some(common::python(NEWEST).get_program().into()),
            ..folder.options(NEWEST)
        }
    };
    for adds in ["sys.argv += ['-Dx']", "os.environ['LIT_OPTS'] = '-Dx'"] {
        assert!(error(&launching(adds)).0.contains("options of its own"));
    }
    for changes in [
        "import lit.TestRunner as r; r._runShTest = print",
        "os.umask(0o137)",
    ] {
        let discovery = load(&launching(changes));
        assert!(matches!(discovery.tests[0].plan(), Plan::Python));
    }
    assert!(load(&launching("")).notices.is_empty());
}

#[test]
fn configs_see_the_command_line() {
    let folder = Folder::suite("import sys; config.name = sys.argv[-1]");
    folder.write("a.t", "RUN: true");
    let discovery = load(&LoadOptions {
        command_line: vec!["--vg-leak".into()],
        ..folder.options(NEWEST)
    });
    assert_eq!(discovery.suites[0].name, "--vg-leak");
}
