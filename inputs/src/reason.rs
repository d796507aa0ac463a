//! Why an attempt's facts cannot stand for all that it depended on.

/// It displays as the end of "the test cannot be cached: …". Each `String` is a path, unless the
/// variant says otherwise.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    #[error("it used the network")]
    Network,
    #[error("it left a process behind")]
    LeftProcess,
    #[error("it wrote {0}, outside its scratch files")]
    WroteOutside(String),
    #[error("it was root without root's privileges, and may have needed them")]
    Unprivileged,
    #[error("it asked who its user is, and only one of the client and the worker is root")]
    AnotherUser,
    #[error("it reports a measurement")]
    Measured,
    /// Where inputs are worked out from the commands, and not observed.
    #[error("an input changed while it ran")]
    DeclaredInputChanged,
    #[error("its inputs cannot be worked out: {cause}")]
    NotDeclarable { cause: String },

    #[error("{0} changed while it ran")]
    Changed(String),
    /// A warm tool or the built-in checker had seen it before the change.
    #[error("{0} changed during the run")]
    ChangedDuringRun(String),
    #[error("{path}: {cause}")]
    Unreadable { path: String, cause: String },
    /// A file of the kernel's, in `/dev`, `/proc` or `/sys`. On Windows, a device or a network path.
    #[error("it used {0}")]
    VirtualFile(String),
    #[error("it used {0}, which is not a file")]
    SpecialFile(String),
    /// The name of something that reaches files in a way that cannot be followed.
    #[error("it used {0}")]
    Facility(&'static str),
    #[error("it ran {0}, which is not for this machine")]
    ForeignProgram(String),
    #[error("it found {0}, which another run had left")]
    OldScratchFile(String),
    #[error("it touched more than {0} paths")]
    TooManyPaths(usize),
    #[error("it opened a file under another root")]
    OtherRoot,
    #[error("it named a path from a folder that was removed")]
    RemovedFolder,
    #[error("a process could not be traced to its test")]
    UntracedProcess,
    #[error("a process could not be inspected: {cause}")]
    UninspectedProcess { cause: String },
    /// What a warm tool or the built-in checker did once, on behalf of many tests.
    #[error("{0}")]
    OfSharedWork(Box<Reason>),
    #[error("not all that it read could be recorded")]
    NotRecorded,

    /// A reason that came over the wire or out of a store, where only its wording is kept.
    #[error("{wording}")]
    Reported { wording: String, incomplete: bool },
}

impl Reason {
    /// Whether the facts may lack something that the attempt read. Otherwise they are all known,
    /// and the attempt reached beyond them.
    pub fn leaves_facts_incomplete(&self) -> bool {
        use Reason::*;
        match self {
            Network | Unprivileged | AnotherUser | Measured | LeftProcess | WroteOutside(_) => {
                false
            }
            DeclaredInputChanged | NotDeclarable { .. } => false,
            Reported { incomplete, .. } => *incomplete,
            _ => true,
        }
    }
}
