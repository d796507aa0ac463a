use std::fs;

use floodlit_config::{Config, FILE_NAME, Shell, find, load, parse_size};

fn read(bytes: impl AsRef<[u8]>) -> Result<Config, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(FILE_NAME);
    fs::write(&path, bytes).unwrap();
    load(&path).map_err(|error| error.to_string())
}

const SUITE: &str = "[suite]\nsuffixes = ['.é']\nshell = 'bash'\n\
    [suite.substitutions]\n'%z' = 'one'\n'%a' = 'two'\n";

#[test]
fn encodings_and_line_ends_give_the_same_suite() {
    let windows = format!("\u{feff}{}", SUITE.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [SUITE.into(), windows.clone().into_bytes(), utf16] {
        let suite = read(bytes).unwrap().suite.unwrap();
        assert_eq!(suite.suffixes, [".é"]);
        assert_eq!(suite.shell, Shell::Bash);
        let names: Vec<_> = suite.substitutions.iter().map(|pair| &pair.0).collect();
        assert_eq!(names, ["%z", "%a"]);
    }
}

#[test]
fn substitutions_may_be_pairs() {
    let config = read("[suite]\nsuffixes = []\nsubstitutions = [['%a', 'b']]").unwrap();
    assert_eq!(
        config.suite.unwrap().substitutions,
        [("%a".into(), "b".into())]
    );
}

#[test]
fn errors_name_the_line_and_the_way_out() {
    for (text, expected) in [
        (
            &b"[cache]\nmax_sise = 1"[..],
            ":2: unknown key `max_sise`; did you mean `max_size`?",
        ),
        (b"[flet]", ":1: unknown key `flet`; did you mean `fleet`?"),
        (b"[cache]\nmax_size = 'big'", ":2: `big` is not a size"),
        (b"[tests]\nplain = ['[a']", ":2: error parsing glob '[a'"),
        (b"[suite]\nname = 'a'", "missing field `suffixes`"),
        (
            b"[suite]\nsuffixes = []\nsubstitutions = { a = 1 }",
            ":3: each substitution",
        ),
        (b"[suite]\nsuffixes = ['*.c']", ":2: `*.c` is a glob"),
        (
            b"[suite]\nsuffixes = []\nexcludes = ['a/b']",
            ":3: `a/b` is a",
        ),
        (b"# caf\xe9", "save it as UTF-8"),
    ] {
        let message = read(text).unwrap_err();
        assert!(
            message.contains(FILE_NAME) && message.contains(expected),
            "{message}"
        );
    }
}

#[test]
fn marks_cover_folders() {
    let marks = read("[tests]\nplain = ['JIT/']\nlocal = ['*.gpu']\nuncached = ['**/net-*']")
        .unwrap()
        .tests;
    assert!(marks.is_plain("JIT/x/a.ll") && !marks.is_plain("JITLink/a.ll"));
    assert!(marks.is_local("a.gpu") && !marks.is_local("x/a.gpu"));
    assert!(marks.is_uncached("x/y/net-a.ll") && !marks.is_uncached("a.gpu"));
}

#[test]
fn sizes() {
    assert_eq!(parse_size("2GiB"), Ok(2 << 30));
    assert_eq!(parse_size("2G"), Ok(2 << 30));
    assert_eq!(parse_size("1.5 mb"), Ok(1_500_000));
    for bad in ["", "GiB", "-1", "1e30", "2 parsecs", "nan"] {
        assert!(parse_size(bad).is_err(), "{bad}");
    }
}

#[test]
fn the_nearest_file_is_found() {
    let top = tempfile::tempdir().unwrap();
    let inner = top.path().join("inner");
    fs::create_dir(&inner).unwrap();
    fs::write(top.path().join(FILE_NAME), "").unwrap();
    fs::write(inner.join(FILE_NAME), "").unwrap();
    assert_eq!(find(&inner.join("a/b.ll")).unwrap().unwrap().root, inner);
    assert_eq!(find(&inner.join("../c")).unwrap().unwrap().root, top.path());
}
