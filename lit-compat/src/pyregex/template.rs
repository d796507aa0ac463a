//! The replacement of `re.sub`.

use super::error::Error;
use super::parse::control_character;

#[derive(Debug)]
pub struct Template {
    /// Each piece of text, and the group that follows it.
    pieces: Vec<(String, usize)>,
    tail: String,
}

impl Template {
    pub fn literal(text: impl Into<String>) -> Self {
        Self {
            pieces: Vec::new(),
            tail: text.into(),
        }
    }

    pub fn fixed_text(&self) -> impl Iterator<Item = &str> {
        let pieces = self.pieces.iter().map(|(text, _)| &**text);
        pieces.chain([&*self.tail])
    }

    /// `names` are those of the pattern's groups, from group 1.
    pub fn parse(mut rest: &str, names: &[Option<String>]) -> Result<Self, Error> {
        let invalid = || Error("its replacement has a bad escape or group".into());
        let mut template = Self::literal("");
        while let Some((text, escape)) = rest.split_once('\\') {
            template.tail.push_str(text);
            let first = escape.chars().next().ok_or_else(invalid)?;
            let count = |radix, most| {
                escape
                    .chars()
                    .take(most)
                    .take_while(|c| c.is_digit(radix))
                    .count()
            };
            let mut length = first.len_utf8();
            let mut group = None;
            if let Some(named) = escape.strip_prefix("g<") {
                let name = named.split_once('>').ok_or_else(invalid)?.0;
                length = name.len() + "g<>".len();
                let index = names
                    .iter()
                    .position(|known| known.as_deref() == Some(name));
                let number = index.map(|index| index + 1).or(name.parse().ok());
                group = Some(
                    number
                        .filter(|_| !name.starts_with('+'))
                        .ok_or_else(invalid)?,
                );
            } else if first == '0' || count(8, 3) == 3 {
                length = count(8, 3);
                let code = u8::from_str_radix(&escape[..length], 8).map_err(|_| invalid())?;
                template.tail.push(code.into());
            } else if first.is_ascii_digit() {
                length = count(10, 2);
                group = escape[..length].parse().ok();
            } else if first.is_ascii_alphabetic() {
                template
                    .tail
                    .push(control_character(first).ok_or_else(invalid)?);
            } else if first == '\\' {
                template.tail.push(first);
            } else {
                template.tail.extend(['\\', first]);
            }
            if let Some(group) = group {
                if group > names.len() {
                    return Err(invalid());
                }
                template
                    .pieces
                    .push((std::mem::take(&mut template.tail), group));
            }
            rest = &escape[length..];
        }
        template.tail.push_str(rest);
        Ok(template)
    }

    pub(super) fn names_groups(&self) -> bool {
        !self.pieces.is_empty()
    }

    pub(super) fn expand<'a>(&self, out: &mut String, group: impl Fn(usize) -> Option<&'a str>) {
        for (text, number) in &self.pieces {
            out.push_str(text);
            out.push_str(group(*number).unwrap_or_default());
        }
        out.push_str(&self.tail);
    }
}
