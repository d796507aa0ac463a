//! Addresses in a program, before its loader has moved it.

pub type Address = u32;

/// No address is larger, so the sum of two cannot overflow.
const LARGEST: u64 = 1 << 30;

pub fn address(number: u64) -> Option<Address> {
    (number <= LARGEST).then_some(number as Address)
}
