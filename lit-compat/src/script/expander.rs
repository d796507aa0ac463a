//! Applies the config's, the test's and lit's own substitutions to commands.

use super::builtins::{Builtin, Paths};
use super::directives::{DEFINE, Step};
use super::substitution::Substitution;
use super::{Stop, conditional, invalid};
use crate::python_text::{repr, strip};
use crate::scope::Config;

/// What `%%` is while substitutions run. Tests can observe the spelling.
const PERCENT: &str = "#_MARKER_#";
/// Stops substitutions that feed on each other.
const MAX_SCRIPT_BYTES: usize = 64 << 20;

enum Entry<'a> {
    Configured(&'a Substitution),
    Defined(Substitution),
    Builtin(&'a Builtin),
}

impl Entry<'_> {
    fn pattern(&self) -> &str {
        match self {
            Entry::Configured(substitution) => &substitution.pattern,
            Entry::Defined(substitution) => &substitution.pattern,
            Entry::Builtin(builtin) => &builtin.pattern,
        }
    }
}

/// One test's substitutions, as they stand at some line of it.
pub struct Expander<'a> {
    config: &'a Config,
    paths: &'a Paths,
    entries: Vec<Entry<'a>>,
    expanded_bytes: usize,
}

impl<'a> Expander<'a> {
    pub fn new(config: &'a Config, paths: &'a Paths) -> Self {
        let configured = config.substitutions.iter().map(Entry::Configured);
        let builtins = config
            .traits
            .default_substitutions
            .iter()
            .map(Entry::Builtin);
        Self {
            config,
            paths,
            entries: configured.chain(builtins).collect(),
            expanded_bytes: 0,
        }
    }

    pub fn define(&mut self, step: &Step) -> Result<(), Stop> {
        let (name, value) = step.definition()?;
        let traits = &self.config.traits;
        let defined = if traits.escapes_definitions && traits.literal_replacements {
            Substitution::literal(name, &value.replace('\\', r"\\"))
        } else {
            Substitution::literal(name, value)
        };
        let defined = Entry::Defined(defined.map_err(|error| Stop::Unsure(error.to_string()))?);
        let existing: Vec<usize> = (0..self.entries.len())
            .filter(|&index| self.entries[index].pattern().contains(name))
            .collect();
        let place = format!("'{}' directive {}", step.keyword, step.location());
        let mut message = match (step.keyword == DEFINE, existing.as_slice()) {
            (true, []) => {
                self.entries.insert(0, defined);
                return Ok(());
            }
            (false, &[index]) if self.entries[index].pattern() == name => {
                self.entries[index] = defined;
                return Ok(());
            }
            (true, _) => format!(
                "Substitution whose pattern contains '{name}' is already defined before {place}"
            ),
            (false, []) => format!("No substitution for '{name}' is defined before {place}"),
            (false, [_]) => format!(
                "Existing substitution whose pattern contains '{name}' does not have the pattern \
                 specified by {place}\nExpected pattern: {name}"
            ),
            (false, _) => format!(
                "Multiple substitutions whose patterns contain '{name}' are defined before {place}"
            ),
        };
        for index in existing {
            message.extend(["\nExisting pattern: ", self.entries[index].pattern()]);
        }
        invalid(message)
    }

    pub fn expand(&mut self, command: &str) -> Result<String, Stop> {
        let mut line = self.pass(command)?;
        if let Some(limit) = self.config.settings.recursion_limit {
            let mut settled = line == command;
            for _ in 0..limit {
                if settled {
                    break;
                }
                let next = self.pass(&line)?;
                settled = next == line;
                line = next;
            }
            if !settled {
                return invalid(format!(
                    "Recursive substitution of '{command}' did not complete in the provided \
                     recursion limit ({limit})"
                ));
            }
        }
        self.expanded_bytes += line.len();
        if self.expanded_bytes > MAX_SCRIPT_BYTES {
            return Err(too_long());
        }
        Ok(line.replace(PERCENT, "%"))
    }

    fn pass(&self, command: &str) -> Result<String, Stop> {
        let mut line = command.replace("%%", PERCENT);
        if line.contains("%if ") {
            line = conditional::expand(&line, &self.config.features)?;
        }
        let mut changed = true;
        for entry in &self.entries {
            // lit escapes before every substitution, so a `%%` that one brings in is safe from the next.
            if changed && line.contains("%%") {
                line = line.replace("%%", PERCENT);
            }
            let replaced = match entry {
                Entry::Configured(substitution) => apply(substitution, &line)?,
                Entry::Defined(substitution) => apply(substitution, &line)?,
                Entry::Builtin(Builtin {
                    pattern,
                    meaning: Some(meaning),
                }) if line.contains(pattern.as_str()) => {
                    Some(line.replace(pattern, &self.paths.value(*meaning)))
                }
                Entry::Builtin(_) => None,
            };
            changed = replaced.map(|replaced| line = replaced).is_some();
        }
        if self.config.traits.rejects_temp_folder && line.contains("%T") {
            return invalid(
                "%T is no longer supported. Please create directories with names based on %t.",
            );
        }
        Ok(strip(&line).to_owned())
    }
}

fn apply(substitution: &Substitution, line: &str) -> Result<Option<String>, Stop> {
    let Substitution {
        pattern,
        regex,
        template,
        fault,
    } = substitution;
    if let Some(exception) = fault {
        return Err(Stop::Exception(exception.clone()));
    }
    match regex.replace(line, template, MAX_SCRIPT_BYTES) {
        Ok(Some(line)) if line.len() > MAX_SCRIPT_BYTES => Err(too_long()),
        Ok(replaced) => Ok(replaced),
        Err(error) => Err(Stop::Unsure(format!(
            "cannot substitute {}: {error}",
            repr(pattern)
        ))),
    }
}

fn too_long() -> Stop {
    Stop::Exception("MemoryError: substitutions make the commands longer than 64 MiB".into())
}
