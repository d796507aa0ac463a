//! lit's `.lit_test_times.txt`, which orders the next run.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};

use floodlit_proto::text;

use crate::Suite;

const FILE_NAME: &str = ".lit_test_times.txt";

#[derive(Clone, Debug, Default)]
pub struct Times(BTreeMap<String, f64>);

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
        Times(text::from_bytes(&bytes).lines().filter_map(entry).collect())
    }

    /// Seconds, negative if the test failed.
    pub fn get(&self, path: &str) -> Option<f64> {
        self.0.get(path).copied()
    }

    pub fn set(&mut self, path: &str, seconds: f64, failed: bool) {
        self.0.insert(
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
        for (path, seconds) in &self.0 {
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
