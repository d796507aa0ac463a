//! The files of an action that runs a batch of jobs on an outside engine.
//!
//! REAPI's input trees lose modes and times, and engines put them anywhere. So the action's folder
//! has the files only by their hashes, and a [`Batch`] that says where they belong. The program
//! that reads these files is a copy of the one that wrote them, so they carry no version.

use prost::Message;

use super::fleet::{Identity, Task};
use crate::InputSet;

pub const BATCH_FILE: &str = "batch";
/// Each blob is in a folder of this one, named by the first digit of its hash.
pub const BLOBS_FOLDER: &str = "blobs";
/// A length-delimited `TaskResult` for each task, under its id, as far as the action got. It is made
/// when the first task starts.
pub const RESULTS_FILE: &str = "results";

#[derive(Clone, Message)]
pub struct Batch {
    /// The words that started the action.
    #[prost(string, repeated, tag = "1")]
    pub command: Vec<String>,
    #[prost(message, optional, tag = "2")]
    pub identity: Option<Identity>,
    #[prost(message, optional, tag = "3")]
    pub inputs: Option<InputSet>,
    /// Only their ids, jobs and attempts count.
    #[prost(message, repeated, tag = "4")]
    pub tasks: Vec<Task>,
    /// No further task is started after this long, unless starting the batch was slow.
    #[prost(double, tag = "5")]
    pub seconds: f64,
}

/// What an action that failed was doing. It is its exit code.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Entering = 70,
    /// Linux lets user 0 make a namespace only with a capability, which sandboxes drop.
    EnteringAsRoot = 71,
    LayingOut = 72,
    Testing = 73,
}
