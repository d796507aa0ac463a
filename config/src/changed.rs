//! `[changed]`: which tests a change selects.

use std::path::{Path, PathBuf};

use globset::Glob;
use regex::bytes::Regex;
use serde::Deserialize;

use crate::globs::{Globs, down_to, glob, levels_up, trimmed};

/// In a rule's `sources` it matches within one name, and elsewhere it stands for that match.
const NAME: &str = "<name>";

/// Paths are relative to the file's folder.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Changed {
    /// The branch that changes are merged into.
    pub base: Option<String>,
    /// Without it, a preset that fits the checkout applies if there are no `rules`.
    pub preset: Option<Preset>,
    /// Files that no tool is built from.
    pub ignore: Globs,
    /// Programs under test, or folders of them, beyond those that the suite names.
    pub tools: Vec<PathBuf>,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    None,
    LlvmProject,
}

impl Changed {
    /// The preset for a suite whose sources are at `suite`, and the folder that its paths start at.
    pub fn preset_for(&self, suite: &Path) -> Option<(PathBuf, Changed)> {
        let by_default = self.rules.is_empty().then_some(Preset::LlvmProject);
        if self.preset.or(by_default)? == Preset::None {
            return None;
        }
        let landmarks = ["llvm/lib/Target", "llvm/test"];
        let mut folders = suite.ancestors();
        let root = folders.find(|folder| landmarks.iter().all(|it| folder.join(it).is_dir()))?;
        let preset = toml::from_str(include_str!("../presets/llvm-project.toml"));
        Some((root.to_owned(), preset.expect("the preset is valid")))
    }
}

/// Maps source files to tests.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "RuleText")]
pub struct Rule {
    title: String,
    /// Each with its [`levels_up`].
    sources: Vec<(Regex, usize)>,
    tests: Vec<String>,
    mentions: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleText {
    name: Option<String>,
    sources: Vec<String>,
    tests: Vec<String>,
    #[serde(default)]
    mentions: Vec<String>,
}

/// What a rule selects for some source.
#[derive(Debug)]
pub struct Targets {
    pub title: String,
    pub tests: Vec<TestGlob>,
    /// A test that holds one of these words, in any case, is selected wherever it is.
    pub mentions: Vec<String>,
}

#[derive(Debug)]
pub struct TestGlob {
    pub glob: Glob,
    /// If no such glob matches a file, the rule has missed, and does not explain the source.
    pub is_proof: bool,
}

impl Rule {
    /// If the rule covers `path` or a folder above it, what `<name>` matched. That may be nothing.
    pub fn name_in(&self, path: &str) -> Option<String> {
        let found = down_to(path).find_map(|part| {
            let mut sources = self.sources.iter().filter(|it| it.1 == levels_up(path));
            sources.find_map(|(source, _)| source.captures(part.as_bytes()))
        })?;
        let name = found.iter().skip(1).flatten().next();
        let name = name.map_or(&[][..], |name| name.as_bytes());
        Some(String::from_utf8_lossy(name).into_owned())
    }

    pub fn targets(&self, name: &str) -> Result<Targets, globset::Error> {
        let escaped = globset::escape(&name.replace('\\', r"\\")).replace(',', r"\,");
        let depends_on_name = self.tests.iter().any(|it| it.contains(NAME));
        let mut tests = Vec::new();
        for pattern in &self.tests {
            let is_proof = pattern.contains(NAME) || !depends_on_name;
            let whole = trimmed(pattern).replace(NAME, &escaped);
            for text in [format!("{whole}/**"), whole] {
                let glob = glob(&text).case_insensitive(true).build()?;
                tests.push(TestGlob { glob, is_proof });
            }
        }
        let mentions = self.mentions.iter().map(|word| word.replace(NAME, name));
        Ok(Targets {
            title: self.title.replace(NAME, name),
            tests,
            mentions: mentions.collect(),
        })
    }
}

impl TryFrom<RuleText> for Rule {
    type Error = Box<dyn std::error::Error>;

    fn try_from(text: RuleText) -> Result<Rule, Self::Error> {
        let has_name = |pattern: &String| pattern.contains(NAME);
        if text.tests.iter().chain(&text.mentions).any(has_name)
            && !text.sources.iter().all(has_name)
        {
            return Err("this rule uses <name>, so each of its sources needs a <name> too".into());
        }
        let source = |pattern: &String| -> Result<(Regex, usize), Self::Error> {
            let glob = glob(trimmed(pattern)).build()?;
            let regex = Regex::new(&glob.regex().replace(NAME, "([^/]+)"))?;
            Ok((regex, levels_up(glob.glob())))
        };
        let rule = Rule {
            title: text.name.unwrap_or_else(|| text.sources.join(", ")),
            sources: text.sources.iter().map(source).collect::<Result<_, _>>()?,
            tests: text.tests,
            mentions: text.mentions,
        };
        rule.targets(NAME)?;
        Ok(rule)
    }
}
