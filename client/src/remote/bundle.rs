//! Files of this machine, described so that another can lay them out.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::time::{Duration, UNIX_EPOCH};

use floodlit_inputs::{Depth, Fact, State};
use floodlit_proto::grpc::Source;
use floodlit_proto::{Digest, Input, InputSet, Message as _, text};
use floodlit_store::Files;

use super::windows_paths::is_of_system;

/// lit's folder for `%t` files.
pub(super) const OUTPUT_FOLDER: &str = "Output";

/// What another machine is to put at a path. A file that was only looked at goes without its
/// content. Unlike a fact, it is never checked.
#[derive(Clone)]
pub(crate) struct FileToShip {
    state: State,
    /// Since the Unix epoch. Python compares it with its compiled copy's, and make with other files'.
    modified: Duration,
}

impl FileToShip {
    pub fn of(path: &str, state: State) -> FileToShip {
        let modified = state.is_file().then(|| modified(path)).flatten();
        FileToShip {
            modified: modified.unwrap_or_default(),
            state,
        }
    }

    pub fn is_link(&self) -> bool {
        matches!(self.state, State::Link { .. })
    }
}

pub(crate) struct InputBundle {
    /// By path.
    pub files: BTreeMap<String, FileToShip>,
    /// Names the encoded set.
    pub digest: Digest,
    /// The [`Uploads::epoch`](super::uploads::Uploads::epoch) in which it was last sent.
    pub sent_in: AtomicU64,
}

impl InputBundle {
    pub fn of(files: BTreeMap<String, FileToShip>) -> InputBundle {
        let mut bundle = InputBundle {
            files,
            digest: Digest::default(),
            sent_in: AtomicU64::new(0),
        };
        bundle.digest = Digest::of(&bundle.to_set().encode_to_vec());
        bundle
    }

    /// Later bundles win, unless they only lack the content.
    pub fn merged<'a>(bundles: impl IntoIterator<Item = &'a InputBundle>) -> InputBundle {
        let mut files = BTreeMap::<String, FileToShip>::new();
        for (path, file) in bundles.into_iter().flat_map(|bundle| &bundle.files) {
            if (files.get(path)).is_none_or(|had| had.state.outline() != file.state) {
                files.insert(path.clone(), file.clone());
            }
        }
        InputBundle::of(files)
    }

    pub fn to_set(&self) -> InputSet {
        let input = |(path, file): (&String, &FileToShip)| {
            let (path, state) = (path.clone(), file.state.clone());
            Input {
                modified_seconds: file.modified.as_secs(),
                modified_nanoseconds: file.modified.subsec_nanos(),
                ..Fact { path, state }.into()
            }
        };
        let inputs = self.files.iter().map(input).collect();
        InputSet { inputs }
    }

    pub fn contents(&self) -> impl Iterator<Item = (Digest, Source)> {
        self.files
            .iter()
            .filter_map(|(path, file)| match file.state {
                State::Content { size, hash, .. } => Some((
                    Digest::from_hash(&hash, size),
                    Source::File(text::to_path(path)),
                )),
                _ => None,
            })
    }
}

/// What cannot be described is left out: the check on the outcome will show whether it mattered.
pub(crate) struct BundleBuilder<'a> {
    files: &'a Files,
    facts: BTreeMap<String, Fact>,
}

impl<'a> BundleBuilder<'a> {
    pub fn new(files: &'a Files) -> BundleBuilder<'a> {
        let facts = BTreeMap::new();
        BundleBuilder { files, facts }
    }

    /// Adds the links on the way to `path`, and what is at the end, without its content.
    pub fn look(&mut self, path: &Path) -> Option<Fact> {
        if !path.is_absolute() || !may_travel(path) {
            return None;
        }
        let end = (self.files.collect_facts(path, Depth::Look, &mut self.facts)).ok()?;
        let found = self.facts.get(&text::from_os(&end)).cloned();
        found.filter(|_| may_travel(&end))
    }

    /// As [`look`](BundleBuilder::look), with the content if it is a file.
    pub fn read(&mut self, path: &Path) -> Option<Fact> {
        let found = self.look(path)?;
        if !matches!(found.state, State::File { .. }) {
            return Some(found);
        }
        let file = self.files.fact(&found.path, Depth::Read).ok()?;
        self.facts.insert(found.path, file.clone());
        Some(file)
    }

    /// Adds a folder's entries without their content, unless there are more than `most`.
    pub fn list(&mut self, folder: &Path, most: usize) -> Vec<Fact> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut paths: Vec<PathBuf> = entries.take(most + 1).map(|it| it.path()).collect();
        if paths.len() > most {
            return Vec::new();
        }
        paths.sort();
        let found: Vec<Fact> = (paths.iter().filter(|path| may_travel(path)))
            .filter_map(|path| self.files.fact(&text::from_os(path), Depth::Look).ok())
            .collect();
        for entry in &found {
            (self.facts.entry(entry.path.clone())).or_insert_with(|| entry.clone());
        }
        found
    }

    /// Says nothing of absent paths.
    pub fn finish(self) -> InputBundle {
        self.finish_removing(|_| false)
    }

    /// The absent paths that `is_in_the_way` accepts are removed from the other machine.
    pub fn finish_removing(mut self, is_in_the_way: impl Fn(&str) -> bool) -> InputBundle {
        self.facts
            .retain(|path, _| may_travel(&text::to_path(path)));
        // A folder's mode is checked like any input.
        let paths: Vec<PathBuf> = self.facts.keys().map(|it| text::to_path(it)).collect();
        for path in &paths {
            for above in path.ancestors().skip(1).map(text::from_os) {
                if self.facts.contains_key(&above) {
                    break;
                }
                let folder = self.files.fact(&above, Depth::Look);
                self.facts.extend(folder.map(|folder| (above, folder)));
            }
        }
        self.facts.retain(|path, fact| match fact.state {
            State::Absent => is_in_the_way(path),
            ref state => !matches!(state, State::Special { .. }),
        });
        let facts = self.facts.into_iter();
        InputBundle::of(
            (facts.map(|(path, it)| (path, FileToShip::of(&it.path, it.state)))).collect(),
        )
    }
}

pub(super) fn modified(path: &str) -> Option<Duration> {
    let modified = fs::metadata(text::to_path(path)).ok()?.modified().ok()?;
    modified.duration_since(UNIX_EPOCH).ok()
}

/// The kernel's virtual files and Windows's own are never shipped. Nor is any test's scratch file,
/// since a stale one could land under a test that is running, unobserved.
fn may_travel(path: &Path) -> bool {
    let is_in = |folder: &str| path.starts_with(folder) && path != Path::new(folder);
    let is_scratch = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        path.parent().is_some_and(|it| it.ends_with(OUTPUT_FOLDER))
            && (name.contains(".tmp") || name.contains(".script"))
    };
    !["/dev", "/proc", "/sys"].into_iter().any(is_in)
        && !is_of_system(path)
        && !path.ancestors().any(is_scratch)
}

/// Whether a path has no `..`, as one that is sent must not.
pub(super) fn is_plain(path: &Path) -> bool {
    !path.components().any(|part| part == Component::ParentDir)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn links_and_folders_come_along_and_scratch_files_do_not() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("real/Output/a.ll.tmp")).unwrap();
        std::os::unix::fs::symlink("real", root.join("link")).unwrap();
        let names = ["file", "Output/a.ll.tmp/x", "Output/b.ll.script"];
        let files = Files::default();
        let mut builder = BundleBuilder::new(&files);
        for name in names {
            fs::write(root.join("real").join(name), name).unwrap();
            builder.read(&root.join("link").join(name));
        }
        builder.read(&root.join("gone"));
        builder.read(Path::new("/proc/self/environ"));
        let bundle = builder.finish();
        let paths = bundle.files.keys().map(Path::new);
        let below: Vec<_> = paths.filter_map(|it| it.strip_prefix(&root).ok()).collect();
        assert_eq!(below, ["", "link", "real", "real/file"].map(Path::new));
        assert_eq!(bundle.contents().count(), 1);
    }
}
