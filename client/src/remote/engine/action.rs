//! A batch as a REAPI action, which also carries the program that runs it.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::path::PathBuf;
use std::{env, io};

use floodlit_proto::grpc::Source;
use floodlit_proto::grpc::batch::{BATCH_FILE, BLOBS_FOLDER, Batch, RESULTS_FILE};
use floodlit_proto::grpc::fleet::{Identity, Task};
use floodlit_proto::grpc::reapi::platform::Property;
use floodlit_proto::grpc::reapi::{Action, Command, Directory, DirectoryNode, FileNode, Platform};
use floodlit_proto::{Digest, Job, sha256_of_reader};

use super::batches::QueuedAttempt;
use crate::remote::bundle::InputBundle;
use crate::remote::programs::{Start, start_of};
use crate::remote::uploads::blob;

const PROGRAM_FOLDER: &str = "program";
const PROGRAM: &str = "floodlit";
const LOADER: &str = "loader";

type Blob = (Digest, Source);

/// This floodlit with its loader and libraries, so that it starts on any Linux of its architecture.
pub(super) struct Program {
    files: BTreeMap<String, Blob>,
    command: Vec<String>,
}

impl Program {
    pub fn of_this_process(uses_container: bool) -> io::Result<Program> {
        let program = env::current_exe()?;
        let library_path = env::var("LD_LIBRARY_PATH").ok();
        let Some(Start::Binary(linked)) = start_of(&program, library_path.as_deref()) else {
            return Err(io::Error::other("it is not a Linux program"));
        };
        let folder = format!("./{PROGRAM_FOLDER}");
        let (mut paths, mut command) = (vec![(PROGRAM.to_owned(), program)], Vec::new());
        if let Some(linked) = linked {
            paths.push((LOADER.to_owned(), linked.loader));
            let libraries = linked.libraries.into_iter();
            paths.extend(libraries.filter(|(name, _)| !name.contains('/')));
            let loader = format!("{folder}/{LOADER}");
            command.extend([loader, "--library-path".to_owned(), folder.clone()]);
        }
        command.extend([format!("{folder}/{PROGRAM}"), "run-batch".to_owned()]);
        command.extend(uses_container.then(|| "--container".to_owned()));
        let hashed = |(name, path): (String, PathBuf)| {
            let (hash, size) = sha256_of_reader(File::open(&path)?)?;
            Ok((name, (Digest::from_hash(&hash, size), Source::File(path))))
        };
        let files = paths.into_iter().map(hashed).collect::<io::Result<_>>()?;
        Ok(Program { files, command })
    }
}

/// An input root, and all that is in it.
pub(super) struct Inputs {
    root: Digest,
    command: Vec<String>,
    blobs: Vec<Blob>,
}

impl Inputs {
    /// The action starts no test after `seconds`.
    pub fn of(tests: &[QueuedAttempt], program: &Program, seconds: f64) -> Inputs {
        let mut seen = HashSet::new();
        let bundles = tests.iter().flat_map(QueuedAttempt::bundles);
        let files =
            InputBundle::merged(bundles.filter(|it| seen.insert(&it.digest)).map(|it| &**it));
        let mut by_digit = BTreeMap::<String, BTreeMap<String, Blob>>::new();
        for file in files.contents() {
            let folder = by_digit.entry(file.0.hash[..1].to_owned()).or_default();
            folder.insert(file.0.hash.clone(), file);
        }
        let task = |(id, test): (u64, &QueuedAttempt)| Task {
            id,
            job: Some(Job::clone(&test.remote.job)),
            attempt: Some(test.remote.attempt),
            ..Task::default()
        };
        let batch = blob(&Batch {
            command: program.command.clone(),
            identity: Some(Identity::of_this_process()),
            inputs: Some(files.to_set()),
            tasks: (0..).zip(tests).map(task).collect(),
            seconds,
        });

        let mut tree = Tree::default();
        let by_digit = by_digit.into_iter();
        let by_digit = by_digit.map(|(name, files)| (name, tree.add(files, false, [].into())));
        let by_digit = by_digit.collect();
        let folders = [
            (BLOBS_FOLDER, tree.add([].into(), false, by_digit)),
            (
                PROGRAM_FOLDER,
                tree.add(program.files.clone(), true, [].into()),
            ),
        ];
        let folders = folders.map(|(name, digest)| (name.to_owned(), digest));
        Inputs {
            root: tree.add([(BATCH_FILE.into(), batch)].into(), false, folders.into()),
            command: program.command.clone(),
            blobs: tree.0,
        }
    }

    /// The action's digest, and every blob that it needs.
    #[allow(deprecated, reason = "engines before REAPI 2.2 read the old fields")]
    pub fn action(&self, properties: BTreeMap<String, String>) -> (Digest, Vec<Blob>) {
        let properties = properties.into_iter();
        let platform = Platform {
            properties: (properties.map(|(name, value)| Property { name, value })).collect(),
        };
        let command = blob(&Command {
            arguments: self.command.clone(),
            output_files: vec![RESULTS_FILE.to_owned()],
            output_paths: vec![RESULTS_FILE.to_owned()],
            platform: Some(platform.clone()),
            ..Command::default()
        });
        // It exits with 0 though tests failed, so an engine would cache their failures.
        let action = blob(&Action {
            command_digest: Some(command.0.clone().into()),
            input_root_digest: Some(self.root.clone().into()),
            do_not_cache: true,
            platform: Some(platform),
            ..Action::default()
        });
        let digest = action.0.clone();
        (digest, [&self.blobs[..], &[command, action]].concat())
    }
}

#[derive(Default)]
struct Tree(Vec<Blob>);

impl Tree {
    /// Adds a folder. REAPI wants its entries sorted by name.
    fn add(
        &mut self,
        files: BTreeMap<String, Blob>,
        is_executable: bool,
        folders: BTreeMap<String, Digest>,
    ) -> Digest {
        let file = |(name, (digest, _)): (&String, &Blob)| FileNode {
            name: name.clone(),
            digest: Some(digest.clone().into()),
            is_executable,
            node_properties: None,
        };
        let folder = |(name, digest): (String, Digest)| DirectoryNode {
            name,
            digest: Some(digest.into()),
        };
        let (digest, source) = blob(&Directory {
            files: files.iter().map(file).collect(),
            directories: folders.into_iter().map(folder).collect(),
            ..Directory::default()
        });
        self.0.extend(files.into_values());
        self.0.push((digest.clone(), source));
        digest
    }
}
