//! No check file, flag or input makes us panic, and the stand-in passes only what the program does.
//! `PROPTEST_CASES` makes a run longer.

use floodlit_filecheck::{StandIn, run_in_memory};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

const PIECES: &str = "\nCHECK:~\nCHECK:~\nCHECK-NEXT:~\nCHECK-DAG:~\nCHECK-NOT:~\nCHECK-LABEL:~\
    \nCHECK-EMPTY:\n~CHECK~-COUNT-~{LITERAL}~_SAME~COM:~{{~}}~[[~]]~[[#~[[V:~[[V]]~[[#N:]]~@LINE~N~\
    [~]~(~)~{~}~{2}~{0}~|~*~+~?~^~$~.~\\~\\1~[:alpha:]~[[:<:]]~[.~[=~-~,~:~=~==~%x,~%#.~mul(~0x~0~\
    1~99999999999999999999~a~a~b~ ~\t~\r~\n";
const REGEX_PIECES: &str = "a~a~b~.~(a|b)~(a*)~(~)~|~*~+~?~{0}~{1,2}~^~$~\\1~\\2~[[:>:]]~[^a]";
const FLAGS: &str = "-D~-D#~-D#N=~-DV=~--implicit-check-not=~--check-prefix=~-~--dump-input=~\
    --dump-input-context=";
const SWITCHES: &str = "-vv~--color~--strict-whitespace~--match-full-lines~--ignore-case~\
    --enable-var-scope~--allow-empty~--dump-input=always~-D#N=1~-DV=a";

fn piece(list: &'static str) -> impl Strategy<Value = Vec<u8>> {
    select(list.split('~').map(Vec::from).collect::<Vec<_>>())
}

fn text(list: &'static str, most: usize) -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![30 => piece(list), 1 => vec(any::<u8>(), 1)];
    vec(piece, 0..most).prop_map(|pieces| pieces.concat())
}

fn check_file() -> impl Strategy<Value = Vec<u8>> {
    let within = |open: &'static [u8], close: &'static [u8]| {
        move |inside: Vec<u8>| [b"CHECK: ", open, &inside, close].concat()
    };
    prop_oneof![
        text(PIECES, 16).prop_map(within(b"", b"")),
        text(PIECES, 6).prop_map(within(b"[[#", b"]]\n")),
        text(PIECES, 6).prop_map(within(b"{{[", b"]}}\n")),
        text(REGEX_PIECES, 8).prop_map(within(b"[[V:", b"]]\n")),
        text(REGEX_PIECES, 8).prop_map(within(b"[[V:", b"]]{{b*}}[[V]]\n")),
    ]
}

fn flag() -> impl Strategy<Value = Vec<u8>> {
    let with_value = (piece(FLAGS), text(PIECES, 4)).prop_map(|(flag, text)| [flag, text].concat());
    prop_oneof![3 => piece(SWITCHES), 1 => with_value]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_bytes_get_a_verdict(
        flags in vec(flag(), 0..3),
        checks in vec(check_file(), 8),
        input in text("a~a~b~1~ ~\t~\n~\r~0x", 10),
    ) {
        let mut args: Vec<&[u8]> = vec![b"FileCheck", b"check"];
        args.extend(flags.iter().map(Vec::as_slice));
        let stand_in = StandIn::new(&args[1..], None, 21);
        for check in &checks {
            let outcome = run_in_memory(&args, check, &input);
            prop_assert!(outcome.code == 0 || !outcome.stderr.is_empty());
            if stand_in.as_ref().is_some_and(|stand_in| stand_in.passes(check, &input)) {
                prop_assert_eq!((outcome.code, outcome.stderr), (0, vec![]));
            }
        }
    }
}
