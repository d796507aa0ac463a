//! `floodlit completions` and `floodlit man`, both made from the flags' definitions.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Command;
use clap_complete::Shell;

use crate::Failure;
use crate::failure::print;

#[derive(clap::Args)]
pub struct CompletionArgs {
    /// The shell that will read it
    shell: Shell,
}

#[derive(clap::Args)]
pub struct ManArgs {
    /// Where floodlit.1 goes, and a page for each command
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn complete(args: CompletionArgs, definition: Command) -> Result<ExitCode, Failure> {
    // Without a command, `run` is meant.
    let run = definition.find_subcommand("run").into_iter();
    let flags = run.flat_map(Command::get_arguments);
    let flags: Vec<_> = flags.filter(|it| !it.is_positional()).cloned().collect();
    // The generators offer hidden commands too.
    let commands = definition.get_subcommands().filter(|it| !it.is_hide_set());
    let mut offered = Command::new("floodlit")
        .version(env!("CARGO_PKG_VERSION"))
        .args(flags)
        .subcommands(commands.cloned());
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut offered, "floodlit", &mut script);
    print(&String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
}

pub fn write_pages(ManArgs { folder }: ManArgs, definition: Command) -> Result<ExitCode, Failure> {
    let written = fs::create_dir_all(&folder);
    let written = written.and_then(|()| clap_mangen::generate_to(definition, &folder));
    written.map(|()| ExitCode::SUCCESS).map_err(|error| {
        let folder = folder.display();
        Failure::usage(format!(
            "cannot write the man pages to '{folder}': {error}. Name a folder that can be written"
        ))
    })
}
