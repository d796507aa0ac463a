//! The checker that a test run uses in place of a FileCheck process.

use std::ops::RangeInclusive;

use crate::checker::{Checker, NumericScope, Silent};
use crate::defines::CommandLineSources;
use crate::flags::{self, Request};
use crate::input::Input;
use crate::matcher::{Budget, Matcher};
use crate::options::{DumpWhen, Options, Verbosity};
use crate::script::Script;
use crate::text::{canonicalize, eat, take_number};
use crate::words;

/// The major versions of LLVM whose FileCheck we have been compared with.
const KNOWN_VERSIONS: RangeInclusive<u32> = 18..=22;

/// The automaton's and the backtracker's allowance for a whole check, and for each input byte.
const STEPS: u64 = 20_000_000;
const STEPS_PER_BYTE: u64 = 500;

/// The in-process stand-in for FileCheck, which may only say yes. It does no I/O.
pub struct StandIn {
    options: Box<Options>,
    command_line: CommandLineSources,
}

impl StandIn {
    /// `args` exclude the program's name. `None` for a version or a flag that we do not know, for a
    /// usage error, and for anything that reads another file or prints on success.
    pub fn new(args: &[&[u8]], filecheck_opts: Option<&[u8]>, llvm_major: u32) -> Option<StandIn> {
        let from_environment = words::split(filecheck_opts.unwrap_or_default());
        let words = (from_environment.iter().map(Vec::as_slice)).chain(args.iter().copied());
        let is_plain = |word: &[u8]| !word.starts_with(b"@") && !word.contains(&0);
        if !KNOWN_VERSIONS.contains(&llvm_major) || !words.clone().all(is_plain) {
            return None;
        }
        let Ok(Request::Check(options)) = flags::parse(words) else {
            return None;
        };
        let is_quiet = options.verbosity() == Verbosity::Errors
            && options.dump_when() <= DumpWhen::Fail
            && !options.has_generic_flag;
        (is_quiet && options.check_file != b"-" && options.validate().is_ok()).then(|| StandIn {
            command_line: CommandLineSources::new(&options),
            options,
        })
    }

    /// The path as written.
    pub fn check_file(&self) -> &[u8] {
        &self.options.check_file
    }

    /// The path as written, or `None` for standard input.
    pub fn input_file(&self) -> Option<&[u8]> {
        self.options.input_file()
    }

    /// True only when the real FileCheck would exit with 0 and print nothing. False when it would
    /// not, and when we are unsure or the search takes too long.
    pub fn passes(&self, check_text: &[u8], input: &[u8]) -> bool {
        let options = &*self.options;
        if input.is_empty() && !options.allow_empty {
            return false;
        }
        let check_text = canonicalize(check_text, options.strict_whitespace);
        let input = canonicalize(input, options.strict_whitespace);
        let mut printed = Vec::new();
        let parsed = Script::parse(&check_text, options, &self.command_line, &mut printed);
        let Ok((script, values)) = parsed else {
            return false;
        };
        if !printed.is_empty() || script.is_unportable {
            return false;
        }
        let budget = Budget::Total(STEPS + STEPS_PER_BYTE * input.len() as u64);
        let checker = Checker {
            script: &script,
            options,
            // Using a forgotten variable always fails, so what passes this way passes either way.
            numeric_scope: NumericScope::EveryLabel,
            matcher: Matcher::new(Input::new(&input, options.ignore_case), values, budget),
            observer: &mut Silent,
        };
        checker.passes()
    }
}

/// The major version in the output of `FileCheck --version`, if that is LLVM's FileCheck and we
/// know the version.
pub fn known_llvm_major(version_output: &[u8]) -> Option<u32> {
    // A vendor's name may come before this, in place of LLVM's own first line.
    const MARKER: &[u8] = b"LLVM version ";
    let at = memchr::memmem::find(version_output, MARKER)?;
    let mut rest = &version_output[at + MARKER.len()..];
    let major = u32::try_from(take_number(&mut rest, 10)?).ok()?;
    let mut lines = rest.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let names_its_build =
        lines.any(|line| line.starts_with(b"Optimized build") || line.starts_with(b"DEBUG build"));
    (eat(&mut rest, ".") && names_its_build && KNOWN_VERSIONS.contains(&major)).then_some(major)
}
