//! lit's `.lit_test_times.txt`, which orders the next run.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};

use floodlit_proto::text;

use crate::Suite;

const FILE_NAME: &str = ".lit_test_times.txt";

/// Each test's line and seconds. As in lit, a test keeps its line, and new ones go to the end.
#[derive(Clone, Debug, Default)]
pub struct Times(HashMap<String, (usize, f64)>);

impl Times {
    /// From the suite's exec root, or else its source root. Damaged lines are left out.
    pub fn read(suite: &Suite) -> Times {
        let bytes = fs::read(suite.exec_root.join(FILE_NAME))
            .or_else(|_| fs::read(suite.source_root.join(FILE_NAME)))
            .unwrap_or_default();
        let entry = |line: &str| {
            let (seconds, path) = line.trim_start().split_once([' ', '\t'])?;
            let seconds = seconds
                .parse()
                .ok()
                .filter(|seconds: &f64| seconds.is_finite())?;
            let path = path.trim_start();
            (!path.is_empty()).then(|| (path.to_owned(), seconds))
        };
        let mut times = Times::default();
        for (path, seconds) in text::from_bytes(&bytes).lines().filter_map(entry) {
            times.insert(path, seconds);
        }
        times
    }

    /// Seconds, negative if the test failed.
    pub fn get(&self, path: &str) -> Option<f64> {
        self.0.get(path).map(|&(_, seconds)| seconds)
    }

    fn insert(&mut self, path: String, seconds: f64) {
        let end = self.0.len();
        self.0.entry(path).or_insert((end, seconds)).1 = seconds;
    }

    pub fn set(&mut self, path: &str, seconds: f64, failed: bool) {
        self.insert(
            path.to_owned(),
            if failed {
                (-seconds).min(-1e-6)
            } else {
                seconds
            },
        );
    }

    /// Replaces the file in one step, so that no reader sees half of it.
    pub fn write(&self, suite: &Suite) -> io::Result<()> {
        let mut lines = Vec::new();
        let mut entries = Vec::from_iter(&self.0);
        entries.sort_unstable_by_key(|(_, (line, _))| *line);
        for (path, (_, seconds)) in entries {
            // lit must be able to read the file too.
            if path.trim().is_empty() || path.contains(['\n', '\r']) || text::display(path) != *path
            {
                continue;
            }
            let number = format!("{seconds:.6e}");
            if let Some((mantissa, exponent)) = number.split_once('e') {
                let exponent: i32 = exponent.parse().unwrap_or_default();
                writeln!(lines, "{mantissa}e{exponent:+03} {path}")?;
            }
        }
        // Opened by hand to get an ordinary file's permissions.
        let mut file = tempfile::Builder::new()
            .prefix(FILE_NAME)
            .make_in(&suite.exec_root, |path| fs::File::create_new(path))?;
        file.write_all(&lines)?;
        file.persist(suite.exec_root.join(FILE_NAME))?;
        Ok(())
    }
}
