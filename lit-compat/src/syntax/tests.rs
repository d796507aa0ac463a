use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::python_text::shlex_quote;

fn internal(line: &str) -> Option<List> {
    parse_internal(line, Quoting::default())
}

fn words(list: Option<List>) -> Vec<String> {
    let words = list.unwrap().remove(0).1.remove(0).words;
    words.into_iter().map(|word| word.text).collect()
}

#[test]
fn lists_pipes_and_redirects() {
    for list in [internal, parse_simple_bash].map(|parse| parse("a 2>&1|b>f && c; d || e")) {
        let list = list.unwrap();
        let connectors: Vec<_> = list.iter().map(|(connector, _)| *connector).collect();
        use Connector::{And, Or, Then};
        assert_eq!(connectors, [Then, And, Then, Or]);
        let redirect = |descriptor, operator, target| Redirect {
            descriptor,
            operator,
            target: Some(Word::literal(target)),
        };
        assert_eq!(list[0].1[0].redirects, [redirect(Some(2), ">&", "1")]);
        assert_eq!(list[0].1[1].redirects, [redirect(None, ">", "f")]);
    }
}

#[test]
fn a_leading_backslash_is_literal_only_to_lit() {
    assert_eq!(words(internal(r"x \a b\c")), ["x", r"\a", "bc"]);
    assert_eq!(words(parse_simple_bash(r"x \a b\c")), ["x", "a", "bc"]);
}

#[test]
fn globs_are_marked_as_lit_marks_them() {
    let command = internal("x *.c '*' a'b'* *'b'")
        .unwrap()
        .remove(0)
        .1
        .remove(0);
    let globs: Vec<_> = command.words.iter().map(|word| word.is_glob).collect();
    assert_eq!(globs, [false, true, false, true, false]);
}

#[test]
fn lit_refuses_these() {
    for line in [
        "a |", "a ;", "| a", "a 'b", "a b\\", "a >", "'' a", "a b'*'*",
    ] {
        assert_eq!(internal(line), None, "{line}");
    }
}

#[test]
fn bash_is_needed_for_these() {
    let lines = [
        "a $b", "a \"$b\"", "a `b`", "a *", "a ~", "a {b,c}", "a [b]", "(a)", "a &", "a & b",
        "a |& b", "a <<< b", "a # b", "! a", "a;", "a <(b)", "a 2>&1>f", "a\rb",
    ];
    for line in lines {
        assert_eq!(parse_simple_bash(line), None, "{line}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn quoted_words_come_back(arguments in prop::collection::vec("[ -~é]{0,8}", 0..5)) {
        let quoted: Vec<_> = arguments.iter().map(|word| shlex_quote(word)).collect();
        let line = format!("x {}", quoted.join(" "));
        prop_assert_eq!(&words(internal(&line))[1..], &arguments[..]);
        prop_assert_eq!(&words(parse_simple_bash(&line))[1..], &arguments[..]);
    }

    #[test]
    fn no_command_is_empty(line in r#"[a2 |&;<>'"\\*é]{0,16}"#) {
        for list in [internal(&line), parse_simple_bash(&line)].into_iter().flatten() {
            for (_, pipeline) in list {
                prop_assert!(!pipeline.is_empty());
                prop_assert!(pipeline.iter().all(|command| !command.words.is_empty()));
            }
        }
    }
}
