//! The one place that knows how paths compare.
//!
//! On Windows one file has many names: in any letter case, with either slash, after `\\?\`, and with
//! short names such as `PROGRA~1`. A fact has the name that the disk has, so that paths compare as
//! bytes everywhere else. A junction keeps its name, since it is a link. Elsewhere nothing changes.

use std::borrow::Cow;
use std::path::{Component, Path, PathBuf, Prefix};
use std::sync::LazyLock;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

#[cfg(windows)]
use super::windows::name_on_disk;

const MOST_REMEMBERED: usize = 100_000;

/// An entry that is out of date gives facts that do not hold, and so can only cost time.
static REMEMBERED: LazyLock<Mutex<FxHashMap<PathBuf, PathBuf>>> = LazyLock::new(Mutex::default);

#[cfg(not(windows))]
fn name_on_disk(path: &Path) -> Option<std::ffi::OsString> {
    path.file_name().map(Into::into)
}

/// The absolute `path` as the disk spells it. What does not exist stays as it is given.
pub fn spelled(path: &Path) -> Cow<'_, Path> {
    if !cfg!(windows) {
        return path.into();
    }
    let (mut spelled, mut exists) = (PathBuf::new(), true);
    for part in path.components() {
        match part {
            Component::Prefix(prefix) => match prefix.kind() {
                Prefix::Disk(drive) | Prefix::VerbatimDisk(drive) => {
                    spelled.push(format!("{}:", char::from(drive.to_ascii_uppercase())));
                }
                _ => return path.into(),
            },
            Component::Normal(name) => {
                spelled.push(name);
                exists = exists && respell_last(&mut spelled);
            }
            _ => spelled.push(part),
        }
    }
    spelled.into()
}

/// Returns whether something is there.
fn respell_last(path: &mut PathBuf) -> bool {
    if let Some(known) = REMEMBERED.lock().get(path) {
        path.clone_from(known);
        return true;
    }
    let Some(name) = name_on_disk(path) else {
        return false;
    };
    let found = path.with_file_name(name);
    let given = std::mem::replace(path, found);
    // A short name may come to stand for another file.
    if given.as_os_str().eq_ignore_ascii_case(&*path) {
        let mut remembered = REMEMBERED.lock();
        if remembered.len() >= MOST_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(given, path.clone());
    }
    true
}

/// Whether the last name of an existing `path` is still the disk's. A compiler can tell `A.h` from
/// `a.h`, although either opens the file.
pub(super) fn has_spelling(path: &Path) -> bool {
    let is_spelled = !cfg!(windows)
        || (path.file_name()).is_none_or(|name| name_on_disk(path).is_some_and(|it| it == name));
    if !is_spelled {
        REMEMBERED.lock().clear();
    }
    is_spelled
}
