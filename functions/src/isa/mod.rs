//! All that depends on the processor.

mod x86_64;

use std::ops::Range;

use crate::address::Address;
use crate::bootstrap::{Bootstrap, RequestCall};

pub fn of_machine(machine: u16) -> Option<&'static dyn InstructionSet> {
    (machine == object::elf::EM_X86_64).then_some(&x86_64::X86_64)
}

pub trait InstructionSet: Sync {
    /// The bytes of the jump that [`InstructionSet::redirect`] writes.
    fn jump_size(&self) -> Address;

    /// `fixed` has the addresses that a plain number in the code may stand for.
    fn scan(&self, code: &[u8], start: Address, fixed: &Range<Address>) -> Scan;

    /// The slot that one of the linker's jumps goes through.
    fn slot_of_jump(&self, code: &[u8], start: Address) -> Option<Address>;

    /// `None` for a kind that is not known.
    fn relocation(&self, kind: u32) -> Option<Relocation>;

    /// Adds a stub to `stubs`, which sets the flag, does what the first `length` bytes of `code`
    /// did, and goes back. `code` then starts with a jump to it.
    fn redirect(
        &self,
        code: &mut [u8],
        length: usize,
        places: Places,
        stubs: &mut Vec<u8>,
    ) -> Option<()>;

    /// Code for `bootstrap.stubs` that shares a library's flags, and then goes to `init`.
    fn start_library(&self, bootstrap: &Bootstrap, call: RequestCall, init: i64)
    -> Option<Vec<u8>>;

    /// Code for `bootstrap.code`, with which a new process maps the stubs, and code for
    /// `bootstrap.stubs`, with which it then maps the rest.
    fn start_program(&self, bootstrap: &Bootstrap, call: RequestCall) -> Option<[Vec<u8>; 2]>;
}

/// The addresses of what one stub connects.
#[derive(Clone, Copy)]
pub struct Places {
    pub code: i64,
    pub stub: i64,
    pub flag: i64,
}

pub enum Relocation {
    Nothing,
    /// The addend is an address in this file.
    Relative,
    /// The addend is a function, whose result is stored.
    Resolver,
    /// A symbol's address is stored.
    Symbol,
    /// What is stored is no address in this file.
    Other,
}

/// What one stretch of code refers to, and how it can be entered and left.
#[derive(Default)]
pub struct Scan {
    /// In the order of their places. A branch within the code is none.
    pub references: Vec<Reference>,
    pub arguments: Vec<Argument>,
    /// Only padding comes before the start, and after the end.
    pub start: Address,
    pub end: Address,
    pub has_invalid_instructions: bool,
    pub falls_through: bool,
    /// It has a return, or a jump to a computed place.
    pub may_return: bool,
    pub has_computed_jump: bool,
    /// It loads an entry of a table as it would a distance.
    pub loads_offsets: bool,
    /// The function or slot that its last instruction calls.
    pub last_call: Option<Address>,
    /// The bytes at its start that can be moved to a stub. Fewer than a jump's if that is all the
    /// code, and 0 if it cannot be redirected.
    pub movable: u8,
}

#[derive(Clone, Copy)]
pub struct Reference {
    /// The bytes that hold the address.
    pub at: Address,
    pub size: u8,
    pub target: Address,
    pub purpose: Purpose,
    /// The bytes may as well be a number that is no address.
    pub is_guess: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Call,
    Jump,
    /// It reads or writes this many bytes there.
    Access(u16),
    /// It may go on to anything near the address.
    Address,
    /// As `Address`, where the compiler may have added any constant part of an index.
    Index,
    /// As `Address`, where its first use is to compare with it.
    Comparison,
}

/// An instruction that gives a constant to the next call, and has room for a jump.
#[derive(Clone, Copy)]
pub struct Argument {
    pub at: Address,
    pub length: u8,
    /// The constant is this many bytes at the instruction's end.
    pub size: u8,
    /// A function, or a slot.
    pub callee: Address,
}
