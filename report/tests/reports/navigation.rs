//! Finding one's way in the HTML page, by address and by keyboard.

use floodlit_report::{Code, NotedRun, OtherAttempt, PageOptions, Review, TestRecord};
use serde_json::json;

use crate::browser::{Page, texts};
use crate::support::{record, shell_log, stale, written};

fn many_failures() -> Vec<TestRecord> {
    let alike = (0..120).map(|it| stale(&format!("alike/{it:03} é&#"), "add salt", "add sugar"));
    let crash = record(
        "crash",
        Code::FAIL,
        &shell_log("LLVM ERROR: out of needles"),
    );
    let long = record(
        "long",
        Code::FAIL,
        &shell_log(&"error: hay\n".repeat(100_000)),
    );
    alike.chain([crash, long]).collect()
}

#[test]
fn causes_are_folded_and_each_failure_and_search_has_an_address() {
    let mut page = Page::of(&many_failures());
    let causes = page.value(&texts(".cause:not([open]) strong"));
    assert_eq!(
        causes,
        json!(["120 tests fail alike", "demo :: crash", "demo :: long"])
    );
    let last = "document.querySelector('.cause:last-of-type').getBoundingClientRect().bottom";
    assert_eq!(page.value(&format!("{last} < innerHeight")), true);

    page.go("#test=demo%20%3A%3A%20alike/099%20%C3%A9%26%23");
    assert_eq!(
        page.value(&texts("#one h4 a")),
        json!(["demo :: alike/099 é&#"])
    );
    page.go("#test=nothing");
    page.wait_for_text("nothing has no failure in this run");

    page.go("#q=NEEDLES");
    assert_eq!(
        page.value(&texts(".match")),
        json!(["# | LLVM ERROR: out of needles"])
    );
    page.wait_for_text("1 of the logs was cut to fit this page");

    // A search is typed, a row leads to its failure, and Back undoes that.
    page.go("");
    page.press("/");
    page.call("Input.insertText", json!({"text": "alike/11"}));
    page.wait_for("location.hash === '#q=alike%2F11'");
    page.tab_to("#tests .row a");
    page.press("Enter");
    page.wait_for_text("All results");
    assert_eq!(
        page.value(&texts("#one h4 a")),
        json!(["demo :: alike/110 é&#"])
    );
    page.value("history.back()");
    page.wait_for_text("Matching tests (10)");
    let state =
        "[document.querySelector('input').value, document.activeElement.matches('#tests a')]";
    assert_eq!(page.value(state), json!(["alike/11", true]));
}

#[test]
fn the_keyboard_reaches_all_and_the_focus_is_never_under_the_header() {
    let mut page = Page::of(&many_failures());
    page.tab_to(".cause > summary");
    page.press("Enter");
    page.wait_for("document.querySelectorAll('article').length === 25");
    page.tab_to(".cause .more");
    page.press("Enter");
    let focused = page.value("document.activeElement.querySelector('a').textContent");
    assert_eq!(focused, "demo :: alike/025 é&#");
    let is_clear = "document.activeElement.getBoundingClientRect().top >= \
        document.querySelector('header').getBoundingClientRect().bottom";
    for _ in 0..30 {
        page.press("Shift+Tab");
        assert_eq!(page.value(is_clear), true);
    }
}

#[test]
fn a_command_is_copied_exactly() {
    let command = format!(
        "echo 'a   b\tc' {} | FileCheck --strict-whitespace",
        "x".repeat(3000)
    );
    let log = shell_log("error: no").replace("cook | FileCheck menu", &command);
    let mut page = Page::of(&[record("a", Code::FAIL, &log)]);
    assert_eq!(
        page.value("document.querySelector('dd code').innerText"),
        command
    );
    page.tab_to(".copy");
    page.press("Enter");
    page.value("document.body.appendChild(document.createElement('textarea')).focus()");
    page.call(
        "Input.dispatchKeyEvent",
        json!({"type": "keyDown", "commands": ["paste"]}),
    );
    page.wait_for(&format!(
        "document.activeElement.value === {}",
        json!(command)
    ));
}

#[test]
fn long_lines_show_where_they_differ_and_a_cut_diff_says_so() {
    let operands: String = (0..100).map(|it| format!("$vgpr{it}, ")).collect();
    let expected = format!("liveins: {{{{.*}}}} {operands}salt, $end");
    let found = format!("bb.0: liveins: $sgpr0 {operands}sugar, $end");
    let diff: String = (0..30).map(|it| format!("-line {it}\n")).collect();
    let mut page = Page::of(&[
        stale("a", &expected, &found),
        record("b", Code::FAIL, &shell_log(&diff)),
    ]);
    assert_eq!(page.value(&texts("mark")), json!(["salt", "sugar"]));
    page.wait_for_text("-line 7\n[22 more lines in the log]");
}

fn timed(path: &str, slot: u32, start: f64, seconds: f64) -> TestRecord {
    let mut test = record(path, Code::PASS, "");
    (test.worker, test.slot) = ("build-worker-7".into(), slot);
    (test.start, test.elapsed) = (Some(100.0 + start), Some(seconds));
    test
}

#[test]
fn the_timeline_has_every_attempt() {
    let mut tests = [timed("quick", 0, 0.0, 0.5), timed("twice", 1, 4.0, 4.0)];
    tests[1].code = Code::FAIL;
    let first = OtherAttempt {
        test: "demo :: twice".into(),
        worker: tests[1].worker.clone(),
        slot: 1,
        start: 100.0,
        elapsed: 4.0,
    };
    let review = &Review {
        other_attempts: vec![first],
        ..Review::default()
    };
    let mut page = Page::showing(&written(&tests, |out, run| {
        NotedRun {
            run,
            notes: &[],
            review,
        }
        .write_html(out, &PageOptions::default())
    }));
    page.wait_for_text("demo :: twice held the run up: it ran alone for 7.50 s.");
    page.tab_to("canvas");
    page.press("ArrowDown");
    page.press("ArrowDown");
    page.wait_for_text(
        "demo :: twice: 4.00 s on build-worker-7 #1, in an attempt that did not decide",
    );
    assert_eq!(
        page.value(&texts("#tests .row .muted")),
        json!(["build-worker-7", "build-worker-7"])
    );
}

#[test]
fn the_timeline_names_two_stragglers_and_no_brief_one_and_labels_64_slots() {
    let run = |late: &[f64]| {
        let seconds = |slot: u32| late.get(slot as usize).copied().unwrap_or(10.0);
        Vec::from_iter((0..64).map(|slot| timed(&format!("t{slot}"), slot, 0.0, seconds(slot))))
    };
    let mut page = Page::of(&run(&[20.0, 19.9]));
    page.wait_for_text("demo :: t0 and demo :: t1 held the run up: they ran alone for 9.90 s.");
    let labels = "(() => {
        const [drawn, pen] = [[], document.querySelector('canvas').getContext('2d')];
        pen.fillText = (text, x, y) => drawn.push([text, y]);
        document.querySelector('canvas').onkeydown({key: 'Home', preventDefault() {}});
        const rows = drawn.filter(([text]) => text.startsWith('build-worker-7 #'));
        return [rows.length, rows[1][1] - rows[0][1] >= 12];
    })()";
    assert_eq!(page.value(labels), json!([64, true]));
    page.show(&run(&[10.2]));
    page.wait_for_text("No one test held the run up.");
}
