//! Reports.

mod model;

pub use model::{Code, Details, Metric, MicroResult, Run, Suite, TestRecord};
