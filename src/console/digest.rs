//! Whether the failures are explained after a run, and with which commands.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use floodlit_client::Selection;
use floodlit_report::console::write_digest;
use floodlit_report::{NotedRun, PageOptions};

use crate::flags::Flags;
use crate::reports::reproduce;

pub struct Digest {
    options: PageOptions,
    /// The current folder, from which every path is given.
    folder: PathBuf,
}

impl Digest {
    pub fn if_wanted(flags: &Flags, selection: &Selection) -> Option<Digest> {
        let by_default = || io::stdout().is_terminal() && !flags.output.console.terse_summary;
        if !flags.output.digest.unwrap_or_else(by_default) {
            return None;
        }
        let folder = std::env::current_dir().unwrap_or_default();
        let options = PageOptions {
            run_command: reproduce::command(&flags.load_options(), &folder),
            suite_folders: reproduce::suite_folders(selection, &folder),
            ..PageOptions::default()
        };
        Some(Digest { options, folder })
    }

    pub fn write(&self, out: &mut dyn Write, run: NotedRun) -> io::Result<()> {
        write_digest(out, run, &self.options, &self.folder)
    }
}
