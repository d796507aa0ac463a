//! `floodlit debug`: one of a test's tools under a debugger.
//!
//! Each [`replay`] runs the test's lines in bash, as `show` writes them. One replay notes how each
//! program ends, so that [`choice`] can pick the tool. Another stops where that tool would start, and
//! gives the [`debugger`] its arguments, folder, environment and input.

mod choice;
mod debugger;
pub(super) mod jobs;
mod line_number;
mod replay;

use std::process::ExitCode;

use floodlit_lit_compat::python_text::shlex_quote;

use super::show::test::ChosenTest;
use crate::Failure;
use crate::flags::Flags;
use crate::signals::Signals;
use debugger::Debugger;
use replay::Replay;

#[derive(clap::Args)]
pub struct Args {
    /// The RUN line, by its number in the file [default: the one that fails]
    #[arg(long, value_name = "N")]
    line: Option<usize>,

    /// The program on that line, by its name [default: the one that fails, or that is checked]
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,

    /// The debugger, or any command to put before the tool [default: gdb or lldb]
    #[arg(long, value_name = "COMMAND")]
    with: Option<String>,

    #[command(flatten)]
    flags: Flags,
}

pub fn run(mut args: Args) -> Result<ExitCode, Failure> {
    let signals = Signals::catch()?;
    let debugger = Debugger::find(args.with.as_deref())?;
    let test = ChosenTest::select(&mut args.flags, "debug")?;
    let line = args.line.map(|number| line_number::find(&test, number));
    let line = line.transpose()?;

    // From here on there are files to remove, and Ctrl-C is meant for the debugger once it runs.
    signals.defer();
    let replay = Replay::new(&test, signals.flag())?;
    let target = choice::choose(&test, &replay, line, args.tool.as_deref(), &args.flags)?;
    let tool = replay.run_up_to(&target)?;
    let words = Vec::from_iter(tool.words().map(shlex_quote)).join(" ");
    (args.flags).note(format!("{}: {words}", test.location(target.line)));
    debugger.run(&tool)
}
