//! Splits a line into the tokens of lit's internal shell.

use floodlit_proto::Dialect;

use super::{Connector, List, Token, Word, parse_tokens};
use crate::python_text::is_space;

#[derive(Clone, Copy, Debug, Default)]
pub struct Quoting {
    /// Windows: a backslash outside quotes is part of a path.
    pub plain_backslash: bool,
    /// `\$` in double quotes is `$`.
    pub escaped_dollar: bool,
}

impl Quoting {
    pub(crate) fn of(dialect: Dialect) -> Quoting {
        Quoting {
            plain_backslash: dialect.windows,
            escaped_dollar: dialect.escaped_dollar,
        }
    }
}

/// `None` is lit's "shell parser error".
pub fn parse_internal(line: &str, quoting: Quoting) -> Option<List> {
    let mut lexer = Lexer {
        rest: line,
        quoting,
    };
    let mut tokens = Vec::new();
    loop {
        lexer.rest = lexer.rest.trim_start_matches(is_space);
        if lexer.rest.is_empty() {
            return parse_tokens(tokens);
        }
        tokens.push(lexer.operator().or_else(|| lexer.word())?);
    }
}

struct Lexer<'a> {
    rest: &'a str,
    quoting: Quoting,
}

fn is_wildcard(character: char) -> bool {
    matches!(character, '*' | '?')
}

impl Lexer<'_> {
    fn take(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        let first = characters.next()?;
        self.rest = characters.as_str();
        Some(first)
    }

    fn operator(&mut self) -> Option<Token> {
        let (token, length) = match self.rest.as_bytes() {
            [b'|', b'|', ..] => (Token::Connector(Connector::Or), 2),
            [b'&', b'&', ..] => (Token::Connector(Connector::And), 2),
            [b'&', b'>', ..] => (Token::Redirect(None, "&>"), 2),
            [b'>', b'&', ..] => (Token::Redirect(None, ">&"), 2),
            [b'>', b'>', ..] => (Token::Redirect(None, ">>"), 2),
            [b'<', b'&', ..] => (Token::Redirect(None, "<&"), 2),
            [b'<', b'>', ..] => (Token::Redirect(None, "<<"), 2),
            // lit looks one character past these, and fails at the end of the line.
            [b'|' | b'&' | b'<' | b'>'] => return None,
            [b';', ..] => (Token::Connector(Connector::Then), 1),
            [b'|', ..] => (Token::Pipe, 1),
            [b'&', ..] => (Token::Connector(Connector::Background), 1),
            [b'>', ..] => (Token::Redirect(None, ">"), 1),
            [b'<', ..] => (Token::Redirect(None, "<"), 1),
            _ => return None,
        };
        self.rest = &self.rest[length..];
        Some(token)
    }

    fn word(&mut self) -> Option<Token> {
        let end = self
            .rest
            .find(|c| is_space(c) || "|&<>'\";\\".contains(c))
            .unwrap_or(self.rest.len());
        let (plain, after) = self.rest.split_at(end);
        if after.chars().next().is_none_or(is_space) {
            self.rest = after;
            return Some(Token::Word(Word {
                text: plain.to_owned(),
                is_glob: plain.contains(is_wildcard),
            }));
        }
        self.mixed_word()
    }

    /// A word with quotes or escapes, or one that an operator touches. lit gives its first
    /// character no meaning as an escape or a wildcard.
    fn mixed_word(&mut self) -> Option<Token> {
        let mut text = match self.take()? {
            '|' | '&' | '<' | '>' => return None,
            quote @ ('\'' | '"') => self.quoted(quote)?,
            first => first.to_string(),
        };
        let (mut is_glob, mut has_quoted_wildcard) = (false, false);
        while let Some(next) = self.rest.chars().next() {
            if matches!(next, '<' | '>') && is_number(&text) {
                let Token::Redirect(_, operator) = self.operator()? else {
                    return None;
                };
                let descriptor = text.parse().unwrap_or(u32::MAX);
                return Some(Token::Redirect(Some(descriptor), operator));
            }
            if is_space(next) || "|&;<>".contains(next) {
                break;
            }
            self.take();
            match next {
                '\'' | '"' => {
                    let quoted = self.quoted(next)?;
                    has_quoted_wildcard |= quoted.contains(is_wildcard);
                    text += &quoted;
                }
                '\\' if !self.quoting.plain_backslash => text.push(self.take()?),
                _ => {
                    is_glob |= is_wildcard(next);
                    text.push(next);
                }
            }
        }
        (!(is_glob && has_quoted_wildcard)).then_some(Token::Word(Word { text, is_glob }))
    }

    fn quoted(&mut self, quote: char) -> Option<String> {
        let mut text = String::new();
        loop {
            match self.take()? {
                end if end == quote => return Some(text),
                '\\' if quote == '"' => match self.take()? {
                    escaped @ ('"' | '\\') => text.push(escaped),
                    '$' if self.quoting.escaped_dollar => text.push('$'),
                    other => text.extend(['\\', other]),
                },
                other => text.push(other),
            }
        }
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
