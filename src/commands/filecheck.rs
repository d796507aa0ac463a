//! `floodlit filecheck`, and the binary under the name `FileCheck`.

use std::ffi::OsString;
use std::process::ExitCode;

use crate::Failure;

#[derive(clap::Args)]
pub struct Args {
    /// FileCheck's own arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    Ok(check("FileCheck".into(), args.words))
}

pub fn check(program: OsString, mut words: Vec<OsString>) -> ExitCode {
    words.insert(0, program);
    ExitCode::from(floodlit_filecheck::main(words))
}
