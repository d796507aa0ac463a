//! The DLL's own code: it hooks the calls that name files, and follows into new processes.
//!
//! A hook may run on any thread, while the loader's lock is held, or after the other threads were
//! killed. So nothing here takes a lock of its own, or uses Rust's thread-local variables.
#![allow(unsafe_code)]

mod files;
mod install;
mod loader;
mod names;
mod processes;
mod report;

use std::ffi::c_void;

use detours_sys2::DetourRestoreAfterWith;
use windows_sys::Win32::Foundation::HMODULE;

use crate::{Call, Channel};
use report::note;

const PROCESS_ATTACH: u32 = 1;

/// In a test's process, this runs before the code of the program and of its libraries.
#[unsafe(no_mangle)]
extern "system" fn DllMain(module: HMODULE, event: u32, _: *mut c_void) -> i32 {
    if event == PROCESS_ATTACH
        && processes::remember_library(module)
        && let Some((channel, token)) = processes::inherited()
    {
        // SAFETY: it takes the DLL out of the program's table of imports again, as Detours asks.
        unsafe { DetourRestoreAfterWith() };
        // floodlit notices a process that never reports, and runs its test plainly.
        if report::open(channel, token) && install::while_alone() {
            report::send(|| [vec![note(Call::Attach, [])], loader::notes(module)].concat());
        }
    }
    true.into()
}

/// Hooks floodlit's own process. It fails in one that is a test of another floodlit.
#[unsafe(no_mangle)]
extern "system" fn floodlit_attach(channel: Channel) -> bool {
    processes::inherited().is_none() && report::open(channel, 0) && install::among_threads()
}

/// Reports the calling thread's calls under `token`, or not at all for 0. Returns its last token.
#[unsafe(no_mangle)]
extern "system" fn floodlit_set_token(token: u32) -> u32 {
    report::set_thread_token(token)
}
