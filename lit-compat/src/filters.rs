//! Applies `--filter` and `--filter-out` to tests, and to the cases of GoogleTest programs.
//!
//! lit matches only the names of shards. A pattern is matched against a program's cases only if it
//! has the program's name and a slash, as a case's printed name does, and matches none of its
//! shards. Any other pattern selects what it selects in lit.

use std::process::{Command, Stdio};

use floodlit_proto::text;

use crate::Test;
use crate::pyregex::Regex;
use crate::scope::Config;
use crate::test::{SelectedCases, ShardSpec};

impl Test {
    /// Whether the test is to run. If the patterns name cases of a GoogleTest program, its shards
    /// run only the selected cases from now on, so the tests of one discovery take one pair.
    pub fn apply_filters(&self, keep: Option<&Regex>, drop: Option<&Regex>) -> bool {
        let select = || select_cases(self, keep, drop).unwrap_or(SelectedCases::ByShardName);
        match self.shard().map(|shard| shard.selected.get_or_init(select)) {
            Some(SelectedCases::None) => false,
            Some(SelectedCases::Matching(_)) => true,
            Some(SelectedCases::ByShardName) | None => {
                let matches = |pattern: &Regex| pattern.search(&self.full_name());
                keep.is_none_or(matches) && !drop.is_some_and(matches)
            }
        }
    }
}

/// `None` if the shards go by their own names.
fn select_cases(test: &Test, keep: Option<&Regex>, drop: Option<&Regex>) -> Option<SelectedCases> {
    let (shard, config) = (test.shard()?, test.scope.config.as_ref().ok()?);
    let program = text::from_os(test.file().file_name()?).to_lowercase() + "/";
    let names_program = |it: &Regex| {
        it.pattern()
            .replace('\\', "")
            .to_lowercase()
            .contains(&program)
    };
    if !keep.into_iter().chain(drop).any(names_program) {
        return None;
    }
    let shards = shard_names(test, shard)?;
    let matched = |it: &Regex| shards.iter().filter(|name| it.search(name)).count();
    // Selecting cases moves them between shards, so it needs every shard to run.
    let keep = keep.filter(|it| matched(it) < shards.len());
    if keep.is_some_and(|it| matched(it) > 0 || !names_program(it))
        || drop.is_some_and(|it| matched(it) > 0)
    {
        return None;
    }
    let drop = drop.filter(|it| names_program(it));
    keep.or(drop)?;

    let (mut wanted, mut unwanted) = (Vec::new(), Vec::new());
    for (fixture, name) in list_cases(shard, config)? {
        let printed = test.case_name(&shard.case_path(&fixture, &name));
        let matches = |pattern: &Regex| pattern.search(&printed);
        match keep.is_none_or(matches) && !drop.is_some_and(matches) {
            true => wanted.push(format!("{fixture}.{name}")),
            false => unwanted.push(format!("{fixture}.{name}")),
        }
    }
    if keep.is_none() && unwanted.is_empty() {
        return None;
    }
    if wanted.is_empty() {
        return Some(SelectedCases::None);
    }
    // A variable's size is limited, so this names the smaller group.
    Some(SelectedCases::Matching(if wanted.len() <= unwanted.len() {
        wanted.join(":")
    } else {
        let configured = config.environment.get("GTEST_FILTER").map_or("*", |it| it);
        let separator = if configured.contains('-') { ':' } else { '-' };
        format!("{configured}{separator}{}", unwanted.join(":"))
    }))
}

/// The full names of all shards of the test's program. `None` if it is not run in shards.
fn shard_names(test: &Test, shard: &ShardSpec) -> Option<Vec<String>> {
    let (_, count) = test
        .path()
        .strip_prefix(&shard.case_folder)?
        .split_once('/')?;
    let count: usize = count.parse().ok()?;
    let name = |index| {
        format!(
            "{} :: {}{index}/{count}",
            test.scope.suite_name, shard.case_folder
        )
    };
    Some((0..count).map(name).collect())
}

/// The fixture and the name of each case that the program would run.
fn list_cases(shard: &ShardSpec, config: &Config) -> Option<Vec<(String, String)>> {
    let (program, arguments) = shard.argv.split_first()?;
    let variables = config.environment.iter();
    let listing = Command::new(text::to_os(program))
        .args(arguments.iter().map(|it| text::to_os(it)))
        .arg("--gtest_list_tests")
        .env_clear()
        .envs(variables.map(|(name, value)| (text::to_os(name), text::to_os(value))))
        .current_dir(text::to_path(&config.settings.directory))
        .stdin(Stdio::null())
        .output();
    let listing = listing.ok().filter(|it| it.status.success())?.stdout;
    let (mut fixture, mut cases) = ("", Vec::new());
    let listing = text::from_bytes(&listing);
    for line in listing.lines() {
        // A comment with the parameter's value may follow the name.
        let Some(word) = line.split_whitespace().next() else {
            continue;
        };
        if !line.starts_with("  ") {
            fixture = word.trim_end_matches('.');
        } else if !fixture.contains("DISABLED_") && !word.contains("DISABLED_") {
            cases.push((fixture.to_owned(), word.to_owned()));
        }
    }
    Some(cases)
}
