//! `floodlit history`.

use std::process::ExitCode;

use crate::Failure;
use crate::flags::Flags;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: Flags,
}

pub fn run(_: Args) -> Result<ExitCode, Failure> {
    Err(Failure::usage("this command is not written yet"))
}
