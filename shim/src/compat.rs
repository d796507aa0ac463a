//! What earlier releases exported, kept so that programs written against them still work.

// A type alias would not let a program import the variants, and a re-export cannot be deprecated.
/// Deprecated: use `ChildEvent`.
pub use crate::ChildEvent as Reply;

#[deprecated(note = "use `ForkRequest`")]
pub struct Request<'a> {
    /// It is ignored, since a child is now known by its process group.
    pub ticket: u32,
    pub copy_code: bool,
    pub folder: &'a [u8],
    pub arguments: &'a [&'a [u8]],
    pub variables: &'a [&'a [u8]],
}

#[allow(deprecated)]
impl Request<'_> {
    pub fn encode(&self) -> Option<Vec<u8>> {
        let Request {
            copy_code,
            folder,
            arguments,
            variables,
            ..
        } = *self;
        let group = 0;
        crate::ForkRequest {
            group,
            copy_code,
            folder,
            arguments,
            variables,
        }
        .encode()
    }
}
