//! Exit codes, of the program and of the stand-in. With `FLOODLIT_TEST_FILECHECK` set, that
//! FileCheck must give the same.

#[path = "../examples/support/mod.rs"]
mod support;

use floodlit_filecheck::PROBES;
use support::case::{Case, RealFileCheck, Tally};
use support::generator::Generator;
use support::random::Random;

fn real_filecheck() -> Option<RealFileCheck> {
    let path = std::env::var_os("FLOODLIT_TEST_FILECHECK")?;
    Some(RealFileCheck::new(path.as_ref()).unwrap())
}

#[track_caller]
fn assert_exits(code: u8, flags: &[&str], check: &str, input: &str) {
    let case = Case::new(flags, check, input);
    assert_eq!(case.run_as("FileCheck").code, code, "{check}");
    let stand_in_passes = case.stand_in_passes(21) == Some(true);
    assert_eq!(stand_in_passes, code == 0, "{check}");
    if let Some(real) = real_filecheck() {
        assert_eq!(real.run(&case).unwrap().unwrap().0, code, "{check}");
    }
}

#[test]
fn probes_have_the_verdicts_that_they_claim() {
    for probe in PROBES {
        let case = Case::new(probe.args, probe.check, probe.input);
        let code = case.run_as("FileCheck").code;
        assert_eq!(code == 0, probe.passes, "{}", probe.check);
        assert_exits(code, probe.args, probe.check, probe.input);
    }
}

#[test]
fn next_same_and_empty_count_line_breaks() {
    assert_exits(0, &[], "CHECK: a\nCHECK-NEXT: b\n", "a\n\rb");
    assert_exits(1, &[], "CHECK: a\nCHECK-NEXT: b\n", "a\r\rb");
    assert_exits(1, &[], "CHECK: a\nCHECK-NEXT: b\n", "a b\nb");
    assert_exits(1, &[], "CHECK: a\nCHECK-SAME: b\n", "a\rb");
    assert_exits(0, &[], "CHECK: a\nCHECK-EMPTY:\n", "a\n");
    assert_exits(1, &[], "CHECK: a\nCHECK-EMPTY:\n", "a\n \n");
}

#[test]
fn check_not_covers_only_the_gap_before_the_next_match() {
    let check = "CHECK-DAG: a\nCHECK-NOT: x\nCHECK-DAG: c\nCHECK-DAG: b\n";
    assert_exits(0, &[], check, "x a b x c x");
    assert_exits(1, &[], check, "a x b c");
    assert_exits(1, &[], "CHECK: a\nCHECK-NOT: {{^}}b\n", "ab");
}

#[test]
fn a_pattern_that_cannot_be_searched_for_fails_even_check_not() {
    assert_exits(1, &[], "CHECK-NOT: [[UNDEFINED]]\n", "a");
    assert_exits(1, &[], "CHECK-NOT: [[#1-2]]\n", "a");
    assert_exits(1, &[], "CHECK-NOT: [[#div(1,0)]]\n", "a");
}

#[test]
fn a_long_dag_group_needs_a_match_for_each_line() {
    let check = "CHECK-DAG: a{{b+}}\n".repeat(50);
    assert_exits(0, &[], &check, &"abb ".repeat(50));
    assert_exits(1, &[], &check, &"abb ".repeat(49));
}

#[test]
fn numbers_follow_their_format() {
    assert_exits(0, &[], "CHECK: [[#%.3x,N:]]\nCHECK: [[#N+1]]\n", "0ff 100");
    assert_exits(1, &[], "CHECK: [[#%X,N:]]\nCHECK: [[#N+1]]\n", "9 a");
    assert_exits(0, &[], "CHECK: <[[#0b11+010+0x10]]>\n", "<27>");
    assert_exits(0, &[], "CHECK: <[[#%.2d,div(-7,2)]]>\n", "<-03>");
}

#[test]
fn the_first_string_definition_wins_and_the_last_number() {
    let flags = ["-DS=a", "-DS=b", "-D#N=1", "-D#N=2"];
    assert_exits(0, &flags, "CHECK: [[S]][[#N]]\n", "a2");
}

#[test]
fn case_matters_in_a_backreference_even_when_ignored() {
    let check = "CHECK: [[V:a]] [[V]]\n";
    assert_exits(0, &["--ignore-case"], check, "A A");
    assert_exits(1, &["--ignore-case"], check, "A a");
}

#[test]
fn malformed_check_files_are_refused() {
    for check in [
        "no directive\n",
        "CHECK: \n",
        "CHECK-NEXT: a\n",
        "CHECK: a\nCHECK_NEXT: a\n",
        "CHECK: a\nCHECK-DAG-NOT: b\n",
        "CHECK: a\nCHECK-COUNT-0: a\n",
        "CHECK: a\nCHECK-EMPTY: a\n",
        "CHECK-LABEL: [[V:a]]\n",
        "CHECK: {{a\n",
        "CHECK: {{a|}}\n",
        "CHECK: [[V :a]]\n",
        "CHECK: [[#N:]] [[#N]]\n",
        "CHECK: [[#N:]]\nCHECK: [[N:a]]\n",
        "CHECK: [[#%x,A:]] [[#B:]]\nCHECK: [[#A+B]]\n",
    ] {
        assert_exits(2, &[], check, "a\n");
    }
}

#[test]
fn empty_input_must_be_allowed() {
    assert_exits(2, &[], "CHECK-NOT: a\n", "");
    assert_exits(0, &["--allow-empty"], "CHECK-NOT: a\n", "");
}

#[test]
fn bad_flags_are_refused() {
    assert_exits(1, &["--no-such-flag"], "CHECK: a\n", "a");
    assert_exits(1, &["second-file"], "CHECK: a\n", "a");
    assert_exits(2, &["--check-prefix=RUN"], "RUN: a\n", "a");
    assert_exits(2, &["-DNAME"], "CHECK: a\n", "a");
}

#[test]
fn generated_checks_agree() {
    let real = real_filecheck();
    let mut generator = Generator(Random(1));
    let mut tally = Tally::default();
    let mut passed = 0;
    for index in 0..300 {
        let case = generator.case();
        if case.stand_in_passes(21) == Some(true) {
            let outcome = case.run_as("FileCheck");
            assert_eq!((outcome.code, outcome.stderr), (0, vec![]), "case {index}");
            passed += 1;
        }
        if let Some(real) = &real {
            match tally.add(&case, real).unwrap() {
                None | Some("real-crashed") => {}
                // The program follows one version. Only the stand-in must suit them all.
                Some("messages" | "exit-code") if real.llvm_major != 21 => {}
                Some(difference) => panic!("case {index}: {difference}"),
            }
        }
    }
    assert!(passed > 10);
}

#[test]
fn a_line_break_in_a_modifier_is_not_counted() {
    let check = "CHECK{\nLITERAL}: a\nCHECK: [[@LINE]]\n";
    assert_exits(0, &[], check, "a\n2\n");
    assert_exits(1, &[], check, "a\n3\n");
}
