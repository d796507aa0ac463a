//! Which reports are written.

use std::path::PathBuf;

use crate::reports::PageFlags;

#[derive(clap::Args, Default)]
pub struct ReportFlags {
    /// Write the results as lit's JSON. For any report, `-` is standard output
    #[arg(short = 'o', long = "output", value_name = "PATH")]
    pub json: Option<PathBuf>,
    /// Write the results as JUnit XML
    #[arg(long, value_name = "PATH")]
    pub xunit_xml_output: Option<PathBuf>,
    /// Write the results for LUCI's ResultDB
    #[arg(long, value_name = "PATH")]
    pub resultdb_output: Option<PathBuf>,
    /// Write the tests' times as a Chrome trace
    #[arg(long, value_name = "PATH")]
    pub time_trace_output: Option<PathBuf>,
    #[command(flatten)]
    pub pages: PageFlags,
    /// Leave all tests but those with a failed attempt out of lit's reports
    #[arg(long)]
    pub report_failures_only: bool,
    /// Put random letters into each report's name, so that none is overwritten
    #[arg(long)]
    pub use_unique_output_file_name: bool,
}
