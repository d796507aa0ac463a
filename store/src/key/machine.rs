//! What a test can learn of this machine without reading a file that is recorded.

use std::env::consts::{ARCH, OS};

/// Each name is the subject of "… has changed".
type Parts = Vec<(&'static str, String)>;

pub fn describe() -> Parts {
    let cores = std::thread::available_parallelism().map_or(0, usize::from);
    let machine = vec![
        ("the system", format!("{OS} {ARCH}")),
        ("the number of usable cores", cores.to_string()),
        ("the processor", processor()),
    ];
    [machine, process(), linux_process()].concat()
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
fn process() -> Parts {
    use rustix::fs::Mode;
    use rustix::process::{Resource, geteuid, getpriority_process, getrlimit, umask};

    let mask = umask(Mode::RWXG | Mode::RWXO);
    umask(mask);
    let limits = [
        ("the limit on the stack (ulimit -s)", Resource::Stack),
        ("the limit on virtual memory (ulimit -v)", Resource::As),
        ("the limit on data (ulimit -d)", Resource::Data),
        ("the limit on a file's size (ulimit -f)", Resource::Fsize),
        ("the limit on open files (ulimit -n)", Resource::Nofile),
        ("the limit on CPU time (ulimit -t)", Resource::Cpu),
        ("the limit on core files (ulimit -c)", Resource::Core),
        ("the limit on locked memory (ulimit -l)", Resource::Memlock),
        #[cfg(target_os = "linux")]
        ("the limit on file locks (ulimit -x)", Resource::Locks),
        #[cfg(target_os = "linux")]
        (
            "the limit on message queues (ulimit -q)",
            Resource::Msgqueue,
        ),
        #[cfg(target_os = "linux")]
        ("the limit on priority (ulimit -e)", Resource::Nice),
        #[cfg(target_os = "linux")]
        ("the limit on resident memory (ulimit -m)", Resource::Rss),
        #[cfg(target_os = "linux")]
        (
            "the limit on real-time priority (ulimit -r)",
            Resource::Rtprio,
        ),
        #[cfg(target_os = "linux")]
        ("the limit on real time (ulimit -R)", Resource::Rttime),
    ];
    let counts = [
        ("the limit on processes (ulimit -u)", Resource::Nproc),
        #[cfg(target_os = "linux")]
        (
            "the limit on pending signals (ulimit -i)",
            Resource::Sigpending,
        ),
    ];
    let limits = limits.map(|(name, it)| (name, format!("{:?}", getrlimit(it))));
    // The usual limits follow the size of the memory, which differs among a team's machines.
    let if_low = |it| getrlimit(it).current.filter(|it| *it < 1000);
    let counts = counts.map(|(name, it)| (name, format!("{:?}", if_low(it))));
    let rest = [
        (
            "the kernel's release",
            format!("{:?}", rustix::system::uname().release()),
        ),
        ("whether the user is root", geteuid().is_root().to_string()),
        ("the umask", format!("{:o}", mask.bits())),
        (
            "the nice value",
            format!("{:?}", getpriority_process(None).ok()),
        ),
    ];
    [&rest[..], &limits, &counts].concat()
}

#[cfg(windows)]
fn process() -> Parts {
    use crate::files::windows::{code_pages_and_locale, substituted_drives};

    vec![
        ("the locale or a code page", code_pages_and_locale()),
        // A handle tells the path below such a drive, so no fact may show where the drive leads.
        (
            "the set of drives that subst has made",
            substituted_drives(),
        ),
    ]
}

/// What else tests inherit, where `/proc` tells it.
fn linux_process() -> Parts {
    const FIELDS: [(&str, &str); 7] = [
        ("CapAmb", "the set of ambient capabilities"),
        ("CapBnd", "the bounding set of capabilities"),
        ("CapEff", "the set of effective capabilities"),
        ("NoNewPrivs", "no_new_privs"),
        ("Seccomp", "the seccomp mode"),
        ("SigBlk", "the set of blocked signals"),
        ("SigIgn", "the set of ignored signals"),
    ];
    /// Every test ignores SIGINT (2), and none ignores SIGPIPE (13) or SIGXFSZ (25). The C library
    /// keeps 32 and 33 for itself.
    const NOT_INHERITED: u64 = 1 << 1 | 1 << 12 | 1 << 24 | 0b11 << 31;
    let read = |name| std::fs::read(format!("/proc/thread-self/{name}")).unwrap_or_default();
    let (status, personality) = (read("status"), read("personality"));
    let status = String::from_utf8_lossy(&status);
    let field = |line: &str| {
        let (field, value) = line.split_once(':')?;
        let (_, name) = FIELDS.into_iter().find(|it| it.0 == field)?;
        let ignored = if field == "SigIgn" { NOT_INHERITED } else { 0 };
        Some((
            name,
            (u64::from_str_radix(value.trim(), 16).ok()? & !ignored).to_string(),
        ))
    };
    let personality = ("the personality", format!("{personality:?}"));
    status
        .lines()
        .filter_map(field)
        .chain([personality])
        .collect()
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
