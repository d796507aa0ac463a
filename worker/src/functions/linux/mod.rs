mod copies;
mod log;

pub use copies::{Copies, RecordingCopy};
pub use log::{FunctionLog, Inheritance};
