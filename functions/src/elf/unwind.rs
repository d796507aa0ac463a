//! Reads the tables that say how to leave each function, and which exceptions it catches.
//!
//! The Linux Standard Base describes `.eh_frame`. The tables of catches are the Itanium C++ ABI's.

use rustc_hash::FxHashMap;

use super::{Address, Image, NotUnderstood, Result, Segments, address};
use crate::hash::{Hash, without_trailing_zeros};

const OMITTED: u8 = 0xff;
const FROM_HERE: u8 = 0x10;
const INDIRECT: u8 = 0x80;
/// No compiler chains more catches or types for one call.
const LONGEST_CHAIN: usize = 4096;

/// The tables for one stretch of code.
#[derive(Clone, Default)]
pub struct Frame {
    pub start: Address,
    pub is_empty: bool,
    /// Of all but their addresses.
    pub hash: Hash,
    /// The personality routine and the caught types, each with whether it is a pointer to that.
    pub targets: Vec<(Address, bool)>,
    /// The first place past the start at which an exception can arrive.
    pub first_landing: Option<Address>,
}

/// What many frames have in common.
#[derive(Clone)]
struct Common {
    frame: Frame,
    has_extras: bool,
    address_form: u8,
    catches_form: u8,
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    segments: &'a Segments,
    is_fixed: bool,
    at: Address,
}

pub fn frames(image: &Image) -> Result<Vec<Frame>> {
    let unknown = NotUnderstood::Uses("unwinding tables of an unknown form");
    read_frames(image).ok_or(unknown)
}

fn read_frames(image: &Image) -> Option<Vec<Frame>> {
    let (mut frames, mut commons) = (Vec::new(), FxHashMap::default());
    // Damaged frames could all lead to one long table.
    let mut steps_left = image.segments.size() * 4;
    for section in image.sections.iter().filter(|it| it.name == b".eh_frame") {
        let mut at = section.range.start;
        while at + 4 <= section.range.end {
            let mut reader = Reader {
                segments: &image.segments,
                is_fixed: image.headers.is_fixed(),
                at,
            };
            let length = address(reader.unsigned::<4>()?)?;
            let end = Some(reader.at + length).filter(|end| *end <= section.range.end)?;
            if length > 0 {
                let place = reader.at;
                match reader.unsigned::<4>()? as u32 {
                    0 => _ = commons.insert(at, reader.common(end)?),
                    back => {
                        let common = commons.get(&place.checked_sub(back)?)?;
                        frames.extend(reader.frame(common, end, &mut steps_left)?);
                    }
                }
            }
            at = end;
        }
    }
    Some(frames)
}

impl<'a> Reader<'a> {
    fn unsigned<const N: usize>(&mut self) -> Option<u64> {
        let bytes: [u8; N] = self.segments.array(self.at)?;
        self.at += N as Address;
        Some((bytes.iter().rev()).fold(0, |value, byte| value << 8 | u64::from(*byte)))
    }

    fn byte(&mut self) -> Option<u8> {
        self.unsigned::<1>().map(|it| it as u8)
    }

    fn leb128(&mut self, is_signed: bool) -> Option<i64> {
        let mut value = 0;
        for shift in (0..63).step_by(7) {
            let byte = self.byte()?;
            value |= i64::from(byte & 0x7f) << shift;
            if byte & 0x80 == 0 {
                let is_negative = is_signed && byte & 0x40 != 0;
                return Some(value | -i64::from(is_negative) << (shift + 7));
            }
        }
        None
    }

    /// The place that a number which comes next counts to, from its own end.
    fn place_ahead(&mut self) -> Option<Address> {
        let distance = address(self.leb128(false)? as u64)?;
        address((self.at + distance).into())
    }

    fn number(&mut self, form: u8) -> Option<i64> {
        match form & 0xf {
            0 | 4 | 0xc => self.unsigned::<8>().map(|it| it as i64),
            1 => self.leb128(false),
            3 => self.unsigned::<4>().map(|it| it as i64),
            0xb => self.unsigned::<4>().map(|it| (it as i32).into()),
            _ => None,
        }
    }

    /// The inner `None` is a null pointer.
    fn pointer(&mut self, form: u8) -> Option<Option<Address>> {
        let base = match form & 0x70 {
            0 if self.is_fixed => 0,
            FROM_HERE => self.at,
            _ => return None,
        };
        match self.number(form)? {
            0 => Some(None),
            number => address(number.checked_add(base.into())? as u64).map(Some),
        }
    }

    fn bytes_up_to(&self, end: Address) -> &'a [u8] {
        self.segments.bytes(self.at..end)
    }

    fn common(mut self, end: Address) -> Option<Common> {
        let start = self;
        self.byte().filter(|version| *version == 1)?;
        let rest = self.bytes_up_to(end);
        let letters = &rest[..memchr::memchr(0, rest)?];
        self.at += letters.len() as Address + 1;
        // These are the two factors of alignment, and the register of the return address.
        self.leb128(false)?;
        self.leb128(true)?;
        self.byte()?;
        let mut frame = Frame::default();
        frame.hash = frame.hash.bytes(start.bytes_up_to(self.at));
        let (mut address_form, mut catches_form) = (0, OMITTED);
        for letter in letters {
            match letter {
                b'z' => _ = self.leb128(false)?,
                b'R' => address_form = self.byte()?,
                b'L' => catches_form = self.byte()?,
                b'P' if frame.targets.is_empty() => {
                    let form = self.byte()?;
                    frame
                        .targets
                        .push((self.pointer(form)??, form & INDIRECT != 0));
                }
                b'S' => {}
                _ => return None,
            }
        }
        frame.hash = (frame.hash).bytes(without_trailing_zeros(self.bytes_up_to(end)));
        Some(Common {
            has_extras: letters.starts_with(b"z"),
            frame,
            address_form,
            catches_form,
        })
    }

    /// The inner `None` is a frame whose code the linker dropped.
    fn frame(
        mut self,
        common: &Common,
        end: Address,
        steps_left: &mut usize,
    ) -> Option<Option<Frame>> {
        let mut frame = common.frame.clone();
        let Some(start) = self.pointer(common.address_form)? else {
            return Some(None);
        };
        frame.start = start;
        let size = self.number(common.address_form)?;
        (frame.is_empty, frame.hash) = (size == 0, frame.hash.number(size as u64));
        if common.has_extras {
            let extras_end = self.place_ahead()?;
            if common.catches_form != OMITTED
                && let Some(at) = self.pointer(common.catches_form)?
            {
                Reader { at, ..self }.add_catches(&mut frame, steps_left)?;
            }
            self.at = extras_end;
        }
        frame.hash = (frame.hash).bytes(without_trailing_zeros(self.bytes_up_to(end)));
        Some(Some(frame))
    }

    fn add_catches(mut self, frame: &mut Frame, steps_left: &mut usize) -> Option<()> {
        self.byte().filter(|base_form| *base_form == OMITTED)?;
        let type_form = self.byte()?;
        let types = match type_form {
            OMITTED => None,
            _ => Some(self.place_ahead()?),
        };
        let call_form = self.byte()?;
        let actions = self.place_ahead()?;
        frame.hash = frame.hash.bytes(self.bytes_up_to(actions));
        let mut first_actions = Vec::new();
        while self.at < actions {
            *steps_left = steps_left.checked_sub(1)?;
            let [_start, _length, landing] = [(); 3].map(|()| self.number(call_form));
            let landing = frame.start + address(landing? as u64)?;
            if landing != frame.start && frame.first_landing.is_none_or(|it| landing < it) {
                frame.first_landing = Some(landing);
            }
            first_actions.extend(address(self.leb128(false)? as u64)?.checked_sub(1));
        }
        first_actions.sort_unstable();
        first_actions.dedup();
        for first in first_actions {
            self.at = actions + first;
            for length in 0.. {
                *steps_left = steps_left
                    .checked_sub(1)
                    .filter(|_| length < LONGEST_CHAIN)?;
                let filter = self.leb128(true)?;
                frame.hash = frame.hash.number(filter as u64);
                if filter != 0 {
                    Reader { at: types?, ..self }
                        .add_types(filter, type_form, frame, steps_left)?;
                }
                let place = self.at;
                match self.leb128(true)? {
                    0 => break,
                    next => self.at = address(next.checked_add(place.into())? as u64)?,
                }
            }
        }
        Some(())
    }

    /// The reader is at the end of the types. A negative filter names a list of them, which follows.
    fn add_types(
        self,
        filter: i64,
        form: u8,
        frame: &mut Frame,
        steps_left: &mut usize,
    ) -> Option<()> {
        let size = if matches!(form & 0xf, 3 | 0xb) { 4 } else { 8 };
        let mut add = |number: i64| {
            *steps_left = steps_left.checked_sub(1)?;
            let at = self
                .at
                .checked_sub(address(number.checked_mul(size)? as u64)?)?;
            let target = Reader { at, ..self }.pointer(form)?;
            frame.hash = frame.hash.number(target.is_some());
            frame
                .targets
                .extend(target.map(|it| (it, form & INDIRECT != 0)));
            Some(())
        };
        if filter > 0 {
            return add(filter);
        }
        let at = self.at + address(!filter as u64)?;
        let mut list = Reader { at, ..self };
        loop {
            match list.leb128(false)? {
                0 => return Some(()),
                number => add(number)?,
            }
        }
    }
}
