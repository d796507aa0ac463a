//! Putting other people's text into GitHub's markdown, so that it stays text and notifies nobody.

use crate::text::printable;

/// GitHub's parser miscounts very long runs of backticks, so longer ones are broken up.
const LONGEST_BACKTICK_RUN: usize = 32;

/// A fenced block, and the blank line after it.
pub(super) fn code_block(language: &str, text: &str) -> String {
    let (text, fence) = with_fence(&printable(text), 3);
    let newline = if text.ends_with('\n') { "" } else { "\n" };
    format!("{fence}{language}\n{text}{newline}{fence}\n\n")
}

pub(super) fn code_span(text: &str) -> String {
    let (text, fence) = with_fence(&printable(text).replace('\n', " "), 1);
    let needs_padding = fence.len() > 1 || text.is_empty();
    let padding = if needs_padding { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// The text, and a run of backticks longer than any in it.
fn with_fence(text: &str, shortest: usize) -> (String, String) {
    let mut safe = String::with_capacity(text.len());
    let (mut run, mut longest) = (0, 0);
    for c in text.chars() {
        run = if c == '`' { run + 1 } else { 0 };
        if run > LONGEST_BACKTICK_RUN {
            safe.push('\u{200b}');
            run = 1;
        }
        longest = longest.max(run);
        safe.push(c);
    }
    (safe, "`".repeat(shortest.max(longest + 1)))
}

/// One line of running text.
pub(super) fn prose(line: &str) -> String {
    let line = printable(line);
    let line = line.trim();
    let mut safe = String::with_capacity(line.len());
    // Some marks mean something only before a line's first word: `- `, `1. `, `::error`.
    let mut at_start = true;
    for (at, c) in line.char_indices() {
        // An underscore inside a word is never emphasis, and names and addresses are full of them.
        let in_word = c == '_'
            && line[..at].ends_with(char::is_alphanumeric)
            && line[at + 1..].starts_with(char::is_alphanumeric);
        let is_markup = "\\`*_[]<>&~|#$".contains(c) && !in_word;
        let is_colon_mark = line.starts_with("::") || line.starts_with(":-");
        let opens_block = at_start && ("-+=.)".contains(c) || is_colon_mark);
        if is_markup || (opens_block && c.is_ascii_punctuation()) {
            safe.push('\\');
        }
        safe.push(if c == '\n' { ' ' } else { c });
        if c == '@' {
            // GitHub finds mentions after it has undone escapes, but not across a comment.
            safe.push_str("<!-- -->");
        }
        at_start &= c.is_ascii_digit();
    }
    safe
}

/// The inside of a `<summary>`, where markdown is not read. GitHub links nothing in `<code>`.
pub(super) fn summary(name: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "/._-+ ".contains(c);
    if name.chars().all(is_plain) {
        return name.to_owned();
    }
    let name = printable(name).replace('\n', " ");
    format!("<code>{}</code>", quick_xml::escape::escape(name))
}
