//! `mkdir` and `rm`. Each returns what it says on stderr, and fails if it says anything.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use floodlit_lit_compat::python_text::real_path;
use floodlit_lit_compat::syntax::{Arguments, getopt};
use floodlit_proto::{Dialect, text};

use super::{Error, describe};

/// lit follows the links in a relative path, and leaves an absolute one as it is.
pub fn locate(name: &str, directory: impl AsRef<str>) -> PathBuf {
    match text::to_path(name) {
        absolute if absolute.is_absolute() => absolute,
        relative => real_path(&text::to_path(directory.as_ref()).join(relative)),
    }
}

fn parse(builtin: &str, args: Vec<String>, options: &str) -> Result<Arguments, Error> {
    let parsed = getopt(args, options, &[])
        .map_err(|cause| Error::Usage(format!("Unsupported: '{builtin}':  {cause}")))?;
    match parsed.operands.is_empty() {
        true => Err(Error::Usage(format!(
            "Error: '{builtin}' is missing an operand"
        ))),
        false => Ok(parsed),
    }
}

pub fn mkdir(args: Vec<String>, directory: &str, dialect: Dialect) -> Result<String, Error> {
    let parsed = parse("mkdir", args, "p")?;
    let mut complaints = String::new();
    for name in &parsed.operands {
        let mut path = locate(name, directory);
        if parsed.has("p") || dialect.mkdir_needs_folder {
            // As in lit, a last `.` does not count.
            path = path.components().collect();
        }
        let made = if parsed.has("p") {
            fs::create_dir_all(&path)
        } else {
            fs::create_dir(&path)
        };
        let Err(error) = made else { continue };
        if error.kind() == ErrorKind::AlreadyExists
            && (!dialect.mkdir_needs_folder || path.is_dir())
        {
            continue;
        }
        let cause = describe(&error, Some(&path));
        if parsed.has("p") {
            return Err(Error::Exception(cause));
        }
        complaints += &format!("Error: 'mkdir' command failed, {cause}\n");
    }
    Ok(complaints)
}

pub fn rm(args: Vec<String>, directory: &str, dialect: Dialect) -> Result<String, Error> {
    let parsed = parse("rm", args, "frR")?;
    let (force, recursive) = (parsed.has("f"), parsed.has("r") || parsed.has("R"));
    let mut complaints = String::new();
    for name in &parsed.operands {
        let path = locate(name, directory);
        if force && !path.exists() {
            continue;
        }
        let is_link = path.is_symlink();
        let is_folder = path.is_dir() && !(is_link && dialect.rm_unlinks_links);
        // lit says so, and removes it all the same.
        if is_folder && !recursive {
            complaints += &format!("Error: {} is a directory\n", text::from_os(&path));
        }
        if let Err(error) = remove(&path, is_folder, is_link, force) {
            complaints += &format!(
                "Error: 'rm' command failed, {}",
                describe(&error, Some(&path))
            );
        }
    }
    Ok(complaints)
}

fn remove(path: &Path, is_folder: bool, is_link: bool, force: bool) -> io::Result<()> {
    match (is_folder, is_link) {
        _ if cfg!(windows) && (force || path.is_dir()) => crate::scratch::remove(path),
        (true, false) => fs::remove_dir_all(path),
        (true, true) if !force => Err(io::Error::other("Cannot call rmtree on a symbolic link")),
        // Rust disregards Windows's read-only attribute, and Python does not.
        _ if cfg!(windows) && path.symlink_metadata()?.permissions().readonly() => {
            Err(ErrorKind::PermissionDenied.into())
        }
        _ => fs::remove_file(path),
    }
}
