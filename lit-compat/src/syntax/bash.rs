//! The part of bash's syntax that needs no bash: literal words, pipes, lists and redirections.

use std::iter::Peekable;
use std::str::Chars;

use super::{Connector, List, Token, Word, parse_tokens};

/// `None` for a line in which bash would expand something, or that it might read otherwise.
/// Whether a command's name is one of bash's own is for the caller to judge.
pub fn parse_simple_bash(line: &str) -> Option<List> {
    if line.contains(|c: char| c.is_control() && c != '\t') {
        return None;
    }
    let mut input = line.chars().peekable();
    let mut tokens = Vec::new();
    while let Some(&next) = input.peek() {
        match next {
            ' ' | '\t' => _ = input.next(),
            '|' | '&' | ';' | '<' | '>' => tokens.push(operator(&mut input, None)?),
            _ => tokens.push(word(&mut input)?),
        }
    }
    let list = parse_tokens(tokens)?;
    let mut redirects = list.iter().flat_map(|(_, p)| p).flat_map(|c| &c.redirects);
    redirects.all(|r| r.target.is_some()).then_some(list)
}

fn operator(input: &mut Peekable<Chars>, descriptor: Option<u32>) -> Option<Token> {
    let mut spelling = String::new();
    while let Some(character) = input.next_if(|c| "|&;<>".contains(*c)) {
        spelling.push(character);
    }
    Some(match spelling.as_str() {
        "|" => Token::Pipe,
        "||" => Token::Connector(Connector::Or),
        "&&" => Token::Connector(Connector::And),
        ";" => Token::Connector(Connector::Then),
        other => {
            let known = ["<", ">", ">>", ">&", "&>"];
            Token::Redirect(descriptor, known.into_iter().find(|op| *op == other)?)
        }
    })
}

fn word(input: &mut Peekable<Chars>) -> Option<Token> {
    let mut text = String::new();
    let mut was_quoted = false;
    while let Some(character) = input.next_if(|c| !" \t|&;<>".contains(*c)) {
        was_quoted |= "'\"\\".contains(character);
        match character {
            '\\' => text.push(input.next()?),
            '\'' => loop {
                match input.next()? {
                    '\'' => break,
                    inside => text.push(inside),
                }
            },
            '"' => double_quoted(input, &mut text)?,
            '#' if !text.is_empty() => text.push('#'),
            _ if character.is_ascii_alphanumeric() || "_-./=,:+@%^".contains(character) => {
                text.push(character);
            }
            _ => return None,
        }
    }
    if !was_quoted
        && matches!(input.peek(), Some('<' | '>'))
        && text.bytes().all(|byte| byte.is_ascii_digit())
    {
        return operator(input, Some(text.parse().ok()?));
    }
    Some(Token::Word(Word::literal(text)))
}

fn double_quoted(input: &mut Peekable<Chars>, text: &mut String) -> Option<()> {
    loop {
        match input.next()? {
            '"' => return Some(()),
            '$' if input.peek() == Some(&'"') => text.push('$'),
            '$' | '`' => return None,
            '\\' => text.push(input.next_if(|c| "\"\\$`".contains(*c)).unwrap_or('\\')),
            inside => text.push(inside),
        }
    }
}
