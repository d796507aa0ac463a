//! The seccomp programs, which choose the calls that the supervisor is told of.

use std::mem::offset_of;

use floodlit_shim::OWN_CALL;
use libc::*;

use super::calls::{ARCHITECTURE, FILTER_PRCTLS, FIRST_UNKNOWN, numbers};
use super::privileges;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Filter {
    /// The calls that `calls` lists.
    Attempt,
    /// The same without `rt_sigaction`, which an LLVM tool calls more often than all the others.
    WarmParent,
    /// Every call, but for those that our own thread needs before anyone can answer it.
    Startup,
}

const ALLOW: u32 = SECCOMP_RET_ALLOW;
const NOTIFY: u32 = SECCOMP_RET_USER_NOTIF;

struct Program(Vec<sock_filter>);

impl Filter {
    pub fn program(self) -> Vec<sock_filter> {
        let mut program = Program(Vec::new());
        program.load(offset_of!(seccomp_data, arch));
        program.jump(BPF_JEQ, ARCHITECTURE, 1, 0);
        program.give(NOTIFY);
        program.load(offset_of!(seccomp_data, nr));
        program.jump(BPF_JGE, FIRST_UNKNOWN as u32, 0, 1);
        program.give(NOTIFY);
        match self {
            Filter::Startup => program.notify_of_all(),
            _ => program.notify_of_listed(self == Filter::Attempt),
        }
        program.0
    }
}

impl Program {
    fn notify_of_listed(&mut self, with_handlers: bool) {
        self.on_argument(SYS_setpgid, 2, OWN_CALL, ALLOW);
        self.on_argument(SYS_newfstatat, 0, OWN_CALL, ALLOW);
        match with_handlers {
            true => self.on_argument(SYS_rt_sigaction, 4, OWN_CALL, ALLOW),
            false => self.on(SYS_rt_sigaction, ALLOW),
        }
        for option in FILTER_PRCTLS {
            self.on_argument(SYS_prctl, 0, option, NOTIFY);
        }
        self.on(SYS_prctl, ALLOW);
        for request in [PTRACE_ATTACH, PTRACE_SEIZE] {
            self.on_argument(SYS_ptrace, 0, request as c_int, NOTIFY);
        }
        self.on(SYS_ptrace, ALLOW);
        // Every process asks for the limit on its stack.
        self.on_argument(SYS_prlimit64, 2, 0, ALLOW);
        (numbers().chain(privileges::numbers())).for_each(|number| self.on(number, NOTIFY));
        self.give(ALLOW);
    }

    /// What is let through here must be harmless before `main` too.
    fn notify_of_all(&mut self) {
        for number in [
            SYS_brk,
            SYS_mprotect,
            SYS_mremap,
            SYS_munmap,
            SYS_futex,
            SYS_exit,
        ] {
            self.on(number, ALLOW);
        }
        let anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
        self.on_argument(SYS_mmap, 3, anonymous, ALLOW);
        self.on_argument(SYS_mmap, 3, anonymous | MAP_NORESERVE, ALLOW);
        self.on_argument(SYS_madvise, 2, MADV_DONTNEED, ALLOW);
        self.give(NOTIFY);
    }

    fn on(&mut self, number: c_long, action: u32) {
        self.jump(BPF_JEQ, number as u32, 0, 1);
        self.give(action);
    }

    /// Only the lower half of the argument is compared.
    fn on_argument(&mut self, number: c_long, index: usize, value: c_int, action: u32) {
        self.jump(BPF_JEQ, number as u32, 0, 4);
        self.load(offset_of!(seccomp_data, args) + index * size_of::<u64>());
        self.jump(BPF_JEQ, value as u32, 0, 1);
        self.give(action);
        self.load(offset_of!(seccomp_data, nr));
    }

    fn load(&mut self, offset: usize) {
        self.push(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    }

    /// Skips one number of instructions if the test holds, and the other if not.
    fn jump(&mut self, test: u32, value: u32, if_so: u8, if_not: u8) {
        self.push(BPF_JMP | test | BPF_K, value, if_so, if_not);
    }

    fn give(&mut self, action: u32) {
        self.push(BPF_RET | BPF_K, action, 0, 0);
    }

    fn push(&mut self, code: u32, k: u32, jt: u8, jf: u8) {
        let code = code as u16;
        self.0.push(sock_filter { code, jt, jf, k });
    }
}
