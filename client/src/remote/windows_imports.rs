//! The DLLs that a Windows program needs before it can start.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use floodlit_proto::text;
use object::read::pe::PeFile64;
use object::{LittleEndian, ReadCache};

use super::windows_paths::system_folder;

/// Well above what any real program loads.
const MOST_LIBRARIES: usize = 1000;
const ENDINGS: [&str; 4] = ["com", "dll", "exe", "pyd"];

pub(super) fn is_program_or_library(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default();
    ENDINGS.iter().any(|it| ending.eq_ignore_ascii_case(it))
}

/// Those that are not the system's. A wrong guess costs a round, and changes no verdict.
pub(super) fn libraries_of(program: &Path, search_path: &[PathBuf]) -> Vec<PathBuf> {
    let system = system_folder().map(|it| it.join("System32"));
    let first = program.parent().into_iter().chain(system.as_deref());
    let folders = Vec::from_iter(first.chain(search_path.iter().map(PathBuf::as_path)));
    let (mut names, mut pending) = (HashSet::new(), vec![program.to_owned()]);
    let mut libraries = Vec::new();
    while let Some(file) = pending.pop().filter(|_| names.len() < MOST_LIBRARIES) {
        let imported = imported_by(&file).into_iter().flatten();
        for name in imported.filter(|it| names.insert(it.to_lowercase())) {
            let mut places = folders.iter().map(|it| it.join(text::to_os(&name)));
            let found = places.find(|it| it.is_file());
            let found = found.filter(|it| it.parent() != system.as_deref());
            pending.extend(found.clone());
            libraries.extend(found);
        }
    }
    libraries
}

fn imported_by(path: &Path) -> Option<Vec<String>> {
    let content = ReadCache::new(File::open(path).ok()?);
    let file = PeFile64::parse(&content).ok()?;
    let table = file.import_table().ok()??;
    let (mut descriptors, mut names) = (table.descriptors().ok()?, Vec::new());
    while let Ok(Some(descriptor)) = descriptors.next() {
        let name = text::from_bytes(table.name(descriptor.name.get(LittleEndian)).ok()?);
        // A test's input may name any path as its library.
        names.extend((!name.contains(['/', '\\', ':'])).then(|| name.into()));
    }
    Some(names)
}
