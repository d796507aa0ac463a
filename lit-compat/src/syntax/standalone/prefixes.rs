//! The `env` and `not` that stand before a command's program.

use std::collections::BTreeMap;

use super::functions;
use crate::syntax::Word;

#[derive(Default)]
pub struct Prefixes<'a> {
    /// Each `not`, `--crash` and `!`.
    pub negations: Vec<&'a str>,
    pub has_env: bool,
    pub clears: bool,
    /// The last value of each variable, or `None` if it is removed.
    pub variables: BTreeMap<&'a str, Option<&'a str>>,
    /// The number of words that they take.
    pub length: usize,
}

impl<'a> Prefixes<'a> {
    pub fn of(words: impl Iterator<Item = &'a str>, knows_clearing: bool) -> Prefixes<'a> {
        let mut found = Prefixes::default();
        let (mut previous, mut is_in_env) = ("", false);
        for word in words {
            match (word, word.split_once('=')) {
                _ if is_in_env && previous == "-u" => _ = found.variables.insert(word, None),
                ("-u", _) if is_in_env => {}
                ("-i", _) if is_in_env && knows_clearing => {
                    found.clears = true;
                    found.variables.clear();
                }
                (_, Some((name, value))) if is_in_env => {
                    found.variables.insert(name, Some(value));
                }
                ("env", _) => (found.has_env, is_in_env) = (true, true),
                ("--crash", _) if previous == "not" => found.negations.push(word),
                ("not" | "!", _) => {
                    found.negations.push(word);
                    is_in_env = false;
                }
                _ => break,
            }
            previous = word;
            found.length += 1;
        }
        found
    }

    pub fn expects_crash(&self) -> bool {
        self.negations.contains(&"--crash")
    }

    /// The arguments with which the `env` program makes the same changes.
    pub fn env_words(&self) -> Vec<Word> {
        let mut words = Vec::from_iter(self.clears.then(|| "-i".to_owned()));
        for (name, _) in self.variables.iter().filter(|(_, value)| value.is_none()) {
            words.extend(["-u".to_owned(), (*name).to_owned()]);
        }
        let assign = |(name, value): (&&str, &Option<&str>)| Some(format!("{name}={}", (*value)?));
        words.extend(self.variables.iter().filter_map(assign));
        words.into_iter().map(Word::literal).collect()
    }
}

/// The program and its arguments, among the words that a [`BashLine`](super::BashLine) gives to its
/// wrapper. What the words before them do to the environment is done to `env`.
pub fn program_words<'a>(words: &'a [String], env: &mut BTreeMap<String, String>) -> &'a [String] {
    let is_ours = |word: &str| ["command", functions::NOT, functions::INVERT].contains(&word);
    let words = &words[usize::from(words.first().is_some_and(|it| is_ours(it)))..];
    // A suite's substitutions may have given these two their folders.
    let without_folder = |word: &'a String| match word.rsplit_once('/') {
        Some((folder, name @ ("not" | "env"))) if !folder.contains('=') => name,
        _ => word.as_str(),
    };
    let prefixes = Prefixes::of(words.iter().map(without_folder), true);
    if prefixes.clears {
        env.clear();
    }
    for (name, value) in prefixes.variables {
        match value {
            Some(value) => env.insert(name.into(), value.into()),
            None => env.remove(name),
        };
    }
    &words[prefixes.length..]
}
