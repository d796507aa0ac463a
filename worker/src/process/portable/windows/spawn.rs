//! Starts a program inside its attempt's job.
//!
//! `std::process` cannot give a program another `argv[0]` than its path, and lets it inherit the
//! pipes of other tests.
#![allow(unsafe_code)]

use std::io;
use std::marker::PhantomData;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use windows_sys::Win32::Foundation::{
    HANDLE, HANDLE_FLAG_INHERIT, STATUS_DLL_INIT_FAILED, STATUS_DLL_NOT_FOUND,
    STATUS_ENTRYPOINT_NOT_FOUND, STATUS_INVALID_IMAGE_FORMAT, STATUS_ORDINAL_NOT_FOUND,
    SetHandleInformation, WAIT_OBJECT_0,
};
use windows_sys::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, CREATE_UNICODE_ENVIRONMENT, CreateProcessW,
    DeleteProcThreadAttributeList, EXTENDED_STARTUPINFO_PRESENT, GetExitCodeProcess, INFINITE,
    InitializeProcThreadAttributeList, LPPROC_THREAD_ATTRIBUTE_LIST,
    PROC_THREAD_ATTRIBUTE_HANDLE_LIST, PROC_THREAD_ATTRIBUTE_JOB_LIST, PROCESS_INFORMATION,
    STARTF_USESTDHANDLES, STARTUPINFOEXW, UpdateProcThreadAttribute, WaitForSingleObject,
};

use super::command_line::{command_line, environment_block, wide};
use super::{ProcessTree, checked};
use crate::process::{Child, Env, Launch, Status, Streams};

/// What a program exits with when its libraries cannot be loaded.
const LOADER_FAILURES: [i32; 5] = [
    STATUS_DLL_INIT_FAILED,
    STATUS_DLL_NOT_FOUND,
    STATUS_ENTRYPOINT_NOT_FOUND,
    STATUS_INVALID_IMAGE_FORMAT,
    STATUS_ORDINAL_NOT_FOUND,
];

static LIBRARIES_MAY_BE_MISSING: AtomicBool = AtomicBool::new(false);

/// Programs here came from another machine, perhaps without their libraries. From now on that is a
/// fault of ours, and no exit status for `not` to turn into a pass.
#[cfg(feature = "fleet")]
pub fn expect_missing_libraries() {
    LIBRARIES_MAY_BE_MISSING.store(true, Relaxed);
}

pub fn spawn(launch: &Launch, streams: Streams, tree: &ProcessTree) -> io::Result<Child> {
    let (program, directory) = (wide(&launch.program)?, wide(&launch.directory)?);
    // A bare name, such as `cmd`, is for Windows to find.
    let is_found = Path::new(&launch.program).is_absolute();
    let mut line = wide(&command_line(&launch.args))?;
    let mut env = Env::from([tree.debug_server_variable()]);
    env.extend(Env::clone(&launch.env));
    let env = environment_block(&env)?;
    let handles = [&streams.stdin, &streams.stdout, &streams.stderr].map(|it| it.as_raw_handle());
    for handle in handles {
        // SAFETY: `streams` keeps the handle open.
        checked(unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) })?;
    }
    let jobs = tree.jobs();
    let mut attributes = Attributes::new(&[
        (PROC_THREAD_ATTRIBUTE_HANDLE_LIST, &handles),
        (PROC_THREAD_ATTRIBUTE_JOB_LIST, &jobs),
    ])?;
    let mut startup = STARTUPINFOEXW {
        lpAttributeList: attributes.as_list(),
        ..STARTUPINFOEXW::default()
    };
    let info = &mut startup.StartupInfo;
    (info.cb, info.dwFlags) = (size_of::<STARTUPINFOEXW>() as u32, STARTF_USESTDHANDLES);
    [info.hStdInput, info.hStdOutput, info.hStdError] = handles;
    // A group of its own keeps Ctrl-C from ending a command, which `not` would take for a pass.
    let flags =
        CREATE_NEW_PROCESS_GROUP | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT;
    let mut started = PROCESS_INFORMATION::default();
    // SAFETY: every pointer is to a local that outlives the call, and each string ends with 0. On
    // success the two new handles are ours alone.
    let process = unsafe {
        checked(CreateProcessW(
            if is_found {
                program.as_ptr()
            } else {
                ptr::null()
            },
            line.as_mut_ptr(),
            ptr::null(),
            ptr::null(),
            true.into(),
            flags,
            env.as_ptr().cast(),
            directory.as_ptr(),
            (&raw const startup).cast(),
            &mut started,
        ))?;
        drop(OwnedHandle::from_raw_handle(started.hThread));
        OwnedHandle::from_raw_handle(started.hProcess)
    };
    Ok(Child::new(move || wait(&process)))
}

/// The code is unsigned, as in Python: to lit, a crash is one more way to fail.
fn wait(process: &OwnedHandle) -> io::Result<Status> {
    let (process, mut code) = (process.as_raw_handle(), 0);
    // SAFETY: the handle is open, and `code` outlives the call.
    unsafe {
        checked((WaitForSingleObject(process, INFINITE) == WAIT_OBJECT_0).into())?;
        checked(GetExitCodeProcess(process, &mut code))?;
    }
    if LIBRARIES_MAY_BE_MISSING.load(Relaxed) && LOADER_FAILURES.contains(&code.cast_signed()) {
        let cause = format!("a program's libraries could not be loaded here ({code:#x})");
        return Err(io::Error::other(cause));
    }
    Ok(code.into())
}

/// Windows's list of attributes for a new process. It points to the handles that it was given.
struct Attributes<'a> {
    memory: Vec<usize>,
    handles: PhantomData<&'a [HANDLE]>,
}

impl<'a> Attributes<'a> {
    fn new(attributes: &[(u32, &'a [HANDLE])]) -> io::Result<Attributes<'a>> {
        let (count, mut bytes) = (attributes.len() as u32, 0);
        // SAFETY: the first call only gives the size, and the second gets that much memory.
        let memory = unsafe {
            InitializeProcThreadAttributeList(ptr::null_mut(), count, 0, &mut bytes);
            let mut memory = vec![0usize; bytes.div_ceil(size_of::<usize>())];
            let list = memory.as_mut_ptr().cast();
            checked(InitializeProcThreadAttributeList(
                list, count, 0, &mut bytes,
            ))?;
            memory
        };
        let mut list = Attributes {
            memory,
            handles: PhantomData,
        };
        for &(name, handles) in attributes {
            // SAFETY: the list is initialised, and cannot outlive `handles`.
            checked(unsafe {
                UpdateProcThreadAttribute(
                    list.as_list(),
                    0,
                    name as usize,
                    handles.as_ptr().cast(),
                    size_of_val(handles),
                    ptr::null_mut(),
                    ptr::null(),
                )
            })?;
        }
        Ok(list)
    }

    fn as_list(&mut self) -> LPPROC_THREAD_ATTRIBUTE_LIST {
        self.memory.as_mut_ptr().cast()
    }
}

impl Drop for Attributes<'_> {
    fn drop(&mut self) {
        // SAFETY: the list was initialised, and is not used again.
        unsafe { DeleteProcThreadAttributeList(self.as_list()) }
    }
}
