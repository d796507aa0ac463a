//! What Windows knows of files and drives, and Rust's library does not tell.
#![allow(unsafe_code)]

use std::ffi::{OsStr, OsString};
use std::fs::{DirEntry, File};
use std::io;
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::fs::{MetadataExt, OpenOptionsExt};
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null;

use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
use windows_sys::Win32::Globalization::{GetACP, GetOEMCP, GetUserDefaultLCID};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_ATTRIBUTE_HIDDEN, FILE_ATTRIBUTE_READONLY,
    FILE_ATTRIBUTE_SYSTEM, FILE_BASIC_INFO, FILE_FLAG_OPEN_REPARSE_POINT, FileBasicInfo, FindClose,
    FindExInfoBasic, FindExSearchNameMatch, FindFirstFileExW, GetFileInformationByHandle,
    GetFileInformationByHandleEx, QueryDosDeviceW, WIN32_FIND_DATAW,
};

use super::Stamp;

/// In Windows's ticks of 100 ns, since 1601.
const UNIX_EPOCH_TICKS: i64 = 116_444_736_000_000_000;
/// Every run writes it anew, in the folder that `cmd` lists when it looks for a program.
const TEST_TIMES_FILE: &str = ".lit_test_times.txt";

fn wide(text: &OsStr) -> impl Iterator<Item = u16> {
    text.encode_wide().chain([0])
}

fn until_zero(units: &[u16]) -> OsString {
    OsString::from_wide(units.split(|it| *it == 0).next().unwrap_or_default())
}

/// The long name of what is at `path`, which starts with a drive and has only backslashes.
pub(super) fn name_on_disk(path: &Path) -> Option<OsString> {
    let name = path.file_name()?.as_encoded_bytes();
    if name.iter().any(|it| b"*?<>\"".contains(it)) {
        return None;
    }
    let path = Vec::from_iter(r"\\?\".encode_utf16().chain(wide(path.as_os_str())));
    let mut found = WIN32_FIND_DATAW::default();
    // SAFETY: the path ends with 0, and `found` has the form that this level asks for.
    unsafe {
        let (data, search) = ((&raw mut found).cast(), FindExSearchNameMatch);
        match FindFirstFileExW(path.as_ptr(), FindExInfoBasic, data, search, null(), 0) {
            INVALID_HANDLE_VALUE => return None,
            handle => FindClose(handle),
        };
    }
    Some(until_zero(&found.cFileName))
}

/// Opening a file with no access keeps no other process from it.
pub(super) fn stamp_at(path: &Path) -> Option<Stamp> {
    let mut options = File::options();
    let options = options.access_mode(0);
    let file = options
        .custom_flags(FILE_FLAG_OPEN_REPARSE_POINT)
        .open(path);
    let file = file.ok()?;
    let mut found = BY_HANDLE_FILE_INFORMATION::default();
    let mut times = FILE_BASIC_INFO::default();
    // SAFETY: the handle is open, and each pointer is to the structure that its call fills in.
    let is_known = unsafe {
        let (handle, size) = (file.as_raw_handle(), size_of_val(&times) as u32);
        GetFileInformationByHandle(handle, &mut found) != 0
            && GetFileInformationByHandleEx(handle, FileBasicInfo, (&raw mut times).cast(), size)
                != 0
    };
    let join = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    let nanoseconds = |ticks: i64| (ticks - UNIX_EPOCH_TICKS).saturating_mul(100);
    is_known.then(|| Stamp {
        device: found.dwVolumeSerialNumber.into(),
        inode: join(found.nFileIndexHigh, found.nFileIndexLow),
        size: join(found.nFileSizeHigh, found.nFileSizeLow),
        modified_ns: nanoseconds(times.LastWriteTime),
        changed_ns: nanoseconds(match times.ChangeTime {
            // FAT keeps none.
            0 => times.LastWriteTime,
            ticks => ticks,
        }),
    })
}

/// What a listing tells of a file beside its name, and apart from its times.
pub(super) fn as_listed(file: &DirEntry) -> io::Result<Vec<u8>> {
    if file.file_name() == TEST_TIMES_FILE {
        return Ok(Vec::new());
    }
    let found = file.metadata()?;
    let telling = FILE_ATTRIBUTE_READONLY | FILE_ATTRIBUTE_HIDDEN | FILE_ATTRIBUTE_SYSTEM;
    let attributes = found.file_attributes() & telling;
    Ok([found.len(), attributes.into()]
        .map(u64::to_le_bytes)
        .concat())
}

/// These come from the registry, and not from a variable.
pub(crate) fn code_pages_and_locale() -> String {
    // SAFETY: they take nothing, and cannot fail.
    format!("{:?}", unsafe {
        [GetACP(), GetOEMCP(), GetUserDefaultLCID()]
    })
}

/// Each drive that `subst` has made, with its folder.
pub(crate) fn substituted_drives() -> String {
    let describe = |letter| {
        let (drive, mut target) = (format!("{letter}:"), vec![0; 1024]);
        let name = Vec::from_iter(wide(drive.as_ref()));
        // SAFETY: the name ends with 0, and the buffer has that size.
        unsafe { QueryDosDeviceW(name.as_ptr(), target.as_mut_ptr(), target.len() as u32) };
        let target = until_zero(&target);
        Some(drive + target.to_string_lossy().strip_prefix(r"\??")?)
    };
    ('A'..='Z').filter_map(describe).collect()
}
