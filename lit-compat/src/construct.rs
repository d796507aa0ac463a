//! The parts of lit's language, and which of them a test uses.

use std::fmt;

use floodlit_proto::Job;
use memchr::memmem;
use serde::{Deserialize, Serialize};

use crate::options::Marks;
use crate::syntax::{Command, List, Quoting, Word, parse_internal};

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Construct {
    /// What every test uses.
    Core,
    Pipelines,
    Lists,
    Redirections,
    Globs,
    /// A builtin of the internal shell, or a prefix such as `not`.
    Command(String),
    /// In a command, after substitution.
    Character(char),
    /// Anywhere in the test's file, its commands or its config's substitutions.
    Text(String),
    FeatureExpressions,
    FeatureLimits,
    Retries,
    TimeLimit,
    Preamble,
    Recursion,
    Marks,
    ExternalShell,
    GoogleTest,
}

impl fmt::Display for Construct {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Core => "plain RUN lines",
            Self::Pipelines => "pipelines and pipefail",
            Self::Lists => "`&&`, `||` and `;`",
            Self::Redirections => "redirections",
            Self::Globs => "globs",
            Self::Command(name) | Self::Text(name) => return write!(formatter, "`{name}`"),
            Self::Character(quote @ ('\'' | '"' | '\\')) => {
                return write!(formatter, "quoting with `{quote}`");
            }
            Self::Character(other) => {
                return write!(formatter, "`{}` in a command", other.escape_debug());
            }
            Self::FeatureExpressions => "boolean expressions of features",
            Self::FeatureLimits => "`limit_to_features`",
            Self::Retries => "retries (`ALLOW_RETRIES:`)",
            Self::TimeLimit => "a time limit",
            Self::Preamble => "`preamble_commands`",
            Self::Recursion => "`recursiveExpansionLimit`",
            Self::Marks => "--xfail, --unsupported and their opposites",
            Self::ExternalShell => "the external shell",
            Self::GoogleTest => "GoogleTest",
        })
    }
}

/// What one test is made of. It errs on the side of using a construct.
pub struct Usage {
    /// The file's content, and all other text that can reach its commands.
    text: Vec<u8>,
    commands: String,
    /// Empty unless the internal shell runs them.
    lists: Vec<List>,
    /// Those that follow from the config and the flags.
    configured: Vec<Construct>,
    /// The test is malformed to floodlit, so its parts are not known.
    pub is_malformed: bool,
}

impl Usage {
    pub fn new(text: Vec<u8>, mut configured: Vec<Construct>, marks: Marks) -> Self {
        if marks.xfail || marks.xfail_not || marks.unsupported || marks.unsupported_not {
            configured.push(Construct::Marks);
        }
        Self {
            text,
            commands: String::new(),
            lists: Vec::new(),
            configured,
            is_malformed: false,
        }
    }

    pub fn add_commands(&mut self, job: &Job) {
        let quoting = Quoting::of(job.dialect.unwrap_or_default());
        for line in job.lines.iter().filter(|it| !it.command.is_empty()) {
            self.commands += &line.command;
            if !self.configured.contains(&Construct::ExternalShell) {
                let list = parse_internal(&line.command, quoting);
                self.is_malformed |= list.is_none();
                self.lists.extend(list);
            }
        }
    }

    pub fn has(&self, construct: &Construct) -> bool {
        let pipelines = || self.lists.iter().flatten().map(|(_, pipeline)| pipeline);
        let commands = || pipelines().flatten();
        let is_used = match construct {
            Construct::Core => true,
            Construct::Pipelines => pipelines().any(|it| it.len() > 1),
            Construct::Lists => self.lists.iter().any(|it| it.len() > 1),
            Construct::Redirections => commands().any(|it| !it.redirects.is_empty()),
            Construct::Globs => commands().flat_map(words).any(|it| it.is_glob),
            Construct::Command(name) => commands().any(|it| may_run(it, name)),
            Construct::Character(character) => self.commands.contains(*character),
            Construct::Text(text) => self.mentions(text) || commands().any(|it| has_flag(it, text)),
            Construct::FeatureExpressions => ["REQUIRES:", "UNSUPPORTED:", "XFAIL:", "%if"]
                .iter()
                .any(|it| self.mentions(it)),
            Construct::Retries => self.mentions("ALLOW_RETRIES:"),
            _ => false,
        };
        is_used || self.is_malformed || self.configured.contains(construct)
    }

    fn mentions(&self, text: &str) -> bool {
        self.commands.contains(text) || memmem::find(&self.text, text.as_bytes()).is_some()
    }
}

fn words(command: &Command) -> impl Iterator<Item = &Word> {
    let targets = command.redirects.iter().flat_map(|it| &it.target);
    command.words.iter().chain(targets)
}

/// Builtins also take a flag among others, as in `-rq`, or by the start of its name.
fn has_flag(command: &Command, flag: &str) -> bool {
    let gives_flag = |word: &str| match (flag.strip_prefix('-'), word.strip_prefix('-')) {
        (Some(name), Some(given)) if name.starts_with('-') => {
            name.starts_with(given.split('=').next().unwrap_or_default())
        }
        (Some(letter), Some(letters)) => letters.contains(letter),
        _ => false,
    };
    let builtins = ["cat", "diff", "mkdir", "rm"];
    builtins.iter().any(|it| may_run(command, it))
        && command.words.iter().any(|it| gives_flag(&it.text))
}

/// Any word may be the name, since `env` and `not` can stand before it.
fn may_run(command: &Command, name: &str) -> bool {
    let is_unknown = |word: &Word| word.is_glob || word.text.contains("%{readfile:");
    is_unknown(&command.words[0]) || command.words.iter().any(|word| word.text == name)
}
