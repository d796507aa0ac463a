//! Systems without namespaces.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use floodlit_proto::grpc::fleet::Identity;

use super::entry::{Entry, Found};

fn unsupported<T>() -> io::Result<T> {
    let text = "a worker needs Linux's namespaces, to show tests their files";
    Err(io::Error::new(io::ErrorKind::Unsupported, text))
}

pub fn enter(_root: &Path, _identity: Identity) -> io::Result<()> {
    unsupported()
}

pub(super) fn enter_nested(_root: &Path, _identity: Identity) -> io::Result<()> {
    unsupported()
}

pub(super) fn detach() {}

pub(super) fn enter_container(_identity: Identity) -> io::Result<()> {
    unsupported()
}

pub(crate) fn hide_memory() -> io::Result<()> {
    unsupported()
}

pub(super) fn may_write(_folder: &Path) -> bool {
    false
}

pub(super) fn open_own_file(_path: &Path) -> io::Result<File> {
    unsupported()
}

pub(crate) fn remove_tree(folder: &Path) -> io::Result<()> {
    fs::remove_dir_all(folder)
}

pub(super) fn free_bytes(_folder: &Path) -> io::Result<u64> {
    unsupported()
}

pub(super) fn set_mode(_file: &File, _mode: u32) -> io::Result<()> {
    unsupported()
}

pub(super) enum Folder {}

impl Folder {
    pub fn open(_path: &Path) -> io::Result<Folder> {
        unsupported()
    }

    pub fn descend(&self, _name: &str) -> io::Result<Folder> {
        match *self {}
    }

    pub fn look(&self, _name: &str) -> io::Result<Found> {
        match *self {}
    }

    pub fn put(&self, _name: &str, _found: &Found, _entry: &Entry) -> io::Result<()> {
        match *self {}
    }
}
