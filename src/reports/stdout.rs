//! Standard output as a report's file.

use std::io::{self, Write};
use std::path::Path;

pub fn is_stdout(file: &Path) -> bool {
    file.as_os_str() == "-"
}

/// The real standard output. What anything else prints there goes to standard error from now on,
/// so that the report can be piped.
#[cfg(unix)]
pub fn reserve() -> io::Result<Box<dyn Write>> {
    use std::fs::File;
    use std::os::fd::AsFd;
    use std::sync::OnceLock;

    static RESERVED: OnceLock<File> = OnceLock::new();
    if let Some(file) = RESERVED.get() {
        return Ok(Box::new(file));
    }
    let file = io::stdout().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    Ok(Box::new(RESERVED.get_or_init(|| file.into())))
}

/// Here the report follows the console's text.
#[cfg(not(unix))]
pub fn reserve() -> io::Result<Box<dyn Write>> {
    Ok(Box::new(io::stdout()))
}
