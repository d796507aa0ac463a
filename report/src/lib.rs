//! Turns test results into text. Nothing here runs a test, or reaches git or the network.
//!
//! A [`TestRecord`] is one test's result, and a [`Run`] is all of them, from a live run or from
//! the files merged in [`JunitResults`]. [`console::Display`] takes records as they arrive. The
//! `write_*` functions take a finished run, and should be given a buffered writer.
//!
//! - lit's own formats: [`console`], [`write_junit`], [`write_json`], [`write_resultdb`] and
//!   [`write_time_trace`].
//! - For reviewers: [`write_markdown`], [`write_html`] and [`write_annotations`]. They read a
//!   [`Diagnosis`] out of each failure's log and group failures by cause. [`PageOptions`] adds
//!   what a log cannot say: the base branch's failures, and the reader's [`Checkout`].
//! - [`console::write_digest`] gives the same explanations to a reader at a terminal.
//! - A [`NotedRun`] writes the same reports with [`Note`]s on the whole run, and with a [`Review`],
//!   which says whose each failure is.
//! - [`write_change_summary`] describes a [`ChangeSummary`], and needs no run.

mod annotations;
mod attempts;
pub mod console;
mod digest;
mod functions;
mod html;
mod json;
mod junit;
mod markdown;
mod model;
mod page;
mod review;
mod text;

pub use annotations::write_annotations;
pub use digest::{Checkout, Diagnosis, Mismatch, RunLine, failure_signature};
pub use functions::{Note, NotedRun};
pub use html::write_html;
pub use json::{write_json, write_resultdb, write_time_trace};
pub use junit::{JunitError, JunitProblem, JunitResults, write_junit};
pub use markdown::{ChangeSummary, ChangedFile, FileStatus, write_change_summary, write_markdown};
pub use model::{Code, Counts, Details, Metric, MicroResult, Run, Suite, TestRecord, Verdict};
pub use page::{COMMENT_SIZE_LIMIT, PageOptions, STEP_SUMMARY_SIZE_LIMIT};
pub use review::{OtherAttempt, Review, Standing, short_commit};
pub use text::counted;
