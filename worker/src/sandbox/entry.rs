//! What the platforms' folders find and put at one name.

use std::path::Path;

/// What is at a name.
#[derive(Debug, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) enum Found {
    Absent,
    /// The stamp differs once the file has been written to.
    File {
        mode: u32,
        size: u64,
        stamp: [u64; 3],
    },
    Folder {
        mode: u32,
    },
    Link {
        target: String,
    },
    Other,
}

/// What is to be at a name.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) enum Entry<'a> {
    Absent,
    File { staged: &'a Path },
    Folder { mode: u32 },
    Link { target: &'a str },
}
