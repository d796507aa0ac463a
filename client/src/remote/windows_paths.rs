//! What is particular to shipping a Windows machine's files.
//!
//! A worker lays the files out in a folder of its own and rewrites the job, so it must be told
//! which paths to move. Each machine keeps its own Windows folder.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use floodlit_inputs::{Evidence, Fact, State};
use floodlit_lit_compat::syntax::named_paths;
use floodlit_proto::{Job, text};
use floodlit_store::{Files, spelled};

/// A service has its home and its temporary files in these, although they are in Windows's folder.
const OF_ACCOUNTS: [&str; 4] = ["config", "ServiceProfiles", "SystemTemp", "Temp"];

static SYSTEM: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let folder = env::var_os("SystemRoot").filter(|_| cfg!(windows))?;
    Some(spelled(Path::new(&folder)).into_owned())
});

/// Windows's own folder, as the disk spells it. `None` on other systems.
pub(super) fn system_folder() -> Option<&'static Path> {
    SYSTEM.as_deref()
}

/// `path` is as the disk spells it.
pub(super) fn is_of_system(path: &Path) -> bool {
    let below = system_folder().and_then(|system| path.strip_prefix(system).ok());
    let is_for_accounts = |name: &OsStr| OF_ACCOUNTS.iter().any(|it| name.eq_ignore_ascii_case(it));
    below.is_some_and(|below| !below.iter().take(2).any(is_for_accounts))
}

/// The outermost folder of each path that the job names. A path that is left out leads to the
/// worker's own disk, and the evidence then shows whether that mattered.
pub(super) fn paths_to_move(job: &Job) -> Vec<String> {
    let own = [&job.directory, &job.scratch_base].map(|it| text::to_path(it));
    let values = job.env.values().map(|it| text::to_os(it));
    let listed = values.flat_map(|it| Vec::from_iter(env::split_paths(&it)));
    let named = named_paths(job).chain(listed).filter(|it| it.is_absolute());
    let outermost = |path: PathBuf| PathBuf::from_iter(path.components().take(3));
    let named = BTreeSet::from_iter(named.map(outermost)).into_iter();
    let existing = named.filter(|it| it.parent().is_some() && it.exists());
    let moved = existing.chain(own.map(outermost));
    let moved = moved.filter(|it| it.is_absolute() && !is_of_system(&spelled(it)));
    BTreeSet::from_iter(moved.map(text::from_os))
        .into_iter()
        .collect()
}

/// Takes a worker's Windows for this one, whatever updates either has: a file that both have in
/// that folder counts as the one that is here.
pub(super) fn take_system_for_ours(evidence: &mut Evidence, files: &Files) {
    let as_here = |fact: &Fact| {
        let path = text::to_path(&fact.path);
        let is_of_both = system_folder().is_some()
            && (fact.state.is_file() || fact.state.is_folder())
            && is_of_system(&spelled(&path));
        let depth = fact.state.depth();
        let here =
            is_of_both.then(|| files.fact(&text::from_os(&*spelled(&path)), depth).ok())??;
        let kind = |state: &State| std::mem::discriminant(&state.outline());
        (kind(&here.state) == kind(&fact.state)).then_some(here)
    };
    let shared = evidence.shared.iter();
    evidence.shared = (shared.map(|it| as_here(it).unwrap_or_else(|| it.clone()))).collect();
}
