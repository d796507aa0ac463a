//! Names the build by a hash of its sources, so that a fix to how tests run ends older passes.

use std::path::Path;
use std::{fs, io};

use sha2::{Digest, Sha256};

/// All that can bear on a verdict, from the workspace's root.
const SOURCES: [&str; 16] = [
    "Cargo.lock",
    "client/src",
    "config/src",
    "filecheck/src",
    "functions/src",
    "inputs/src",
    "lit-compat/python",
    "lit-compat/src",
    "observer/src",
    "proto/floodlit",
    "proto/src",
    "shim/c",
    "shim/src",
    "src",
    "store/src",
    "worker/src",
];

fn main() -> io::Result<()> {
    let mut hash = Sha256::new();
    for source in SOURCES {
        println!("cargo::rerun-if-changed=../{source}");
        add(&Path::new("..").join(source), &mut hash)?;
    }
    println!("cargo::rustc-env=FLOODLIT_BUILD={:x}", hash.finalize());
    Ok(())
}

/// Only source files count, so that an editor's or Python's leftovers do not make another build.
fn add(path: &Path, hash: &mut Sha256) -> io::Result<()> {
    let endings = ["c", "h", "lock", "proto", "py", "rs"];
    if path.is_dir() {
        let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
        let mut entries: Vec<_> = entries.collect::<io::Result<_>>()?;
        entries.sort();
        entries.iter().try_for_each(|entry| add(entry, hash))?;
    } else if path.is_file()
        && endings
            .iter()
            .any(|it| path.extension() == Some(it.as_ref()))
    {
        hash.update(Sha256::digest(path.as_os_str().as_encoded_bytes()));
        hash.update(Sha256::digest(fs::read(path)?));
    }
    Ok(())
}
