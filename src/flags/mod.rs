//! lit's flags and floodlit's own, shared by the commands that take tests.

mod output;
mod remote;
mod reports;
mod selection;
mod suite;
mod values;
pub mod words;

use std::ffi::OsString;
use std::path::PathBuf;

use floodlit_client::{StoreOptions, default_cache_folder};

use crate::Failure;
use crate::finding::Found;
use crate::stale_tools::StaleTools;
pub use output::{Diagnostics, OutputFlags};
pub use remote::{CredentialFlags, Isolation, RemoteFlags, property, trust_configured_authority};
pub use reports::ReportFlags;
pub use selection::{SelectionFlags, Shard};
pub use suite::{ConfigFlags, SuiteFlags};
pub use values::named;

#[derive(clap::Args)]
pub struct Flags {
    /// A test, a folder of tests, or a name such as 'LLVM :: MC/a.s' [default: `run.paths` in
    /// floodlit.toml]
    #[arg(value_name = "TEST_PATH")]
    pub paths: Vec<OsString>,

    /// Empty until `selecting::discover` has run, which also turns the names in `paths` into paths.
    #[arg(skip)]
    pub found: Found,

    #[arg(skip)]
    pub stale_tools: StaleTools,

    #[command(flatten, next_help_heading = "Suites")]
    pub suite: SuiteFlags,

    #[command(flatten, next_help_heading = "Selection")]
    pub selection: SelectionFlags,

    #[command(flatten, next_help_heading = "Execution")]
    pub execution: ExecutionFlags,

    #[command(flatten, next_help_heading = "Shortcuts")]
    pub shortcuts: ShortcutFlags,

    #[command(flatten, next_help_heading = "Other machines")]
    pub remote: RemoteFlags,

    #[command(flatten, next_help_heading = "Console")]
    pub output: OutputFlags,

    #[command(flatten, next_help_heading = "Reports")]
    pub reports: ReportFlags,
}

impl Flags {
    /// Says it on stderr, unless the user asked for fewer messages.
    pub fn note(&self, message: impl std::fmt::Display) {
        if self.output.diagnostics >= Diagnostics::Note {
            crate::failure::say("note", message);
        }
    }
}

#[derive(clap::Args)]
pub struct ExecutionFlags {
    /// Tests to run at once [default: the usable cores]
    #[arg(short = 'j', long, visible_alias = "threads", value_name = "N")]
    #[arg(env = "LIT_MAX_WORKERS", value_parser = values::positive)]
    workers: Option<usize>,

    /// Stop after N failures
    #[arg(long, value_name = "N", value_parser = values::positive)]
    pub max_failures: Option<usize>,

    /// Stop after N seconds
    #[arg(long, value_name = "N", value_parser = values::positive)]
    pub max_time: Option<usize>,

    /// Exit with 0 even if tests fail
    #[arg(long)]
    pub ignore_fail: bool,

    /// Which failures fail the run. With no baseline, all are new
    #[arg(long, value_name = "WHICH", default_value = "any")]
    pub fail_on: FailOn,

    /// Leave .lit_test_times.txt as it is
    #[arg(long, conflicts_with = "time_tests")]
    pub skip_test_time_recording: bool,
}

impl ExecutionFlags {
    pub fn workers(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.workers.unwrap_or_else(cores)
    }
}

#[derive(clap::Args)]
pub struct ShortcutFlags {
    /// Take no shortcut, and use no cached result
    #[arg(long)]
    pub plain: bool,

    /// Also let a pass stand if only programs have changed, in no code that the test entered
    #[arg(long)]
    pub affected: bool,

    /// Do not record which functions the tests enter
    #[arg(long)]
    pub no_recording: bool,

    /// Neither use nor store cached results
    #[arg(long)]
    pub no_cache: bool,

    #[command(flatten)]
    pub cache_folder: CacheFolderFlag,

    /// Run this share of the passes again plainly, and fail any that disagrees
    #[arg(long, value_name = "PERCENT", value_parser = values::percent)]
    pub audit: Option<f64>,
}

impl ShortcutFlags {
    pub fn store_options(&self) -> StoreOptions {
        StoreOptions {
            folder: self.cache_folder.path().ok(),
            results: !self.plain && !self.no_cache,
        }
    }
}

#[derive(clap::Args)]
pub struct CacheFolderFlag {
    /// Where results and history are kept [default: floodlit in the user's cache folder]
    #[arg(long, value_name = "DIR", env = "FLOODLIT_CACHE_DIR")]
    cache_dir: Option<OsString>,
}

impl CacheFolderFlag {
    pub fn path(&self) -> Result<PathBuf, Failure> {
        let folder = named(self.cache_dir.clone()).or_else(default_cache_folder);
        folder.ok_or_else(|| Failure::usage("this user has no cache folder: pass --cache-dir"))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum FailOn {
    Any,
    New,
}
