//! Files of this machine, described so that another can lay them out.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::time::UNIX_EPOCH;

use floodlit_proto::grpc::Source;
use floodlit_proto::{Digest, Input, InputSet, Kind, Message as _, text};
use floodlit_store::{Depth, Files};

/// lit's folder for `%t` files.
pub(super) const OUTPUT_FOLDER: &str = "Output";

pub(crate) struct Parcel {
    pub set: InputSet,
    /// Names the encoded set.
    pub digest: Digest,
    /// The [`Uploads::epoch`](super::uploads::Uploads::epoch) in which it was last sent.
    pub sent_in: AtomicU64,
}

impl Parcel {
    pub fn of(inputs: BTreeMap<String, Input>) -> Parcel {
        let set = InputSet {
            inputs: inputs.into_values().collect(),
        };
        Parcel {
            digest: Digest::of(&set.encode_to_vec()),
            sent_in: AtomicU64::new(0),
            set,
        }
    }

    /// Later parcels win, unless they only lack the content.
    pub fn merged<'a>(parcels: impl IntoIterator<Item = &'a Parcel>) -> Parcel {
        let mut inputs = BTreeMap::<String, Input>::new();
        for input in parcels.into_iter().flat_map(|parcel| &parcel.set.inputs) {
            let says_less = |had: &Input| {
                input.sha256.is_empty()
                    && (had.kind, had.mode, had.size, &had.target)
                        == (input.kind, input.mode, input.size, &input.target)
            };
            if !inputs.get(&input.path).is_some_and(says_less) {
                inputs.insert(input.path.clone(), input.clone());
            }
        }
        Parcel::of(inputs)
    }

    pub fn contents(&self) -> impl Iterator<Item = (Digest, Source)> {
        let files = self.set.inputs.iter().filter(|it| !it.sha256.is_empty());
        files.map(|file| {
            let source = Source::File(text::to_path(&file.path));
            (Digest::from_hash(&file.sha256, file.size), source)
        })
    }

    pub fn has(&self, path: &str) -> bool {
        let inputs = &self.set.inputs;
        inputs.binary_search_by(|it| (*it.path).cmp(path)).is_ok()
    }
}

/// What cannot be described is left out: the check on the outcome will show whether it mattered.
pub(crate) struct Packer<'a> {
    files: &'a Files,
    inputs: BTreeMap<String, Input>,
}

impl<'a> Packer<'a> {
    pub fn new(files: &'a Files) -> Packer<'a> {
        let inputs = BTreeMap::new();
        Packer { files, inputs }
    }

    /// Adds the links on the way to `path`, and what is at the end, without its content.
    pub fn look(&mut self, path: &Path) -> Option<Input> {
        if !path.is_absolute() || !may_travel(path) {
            return None;
        }
        let end = (self.files.collect(path, Depth::Look, &mut self.inputs)).ok()?;
        let found = self.inputs.get(&text::from_os(&end)).cloned();
        found.filter(|_| may_travel(&end))
    }

    /// As [`look`](Packer::look), with the content if it is a file.
    pub fn read(&mut self, path: &Path) -> Option<Input> {
        let found = self.look(path)?;
        if found.kind() != Kind::File || !found.sha256.is_empty() {
            return Some(found);
        }
        let file = self.files.describe(&found.path, Depth::Read).ok()?;
        self.inputs.insert(found.path, file.clone());
        Some(file)
    }

    /// Adds a folder's entries without their content, unless there are more than `most`.
    pub fn list(&mut self, folder: &Path, most: usize) -> Vec<Input> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut paths: Vec<PathBuf> = entries.take(most + 1).map(|it| it.path()).collect();
        if paths.len() > most {
            return Vec::new();
        }
        paths.sort();
        let found: Vec<Input> = (paths.iter().filter(|path| may_travel(path)))
            .filter_map(|path| self.files.describe(&text::from_os(path), Depth::Look).ok())
            .collect();
        for entry in &found {
            (self.inputs.entry(entry.path.clone())).or_insert_with(|| entry.clone());
        }
        found
    }

    /// Says nothing of absent paths.
    pub fn finish(self) -> Parcel {
        self.finish_removing(|_| false)
    }

    /// The absent paths that `is_in_the_way` accepts are removed from the other machine.
    pub fn finish_removing(mut self, is_in_the_way: impl Fn(&str) -> bool) -> Parcel {
        self.inputs
            .retain(|path, _| may_travel(&text::to_path(path)));
        // A folder's mode is checked like any input.
        let paths: Vec<PathBuf> = self.inputs.keys().map(|it| text::to_path(it)).collect();
        for path in &paths {
            for above in path.ancestors().skip(1).map(text::from_os) {
                if self.inputs.contains_key(&above) {
                    break;
                }
                let folder = self.files.describe(&above, Depth::Look);
                self.inputs.extend(folder.map(|folder| (above, folder)));
            }
        }
        self.inputs.retain(|path, input| match input.kind() {
            Kind::Absent => is_in_the_way(path),
            kind => kind != Kind::Other,
        });
        for file in self
            .inputs
            .values_mut()
            .filter(|it| it.kind() == Kind::File)
        {
            file.modified_seconds = modified_seconds(&file.path).unwrap_or_default();
        }
        Parcel::of(self.inputs)
    }
}

pub(super) fn modified_seconds(path: &str) -> Option<u64> {
    let modified = fs::metadata(text::to_path(path)).ok()?.modified().ok()?;
    Some(modified.duration_since(UNIX_EPOCH).ok()?.as_secs())
}

/// Not what the kernel makes up, and no test's scratch file: a stale one could land under a test
/// that is running, unobserved.
fn may_travel(path: &Path) -> bool {
    let is_in = |folder: &str| path.starts_with(folder) && path != Path::new(folder);
    let is_scratch = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        path.parent().is_some_and(|it| it.ends_with(OUTPUT_FOLDER))
            && (name.contains(".tmp") || name.contains(".script"))
    };
    !["/dev", "/proc", "/sys"].into_iter().any(is_in) && !path.ancestors().any(is_scratch)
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
        let mut packer = Packer::new(&files);
        for name in names {
            fs::write(root.join("real").join(name), name).unwrap();
            packer.read(&root.join("link").join(name));
        }
        packer.read(&root.join("gone"));
        packer.read(Path::new("/proc/self/environ"));
        let parcel = packer.finish();
        let paths = parcel.set.inputs.iter().map(|it| Path::new(&it.path));
        let below: Vec<_> = paths.filter_map(|it| it.strip_prefix(&root).ok()).collect();
        assert_eq!(below, ["", "link", "real", "real/file"].map(Path::new));
        assert_eq!(parcel.contents().count(), 1);
    }
}
