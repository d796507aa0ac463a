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
            umask: status_number("Umask:", 8).map(|it| it as u32),
            stack_bytes: limit(Resource::Stack),
            address_space_bytes: limit(Resource::As),
            data_bytes: limit(Resource::Data),
            file_size_bytes: limit(Resource::Fsize),
            open_files: limit(Resource::Nofile),
            cpu_seconds: limit(Resource::Cpu),
            core_file_bytes: limit(Resource::Core),
            locked_bytes: limit(Resource::Memlock),
            ignored_signals: status_number("SigIgn:", 16).map(|it| it & !NOT_INHERITED),
            blocked_signals: status_number("SigBlk:", 16),
            nice: process::getpriority_process(None).ok(),
            personality: std::fs::read_to_string("/proc/thread-self/personality")
                .ok()
                .and_then(|it| u32::from_str_radix(it.trim(), 16).ok()),
            pending_signals: limit(Resource::Sigpending),
            message_queue_bytes: limit(Resource::Msgqueue),
            file_locks: limit(Resource::Locks),
            resident_bytes: limit(Resource::Rss),
            nice_ceiling: limit(Resource::Nice),
            realtime_priority: limit(Resource::Rtprio),
            realtime_microseconds: limit(Resource::Rttime),
        }
    }

    /// Only Linux's workers can take on a client's identity.
    #[cfg(not(target_os = "linux"))]
    pub fn of_this_process() -> Identity {
        Identity::default()
    }
}

/// Every test ignores SIGINT (2), and none ignores SIGPIPE (13), SIGCHLD (17) or SIGXFSZ (25). The C
/// library keeps 32 and 33 for itself.
#[cfg(target_os = "linux")]
const NOT_INHERITED: u64 = 1 << 1 | 1 << 12 | 1 << 16 | 1 << 24 | 0b11 << 31;

/// The system call reads the umask only by setting it, which other threads would feel.
#[cfg(target_os = "linux")]
fn status_number(field: &str, radix: u32) -> Option<u64> {
    let status = std::fs::read("/proc/thread-self/status").ok()?;
    let status = String::from_utf8_lossy(&status);
    let digits = status.lines().find_map(|it| it.strip_prefix(field))?;
    u64::from_str_radix(digits.trim(), radix).ok()
}
