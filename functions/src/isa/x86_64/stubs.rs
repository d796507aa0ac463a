//! Writes the code that a recording copy adds.

use iced_x86::code_asm::*;
use iced_x86::{
    BlockEncoderOptions, Code, FlowControl, Instruction, MemoryOperand, OpKind, Register,
};

use super::{JUMP_SIZE, decoder};
use crate::bootstrap::{Bootstrap, Mapping, Request, RequestCall};
use crate::isa::Places;

const SYS_CLOSE: i32 = 3;
const SYS_MMAP: i32 = 9;
const SYS_EXIT_GROUP: i32 = 231;
const EINTR: i32 = 4;
const READ_AND_WRITE: i32 = 3;
const READ_AND_EXECUTE: i32 = 5;
const SHARED_FIXED: i32 = 0x11;
const PRIVATE_FIXED: i32 = 0x12;

/// Whether a stub can do what the instruction does. `is_last`: no further one is moved.
pub fn can_move(instruction: &Instruction, is_last: bool) -> bool {
    match instruction.flow_control() {
        FlowControl::Next | FlowControl::Return | FlowControl::IndirectBranch => true,
        FlowControl::Exception | FlowControl::Interrupt => !instruction.is_invalid(),
        FlowControl::UnconditionalBranch => instruction.is_jmp_short_or_near(),
        FlowControl::ConditionalBranch => instruction.is_jcc_short_or_near(),
        // It returns to the original code, which must be whole from there on.
        FlowControl::Call => is_last && instruction.code() == Code::Call_rel32_64,
        FlowControl::IndirectCall => {
            is_last
                && instruction.code() == Code::Call_rm64
                && ![instruction.memory_base(), instruction.op0_register()].contains(&Register::RSP)
        }
        FlowControl::XbeginXabortXend => false,
    }
}

struct Stub<'a> {
    bytes: &'a mut Vec<u8>,
    /// The address of the first of `bytes`.
    base: i64,
}

impl Stub<'_> {
    fn here(&self) -> i64 {
        self.base + self.bytes.len() as i64
    }

    /// An instruction that has the distance to `target` between these two parts.
    fn relative(&mut self, before: &[u8], target: i64, after: &[u8]) -> Option<()> {
        let end = self.here() + (before.len() + 4 + after.len()) as i64;
        self.bytes.extend(before);
        self.bytes
            .extend(i32::try_from(target - end).ok()?.to_le_bytes());
        self.bytes.extend(after);
        Some(())
    }

    fn jump(&mut self, target: i64) -> Option<()> {
        self.relative(&[0xe9], target, &[])
    }

    /// Unwinding needs the original return address. A real call keeps the processor's predictions
    /// of returns in step, which a push would not.
    fn push_return_address(&mut self, original: i64) -> Option<()> {
        // This is `call` over one `int3`, and then `add qword [rsp], DISTANCE`.
        let distance = i32::try_from(original - (self.here() + 5)).ok()?;
        self.bytes
            .extend([0xe8, 1, 0, 0, 0, 0xcc, 0x48, 0x81, 0x04, 0x24]);
        self.bytes.extend(distance.to_le_bytes());
        Some(())
    }
}

pub fn redirect(code: &mut [u8], length: usize, places: Places, stubs: &mut Vec<u8>) -> Option<()> {
    let mut stub = Stub {
        base: places.stub - stubs.len() as i64,
        bytes: stubs,
    };
    // This is `mov byte [FLAG], 1`, which changes no register.
    stub.relative(&[0xc6, 0x05], places.flag, &[1])?;
    let mut decoder = decoder(code.get(..length)?, places.code);
    let mut goes_on = true;
    while decoder.can_decode() {
        let (start, instruction) = (decoder.position(), decoder.decode());
        let mut bytes = [0; 15];
        let bytes = bytes.get_mut(..instruction.len())?;
        bytes.copy_from_slice(&code[start..decoder.position()]);
        if !can_move(&instruction, !decoder.can_decode()) {
            return None;
        }
        let is_call = instruction.is_call_near() || instruction.is_call_near_indirect();
        goes_on = !is_call;
        if is_call {
            stub.push_return_address(instruction.next_ip() as i64)?;
        }
        if instruction.is_call_near_indirect() {
            // The byte after the opcode has a 2 for a call, and a 4 for a jump.
            *bytes.get_mut(memchr::memchr(0xff, bytes)? + 1)? ^= (2 ^ 4) << 3;
        }
        if instruction.is_jcc_short_or_near() {
            let condition = instruction.condition_code() as u8 - 1;
            stub.relative(
                &[0x0f, 0x80 | condition],
                instruction.near_branch64() as i64,
                &[],
            )?;
        } else if instruction.op0_kind() == OpKind::NearBranch64 {
            stub.jump(instruction.near_branch64() as i64)?;
        } else if instruction.is_ip_rel_memory_operand() {
            let at = decoder
                .get_constant_offsets(&instruction)
                .displacement_offset();
            let target = instruction.ip_rel_memory_address() as i64;
            stub.relative(&bytes[..at], target, bytes.get(at + 4..)?)?;
        } else {
            stub.bytes.extend(&*bytes);
        }
    }
    if goes_on {
        stub.jump(places.code + length as i64)?;
    }
    let distance = i32::try_from(places.stub - (places.code + JUMP_SIZE as i64)).ok()?;
    let jump = code.first_chunk_mut::<JUMP_SIZE>()?;
    jump[0] = 0xe9;
    jump[1..].copy_from_slice(&distance.to_le_bytes());
    Some(())
}

/// Assembles code that runs once in a process. It uses no register that a function must keep.
struct Starter {
    code: CodeAssembler,
    call: RequestCall,
    start: i64,
}

/// The assembler takes no negative addresses, so each is moved up by this much.
const ORIGIN: i64 = 1 << 32;

impl Starter {
    fn new(call: RequestCall, start: i64) -> Result<Starter, IcedError> {
        let code = CodeAssembler::new(64)?;
        Ok(Starter { code, call, start })
    }

    fn finish(mut self) -> Result<Vec<u8>, IcedError> {
        let start = (self.start + ORIGIN) as u64;
        let options = BlockEncoderOptions::NONE;
        Ok(self
            .code
            .assemble_options(start, options)?
            .inner
            .code_buffer)
    }

    fn load_address(&mut self, register: Register, address: i64) -> Result<(), IcedError> {
        let place = MemoryOperand::with_base_displ(Register::RIP, address + ORIGIN);
        (self.code).add_instruction(Instruction::with2(Code::Lea_r64_m, register, place)?)
    }

    /// Leaves the answer in `rax`.
    fn ask(&mut self, request: Request, flags: i64) -> Result<(), IcedError> {
        let mut again = self.code.create_label();
        self.code.mov(edi, self.call.marker)?;
        self.code.set_label(&mut again)?;
        self.code.mov(eax, self.call.number)?;
        self.load_address(Register::RSI, flags)?;
        self.code.mov(edx, request as u32)?;
        self.code.mov(r10d, self.call.copy)?;
        self.code.syscall()?;
        self.code.cmp(rax, -EINTR)?;
        self.code.je(again)
    }

    /// Maps the descriptor in `r8` from the offset in `r9`, and leaves the result in `rax`.
    fn map(&mut self, mapping: &Mapping, protection: i32, kind: i32) -> Result<(), IcedError> {
        self.load_address(Register::RDI, mapping.address)?;
        self.code.mov(rsi, mapping.length)?;
        self.code.mov(edx, protection)?;
        self.code.mov(r10d, kind)?;
        self.code.mov(eax, SYS_MMAP)?;
        self.code.syscall()
    }

    fn map_code(&mut self, mapping: &Mapping) -> Result<(), IcedError> {
        self.code.mov(r9, mapping.offset)?;
        self.map(mapping, READ_AND_EXECUTE, PRIVATE_FIXED)
    }

    /// Closes the descriptor in `r8`, and keeps `rax`.
    fn close(&mut self) -> Result<(), IcedError> {
        self.code.mov(r9, rax)?;
        self.code.mov(edi, r8d)?;
        self.code.mov(eax, SYS_CLOSE)?;
        self.code.syscall()?;
        self.code.mov(rax, r9)
    }

    fn jump_if_error(&mut self, failed: CodeLabel) -> Result<(), IcedError> {
        self.code.test(rax, rax)?;
        self.code.js(failed)
    }

    fn share_flags(&mut self, flags: &Mapping, failed: CodeLabel) -> Result<(), IcedError> {
        self.ask(Request::Flags, flags.address)?;
        self.jump_if_error(failed)?;
        self.code.mov(r8d, eax)?;
        self.code.mov(r9, rax)?;
        self.code.shr(r9, 32)?;
        self.map(flags, READ_AND_WRITE, SHARED_FIXED)?;
        self.close()?;
        self.jump_if_error(failed)
    }

    fn give_up(&mut self, failed: &mut CodeLabel, flags: i64) -> Result<(), IcedError> {
        self.code.set_label(failed)?;
        self.ask(Request::Failed, flags)?;
        self.code.mov(edi, 127)?;
        self.code.mov(eax, SYS_EXIT_GROUP)?;
        self.code.syscall()
    }
}

pub fn start_library(
    bootstrap: &Bootstrap,
    call: RequestCall,
    init: i64,
) -> Result<Vec<u8>, IcedError> {
    let mut it = Starter::new(call, bootstrap.stubs.address)?;
    let (mut failed, mut done) = (it.code.create_label(), it.code.create_label());
    // The loader gives `init` the arguments of `main`.
    [rdi, rsi, rdx]
        .into_iter()
        .try_for_each(|register| it.code.push(register))?;
    it.share_flags(&bootstrap.flags, failed)?;
    it.code.jmp(done)?;
    it.code.set_label(&mut failed)?;
    it.ask(Request::Unshared, bootstrap.flags.address)?;
    it.code.set_label(&mut done)?;
    [rdx, rsi, rdi]
        .into_iter()
        .try_for_each(|register| it.code.pop(register))?;
    it.code.jmp((init + ORIGIN) as u64)?;
    it.finish()
}

/// The process comes with its real start in `r12`, and leaves with its registers as the kernel set them.
pub fn start_program(bootstrap: &Bootstrap, call: RequestCall) -> Result<[Vec<u8>; 2], IcedError> {
    let flags = bootstrap.flags.address;
    let mut first = Starter::new(call, bootstrap.code.address)?;
    let mut failed = first.code.create_label();
    first.ask(Request::Code, flags)?;
    first.jump_if_error(failed)?;
    first.code.mov(r8d, eax)?;
    first.map_code(&bootstrap.stubs)?;
    first.jump_if_error(failed)?;
    first.code.jmp(rax)?;
    first.give_up(&mut failed, flags)?;

    let mut second = Starter::new(call, bootstrap.stubs.address)?;
    let mut failed = second.code.create_label();
    second.map_code(&bootstrap.code)?;
    second.close()?;
    second.jump_if_error(failed)?;
    second.share_flags(&bootstrap.flags, failed)?;
    second.code.mov(rcx, r12)?;
    for register in [eax, edx, esi, edi, r8d, r9d, r10d, r11d, r12d] {
        second.code.xor(register, register)?;
    }
    second.code.jmp(rcx)?;
    second.give_up(&mut failed, flags)?;
    Ok([first.finish()?, second.finish()?])
}
