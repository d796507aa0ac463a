//! The words of a command, found loosely enough to serve for every shell.

use std::path::Path;

/// Quoted text may be one path, or a command such as that of `sh -c`. So it counts as one word, and
/// the words inside it follow at the end. Operators are dropped, and `NAME=VALUE` is one word.
pub fn loose_words(command: &str) -> Vec<String> {
    let mut words = split(command);
    let mut next = 0;
    while let Some(word) = words.get(next) {
        let is_path = cfg!(windows) && Path::new(word).is_absolute();
        let mut inner = split(word);
        inner.retain(|inner| inner != word && !is_path);
        words.append(&mut inner);
        next += 1;
    }
    words
}

fn split(command: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), String::new(), None);
    for character in command.chars() {
        match (quote, character) {
            (None, '\'' | '"') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (None, _) if character.is_ascii_whitespace() || "|&;<>(),".contains(character) => {
                words.push(std::mem::take(&mut word));
            }
            _ => word.push(character),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_text_is_a_word_and_has_words() {
        let words = loose_words(r#"a -b=c|sh -c "d 'not e'">f"#);
        let outer = ["a", "-b=c", "sh", "-c", "d 'not e'", "f"];
        assert_eq!(words, [&outer[..], &["d", "not e", "not", "e"]].concat());
    }
}
