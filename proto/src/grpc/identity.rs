//! What a test inherits from the client's process, wherever it runs.

use super::fleet::Identity;

impl Identity {
    /// This process's own, for its tests to appear to run as elsewhere.
    #[cfg(target_os = "linux")]
    pub fn of_this_process() -> Identity {
        use rustix::process::{self, Resource};
        let limit = |resource| Some(process::getrlimit(resource).current.unwrap_or(u64::MAX));
        Identity {
            user_id: process::geteuid().as_raw(),
            group_id: process::getegid().as_raw(),
            umask: umask(),
            stack_bytes: limit(Resource::Stack),
            address_space_bytes: limit(Resource::As),
            data_bytes: limit(Resource::Data),
            file_size_bytes: limit(Resource::Fsize),
        }
    }

    /// Only Linux's workers can take on a client's identity.
    #[cfg(not(target_os = "linux"))]
    pub fn of_this_process() -> Identity {
        Identity::default()
    }
}

/// The system call reads it only by setting it, which other threads would feel.
#[cfg(target_os = "linux")]
fn umask() -> Option<u32> {
    let status = std::fs::read("/proc/self/status").ok()?;
    let status = String::from_utf8_lossy(&status);
    let digits = status.lines().find_map(|it| it.strip_prefix("Umask:"))?;
    u32::from_str_radix(digits.trim(), 8).ok()
}
