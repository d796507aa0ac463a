//! Writes a parsed pattern in fancy-regex's syntax.

use super::tree::{Anchor, Node, Set};

/// Most subjects allow a pattern that compiles many times faster.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    OneAsciiLine,
    Any,
}

impl Subject {
    pub fn of(text: &str) -> Self {
        if text.is_ascii() && !text.contains('\n') {
            Self::OneAsciiLine
        } else {
            Self::Any
        }
    }
}

pub fn emit(tree: &Node, subject: Subject, whole: bool) -> String {
    let pattern = node(tree, subject);
    if whole {
        format!(r"\A(?:{pattern})\z")
    } else {
        pattern
    }
}

fn character(c: char) -> String {
    if c.is_ascii_alphanumeric() {
        c.into()
    } else {
        format!(r"\x{{{:x}}}", u32::from(c))
    }
}

fn node(tree: &Node, subject: Subject) -> String {
    let child = |inner: &Node| node(inner, subject);
    match tree {
        Node::Char(c) => character(*c),
        Node::Set(members) => set(members, subject),
        Node::Any { newline: true } => "(?s:.)".into(),
        Node::Any { newline: false } => ".".into(),
        Node::Anchor(kind) => anchor(*kind, subject),
        Node::Sequence(nodes) => nodes.iter().map(child).collect(),
        Node::Either(nodes) => {
            format!(
                "(?:{})",
                nodes.iter().map(child).collect::<Vec<_>>().join("|")
            )
        }
        Node::Capture(inner) => format!("({})", child(inner)),
        Node::Atomic(inner) => format!("(?>{})", child(inner)),
        Node::Look {
            behind,
            negated,
            inner,
        } => {
            let direction = if *behind { "<" } else { "" };
            format!(
                "(?{direction}{}{})",
                if *negated { '!' } else { '=' },
                child(inner)
            )
        }
        Node::Repeat {
            inner,
            min,
            max,
            lazy,
        } => {
            let max = max.map(|max| max.to_string()).unwrap_or_default();
            format!(
                "(?:{}){{{min},{max}}}{}",
                child(inner),
                if *lazy { "?" } else { "" }
            )
        }
        Node::Reference { group, .. } => format!(r"(?:\{group})"),
    }
}

fn anchor(kind: Anchor, subject: Subject) -> String {
    let simple = subject == Subject::OneAsciiLine;
    match kind {
        Anchor::Start => r"\A".into(),
        Anchor::End => r"\z".into(),
        Anchor::LastLineEnd if simple => r"\z".into(),
        Anchor::LastLineEnd => r"(?=\n?\z)".into(),
        Anchor::LineStart => "(?m:^)".into(),
        Anchor::LineEnd => "(?m:$)".into(),
        Anchor::Boundary { negated: false, .. } if simple => r"\b".into(),
        Anchor::Boundary { negated, ascii } => {
            let word = class('w', ascii, subject);
            if negated {
                format!(r"(?:(?<={word})(?={word})|(?<!{word})(?!{word})(?!\A\z))")
            } else {
                format!("(?:(?<={word})(?!{word})|(?<!{word})(?={word}))")
            }
        }
    }
}

fn class(letter: char, ascii: bool, subject: Subject) -> String {
    let narrow = ascii || subject == Subject::OneAsciiLine;
    let members = match letter.to_ascii_lowercase() {
        'd' if narrow => "0-9",
        'd' => r"\p{Nd}",
        'w' if narrow => "0-9A-Za-z_",
        'w' => r"\p{L}\p{N}_",
        _ if ascii => r"\x09-\x0d\x20",
        _ => r"\s\x1c-\x1f",
    };
    format!(
        "[{}{members}]",
        if letter.is_ascii_uppercase() { "^" } else { "" }
    )
}

fn set(set: &Set, subject: Subject) -> String {
    let mut ranges = set.ranges.clone();
    let holds = |c: char| {
        set.ranges
            .iter()
            .any(|&(low, high)| (low..=high).contains(&c))
    };
    if set.ignore_case {
        // Cases are spelled out, so that classes stay as they are and `(?a)` is honoured.
        let mut partners: Vec<char> = Vec::new();
        for lower in 'a'..='z' {
            let mut family = vec![lower, lower.to_ascii_uppercase()];
            match lower {
                _ if set.ascii => {}
                'i' => family.extend(['\u{130}', '\u{131}']),
                'k' => family.push('\u{212a}'),
                's' => family.push('\u{17f}'),
                _ => {}
            }
            if family.iter().copied().any(holds) {
                partners.extend(family);
            }
        }
        ranges.extend(partners.into_iter().map(|c| (c, c)));
    }
    let mut members = String::new();
    for (low, high) in ranges {
        members += &format!("{}-{}", character(low), character(high));
    }
    members.extend(
        set.classes
            .iter()
            .map(|&letter| class(letter, set.ascii, subject)),
    );
    let written = format!("[{}{members}]", if set.negated { "^" } else { "" });
    let beyond_ascii = set.ranges.iter().any(|(_, high)| !high.is_ascii());
    if set.ignore_case && !set.ascii && beyond_ascii {
        format!("(?i:{written})")
    } else {
        written
    }
}
