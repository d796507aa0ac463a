//! What the program prints.

use floodlit_filecheck::run_in_memory;

fn stderr(flags: &[&str], check: &str, input: &str) -> String {
    let words = ["FileCheck", "check"].iter().chain(flags);
    let args: Vec<_> = words.map(|word| word.as_bytes()).collect();
    String::from_utf8(run_in_memory(&args, check.as_bytes(), input.as_bytes()).stderr).unwrap()
}

#[test]
fn a_missing_match_shows_values_a_near_miss_and_the_input() {
    let check = "CHECK: load [[R:r[0-9]]]\nCHECK: store [[R]]\n";
    let expected = [
        "check:2:8: error: CHECK: expected string not found in input",
        "CHECK: store [[R]]",
        "       ^",
        "<stdin>:1:8: note: scanning from here",
        "load r1",
        "       ^",
        "<stdin>:1:8: note: with \"R\" equal to \"r1\"",
        "load r1",
        "       ^",
        "<stdin>:2:1: note: possible intended match here",
        "store r2",
        "^",
        "",
        "Input file: <stdin>",
        "Check file: check",
        "",
        "-dump-input=help explains the following input dump.",
        "",
        "Input was:",
        "<<<<<<",
        "           1: load r1 ",
        "check:2'0            X error: no match found",
        "check:2'1              with \"R\" equal to \"r1\"",
        "           2: store r2 ",
        "check:2'0     ~~~~~~~~~",
        "check:2'2     ?         possible intended match",
        ">>>>>>\n",
    ];
    let printed = stderr(&[], check, "load r1\nstore r2\n");
    assert_eq!(printed, expected.join("\n"));
}

#[test]
fn the_dump_leaves_out_lines_far_from_an_error() {
    let flags = ["--dump-input-context=1", "--implicit-check-not=f"];
    let printed = stderr(&flags, "", "a\nb\nc\nd\ne\nf\ng\nh\n");
    let expected = [
        "<<<<<<",
        "          .",
        "          .",
        "          .",
        "          5: e ",
        "          6: f ",
        "not:imp1     !  error: no match expected",
        "          7: g ",
        "          8: h ",
        ">>>>>>\n",
    ];
    assert!(printed.starts_with("command line:1:22: error: IMPLICIT-CHECK-NOT: excluded string"));
    assert!(printed.ends_with(&expected.join("\n")), "{printed}");
}

#[test]
fn an_error_in_a_definition_points_into_it() {
    let expected = "Global defines:1:44: error: unsupported operation '*'\n\
                    Global define #1: #N=2*3 (parsed as: [[#N:2*3]])\n";
    let printed = stderr(&["-D#N=2*3"], "CHECK: a\n", "a");
    assert!(printed.starts_with(expected), "{printed}");
}

#[test]
fn a_misspelled_flag_gets_a_suggestion() {
    let printed = stderr(&["-check-prefx=A"], "", "");
    assert!(printed.ends_with("FileCheck: Did you mean '--check-prefix=A'?\n"));
}

#[test]
fn response_files_nest_but_not_without_end() {
    let folder = tempfile::tempdir().unwrap();
    let response_file = |name: &str, contents: &str| {
        let path = folder.path().join(name);
        std::fs::write(&path, contents.replace('\\', "/")).unwrap();
        format!("@{}", path.display())
    };
    let inner = response_file("inner", "--check-prefix\n'A'");
    let outer = response_file("outer", &format!("\u{feff}\"-DV=x y\" '{inner}'"));
    assert_eq!(stderr(&[&outer], "A: [[V]]\n", "x y"), "");
    response_file("inner", &format!("'{outer}'"));
    assert!(stderr(&[&outer], "", "").starts_with("recursive expansion of"));
}

#[test]
fn input_past_a_limit_is_refused() {
    let deep = "(".repeat(100_000);
    for (check, message) in [
        (format!("CHECK: [[#{deep}]]"), "nested more than 100 deep"),
        (
            format!("CHECK: {{{{{deep}}}}}"),
            "nested more than 256 deep",
        ),
        ("CHECK: [[#%.4000000000u,1]]".into(), "overflow error"),
        ("CHECK-COUNT-2000000000: {{x*}}".into(), "limits"),
        ("CHECK-NOT: {{((a{255}){255}){255}|b}}".into(), "limits"),
    ] {
        assert!(stderr(&[], &check, "a").contains(message), "{message}");
    }
    let long_sum = format!("CHECK: [[#0{}]]", "+1".repeat(100_000));
    assert_eq!(stderr(&[], &long_sum, "100000"), "");
}
