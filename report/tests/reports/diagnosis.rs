use floodlit_report::{Diagnosis, RunLine};

use crate::support::{next_line_error, shell_log};

fn rows(stderr: &str) -> Vec<String> {
    let diagnosis = Diagnosis::of(&shell_log(stderr));
    let rows = diagnosis.mismatches[0].rows().into_iter();
    rows.map(|(label, text)| format!("{label}: {text}"))
        .collect()
}

#[test]
fn every_shells_log_gives_the_run_line_and_the_check() {
    let error = next_line_error(r"C:\src\menu.txt", "add salt", "add sugar");
    let bash = |first: &str, second: &str| {
        format!(
            "Exit Code: 1\n\nCommand Output (stderr):\n--\n{first}\n+ true\n\
             {second}\n+ cook\n+ FileCheck menu\n{error}\n--\n"
        )
    };
    for log in [
        shell_log(&error),
        bash(
            "true # RUN: at line 1",
            "cook | FileCheck menu # RUN: at line 2",
        ),
        bash(
            "RUN: at line 1: true",
            "RUN: at line 2: cook | FileCheck menu",
        ),
    ] {
        let diagnosis = Diagnosis::of(&log);
        let command = "cook | FileCheck menu".into();
        assert_eq!(diagnosis.run_line, Some(RunLine { line: 2, command }));
        assert_eq!(diagnosis.error, None);
        let check = &diagnosis.mismatches[0];
        assert_eq!((check.file.as_str(), check.line), (r"C:\src\menu.txt", 7));
        assert_eq!(
            check.rows(),
            [("expected", "add salt"), ("found", "add sugar")]
        );
    }
}

#[test]
fn each_kind_of_check_shows_the_line_that_matters() {
    let guess = "<stdin>:9:1: note: possible intended match here\nadd malt\n^\nInput was:";
    let next = next_line_error("m", "add salt", "stir").replace("Input was:", guess);
    assert_eq!(
        rows(&next),
        ["expected: add salt", "found: stir", "closest: add malt"]
    );

    let excluded = "m:3:11: error: A-NOT: excluded string found in input\n// A-NOT: nut\n^\n\
        <stdin>:4:5: note: found here\nadd nutmeg\n^~~";
    assert_eq!(rows(excluded), ["excluded: nut", "found: add nutmeg"]);

    let implicit = "command line:1:22: error: A-NOT: excluded string found in input\n\
        -implicit-check-not='nut'\n^\n<stdin>:4:5: note: found here\nadd nutmeg\n^~~";
    assert_eq!(rows(implicit), rows(excluded));

    let tabbed = excluded.replace(
        "// A-NOT: nut\n^",
        "        // A-NOT: nut\n                  ^",
    );
    assert_eq!(rows(&tabbed), rows(excluded));

    let absent = "m:3:14: error: A-COUNT: expected string not found in input (2 out of 2)\n\
        # A-COUNT-2: egg\n^\n<stdin>:4:5: note: scanning from here\none egg\n^";
    assert_eq!(
        rows(absent),
        [
            "expected: egg",
            "found: (nothing like it)",
            "after: one egg"
        ]
    );
}

#[test]
fn a_tools_own_failure_outranks_filechecks_echo_of_it() {
    let error = |stderr: &str| Diagnosis::of(&shell_log(stderr)).error.unwrap();
    let empty = "FileCheck error: '<stdin>' is empty.";
    assert_eq!(
        error(&format!("{empty}\ncook: error: no pan")),
        "cook: error: no pan"
    );
    let mismatch = next_line_error("m", "a", "b");
    assert_eq!(
        error(&format!("LLVM ERROR: fire\n{mismatch}")),
        "LLVM ERROR: fire"
    );
    let crash = Diagnosis::of(&shell_log(&format!("LLVM ERROR: fire\n{mismatch}")));
    let is_filechecks = |line: &String| line.contains('^') || line.contains("Input was");
    assert!(!crash.excerpt.iter().any(is_filechecks));
    assert_eq!(error("nothing useful"), "Exit code 1");
}

#[test]
fn text_that_filecheck_quotes_is_not_a_crash() {
    let log = shell_log(&next_line_error("m", "LLVM ERROR: a", "LLVM ERROR: b"));
    assert_eq!(Diagnosis::of(&log).error, None);
}

#[test]
fn failures_without_a_check_have_a_cause_too() {
    let error = |log: &str| Diagnosis::of(log).error.unwrap();
    let timeout = "Exit Code: -9\nTimeout: Reached timeout of 3 seconds\n\n";
    assert_eq!(error(timeout), "Reached timeout of 3 seconds");
    assert_eq!(
        error("Exit Code: 0\n\n"),
        "Passed, but is marked as expected to fail"
    );
    assert_eq!(error("Test has no 'RUN:' line"), "Test has no 'RUN:' line");
    assert_eq!(
        error("Traceback (most recent call last):\n  x\nKeyError: 1\n"),
        "KeyError: 1"
    );
}

#[test]
fn under_bash_a_silent_failure_shows_the_end_of_stdout() {
    let log = "Exit Code: 1\n\nCommand Output (stdout):\n--\n-a\n+b\n\n--\n\
        Command Output (stderr):\n--\ndiff x y # RUN: at line 1\n+ diff x y\n\n--\n";
    assert_eq!(Diagnosis::of(log).excerpt, ["-a", "+b"]);
}

#[test]
fn a_log_cut_anywhere_is_read_without_panic() {
    let log = shell_log(&next_line_error("é", "é", "è"));
    for (at, _) in log.char_indices() {
        assert!(Diagnosis::of(&log[..at]).mismatches.len() <= 1);
        assert!(Diagnosis::of(&log[at..]).mismatches.len() <= 1);
    }
}

fn crash(frames: &str) -> Diagnosis {
    let log = shell_log(&format!(
        "PLEASE submit a bug report.\nStack dump:\n0.\tProgram arguments: cook\n\
         1.\tRunning pass \"all\"\n2.\tRunning pass \"stir\" on function \"f\"\n{frames}"
    ));
    Diagnosis::of(&log.replace("status: 1", "status: -6"))
}

#[test]
fn a_crash_shows_the_pass_and_the_frames_below_the_handler() {
    let diagnosis = crash(
        " #0 0x01 llvm::sys::PrintStackTrace(llvm::raw_ostream&, int) (/lib/libLLVM.so+0xc8)
 #1 0x02 SignalHandler(int, siginfo_t*, void*) Signals.cpp:0:0
 #2 0x03 (/lib/libc.so.6+0x3c050)
 #3 0x04 abort ./stdlib/abort.c:81:7
 #4 0x05 (/lib/libc.so.6+0x26395)
 #5 0x06 (anonymous namespace)::Pan<a<b>>::stir(int (*)()) const /src/Pan.cpp:12:3
 #6 0x07 (/lib/libLLVM.so+0x95)
 #7 0x08 Spoon::operator<<(int) Spoon.cpp:0:0
 #8 0x09 cook(char**) (/bin/cook+0x15)
 #9 0x0a main (/bin/cook+0x16)
#10 0x0b _start (/bin/cook+0x17)",
    );
    assert_eq!(diagnosis.error.unwrap(), "Crashed with SIGABRT");
    let expected = [
        "Running pass \"stir\" on function \"f\"",
        "#5 Pan::stir /src/Pan.cpp:12:3",
        "#6 libLLVM.so+0x95",
        "#7 Spoon::operator<< Spoon.cpp",
        "#8 cook",
        "#9 main",
    ];
    assert_eq!(diagnosis.excerpt, expected);
}

#[test]
fn stacks_without_a_symbolizer_and_of_sanitizers_are_read() {
    let plain = crash(
        "Stack dump without symbol names:
0  libLLVM.so 0x01 llvm::sys::PrintStackTrace(llvm::raw_ostream&, int) + 61
1  libc.so.6  0x02
2  libLLVM.so 0x03 Pan::stir(int) + 12",
    );
    assert_eq!(plain.excerpt[1..], ["#2 Pan::stir"]);
    let sanitized = Diagnosis::of(&shell_log(
        "==1==ERROR: AddressSanitizer: heap-use-after-free\nREAD of size 4
    #0 0x01 in stir(int) pan.c:3:9\nfreed by thread T0 here:\n    #0 0x02 in free (/bin/cook+0x1)",
    ));
    assert_eq!(sanitized.excerpt, ["READ of size 4", "#0 stir pan.c:3:9"]);
}

#[test]
fn a_crash_that_prints_nothing_outranks_the_empty_input() {
    let log = shell_log("FileCheck error: '<stdin>' is empty.").replace("status: 1", "status: -11");
    let diagnosis = Diagnosis::of(&log);
    assert_eq!(diagnosis.error.unwrap(), "Crashed with SIGSEGV");
    assert!(diagnosis.excerpt.is_empty());
}
