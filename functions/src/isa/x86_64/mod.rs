//! x86-64, with the System V ABI.

mod scan;
mod stubs;

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Mnemonic};
use object::elf;

use super::{InstructionSet, Places, Relocation, Scan};
use crate::address::{Address, address};
use crate::bootstrap::{Bootstrap, RequestCall};

const JUMP_SIZE: usize = 5;

pub struct X86_64;

fn decoder(code: &[u8], start: impl Into<i64>) -> Decoder<'_> {
    Decoder::with_ip(64, code, start.into() as u64, DecoderOptions::NONE)
}

impl InstructionSet for X86_64 {
    fn jump_size(&self) -> Address {
        JUMP_SIZE as Address
    }

    fn scan(&self, code: &[u8], start: Address, fixed: &Range<Address>) -> Scan {
        scan::scan(code, start, fixed)
    }

    fn slot_of_jump(&self, code: &[u8], start: Address) -> Option<Address> {
        let mut instructions = decoder(code, start).into_iter();
        let jump = instructions.find(|it| it.mnemonic() != Mnemonic::Endbr64)?;
        let is_through_slot = jump.is_jmp_near_indirect() && jump.is_ip_rel_memory_operand();
        address(jump.ip_rel_memory_address()).filter(|_| is_through_slot)
    }

    fn relocation(&self, kind: u32) -> Option<Relocation> {
        Some(match kind {
            elf::R_X86_64_NONE => Relocation::Nothing,
            elf::R_X86_64_RELATIVE => Relocation::Relative,
            elf::R_X86_64_IRELATIVE => Relocation::Resolver,
            elf::R_X86_64_64 | elf::R_X86_64_GLOB_DAT | elf::R_X86_64_JUMP_SLOT => {
                Relocation::Symbol
            }
            elf::R_X86_64_COPY
            | elf::R_X86_64_DTPMOD64
            | elf::R_X86_64_DTPOFF64
            | elf::R_X86_64_TPOFF64
            | elf::R_X86_64_TLSDESC => Relocation::Other,
            _ => return None,
        })
    }

    fn redirect(
        &self,
        code: &mut [u8],
        length: usize,
        places: Places,
        stubs: &mut Vec<u8>,
    ) -> Option<()> {
        stubs::redirect(code, length, places, stubs)
    }

    fn start_library(
        &self,
        bootstrap: &Bootstrap,
        call: RequestCall,
        init: i64,
    ) -> Option<Vec<u8>> {
        stubs::start_library(bootstrap, call, init).ok()
    }

    fn start_program(&self, bootstrap: &Bootstrap, call: RequestCall) -> Option<[Vec<u8>; 2]> {
        stubs::start_program(bootstrap, call).ok()
    }
}
