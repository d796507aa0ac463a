//! Python's handling of text and paths, where lit's behaviour or messages depend on it.

use std::fmt::Write;
use std::path::{Component, Path, PathBuf};

use floodlit_proto::text;
use unicode_general_category::{GeneralCategory, get_general_category};

/// `repr` of a `str`.
pub fn repr(s: &str) -> String {
    let quote = if s.contains('\'') && !s.contains('"') {
        '"'
    } else {
        '\''
    };
    let mut out = String::from(quote);
    for c in s.chars() {
        match c {
            '\t' => out.push_str("\\t"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            _ if c == quote || c == '\\' => out.extend(['\\', c]),
            _ if is_printable(c) => out.push(c),
            _ => {
                let _ = match (u32::from(c), &*text::to_bytes(c.encode_utf8(&mut [0; 4]))) {
                    (code @ ..0x100, _) => write!(out, "\\x{code:02x}"),
                    (code @ ..0x1_0000, _) => write!(out, "\\u{code:04x}"),
                    (_, [stray]) => write!(out, "\\udc{stray:02x}"),
                    (code, _) => write!(out, "\\U{code:08x}"),
                };
            }
        }
    }
    out.push(quote);
    out
}

fn is_printable(c: char) -> bool {
    use GeneralCategory::*;
    c == ' '
        || !matches!(
            get_general_category(c),
            Control
                | Format
                | PrivateUse
                | Unassigned
                | LineSeparator
                | ParagraphSeparator
                | SpaceSeparator
        )
}

/// `str.isspace`.
pub fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)
}

pub fn strip(s: &str) -> &str {
    s.trim_matches(is_space)
}

pub fn lstrip(s: &str) -> &str {
    s.trim_start_matches(is_space)
}

pub fn rstrip(s: &str) -> &str {
    s.trim_end_matches(is_space)
}

/// `str.splitlines`.
pub fn split_lines(mut s: &str) -> impl Iterator<Item = &str> {
    let is_break =
        |c: &char| matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}');
    std::iter::from_fn(move || {
        let (line, rest) = match s.char_indices().find(|(_, c)| is_break(c)) {
            Some((at, _)) if s[at..].starts_with("\r\n") => (&s[..at], &s[at + 2..]),
            Some((at, c)) => (&s[..at], &s[at + c.len_utf8()..]),
            None if s.is_empty() => return None,
            None => (s, ""),
        };
        s = rest;
        Some(line)
    })
}

/// `shlex.quote`.
pub fn shlex_quote(s: &str) -> String {
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"_@%+=:,./-".contains(&byte);
    if !s.is_empty() && s.bytes().all(is_safe) {
        s.to_owned()
    } else {
        format!("'{}'", s.replace('\'', r#"'"'"'"#))
    }
}

/// lit's `abs_path_preserve_drive`: `os.path.realpath`, but `abspath` on Windows. Parts of the path
/// may be missing.
pub fn real_path(p: &Path) -> PathBuf {
    if cfg!(windows) {
        absolute_path(p)
    } else {
        follow_links(p)
    }
}

fn from_current_folder(path: &Path) -> PathBuf {
    std::path::absolute(Path::new(".").join(path)).unwrap_or_else(|_| path.to_owned())
}

/// `os.path.abspath`.
pub fn absolute_path(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    resolve(&mut resolved, &from_current_folder(path), &mut 0);
    resolved
}

/// `os.path.realpath`.
pub(crate) fn follow_links(path: &Path) -> PathBuf {
    // Only the system knows of substitute drives, and of a name's true letter case.
    if cfg!(windows) {
        let path = absolute_path(path);
        let through = |existing: &Path| {
            let mut real = dunce::canonicalize(existing).ok()?;
            real.extend(path.strip_prefix(existing).ok()?);
            Some(real)
        };
        return path.ancestors().find_map(through).unwrap_or(path);
    }
    let mut resolved = PathBuf::new();
    resolve(&mut resolved, &from_current_folder(path), &mut 255);
    resolved
}

fn resolve(resolved: &mut PathBuf, path: &Path, links_left: &mut u32) {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = resolved.pop(),
            Component::Prefix(_) | Component::RootDir => resolved.push(component),
            Component::Normal(name) => {
                resolved.push(name);
                if *links_left > 0
                    && let Ok(target) = resolved.read_link()
                {
                    *links_left -= 1;
                    resolved.pop();
                    resolve(resolved, &target, links_left);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_shown_as_python_shows_it() {
        assert_eq!(repr("it's é\u{a0}\u{200b}\n"), r#""it's é\xa0\u200b\n""#);
        assert_eq!(repr("'\"\\"), r#"'\'"\\'"#);
        assert_eq!(repr(&text::from_bytes(b"\xe9")), r"'\udce9'");
        assert_eq!(shlex_quote("a'b"), r#"'a'"'"'b'"#);
        assert_eq!(shlex_quote(""), "''");
        assert_eq!(
            split_lines("a\r\n\nb\x0cc").collect::<Vec<_>>(),
            ["a", "", "b", "c"]
        );
    }

    #[cfg(unix)]
    #[test]
    fn links_are_followed_before_dots_and_loops_end() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        std::os::unix::fs::symlink("a/b", root.join("link")).unwrap();
        std::os::unix::fs::symlink("loop", root.join("loop")).unwrap();
        assert_eq!(
            real_path(&root.join("link/../missing")),
            root.join("a/missing")
        );
        assert_eq!(real_path(&root.join("loop/x")), root.join("loop/x"));
    }
}
