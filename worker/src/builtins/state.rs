//! What the shell remembers between commands, and the builtins that change it.

use std::collections::BTreeMap;
use std::sync::Arc;

use floodlit_lit_compat::python_text::{repr, strip};
use floodlit_lit_compat::syntax::Word;
use floodlit_proto::{Dialect, text};

use super::Error;
use crate::process::{Env, Limit};

pub struct State {
    pub directory: String,
    pub directory_stack: Vec<String>,
    pub env: Arc<Env>,
    /// These two apply to the programs that are started, never to the runner.
    pub umask: Option<u32>,
    pub limits: BTreeMap<Limit, u64>,
}

impl State {
    pub fn change(&mut self, name: &str, operands: &[Word], dialect: Dialect) -> Result<(), Error> {
        let usage = |message: &str| Err(Error::Usage(message.to_owned()));
        match (name, operands) {
            ("umask" | "ulimit", _) if dialect.windows => {
                return usage(&format!("'{name}' not supported on this system"));
            }
            ("cd", [folder]) => self.enter(literal(folder)?),
            ("pushd", [folder]) => {
                self.directory_stack.push(self.directory.clone());
                self.enter(literal(folder)?);
            }
            ("popd", []) => match self.directory_stack.pop() {
                Some(previous) => self.directory = previous,
                None => return usage("popd: directory stack empty"),
            },
            ("popd", _) => return usage("'popd' does not support arguments"),
            ("export", [_]) => _ = update_env(Arc::make_mut(&mut self.env), operands, dialect)?,
            ("umask", [mask]) => self.umask = Some(number(name, literal(mask)?, 8)? as u32 & 0o777),
            ("ulimit", [option, amount]) => self.limit(&option.text, literal(amount)?)?,
            ("ulimit", _) => return usage("'ulimit' requires two arguments"),
            _ => return usage(&format!("'{name}' supports only one argument")),
        }
        Ok(())
    }

    /// lit does not look whether the folder exists.
    fn enter(&mut self, folder: &str) {
        self.directory = text::from_os(super::files::locate(folder, &self.directory));
    }

    fn limit(&mut self, option: &str, amount: &str) -> Result<(), Error> {
        let amount = match amount {
            "unlimited" => u64::MAX,
            digits => number("ulimit", digits, 10)? as u64,
        };
        let (limit, unit) = match option {
            "-v" => (Limit::AddressSpace, 1024),
            "-n" => (Limit::Descriptors, 1),
            "-s" => (Limit::Stack, 1024),
            "-f" => (Limit::FileSize, 1),
            _ => {
                return Err(Error::Usage(format!(
                    "'ulimit' does not support option: {option}"
                )));
            }
        };
        self.limits.insert(limit, amount.saturating_mul(unit));
        Ok(())
    }
}

/// lit passes its glob object on where a string is needed.
pub fn literal(word: &Word) -> Result<&str, Error> {
    match word.is_glob {
        true => Err(Error::Exception(format!(
            "TypeError: lit cannot expand {} here; put it in quotes",
            word.text
        ))),
        false => Ok(&word.text),
    }
}

fn number(builtin: &str, word: &str, base: u32) -> Result<i64, Error> {
    let digits = strip(word);
    let digits = digits
        .strip_prefix("0o")
        .filter(|_| base == 8)
        .unwrap_or(digits);
    i64::from_str_radix(digits, base).map_err(|_| {
        let cause = format!("invalid literal for int() with base {base}: {}", repr(word));
        Error::Usage(format!("Error: '{builtin}': {cause}"))
    })
}

/// Applies the assignments and options at the start of `words`, and returns the rest.
pub fn update_env<'a>(
    env: &mut Env,
    words: &'a [Word],
    dialect: Dialect,
) -> Result<&'a [Word], Error> {
    let mut unsetting = false;
    for (index, word) in words.iter().enumerate() {
        match literal(word)? {
            "-u" => unsetting = true,
            "-i" if dialect.env_can_ignore => env.clear(),
            name if std::mem::take(&mut unsetting) => _ = env.remove(name),
            other => match other.split_once('=') {
                Some((name, value)) => {
                    // The last spelling counts, but lit goes on finding programs by `PATH`.
                    if dialect.windows {
                        env.retain(|other, _| other == "PATH" || !other.eq_ignore_ascii_case(name));
                    }
                    env.insert(name.to_owned(), value.to_owned());
                }
                None => return Ok(&words[index..]),
            },
        }
    }
    Ok(&[])
}
