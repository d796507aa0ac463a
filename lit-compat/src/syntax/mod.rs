//! The syntax of a RUN line, as lit's internal shell reads it and as bash does.
//!
//! Both give a [`List`] of [`Pipeline`]s of [`Command`]s. [`parse_internal`] takes all that lit
//! takes, oddities included. [`parse_simple_bash`] takes only lines in which bash expands nothing.
//! [`loose_words`] and [`named_paths`] take any line, for callers that only need a guess.
//!
//! [`internal_script`], [`bash_script`], [`batch_file`] and [`simple_bash_script`] take a whole job.
//! [`expand_glob`], [`getopt()`] and [`which()`] give a command's words the meaning that lit does.
//! A [`BashLine`] is a line of either shell, written so that bash can run it without floodlit.

mod bash;
mod getopt;
mod glob;
mod internal;
mod loose;
mod named_paths;
mod script;
mod simple_bash;
mod standalone;
mod which;

pub use bash::parse_simple_bash;
pub use getopt::{Arguments, getopt};
pub use glob::expand_glob;
pub use internal::{Quoting, parse_internal};
pub use loose::loose_words;
pub use named_paths::named_paths;
pub use script::{announcement, bash_script, batch_file, internal_script};
pub use simple_bash::{BashRedirect, bash_redirect, simple_bash_script};
pub use standalone::{BashLine, bash_setup, program_words};
pub use which::{is_filecheck, which};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Word {
    pub text: String,
    pub is_glob: bool,
}

impl Word {
    pub fn literal(text: impl Into<String>) -> Word {
        Word {
            text: text.into(),
            is_glob: false,
        }
    }

    /// Whether this is `name`, and not a glob that is spelt like it.
    pub fn is(&self, name: &str) -> bool {
        !self.is_glob && self.text == name
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Redirect {
    /// The 2 of `2>`.
    pub descriptor: Option<u32>,
    pub operator: &'static str,
    /// `None` where lit took an operator for the file's name, which it notices only on opening it.
    pub target: Option<Word>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Command {
    /// Never empty.
    pub words: Vec<Word>,
    pub redirects: Vec<Redirect>,
}

/// Never empty.
pub type Pipeline = Vec<Command>;

/// What comes before a pipeline. All bind equally, from the left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Connector {
    /// `;`, or the start of the line.
    Then,
    And,
    Or,
    Background,
}

impl Connector {
    pub fn runs_after(self, status: i64) -> bool {
        match self {
            Connector::Then | Connector::Background => true,
            Connector::And => status == 0,
            Connector::Or => status != 0,
        }
    }
}

pub type List = Vec<(Connector, Pipeline)>;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Token {
    Word(Word),
    Pipe,
    Connector(Connector),
    Redirect(Option<u32>, &'static str),
}

/// The grammar that both shells share. A command starts with a word, and nothing dangles.
fn parse_tokens(tokens: Vec<Token>) -> Option<List> {
    let mut tokens = tokens.into_iter();
    let mut list = List::new();
    let mut connector = Connector::Then;
    let mut pipeline = Pipeline::new();
    let mut command = Command::default();
    while let Some(token) = tokens.next() {
        match token {
            Token::Word(word) if command.words.is_empty() && word.text.is_empty() => return None,
            Token::Word(word) => command.words.push(word),
            _ if command.words.is_empty() => return None,
            Token::Redirect(descriptor, operator) => {
                let target = match tokens.next()? {
                    Token::Word(word) if word.text.is_empty() => return None,
                    Token::Word(word) => Some(word),
                    _ => None,
                };
                command.redirects.push(Redirect {
                    descriptor,
                    operator,
                    target,
                });
            }
            Token::Pipe => pipeline.push(std::mem::take(&mut command)),
            Token::Connector(next) => {
                pipeline.push(std::mem::take(&mut command));
                list.push((connector, std::mem::take(&mut pipeline)));
                connector = next;
            }
        }
    }
    if command.words.is_empty() {
        return None;
    }
    pipeline.push(command);
    list.push((connector, pipeline));
    Some(list)
}

#[cfg(test)]
mod tests;
