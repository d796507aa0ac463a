//! Regular expressions that mean what they mean to Python's `re`.
//!
//! A pattern is parsed by Python's grammar and written out again for fancy-regex. What Python
//! rejects, and what cannot be carried over exactly, is an [`Error`].

mod emit;
mod error;
mod parse;
mod template;
mod tree;

use std::sync::{Arc, OnceLock};

use memchr::memmem::Finder;

use emit::Subject;
pub use error::Error;
pub(crate) use template::Template;
use tree::Node;

#[derive(Clone, Debug)]
pub struct Regex(Arc<Inner>);

type LazyEngine = OnceLock<Result<Box<fancy_regex::Regex>, Error>>;

#[derive(Debug)]
struct Inner {
    pattern: String,
    tree: Node,
    /// By number, from group 1.
    group_names: Vec<Option<String>>,
    /// Text that every match holds.
    required: Finder<'static>,
    /// Every match starts with the required text.
    required_leads: bool,
    /// The pattern is the required text and nothing else.
    literal: bool,
    /// By subject, then by whether it must match whole. Compiled on first use.
    engines: [[LazyEngine; 2]; 2],
}

impl Regex {
    pub fn new(p: &str) -> Result<Regex, Error> {
        Self::lazy(p, false)?.checked()
    }

    pub fn ignoring_case(p: &str) -> Result<Regex, Error> {
        Self::lazy(p, true)?.checked()
    }

    /// `re.search`.
    pub fn search(&self, s: &str) -> bool {
        matches!(self.find(s, 0), Ok(Some(_)))
    }

    /// `re.match`.
    pub fn matches_start(&self, s: &str) -> bool {
        matches!(self.find(s, 0), Ok(Some((0, _))))
    }

    /// Leaves the costly part until a subject holds the required text.
    pub(crate) fn lazy(pattern: &str, ignore_case: bool) -> Result<Regex, Error> {
        let (tree, group_names) = parse::parse(pattern, ignore_case)?;
        let required = tree.required_text();
        Ok(Self(Arc::new(Inner {
            pattern: pattern.to_owned(),
            required: Finder::new(&required.text).into_owned(),
            required_leads: required.leads,
            literal: required.is_all && group_names.is_empty(),
            tree,
            group_names,
            engines: Default::default(),
        })))
    }

    pub(crate) fn pattern(&self) -> &str {
        &self.0.pattern
    }

    /// By number, from group 1.
    pub(crate) fn group_names(&self) -> &[Option<String>] {
        &self.0.group_names
    }

    fn checked(self) -> Result<Regex, Error> {
        if !self.0.literal {
            self.engine("", false)?;
        }
        Ok(self)
    }

    fn engine(&self, text: &str, whole: bool) -> Result<&fancy_regex::Regex, Error> {
        let subject = Subject::of(text);
        let compile = || {
            let pattern = emit::emit(&self.0.tree, subject, whole);
            // Python does not give up on a slow match.
            let engine = fancy_regex::RegexBuilder::new(&pattern)
                .backtrack_limit(usize::MAX)
                .build()?;
            Ok(Box::new(engine))
        };
        let slot = &self.0.engines[subject as usize][usize::from(whole)];
        slot.get_or_init(compile).as_deref().map_err(Clone::clone)
    }

    /// The earliest place where a match at or after `from` could start.
    fn candidate(&self, text: &str, from: usize) -> Option<usize> {
        let offset = self.0.required.find(&text.as_bytes()[from..])?;
        Some(if self.0.required_leads {
            from + offset
        } else {
            from
        })
    }

    fn find(&self, text: &str, from: usize) -> Result<Option<(usize, usize)>, Error> {
        let Some(start) = self.candidate(text, from) else {
            return Ok(None);
        };
        if self.0.literal {
            return Ok(Some((start, start + self.0.required.needle().len())));
        }
        let found = self.engine(text, false)?.find_from_pos(text, start)?;
        Ok(found.map(|found| (found.start(), found.end())))
    }

    /// `re.fullmatch`.
    pub fn try_whole(&self, text: &str) -> Result<bool, Error> {
        if self.0.literal {
            return Ok(text.as_bytes() == self.0.required.needle());
        }
        Ok(self.candidate(text, 0).is_some() && self.engine(text, true)?.is_match(text)?)
    }

    /// Engines agree on whether such patterns match, but not always on where.
    pub(crate) fn check_replaceable(&self) -> Result<(), Error> {
        if self.0.tree.width().0 == 0 || self.0.tree.repeats_nothing() {
            return Err(Error("it can match, or repeat, an empty string".into()));
        }
        Ok(())
    }

    /// `re.sub`, for a pattern that is replaceable. `None` when nothing matches. A result
    /// that is longer than `limit` is unfinished.
    pub(crate) fn replace(
        &self,
        text: &str,
        with: &Template,
        limit: usize,
    ) -> Result<Option<String>, Error> {
        let mut out = String::new();
        let mut copied = 0;
        while out.len() <= limit
            && let Some((start, end)) = self.find(text, copied)?
        {
            out.push_str(&text[copied..start]);
            let groups = if with.names_groups() {
                self.engine(text, false)?.captures_from_pos(text, start)?
            } else {
                None
            };
            with.expand(&mut out, |group| {
                Some(groups.as_ref()?.get(group)?.as_str())
            });
            copied = end;
        }
        Ok((copied > 0).then(|| out + &text[copied..]))
    }
}
