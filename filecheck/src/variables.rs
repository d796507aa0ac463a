//! Variables: their names, resolved to slots while parsing, and their values while matching.

use std::collections::HashMap;

use num_bigint::BigInt;

use crate::diagnostic::{Parsed, fail};
use crate::numeric::Format;
use crate::text::{is_identifier_byte, show};

#[derive(Clone, Copy, PartialEq)]
pub struct Slot {
    index: usize,
    /// Its name starts with `$`, so `--enable-var-scope` leaves it alone.
    is_global: bool,
}

/// `@LINE`.
pub const LINE: Slot = Slot {
    index: 0,
    is_global: false,
};

/// Removes a name, with its `$` or `@`, from the front of `text`.
pub fn take_name<'a>(text: &mut &'a [u8]) -> Parsed<'a, &'a [u8]> {
    let sigil = match *text {
        [] => return fail(text, "empty variable name"),
        [b'$'] => return fail(&text[1..], "empty global variable name"),
        [b'@'] => return fail(&text[1..], "empty pseudo variable name"),
        [b'$' | b'@', ..] => 1,
        _ => 0,
    };
    let word = (text[sigil..].iter()).take_while(|&&byte| is_identifier_byte(byte));
    let length = word.count();
    if length == 0 || text[sigil].is_ascii_digit() {
        return fail(text, "invalid variable name");
    }
    let (name, rest) = text.split_at(sigil + length);
    *text = rest;
    Ok(name)
}

/// What the first mention of a numeric variable fixed.
#[derive(Clone, Copy)]
pub struct Declaration {
    pub format: Format,
    /// Of that mention, if it was a definition in the check file.
    pub line: Option<usize>,
}

struct Entry {
    slot: Slot,
    is_string: bool,
    number: Option<Declaration>,
}

#[derive(Default)]
pub struct Names<'a> {
    entries: HashMap<&'a [u8], Entry>,
}

impl<'a> Names<'a> {
    fn entry(&mut self, name: &'a [u8]) -> &mut Entry {
        let index = self.entries.len() + 1;
        let is_global = name.starts_with(b"$");
        self.entries.entry(name).or_insert_with(|| Entry {
            slot: match name {
                b"@LINE" => LINE,
                _ => Slot { index, is_global },
            },
            is_string: false,
            number: None,
        })
    }

    pub fn slot(&mut self, name: &'a [u8]) -> Slot {
        self.entry(name).slot
    }

    pub fn is_string(&self, name: &[u8]) -> bool {
        self.entries.get(name).is_some_and(|entry| entry.is_string)
    }

    pub fn declare_string(&mut self, name: &'a [u8]) -> Parsed<'a, Slot> {
        let entry = self.entry(name);
        if entry.number.is_some() {
            let message = format!("numeric variable with name '{}' already exists", show(name));
            return fail(name, message);
        }
        entry.is_string = true;
        Ok(entry.slot)
    }

    /// An earlier declaration stands, and is the one returned.
    pub fn declare_number(
        &mut self,
        name: &'a [u8],
        format: Format,
        line: Option<usize>,
    ) -> (Slot, Declaration) {
        let entry = self.entry(name);
        let declaration = entry.number.get_or_insert(Declaration { format, line });
        (entry.slot, *declaration)
    }
}

#[derive(Default)]
pub struct Values<'a> {
    strings: Table<&'a [u8]>,
    numbers: Table<BigInt>,
}

impl<'a> Values<'a> {
    pub fn string(&self, slot: Slot) -> Option<&'a [u8]> {
        self.strings.get(slot).copied()
    }

    pub fn number(&self, slot: Slot) -> Option<&BigInt> {
        self.numbers.get(slot)
    }

    pub fn set_string(&mut self, slot: Slot, value: &'a [u8]) {
        self.strings.set(slot, value);
    }

    pub fn set_number(&mut self, slot: Slot, value: BigInt) {
        self.numbers.set(slot, value);
    }

    pub fn forget_local_strings(&mut self) {
        self.strings.forget_locals();
    }

    pub fn forget_local_numbers(&mut self) {
        self.numbers.forget_locals();
    }
}

#[derive(Default)]
struct Table<T> {
    values: Vec<Option<T>>,
    /// Listed so that leaving a scope costs only what the scope defined.
    locals: Vec<usize>,
}

impl<T> Table<T> {
    fn get(&self, slot: Slot) -> Option<&T> {
        self.values.get(slot.index)?.as_ref()
    }

    fn set(&mut self, slot: Slot, value: T) {
        if slot.index >= self.values.len() {
            self.values.resize_with(slot.index + 1, || None);
        }
        if self.values[slot.index].replace(value).is_none() && !slot.is_global {
            self.locals.push(slot.index);
        }
    }

    fn forget_locals(&mut self) {
        for index in self.locals.drain(..) {
            self.values[index] = None;
        }
    }
}
