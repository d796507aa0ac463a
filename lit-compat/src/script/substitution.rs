//! A pattern, and the text that replaces it in commands.

use crate::pyregex::{self, Regex, Template};

pub struct Substitution {
    pub(super) pattern: String,
    pub(super) regex: Regex,
    pub(super) template: Template,
    /// The exception that lit raises at each command, since the value is no string.
    pub(super) fault: Option<String>,
}

impl Substitution {
    /// Unless it is `literal`, the replacement has the escapes of `re.sub`.
    pub fn new(
        pattern: &str,
        regex: Regex,
        replacement: &str,
        literal: bool,
    ) -> Result<Self, pyregex::Error> {
        regex.check_replaceable()?;
        let template = if literal {
            Template::literal(replacement)
        } else {
            Template::parse(replacement, regex.group_names())?
        };
        Ok(Self {
            pattern: pattern.to_owned(),
            regex,
            template,
            fault: None,
        })
    }

    pub fn raising(self, fault: Option<String>) -> Self {
        Self { fault, ..self }
    }

    /// The replacement, less the groups that it takes from the match.
    pub fn fixed_text(&self) -> impl Iterator<Item = &str> {
        self.template.fixed_text()
    }

    /// Replaces plain text with plain text.
    pub fn literal(text: &str, replacement: &str) -> Result<Self, pyregex::Error> {
        let escape = |c: char| {
            c.is_ascii_punctuation()
                .then_some('\\')
                .into_iter()
                .chain([c])
        };
        let pattern: String = text.chars().flat_map(escape).collect();
        Self::new(text, Regex::lazy(&pattern, false)?, replacement, true)
    }
}
