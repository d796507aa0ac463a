//! What an attempt left outside its scratch files, where the next attempt would trip over it.

use std::fs;

use floodlit_proto::text;

/// Removes what the attempt made, given in sorted order. A folder into which another test has put
/// something stays.
pub fn remove(made: &[String]) {
    for path in made.iter().rev().map(|path| text::to_path(path)) {
        fs::remove_file(&path)
            .or_else(|_| fs::remove_dir(&path))
            .ok();
    }
}
