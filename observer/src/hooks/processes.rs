//! Follows into new processes.
//!
//! The kernel's call reports each process. The call above it, which every `CreateProcess` shares,
//! gives the DLL to the process. So floodlit learns of a process that was made in any other way.

use std::ffi::{CString, c_char};
use std::ptr::null_mut;
use std::sync::OnceLock;

use detours_sys2::DetourCopyPayloadToProcess;
use windows_sys::Win32::Foundation::{HANDLE, HMODULE};
use windows_sys::Win32::System::Threading::{
    CREATE_PROTECTED_PROCESS, CREATE_SUSPENDED, DEBUG_ONLY_THIS_PROCESS, DEBUG_PROCESS,
    GetProcessId, IsWow64Process, PROCESS_INFORMATION, ResumeThread,
};
use windows_sys::core::GUID;

use super::install::{Hook, hook};
use super::loader;
use super::report::{if_observed, note, send};
use crate::{Call, Channel, Note};

/// An argument that is only passed on.
type Word = usize;

/// Under this name a process finds its channel and its token.
static PAYLOAD: GUID = GUID::from_u128(0x7c1d5e0a_93b4_4f6e_8a21_666c6f6f646c);
const IMAGE_NAME_ATTRIBUTE: usize = 0x20005;
/// A debugger would see the DLL, and a protected process refuses it.
const UNFOLLOWED: u32 = DEBUG_PROCESS | DEBUG_ONLY_THIS_PROCESS | CREATE_PROTECTED_PROCESS;

pub static HOOKS: &[&Hook] = &[&CREATE, &START, &START_BARE, &START_BARE_WITH_FLAGS];

/// A table of imports has only ASCII, and floodlit loads the DLL by such a path.
static LIBRARY_PATH: OnceLock<CString> = OnceLock::new();

// The bindings lack these two.
unsafe extern "system" {
    fn DetourUpdateProcessWithDll(process: HANDLE, paths: *const *const c_char, count: u32) -> i32;
    fn DetourFindPayloadEx(name: *const GUID, size: *mut u32) -> *const [u64; 2];
}

pub fn remember_library(module: HMODULE) -> bool {
    let path = loader::path_of(module).and_then(|it| String::from_utf16(&it).ok());
    (path.and_then(|it| CString::new(it).ok())).is_some_and(|it| LIBRARY_PATH.set(it).is_ok())
}

/// What the parent gave this process, if it was observed.
pub fn inherited() -> Option<(Channel, u32)> {
    // SAFETY: a payload of this name is what `inject` wrote.
    let [channel, token] = unsafe {
        let payload = DetourFindPayloadEx(&PAYLOAD, null_mut());
        (!payload.is_null()).then(|| payload.read_unaligned())?
    };
    Some((Channel(channel), token as u32))
}

fn inject(process: HANDLE, channel: Channel, token: u32) -> bool {
    let (payload, mut is_32_bit) = ([channel.0, token.into()], 0);
    let (data, size) = (payload.as_ptr().cast(), size_of_val(&payload) as u32);
    // SAFETY: the process has not run yet, and each pointer is to a local or a static.
    LIBRARY_PATH.get().is_some_and(|path| unsafe {
        IsWow64Process(process, &mut is_32_bit) != 0
            && is_32_bit == 0
            && DetourCopyPayloadToProcess(process, (&raw const PAYLOAD).cast(), data, size) != 0
            && DetourUpdateProcessWithDll(process, &path.as_ptr(), 1) != 0
    })
}

fn about_process(call: Call, id: u32) -> Vec<Note> {
    let numbers = [id, 0, 0];
    vec![Note {
        numbers,
        ..note(call, [])
    }]
}

/// `list` is a `PS_ATTRIBUTE_LIST`: its size, and then a kind, a size, a value and a result for each.
fn program_in(list: *const usize) -> Option<Vec<u16>> {
    // SAFETY: the program passes it to the kernel, and the sizes count bytes.
    unsafe {
        let words = std::slice::from_raw_parts(list, *list.as_ref()? / size_of::<usize>());
        let mut attributes = words.get(1..)?.as_chunks().0.iter();
        let &[_, size, name, _] = attributes.find(|it| it[0] == IMAGE_NAME_ATTRIBUTE)?;
        Some(std::slice::from_raw_parts(name as *const u16, size / 2).to_vec())
    }
}

hook!(CREATE = c"kernelbase" c"CreateProcessInternalW" (user: Word, program: Word, line: Word,
    process_rights: Word, thread_rights: Word, inherits: Word, flags: u32, variables: Word,
    folder: Word, startup: Word, started: *const PROCESS_INFORMATION, new_user: Word) |original| {
    let follows = flags & UNFOLLOWED == 0 && if_observed(|_, _| ()).is_some();
    let suspension = if follows { CREATE_SUSPENDED } else { 0 };
    let succeeded = original(user, program, line, process_rights, thread_rights, inherits,
        flags | suspension, variables, folder, startup, started, new_user);
    if follows && succeeded != 0 {
        // SAFETY: the call has just filled it in.
        let started = unsafe { &*started };
        if if_observed(|channel, token| inject(started.hProcess, channel, token)) == Some(true) {
            send(|| about_process(Call::Inject, started.dwProcessId));
        }
        if flags & CREATE_SUSPENDED == 0 {
            // SAFETY: the handle is open.
            unsafe { ResumeThread(started.hThread) };
        }
    }
    succeeded
});

hook!(START = c"ntdll" c"NtCreateUserProcess" (process: *const HANDLE, thread: Word,
    process_access: Word, thread_access: Word, process_object: Word, thread_object: Word,
    process_flags: Word, thread_flags: Word, parameters: Word, information: Word,
    attributes: *const usize) |original| {
    send(|| Vec::from_iter(program_in(attributes).map(|name| note(Call::Read, name))));
    let status = original(process, thread, process_access, thread_access, process_object,
        thread_object, process_flags, thread_flags, parameters, information, attributes);
    // The copy that a fork makes gets a positive status.
    if status == 0 {
        // SAFETY: the kernel has just written the handle.
        send(|| about_process(Call::Start, unsafe { GetProcessId(*process) }));
    }
    status
});

hook!(START_BARE = c"ntdll" c"NtCreateProcess" (process: Word, access: Word, object: Word,
    parent: Word, inherits: Word, section: Word, debugger: Word, port: Word) |original| {
    send(|| about_process(Call::Start, 0));
    original(process, access, object, parent, inherits, section, debugger, port)
});

hook!(START_BARE_WITH_FLAGS = c"ntdll" c"NtCreateProcessEx" (process: Word, access: Word,
    object: Word, parent: Word, flags: Word, section: Word, debugger: Word, port: Word,
    level: Word) |original| {
    send(|| about_process(Call::Start, 0));
    original(process, access, object, parent, flags, section, debugger, port, level)
});
