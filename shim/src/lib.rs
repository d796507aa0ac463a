//! The library that is preloaded for warm start, and the messages that it understands.
//!
//! A tool that is started with [`LIBRARY`] preloaded stops just before `main` and becomes a
//! *parent*. It sends one [`Greeting`] on its control socket. Then, for each [`ForkRequest`], it forks a
//! child that calls the real `main`, and tells of it in [`ChildEvent`]s. The library is C, so that no
//! second runtime enters the tool; `c/shim.h` holds the same constants.
//!
//! In a [`TRIAL`] the tool ends at `main`, and tells an observer of each [`TrialStep`] on the way.

mod compat;

#[allow(deprecated)]
pub use compat::{Reply, Request};

/// A shared object. Empty on platforms without warm start.
pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));

/// Holds the number of the control socket.
pub const CONTROL_VARIABLE: &str = "FLOODLIT_WARM_SOCKET";

/// The value of [`CONTROL_VARIABLE`] that asks for a trial. In one, the tool exits if it reads its
/// argument, a per-test variable or the clock before `main`.
pub const TRIAL: &str = "trial";

/// A parent's argument, folder and per-test variables hold this text. A constructor that keeps any
/// of them is found by it.
pub const DECOY: &str = "floodlit-warm-decoy";

/// Tells our own system calls from a test's. It is a spare argument, or the descriptor of a folder.
pub const OWN_CALL: i32 = -0x464c_4954;

/// The size of the largest message, either way.
pub const LARGEST_MESSAGE: usize = 64 * 1024;

/// It is announced as the mode of a `faccessat` whose folder is [`OWN_CALL`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrialStep {
    /// The calls until the next step are the shim's own.
    ShimBegins = 1,
    ShimEnds,
    ReachedMain,
}

impl TrialStep {
    pub fn from_number(number: i32) -> Option<TrialStep> {
        let steps = [
            TrialStep::ShimBegins,
            TrialStep::ShimEnds,
            TrialStep::ReachedMain,
        ];
        steps.into_iter().find(|step| *step as i32 == number)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Greeting<'a> {
    Ready {
        /// The loader would also have looked for libraries in the working folder.
        searches_working_folder: bool,
        libraries: Vec<&'a [u8]>,
    },
    Refused(&'a [u8]),
}

impl Greeting<'_> {
    pub fn parse(message: &[u8]) -> Option<Greeting<'_>> {
        match message.split_first()? {
            (b'N', reason) => Some(Greeting::Refused(reason)),
            (kind @ (b'Y' | b'.'), names) => Some(Greeting::Ready {
                searches_working_folder: *kind == b'.',
                libraries: names.split(|b| *b == 0).filter(|n| !n.is_empty()).collect(),
            }),
            _ => None,
        }
    }
}

/// Sent with four descriptors: the child's standard three, and a socket for the replies.
pub struct ForkRequest<'a> {
    /// The process group that the child joins. With 0 it makes one.
    pub group: i32,
    /// The parent is used enough to pay for a copy of its own code on huge pages.
    pub copy_code: bool,
    pub folder: &'a [u8],
    pub arguments: &'a [&'a [u8]],
    /// `NAME=VALUE`, for names that the parent was started with.
    pub variables: &'a [&'a [u8]],
}

impl ForkRequest<'_> {
    /// `None` if it is too large.
    pub fn encode(&self) -> Option<Vec<u8>> {
        self.encode_with(&[])
    }

    /// With `flags`, a fifth descriptor is sent, which the child shares in each of those places.
    pub fn encode_with(&self, flags: &[Remapping]) -> Option<Vec<u8>> {
        let header = [
            self.group.cast_unsigned(),
            u32::from(self.copy_code) | (flags.len() as u32) << 1,
            self.arguments.len() as u32,
            self.variables.len() as u32,
        ];
        let mut message = header.map(u32::to_ne_bytes).concat();
        for string in [&[self.folder], self.arguments, self.variables].concat() {
            message.extend(string);
            message.push(0);
        }
        message.extend(flags.iter().flat_map(Remapping::encode));
        (message.len() <= LARGEST_MESSAGE).then_some(message)
    }
}

/// Sent with one descriptor: a copy of a file that the parent has mapped, to take its place here.
pub struct Remapping {
    pub address: u64,
    pub length: u64,
    pub offset: u64,
    pub is_code: bool,
}

impl Remapping {
    pub fn encode(&self) -> Vec<u8> {
        let fields = [self.address, self.length, self.offset, self.is_code.into()];
        fields.map(u64::to_ne_bytes).concat()
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum ChildEvent {
    Started {
        pid: i32,
    },
    /// With the status as `waitpid` gives it.
    Ended {
        status: i32,
    },
    /// The child never reached `main`.
    Failed {
        errno: i32,
    },
}

impl ChildEvent {
    pub fn parse([a, b, c, d, value @ ..]: [u8; 8]) -> ChildEvent {
        let value = i32::from_ne_bytes(value);
        match i32::from_ne_bytes([a, b, c, d]) {
            0 => ChildEvent::Started { pid: value },
            1 => ChildEvent::Ended { status: value },
            _ => ChildEvent::Failed { errno: value },
        }
    }
}
