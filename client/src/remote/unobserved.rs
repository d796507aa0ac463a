//! Which tests may run where their reads cannot be observed.
//!
//! There a missing file shows only by failing the test, so a test that turns failure into success
//! must name nothing but what is shipped whole.

use std::path::{Path, PathBuf};

use floodlit_proto::Job;

/// Whether a command's failure may let the test pass. It errs towards yes.
pub(super) fn forgives_failure(job: &Job) -> bool {
    let is_negation = |word: &str| {
        let name = word.rsplit(['/', '\\']).next().unwrap_or(word);
        name == "!"
            || ["not", "not.exe"]
                .iter()
                .any(|it| name.eq_ignore_ascii_case(it))
    };
    commands(job).any(|command| command.contains("||") || words(command).any(is_negation))
}

/// Whether each of `named`, and each relative path, lies in one of the `whole` folders.
pub(super) fn stays_inside(job: &Job, named: &[PathBuf], whole: &[PathBuf]) -> bool {
    let is_inside = |path: &Path| whole.iter().any(|folder| path.starts_with(folder));
    let climbs = |word: &str| {
        !Path::new(word).is_absolute() && word.split(['/', '\\']).any(|it| it.ends_with(".."))
    };
    named.iter().all(|path| is_inside(path)) && !commands(job).flat_map(words).any(climbs)
}

fn commands(job: &Job) -> impl Iterator<Item = &str> {
    let lines = job.lines.iter().map(|line| &line.command);
    lines.chain(&job.argv).map(String::as_str)
}

fn words(command: &str) -> impl Iterator<Item = &str> {
    command.split(|c: char| c.is_whitespace() || "|&;()<>='\"".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(command: &str) -> Job {
        Job {
            argv: vec![command.to_owned()],
            ..Job::default()
        }
    }

    #[test]
    fn every_way_to_forgive_a_failure_is_seen() {
        for command in [
            "not a",
            r#""C:\b\NOT.EXE" a"#,
            "a;! b",
            "a||b",
            "a | /b/not c",
        ] {
            assert!(forgives_failure(&job(command)), "{command}");
        }
        assert!(!forgives_failure(&job("knot a | b --check-not=x && c")));
    }

    #[test]
    fn a_path_beside_or_above_the_folders_is_outside() {
        let stays =
            |command, named: &str| stays_inside(&job(command), &[named.into()], &["/suite".into()]);
        assert!(stays("not a b/c", "/suite/Inputs/a"));
        assert!(!stays("not a", "/suite2/a"));
        assert!(!stays("not a -I../b", "/suite/a"));
    }
}
