//! Starting a tool once, as far as `main`, to learn whether it can be warmed and what that rests on.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use floodlit_inputs::Evidence;
use floodlit_proto::text;
use floodlit_shim::LIBRARY;

use super::process::{LONGEST_START, Role, ShimProcess, decoy_folder};
use super::tool::Tool;
use crate::context::Context;
use crate::elf::{loader_of, starts_through_libc};
use crate::observe::linux::Startup;
use crate::observe::{ObservedWork, Recorder, unobserved};
use crate::process::linux::grants_privileges;

/// glibc looks in these, within each folder of its search path.
const LOADER_FOLDERS: [&str; 8] = [
    "glibc-hwcaps",
    "tls",
    "aarch64",
    "atomics",
    "avx512_1",
    "haswell",
    "x86_64",
    "xeon_phi",
];

pub struct Trial {
    pub startup: Startup,
    /// It counts for the test of each child. `None` where no evidence is wanted.
    pub evidence: Option<Arc<Evidence>>,
    /// The names that it looked for in its working folder, which was empty.
    pub absent_in_working_folder: BTreeSet<OsString>,
}

impl Trial {
    /// The error says why the tool must start afresh.
    pub fn run(tool: &Tool, context: &Context) -> io::Result<Trial> {
        let start = ShimProcess::starter(tool, Role::Trial, &context.services);
        let (folder, files) = (
            decoy_folder(&context.services),
            Arc::clone(&context.services.files),
        );
        let (program, is_recorded, stop) = (
            text::to_path(&tool.program),
            tool.is_recorded,
            context.stop.clone(),
        );
        unobserved(move || {
            if !takes_the_shim(&program)? {
                return Err(io::Error::other("it would not load the shim"));
            }
            fs::create_dir_all(&folder)?;
            let folder = folder.canonicalize()?;
            let recorder = Recorder::new(files, None, vec![folder.clone()]);
            let (work, began) = (
                ObservedWork::apart(Some(Arc::clone(&recorder))),
                Instant::now(),
            );
            let gives_up = || stop.is_due() || began.elapsed() > LONGEST_START;
            let startup = Startup::observe(start, &folder, &work, gives_up)?;
            if recorder.touched_own(|path| path.iter().any(|name| name == "..")) {
                return Err(io::Error::other("it leaves its working folder before main"));
            }
            let names = startup
                .in_working_folder
                .iter()
                .map(|path| path.iter().next());
            Ok(Trial {
                absent_in_working_folder: names
                    .map(|name| name.unwrap_or_default().into())
                    .collect(),
                evidence: is_recorded.then(|| Arc::new(recorder.finish(None))),
                startup,
            })
        })?
    }

    /// Whether a start of the tool now would find the files that this one did.
    pub fn is_current(&self) -> bool {
        !self.startup.is_too_recent && self.startup.is_unchanged()
    }

    /// Fails unless only the loader looked into the working folder, for one of these libraries.
    pub fn check_working_folder(&self, libraries: &[&[u8]]) -> io::Result<()> {
        let is_loaders_search = |name: &OsString| {
            let file_names = libraries
                .iter()
                .filter_map(|it| it.rsplit(|byte| *byte == b'/').next());
            file_names
                .chain(LOADER_FOLDERS.map(str::as_bytes))
                .any(|it| it == name.as_bytes())
        };
        match self.absent_in_working_folder.iter().all(is_loaders_search) {
            true => Ok(()),
            false => Err(io::Error::other(
                "it looks into its working folder before main",
            )),
        }
    }
}

/// Without the shim the program would simply run, with the decoy as its argument.
fn takes_the_shim(program: &Path) -> io::Result<bool> {
    if LIBRARY.is_empty() || !program.is_file() || grants_privileges(program) {
        return Ok(false);
    }
    let file = File::open(program)?;
    let this = Path::new("/proc/self/exe");
    // In an engine's action, the program that was started is our loader itself.
    let ours = fs::read(loader_of(&File::open(this)?).unwrap_or(this.to_owned())).ok();
    let theirs = loader_of(&file).and_then(|loader| fs::read(loader).ok());
    Ok(ours.is_some() && theirs == ours && starts_through_libc(&file) == Some(true))
}
