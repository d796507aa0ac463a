//! Generated tests get the plans that the real lit gives them.

mod common;

use std::collections::BTreeMap;

use common::{Folder, NEWEST, OLDEST};
use fastrand::Rng;
use floodlit_lit_compat::Plan;
use serde_json::{Value, json};

const ROOT: &str = r#"
from lit.TestingConfig import SubstituteCaptures
config.available_features |= {'a', 'b', 'target=x86-linux'}
config.substitutions += [
    ('%one', '%two %%s'), ('%two', r'2\\t'), ('%{c}', '%one'), ('%back', '%{c}'), ('%loop', '%loop.'),
    (r'(?<!(\.|\-|/))\btool\b(?!(\-|\.))', '/bin/tool'), ('%{d}x', 'y'),
    (r'%swap\((\w+),(?P<b>\w*)\)', SubstituteCaptures(r'\g<b>-\1\&')),
]
"#;
const LOCAL: [(&str, &str); 5] = [
    ("plain", ""),
    (
        "recursive",
        "config.recursiveExpansionLimit = 3\nconfig.test_retry_attempts = 2",
    ),
    (
        "bash",
        "config.test_format.execute_external = True\nconfig.environment['A'] = 'é'",
    ),
    ("limited", "config.limit_to_features = {'b'}"),
    (
        "preamble",
        "config.test_format.preamble_commands = ['pre %one']\n\
         config.test_format.extra_substitutions = [('%two', 'extra')]",
    ),
];
const WORDS: &str = "x|é| | | |%s|%S|%p|%t|%T|%/t|%:s|%%|%%s|%|%{s:real}|%{/t:regex_replacement}|\
    %{s:stem}|%{s:basename}|%basename_t|%{fs-src-root}|%{fs-sep}|%{pathsep}|%/et|%one|%two|%back|\
    %loop|%{c}|%{v}|%{w}|tool| tool |-tool|%swap(p,q)|%(line)|%(line + 2)|%(line-99)|%(line|\
    %if a %{ yes %}|%if z %{ no %} %else %{ %if b %{%s%} %}|%if !b %{|%}|%else|%if %{|\
    %{readfile:%t}|\\|\t|\u{a0}|RUN:|#_MARKER_#";
const CONDITIONS: [&str; 16] = [
    "a",
    "b",
    "z",
    "true",
    "!a",
    "a && !z",
    "z || (b && a)",
    "target={{.*}}-linux",
    "{{[ab]}}",
    "{{z|y}}",
    "*",
    "a,b",
    "a \\",
    "a &&",
    "(a b",
    "a ? é",
];

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn generate(rng: &mut Rng) -> Vec<u8> {
    let words: Vec<&str> = WORDS.split('|').collect();
    let mut file = Vec::new();
    for _ in 0..rng.usize(1..5) {
        let text: String = (0..rng.usize(..6)).map(|_| pick(rng, &words)).collect();
        let name = pick(rng, &["%{v}", "%{v}", "%{w}", "%{c}", "%{d}", "%{1}"]);
        let condition = pick(rng, &CONDITIONS);
        let line = match rng.usize(..24) {
            0 | 1 => format!("DEFINE: {name} = {text}"),
            2 => format!("REDEFINE: {name} = {text}"),
            3 => format!("DEFINE: {name} = a \\\nDEFINE: {text}"),
            4 | 5 => format!("REQUIRES: {condition}"),
            6 => format!("UNSUPPORTED: {condition}"),
            7 | 8 => format!("XFAIL: {condition}"),
            9 => format!("ALLOW_RETRIES: {}", pick(rng, &["1", "+1_0 ", "x", ""])),
            10 => format!("END.{}", pick(rng, &["", " ", " not yet"])),
            11 => format!("RUN: {text} \\\n; RUN: more"),
            _ => format!("RUN: {text}"),
        };
        file.extend(format!("; {line}").bytes());
        if rng.usize(..60) == 0 {
            file.extend([&b"\xe9 "[..], b"\xff", b"\xe2\x82"][rng.usize(..3)]);
        }
        file.extend(pick(rng, &["\n", "\n", "\r\n", "\n\n"]).bytes());
    }
    file
}

fn compare(variable: &str) {
    let folder = Folder::suite(ROOT);
    let mut rng = Rng::with_seed(7);
    for (name, config) in LOCAL {
        folder.write(format!("{name}/lit.local.cfg"), config);
        for index in 0..200 {
            folder.write(format!("{name}/a@{index}.t"), generate(&mut rng));
        }
    }
    let oracle = common::python(variable)
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/common/oracle.py"
        ))
        .args([&folder.root, &folder.root])
        .output()
        .unwrap();
    assert!(
        oracle.status.success(),
        "{}",
        String::from_utf8_lossy(&oracle.stderr)
    );
    let lines = String::from_utf8(oracle.stdout).unwrap();
    let expected: BTreeMap<String, Value> = lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();

    let discovery = folder.load(variable);
    assert_eq!(discovery.tests.len(), expected.len());
    let mut jobs = 0;
    for test in &discovery.tests {
        let mut theirs = expected[&test.full_name()].clone();
        let ours = match test.plan() {
            Plan::Python => json!("python"),
            Plan::Decided(decided) => {
                // We give an exception's last line, without the traceback before it.
                if let Some(last) = decided
                    .output
                    .strip_prefix("Exception during script execution:")
                    && theirs["output"]
                        .as_str()
                        .is_some_and(|text| text.ends_with(last))
                {
                    theirs["output"] = json!(decided.output);
                }
                json!({ "code": decided.code, "output": decided.output })
            }
            Plan::Run {
                mut job,
                expect_failure,
            } => {
                jobs += 1;
                let own_name = job.env.remove("LIT_CURRENT_TESTCASE");
                assert_eq!(own_name, (variable == NEWEST).then(|| test.full_name()));
                if let Some(env) = theirs["env"].as_object_mut() {
                    env.retain(|name, _| !["TMP", "TMPDIR", "TEMP", "TEMPDIR"].contains(&&**name));
                }
                json!({
                    "lines": job.lines.iter()
                        .map(|line| format!("%dbg({}){}", line.label, line.command))
                        .collect::<Vec<_>>(),
                    "env": job.env,
                    "scratch_base": job.scratch_base,
                    "external": !job.interpreter.is_empty(),
                    "retries": job.retries,
                    "expect_failure": expect_failure,
                })
            }
        };
        let source = std::fs::read(test.file()).unwrap();
        assert_eq!(
            ours,
            theirs,
            "{test:?}:\n{}",
            String::from_utf8_lossy(&source)
        );
    }
    assert!(jobs > 200, "only {jobs} of the generated tests run");
}

#[test]
fn newest_lit() {
    compare(NEWEST);
}

#[test]
fn oldest_lit() {
    compare(OLDEST);
}
