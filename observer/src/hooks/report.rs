//! Sends notes to floodlit, and waits until it has dealt with them.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

use windows_sys::Win32::Foundation::{
    CloseHandle, ERROR_PIPE_BUSY, GENERIC_READ, GENERIC_WRITE, GetLastError, HANDLE,
    INVALID_HANDLE_VALUE, SetLastError,
};
use windows_sys::Win32::Storage::FileSystem::{CreateFileW, OPEN_EXISTING};
use windows_sys::Win32::System::Memory::{FILE_MAP_WRITE, MapViewOfFile, OpenFileMappingW};
use windows_sys::Win32::System::Pipes::{
    PIPE_READMODE_MESSAGE, SetNamedPipeHandleState, TransactNamedPipe, WaitNamedPipeW,
};
use windows_sys::Win32::System::Threading::{
    GetCurrentProcessId, TLS_OUT_OF_INDEXES, TlsAlloc, TlsGetValue, TlsSetValue,
};

use crate::{Call, Channel, LostCounts, Message, Note};

/// A thread has this token while the DLL makes calls of its own.
const BUSY: u32 = u32::MAX;
const CONNECT_TRIES: usize = 600;
const CONNECT_WAIT_MILLISECONDS: u32 = 100;

struct Reporter {
    channel: Channel,
    /// It is 0 in floodlit itself, where each observed thread has its own.
    process_token: u32,
    thread_token_slot: u32,
    lost: &'static LostCounts,
}

static REPORTER: OnceLock<Reporter> = OnceLock::new();
static IDLE_PIPES: [AtomicPtr<c_void>; 64] = [const { AtomicPtr::new(null_mut()) }; 64];

pub fn note(call: Call, name: impl Into<Vec<u16>>) -> Note {
    let (numbers, name) = ([0; 3], name.into());
    Note {
        call,
        numbers,
        name,
    }
}

pub fn open(channel: Channel, process_token: u32) -> bool {
    // SAFETY: the name ends with 0. The view is aligned, is never unmapped, and outlives its handle.
    let (lost, thread_token_slot) = unsafe {
        let memory = OpenFileMappingW(FILE_MAP_WRITE, 0, channel.counter_name().as_ptr());
        if memory.is_null() {
            return false;
        }
        let view = MapViewOfFile(memory, FILE_MAP_WRITE, 0, 0, size_of::<LostCounts>());
        CloseHandle(memory);
        (view.Value.cast::<LostCounts>().as_ref(), TlsAlloc())
    };
    let reporter = |lost| Reporter {
        channel,
        process_token,
        thread_token_slot,
        lost,
    };
    thread_token_slot != TLS_OUT_OF_INDEXES
        && lost.is_some_and(|lost| REPORTER.set(reporter(lost)).is_ok())
}

pub fn set_thread_token(token: u32) -> u32 {
    let Some(slot) = REPORTER.get().map(|it| it.thread_token_slot) else {
        return 0;
    };
    // SAFETY: the slot is ours, and holds a number.
    unsafe {
        let last = TlsGetValue(slot) as u32;
        TlsSetValue(slot, token as usize as *const c_void);
        last
    }
}

/// Runs `work` if the thread is observed. The calls that `work` makes are not, and the program's
/// last error stays as it was.
pub fn if_observed<T>(work: impl FnOnce(Channel, u32) -> T) -> Option<T> {
    let reporter = REPORTER.get()?;
    // SAFETY: it only reads the thread's own state.
    let error = unsafe { GetLastError() };
    let own = set_thread_token(BUSY);
    let token = if own == 0 {
        reporter.process_token
    } else {
        own
    };
    let result = (token != 0 && token != BUSY).then(|| work(reporter.channel, token));
    set_thread_token(own);
    // SAFETY: it only sets the thread's own state.
    unsafe { SetLastError(error) };
    result
}

/// `notes` is called only if the thread is observed.
pub fn send(notes: impl FnOnce() -> Vec<Note>) {
    if_observed(|channel, token| {
        let message = Message {
            token,
            // SAFETY: it takes nothing, and cannot fail.
            process: unsafe { GetCurrentProcessId() },
            notes: notes(),
        };
        if message.notes.is_empty() {
            return;
        }
        let bytes = message.encode();
        // A program may close handles that are not its own, so a new connection is the second try.
        let is_sent = take_idle_pipe().is_some_and(|pipe| exchange(pipe, &bytes))
            || connect(channel).is_some_and(|pipe| exchange(pipe, &bytes));
        if let Some(reporter) = REPORTER.get().filter(|_| !is_sent) {
            reporter.lost[token as usize % reporter.lost.len()].fetch_add(1, SeqCst);
        }
    });
}

fn take_idle_pipe() -> Option<HANDLE> {
    let mut taken = IDLE_PIPES.iter().map(|it| it.swap(null_mut(), SeqCst));
    taken.find(|pipe| !pipe.is_null())
}

fn connect(channel: Channel) -> Option<HANDLE> {
    let (name, access) = (channel.pipe_name(), GENERIC_READ | GENERIC_WRITE);
    for _ in 0..CONNECT_TRIES {
        // SAFETY: the name ends with 0, and the arguments that are null are optional.
        unsafe {
            let pipe = CreateFileW(
                name.as_ptr(),
                access,
                0,
                null(),
                OPEN_EXISTING,
                0,
                null_mut(),
            );
            if pipe != INVALID_HANDLE_VALUE {
                SetNamedPipeHandleState(pipe, &PIPE_READMODE_MESSAGE, null(), null());
                return Some(pipe);
            }
            if GetLastError() != ERROR_PIPE_BUSY {
                break;
            }
            WaitNamedPipeW(name.as_ptr(), CONNECT_WAIT_MILLISECONDS);
        }
    }
    None
}

/// A handle that fails is left open, since its number may be the program's by now. For the same
/// reason this is no plain write, which could change one of the program's files.
fn exchange(pipe: HANDLE, bytes: &[u8]) -> bool {
    let (mut reply, mut count) = (0u8, 0);
    // SAFETY: each pointer comes with the size of what it points to.
    let is_answered = unsafe {
        let (data, size) = (bytes.as_ptr().cast(), bytes.len() as u32);
        let reply = (&raw mut reply).cast();
        TransactNamedPipe(pipe, data, size, reply, 1, &mut count, null_mut()) != 0
    };
    let keep = |it: &AtomicPtr<_>| {
        it.compare_exchange(null_mut(), pipe, SeqCst, SeqCst)
            .is_ok()
    };
    if is_answered && !IDLE_PIPES.iter().any(keep) {
        // SAFETY: the handle is ours, and no other thread has it.
        unsafe { CloseHandle(pipe) };
    }
    is_answered
}
