//! Turns the text of a directive into something to search for.

use std::collections::HashMap;

use crate::diagnostic::{Diagnostic, Parsed, Sequel, fail, with_blank_lines};
use crate::directive::{Directive, Kind};
use crate::numeric::{self, Block, Expression, Format};
use crate::options::Options;
use crate::regex::{Syntax, escape_into};
use crate::text::{eat, is_blank, show, split_once, trim_end};
use crate::variables::{Names, Slot, take_name};

pub struct Pattern<'a> {
    pub directive: Directive<'a>,
    pub body: Body<'a>,
}

pub enum Body<'a> {
    /// Never empty.
    Fixed(&'a [u8]),
    Regex(Box<Template<'a>>),
    EndOfInput,
}

/// A regex with holes for the values of variables.
#[derive(Default)]
pub struct Template<'a> {
    pub regex: Vec<u8>,
    pub substitutions: Vec<Substitution<'a>>,
    pub definitions: Vec<Definition<'a>>,
}

pub struct Substitution<'a> {
    /// As written.
    pub text: &'a [u8],
    /// Of its hole in the regex.
    pub offset: usize,
    pub value: Substitute<'a>,
}

pub enum Substitute<'a> {
    String(Slot),
    Number(Expression<'a>, Format),
}

pub struct Definition<'a> {
    pub name: &'a [u8],
    pub slot: Slot,
    pub group: usize,
    /// `None` for a string variable.
    pub format: Option<Format>,
}

impl<'a> Pattern<'a> {
    pub fn substitutions(&self) -> &[Substitution<'a>] {
        match &self.body {
            Body::Regex(template) => &template.substitutions,
            _ => &[],
        }
    }

    pub fn definitions(&self) -> &[Definition<'a>] {
        match &self.body {
            Body::Regex(template) => &template.definitions,
            _ => &[],
        }
    }
}

/// Parses the patterns of one check file, in order.
pub struct PatternParser<'a> {
    options: &'a Options,
    pub names: Names<'a>,
    /// Some pattern means different things to different builds or versions of LLVM.
    pub saw_unportable: bool,
    syntax: Syntax,
    /// The group counts of regexes already found valid. Files repeat the same few.
    valid_regexes: Vec<(&'a [u8], usize)>,
    // The rest describes the pattern in hand.
    template: Template<'a>,
    groups: usize,
    string_groups: HashMap<&'a [u8], usize>,
    line: Option<usize>,
}

impl<'a> PatternParser<'a> {
    pub fn new(options: &'a Options, names: Names<'a>) -> Self {
        PatternParser {
            options,
            names,
            saw_unportable: false,
            syntax: Syntax::default(),
            valid_regexes: Vec::new(),
            template: Template::default(),
            groups: 0,
            string_groups: HashMap::new(),
            line: None,
        }
    }

    pub fn parse(&mut self, directive: Directive<'a>) -> Parsed<'a, Pattern<'a>> {
        let mut text = directive.text;
        if !self.options.patterns_keep_outer_blanks() {
            text = trim_end(text);
        }
        if text.is_empty() != (directive.kind == Kind::Empty) {
            let found = match text {
                [] => "empty check string",
                _ => "non-empty check string for empty check",
            };
            let prefix = show(directive.prefix);
            return fail(text, format!("found {found} with prefix '{prefix}:'"));
        }
        let full_line = self.options.match_full_lines && directive.kind != Kind::Not;
        if directive.kind == Kind::Empty {
            self.template.regex.extend_from_slice(b"(\n$)");
        } else if directive.is_literal || !full_line && next_block(text).is_none() {
            let body = Body::Fixed(text);
            return Ok(Pattern { directive, body });
        } else {
            self.line = directive.line;
            self.build_template(text, full_line)?;
        }
        Ok(self.finish(directive))
    }

    /// The pattern as far as it was read, even if `parse` failed.
    pub fn finish(&mut self, directive: Directive<'a>) -> Pattern<'a> {
        self.groups = 0;
        self.string_groups.clear();
        let body = Body::Regex(Box::new(std::mem::take(&mut self.template)));
        Pattern { directive, body }
    }

    fn emit(&mut self, regex: &[u8]) {
        self.template.regex.extend_from_slice(regex);
    }

    fn build_template(&mut self, mut rest: &'a [u8], full_line: bool) -> Parsed<'a, ()> {
        self.template.regex.reserve(rest.len() + 8);
        let (before, after): (&[u8], &[u8]) = match (full_line, self.options.strict_whitespace) {
            (false, _) => (b"", b""),
            (true, true) => (b"^", b"$"),
            (true, false) => (b"^ *", b" *$"),
        };
        // LLVM groups a regex if there is a bar anywhere later in the pattern. That shows in the
        // numbers of back-references.
        let from_last_bar = memchr::memrchr(b'|', rest).map(|at| rest.len() - at);
        self.emit(before);
        while !rest.is_empty() {
            if rest.starts_with(b"{{") {
                let grouped = from_last_bar.is_some_and(|length| length <= rest.len());
                self.regex_block(&mut rest, grouped)?;
            } else if rest.starts_with(b"[[") && !rest.starts_with(b"[[[") {
                self.variable_block(&mut rest)?;
            } else {
                let length = next_block(&rest[1..]).map_or(rest.len(), |at| at + 1);
                escape_into(&mut self.template.regex, &rest[..length]);
                rest = &rest[length..];
            }
        }
        self.emit(after);
        Ok(())
    }

    fn regex_block(&mut self, rest: &mut &'a [u8], grouped: bool) -> Parsed<'a, ()> {
        let Some(end) = rest.windows(2).position(|pair| pair == b"}}") else {
            return fail(rest, "found start of regex string with no end '}}'");
        };
        let regex = &rest[2..end];
        *rest = &rest[end + 2..];
        if !grouped {
            return self.written_regex(regex);
        }
        self.open_group();
        self.written_regex(regex)?;
        self.emit(b")");
        Ok(())
    }

    fn open_group(&mut self) {
        self.emit(b"(");
        self.groups += 1;
    }

    fn written_regex(&mut self, regex: &'a [u8]) -> Parsed<'a, ()> {
        if let Some(&(_, groups)) = self.valid_regexes.iter().find(|known| known.0 == regex) {
            self.groups += groups;
            self.emit(regex);
            return Ok(());
        }
        self.checked_regex(regex, regex)?;
        if self.valid_regexes.len() == 16 {
            self.valid_regexes.clear();
        }
        self.valid_regexes.push((regex, self.syntax.groups));
        Ok(())
    }

    fn checked_regex(&mut self, regex: &[u8], at: &'a [u8]) -> Parsed<'a, ()> {
        if let Err(error) = self.syntax.parse(regex, false) {
            return fail(at, format!("invalid regex: {}", error.message()));
        }
        self.saw_unportable |= self.syntax.is_unportable;
        self.groups += self.syntax.groups;
        self.emit(regex);
        Ok(())
    }

    fn variable_block(&mut self, rest: &mut &'a [u8]) -> Parsed<'a, ()> {
        let end = variable_block_end(rest)?;
        let mut inside = &rest[2..end];
        *rest = &rest[end + 2..];
        if eat(&mut inside, "#") {
            let block = numeric::parse_block(inside, self.line, &mut self.names);
            return self.numeric_block(block.map_err(with_blank_lines)?, inside);
        }
        let (head, regex) = match split_once(inside, b':') {
            Some((head, regex)) => (head, Some(regex)),
            None => (inside, None),
        };
        if let Some(at) = head.iter().position(|&byte| is_blank(byte)) {
            return fail(&head[at..], "unexpected whitespace");
        }
        let name = take_name(&mut { inside }).map_err(with_blank_lines)?;
        let is_pseudo = name.starts_with(b"@");
        match regex {
            Some(_) if is_pseudo || name != head => {
                fail(name, "invalid name in string variable definition")
            }
            Some(regex) => self.define_string(name, regex),
            None if is_pseudo => {
                let block = numeric::parse_line_offset(inside, self.line, &mut self.names);
                self.numeric_block(block.map_err(with_blank_lines)?, inside)
            }
            None if name != head => fail(name, "invalid name in string variable use"),
            None => self.use_string(name),
        }
    }

    fn open_definition(&mut self, name: &'a [u8], slot: Slot, format: Option<Format>) {
        self.open_group();
        self.template.definitions.push(Definition {
            name,
            slot,
            group: self.groups,
            format,
        });
    }

    fn substitute(&mut self, text: &'a [u8], value: Substitute<'a>) {
        self.template.substitutions.push(Substitution {
            text,
            offset: self.template.regex.len(),
            value,
        });
    }

    fn define_string(&mut self, name: &'a [u8], regex: &'a [u8]) -> Parsed<'a, ()> {
        let slot = self.names.declare_string(name)?;
        self.open_definition(name, slot, None);
        self.string_groups.insert(name, self.groups);
        if !regex.is_empty() {
            self.written_regex(regex)?;
        }
        self.emit(b")");
        Ok(())
    }

    fn use_string(&mut self, name: &'a [u8]) -> Parsed<'a, ()> {
        match self.string_groups.get(name) {
            Some(&group @ ..=9) => self.emit(&[b'\\', b'0' + group as u8]),
            Some(_) => return fail(name, "Can't back-reference more than 9 variables"),
            None => {
                let slot = self.names.slot(name);
                self.substitute(name, Substitute::String(slot));
            }
        }
        Ok(())
    }

    fn numeric_block(&mut self, block: Block<'a>, text: &'a [u8]) -> Parsed<'a, ()> {
        if let Some((name, slot)) = block.defines {
            self.open_definition(name, slot, Some(block.format));
        }
        match block.expression {
            Some(expression) => self.substitute(text, Substitute::Number(expression, block.format)),
            None => self.checked_regex(block.format.wildcard().as_bytes(), text)?,
        }
        if block.defines.is_some() {
            self.emit(b")");
        }
        Ok(())
    }
}

/// The position of the first `{{` or `[[`.
fn next_block(text: &[u8]) -> Option<usize> {
    memchr::memchr2_iter(b'{', b'[', text).find(|&at| text.get(at + 1) == Some(&text[at]))
}

/// The position of the `]]` that closes the `[[` with which `text` starts.
fn variable_block_end(text: &[u8]) -> Parsed<'_, usize> {
    let (mut at, mut depth) = (2, 0usize);
    while let Some(byte) = text.get(at) {
        match byte {
            b'\\' => at += 1,
            b'[' => depth += 1,
            b']' if depth > 0 => depth -= 1,
            b']' if text.get(at + 1) == Some(&b']') => return Ok(at),
            b']' => {
                let error =
                    Diagnostic::new(&text[at..], "missing closing \"]\" for regex variable");
                return Err(vec![Diagnostic {
                    sequel: Sequel::Abort,
                    ..error
                }]);
            }
            _ => {}
        }
        at += 1;
    }
    fail(text, "Invalid substitution block, no ]] found")
}
