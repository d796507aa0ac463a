//! The file into which a job's program writes its results.

use std::{fs, io};

use floodlit_proto::{Job, text};

/// A file that was there before must not pass for the attempt's own.
pub fn clear(job: &Job) -> io::Result<()> {
    let path = text::to_path(&job.results_file);
    match !job.results_file.is_empty() && path.exists() {
        true => fs::remove_file(path),
        false => Ok(()),
    }
}

/// Reads and removes it. One that cannot be read stays, for the client to report.
pub fn take(job: &Job) -> Option<Vec<u8>> {
    let path = (!job.results_file.is_empty()).then(|| text::to_path(&job.results_file))?;
    let content = fs::read(&path).ok()?;
    // A file that stays does no harm, since its name is this run's.
    let _ = fs::remove_file(path);
    Some(content)
}
