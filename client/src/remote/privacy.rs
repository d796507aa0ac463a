//! Which files may leave this machine though no test named them or was seen to read them here.
//!
//! A worker's word that a test wanted a file is not enough to send it a private key.

use std::fs;
use std::path::{Component, Path, PathBuf};

use floodlit_inputs::Fact;
use floodlit_proto::text;

const SYSTEM: [&str; 8] = [
    "/bin", "/etc", "/lib", "/lib32", "/lib64", "/nix", "/sbin", "/usr",
];
const READABLE_BY_ALL: u32 = 0o004;
const STICKY: u32 = 0o1000;

/// Those above a suite mark its checkout, and its build tree.
const TREE_MARKS: [&str; 2] = [".git", "CMakeCache.txt"];

pub(super) struct Privacy<'a> {
    suites: &'a [PathBuf],
    /// The system's folders, the project's, and those where the test's tools are installed.
    installed: Vec<PathBuf>,
}

impl<'a> Privacy<'a> {
    /// `suites` cross no link. `tool_folders` hold programs or libraries that the test may use.
    pub fn new(suites: &'a [PathBuf], tool_folders: impl Iterator<Item = PathBuf>) -> Self {
        let is_marked = |folder: &&Path| TREE_MARKS.iter().any(|it| folder.join(it).exists());
        let trees = suites
            .iter()
            .filter_map(|it| it.ancestors().find(is_marked));
        let prefixes = tool_folders
            .filter(|it| it.is_absolute())
            .filter_map(prefix_of);
        let found = prefixes.chain(trees.map(Path::to_owned));
        let found = found.filter(|folder| is_apart(folder));
        let installed = found.chain(SYSTEM.map(PathBuf::from)).collect();
        Privacy { suites, installed }
    }

    pub fn is_in_suite(&self, input: &Fact) -> bool {
        let path = text::to_path(&input.path);
        self.suites.iter().any(|tree| is_shown_in(tree, &path))
    }

    /// For a file's content, or a folder's names.
    pub fn allows(&self, input: &Fact) -> bool {
        let path = text::to_path(&input.path);
        let is_public = |tree: &PathBuf| {
            let mut above = path.ancestors().skip(1).take_while(|it| *it != tree);
            is_shown_in(tree, &path)
                && (path == *tree || above.all(|it| mode(it) & READABLE_BY_ALL != 0))
        };
        self.is_in_suite(input)
            || input.state.mode() & READABLE_BY_ALL != 0 && self.installed.iter().any(is_public)
    }

    /// For what was not even asked for, but lies near something that was.
    pub fn allows_unasked(&self, input: &Fact) -> bool {
        !Path::new(&input.path).starts_with("/etc") && self.allows(input)
    }
}

/// Below `tree`, with no hidden name on the way.
fn is_shown_in(tree: &Path, path: &Path) -> bool {
    let is_hidden = |part: Component| part.as_os_str().as_encoded_bytes().starts_with(b".");
    (path.strip_prefix(tree)).is_ok_and(|below| !below.components().any(is_hidden))
}

/// The folder above a `bin`, unless that is too wide; or else the folder itself.
fn prefix_of(folder: PathBuf) -> Option<PathBuf> {
    let folder = dunce::canonicalize(folder).ok()?;
    let above = folder
        .parent()
        .filter(|it| folder.ends_with("bin") && is_apart(it));
    Some(above.unwrap_or(&folder).to_owned())
}

/// Not a home or above one, nor a folder that all may write, nor a hidden one: `~/.cargo` has a
/// `bin`, and credentials beside it.
fn is_apart(folder: &Path) -> bool {
    let home = std::env::home_dir().and_then(|home| dunce::canonicalize(home).ok());
    let holds_home = home.is_some_and(|home| home.starts_with(folder));
    let is_hidden = folder
        .file_name()
        .is_none_or(|it| it.as_encoded_bytes().starts_with(b"."));
    !is_hidden && !holds_home && mode(folder) & STICKY == 0
}

#[cfg(unix)]
fn mode(path: &Path) -> u32 {
    fs::metadata(path).map_or(0, |found| std::os::unix::fs::MetadataExt::mode(&found))
}

#[cfg(not(unix))]
fn mode(path: &Path) -> u32 {
    fs::metadata(path).map_or(0, |_| READABLE_BY_ALL)
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn only_what_is_in_plain_view_beside_the_suite_or_a_tool_may_go() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for (name, mode) in [
            ("build/bin", 0o755),
            ("build/lib", 0o755),
            ("build/keys", 0o700),
        ] {
            fs::create_dir_all(root.join(name)).unwrap();
            fs::set_permissions(root.join(name), PermissionsExt::from_mode(mode)).unwrap();
        }
        let (suites, tool) = ([root.join("suite")], root.join("build/bin"));
        let privacy = Privacy::new(&suites, [tool].into_iter());
        for (name, mode, expected) in [
            ("suite/Inputs/a.h", 0o600, true),
            ("suite/.env", 0o644, false),
            ("build/lib/a.so", 0o644, true),
            ("build/lib/key", 0o600, false),
            ("build/keys/key", 0o644, false),
            ("build/.git/config", 0o644, false),
            ("credentials.json", 0o644, false),
            ("/etc/shadow", 0o640, false),
        ] {
            let input = Fact {
                path: text::from_os(root.join(name)),
                state: floodlit_inputs::State::File { mode, size: 0 },
            };
            assert_eq!(privacy.allows(&input), expected, "{name}");
        }
    }
}
