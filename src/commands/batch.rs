//! `floodlit run-batch`: the command of an outside engine's action.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use floodlit_proto::grpc::batch::Step;
use floodlit_worker::batch;

#[derive(clap::Args)]
pub struct Args {
    /// Given to the process that the first one starts, to run the tests in
    root: Option<PathBuf>,
    /// Make no namespace
    #[arg(long)]
    container: bool,
}

pub fn run(args: Args) -> ExitCode {
    let ended = match args.root {
        Some(root) => Err((Step::Entering, batch::serve(&root))),
        None if args.container => batch::run_in_container(),
        None => batch::run(),
    };
    let Err((step, error)) = ended else {
        return ExitCode::SUCCESS;
    };
    // The client puts this into a message of its own.
    writeln!(io::stderr(), "{error}").ok();
    ExitCode::from(step as u8)
}
