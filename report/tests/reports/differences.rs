//! Which words of a failed check are marked, and which failures that puts together.

use floodlit_report::{Code, PageOptions, TestRecord, write_markdown};

use crate::support::{next_line_error, parse_markdown, record, shell_log, stale, written};

fn markdown(tests: &[TestRecord]) -> String {
    written(tests, |out, run| {
        write_markdown(out, run, &PageOptions::default())
    })
}

/// The pieces of the pattern, and of the line that was found, at which the markdown points.
fn marked(test: TestRecord) -> [String; 2] {
    let block = parse_markdown(&markdown(&[test])).code_blocks.remove(0);
    let lines = Vec::from_iter(block.lines());
    [("- ex", 'v', -1), ("+ found", '^', 1)].map(|(label, sign, offset)| {
        let at = lines.iter().position(|it| it.starts_with(label)).unwrap();
        let pointers = at.checked_add_signed(offset).and_then(|at| lines.get(at));
        let pointers = pointers.filter(|it| it.starts_with("   ")).unwrap_or(&"");
        let pairs = lines[at].chars().zip(pointers.chars());
        let kept: String = pairs
            .map(|(c, pointer)| if pointer == sign { c } else { '\0' })
            .collect();
        Vec::from_iter(kept.split('\0').filter(|it| !it.is_empty())).join("|")
    })
}

#[test]
fn what_a_variable_or_a_regex_matches_is_no_difference() {
    for (pattern, found, marks) in [
        (
            "[[A:%.*]] = and i32 [[X:%.*]], 255",
            "%a = shl i32 %x, 2",
            ["and|255", "shl|2"],
        ),
        (
            "[[A:%.*]] = add i8 [[B]], 1",
            "%a = add nsw i8 %b, 2",
            ["1", "nsw|2"],
        ),
        (
            "mov v{{[0-9]+}}, s{{[0-9]+}}",
            "mov v12, v3",
            ["s{{[0-9]+}}", "v3"],
        ),
        (
            "load s[[[A:[0-9]+]]:[[#N]]], 0",
            "load s[4:5], 8",
            ["0", "8"],
        ),
        ("call @f({{.*}}) #1", "call @f(i8 1, i8 2) #2", ["1", "2"]),
        (
            "call @f({{.*}}) nounwind #1",
            "call @f() #1",
            ["nounwind", ""],
        ),
        ("add i32", "%a = sub i32 %x, 1", ["add", "sub"]),
        (
            "ptr nocapture",
            "ptr captures(none) %p",
            ["nocapture", "captures(none)"],
        ),
        ("é {{(}} è", "é x à", ["è", "à"]),
        ("salt", "sugar", ["", ""]),
    ] {
        assert_eq!(marked(stale("a", pattern, found)), marks, "{pattern}");
    }
}

#[test]
fn a_variable_with_another_value_is_marked_and_its_value_shown() {
    let notes = "<stdin>:1:6: note: with \"A\" equal to \"%a\"\nstart\n^\n\
        <stdin>:1:6: note: with \"N+1\" equal to \"5\"\nstart\n^\nInput was:";
    let error = next_line_error("m", "add [[A]], [[#N+1]]", "add %b, 5");
    let test = record(
        "a",
        Code::FAIL,
        &shell_log(&error.replace("Input was:", notes)),
    );
    assert!(markdown(std::slice::from_ref(&test)).contains("  with     | A = %a\n"));
    assert_eq!(marked(test), ["[[A]]", "%b"]);
}

#[test]
fn filechecks_guess_is_shown_only_if_it_is_nearer() {
    let guess = "<stdin>:9:1: note: possible intended match here\nadd malt\n^\nInput was:";
    let shows_guess = |found| {
        let error = next_line_error("m", "add salt", found).replace("Input was:", guess);
        markdown(&[record("a", Code::FAIL, &shell_log(&error))]).contains("  closest  | add malt")
    };
    assert!(shows_guess("stir") && !shows_guess("add sugar"));
}

#[test]
fn what_an_excluded_pattern_matched_is_marked() {
    let error = "m:3:11: error: A-NOT: excluded string found in input\n// A-NOT: n{{.}}t\n^\n\
        <stdin>:4:5: note: found here\nadd nutmeg\n^~~";
    assert_eq!(
        marked(record("a", Code::FAIL, &shell_log(error))),
        ["", "nut"]
    );
}

#[test]
fn one_change_is_one_cause_whatever_the_variables_are_called() {
    let text = markdown(&[
        stale(
            "a",
            "[[A:%.*]] = add i32 [[X:%.*]], 1",
            "%a = add nsw i32 %x, 1",
        ),
        stale(
            "b",
            "[[SUM:%.*]] = add i8 {{.*}}, 2",
            "%sum = add nsw i8 %in, 2",
        ),
        stale(
            "c",
            "[[A:%.*]] = add i32 [[X:%.*]], 1",
            "%a = sub i32 %x, 1",
        ),
    ]);
    assert!(text.contains("### 2 tests fail alike"), "{text}");
}

#[test]
fn broken_and_huge_patterns_are_explained_too() {
    let pattern = r"é[[[A:[\é]]:{{é{2}}} [[#%x,]] [[\";
    let cuts = pattern
        .char_indices()
        .map(|(at, _)| pattern[..at].to_owned());
    let huge = ["{{.*}} ", "[[", "{{(a{99}){99}}} "].map(|it| it.repeat(100_000));
    for pattern in cuts.chain(huge) {
        let test = stale("a", &pattern, &"é, ".repeat(1000));
        assert!(markdown(&[test]).contains("é, é"));
    }
}
