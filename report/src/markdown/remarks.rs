//! The lines between the counts and the failures, and the comment's links.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::escape::code_span;
use crate::digest::Failure;
use crate::functions::count_by_function;
use crate::page::stopped_early_warning;
use crate::review::short_commit;
use crate::text::counted;
use crate::{Code, Counts, NotedRun, Review, Verdict};

const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');
const IN_URL: &AsciiSet = &IN_PATH
    .remove(b':')
    .remove(b'%')
    .remove(b'?')
    .remove(b'=')
    .remove(b'&')
    .remove(b'+');

pub(super) fn remarks(NotedRun { run, review, .. }: NotedRun, failures: &[&Failure]) -> String {
    let counts = Counts::of(run.tests);
    let passes = run
        .tests
        .iter()
        .filter(|it| it.code.verdict() == Verdict::Passed);
    let (cached, spared) = (
        passes.filter(|it| it.cached).count(),
        count_by_function(run),
    );
    let with_code = |code: Code| run.tests.iter().filter(|it| it.code == code).count();
    let (left_out, unsupported) = (with_code(Code::EXCLUDED), with_code(Code::UNSUPPORTED));
    let sentences = [
        (review.commit.as_ref()).map(|it| format!("Tested at {}.", code_span(&short_commit(it)))),
        (cached > 0).then(|| {
            // JUnit names no worker, and does not tell a cached pass from one that ran.
            let is_known = run.tests.iter().any(|it| !it.worker.is_empty());
            let ran = if is_known { counts.passed - cached } else { 0 };
            let cached = cached.saturating_sub(spared);
            breakdown(
                "Passed",
                [
                    (ran, "ran"),
                    (cached, "from the cache"),
                    (spared, "spared by function"),
                ],
            )
        }),
        (left_out + unsupported > 0).then(|| {
            breakdown(
                "Skipped",
                [
                    (left_out, "left out by selection"),
                    (unsupported, "unsupported"),
                ],
            )
        }),
        (review.report_url.as_ref()).map(|it| format!("[The full report]({})", url(it))),
    ];
    let known = failures.iter().filter(|failure| failure.is_known()).count();
    let tally = review
        .tally(run.tests)
        .map(|it| format!("**Failures: {it}.**"));
    let tally = tally.or((known > 0).then(|| {
        let new = counted(failures.len() - known, "new failure");
        format!("{new}; {known} flaky or also failing on the base branch.")
    }));
    let paragraphs = [
        stopped_early_warning(run).map(|it| format!("**{it}**")),
        tally,
        Some(Vec::from_iter(sentences.into_iter().flatten()).join(" ")).filter(|it| !it.is_empty()),
    ];
    paragraphs
        .into_iter()
        .flatten()
        .map(|it| it + "\n\n")
        .collect()
}

fn breakdown<const N: usize>(heading: &str, parts: [(usize, &str); N]) -> String {
    let parts = parts.iter().filter(|(count, _)| *count > 0);
    let parts = Vec::from_iter(parts.map(|(count, what)| format!("{count} {what}")));
    format!("{heading}: {}.", parts.join(", "))
}

/// The failure's name, as a link to it in the report if there is one.
pub(super) fn linked_name(failure: &Failure) -> String {
    let name = code_span(&failure.name);
    let Some(report) = &failure.review.report_url else {
        return name;
    };
    let test = utf8_percent_encode(&failure.name, IN_PATH);
    format!("[{name}]({}#test={test})", url(report))
}

/// `FILE:LINE`, as a link to that line if the file is in the repository.
pub(super) fn linked_place(failure: &Failure, file: &str, line: u32) -> String {
    let place = code_span(&format!("{file}:{line}"));
    let Review {
        files_url: Some(files),
        commit: Some(commit),
        ..
    } = failure.review
    else {
        return place;
    };
    if !failure.files_in_checkout.iter().any(|it| it == file) {
        return place;
    }
    let path = utf8_percent_encode(&format!("{commit}/{file}"), IN_PATH).to_string();
    format!("[{place}]({}/{path}#L{line})", url(files))
}

fn url(text: &str) -> String {
    utf8_percent_encode(text, IN_URL).to_string()
}
