//! One thing that an attempt depended on.

use std::sync::Arc;

use floodlit_proto::{Input, InputSet, Kind, Sha256};

/// What was at an absolute path. No folder above the path is a link: each link that was followed
/// is a fact of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fact {
    pub path: String,
    pub state: State,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum State {
    Absent,
    /// A file that was looked at, and not read.
    File {
        mode: u32,
        size: u64,
    },
    /// A file that was read.
    Content {
        mode: u32,
        size: u64,
        hash: Sha256,
    },
    /// A large file that was read before its hash was known. Any write changes its stamp.
    Stamped {
        mode: u32,
        size: u64,
        stamp: Sha256,
    },
    /// A folder that was looked at, and not listed.
    Folder {
        mode: u32,
    },
    /// A folder that was listed. The hash covers its entries' names and types.
    Listing {
        mode: u32,
        hash: Sha256,
    },
    Link {
        target: String,
    },
    /// A file that was modified later than another, or else at the same time. Each of the two has
    /// a fact of its own beside this one.
    Modified {
        is_later: bool,
        than: String,
    },
    /// A file with this content was only run, and these of its functions were entered. It says
    /// nothing alone: it lets the file's `Content` fact be judged by function.
    Entered {
        hash: Sha256,
        functions: Arc<[u8]>,
    },
    /// A device, socket or pipe, with the type bits in its mode. For a path that may not be
    /// looked at, the mode is 0.
    Special {
        mode: u32,
    },
    /// A kind of fact that only a later release knows, or a malformed one. It never holds.
    Unknown,
}

/// How much of a path matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// Its type, mode and size.
    Look,
    /// Also a file's content, or a folder's names.
    Read,
}

impl Depth {
    /// The depth that `input` was described to.
    pub fn of(input: &Input) -> Depth {
        State::from(input).depth()
    }
}

impl State {
    pub fn depth(&self) -> Depth {
        match self {
            State::Content { .. } | State::Stamped { .. } | State::Listing { .. } => Depth::Read,
            _ => Depth::Look,
        }
    }

    /// What a look would have shown, without a file's content or a folder's names.
    pub fn outline(&self) -> State {
        match *self {
            State::Content { mode, size, .. } | State::Stamped { mode, size, .. } => {
                State::File { mode, size }
            }
            State::Listing { mode, .. } => State::Folder { mode },
            _ => self.clone(),
        }
    }

    /// Whether both can be true of one path at one time.
    pub fn agrees_with(&self, other: &State) -> bool {
        *self != State::Unknown
            && (self.is_addition()
                || other.is_addition()
                || self == other
                || *self == other.outline()
                || self.outline() == *other)
    }

    /// Whether a path has this beside the state that says what is there.
    pub fn is_addition(&self) -> bool {
        matches!(self, State::Modified { .. } | State::Entered { .. })
    }

    pub fn is_file(&self) -> bool {
        matches!(self.outline(), State::File { .. })
    }

    pub fn is_read_file(&self) -> bool {
        matches!(self, State::Content { .. } | State::Stamped { .. })
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, State::Folder { .. } | State::Listing { .. })
    }

    /// The permission bits of what has any, and otherwise 0.
    pub fn mode(&self) -> u32 {
        match self.outline() {
            State::File { mode, .. } | State::Folder { mode } | State::Special { mode } => mode,
            _ => 0,
        }
    }
}

impl Fact {
    pub fn from_set(set: InputSet) -> Vec<Fact> {
        set.inputs.into_iter().map(Fact::from).collect()
    }

    pub fn to_set(facts: &[Fact]) -> InputSet {
        let inputs = facts.iter().cloned().map(Input::from).collect();
        InputSet { inputs }
    }
}

impl From<&Input> for State {
    fn from(input: &Input) -> State {
        let (mode, size) = (input.mode, input.size);
        // `Input::kind` would take a kind from a later release for an absent path.
        match (Kind::try_from(input.kind), input.sha256[..].try_into()) {
            (Ok(Kind::File), Ok(hash)) => State::Content { mode, size, hash },
            (Ok(Kind::Stamped), Ok(stamp)) => State::Stamped { mode, size, stamp },
            (Ok(Kind::Folder), Ok(hash)) => State::Listing { mode, hash },
            (Ok(Kind::Entered), Ok(hash)) => State::Entered {
                hash,
                functions: input.functions[..].into(),
            },
            _ if !input.sha256.is_empty() => State::Unknown,
            (Ok(Kind::File), _) => State::File { mode, size },
            (Ok(Kind::Folder), _) => State::Folder { mode },
            (Ok(Kind::Absent), _) => State::Absent,
            (Ok(Kind::Other), _) => State::Special { mode },
            (Ok(Kind::Link), _) => State::Link {
                target: input.target.clone(),
            },
            (Ok(kind @ (Kind::ModifiedLater | Kind::ModifiedTogether)), _) => State::Modified {
                is_later: kind == Kind::ModifiedLater,
                than: input.target.clone(),
            },
            (Ok(Kind::Entered | Kind::Stamped) | Err(_), _) => State::Unknown,
        }
    }
}

impl From<Input> for Fact {
    fn from(input: Input) -> Fact {
        let (state, path) = (State::from(&input), input.path);
        Fact { path, state }
    }
}

impl From<Fact> for Input {
    fn from(Fact { path, state }: Fact) -> Input {
        let mut input = Input::default();
        (input.path, input.mode) = (path, state.mode());
        if let State::Content { hash, .. }
        | State::Stamped { stamp: hash, .. }
        | State::Listing { hash, .. }
        | State::Entered { hash, .. } = state
        {
            input.sha256 = hash.to_vec();
        }
        input.kind = match state {
            State::Absent => Kind::Absent.into(),
            State::File { size, .. } | State::Content { size, .. } => {
                input.size = size;
                Kind::File.into()
            }
            State::Stamped { size, .. } => {
                input.size = size;
                Kind::Stamped.into()
            }
            State::Folder { .. } | State::Listing { .. } => Kind::Folder.into(),
            State::Link { target } => {
                input.target = target;
                Kind::Link.into()
            }
            State::Modified { is_later, than } => {
                input.target = than;
                match is_later {
                    true => Kind::ModifiedLater.into(),
                    false => Kind::ModifiedTogether.into(),
                }
            }
            State::Entered { functions, .. } => {
                input.functions = functions.to_vec();
                Kind::Entered.into()
            }
            State::Special { .. } => Kind::Other.into(),
            // No release gives this number a meaning.
            State::Unknown => i32::MAX,
        };
        input
    }
}
