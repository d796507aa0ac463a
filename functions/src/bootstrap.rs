//! What a recording copy maps, and asks its observer for, as its process starts.

/// The system call with which a copy makes a [`Request`]. Its arguments are the marker, the address
/// of the flags, the request, and the number of the copy.
#[derive(Clone, Copy)]
pub struct RequestCall {
    pub number: u32,
    pub marker: i32,
    pub copy: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// The answer is a descriptor of the copy.
    Code = 16,
    /// The answer is a descriptor for the flags, with their offset in the upper half.
    Flags,
    /// A library could not map its flags, and goes on without a record.
    Unshared,
    /// A program could not map its code, and exits.
    Failed,
}

impl Request {
    pub fn from_number(number: u32) -> Option<Request> {
        let all = [
            Request::Code,
            Request::Flags,
            Request::Unshared,
            Request::Failed,
        ];
        all.into_iter().find(|it| *it as u32 == number)
    }
}

#[derive(Default)]
pub struct Mapping {
    pub address: i64,
    pub length: u64,
    /// In the copy.
    pub offset: u64,
}

pub struct Bootstrap {
    pub code: Mapping,
    pub stubs: Mapping,
    pub flags: Mapping,
}
