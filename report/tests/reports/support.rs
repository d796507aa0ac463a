use std::io::{self, Write};
use std::sync::Arc;

use floodlit_report::{Code, Run, Suite, TestRecord};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// Everything that some format might take for markup.
pub const HOSTILE: &str = "```\n````\n~~~\n</details>\n</script><script>window.ran=1</script>\n\
    <!-- <img src=x onerror=window.ran=1>\n]]> ]]\u{1}> &amp; @someone\n::error::no\n\
    \0\u{7}\u{1b}[31mred\u{1b}[0m\r# heading \u{fffd}\u{ffff} é";

pub fn record(path: &str, code: Code, output: &str) -> TestRecord {
    let suite = Suite {
        name: "demo".into(),
        id: 0,
        source_root: "/src/test".into(),
    };
    let mut test = TestRecord::new(Arc::new(suite), path, code);
    test.output = output.into();
    test.elapsed = Some(0.25);
    test
}

pub fn with_run<T>(tests: &[TestRecord], lit_major: u32, use_run: impl FnOnce(Run) -> T) -> T {
    use_run(Run {
        tests: &tests.iter().collect::<Vec<_>>(),
        elapsed: 1.5,
        lit_version: [lit_major, 1, 0],
    })
}

pub fn written(
    tests: &[TestRecord],
    write: impl FnOnce(&mut dyn Write, Run) -> io::Result<()>,
) -> String {
    let mut out = Vec::new();
    with_run(tests, 23, |run| write(&mut out, run)).unwrap();
    String::from_utf8(out).unwrap()
}

/// The internal shell's log of a test whose second RUN line printed `stderr`.
pub fn shell_log(stderr: &str) -> String {
    let quoted: String = stderr.lines().map(|line| format!("# | {line}\n")).collect();
    format!(
        "Exit Code: 1\n\nCommand Output (stdout):\n--\n\
         # RUN: at line 1\ntrue\n# executed command: true\n\
         # RUN: at line 2\ncook | FileCheck menu\n# executed command: cook\n\
         # executed command: FileCheck menu\n# .---command stderr------------\n\
         {quoted}# `-----------------------------\n\
         # error: command failed with exit status: 1\n\n--\n"
    )
}

/// FileCheck's complaint that `found` stands where a `CHECK-NEXT` wants `expected`.
pub fn next_line_error(file: &str, expected: &str, found: &str) -> String {
    format!(
        "{file}:7:15: error: CHECK-NEXT: expected string not found in input\n\
         ; CHECK-NEXT: {expected}\n              ^\n\
         <stdin>:1:6: note: scanning from here\nstart\n     ^\n\n\
         Input was:\n<<<<<<\n        1: start\nnext:7'0  X error: no match found\n\
         \x20       2: {found}\nnext:7'0 ~~~~\n>>>>>>\n"
    )
}

pub fn stale(path: &str, expected: &str, found: &str) -> TestRecord {
    let error = next_line_error(&format!("/src/test/{path}"), expected, found);
    record(path, Code::FAIL, &shell_log(&error))
}

pub const FIRST_FAILED: &str = "The first attempt, with shortcuts, failed";

pub fn passed_only_plainly(path: &str, failed_log: &str) -> TestRecord {
    let mut test = record(path, Code::PASS, "Exit Code: 0\n\nthe passing log\n");
    test.details_mut().flaky = true;
    test.add_other_attempt(FIRST_FAILED, failed_log);
    test
}

/// What a CommonMark parser makes of a comment.
#[derive(Debug, Default)]
pub struct Parsed {
    pub headings: Vec<String>,
    pub code_blocks: Vec<String>,
    pub html: String,
    /// Outside code, where GitHub looks for mentions. Pieces of HTML become spaces.
    pub prose: String,
}

pub fn parse_markdown(text: &str) -> Parsed {
    let mut parsed = Parsed::default();
    let (mut in_code, mut in_heading) = (false, false);
    for event in Parser::new_ext(text, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => {
                in_code = true;
                parsed.code_blocks.push(String::new());
            }
            Event::Start(Tag::Heading { .. }) => {
                in_heading = true;
                parsed.headings.push(String::new());
            }
            Event::End(TagEnd::CodeBlock | TagEnd::Heading(_)) => {
                (in_code, in_heading) = (false, false);
            }
            Event::Text(text) if in_code => *parsed.code_blocks.last_mut().unwrap() += &text,
            Event::Text(text) | Event::Code(text) if in_heading => {
                *parsed.headings.last_mut().unwrap() += &text;
            }
            Event::Text(text) => parsed.prose += &text,
            Event::Html(html) | Event::InlineHtml(html) => {
                parsed.html += &html;
                parsed.prose.push(' ');
            }
            Event::End(_) | Event::SoftBreak => parsed.prose.push('\n'),
            _ => {}
        }
    }
    parsed
}
