//! Checks on which a FileCheck binary must agree with us before we stand in for it.
//!
//! One wrong answer is enough to fail a check, so a passing probe can test many features, and its
//! `CHECK-NOT` lines many things that must not match. A failing probe can test only one.

/// To run one, write `check` to a file and run `FileCheck FILE args...` with `input` on standard
/// input. It `passes` if the exit code is 0.
pub struct Probe {
    pub args: &'static [&'static str],
    pub check: &'static str,
    pub input: &'static str,
    pub passes: bool,
}

const fn passing(args: &'static [&'static str], check: &'static str, input: &'static str) -> Probe {
    Probe {
        args,
        check,
        input,
        passes: true,
    }
}

const fn failing(args: &'static [&'static str], check: &'static str, input: &'static str) -> Probe {
    Probe {
        passes: false,
        ..passing(args, check, input)
    }
}

pub const PROBES: &[Probe] = &[
    // Every directive, comments, white space and line ends.
    passing(
        &[],
        "RUN: CHECK: absent
COM: CHECK: absent
XCHECK: absent
CHECK-OTHER: absent
CHECK-LABEL: first:
CHECK-NEXT: a   b
CHECK-SAME: c{{$}}
CHECK-EMPTY:
CHECK-COUNT-2: twice
CHECK-NOT: twice
CHECK-NOT: Y
CHECK-DAG: two
CHECK-DAG: one
CHECK-DAG: one
CHECK-NOT: one
CHECK-LABEL: second:
CHECK-NEXT{LITERAL}: [[x]] {{y}}
CHECK-NOT: {{.}}
",
        "first:\r\n a\tb c\r\n\ntwice twice y\none two one\nsecond:\n[[x]] {{y}}\n",
    ),
    // Longest matches, captures, back-references, classes, and escapes that mean nothing.
    passing(
        &[],
        r"CHECK: <[[A:a|ab]][[B:bcd|c|cd]]
CHECK-SAME: {{^}}>
CHECK-NEXT: {{^}}[[A]]-[[B]]{{$}}
CHECK-NEXT: [[R:r[0-9]+]], [[R]];
CHECK-NEXT: {{^[[:alpha:]]{2,3}[^a-z](x|y)*[]]?\.$}}
CHECK-NEXT: [[DOT:.*]]!
CHECK-NOT: [[DOT]]
CHECK-NOT: {{q.r|q[^x]r|q\nr|\d|\s\w|\x71}}
CHECK: end{{[[:space:]]+}}[[R]]
",
        "<abcd>\nab-cd\nr1, r2; r12, r12;\nabc_xyx].\na.c!\nabc q\nr 1\nend\n r12\n",
    ),
    // Numbers.
    passing(
        &["-D#%x,BASE=0x10", "-DNAME=a+b"],
        "CHECK: [[#N:]] [[#N_PLUS:]] [[#%#.4X,H:]] [[#%d,D:]]
CHECK-NEXT: [[#N+1]] [[#H+1]] [[#%d,div(D,2)]] [[#BASE+BASE]] [[NAME]]
CHECK-NEXT: [[#mul(N_PLUS,N_PLUS)]] [[#max(N,3)-(min(N,3)-1)]] [[@LINE+1]] [[#@LINE]]
CHECK-NOT: [[#%.3u,]]
",
        "9 18446744073709551616 0x00FF -7\n10 0x0100 -3 20 a+b\n\
         340282366920938463463374607431768211456 7 4 3\n12\n",
    ),
    // The flags that loosen a check.
    passing(
        &[
            "--check-prefixes=A,A-B,UNUSED",
            "--allow-unused-prefixes",
            "--comment-prefixes",
            "NOTE",
            "-ignore-case",
            "--allow-deprecated-dag-overlap",
            "--enable-var-scope",
            "--implicit-check-not=bad",
        ],
        "NOTE: A: absent
COM: A: [[$KEPT:k[a-z]+]] BAD
A-B-LABEL: label
A-DAG: one
A-B-DAG: ONE
A: [[$KEPT]]
",
        "KEPT bad\nLabel\nOne\nkept\n",
    ),
    passing(
        &["--strict-whitespace", "--match-full-lines"],
        "CHECK: a\tb \nCHECK-NOT:c d\nCHECK:{{e+}}\nCHECK-NEXT:f\n",
        " a\tb \nc  d\n e\nee\nf\n",
    ),
    failing(&[], "CHECK: b\nCHECK: a\n", "a\nb\n"),
    failing(&[], "CHECK: a\nCHECK-NEXT: b\n", "a\n\nb\n"),
    failing(&[], "CHECK: a\nCHECK-SAME: b\n", "a\nb\n"),
    failing(&[], "CHECK: a\nCHECK-NOT: b\nCHECK: c\n", "a b c\n"),
    failing(&[], "CHECK-DAG: ab\nCHECK-DAG: bc\n", "abc\n"),
    failing(&[], "CHECK: x\nCHECK-LABEL: next\n", "next x next\n"),
    failing(&[], "CHECK: [[#N:]]\nCHECK-COUNT-2: [[#N+1]]\n", "1 2 3\n"),
    failing(&["--implicit-check-not=b"], "CHECK: a\n", "a b\n"),
    failing(&["--match-full-lines"], "CHECK: a\n", "a b\n"),
    failing(&["--check-prefixes=A,B"], "A: a\n", "a\n"),
    failing(
        &["--enable-var-scope"],
        "CHECK: [[V:a]]\nCHECK-LABEL: b\nCHECK: [[V]]\n",
        "a b a\n",
    ),
];
