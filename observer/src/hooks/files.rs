//! The hooks on ntdll's calls that name a file. Every runtime ends up in these.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

use windows_sys::Wdk::Foundation::OBJECT_ATTRIBUTES;
use windows_sys::Win32::Foundation::{HANDLE, UNICODE_STRING};
use windows_sys::Win32::Storage::FileSystem::FILE_RENAME_INFO;

use super::install::{Hook, hook};
use super::names::{self, SEPARATOR};
use super::report::{note, send};
use crate::{Call, Note};

/// An argument that is only passed on.
type Word = usize;
type Object = *const OBJECT_ATTRIBUTES;
type Pattern = *const UNICODE_STRING;

const FILE_OPEN: u32 = 1;
const RENAME_CLASSES: [u32; 2] = [10, 65];
const LINK_CLASSES: [u32; 2] = [11, 72];
const WILDCARDS: [u8; 5] = *b"*?<>\"";

pub static HOOKS: &[&Hook] = &[
    &CREATE,
    &OPEN,
    &PROBE,
    &STAT,
    &STAT_BY_NAME,
    &DELETE,
    &MAKE_PIPE,
    &LIST,
    &LIST_WITH_FLAGS,
    &SET_INFORMATION,
];

/// Folders in which a search for one name has begun. Its later calls come without the pattern.
static SEARCHED_BY_NAME: [AtomicPtr<c_void>; 64] = [const { AtomicPtr::new(null_mut()) }; 64];

fn search_slot(handle: HANDLE) -> &'static AtomicPtr<c_void> {
    &SEARCHED_BY_NAME[handle as usize / 4 % SEARCHED_BY_NAME.len()]
}

fn named(call: Call, name: Option<Vec<u16>>) -> Note {
    name.map_or_else(|| note(Call::Unfollowable, []), |name| note(call, name))
}

fn report(call: Call, object: Object, numbers: [u32; 3]) {
    send(|| {
        // SAFETY: the program passes it to the kernel.
        let note = named(call, unsafe { names::of_object(object) });
        vec![Note { numbers, ..note }]
    });
}

/// A new handle may have the number of one that was closed.
fn after_open(status: i32, opened: *mut HANDLE) -> i32 {
    if status >= 0 {
        // SAFETY: the kernel has just written it.
        let handle = unsafe { *opened };
        let _ = search_slot(handle).compare_exchange(handle, null_mut(), SeqCst, SeqCst);
    }
    status
}

fn report_listing(folder: HANDLE, pattern: Pattern) {
    send(|| {
        // SAFETY: the program passes it to the kernel.
        let pattern = unsafe { names::units(pattern) };
        if pattern.is_empty() && search_slot(folder).load(SeqCst) == folder {
            return Vec::new();
        }
        if pattern.is_empty() || WILDCARDS.iter().any(|it| pattern.contains(&u16::from(*it))) {
            return vec![named(Call::List, names::of_handle(folder))];
        }
        search_slot(folder).store(folder, SeqCst);
        vec![named(Call::Stat, names::below(folder, pattern))]
    });
}

/// A link's information has the same form as a rename's.
fn new_name(file: HANDLE, information: *const FILE_RENAME_INFO) -> Option<Vec<u16>> {
    // SAFETY: the program passes it to the kernel, and the name follows it with that many bytes.
    let (root, name) = unsafe {
        let length = information.as_ref()?.FileNameLength as usize / 2;
        let name = (&raw const (*information).FileName).cast();
        let name = std::slice::from_raw_parts(name, length);
        ((*information).RootDirectory, name)
    };
    match root.is_null() && !name.starts_with(&[SEPARATOR]) {
        true => Some(names::join(names::split(&names::of_handle(file)?).0, name)),
        false => names::below(root, name),
    }
}

hook!(CREATE = c"ntdll" c"NtCreateFile" (opened: *mut HANDLE, access: u32, object: Object,
    status: Word, size: Word, attributes: Word, sharing: Word, disposition: u32, options: u32,
    extended: Word, length: Word) |original| {
    report(Call::Open, object, [access, disposition, options]);
    let result = original(opened, access, object, status, size, attributes, sharing, disposition,
        options, extended, length);
    after_open(result, opened)
});

hook!(OPEN = c"ntdll" c"NtOpenFile" (opened: *mut HANDLE, access: u32, object: Object,
    status: Word, sharing: Word, options: u32) |original| {
    report(Call::Open, object, [access, FILE_OPEN, options]);
    after_open(original(opened, access, object, status, sharing, options), opened)
});

hook!(PROBE = c"ntdll" c"NtQueryAttributesFile" (object: Object, found: Word) |original| {
    report(Call::Probe, object, [0; 3]);
    original(object, found)
});

hook!(STAT = c"ntdll" c"NtQueryFullAttributesFile" (object: Object, found: Word) |original| {
    report(Call::Stat, object, [0; 3]);
    original(object, found)
});

hook!(STAT_BY_NAME = c"ntdll" c"NtQueryInformationByName" (object: Object, status: Word,
    found: Word, length: Word, class: Word) |original| {
    report(Call::Stat, object, [0; 3]);
    original(object, status, found, length, class)
});

hook!(DELETE = c"ntdll" c"NtDeleteFile" (object: Object) |original| {
    report(Call::Delete, object, [0; 3]);
    original(object)
});

hook!(MAKE_PIPE = c"ntdll" c"NtCreateNamedPipeFile" (opened: Word, access: Word, object: Object,
    status: Word, sharing: Word, disposition: Word, options: Word, kind: Word, read_mode: Word,
    completion: Word, instances: Word, inbound: Word, outbound: Word, timeout: Word) |original| {
    report(Call::MakePipe, object, [0; 3]);
    original(opened, access, object, status, sharing, disposition, options, kind, read_mode,
        completion, instances, inbound, outbound, timeout)
});

hook!(LIST = c"ntdll" c"NtQueryDirectoryFile" (folder: HANDLE, event: Word, routine: Word,
    context: Word, status: Word, found: Word, length: Word, class: Word, single: Word,
    pattern: Pattern, restart: Word) |original| {
    report_listing(folder, pattern);
    original(folder, event, routine, context, status, found, length, class, single, pattern, restart)
});

hook!(LIST_WITH_FLAGS = c"ntdll" c"NtQueryDirectoryFileEx" (folder: HANDLE, event: Word,
    routine: Word, context: Word, status: Word, found: Word, length: Word, class: Word,
    flags: Word, pattern: Pattern) |original| {
    report_listing(folder, pattern);
    original(folder, event, routine, context, status, found, length, class, flags, pattern)
});

// Any other change to a file needs an access that was reported when the file was opened.
hook!(SET_INFORMATION = c"ntdll" c"NtSetInformationFile" (file: HANDLE, status: Word,
    information: *const FILE_RENAME_INFO, length: Word, class: u32) |original| {
    if LINK_CLASSES.contains(&class) {
        send(|| vec![named(Call::Read, names::of_handle(file))]);
    }
    if LINK_CLASSES.contains(&class) || RENAME_CLASSES.contains(&class) {
        send(|| vec![named(Call::Replace, new_name(file, information))]);
    }
    original(file, status, information, length, class)
});
