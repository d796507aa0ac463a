//! Reading the stack that LLVM's crash handler or a sanitizer printed.

use crate::text::head;

const FRAMES_SHOWN: usize = 5;
/// The handler's own frames are among this many.
const HANDLER_DEPTH: usize = 16;
const FRAME_LIMIT: usize = 4000;

/// The functions that report a crash, and did not cause it.
const HANDLERS: [&str; 22] = [
    "CleanupOnSignal",
    "CrashRecoverySignalHandler",
    "HandleCrash",
    "PrintStackTrace",
    "PrintStackTraceSignalHandler",
    "RunSignalHandlers",
    "SignalHandler",
    "abort",
    "assert_fail",
    "assert_fail_base",
    "assert_rtn",
    "gsignal",
    "llvm_unreachable_internal",
    "pthread_kill",
    "pthread_kill_implementation",
    "pthread_kill_internal",
    "raise",
    "reportFatalInternalError",
    "report_fatal_error",
    "restore_rt",
    "sigaction",
    "sigtramp",
];

#[derive(Default)]
pub(super) struct Stack {
    /// The last entry of LLVM's "Stack dump", such as the pass that was running and its function.
    pub activity: Option<String>,
    /// The first few that are not the handler's.
    pub frames: Vec<Frame>,
}

pub(super) struct Frame {
    number: u32,
    /// Without its parameters and template arguments. Empty if the frame has no name.
    function: String,
    /// A source line, or else the program or library of a frame that has no name.
    place: String,
}

impl Stack {
    pub fn read(lines: &[&str]) -> Stack {
        let dump = lines.iter().skip_while(|line| **line != "Stack dump:");
        let activity = dump.skip(1).map_while(|line| dump_entry(line)).last();
        let frames = lines.iter().filter_map(|line| Frame::read(line));
        let mut frames: Vec<Frame> = frames.take(HANDLER_DEPTH + FRAMES_SHOWN).collect();
        let restart = |pair: &[Frame]| pair[1].number <= pair[0].number;
        let first_stack = frames.windows(2).position(restart).map(|last| last + 1);
        frames.truncate(first_stack.unwrap_or(usize::MAX));

        let handler = (frames.iter().take(HANDLER_DEPTH)).rposition(Frame::is_handlers);
        let frames = frames.into_iter().skip(handler.map_or(0, |last| last + 1));
        let frames = frames.skip_while(Frame::is_unnamed_in_libc);
        Stack {
            activity: (activity.filter(|it| !it.starts_with("Program arguments"))).map(Into::into),
            frames: frames.take(FRAMES_SHOWN).collect(),
        }
    }

    /// Whether the crash handler, and not the program, wrote the line.
    pub fn has_line(line: &str) -> bool {
        let starts = ["PLEASE submit a bug report", "Stack dump"];
        starts.iter().any(|it| line.starts_with(it)) || Frame::read(line).is_some()
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        let frames = (self.frames.iter()).map(|it| format!("#{} {}", it.number, it.describe()));
        self.activity.clone().into_iter().chain(frames)
    }
}

/// `2.<tab>Running pass "a" on function "f"`.
fn dump_entry(line: &str) -> Option<&str> {
    let (number, entry) = line.split_once(".\t")?;
    number.parse::<u32>().ok().map(|_| entry)
}

impl Frame {
    /// `#3 0x7f00 [in] NAME PLACE`, or without a symbolizer `3 libLLVM.so 0x7f00 NAME + 12`.
    fn read(line: &str) -> Option<Frame> {
        let (before, rest) = head(line, FRAME_LIMIT).split_once(" 0x")?;
        let (number, module) = match Vec::from_iter(before.split_whitespace())[..] {
            [number] => (number.strip_prefix('#')?, None),
            [number, module] => (number, Some(module)),
            _ => return None,
        };
        let (address, rest) = rest.split_once(' ').unwrap_or((rest, ""));
        u64::from_str_radix(address, 16).ok()?;
        let rest = rest.strip_prefix("in ").unwrap_or(rest).trim();
        let rest = rest.split(" (BuildId: ").next().unwrap_or(rest);
        let (name, place) = match module {
            Some(module) => (rest.rsplit_once(" + ").map_or(rest, |it| it.0), module),
            None => rest.rsplit_once(' ').unwrap_or(("", rest)),
        };
        let is_module = module.is_some() || place.starts_with('(');
        let place = match place.strip_suffix(":0:0").or(place.strip_suffix(":0")) {
            _ if is_module && !name.is_empty() => "",
            _ if is_module => place.trim_matches(['(', ')']).rsplit('/').next()?,
            without_line => without_line.unwrap_or(place),
        };
        Some(Frame {
            number: number.parse().ok()?,
            function: without_arguments(name),
            place: place.to_owned(),
        })
    }

    pub fn describe(&self) -> String {
        format!("{} {}", self.function, self.place)
            .trim()
            .to_owned()
    }

    fn is_handlers(&self) -> bool {
        let name = self.function.rsplit("::").next().unwrap_or_default();
        let name = name.trim_start_matches("__GI_").trim_start_matches('_');
        HANDLERS.contains(&name.split('.').next().unwrap_or(name))
    }

    fn is_unnamed_in_libc(&self) -> bool {
        let libraries = ["libc.so", "libpthread.so"];
        self.function.is_empty() && libraries.iter().any(|it| self.place.starts_with(it))
    }
}

/// One C++ signature can fill several lines of a terminal.
fn without_arguments(signature: &str) -> String {
    let signature = signature.replace("(anonymous namespace)::", "");
    let (mut name, mut depth) = (String::new(), 0usize);
    for c in signature.chars() {
        let is_operator = || name.trim_end_matches(['<', '>', '-']).ends_with("operator");
        match c {
            _ if depth == 0 && is_operator() && c != '(' => name.push(c),
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ if depth == 0 => name.push(c),
            _ => {}
        }
    }
    name.trim().trim_end_matches(" const").to_owned()
}
