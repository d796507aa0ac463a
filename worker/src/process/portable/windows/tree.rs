//! All the processes that one attempt started: a job object, which none of them can leave.
#![allow(unsafe_code)]

use std::io;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{ptr, thread};

use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Diagnostics::Debug::{
    SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX, SEM_NOOPENFILEERRORBOX, SetErrorMode,
};
use windows_sys::Win32::System::JobObjects::{
    CreateJobObjectW, JOB_OBJECT_LIMIT_BREAKAWAY_OK, JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation, QueryInformationJobObject,
    SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, QueryFullProcessImageNameW,
};

use super::checked;
use crate::process::{GRACE, TICK};

/// What lit's own kill gives.
const KILLED_CODE: u32 = 15;
const MOST_NAMED: usize = 64;
/// These outlast the commands that start them, by design: a console's host, and MSVC's servers for
/// debug information and for telemetry. They end with the job, and are no test's leak.
const HELPERS: [&str; 3] = [r"\system32\conhost.exe", r"\mspdbsrv.exe", r"\vctip.exe"];

/// Needs no process here: Windows ends a job's members when we die, by closing its handle.
pub struct CleanupProcess;

impl CleanupProcess {
    pub fn start(_folder: &Path) -> io::Result<CleanupProcess> {
        // SAFETY: it only sets flags. Tests inherit them, so no dialog waits for a click.
        unsafe {
            SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX);
        }
        Ok(CleanupProcess)
    }
}

pub struct ProcessTree {
    job: OwnedHandle,
    /// A program that asks to break away would fail to start in `job` alone, and it does not under
    /// lit. It leaves this one, and stays in `job`.
    inner_job: OwnedHandle,
    name: String,
}

/// `JOBOBJECT_BASIC_PROCESS_ID_LIST`, with room for more than one.
#[repr(C)]
struct Members {
    assigned: u32,
    listed: u32,
    ids: [usize; MOST_NAMED],
}

impl ProcessTree {
    pub fn new(
        _cleanup: Arc<CleanupProcess>,
        _temporary_folder: Option<String>,
    ) -> io::Result<ProcessTree> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let number = MADE.fetch_add(1, Relaxed);
        Ok(ProcessTree {
            job: make_job(
                JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
            )?,
            inner_job: make_job(JOB_OBJECT_LIMIT_BREAKAWAY_OK)?,
            name: format!("floodlit-{}-{number}", std::process::id()),
        })
    }

    /// The outer one first, as Windows nests them.
    pub(super) fn jobs(&self) -> [HANDLE; 2] {
        [self.job(), self.inner_job.as_raw_handle()]
    }

    /// MSVC's tools share one `mspdbsrv.exe` unless this variable tells them apart, and it would end
    /// with the job of the test that started it.
    pub(super) fn debug_server_variable(&self) -> (String, String) {
        ("_MSPDBSRV_ENDPOINT_".into(), self.name.clone())
    }

    fn job(&self) -> HANDLE {
        self.job.as_raw_handle()
    }

    /// A job object keeps no process from the console.
    pub fn do_without_terminal(&self) {}

    /// Returns whether it is surely empty. Looking is cheap here, so that is left to the caller.
    pub(in crate::process) fn close(&self) -> bool {
        false
    }

    /// A job forgets its members by itself.
    pub(in crate::process) fn forget_finished(&self) {}

    pub fn kill(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.job(), KILLED_CODE) };
        // Their files cannot be removed until they have gone.
        for _ in 0..GRACE.div_duration_f32(TICK) as u32 {
            if self.member_names().is_empty() {
                break;
            }
            thread::sleep(TICK);
        }
    }

    pub(in crate::process) fn member_names(&self) -> Vec<String> {
        let mut members = Members {
            assigned: 0,
            listed: 0,
            ids: [0; MOST_NAMED],
        };
        // SAFETY: the pointer and the size are those of `members`. If there are more than fit, the
        // call fails but still lists the first.
        unsafe {
            QueryInformationJobObject(
                self.job(),
                JobObjectBasicProcessIdList,
                (&raw mut members).cast(),
                size_of::<Members>() as u32,
                ptr::null_mut(),
            );
        }
        let ids = members.ids.iter().take(members.listed as usize);
        let is_helper = |path: &str| HELPERS.iter().any(|it| path.to_lowercase().ends_with(it));
        ids.map(|&id| program_of(id as u32).unwrap_or_else(|| format!("process {id}")))
            .filter(|program| !is_helper(program))
            .collect()
    }
}

fn make_job(flags: u32) -> io::Result<OwnedHandle> {
    // SAFETY: the result is null, or a new handle that is ours alone.
    let job = unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(ptr::null(), ptr::null())) };
    let job = OwnedHandle::try_from(job).map_err(|_| io::Error::last_os_error())?;
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags = flags;
    // SAFETY: the pointer and the size are those of `limits`.
    checked(unsafe {
        SetInformationJobObject(
            job.as_raw_handle(),
            JobObjectExtendedLimitInformation,
            (&raw const limits).cast(),
            size_of_val(&limits) as u32,
        )
    })?;
    Ok(job)
}

fn program_of(id: u32) -> Option<String> {
    // SAFETY: the result is null, or a new handle that is ours alone.
    let process = unsafe {
        HandleOrNull::from_raw_handle(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, 0, id))
    };
    let process = OwnedHandle::try_from(process).ok()?;
    let mut name = [0; 1024];
    let mut length = name.len() as u32;
    // SAFETY: `length` is the room in `name`.
    let found = unsafe {
        QueryFullProcessImageNameW(process.as_raw_handle(), 0, name.as_mut_ptr(), &mut length)
    };
    checked(found).ok()?;
    Some(String::from_utf16_lossy(name.get(..length as usize)?))
}
