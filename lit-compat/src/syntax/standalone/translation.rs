//! Writes a line of lit's internal shell as bash.

use floodlit_proto::Dialect;

use super::prefixes::Prefixes;
use super::{BashLine, builtins, functions, join_list};
use crate::python_text::shlex_quote;
use crate::syntax::simple_bash::needs_bash;
use crate::syntax::{Command, Connector, List, Redirect, Word};

const READFILE: &str = "%{readfile:";

pub struct Translation<'a> {
    dialect: Dialect,
    wrapper: Option<&'a str>,
    line: BashLine,
    /// The commands that read the current pipeline's `%{readfile:...}` into variables.
    reads: Vec<String>,
}

impl<'a> Translation<'a> {
    pub fn new(dialect: Dialect, wrapper: Option<&'a str>) -> Translation<'a> {
        Translation {
            dialect,
            wrapper,
            line: BashLine::default(),
            reads: Vec::new(),
        }
    }

    pub fn line(mut self, list: &List) -> BashLine {
        let text = match list.iter().any(|it| it.0 == Connector::Background) {
            true => functions::refusal("unsupported shell operator: '&'"),
            false => join_list(list, |stages| self.pipeline(stages)),
        };
        BashLine { text, ..self.line }
    }

    pub fn differs(&mut self, sentence: &'static str) {
        if !self.line.differences.contains(&sentence) {
            self.line.differences.push(sentence);
        }
    }

    fn pipeline(&mut self, stages: &[Command]) -> String {
        let commands = stages.iter().map(|it| self.command(it, stages.len()));
        let text = match commands.collect::<Result<Vec<_>, _>>() {
            Ok(commands) => commands.join(" | "),
            Err(cause) => functions::refusal(&cause),
        };
        match std::mem::take(&mut self.reads).concat() {
            reads if reads.is_empty() => text,
            reads => format!("{{ {reads}{text}; }}"),
        }
    }

    /// The error is why lit refuses the command.
    fn command(&mut self, command: &Command, stages: usize) -> Result<String, String> {
        let texts = command.words.iter().map(|word| word.text.as_str());
        let prefixes = Prefixes::of(texts, self.dialect.env_can_ignore);
        let words = &command.words[prefixes.length..];
        let Some(name) = words.first().map(|word| word.text.as_str()) else {
            if !(prefixes.has_env && self.dialect.env_prints) {
                return Err(format!("'{}' requires a subcommand", command.words[0].text));
            }
            let words = [vec![Word::literal(functions::ENV)], prefixes.env_words()].concat();
            let text = self.words(&words) + &self.redirects(command)?;
            return Ok(self.negation(&prefixes) + &text);
        };
        if builtins::runs_in_shell(name, self.dialect) && !(name == "echo" && stages > 1) {
            return match () {
                _ if prefixes.has_env => Err(format!("'env' cannot call '{name}'")),
                _ if prefixes.expects_crash() => Err(format!("'not --crash' cannot call '{name}'")),
                _ if stages > 1 => Err(format!("'{name}' cannot be part of a pipeline")),
                _ => {
                    let negation = ["", "! "][prefixes.negations.len() % 2];
                    Ok(negation.to_owned() + &builtins::translate(self, command, words)?)
                }
            };
        }
        if name == "diff" && (stages > 1 || !command.redirects.is_empty()) {
            self.differs(
                "lit has a diff of its own, which prints the differences in another form.",
            );
        }
        let text = self.program(&prefixes, words) + &self.redirects(command)?;
        Ok(self.line.add_program(name, self.wrapper) + &self.negation(&prefixes) + &text)
    }

    /// With `--crash`, lit leaves every negation to the `not` program.
    fn negation(&self, prefixes: &Prefixes) -> String {
        match prefixes.negations[..] {
            _ if prefixes.expects_crash() => String::new(),
            ["not"] if self.dialect.not_fails_on_crash => format!("{} ", functions::NOT),
            ref all if all.len() % 2 == 1 => format!("{} ", functions::INVERT),
            _ => String::new(),
        }
    }

    fn program(&mut self, prefixes: &Prefixes, words: &[Word]) -> String {
        let negations = prefixes
            .negations
            .iter()
            .filter(|_| prefixes.expects_crash());
        let negations = negations.map(|word| Word::literal(*word));
        let words: Vec<Word> = negations.chain(words.iter().cloned()).collect();
        let (name, mut first) = (&words[0].text, self.word(&words[0]));
        let mut parts = Vec::new();
        // `env` finds the program where bash would use a builtin or a keyword.
        if prefixes.has_env || needs_bash(name) || name == "echo" || name.starts_with('%') {
            parts.push("env".to_owned());
            parts.extend(prefixes.env_words().iter().map(|word| self.word(word)));
        }
        let loses_path = (prefixes.variables.get("PATH")).map_or(prefixes.clears, Option::is_none);
        if loses_path && !name.contains('/') {
            first = format!(r#""$(type -P {first})""#);
        } else if first == *name && name.contains('=') {
            // Without the quotes, bash would take it for an assignment.
            first = format!("'{first}'");
        }
        parts.push(first);
        parts.extend(words[1..].iter().map(|word| self.word(word)));
        parts.join(" ")
    }

    pub fn words(&mut self, words: &[Word]) -> String {
        Vec::from_iter(words.iter().map(|word| self.word(word))).join(" ")
    }

    pub fn word(&mut self, word: &Word) -> String {
        if word.is_glob {
            return self.glob(&word.text);
        }
        let (mut text, mut rest) = (String::new(), word.text.as_str());
        while let Some((before, after)) = rest.split_once(READFILE)
            && let Some((path, after)) = after.split_once('}')
            && self.dialect.readfile
        {
            let variable = format!("lit_file{}", self.reads.len());
            let path = shlex_quote(path);
            (self.reads).push(format!("{} {variable} {path}; ", functions::READ));
            text += &format!(r#"{}"${variable}""#, quote_part(before));
            rest = after;
        }
        match text.is_empty() {
            true => shlex_quote(rest),
            false => text + &quote_part(rest),
        }
    }

    fn glob(&mut self, pattern: &str) -> String {
        if !pattern.starts_with(['/', '-']) {
            self.differs(
                "lit makes the matches of a relative wildcard absolute, and bash does not.",
            );
        }
        let is_wildcard = |character: char| "*?[]!".contains(character);
        let quote = |piece: &str| {
            let plain = piece.trim_end_matches(is_wildcard);
            quote_part(plain) + &piece[plain.len()..]
        };
        pattern.split_inclusive(is_wildcard).map(quote).collect()
    }

    pub fn redirects(&mut self, command: &Command) -> Result<String, String> {
        let redirects = command.redirects.iter();
        redirects.map(|it| self.redirect(it)).collect()
    }

    fn redirect(&mut self, redirect: &Redirect) -> Result<String, String> {
        let (descriptor, operator) = (redirect.descriptor, redirect.operator);
        let target = match &redirect.target {
            None => return Err(format!("no file name after {operator}")),
            Some(word) if word.is_glob => self.glob(&word.text),
            Some(word) => shlex_quote(&word.text),
        };
        Ok(match (descriptor, operator, target.as_str()) {
            (Some(2), ">&", "0" | "1" | "2") => format!(" 2>&{target}"),
            (Some(2), ">" | ">>", _) => format!(" 2{operator} {target}"),
            // To lit, even the 2 of `>&2` is a file.
            (None, ">&" | "&>", _) => format!(" &> {target}"),
            (None, ">" | ">>" | "<", _) => format!(" {operator} {target}"),
            _ => {
                let descriptor = descriptor.map(|it| it.to_string()).unwrap_or_default();
                return Err(format!("unsupported redirect: {descriptor}{operator}"));
            }
        })
    }
}

/// A part of a word needs no quotes if it is empty.
fn quote_part(part: &str) -> String {
    match part {
        "" => String::new(),
        _ => shlex_quote(part),
    }
}
