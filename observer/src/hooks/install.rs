//! Puts the hooks in place, with Detours.

use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicPtr;

use detours_sys2::{
    DetourAttach, DetourTransactionBegin, DetourTransactionCommit, DetourUpdateThread,
};
use windows_sys::Win32::Foundation::{CloseHandle, HANDLE};
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleA, GetProcAddress};
use windows_sys::Win32::System::Memory::{GetProcessHeap, HeapLock, HeapUnlock};
use windows_sys::Win32::System::Threading::{
    GetCurrentProcessId, GetCurrentThreadId, OpenThread, THREAD_GET_CONTEXT, THREAD_SET_CONTEXT,
    THREAD_SUSPEND_RESUME,
};

use super::{files, processes};

const TRIES: usize = 5;

pub struct Hook {
    pub library: &'static CStr,
    pub name: &'static CStr,
    /// Detours makes it point to code that does what the function did.
    pub original: AtomicPtr<c_void>,
    pub replacement: *const c_void,
}

// SAFETY: `replacement` points to code, and never changes.
unsafe impl Sync for Hook {}

/// Defines a [`Hook`]. Its body calls the hooked function under the name between the bars.
macro_rules! hook {
    ($hook:ident = $library:literal $name:literal ($($argument:ident: $kind:ty),*) |$original:ident| $body:block) => {
        static $hook: $crate::hooks::install::Hook = {
            #[allow(clippy::too_many_arguments)]
            extern "system" fn replacement($($argument: $kind),*) -> i32 {
                type Function = extern "system" fn($($kind),*) -> i32;
                let original = $hook.original.load(std::sync::atomic::Ordering::SeqCst);
                // SAFETY: it is set before the hook is in place, to a function of this type.
                let $original = unsafe { std::mem::transmute::<*mut _, Function>(original) };
                $body
            }
            $crate::hooks::install::Hook {
                library: $library,
                name: $name,
                original: std::sync::atomic::AtomicPtr::new(std::ptr::null_mut()),
                replacement: replacement as *const _,
            }
        };
    };
}
pub(super) use hook;

/// For a process whose program has not started.
pub fn while_alone() -> bool {
    install(&[])
}

/// Detours stops the other threads, and moves on those that are in the code that it replaces.
pub fn among_threads() -> bool {
    // It fails if one of them has just ended.
    (0..TRIES).any(|_| try_among_threads())
}

fn try_among_threads() -> bool {
    let threads = other_threads();
    let is_installed = install(&threads);
    for thread in threads {
        // SAFETY: the handle is ours, and is not used again.
        unsafe { CloseHandle(thread) };
    }
    is_installed
}

fn install(threads: &[HANDLE]) -> bool {
    // SAFETY: the names end with 0, and each replacement has the type of its function.
    unsafe {
        DetourTransactionBegin();
        for hook in files::HOOKS.iter().chain(processes::HOOKS) {
            let library = GetModuleHandleA(hook.library.as_ptr().cast());
            // What this Windows lacks, no program can call.
            if let Some(function) = GetProcAddress(library, hook.name.as_ptr().cast()) {
                *hook.original.as_ptr() = function as *mut c_void;
                DetourAttach(hook.original.as_ptr(), hook.replacement.cast_mut());
            }
        }
        // Detours allocates, so no thread may be stopped while it holds the heap.
        HeapLock(GetProcessHeap());
        for &thread in threads {
            DetourUpdateThread(thread);
        }
        // If any step failed, so does this, and it undoes them all.
        let error = DetourTransactionCommit();
        HeapUnlock(GetProcessHeap());
        error == 0
    }
}

fn other_threads() -> Vec<HANDLE> {
    let access = THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT | THREAD_SET_CONTEXT;
    let mut threads = Vec::new();
    let mut entry = THREADENTRY32 {
        dwSize: size_of::<THREADENTRY32>() as u32,
        ..THREADENTRY32::default()
    };
    // SAFETY: `entry` states its own size, and the snapshot is closed after its last use.
    unsafe {
        let snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
        let mut has_entry = Thread32First(snapshot, &mut entry);
        while has_entry != 0 {
            if entry.th32OwnerProcessID == GetCurrentProcessId()
                && entry.th32ThreadID != GetCurrentThreadId()
            {
                threads.push(OpenThread(access, 0, entry.th32ThreadID));
            }
            has_entry = Thread32Next(snapshot, &mut entry);
        }
        CloseHandle(snapshot);
    }
    threads.retain(|thread| !thread.is_null());
    threads
}
