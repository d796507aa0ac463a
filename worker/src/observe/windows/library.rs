//! Loads the observer's DLL into this process.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::mem::transmute;
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use floodlit_observer::{Channel, LIBRARY};
use floodlit_proto::Digest;
use tempfile::NamedTempFile;
use windows_sys::Win32::Storage::FileSystem::{FILE_SHARE_READ, GetShortPathNameW};
use windows_sys::Win32::System::LibraryLoader::{GetProcAddress, LoadLibraryW};

type Export = unsafe extern "system" fn() -> isize;
type Attach = extern "system" fn(Channel) -> bool;
type SetToken = extern "system" fn(u32) -> u32;

/// With the DLL's file, which nobody can change or replace while it is open.
static LOADED: OnceLock<(SetToken, File)> = OnceLock::new();

/// Says whose work a thread is doing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Token(pub u32);

/// Gives a thread its earlier token back, after a panic too.
struct Earlier(Token);

impl Drop for Earlier {
    fn drop(&mut self) {
        self.0.set();
    }
}

impl Token {
    pub const NONE: Token = Token(0);

    pub fn of_this_thread() -> Token {
        Earlier(Token::NONE.set()).0
    }

    pub fn during<T>(self, work: impl FnOnce() -> T) -> T {
        let _earlier = Earlier(self.set());
        work()
    }

    /// Returns the thread's last token.
    fn set(self) -> Token {
        Token(LOADED.get().map_or(0, |(set_token, _)| set_token(self.0)))
    }
}

pub(super) fn attach(channel: Channel) -> io::Result<()> {
    if LIBRARY.is_empty() {
        return Err(io::Error::other("on Windows that needs x86-64"));
    }
    // A DLL that is loaded cannot be removed, so all runs of one build share one file.
    let name = format!("floodlit-{:.16}.dll", Digest::of(LIBRARY).hash);
    let path = std::env::temp_dir().join(name);
    load(&path, channel).map_err(|error| {
        let hint = "a virus scanner may have refused it, or TMP must name another folder";
        io::Error::other(format!("cannot use {}: {error}; {hint}", path.display()))
    })
}

fn load(path: &Path, channel: Channel) -> io::Result<()> {
    let file = open_if_ours(path).or_else(|_| write(path).and_then(|()| open_if_ours(path)))?;
    // SAFETY: the path ends with 0, and the file is our own DLL.
    let library = unsafe { LoadLibraryW(wide(&in_ascii(path)?).as_ptr()) };
    if library.is_null() {
        return Err(io::Error::last_os_error());
    }
    let find = |name: &CStr| {
        // SAFETY: the library stays loaded, and the name ends with 0.
        unsafe { GetProcAddress(library, name.as_ptr().cast()) }.ok_or(ErrorKind::InvalidData)
    };
    let (attach, set_token) = (find(c"floodlit_attach")?, find(c"floodlit_set_token")?);
    // SAFETY: the DLL defines them with these types.
    let (attach, set_token) = unsafe {
        (
            transmute::<Export, Attach>(attach),
            transmute::<Export, SetToken>(set_token),
        )
    };
    if !attach(channel) {
        return Err(io::Error::other("its hooks could not be put in place"));
    }
    LOADED.get_or_init(|| (set_token, file));
    Ok(())
}

fn open_if_ours(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    let mut file = options.read(true).share_mode(FILE_SHARE_READ).open(path)?;
    let mut content = Vec::new();
    file.read_to_end(&mut content)?;
    match content == LIBRARY {
        true => Ok(file),
        false => Err(io::Error::other("it is not this build's DLL")),
    }
}

fn write(path: &Path) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(path.with_file_name(""))?;
    file.write_all(LIBRARY)?;
    // Another run may have put its own copy there meanwhile, which is as good.
    fs::rename(file.into_temp_path(), path).ok();
    Ok(())
}

fn wide(path: &Path) -> Vec<u16> {
    path.as_os_str().encode_wide().chain([0]).collect()
}

/// The DLL enters a process through its table of imports, which has only ASCII.
fn in_ascii(path: &Path) -> io::Result<PathBuf> {
    if path.as_os_str().is_ascii() {
        return Ok(path.to_owned());
    }
    let mut short = vec![0; 1024];
    // SAFETY: the path ends with 0, and the buffer has that size.
    let length = unsafe { GetShortPathNameW(wide(path).as_ptr(), short.as_mut_ptr(), 1024) };
    let short = OsString::from_wide(short.get(..length as usize).unwrap_or_default());
    match !short.is_empty() && short.is_ascii() {
        true => Ok(short.into()),
        false => Err(io::Error::other("its path has no form in ASCII")),
    }
}
