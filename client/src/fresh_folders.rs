//! Finds the folders that configs made with `mkdtemp`, whose random names must stay out of keys.

use std::collections::HashSet;
use std::fs;
use std::time::{Duration, SystemTime};

use floodlit_proto::text;

use crate::Selection;

/// `mkdtemp` ends a name with this many of a-z, 0-9 and `_`.
const RANDOM_CHARACTERS: usize = 8;
/// Linux counts a process's start in these, whatever the kernel's own rate is.
const TICKS_PER_SECOND: f64 = 100.0;
/// File times come from a coarser clock.
const CLOCK_SLACK_SECONDS: f64 = 0.1;

/// Adds each such folder to the roots of the suites whose configs name it. The facts about what is
/// in it are then checked in the next run's folder.
pub(crate) fn add_to_roots(selection: &mut Selection) {
    let discovery = &selection.discovery;
    let Some(parent) = discovery.temporary_folder() else {
        return;
    };
    let parent = text::from_os(parent.join(""));
    let (mut configs, mut named) = (HashSet::new(), HashSet::new());
    let mut counts = vec![0; selection.rules.len()];
    // A filter must not change a folder's number, so every test counts.
    for test in &discovery.tests {
        if !configs.insert(test.config_files().as_ptr()) {
            continue;
        }
        let (suite, texts) = (test.suite().id, test.configured_text().into_iter());
        for folder in texts.flatten().flat_map(|it| paths_in(it, &parent)) {
            if named.insert((suite, folder))
                && let Some(start) = without_random_end(folder)
                && is_fresh(folder) == Some(true)
            {
                counts[suite] += 1;
                let pattern = format!("{} {start}", counts[suite]);
                selection.rules[suite].roots.add_renamed(folder, &pattern);
            }
        }
    }
}

/// Each mention of an entry of `parent`, which ends with a separator.
fn paths_in<'a>(text: &'a str, parent: &str) -> impl Iterator<Item = &'a str> {
    text.match_indices(parent).map(move |(start, _)| {
        let rest = &text[start + parent.len()..];
        let after = rest.trim_start_matches(|c: char| c.is_alphanumeric() || "._-".contains(c));
        &text[start..text.len() - after.len()]
    })
}

fn without_random_end(folder: &str) -> Option<&str> {
    let (start, end) = folder.split_at_checked(folder.len().checked_sub(RANDOM_CHARACTERS)?)?;
    let may_be_random = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
    end.bytes().all(may_be_random).then_some(start)
}

/// Whether it is a private folder that was made after this process started.
fn is_fresh(folder: &str) -> Option<bool> {
    let path = text::to_path(folder);
    // Facts have real paths, so those below a link would go on naming the old folder.
    (path.canonicalize().ok()? == path).then_some(())?;
    let found = fs::symlink_metadata(path).ok()?;
    #[cfg(unix)]
    let is_private = std::os::unix::fs::MetadataExt::mode(&found) & 0o777 == 0o700;
    #[cfg(not(unix))]
    let is_private = false;
    let made = found.created().or_else(|_| found.modified()).ok()?;
    Some(found.is_dir() && is_private && made >= process_start()?)
}

/// `None` outside Linux.
fn process_start() -> Option<SystemTime> {
    let now = SystemTime::now();
    let [uptime, stat] = ["/proc/uptime", "/proc/self/stat"].map(|it| fs::read_to_string(it).ok());
    let uptime: f64 = uptime?.split(' ').next()?.parse().ok()?;
    // The start is the 20th field after the program's name.
    let ticks: f64 = stat?
        .rsplit_once(") ")?
        .1
        .split(' ')
        .nth(19)?
        .parse()
        .ok()?;
    let age = uptime - ticks / TICKS_PER_SECOND + CLOCK_SLACK_SECONDS;
    now.checked_sub(Duration::try_from_secs_f64(age).ok()?)
}
