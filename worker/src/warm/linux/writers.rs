//! Whether a job that is not observed may write to the file of a warm tool.
//!
//! Linux refuses that, with "Text file busy", for as long as a parent runs.

use floodlit_lit_compat::syntax::{Command, internal_script, is_filecheck, simple_bash_script};
use floodlit_proto::{Job, Shell};

/// These only pass their arguments on to the command that follows.
const PREFIXES: [&str; 4] = ["!", "not", "--crash", "env"];

/// These write to no file that exists, unless their command names it.
const HARMLESS: &str = ": @echo cat cd cmp count cut diff echo export false grep head ls mkdir od rm \
    sed sort split-file tail test touch tr true uniq wc";

/// It errs towards yes. `is_tool` says whether a file's name is that of a program that was warmed.
pub fn may_write_a_tool(job: &Job, is_tool: impl Fn(&str) -> bool) -> bool {
    let lines = match job.shell() {
        Shell::Internal => internal_script(job).ok(),
        Shell::External => simple_bash_script(job),
        Shell::Cmd | Shell::None => None,
    };
    let is_harmless = |command: &Command| {
        let words = command.words.iter();
        let mut words =
            words.skip_while(|it| PREFIXES.contains(&file_name(&it.text)) || it.text.contains('='));
        let Some(program) = words.next().map(|word| file_name(&word.text)) else {
            return false;
        };
        let targets = command.redirects.iter().filter_map(|it| it.target.as_ref());
        let is_known = is_tool(program)
            || is_filecheck(program)
            || HARMLESS.split(' ').any(|it| it == program);
        program == "@echo"
            || is_known
                && words
                    .chain(targets)
                    .all(|it| !it.is_glob && !is_tool(file_name(&it.text)))
    };
    !lines.is_some_and(|lines| {
        lines
            .iter()
            .flatten()
            .flat_map(|(_, it)| it)
            .all(is_harmless)
    })
}

/// The last part of a path, or of a word such as `--output=path`.
pub fn file_name(word: &str) -> &str {
    word.rsplit(['/', '=']).next().unwrap_or(word)
}

#[cfg(test)]
mod tests {
    use floodlit_proto::ScriptLine;

    use super::*;

    #[test]
    fn only_known_programs_that_name_no_tool_are_harmless() {
        for (command, expected) in [
            ("/bin/llc a.ll -o - | FileCheck a.ll", false),
            ("env A=/b not --crash /bin/llc 2>&1 | grep x > out", false),
            ("cat new > /bin/llc", true),
            ("/bin/llc --output=/bin/llc", true),
            ("sed -i s/a/b/ /bin/*", true),
            ("sh update.sh", true),
        ] {
            let (label, command) = ("RUN".to_owned(), command.to_owned());
            let mut job = Job {
                lines: vec![ScriptLine { label, command }],
                ..Job::default()
            };
            job.set_shell(Shell::Internal);
            assert_eq!(
                may_write_a_tool(&job, |name| name == "llc"),
                expected,
                "{:?}",
                job.lines
            );
        }
    }
}
