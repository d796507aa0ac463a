//! Python's pattern grammar.

use super::error::Error;
use super::tree::{Anchor, Node, Set, Width};

const MAX_DEPTH: usize = 50;

#[derive(Clone, Copy, Default)]
struct Flags {
    ignore_case: bool,
    multiline: bool,
    dot_all: bool,
    verbose: bool,
    ascii: bool,
}

enum Escape {
    Char(char),
    Class(char),
}

struct Parser<'a> {
    pattern: &'a str,
    rest: &'a str,
    flags: Flags,
    names: Vec<Option<String>>,
    /// Of each group, once it is closed.
    widths: Vec<Option<Width>>,
    depth: usize,
    looking_behind: bool,
}

/// The tree, and the name of each group.
pub fn parse(pattern: &str, ignore_case: bool) -> Result<(Node, Vec<Option<String>>), Error> {
    let mut parser = Parser {
        pattern,
        rest: pattern,
        flags: Flags {
            ignore_case,
            ..Flags::default()
        },
        names: Vec::new(),
        widths: Vec::new(),
        depth: 0,
        looking_behind: false,
    };
    let tree = parser.alternatives()?;
    if !parser.rest.is_empty() {
        return parser.fail("unbalanced parenthesis");
    }
    Ok((tree, parser.names))
}

impl<'a> Parser<'a> {
    fn fail<T>(&self, cause: &str) -> Result<T, Error> {
        let read = &self.pattern[..self.pattern.len() - self.rest.len()];
        Err(Error(format!(
            "{cause} at position {}",
            read.chars().count()
        )))
    }

    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest
            .strip_prefix(prefix)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn digits(&mut self, radix: u32, most: usize) -> &'a str {
        let digits = self
            .rest
            .chars()
            .take(most)
            .take_while(|c| c.is_digit(radix));
        let (digits, rest) = self.rest.split_at(digits.count());
        self.rest = rest;
        digits
    }

    fn until(&mut self, end: char) -> Result<&'a str, Error> {
        match self.rest.split_once(end) {
            Some((text, rest)) if !text.contains('\\') => {
                self.rest = rest;
                Ok(text)
            }
            _ => self.fail(&format!("missing {end}")),
        }
    }

    fn alternatives(&mut self) -> Result<Node, Error> {
        let mut branches = vec![self.sequence(self.depth == 0)?];
        while self.eat("|") {
            branches.push(self.sequence(false)?);
        }
        Ok(if branches.len() == 1 {
            branches.remove(0)
        } else {
            Node::Either(branches)
        })
    }

    fn sequence(&mut self, first: bool) -> Result<Node, Error> {
        let mut nodes = Vec::new();
        let mut repeated = false;
        while !self.rest.starts_with(['|', ')'])
            && let Some(c) = self.next()
        {
            if self.flags.verbose && matches!(c, ' ' | '\t'..='\r') {
                continue;
            }
            if self.flags.verbose && c == '#' {
                self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest);
                continue;
            }
            if let Some((min, max)) = self.quantifier(c)? {
                let inner = match nodes.pop() {
                    None | Some(Node::Anchor(_)) => return self.fail("nothing to repeat"),
                    Some(_) if repeated => return self.fail("multiple repeat"),
                    Some(inner) => Box::new(inner),
                };
                let lazy = self.eat("?");
                let repeat = Node::Repeat {
                    inner,
                    min,
                    max,
                    lazy,
                };
                let possessive = !lazy && self.eat("+");
                nodes.push(if possessive {
                    Node::Atomic(Box::new(repeat))
                } else {
                    repeat
                });
                repeated = true;
                continue;
            }
            let Flags {
                multiline, dot_all, ..
            } = self.flags;
            nodes.push(match c {
                '(' => match self.group(first && nodes.is_empty())? {
                    Some(group) => group,
                    None => continue,
                },
                '[' => self.set()?,
                '\\' => self.escape_outside_set()?,
                '.' => Node::Any { newline: dot_all },
                '^' => Node::Anchor(if multiline {
                    Anchor::LineStart
                } else {
                    Anchor::Start
                }),
                '$' => Node::Anchor(if multiline {
                    Anchor::LineEnd
                } else {
                    Anchor::LastLineEnd
                }),
                _ => self.literal(c),
            });
            repeated = false;
        }
        Ok(Node::Sequence(nodes))
    }

    /// A brace that starts no count is an ordinary character, as in `%{name}`.
    fn quantifier(&mut self, c: char) -> Result<Option<(usize, Option<usize>)>, Error> {
        match c {
            '*' => return Ok(Some((0, None))),
            '+' => return Ok(Some((1, None))),
            '?' => return Ok(Some((0, Some(1)))),
            '{' if !self.rest.starts_with('}') => {}
            _ => return Ok(None),
        }
        let start = self.rest;
        let low = self.digits(10, usize::MAX);
        let high = if self.eat(",") {
            self.digits(10, usize::MAX)
        } else {
            low
        };
        if !self.eat("}") {
            self.rest = start;
            return Ok(None);
        }
        let count = |digits: &str| match digits.parse::<u16>() {
            Ok(count) => Ok(Some(usize::from(count))),
            Err(_) if digits.is_empty() => Ok(None),
            Err(_) => self.fail("a count above 65535 is not supported"),
        };
        let (min, max) = (count(low)?.unwrap_or(0), count(high)?);
        if max.is_some_and(|max| max < min) {
            return self.fail("min repeat greater than max repeat");
        }
        Ok(Some((min, max)))
    }

    fn empty_set(&self) -> Set {
        Set {
            ignore_case: self.flags.ignore_case,
            ascii: self.flags.ascii,
            ..Set::default()
        }
    }

    fn literal(&self, c: char) -> Node {
        if self.flags.ignore_case && (c.is_ascii_alphabetic() || !c.is_ascii()) {
            Node::Set(Set {
                ranges: vec![(c, c)],
                ..self.empty_set()
            })
        } else {
            Node::Char(c)
        }
    }

    fn body(&mut self) -> Result<Box<Node>, Error> {
        if self.depth == MAX_DEPTH {
            return self.fail("groups are nested more than 50 deep");
        }
        self.depth += 1;
        let inner = self.alternatives()?;
        self.depth -= 1;
        if !self.eat(")") {
            return self.fail("missing ), unterminated subpattern");
        }
        Ok(Box::new(inner))
    }

    /// `None` for a comment, or for flags that hold for the whole pattern.
    fn group(&mut self, at_start: bool) -> Result<Option<Node>, Error> {
        if !self.eat("?") {
            return self.capture(None).map(Some);
        }
        for (opening, behind, negated) in [
            ("=", false, false),
            ("!", false, true),
            ("<=", true, false),
            ("<!", true, true),
        ] {
            if self.eat(opening) {
                let outer = self.looking_behind;
                self.looking_behind |= behind;
                let inner = self.body()?;
                self.looking_behind = outer;
                if behind && inner.width().0 != inner.width().1 {
                    return self.fail("look-behind requires fixed-width pattern");
                }
                return Ok(Some(Node::Look {
                    behind,
                    negated,
                    inner,
                }));
            }
        }
        if self.eat("#") {
            return self.until(')').map(|_| None);
        }
        if self.eat(">") {
            return Ok(Some(Node::Atomic(self.body()?)));
        }
        if self.eat("P<") {
            let name = self.until('>')?;
            let valid = name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if !valid || self.group_named(name).is_some() {
                return self.fail("bad or repeated group name");
            }
            return self.capture(Some(name.to_owned())).map(Some);
        }
        if self.eat("P=") {
            let name = self.until(')')?;
            return self
                .reference(self.group_named(name).unwrap_or(0))
                .map(Some);
        }
        self.flag_group(at_start)
    }

    fn flag_group(&mut self, at_start: bool) -> Result<Option<Node>, Error> {
        let outer = self.flags;
        let (mut on, mut seen) = (true, String::new());
        loop {
            let c = self.next().unwrap_or('\0');
            match c {
                _ if seen.contains(c) => return self.fail("a repeated flag is not supported"),
                'i' => self.flags.ignore_case = on,
                'm' => self.flags.multiline = on,
                's' => self.flags.dot_all = on,
                'x' => self.flags.verbose = on,
                'a' if on && !seen.contains('u') => self.flags.ascii = true,
                'u' if on && !self.flags.ascii => {}
                '-' => on = false,
                ':' if !seen.ends_with('-') => break,
                ')' if on && at_start && !seen.is_empty() => return Ok(None),
                ')' if !seen.is_empty() => {
                    return self.fail("global flags not at the start of the expression");
                }
                _ => return self.fail("unknown or unsupported extension"),
            }
            seen.push(c);
        }
        let inner = self.body()?;
        self.flags = outer;
        Ok(Some(*inner))
    }

    fn group_named(&self, name: &str) -> Option<usize> {
        let index = self
            .names
            .iter()
            .position(|known| known.as_deref() == Some(name))?;
        Some(index + 1)
    }

    fn capture(&mut self, name: Option<String>) -> Result<Node, Error> {
        let index = self.names.len();
        self.names.push(name);
        self.widths.push(None);
        let inner = self.body()?;
        self.widths[index] = Some(inner.width());
        Ok(Node::Capture(inner))
    }

    fn reference(&self, group: usize) -> Result<Node, Error> {
        if self.flags.ignore_case || self.looking_behind {
            return self.fail("a group reference is not supported here");
        }
        match self.widths.get(group.wrapping_sub(1)) {
            Some(&Some(width)) => Ok(Node::Reference { group, width }),
            _ => self.fail("invalid group reference"),
        }
    }

    fn escape_outside_set(&mut self) -> Result<Node, Error> {
        let ascii = self.flags.ascii;
        for (letter, anchor) in [
            ("A", Anchor::Start),
            ("Z", Anchor::End),
            (
                "b",
                Anchor::Boundary {
                    negated: false,
                    ascii,
                },
            ),
            (
                "B",
                Anchor::Boundary {
                    negated: true,
                    ascii,
                },
            ),
        ] {
            if self.eat(letter) {
                return Ok(Node::Anchor(anchor));
            }
        }
        let octal = self.rest.chars().take(3).filter(|c| c.is_digit(8)).count() == 3;
        if !octal && self.rest.starts_with(|c| matches!(c, '1'..='9')) {
            let group = self.digits(10, 2).parse().unwrap_or(0);
            return self.reference(group);
        }
        Ok(match self.escape()? {
            Escape::Char(c) => self.literal(c),
            Escape::Class(letter) => Node::Set(Set {
                classes: vec![letter],
                ..self.empty_set()
            }),
        })
    }

    fn escape(&mut self) -> Result<Escape, Error> {
        if self.rest.starts_with(|c: char| c.is_digit(8)) {
            return match u8::from_str_radix(self.digits(8, 3), 8) {
                Ok(code) => Ok(Escape::Char(code.into())),
                Err(_) => self.fail("octal escape value outside of range 0-0o377"),
            };
        }
        let length = match self.next() {
            Some('x') => 2,
            Some('u') => 4,
            Some('U') => 8,
            Some(c @ ('d' | 'D' | 's' | 'S' | 'w' | 'W')) => return Ok(Escape::Class(c)),
            Some(c) if !c.is_ascii_alphanumeric() => return Ok(Escape::Char(c)),
            other => {
                return match other.and_then(control_character) {
                    Some(c) => Ok(Escape::Char(c)),
                    None => self.fail("bad or unsupported escape"),
                };
            }
        };
        let digits = self.digits(16, length);
        match u32::from_str_radix(digits, 16)
            .ok()
            .and_then(char::from_u32)
        {
            Some(c) if digits.len() == length => Ok(Escape::Char(c)),
            _ => self.fail("incomplete or unsupported escape"),
        }
    }

    fn member(&mut self) -> Result<Escape, Error> {
        match self.next() {
            Some('\\') => self.escape(),
            Some(c) => Ok(Escape::Char(c)),
            None => self.fail("unterminated character set"),
        }
    }

    fn set(&mut self) -> Result<Node, Error> {
        let mut set = Set {
            negated: self.eat("^"),
            ..self.empty_set()
        };
        loop {
            let member = self.member()?;
            if !self.rest.starts_with("-]") && self.eat("-") {
                match (member, self.member()?) {
                    (Escape::Char(low), Escape::Char(high)) if low <= high => {
                        set.ranges.push((low, high));
                    }
                    _ => return self.fail("bad character range"),
                }
            } else {
                match member {
                    Escape::Char(c) => set.ranges.push((c, c)),
                    Escape::Class(letter) => set.classes.push(letter),
                }
            }
            if self.eat("]") {
                return Ok(Node::Set(set));
            }
        }
    }
}

pub fn control_character(letter: char) -> Option<char> {
    Some(match letter {
        'a' => '\x07',
        'b' => '\x08',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        _ => return None,
    })
}
