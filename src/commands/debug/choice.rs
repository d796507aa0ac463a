//! Picks the program to debug.

use floodlit_lit_compat::syntax::{is_filecheck, loose_words};
use floodlit_proto::Verdict;

use super::jobs::last_lines;
use super::line_number;
use super::replay::{Replay, Start, Trace};
use crate::Failure;
use crate::commands::show::test::ChosenTest;
use crate::flags::Flags;

/// They check a tool's output or handle files, so their failure points at another program.
const UTILITIES: &str = "[ awk cat chmod cmp count cp cut diff echo egrep false fgrep filecheck \
    grep head ln ls mkdir mv od printf rm sed sort split-file tail tee test touch tr true uniq wc";

/// They mostly carry the input or the output of the tool under test into another form.
const CONVERTERS: &str = "llvm-as llvm-bcanalyzer llvm-dis llvm-dwarfdump llvm-nm llvm-objdump \
    llvm-readelf llvm-readobj obj2yaml yaml2obj";

/// The statuses of a program whose reader has gone: SIGPIPE's, and the one that LLVM's tools use.
const BROKEN_PIPE: [u8; 2] = [141, 74];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Utility,
    Converter,
    Tool,
}

fn name(start: &Start) -> &str {
    start.program.rsplit('/').next().unwrap_or_default()
}

fn role(start: &Start) -> Role {
    let is_among = |names: &str| names.split_whitespace().any(|it| it == name(start));
    match () {
        _ if is_filecheck(&start.program) || is_among(UTILITIES) => Role::Utility,
        _ if is_among(CONVERTERS) => Role::Converter,
        _ => Role::Tool,
    }
}

/// `line` and `tool` are what the user asked for.
pub fn choose(
    test: &ChosenTest,
    replay: &Replay,
    line: Option<usize>,
    tool: Option<&str>,
    flags: &Flags,
) -> Result<Start, Failure> {
    let is_wanted = |start: &Start| match tool {
        Some(tool) => tool == name(start) || tool == start.program,
        None => role(start) != Role::Utility,
    };
    let count = test.job.lines.len();
    let line = line.or((count == 1).then_some(0));
    // Where there is no choice, the tool is not run first. It may be slow, or never end.
    if let Some(line) = line {
        let mut written = replay.written_on(line)?;
        written.retain(is_wanted);
        if written.len() == 1 {
            return Ok(written.remove(0));
        }
    }

    let trace = replay.trace(line.unwrap_or(count.saturating_sub(1)))?;
    match line {
        Some(line) if trace.line < line => {
            let goal = test.job.lines[line].label.replace("RUN: at ", "");
            return Err(replay.stopped_early(&trace.outcome, &goal));
        }
        None if trace.outcome.verdict() == Verdict::Pass => {
            let (file, hint) = (&test.job.test_file, line_number::hint(test));
            return Err(Failure::usage(format!("no line of {file} fails. {hint}")));
        }
        _ => {}
    }
    let (wanted, others): (Vec<&Start>, Vec<&Start>) =
        (trace.starts.iter().filter(|it| it.line == trace.line)).partition(|it| is_wanted(it));
    let earlier = || writer(test, &trace, is_wanted).filter(|_| line.is_none());
    let utility = || {
        others
            .last()
            .copied()
            .filter(|_| tool.is_none() && line.is_some())
    };
    let chosen = culprit(&wanted, &others).or_else(earlier).or_else(utility);
    let chosen = chosen.ok_or_else(|| no_tool(test, &trace, tool, &others))?;
    flags.note(explain(test, &trace, chosen, &wanted));
    Ok(chosen.clone())
}

fn has_crashed(start: &Start) -> bool {
    has_failed(start) && matches!(start.status, Some(129..=192))
}

fn has_failed(start: &Start) -> bool {
    (start.status).is_none_or(|status| status != 0 && !BROKEN_PIPE.contains(&status))
}

/// Among one line's programs. After the first failure in a pipeline, the later stages lack input.
fn culprit<'a>(wanted: &[&'a Start], others: &[&'a Start]) -> Option<&'a Start> {
    let first = |test: fn(&Start) -> bool| wanted.iter().copied().find(|it| test(it));
    let checker = others.iter().find(|it| has_failed(it));
    let is_checked = |start: &&Start| checker.is_none_or(|checker| start.precedes(checker));
    let checked = || (wanted.iter().copied()).max_by_key(|it| (is_checked(it), role(it)));
    first(has_crashed).or(first(has_failed)).or_else(checked)
}

/// For a line that only checks files: the last tool whose line names one of its scratch files, or
/// else the last tool.
fn writer<'a>(
    test: &ChosenTest,
    trace: &'a Trace,
    is_wanted: impl Fn(&Start) -> bool,
) -> Option<&'a Start> {
    let scratch_files = |line: usize| {
        let words = loose_words(&test.job.lines[line].command);
        let file = |word: &String| Some(word[word.find(&test.job.scratch_base)?..].to_owned());
        Vec::from_iter(words.iter().filter_map(file))
    };
    let checked = scratch_files(trace.line);
    (trace.starts.iter().filter(|it| is_wanted(it))).max_by_key(|start| {
        let shares_file = (scratch_files(start.line).iter()).any(|it| checked.contains(it));
        (shares_file, start.line, role(start))
    })
}

fn explain(test: &ChosenTest, trace: &Trace, chosen: &Start, wanted: &[&Start]) -> String {
    let cause = match chosen.status {
        None => format!("{} does not end in time", name(chosen)),
        _ if has_crashed(chosen) => format!("{} crashes", name(chosen)),
        _ if has_failed(chosen) => format!("{} fails the line", name(chosen)),
        _ if trace.outcome.verdict() == Verdict::Pass => "the line passes".into(),
        _ => format!("the line fails after {} has run", name(chosen)),
    };
    let mut others = Vec::from_iter(wanted.iter().map(|it| name(it)));
    others.retain(|it| *it != name(chosen));
    others.dedup();
    let location = test.location(trace.line);
    match others.join(" or ") {
        none if none.is_empty() => format!("{location}: {cause}"),
        others => format!("{location}: {cause}. Pass --tool to debug {others} instead"),
    }
}

fn no_tool(test: &ChosenTest, trace: &Trace, tool: Option<&str>, others: &[&Start]) -> Failure {
    let way_out = match Vec::from_iter(others.iter().map(|it| name(it))).join(", ") {
        none if none.is_empty() => line_number::hint(test),
        names => format!("Pass --tool with one of: {names}"),
    };
    Failure::usage(format!(
        "{}: this line starts no {}. {way_out}{}",
        test.location(trace.line),
        tool.unwrap_or("tool to debug"),
        last_lines(&trace.outcome.output)
    ))
}
