//! Which of a job's variables are part of its key.

use std::collections::{BTreeMap, BTreeSet};

use floodlit_proto::{Job, Message, sha256};

/// They tell one login from the next. Whether they are set is still part of a key.
const KEYED_BY_NAME_ONLY: [&str; 7] = [
    "OLDPWD",
    "SHLVL",
    "SSH_AUTH_SOCK",
    "SSH_CLIENT",
    "SSH_CONNECTION",
    "XDG_SESSION_ID",
    "_",
];

/// They describe a terminal, and a test that was seen to use one is never cached.
const OF_THE_TERMINAL: [&str; 11] = [
    "COLORTERM",
    "SSH_TTY",
    "STY",
    "TERM",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
    "TERM_SESSION_ID",
    "TMUX",
    "TMUX_PANE",
    "VTE_VERSION",
    "WINDOWID",
];

/// With these, a command can show a variable that it does not name.
const SHOW_ANY_VARIABLE: [&str; 5] = ["printenv", "environ", "env |", "env >", "tput"];

/// Without `is_observed`, nothing shows whether the test uses a terminal.
pub(super) fn keyed_variables(job: &Job, is_observed: bool) -> impl Iterator<Item = (&str, &str)> {
    let is_in_commands = |word: &str| {
        let lines = job.lines.iter().map(|line| &line.command);
        lines.chain(&job.argv).any(|it| it.contains(word))
    };
    let is_left_out = move |name: &str| {
        is_observed
            // The commands of a format written in Python are not known yet.
            && job.format.is_empty()
            && OF_THE_TERMINAL.contains(&name)
            && !SHOW_ANY_VARIABLE
                .into_iter()
                .chain([name])
                .any(is_in_commands)
    };
    let kept = job.env.iter().filter(move |(name, _)| !is_left_out(name));
    kept.map(|(name, value)| {
        let by_name = KEYED_BY_NAME_ONLY.contains(&name.as_str());
        // The results file has another name in each run.
        let value = value.strip_suffix(&job.results_file).unwrap_or(value);
        (name.as_str(), if by_name { "" } else { value })
    })
}

/// The names in an environment, each with a hash too short to give its value away.
#[derive(Clone, PartialEq, Message)]
pub struct Variables {
    #[prost(btree_map = "string, uint32", tag = "1")]
    hashes: BTreeMap<String, u32>,
    /// The same for the parts of the machine's description.
    #[prost(btree_map = "string, uint32", tag = "2")]
    pub(super) machine: BTreeMap<String, u32>,
}

impl Variables {
    pub fn of(job: &Job) -> Variables {
        Variables {
            hashes: short_hashes(keyed_variables(job, true)),
            machine: BTreeMap::new(),
        }
    }

    /// The names that were added, removed or changed.
    pub fn differences<'a>(&'a self, other: &'a Variables) -> BTreeSet<&'a str> {
        differences(&self.hashes, &other.hashes)
    }

    /// Such as "the umask". It is empty unless both describe a machine.
    pub fn machine_differences<'a>(&'a self, other: &'a Variables) -> BTreeSet<&'a str> {
        match self.machine.is_empty() || other.machine.is_empty() {
            true => BTreeSet::new(),
            false => differences(&self.machine, &other.machine),
        }
    }
}

pub(super) fn short_hashes<'a>(
    named: impl Iterator<Item = (&'a str, &'a str)>,
) -> BTreeMap<String, u32> {
    let hash = |value: &str| {
        let [low, high, ..] = sha256(value.as_bytes());
        u32::from(u16::from_le_bytes([low, high]))
    };
    named
        .map(|(name, value)| (name.to_owned(), hash(value)))
        .collect()
}

fn differences<'a>(
    one: &'a BTreeMap<String, u32>,
    other: &'a BTreeMap<String, u32>,
) -> BTreeSet<&'a str> {
    let names = one.keys().chain(other.keys());
    let changed = names.filter(|&name| one.get(name) != other.get(name));
    changed.map(String::as_str).collect()
}

#[test]
fn the_manual_lists_the_variables() {
    let manual = include_str!("../../../docs/cache.md");
    for name in [
        &KEYED_BY_NAME_ONLY[..],
        &OF_THE_TERMINAL,
        &SHOW_ANY_VARIABLE,
    ]
    .concat()
    {
        assert!(manual.contains(&format!("`{name}`")), "{name}");
    }
}
