//! Boolean expressions over features, such as `x86 && !target={{.*-windows.*}}`.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;

use super::{Stop, deeper, invalid};
use crate::pyregex::{self, Regex};
use crate::python_text::{lstrip, repr};

const OPERATORS: [&str; 5] = ["(", ")", "&&", "||", "!"];
const END: &str = "";

pub fn evaluate(expression: &str, features: &BTreeSet<String>) -> Result<bool, Stop> {
    let mut parser = Parser {
        rest: expression,
        token: END,
        features,
    };
    parser.whole().map_err(|stop| {
        stop.reword(|cause| format!("{cause}\nin expression: {}", repr(expression)))
    })
}

/// The expression's operands.
pub fn names(mut expression: &str) -> Result<Vec<String>, Stop> {
    let mut names = Vec::new();
    loop {
        match take_token(&mut expression)? {
            END => return Ok(names),
            token if OPERATORS.contains(&token) => {}
            token => names.push(token.to_owned()),
        }
    }
}

/// The length of the `{{...}}`, or of the run of a name's characters, that starts the text.
fn piece_length(text: &str) -> usize {
    if let Some(inside) = text.strip_prefix("{{") {
        let first = inside.chars().next().map_or(0, char::len_utf8);
        return inside[first..]
            .find("}}")
            .map_or(0, |end| first + end + "{{}}".len());
    }
    text.bytes()
        .take_while(|byte| byte.is_ascii_alphanumeric() || b"-+=._".contains(byte))
        .count()
}

fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let piece;
        (piece, text) = text.split_at(piece_length(text));
        (!piece.is_empty()).then_some(piece)
    })
}

fn take_token<'a>(rest: &mut &'a str) -> Result<&'a str, Stop> {
    let text = lstrip(rest);
    let length = match OPERATORS
        .iter()
        .find(|operator| text.starts_with(**operator))
    {
        Some(operator) => operator.len(),
        None => pieces(text).map(str::len).sum(),
    };
    if length == 0 && !rest.is_empty() {
        return invalid(format!("couldn't parse text: {}", repr(rest)));
    }
    *rest = lstrip(&text[length..]);
    Ok(&text[..length])
}

/// Suites use the same few patterns in thousands of tests.
fn compiled(token: &str) -> Result<Regex, pyregex::Error> {
    static KNOWN: Mutex<BTreeMap<String, Regex>> = Mutex::new(BTreeMap::new());
    let mut known = KNOWN.lock();
    if let Some(regex) = known.get(token) {
        return Ok(regex.clone());
    }
    let pattern: String = pieces(token)
        .map(|piece| match piece.strip_prefix("{{") {
            Some(inside) => format!("(?:{})", &inside[..inside.len() - 2]),
            None => piece
                .replace('.', r"\.")
                .replace('+', r"\+")
                .replace('-', r"\-"),
        })
        .collect();
    let regex = Regex::lazy(&pattern, false)?;
    known.insert(token.to_owned(), regex.clone());
    Ok(regex)
}

struct Parser<'a> {
    rest: &'a str,
    token: &'a str,
    features: &'a BTreeSet<String>,
}

impl Parser<'_> {
    fn whole(&mut self) -> Result<bool, Stop> {
        if self.rest.contains('\n') {
            return Err(Stop::Unsure("a condition spans lines".into()));
        }
        self.advance()?;
        let value = self.any(0)?;
        self.expect(END)?;
        Ok(value)
    }

    fn advance(&mut self) -> Result<(), Stop> {
        self.token = take_token(&mut self.rest)?;
        Ok(())
    }

    fn accept(&mut self, token: &str) -> Result<bool, Stop> {
        let found = self.token == token;
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    fn expect(&mut self, token: &str) -> Result<(), Stop> {
        if self.accept(token)? {
            return Ok(());
        }
        invalid(format!(
            "expected: {}\nhave: {}",
            quoted(token),
            quoted(self.token)
        ))
    }

    fn any(&mut self, depth: usize) -> Result<bool, Stop> {
        let mut value = self.all(depth)?;
        while self.accept("||")? {
            value |= self.all(depth)?;
        }
        Ok(value)
    }

    fn all(&mut self, depth: usize) -> Result<bool, Stop> {
        let mut value = self.operand(depth)?;
        while self.accept("&&")? {
            value &= self.operand(depth)?;
        }
        Ok(value)
    }

    fn operand(&mut self, depth: usize) -> Result<bool, Stop> {
        if self.accept("!")? {
            return Ok(!self.operand(deeper(depth)?)?);
        }
        if self.accept("(")? {
            let value = self.any(deeper(depth)?)?;
            self.expect(")")?;
            return Ok(value);
        }
        let token = self.token;
        if token == END || OPERATORS.contains(&token) {
            let have = quoted(token);
            return invalid(format!(
                "expected: '!', '(', '{{{{', or identifier\nhave: {have}"
            ));
        }
        let value = self
            .is_available(token)
            .map_err(|error| Stop::Unsure(format!("cannot use the pattern {token}: {error}")))?;
        self.advance()?;
        Ok(value)
    }

    fn is_available(&self, token: &str) -> Result<bool, pyregex::Error> {
        if !token.contains("{{") {
            return Ok(token == "true" || self.features.contains(token));
        }
        let regex = compiled(token)?;
        for feature in self.features.iter().map(String::as_str).chain(["true"]) {
            if regex.try_whole(feature)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn quoted(token: &str) -> String {
    if token == END {
        "<end of expression>".into()
    } else {
        repr(token)
    }
}
