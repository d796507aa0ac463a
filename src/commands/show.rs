//! `floodlit show`: a test as a script.

mod script;
pub(super) mod test;

use std::process::ExitCode;

use crate::Failure;
use crate::failure::print;
use crate::flags::Flags;
use test::ChosenTest;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: Flags,
}

pub fn run(Args { mut flags }: Args) -> Result<ExitCode, Failure> {
    let test = ChosenTest::select(&mut flags, "show")?;
    print(&script::write(&test)?).map(|()| ExitCode::SUCCESS)
}
