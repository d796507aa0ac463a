//! What a test can learn of this machine without reading a file that is recorded.

use std::env::consts::{ARCH, OS};

pub fn describe() -> String {
    let cores = std::thread::available_parallelism().map_or(0, usize::from);
    format!(
        "{OS} {ARCH} {cores}\n{}\n{}\n{}",
        processor(),
        process(),
        linux_process()
    )
}

#[cfg(target_os = "linux")]
fn processor() -> String {
    use std::io::{BufRead, BufReader};

    let Ok(file) = std::fs::File::open("/proc/cpuinfo") else {
        return String::new();
    };
    first_processor(BufReader::new(file).lines().map_while(Result::ok))
}

/// The model and the features, without the clock rate and the numbering, which vary.
#[cfg(target_os = "linux")]
fn first_processor(lines: impl Iterator<Item = String>) -> String {
    const FIELDS: [&str; 15] = [
        "CPU architecture",
        "CPU implementer",
        "CPU part",
        "CPU variant",
        "Features",
        "cpu",
        "cpu family",
        "facilities",
        "features",
        "flags",
        "isa",
        "model",
        "model name",
        "uarch",
        "vendor_id",
    ];
    let is_kept = |line: &String| {
        let field = line.split(':').next().unwrap_or_default();
        FIELDS.contains(&field.trim())
    };
    let first = lines.take_while(|line| !line.is_empty());
    first.filter(is_kept).collect::<Vec<_>>().join("\n")
}

#[cfg(all(unix, not(target_os = "linux")))]
fn processor() -> String {
    let names = ["-i", "hw.model", "machdep.cpu", "hw.optional"];
    let sysctl = std::process::Command::new("sysctl").args(names).output();
    String::from_utf8_lossy(&sysctl.map(|output| output.stdout).unwrap_or_default()).into_owned()
}

#[cfg(windows)]
fn processor() -> String {
    std::env::var("PROCESSOR_IDENTIFIER").unwrap_or_default()
}

/// The kernel, and what tests inherit from this process.
#[cfg(unix)]
fn process() -> String {
    use rustix::fs::Mode;
    use rustix::process::{Resource, geteuid, getrlimit, umask};

    let mask = umask(Mode::RWXG | Mode::RWXO);
    umask(mask);
    let limits = [
        Resource::Stack,
        Resource::As,
        Resource::Data,
        Resource::Fsize,
        Resource::Nofile,
        Resource::Cpu,
        Resource::Core,
        Resource::Memlock,
    ];
    #[cfg(target_os = "linux")]
    let (limits, counts) = {
        use Resource::{Locks, Msgqueue, Nice, Nproc, Rss, Rtprio, Rttime, Sigpending};
        let rarer = [Locks, Msgqueue, Nice, Rss, Rtprio, Rttime];
        ([&limits[..], &rarer].concat(), [Nproc, Sigpending])
    };
    #[cfg(not(target_os = "linux"))]
    let counts = [Resource::Nproc];
    let limits = limits.into_iter().map(getrlimit);
    format!(
        "{:?} root={} umask={:o} {:?} counts={:?} nice={:?} terminal={}",
        rustix::system::uname().release(),
        geteuid().is_root(),
        mask.bits(),
        Vec::from_iter(limits.map(|it| (it.current, it.maximum))),
        // The usual limits follow the size of the memory, which differs among a team's machines.
        counts.map(|it| getrlimit(it).current.filter(|it| *it < 1000)),
        rustix::process::getpriority_process(None).ok(),
        std::fs::File::open("/dev/tty").is_ok(),
    )
}

#[cfg(windows)]
fn process() -> String {
    String::new()
}

/// What else tests inherit, where `/proc` tells it.
fn linux_process() -> String {
    const FIELDS: [&str; 7] = [
        "CapAmb",
        "CapBnd",
        "CapEff",
        "NoNewPrivs",
        "Seccomp",
        "SigBlk",
        "SigIgn",
    ];
    /// Every test ignores SIGINT (2), and none ignores SIGPIPE (13) or SIGXFSZ (25). The C library
    /// keeps 32 and 33 for itself.
    const NOT_INHERITED: u64 = 1 << 1 | 1 << 12 | 1 << 24 | 0b11 << 31;
    let read = |name| std::fs::read(format!("/proc/thread-self/{name}")).unwrap_or_default();
    let (status, personality) = (read("status"), read("personality"));
    let status = String::from_utf8_lossy(&status);
    let field = |line: &str| {
        let (name, value) = line.split_once(':').filter(|it| FIELDS.contains(&it.0))?;
        let ignored = if name == "SigIgn" { NOT_INHERITED } else { 0 };
        Some(u64::from_str_radix(value.trim(), 16).ok()? & !ignored)
    };
    format!(
        "{:?} {personality:?}",
        Vec::from_iter(status.lines().filter_map(field))
    )
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn features_count_and_the_clock_does_not() {
        let describe = |clock: &str, flags: &str| {
            let text = format!("processor\t: 0\ncpu MHz\t\t: {clock}\nflags\t\t: {flags}\n");
            first_processor(text.lines().map(String::from))
        };
        assert_eq!(describe("800", "sse"), describe("3000", "sse"));
        assert_ne!(describe("800", "sse"), describe("800", "sse avx"));
    }
}
