//! The command that runs one test again, from a given folder, such as the checkout's root.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use floodlit_client::Selection;
use floodlit_lit_compat::LoadOptions;
use floodlit_proto::text;

/// A longer list of tests would bury the command.
const LONGEST_LIST: usize = 500;

/// With the flags that say how the configs are read, and those that can change a verdict.
pub fn command(options: &LoadOptions, checkout: &Path) -> Option<String> {
    let mut words = vec!["floodlit".to_owned(), "-v".to_owned()];
    let mut add = |flag: &str, value: String| words.extend([flag.to_owned(), value]);
    if let Some(lit) = &options.lit {
        // A bare name is looked for on PATH.
        let path = std::path::absolute(lit).ok().filter(|it| it.exists());
        add("--lit", shown(path.as_ref().unwrap_or(lit), checkout));
    }
    for folder in &options.path {
        add("--path", shown(folder, checkout));
    }
    if let Some(prefix) = &options.config_prefix {
        add("--config-prefix", prefix.clone());
    }
    for param in &options.params {
        add("--param", text::display(param).into_owned());
    }
    for (flag, number) in [
        ("--timeout", options.timeout),
        ("--max-retries-per-test", options.max_retries),
    ] {
        number.inspect(|it| add(flag, it.to_string()));
    }
    for (flag, tests) in [
        ("--xfail", &options.xfail),
        ("--xfail-not", &options.xfail_not),
        ("--unsupported-not", &options.unsupported_not),
    ] {
        let list = tests.join(";");
        if (1..=LONGEST_LIST).contains(&list.len()) {
            add(flag, text::display(&list).into_owned());
        }
    }
    let switches = [
        ("--vg", options.valgrind),
        ("--vg-leak", options.valgrind_leak_check),
        ("--per-test-coverage", options.per_test_coverage),
    ];
    words.extend(switches.iter().filter(|it| it.1).map(|it| it.0.to_owned()));
    let arguments = options.valgrind_args.iter();
    words.extend(arguments.map(|it| format!("--vg-arg={it}")));
    shlex::try_join(words.iter().map(String::as_str)).ok()
}

/// By suite id, where its first config is. A test's own path may lead to no site config.
pub fn suite_folders(selection: &Selection, checkout: &Path) -> HashMap<usize, String> {
    let mut folders = HashMap::new();
    for test in selection.tests().filter(|test| !test.is_gtest_shard()) {
        let config = test.config_files().first().map(PathBuf::as_path);
        if let Some(folder) = config.and_then(Path::parent) {
            let entry = folders.entry(test.suite().id);
            entry.or_insert_with(|| shown(folder, checkout));
        }
    }
    folders
}

fn shown(path: &Path, checkout: &Path) -> String {
    let path = path.strip_prefix(checkout).unwrap_or(path);
    match path.to_string_lossy() {
        root if root.is_empty() => ".".to_owned(),
        path => path.replace(std::path::MAIN_SEPARATOR, "/"),
    }
}
