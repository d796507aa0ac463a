//! Selecting the tests that `floodlit.toml` and the presets map a changed source to.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::error::Error;
use std::path::{Path, PathBuf};

use floodlit_config::{Changed, FILE_NAME, Targets, levels_up};
use globset::GlobSetBuilder;
use rayon::prelude::*;
use regex::bytes::RegexBuilder;

use super::checkout::Checkout;
use super::error::ChangeError;
use super::summary::{Reason, first_of};
use crate::git::real_path;
use crate::paths::{folders_above, is_within, path_from, split};

#[derive(Default)]
pub(super) struct Applied {
    /// Each rule that explained a file, as the user reads it, with those files.
    pub rules: BTreeMap<String, BTreeSet<String>>,
    /// The changed files that a tool may be built from.
    pub sources: BTreeSet<String>,
}

/// Suites with different `floodlit.toml` files each go by their own.
pub(super) fn select(
    checkout: &Checkout,
    explained: &HashSet<&str>,
    reasons: &mut [Option<Reason>],
) -> Result<Applied, ChangeError> {
    let selection = checkout.selection;
    let config_of = |suite: usize| &selection.rules()[suite].config;
    let mut groups: BTreeMap<&Path, Vec<usize>> = BTreeMap::new();
    for suite in 0..selection.rules().len() {
        groups
            .entry(&config_of(suite).root)
            .or_default()
            .push(suite);
    }
    let mut applied = Applied::default();
    for (root, suites) in groups {
        let own = &config_of(suites[0]).changed;
        let preset = suites.iter().find_map(|&suite| {
            own.preset_for(&real_path(&selection.discovery().suites[suite].source_root))
        });
        let preset = preset.iter().map(|(root, rules)| (root.clone(), rules));
        let rule_sets: Vec<_> = preset.chain([(real_path(root), own)]).collect();
        let mut tests = checkout.undecided(reasons);
        tests.retain(|&test| suites.contains(&checkout.tests()[test].suite().id));
        let mut group = Group {
            checkout,
            tests,
            reasons,
            applied: &mut applied,
        };
        let selected = group.select(&rule_sets, explained);
        selected.map_err(|error| ChangeError::Rules {
            root: root.to_owned(),
            cause: error.to_string(),
        })?;
    }
    Ok(applied)
}

/// The tests that go by the same rules.
struct Group<'a> {
    checkout: &'a Checkout<'a>,
    tests: Vec<usize>,
    reasons: &'a mut [Option<Reason>],
    applied: &'a mut Applied,
}

/// A rule that covers some changed files.
struct MatchedRule<'a> {
    targets: Targets,
    files: Vec<&'a str>,
}

impl<'a> Group<'a> {
    /// `rule_sets` are the rules, each with the folder that its paths start at.
    fn select(
        &mut self,
        rule_sets: &[(PathBuf, &Changed)],
        explained: &HashSet<&str>,
    ) -> Result<(), Box<dyn Error>> {
        let paths = self.checkout.changes.iter().map(|change| &*change.path);
        let mut unexplained: BTreeSet<&str> = paths.filter(|it| !explained.contains(it)).collect();
        let mut sources = unexplained.clone();
        let (mut mentions, mut built) = (HashMap::new(), Vec::new());
        for (root, rule_set) in rule_sets {
            let rules_folder = RulesFolder::new(self.checkout, root);
            let (matched, ignored) = self.match_rules(rule_set, &rules_folder)?;
            for path in ignored.into_iter().filter(|it| !explained.contains(it)) {
                unexplained.remove(path);
                sources.remove(path);
                self.note("`ignore`".to_owned(), &[path]);
            }
            for MatchedRule { targets, files } in self.select_by_path(matched, &rules_folder)? {
                for file in &files {
                    unexplained.remove(file);
                    match targets.tests.is_empty() {
                        true => _ = sources.remove(file),
                        false => built.push(*file),
                    }
                }
                self.note(format!("the rule '{}'", targets.title), &files);
                let words = targets.mentions.iter().map(|it| it.to_ascii_lowercase());
                mentions.extend(words.map(|word| (word, targets.title.clone())));
            }
        }
        sources.extend(built.into_iter().filter(|it| !explained.contains(it)));
        (self.applied.sources).extend(sources.into_iter().map(str::to_owned));
        if unexplained.is_empty() {
            return self.select_by_mention(&mentions);
        }
        let everything = Reason::Unexplained(first_of(&unexplained));
        for &test in &self.tests {
            self.reasons[test] = Some(everything.clone());
        }
        Ok(())
    }

    /// The rules that cover a changed file, and the files that are ignored.
    fn match_rules(
        &self,
        rule_set: &Changed,
        rules_folder: &RulesFolder,
    ) -> Result<(Vec<MatchedRule<'a>>, Vec<&'a str>), globset::Error> {
        let mut covered: BTreeMap<(usize, String), Vec<&str>> = BTreeMap::new();
        let mut ignored = Vec::new();
        for change in &self.checkout.changes {
            // The rules cannot vouch for a change to themselves.
            let is_rules = split(&change.path).1 == FILE_NAME;
            let Some(path) = rules_folder.path(&change.path).filter(|_| !is_rules) else {
                continue;
            };
            if rule_set.ignore.matches(&path) {
                ignored.push(&*change.path);
                continue;
            }
            for (number, rule) in rule_set.rules.iter().enumerate() {
                if let Some(name) = rule.name_in(&path) {
                    covered
                        .entry((number, name))
                        .or_default()
                        .push(&change.path);
                }
            }
        }
        let mut matched = Vec::new();
        for ((number, name), files) in covered {
            let targets = rule_set.rules[number].targets(&name)?;
            matched.push(MatchedRule { targets, files });
        }
        Ok((matched, ignored))
    }

    /// Returns the rules that lead to some file. The others are mistaken or out of date.
    fn select_by_path(
        &mut self,
        matched: Vec<MatchedRule<'a>>,
        rules_folder: &RulesFolder,
    ) -> Result<Vec<MatchedRule<'a>>, globset::Error> {
        let mut globs = GlobSetBuilder::new();
        let mut owners = Vec::new();
        for (rule, MatchedRule { targets, .. }) in matched.iter().enumerate() {
            for test in &targets.tests {
                globs.add(test.glob.clone());
                owners.push((rule, test));
            }
        }
        let globs = globs.build()?;
        let matching = |path: &str| {
            let path = rules_folder.path(path).filter(|_| !globs.is_empty());
            let levels = path.as_deref().map(levels_up);
            let found = path.map(|path| globs.matches(path)).unwrap_or_default();
            let found = found.into_iter().map(|glob| owners[glob]);
            let found = found.filter(move |(_, test)| Some(levels_up(test.glob.glob())) == levels);
            found.map(|(rule, test)| (rule, test.is_proof))
        };

        let mut unproved: HashSet<usize> = owners.iter().map(|&(rule, _)| rule).collect();
        for path in &self.checkout.tracked.files {
            if unproved.is_empty() {
                break;
            }
            for (rule, _) in matching(path).filter(|&(_, is_proof)| is_proof) {
                unproved.remove(&rule);
            }
        }
        for &test in &self.tests {
            let path = self.checkout.test_paths[test]
                .as_deref()
                .unwrap_or_default();
            if let Some((rule, _)) = matching(path).find(|(rule, _)| !unproved.contains(rule)) {
                let title = matched[rule].targets.title.clone();
                self.reasons[test].get_or_insert(Reason::Rule(title));
            }
        }
        let matched = matched.into_iter().enumerate();
        let proved = matched.filter(|(rule, _)| !unproved.contains(rule));
        Ok(proved.map(|(_, matched)| matched).collect())
    }

    /// `titles` leads from each word, in lower case, to its rule.
    fn select_by_mention(
        &mut self,
        titles: &HashMap<String, String>,
    ) -> Result<(), Box<dyn Error>> {
        if titles.is_empty() {
            return Ok(());
        }
        let words: BTreeSet<String> = titles.keys().map(|word| regex::escape(word)).collect();
        let mut words = RegexBuilder::new(&Vec::from_iter(words).join("|"));
        let words = words.unicode(false).case_insensitive(true).build()?;
        self.tests.retain(|&test| self.reasons[test].is_none());
        let checkout = self.checkout;
        let reason_of = |test| {
            let Some(content) = checkout.content(test) else {
                return Some(Reason::PossibleReader);
            };
            let word = words.find(&content)?.as_bytes().to_ascii_lowercase();
            let title = titles.get(&*String::from_utf8_lossy(&word))?;
            Some(Reason::Rule(title.clone()))
        };
        let found = (self.tests.par_iter()).filter_map(|&test| Some((test, reason_of(test)?)));
        for (test, reason) in found.collect::<Vec<_>>() {
            self.reasons[test] = Some(reason);
        }
        Ok(())
    }

    fn note(&mut self, rule: String, files: &[&str]) {
        let noted = self.applied.rules.entry(rule).or_default();
        noted.extend(files.iter().map(|&file| file.to_owned()));
    }
}

/// Turns paths in the repository into paths from the folder of some rules.
enum RulesFolder {
    /// That folder is in the repository, at this path.
    Inside(String),
    /// The repository is in that folder, at this path.
    Around(String),
    Apart,
}

impl RulesFolder {
    fn new(checkout: &Checkout, root: &Path) -> RulesFolder {
        let inside = checkout.repository.relative(root).map(RulesFolder::Inside);
        let around = || path_from(root, checkout.repository.root()).map(RulesFolder::Around);
        inside.or_else(around).unwrap_or(RulesFolder::Apart)
    }

    fn path(&self, path: &str) -> Option<String> {
        match self {
            RulesFolder::Inside(root) => {
                let mut folders = [&**root].into_iter().chain(folders_above(root)).enumerate();
                let (levels, shared) = folders.find(|(_, folder)| is_within(path, folder))?;
                Some("../".repeat(levels) + path[shared.len()..].trim_start_matches('/'))
            }
            RulesFolder::Around(repository) => Some(format!("{repository}/{path}")),
            RulesFolder::Apart => None,
        }
    }
}
