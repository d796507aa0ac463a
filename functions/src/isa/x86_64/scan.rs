//! Decodes one function from its first byte to its last.

use std::ops::Range;

use iced_x86::{Code, Decoder, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::stubs::can_move;
use super::{JUMP_SIZE, decoder};
use crate::address::{Address, address};
use crate::isa::{Argument, Purpose, Reference, Scan};

/// The instructions that are searched for a value's use.
const LOOK_AHEAD: usize = 8;

struct Scanner<'a> {
    scan: Scan,
    code: &'a [u8],
    range: Range<Address>,
    fixed: &'a Range<Address>,
    /// How many of the arguments have their callee.
    settled: usize,
    is_entered_in_jump: bool,
}

pub fn scan(code: &[u8], start: Address, fixed: &Range<Address>) -> Scan {
    let mut scanner = Scanner {
        scan: Scan {
            end: start,
            ..Scan::default()
        },
        range: start..start + code.len() as Address,
        settled: 0,
        is_entered_in_jump: false,
        code,
        fixed,
    };
    let (mut decoder, mut instruction) = (decoder(code, start), Instruction::default());
    while decoder.can_decode() {
        decoder.decode_out(&mut instruction);
        if !matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3) {
            scanner.note(&instruction, &decoder);
        }
    }
    let mut scan = scanner.scan;
    scan.arguments.truncate(scanner.settled);
    if !scanner.is_entered_in_jump && !scan.has_invalid_instructions {
        scan.movable = movable(code, start, &scan).unwrap_or(0);
    }
    scan
}

fn movable(code: &[u8], start: Address, scan: &Scan) -> Option<u8> {
    let mut length = 0;
    for instruction in decoder(code, start) {
        length += instruction.len();
        let is_enough = length >= JUMP_SIZE;
        if !can_move(&instruction, is_enough) {
            return None;
        } else if is_enough {
            return Some(length as u8);
        }
    }
    (!scan.falls_through).then_some(length as u8)
}

/// The function or slot that a call goes to.
fn callee(call: &Instruction) -> Option<Address> {
    match call.flow_control() {
        FlowControl::Call if call.is_call_near() => address(call.near_branch64()),
        FlowControl::IndirectCall if call.is_ip_rel_memory_operand() => {
            address(call.ip_rel_memory_address())
        }
        _ => None,
    }
}

impl Scanner<'_> {
    fn note(&mut self, instruction: &Instruction, decoder: &Decoder) {
        use FlowControl::*;
        let flow = instruction.flow_control();
        if self.scan.end == self.range.start {
            self.scan.start = instruction.ip() as Address;
        }
        self.scan.end = instruction.next_ip() as Address;
        self.scan.has_invalid_instructions |= instruction.is_invalid();
        self.scan.falls_through =
            matches!(flow, Next | ConditionalBranch) && instruction.mnemonic() != Mnemonic::Hlt;
        self.scan.last_call = callee(instruction);
        let has_fixed_address = !self.fixed.is_empty() && self.note_number(instruction, decoder);
        if instruction.memory_base() == Register::RIP {
            let purpose = match instruction.mnemonic() {
                Mnemonic::Lea if self.is_compared_next(instruction) => Purpose::Comparison,
                Mnemonic::Lea => Purpose::Address,
                _ => Purpose::Access(instruction.memory_size().size() as u16),
            };
            self.add_displacement(instruction, decoder, purpose);
        }
        if flow == Next {
            self.scan.loads_offsets |= instruction.code() == Code::Movsxd_r64_rm32
                && instruction.memory_index() != Register::None;
            if instruction.code() == Code::Mov_r32_imm32 && !has_fixed_address {
                self.note_argument(instruction);
            }
            return;
        }
        self.scan.may_return |= matches!(flow, Return | IndirectBranch);
        self.scan.has_computed_jump |=
            flow == IndirectBranch && !instruction.is_ip_rel_memory_operand();
        if instruction.op0_kind() == OpKind::NearBranch64 {
            self.note_branch(instruction, decoder);
        }
        self.settle_arguments(instruction);
    }

    fn add(
        &mut self,
        instruction: &Instruction,
        field: (usize, usize),
        target: u64,
        purpose: Purpose,
    ) {
        if let Some(target) = address(target) {
            let references = &mut self.scan.references;
            references.push(Reference {
                at: instruction.ip() as Address + field.0 as Address,
                size: field.1 as u8,
                target,
                purpose,
                is_guess: instruction.memory_base() != Register::RIP
                    && !matches!(purpose, Purpose::Call | Purpose::Jump | Purpose::Access(_)),
            });
            // An instruction's displacement comes before its constant.
            if let [.., first, second] = &mut references[..]
                && first.at > second.at
            {
                std::mem::swap(first, second);
            }
        }
    }

    fn add_displacement(&mut self, instruction: &Instruction, decoder: &Decoder, purpose: Purpose) {
        let fields = decoder.get_constant_offsets(instruction);
        let field = (fields.displacement_offset(), fields.displacement_size());
        self.add(
            instruction,
            field,
            instruction.memory_displacement64(),
            purpose,
        );
    }

    fn add_immediate(
        &mut self,
        instruction: &Instruction,
        decoder: &Decoder,
        target: u64,
        purpose: Purpose,
    ) {
        let fields = decoder.get_constant_offsets(instruction);
        let field = (fields.immediate_offset(), fields.immediate_size());
        self.add(instruction, field, target, purpose);
    }

    fn note_branch(&mut self, branch: &Instruction, decoder: &Decoder) {
        let target = branch.near_branch64();
        match address(target).filter(|it| self.range.contains(it)) {
            Some(inside) => {
                let offset = (inside - self.range.start) as usize;
                self.is_entered_in_jump |= (1..JUMP_SIZE).contains(&offset);
            }
            None if branch.is_call_near() => {
                self.add_immediate(branch, decoder, target, Purpose::Call)
            }
            None => self.add_immediate(branch, decoder, target, Purpose::Jump),
        }
    }

    /// Takes a number for an address if it can be one. Returns whether a constant was.
    fn note_number(&mut self, instruction: &Instruction, decoder: &Decoder) -> bool {
        use Mnemonic::{Add, And, Cmp, Imul, Lea, Or, Test, Xor};
        use OpKind::{Immediate32, Immediate32to64, Immediate64};
        let fixed = self.fixed;
        let is_address =
            |number| address(number).is_some_and(|it| (fixed.start..=fixed.end).contains(&it));
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        if instruction.memory_displ_size() >= 4
            && base != Register::RIP
            && is_address(instruction.memory_displacement64())
        {
            let is_exact = (base, index) == (Register::None, Register::None);
            let purpose = match instruction.mnemonic() {
                Lea if is_exact => Purpose::Address,
                _ if is_exact => Purpose::Access(instruction.memory_size().size() as u16),
                _ => Purpose::Index,
            };
            self.add_displacement(instruction, decoder, purpose);
        }
        let last = instruction.op_count().saturating_sub(1);
        let is_wide = matches!(
            instruction.op_kind(last),
            Immediate32 | Immediate32to64 | Immediate64
        );
        let purpose = match instruction.mnemonic() {
            _ if !is_wide || !is_address(instruction.immediate(last)) => return false,
            And | Or | Xor | Test | Imul => return false,
            Cmp => Purpose::Comparison,
            Add => Purpose::Index,
            _ => Purpose::Address,
        };
        self.add_immediate(instruction, decoder, instruction.immediate(last), purpose);
        true
    }

    /// Whether the first use of the register that it sets is a comparison.
    fn is_compared_next(&self, setter: &Instruction) -> bool {
        let (register, next) = (
            setter.op0_register().full_register(),
            setter.next_ip() as Address,
        );
        let uses_it = |it: &Instruction| {
            let used = [
                it.op0_register(),
                it.op1_register(),
                it.memory_base(),
                it.memory_index(),
            ];
            used.iter().any(|it| it.full_register() == register)
        };
        let mut following = self.following(next).into_iter().flatten();
        let first_use = following.find(|it| uses_it(it) || it.flow_control() != FlowControl::Next);
        first_use.is_some_and(|it| it.mnemonic() == Mnemonic::Cmp && it.memory_base() != register)
    }

    /// The first few instructions from an address in this code.
    fn following(&self, start: Address) -> Option<impl Iterator<Item = Instruction>> {
        let code = self
            .code
            .get(start.checked_sub(self.range.start)? as usize..)?;
        Some(decoder(code, start).into_iter().take(LOOK_AHEAD))
    }

    fn note_argument(&mut self, instruction: &Instruction) {
        use Register::{ECX, EDI, EDX, ESI, R8D, R9D};
        if [EDI, ESI, EDX, ECX, R8D, R9D].contains(&instruction.op0_register()) {
            self.scan.arguments.push(Argument {
                at: instruction.ip() as Address,
                length: instruction.len() as u8,
                size: 4,
                callee: 0,
            });
        }
    }

    /// Gives the arguments since the last branch their callee, or drops them.
    fn settle_arguments(&mut self, branch: &Instruction) {
        if self.settled == self.scan.arguments.len() {
            return;
        }
        // Several calls may share their last instructions.
        let shared_end = || {
            let target =
                address(branch.near_branch64()).filter(|_| branch.is_jmp_short_or_near())?;
            let mut next = self.following(target)?;
            callee(&next.find(|it| it.flow_control() != FlowControl::Next)?)
        };
        match callee(branch).or_else(shared_end) {
            Some(callee) => {
                (self.scan.arguments[self.settled..].iter_mut()).for_each(|it| it.callee = callee)
            }
            None => self.scan.arguments.truncate(self.settled),
        }
        self.settled = self.scan.arguments.len();
    }
}
