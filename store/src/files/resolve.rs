//! Walks a path as the kernel does, to learn which links it crosses.

use std::fs;
use std::path::{Component, Path, PathBuf};

use super::spelled;

/// Linux's own limit, past which it answers ELOOP.
const MOST_LINKS: usize = 40;

/// What a walk needs to know of one path.
#[derive(Clone, Debug)]
pub enum Node {
    Folder,
    Link(PathBuf),
    /// Anything else, or nothing: no path goes on through it.
    End,
}

impl Node {
    pub fn at(path: &Path) -> Node {
        match fs::symlink_metadata(path) {
            Ok(found) if found.is_dir() => Node::Folder,
            Ok(found) if found.is_symlink() => fs::read_link(path).map_or(Node::End, Node::Link),
            _ => Node::End,
        }
    }
}

#[derive(Debug, Default)]
pub struct Resolved {
    /// Where the walk stopped. Nothing above it is a link.
    pub path: PathBuf,
    /// What was left to walk, when `path` is no folder.
    pub rest: PathBuf,
    /// The links that were followed, and the folders that were left by `..`.
    pub crossed: Vec<PathBuf>,
}

impl Resolved {
    pub fn whole_path(&self) -> PathBuf {
        if self.rest.as_os_str().is_empty() {
            self.path.clone()
        } else {
            self.path.join(&self.rest)
        }
    }
}

/// Walks the absolute `path`, asking `look` about each step.
pub fn resolve(path: &Path, follow_last: bool, mut look: impl FnMut(&Path) -> Node) -> Resolved {
    let mut resolved = Resolved::default();
    let mut pending = spelled(path).into_owned();
    let mut links = 0;
    'restart: loop {
        let mut components = pending.components();
        while let Some(component) = components.next() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => {
                    resolved.crossed.push(resolved.path.clone());
                    resolved.path.pop();
                }
                Component::Prefix(_) | Component::RootDir => resolved.path.push(component),
                Component::Normal(name) => {
                    resolved.path.push(name);
                    let rest = components.as_path();
                    let is_last = rest.as_os_str().is_empty();
                    match look(&resolved.path) {
                        Node::Folder => {}
                        Node::Link(target) if (follow_last || !is_last) && links < MOST_LINKS => {
                            links += 1;
                            resolved.crossed.push(resolved.path.clone());
                            resolved.path.pop();
                            pending = target.join(rest);
                            if cfg!(windows) {
                                pending = spelled(&resolved.path.join(pending)).into_owned();
                            }
                            continue 'restart;
                        }
                        Node::Link(_) | Node::End => {
                            resolved.rest = rest.to_owned();
                            return resolved;
                        }
                    }
                }
            }
        }
        return resolved;
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn tree(path: &Path) -> Node {
        match path.to_str().unwrap() {
            "/usr" | "/usr/lib" | "/usr/bin" => Node::Folder,
            "/lib" => Node::Link("usr/lib".into()),
            "/usr/bin/cc" => Node::Link("/usr/bin/gcc".into()),
            "/loop" => Node::Link("loop".into()),
            _ => Node::End,
        }
    }

    #[test]
    fn dot_dot_applies_after_the_link() {
        let resolved = resolve(Path::new("/lib/../bin/cc"), true, tree);
        assert_eq!(resolved.whole_path(), Path::new("/usr/bin/gcc"));
        let crossed = ["/lib", "/usr/lib", "/usr/bin/cc"].map(PathBuf::from);
        assert_eq!(resolved.crossed, crossed);
    }

    #[test]
    fn the_last_link_may_be_kept() {
        let resolved = resolve(Path::new("/usr/bin/cc"), false, tree);
        assert_eq!(resolved.whole_path(), Path::new("/usr/bin/cc"));
    }

    #[test]
    fn a_walk_stops_at_what_is_missing_and_in_a_loop() {
        let resolved = resolve(Path::new("/lib/gone/a/b"), true, tree);
        assert_eq!(resolved.path, Path::new("/usr/lib/gone"));
        assert_eq!(resolved.rest, Path::new("a/b"));
        assert_eq!(resolve(Path::new("/loop"), true, tree).crossed.len(), 40);
    }
}
