//! Globs as Python's `glob` expands them.

use std::fs;
use std::path::{Component, PathBuf};

use floodlit_proto::text;

use super::Word;

/// Sorted absolute paths, or the word itself if it is no glob or matches nothing. Never empty.
pub fn expand_glob(word: &Word, directory: &str) -> Vec<String> {
    if !word.is_glob {
        return vec![word.text.clone()];
    }
    let pattern = text::to_path(directory).join(text::to_os(&word.text));
    let mut paths = vec![PathBuf::new()];
    for part in parts(&text::from_os(&pattern)) {
        let wildcards: Vec<_> = fold_case(&part).chars().collect();
        if !part.contains(['*', '?', '[']) {
            paths
                .iter_mut()
                .for_each(|path| path.push(text::to_os(&part)));
            continue;
        }
        let entries = paths.iter().flat_map(fs::read_dir).flatten().flatten();
        let matching = entries.filter(|entry| {
            let name = fold_case(&text::from_os(entry.file_name()));
            (part.starts_with('.') || !name.starts_with('.'))
                && matches(&wildcards, &name.chars().collect::<Vec<_>>())
        });
        paths = matching.map(|entry| entry.path()).collect();
    }
    let existing = paths.iter().filter(|path| path.symlink_metadata().is_ok());
    let mut names: Vec<_> = existing.map(text::from_os).collect();
    names.sort();
    if names.is_empty() {
        names.push(word.text.clone());
    }
    names
}

/// The root, then each name. `.` and a trailing separator stay, as they do in Python's results.
fn parts(pattern: &str) -> Vec<String> {
    let path = text::to_path(pattern);
    let is_root = |part: &Component| matches!(part, Component::Prefix(_) | Component::RootDir);
    let root = text::from_os(path.components().take_while(is_root).collect::<PathBuf>());
    let names = pattern
        .get(root.len()..)
        .unwrap_or_default()
        .split(std::path::is_separator);
    std::iter::once(root.clone())
        .chain(names.map(String::from))
        .collect()
}

fn fold_case(name: &str) -> String {
    if cfg!(windows) {
        name.to_lowercase()
    } else {
        name.to_owned()
    }
}

/// Only the last `*` is ever retried, so the time is at most the product of the lengths.
fn matches(mut pattern: &[char], mut name: &[char]) -> bool {
    let mut retry = None;
    loop {
        if let ['*', rest @ ..] = pattern {
            pattern = rest;
            retry = Some((pattern, name));
        } else if let [next, rest @ ..] = name
            && let Some(after) = match_one(pattern, *next)
        {
            (pattern, name) = (after, rest);
        } else if pattern.is_empty() && name.is_empty() {
            return true;
        } else if let Some((after_star, [_, rest @ ..])) = retry {
            (pattern, name) = (after_star, rest);
            retry = Some((pattern, name));
        } else {
            return false;
        }
    }
}

/// The pattern after its first item, if that takes `character`.
fn match_one(pattern: &[char], character: char) -> Option<&[char]> {
    let (&first, rest) = pattern.split_first()?;
    let negated = rest.first() == Some(&'!');
    let set = &rest[usize::from(negated)..];
    // A `]` that comes first is a member.
    let end = set.iter().skip(1).position(|&member| member == ']');
    let Some(end) = end.filter(|_| first == '[') else {
        return (first == '?' || first == character).then_some(rest);
    };
    let (mut members, mut found) = (&set[..=end], false);
    while let [low, tail @ ..] = members {
        let high;
        (high, members) = match tail {
            ['-', high, tail @ ..] => (high, tail),
            _ => (low, tail),
        };
        found |= (*low..=*high).contains(&character);
    }
    (found != negated).then_some(&set[end + 2..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_and_sets() {
        let cases = [
            ("*.ll", "a.b.ll", true),
            ("*.ll", "a.ll.o", false),
            ("a*b*c", "abxbc", true),
            ("?", "", false),
            ("[a-c]*", "b1", true),
            ("[!a-c]*", "b1", false),
            ("[]]", "]", true),
            ("[a-]", "-", true),
            ("[a", "[a", true),
        ];
        let chars = |text: &str| text.chars().collect::<Vec<_>>();
        for (pattern, name, expected) in cases {
            assert_eq!(
                matches(&chars(pattern), &chars(name)),
                expected,
                "{pattern} {name}"
            );
        }
    }
}
