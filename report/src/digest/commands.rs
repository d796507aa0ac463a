//! The commands that the reports suggest for a failed test.

use crate::PageOptions;

const DEFAULT_RUN_COMMAND: &str = "floodlit -v";

pub(super) fn run_command(options: &PageOptions) -> &str {
    options
        .run_command
        .as_deref()
        .unwrap_or(DEFAULT_RUN_COMMAND)
}

/// Another of floodlit's commands on `paths`, with the flags of the command that runs a test.
pub(crate) fn subcommand(options: &PageOptions, name: &str, paths: &[&str]) -> String {
    let (program, flags) = floodlit_and_flags(options).unwrap_or(("floodlit", ""));
    let paths = Vec::from_iter(paths.iter().map(|path| shell_word(path)));
    let parts = [program, name, flags, &paths.join(" ")];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(" ")
}

/// `None` if another program runs the tests. Its flags would mean nothing to floodlit.
fn floodlit_and_flags(options: &PageOptions) -> Option<(&str, &str)> {
    let (program, mut flags) = first_word(run_command(options));
    for unwanted in ["run", "-v"] {
        if let (word, rest) = first_word(flags)
            && word == unwanted
        {
            flags = rest;
        }
    }
    let name = program.rsplit(['/', '\\']).next()?;
    matches!(name, "floodlit" | "floodlit.exe").then_some((program, flags))
}

fn first_word(command: &str) -> (&str, &str) {
    let command = command.trim();
    command.split_once(' ').unwrap_or((command, ""))
}

/// Quoted, so that a file's name can be pasted into a shell and stay a file's name.
pub(super) fn shell_word(path: &str) -> String {
    let path = if path.starts_with(['-', '@']) {
        format!("./{path}")
    } else {
        path.to_owned()
    };
    // Only a NUL cannot be quoted, and `one_line` has left none.
    shlex::try_quote(&path).unwrap_or_default().into_owned()
}
