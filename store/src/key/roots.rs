//! Leaving a checkout's place out of keys and inputs, so that other checkouts share its passes.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use floodlit_inputs::State;
use floodlit_proto::{Input, InputSet, sha256, text};

/// Followed by a root's number. No path, command or variable can hold it.
const MARK: char = '\0';

/// The folders whose place does not matter. With none, every path stands as it is.
#[derive(Clone, Debug, Default)]
pub struct Roots {
    /// Each with its mark, the longest first, since one may lie in another.
    roots: Vec<(String, String)>,
    /// Those of the roots that may be elsewhere in another checkout. The others only change names.
    movable: Vec<(String, String)>,
}

impl Roots {
    /// Every checkout must list its folders in the same order, such as source tree, build tree.
    pub fn new(folders: &[PathBuf]) -> Roots {
        let numbered = folders.iter().enumerate();
        let mut roots: Vec<(String, String)> = numbered
            .filter(|(_, folder)| folder.parent().is_some())
            .map(|(number, folder)| (text::from_os(folder), format!("{MARK}{number}{MARK}")))
            .collect();
        roots.sort_by_key(|(root, _)| std::cmp::Reverse(root.len()));
        let movable = roots.clone();
        Roots { roots, movable }
    }

    /// Adds a folder that has another name in each run. `pattern` tells it from the other such
    /// folders, and must be the same in each run.
    pub fn add_renamed(&mut self, folder: &str, pattern: &str) {
        let name: String = (sha256(pattern.as_bytes()).iter())
            .map(|byte| format!("{byte:02x}"))
            .collect();
        (self.roots).push((folder.to_owned(), format!("{MARK}{name}{MARK}")));
        (self.roots).sort_by_key(|(root, _)| std::cmp::Reverse(root.len()));
    }

    pub fn is_empty(&self) -> bool {
        self.roots.is_empty()
    }

    /// Puts marks in place of the roots.
    pub fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        for (root, mark) in &self.roots {
            if text.contains(root) {
                text = Cow::Owned(replace_whole_names(&text, root, mark));
            }
        }
        text
    }

    /// Puts this checkout's roots in place of the marks.
    pub fn show(&self, text: String) -> String {
        let roots = self.roots.iter();
        roots.fold(text, |text, (root, mark)| text.replace(mark, root))
    }

    /// Also leaves out the folders above a root that were only passed through.
    pub fn hide_inputs(&self, set: &InputSet) -> InputSet {
        let mut inputs = Vec::new();
        for input in set.inputs.iter().filter(|input| !self.leads_to_root(input)) {
            let at = |path| Input {
                path,
                target: self.hide_path(&input.target),
                ..input.clone()
            };
            let hidden = self.hide_path(&input.path);
            if hidden == input.path {
                inputs.extend(self.ways_from_roots(&input.path).map(at));
            }
            inputs.push(at(hidden));
        }
        InputSet { inputs }
    }

    pub fn show_inputs(&self, mut set: InputSet) -> InputSet {
        if self.is_empty() {
            return set;
        }
        for input in &mut set.inputs {
            input.path = self.show_path(std::mem::take(&mut input.path));
            input.target = self.show(std::mem::take(&mut input.target));
        }
        set.inputs.sort_by(|a, b| a.path.cmp(&b.path));
        set.inputs.dedup();
        set
    }

    /// Unlike a command, a path can have a root only at its start.
    fn hide_path(&self, path: &str) -> String {
        let mut roots = self.roots.iter();
        match roots.find(|(root, _)| Path::new(path).starts_with(root)) {
            Some((root, mark)) => path.replacen(root, mark, 1),
            None => path.to_owned(),
        }
    }

    fn show_path(&self, path: String) -> String {
        for (root, mark) in &self.roots {
            if let Ok(mut rest) = Path::new(&path).strip_prefix(mark) {
                let mut shown = PathBuf::from(root);
                while let Ok(after) = rest.strip_prefix("..") {
                    shown.pop();
                    rest = after;
                }
                shown.extend(rest);
                return text::from_os(shown);
            }
        }
        path
    }

    /// A path near a root may have been reached from it, by `..` or by a tool that searches
    /// upwards. So it must hold both where it is, and at the same place beside another checkout.
    fn ways_from_roots(&self, path: &str) -> impl Iterator<Item = String> {
        self.movable.iter().filter_map(move |(root, mark)| {
            let above = Path::new(root).ancestors();
            let mut above = above.filter(|folder| folder.parent().is_some()).enumerate();
            above.find_map(|(steps, folder)| {
                let mut way = PathBuf::from(mark);
                way.extend(std::iter::repeat_n("..", steps));
                way.extend(Path::new(path).strip_prefix(folder).ok()?);
                Some(text::from_os(way))
            })
        })
    }

    fn leads_to_root(&self, input: &Input) -> bool {
        let is_inside = |path: &str, folder: &str| Path::new(path).starts_with(folder);
        let mut roots = self.movable.iter().map(|(root, _)| root);
        matches!(input.into(), State::Folder { .. })
            && roots.clone().any(|root| is_inside(root, &input.path))
            && !roots.any(|root| is_inside(&input.path, root))
    }
}

/// `/src` is not a root in `/src2/a`.
fn replace_whole_names(text: &str, root: &str, mark: &str) -> String {
    let continues_name = |next: char| next.is_alphanumeric() || "._-+@~".contains(next);
    let mut pieces = text.split(root);
    let mut replaced = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_whole = !piece.starts_with(continues_name);
        replaced.extend([if is_whole { mark } else { root }, piece]);
    }
    replaced
}

#[cfg(test)]
mod tests {
    use floodlit_proto::Kind;

    use super::*;

    #[test]
    fn text_moves_to_another_checkout() {
        let here = Roots::new(&["/a/src".into(), "/a/src/build".into()]);
        let there = Roots::new(&["/b".into(), "/out".into()]);
        let hidden = here.hide("/a/src/build/opt -I/a/src /a/src2/x '/a/src/t.ll'");
        let moved = there.show(hidden.into_owned());
        assert_eq!(moved, "/out/opt -I/b /a/src2/x '/b/t.ll'");
    }

    #[test]
    fn a_folder_above_a_root_counts_only_if_it_was_listed() {
        let folder = |path: &str, listed: bool| Input {
            path: path.into(),
            kind: Kind::Folder.into(),
            sha256: vec![1; 32 * usize::from(listed)],
            ..Input::default()
        };
        let roots = Roots::new(&["/home/a/src".into()]);
        let kept = vec![folder("/home/a", true), folder("/home/a/src", false)];
        let inputs = [vec![folder("/home", false)], kept.clone()].concat();
        let hidden = roots.hide_inputs(&InputSet { inputs });
        assert_eq!(roots.show_inputs(hidden).inputs, kept);
    }

    #[test]
    #[cfg(unix)]
    fn an_input_beside_a_root_counts_in_both_places_and_a_distant_one_in_its_own() {
        let absent = |path: &str| Input {
            path: path.into(),
            ..Input::default()
        };
        let inputs = ["/a/.style", "/a/src/gone/../x", "/usr/a/src/x"].map(absent);
        let hidden = Roots::new(&["/a/src".into()]).hide_inputs(&InputSet {
            inputs: inputs.into(),
        });
        let moved = Roots::new(&["/b/src".into()]).show_inputs(hidden);
        let expected = ["/a/.style", "/b/.style", "/b/src/gone/../x", "/usr/a/src/x"];
        assert_eq!(moved.inputs, expected.map(absent));
    }
}
