//! Works out the whole name of what a call refers to.

use std::ffi::c_void;
use std::ptr::null_mut;

use windows_sys::Wdk::Foundation::{NtQueryObject, OBJECT_ATTRIBUTES};
use windows_sys::Win32::Foundation::{HANDLE, UNICODE_STRING};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_TYPE_CHAR, FILE_TYPE_DISK, FILE_TYPE_PIPE, GetFileType, GetFinalPathNameByHandleW,
};

pub const SEPARATOR: u16 = b'\\' as u16;
const USUAL_LENGTH: usize = 512;
const OBJECT_NAME_CLASS: i32 = 1;

/// The start of `RTL_USER_PROCESS_PARAMETERS`.
#[repr(C)]
struct ProcessParameters {
    earlier_fields: [usize; 7],
    folder: UNICODE_STRING,
    folder_handle: HANDLE,
}

/// The start of the process environment block.
#[repr(C)]
struct ProcessBlock {
    earlier_fields: [*const c_void; 4],
    parameters: *const ProcessParameters,
}

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    fn RtlGetCurrentPeb() -> *const ProcessBlock;
}

pub fn wide(text: &str) -> Vec<u16> {
    text.encode_utf16().collect()
}

/// For the calls that fill a buffer, and return its length or else that it was too short.
pub fn fetch_text(fill: impl Fn(*mut u16, u32) -> u32) -> Option<Vec<u16>> {
    let mut text = vec![0; USUAL_LENGTH];
    loop {
        let length = fill(text.as_mut_ptr(), text.len() as u32) as usize;
        if length < text.len() {
            text.truncate(length);
            return (length > 0).then_some(text);
        }
        text.resize(2 * length, 0);
    }
}

/// The kernel's name for an absolute path, such as `C:\a`, `\\?\C:\a` or `\\server\share`.
pub fn of_path(path: &[u16]) -> Vec<u16> {
    let (start, rest) = match path {
        [SEPARATOR, SEPARATOR, 0x3f | 0x2e, SEPARATOR, rest @ ..] => (r"\??\", rest),
        [SEPARATOR, SEPARATOR, rest @ ..] => (r"\??\UNC\", rest),
        _ => (r"\??\", path),
    };
    [&wide(start), rest].concat()
}

pub fn join(folder: &[u16], name: &[u16]) -> Vec<u16> {
    match folder.ends_with(&[SEPARATOR]) || name.is_empty() {
        true => [folder, name].concat(),
        false => [folder, &[SEPARATOR], name].concat(),
    }
}

/// The folder, with its last separator, and the name in it.
pub fn split(path: &[u16]) -> (&[u16], &[u16]) {
    let last = path.iter().rposition(|it| *it == SEPARATOR);
    path.split_at(last.map_or(0, |at| at + 1))
}

/// # Safety
/// `string` is null, or is valid for as long as the result is used.
pub unsafe fn units<'a>(string: *const UNICODE_STRING) -> &'a [u16] {
    // SAFETY: the caller vouches for the string, whose length counts bytes.
    unsafe {
        match string.as_ref().filter(|it| !it.Buffer.is_null()) {
            Some(it) => std::slice::from_raw_parts(it.Buffer, usize::from(it.Length / 2)),
            None => &[],
        }
    }
}

pub fn of_handle(handle: HANDLE) -> Option<Vec<u16>> {
    // SAFETY: a process always has these blocks, and the calls accept any handle.
    unsafe {
        // Its name as it was given is quicker to get, and keeps a drive that `subst` made.
        let parameters = &*(*RtlGetCurrentPeb()).parameters;
        if handle == parameters.folder_handle {
            return Some(of_path(units(&parameters.folder)));
        }
        match GetFileType(handle) {
            FILE_TYPE_DISK => {
                let path =
                    fetch_text(|text, size| GetFinalPathNameByHandleW(handle, text, size, 0));
                Some(of_path(&path?))
            }
            FILE_TYPE_PIPE => Some(wide(r"\Device\NamedPipe\")),
            FILE_TYPE_CHAR => Some(wide(r"\Device\ConDrv")),
            _ => of_other_object(handle),
        }
    }
}

/// Such as the folder of all pipes. Asking this of a pipe could wait for a read on it to end.
fn of_other_object(handle: HANDLE) -> Option<Vec<u16>> {
    let mut memory = vec![0usize; USUAL_LENGTH];
    let (size, found) = (size_of_val(&memory[..]) as u32, memory.as_mut_ptr().cast());
    // SAFETY: the buffer has that size, and then starts with a string that points into it.
    let name = unsafe {
        let status = NtQueryObject(handle, OBJECT_NAME_CLASS, found, size, null_mut());
        (status == 0).then(|| units(found.cast()))?
    };
    (!name.is_empty()).then(|| name.to_vec())
}

/// `name` is relative to `root`, unless that is null.
pub fn below(root: HANDLE, name: &[u16]) -> Option<Vec<u16>> {
    match root.is_null() {
        true => Some(name.to_vec()),
        false => Some(join(&of_handle(root)?, name)),
    }
}

/// # Safety
/// `object` is null, or is valid.
pub unsafe fn of_object(object: *const OBJECT_ATTRIBUTES) -> Option<Vec<u16>> {
    // SAFETY: the caller vouches for it, and so for its name.
    unsafe { below(object.as_ref()?.RootDirectory, units((*object).ObjectName)) }
}
