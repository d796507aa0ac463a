//! Turns test results into text. Nothing here runs a test, or reaches git or the network.
//!
//! A [`TestRecord`] is one test's result, and a [`Run`] is all of them. [`console::Display`] takes
//! records as they arrive. Every `write_*` function takes a finished run; give it a buffered writer.

pub mod console;
mod html;
mod json;
mod junit;
mod markdown;
mod model;
mod page;

pub use html::write_html;
pub use json::{write_json, write_resultdb, write_time_trace};
pub use junit::write_junit;
pub use markdown::write_markdown;
pub use model::{Code, Counts, Details, Metric, MicroResult, Run, Suite, TestRecord, Verdict};
pub use page::PageOptions;
