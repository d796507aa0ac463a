//! What one of the kernel's names refers to.
#![allow(unsafe_code)]

use std::ffi::OsString;
use std::os::windows::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use floodlit_inputs::Reason;
use windows_sys::Win32::Storage::FileSystem::GetDriveTypeW;
use windows_sys::Win32::System::SystemInformation::GetSystemWindowsDirectoryW;

const DRIVE_REMOTE: u32 = 4;
const SYSTEM_ROOT: &str = r"\systemroot";
const VOLUMES: [&str; 2] = [r"\??\volume{", r"\device\harddiskvolume"];
const PIPE_FOLDERS: [&str; 2] = [r"\??\pipe", r"\device\namedpipe"];
/// These describe the machine, its console or its policies, give random numbers, or hold nothing.
const NOT_INPUTS: &[&str] = &[
    r"\??\con",
    r"\??\conin$",
    r"\??\conout$",
    r"\??\mountpointmanager",
    r"\??\nul",
    r"\??\srpdevice",
    r"\device\cng",
    r"\device\condrv",
    r"\device\deviceapi",
    r"\device\ksecdd",
    r"\device\mountpointmanager",
    r"\device\null",
    r"\device\srpdevice",
];

pub(super) enum Named {
    File(PathBuf),
    /// In small letters. It is empty for a pipe without a name.
    Pipe(String),
    /// A whole disk, which programs open to ask about it.
    Volume,
    NoInput,
    Unobservable(Reason),
}

pub(super) fn identify(name: &[u16]) -> Named {
    let shown = String::from_utf16_lossy(name);
    let lower = shown.to_lowercase();
    let below = |start: &str| {
        let rest = lower.strip_prefix(start)?;
        (rest.is_empty() || rest.starts_with('\\')).then(|| rest.trim_start_matches('\\'))
    };
    if let [
        b'\\',
        b'?',
        b'?',
        b'\\',
        drive @ b'a'..=b'z',
        b':',
        b'\\',
        ..,
    ] = lower.as_bytes()
    {
        let path = OsString::from_wide(&name[4..]).into();
        return on_drive(*drive, &lower[7..], path);
    }
    if below(SYSTEM_ROOT).is_some() {
        let start = r"\??\".encode_utf16().chain(windows_folder());
        return identify(&Vec::from_iter(
            start.chain(name[SYSTEM_ROOT.len()..].iter().copied()),
        ));
    }
    let is_last_name = |start| {
        lower
            .strip_prefix(start)
            .is_some_and(|it| !it.contains('\\'))
    };
    if VOLUMES.into_iter().any(is_last_name)
        || matches!(lower.as_bytes(), [b'\\', b'?', b'?', b'\\', _, b':'])
    {
        return Named::Volume;
    }
    if let Some(pipe) = PIPE_FOLDERS.into_iter().find_map(below) {
        return Named::Pipe(pipe.to_owned());
    }
    match NOT_INPUTS.iter().any(|it| below(it).is_some()) {
        true => Named::NoInput,
        false if below(r"\device\afd").is_some() => Named::Unobservable(Reason::Network),
        false => Named::Unobservable(Reason::VirtualFile(shown)),
    }
}

fn on_drive(drive: u8, rest: &str, path: PathBuf) -> Named {
    let facility = |what| Named::Unobservable(Reason::Facility(what));
    if is_remote(drive) {
        facility("a network drive")
    } else if rest.contains(|it| it < ' ' || "*?<>|\"".contains(it)) {
        // No file can have such a name.
        Named::NoInput
    } else if rest.contains(':') {
        facility("an alternate data stream")
    } else if rest.contains('/') || rest.split('\\').any(|it| it.ends_with(['.', ' '])) {
        facility("a name that most programs would take for another")
    } else {
        Named::File(path)
    }
}

pub(super) fn windows_folder() -> Vec<u16> {
    let mut folder = vec![0; 1024];
    // SAFETY: the buffer has that size.
    let length = unsafe { GetSystemWindowsDirectoryW(folder.as_mut_ptr(), 1024) };
    folder.truncate(length as usize);
    folder
}

fn is_remote(drive: u8) -> bool {
    static KNOWN: [OnceLock<bool>; 26] = [const { OnceLock::new() }; 26];
    let root = [drive, b':', b'\\', 0].map(u16::from);
    // SAFETY: the name ends with 0.
    let look = || unsafe { GetDriveTypeW(root.as_ptr()) } == DRIVE_REMOTE;
    *KNOWN[usize::from(drive - b'a')].get_or_init(look)
}
