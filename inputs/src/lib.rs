//! What a test depended on, and whether that still holds.
//!
//! A [`Fact`] is one thing that an attempt depended on: a path, and the [`State`] in which it found
//! that path. [`Evidence`] is all the facts of one attempt, with the [`Reason`] if they are not
//! enough. The [`Validator`] is the only code that says whether evidence holds. It does no I/O of
//! its own, and asks a [`FileSystem`] what is there now. Where only programs have been
//! [`Rebuilt`], it can ask a [`BuildComparer`] whether the functions that were entered are the same.
//!
//! Protobuf's `Input` and `Observation` are the stored and the sent form. `From` converts both ways.

mod evidence;
mod fact;
mod reason;
mod validator;

pub use evidence::Evidence;
pub use fact::{Depth, Fact, State};
pub use reason::Reason;
pub use validator::{BuildComparer, FileSystem, Rebuilt, Refusal, Standing, Validator};
