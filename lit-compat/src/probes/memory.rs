//! Keeps the findings on each lit in a file of its own in the cache folder.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use floodlit_proto::Digest;
use serde::{Deserialize, Serialize};

use super::list::PROBES;
use crate::Prober;
use crate::findings::Findings;
use crate::python::{Identity, KNOWN_STATEMENTS};

const VERSION: u32 = 1;
const FOLDER: &str = "lits";
/// Those that were written longest ago go first.
const MOST_FILES: usize = 64;
/// For findings that are not final.
const LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Deserialize, Serialize)]
struct Record {
    version: u32,
    expires: Option<SystemTime>,
    findings: Findings,
}

fn path(prober: &Prober, identity: &Identity) -> Option<PathBuf> {
    // The build's name covers its code, but not these two tables.
    let tables = [PROBES, KNOWN_STATEMENTS].join("\0");
    let key = [prober.build, &identity.digest, &identity.python, &tables].join("\0");
    let name = format!("{}.json", Digest::of(key.as_bytes()).hash);
    Some(prober.cache_folder.as_ref()?.join(FOLDER).join(name))
}

pub fn recall(prober: &Prober, identity: &Identity) -> Option<Findings> {
    let record: Record = serde_json::from_slice(&fs::read(path(prober, identity)?).ok()?).ok()?;
    let holds = record.expires.is_none_or(|it| SystemTime::now() < it);
    (record.version == VERSION && holds).then_some(record.findings)
}

/// If this fails, the next run probes again.
pub fn keep(prober: &Prober, identity: &Identity, findings: &Findings, is_final: bool) {
    let record = Record {
        version: VERSION,
        expires: (!is_final).then(|| SystemTime::now() + LIFETIME),
        findings: findings.clone(),
    };
    if let Some(path) = path(prober, identity) {
        let _ = write(&path, &record);
    }
}

fn write(path: &Path, record: &Record) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&serde_json::to_vec_pretty(record)?)?;
    file.persist(path)?;
    let dated = |entry: fs::DirEntry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()));
    let mut files: Vec<_> = fs::read_dir(folder)?.flatten().filter_map(dated).collect();
    files.sort();
    let mut oldest = files.iter().rev().skip(MOST_FILES);
    oldest.try_for_each(|(_, path)| fs::remove_file(path))
}
