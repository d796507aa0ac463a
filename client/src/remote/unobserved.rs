//! Which tests may run where their reads cannot be observed.
//!
//! There a missing file shows only by failing the test, so a test that turns failure into success
//! must name nothing but what is shipped whole.

use std::path::Path;

use floodlit_lit_compat::syntax::loose_words;
use floodlit_proto::{Job, Shell};

/// Whether a command's failure may let the test pass. It errs towards yes.
pub(super) fn forgives_failure(job: &Job) -> bool {
    let is_negation = |word: &String| {
        let name = word.rsplit(['/', '\\', '=']).next().unwrap_or(word);
        name == "!"
            || ["not", "not.exe"]
                .iter()
                .any(|it| name.eq_ignore_ascii_case(it))
    };
    let forgives = |command: &str| {
        let operators = if job.pipefail {
            &["||", ";"]
        } else {
            &["|", ";"]
        };
        operators.iter().any(|it| command.contains(it))
            || loose_words(command).iter().any(is_negation)
    };
    // bash and cmd have many more ways.
    matches!(job.shell(), Shell::External | Shell::Cmd) || commands(job).any(forgives)
}

/// Whether a relative path may lead out of the folders.
pub(super) fn climbs_out(job: &Job) -> bool {
    let climbs = |word: String| {
        !Path::new(&word).is_absolute() && word.split(['/', '\\']).any(|it| it.ends_with(".."))
    };
    commands(job).flat_map(loose_words).any(climbs)
}

fn commands(job: &Job) -> impl Iterator<Item = &str> {
    let lines = job.lines.iter().map(|line| &line.command);
    lines.chain(&job.argv).map(String::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(command: &str) -> Job {
        Job {
            argv: vec![command.to_owned()],
            pipefail: true,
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
            "a; b",
            "a | /b/not c",
        ] {
            assert!(forgives_failure(&job(command)), "{command}");
        }
        assert!(!forgives_failure(&job("knot a | b --check-not=x && c")));
    }

    #[test]
    fn a_relative_path_may_climb_out() {
        assert!(!climbs_out(&job("not a b/c")));
        assert!(climbs_out(&job("not a -I../b")));
    }
}
