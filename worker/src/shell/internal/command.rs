//! Takes `env` and `not` off the front of a command.

use std::fs;
use std::io::ErrorKind;
use std::sync::{Arc, LazyLock};

use floodlit_lit_compat::syntax::{Command, Word, expand_glob};
use floodlit_proto::{Dialect, text};
use regex::Regex;

use super::error::Error;
use crate::builtins::{self, State};
use crate::process::{Env, Status};

static READFILE: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r"%\{readfile:([^}]*)\}"));

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Negation {
    Not,
    NotCrash,
    Bang,
}

pub struct Prepared<'a> {
    pub original: &'a Command,
    /// What is left. Empty for `env` without a command.
    pub words: Vec<Word>,
    pub negations: Vec<Negation>,
    /// Set if `env` was used.
    pub env: Option<Arc<Env>>,
}

impl<'a> Prepared<'a> {
    pub fn of(
        command: &'a Command,
        state: &State,
        dialect: Dialect,
    ) -> Result<Prepared<'a>, Error> {
        let mut words = command.words.clone();
        if dialect.readfile {
            for word in words
                .iter_mut()
                .filter(|w| !w.is_glob && w.text.contains("%{readfile:"))
            {
                word.text = read_files_into(&word.text, &state.directory)?;
            }
        }
        let (mut env, mut negations) = (None, Vec::new());
        let mut rest = &words[..];
        while let [first, after @ ..] = rest {
            if first.is("env") {
                let changed = env.get_or_insert_with(|| Arc::clone(&state.env));
                rest = builtins::update_env(Arc::make_mut(changed), after, dialect)?;
                if rest.is_empty() && !dialect.env_prints {
                    return Err(Error::Shell("Error: 'env' requires a subcommand".into()));
                }
                continue;
            }
            let negation;
            (negation, rest) = match after {
                [flag, after @ ..] if first.is("not") && flag.is("--crash") => {
                    (Negation::NotCrash, after)
                }
                _ if first.is("not") => (Negation::Not, after),
                _ if first.is("!") => (Negation::Bang, after),
                _ => break,
            };
            negations.push(negation);
            if rest.is_empty() {
                return Err(Error::Shell(format!(
                    "Error: '{}' requires a subcommand",
                    first.text
                )));
            }
        }
        words.drain(..words.len() - rest.len());
        if let Some(name) = words.first_mut().filter(|name| name.is_glob) {
            if !dialect.glob_command {
                builtins::literal(name)?;
            }
            *name = Word::literal(expand_glob(name, &state.directory).swap_remove(0));
        }
        Ok(Prepared {
            original: command,
            words,
            negations,
            env,
        })
    }

    /// Whether the shell itself runs it. Such a command must stand alone.
    pub fn is_shell_builtin(
        &self,
        pipeline_length: usize,
        dialect: Dialect,
    ) -> Result<bool, Error> {
        let name = self.words.first().map_or("", |word| &word.text);
        if !builtins::runs_in_shell(name, dialect) || (name == "echo" && pipeline_length > 1) {
            return Ok(false);
        }
        Err(Error::Shell(if self.env.is_some() {
            format!("Error: 'env' cannot call '{name}'")
        } else if self.expects_crash() {
            format!("Error: 'not --crash' cannot call '{name}'")
        } else if pipeline_length > 1 {
            format!("Unsupported: '{name}' cannot be part of a pipeline")
        } else {
            return Ok(true);
        }))
    }

    /// Whether it is a `cat` or `diff` for which lit starts no program.
    pub fn runs_in_lit(&self, dialect: Dialect) -> bool {
        let is_builtin = (self.words.first()).is_some_and(|it| it.is("cat") || it.is("diff"));
        dialect.stages_in_process && is_builtin && self.env.is_none() && !self.expects_crash()
    }

    /// Then lit leaves every negation to the real `not` program.
    pub fn expects_crash(&self) -> bool {
        self.negations.contains(&Negation::NotCrash)
    }

    pub fn negation_words(&self) -> impl Iterator<Item = String> {
        let spell = |negation: &Negation| match negation {
            Negation::Not => &["not"][..],
            Negation::NotCrash => &["not", "--crash"],
            Negation::Bang => &["!"],
        };
        self.negations
            .iter()
            .flat_map(spell)
            .map(|word| word.to_string())
    }

    /// For a command that the shell negates itself.
    pub fn negate(&self, status: Status, dialect: Dialect) -> Status {
        let fails = match self.negations[..] {
            [] => return status,
            [Negation::Not] if dialect.not_fails_on_crash => status <= 0,
            // Only a builtin comes here with `--crash`, and it does not crash.
            _ if self.expects_crash() => {
                let outer = self
                    .negations
                    .iter()
                    .take_while(|n| **n != Negation::NotCrash);
                outer.count() % 2 == 0
            }
            _ => (status == 0) == (self.negations.len() % 2 == 1),
        };
        fails.into()
    }
}

fn read_files_into(word: &str, directory: &str) -> Result<String, Error> {
    let pattern = READFILE
        .as_ref()
        .map_err(|error| Error::exception(error.to_string()))?;
    let (mut expanded, mut copied) = (String::new(), 0);
    for found in pattern.captures_iter(word) {
        let path = text::to_path(directory).join(text::to_os(&found[1]));
        let content = fs::read_to_string(&path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::Shell(format!(
                "File specified in readfile substitution does not exist: {}",
                text::from_os(&path)
            )),
            _ => Error::exception(builtins::describe(&error, Some(&path))),
        })?;
        expanded += &word[copied..found.get_match().start()];
        expanded += &builtins::universal_newlines(&content);
        copied = found.get_match().end();
    }
    Ok(expanded + &word[copied..])
}
