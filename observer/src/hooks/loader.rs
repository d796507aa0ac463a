//! What the loader read, and where it looked in vain, before the hooks were in place.

use std::ptr::null_mut;

use windows_sys::Win32::Foundation::HMODULE;
use windows_sys::Win32::Storage::FileSystem::GetFullPathNameW;
use windows_sys::Win32::System::Environment::{GetCurrentDirectoryW, GetEnvironmentVariableW};
use windows_sys::Win32::System::LibraryLoader::{GetDllDirectoryW, GetModuleFileNameW};
use windows_sys::Win32::System::ProcessStatus::K32EnumProcessModules;
use windows_sys::Win32::System::SystemInformation::{GetSystemDirectoryW, GetWindowsDirectoryW};
use windows_sys::Win32::System::Threading::GetCurrentProcess;
use windows_sys::core::w;

use super::names::{fetch_text, join, of_path, split, wide};
use super::report::note;
use crate::{Call, Note};

const MOST_MODULES: usize = 2048;
/// Files with the program's name and one of these endings redirect its libraries.
const REDIRECTIONS: [&str; 2] = [".local", ".manifest"];
/// Windows loads these into every process without a search.
const NEVER_SEARCHED: [&str; 3] = ["ntdll.dll", "kernel32.dll", "kernelbase.dll"];

pub fn path_of(module: HMODULE) -> Option<Vec<u16>> {
    // SAFETY: the buffer has that size.
    fetch_text(|text, size| unsafe { GetModuleFileNameW(module, text, size) })
}

pub fn notes(own_module: HMODULE) -> Vec<Note> {
    try_notes(own_module).unwrap_or_else(|| vec![note(Call::Unfollowable, [])])
}

fn try_notes(own_module: HMODULE) -> Option<Vec<Note>> {
    let program = path_of(null_mut())?;
    // SAFETY: the buffer has that size.
    let working_folder = fetch_text(|text, size| unsafe { GetCurrentDirectoryW(size, text) })?;
    let folders = search_order(split(&program).0, &working_folder)?;
    let mut notes = vec![note(Call::Probe, of_path(&working_folder))];
    for ending in REDIRECTIONS {
        notes.push(note(Call::Read, [of_path(&program), wide(ending)].concat()));
    }
    for module in modules()?.into_iter().filter(|it| *it != own_module) {
        let path = path_of(module)?;
        let (found, name) = (of_path(&path), split(&path).1);
        // A manifest has chosen such a library.
        let side_by_side = wide(r"\WinSxS\");
        let is_side_by_side =
            (path.windows(side_by_side.len())).any(|it| is_same(it, &side_by_side));
        if !is_side_by_side && !NEVER_SEARCHED.iter().any(|it| is_same(&wide(it), name)) {
            let places = folders.iter().map(|it| full_name(&join(it, name)));
            let earlier = places.flatten().take_while(|it| !is_same(it, &found));
            // A file that is there was passed over for its content, such as its bitness.
            notes.extend(earlier.map(|it| note(Call::Read, it)));
        }
        notes.push(note(Call::Read, found));
    }
    Some(notes)
}

fn modules() -> Option<Vec<HMODULE>> {
    let (mut modules, mut needed) = (vec![null_mut(); MOST_MODULES], 0);
    let size = size_of_val(&modules[..]) as u32;
    // SAFETY: the buffer has that size.
    let listed = unsafe {
        K32EnumProcessModules(GetCurrentProcess(), modules.as_mut_ptr(), size, &mut needed)
    };
    modules.truncate(needed as usize / size_of::<HMODULE>());
    (listed != 0 && needed <= size).then_some(modules)
}

/// The order of Microsoft's "Dynamic-link library search order", in the safe mode that is the default.
fn search_order(program_folder: &[u16], working_folder: &[u16]) -> Option<Vec<Vec<u16>>> {
    // SAFETY: each buffer has that size, and the variable's name ends with 0.
    let (chosen, system, windows, path) = unsafe {
        (
            fetch_text(|text, size| GetDllDirectoryW(size, text)),
            fetch_text(|text, size| GetSystemDirectoryW(text, size))?,
            fetch_text(|text, size| GetWindowsDirectoryW(text, size))?,
            fetch_text(|text, size| GetEnvironmentVariableW(w!("PATH"), text, size)),
        )
    };
    let mut folders = vec![program_folder.to_vec()];
    // A parent's `SetDllDirectory` takes the working folder out of the order.
    let working_folder = chosen.is_none().then(|| working_folder.to_vec());
    folders.extend(chosen);
    folders.extend([system, join(&windows, &wide("System")), windows]);
    folders.extend(working_folder);
    let entries = path.iter().flat_map(|it| it.split(|it| *it == b';'.into()));
    folders.extend(entries.filter(|it| !it.is_empty()).map(<[u16]>::to_vec));
    Some(folders)
}

/// An entry of `PATH` may be relative, and may have either slash.
fn full_name(path: &[u16]) -> Option<Vec<u16>> {
    let path = [path, &[0]].concat();
    // SAFETY: the path ends with 0, and the buffer has that size.
    let fill = |text, size| unsafe { GetFullPathNameW(path.as_ptr(), size, text, null_mut()) };
    Some(of_path(&fetch_text(fill)?))
}

/// Taking one path for two only adds places.
fn is_same(one: &[u16], other: &[u16]) -> bool {
    let fold = |it: &u16| u8::try_from(*it).map_or(*it, |it| it.to_ascii_lowercase().into());
    one.iter().map(fold).eq(other.iter().map(fold))
}
