//! When the stand-in steps aside.

use floodlit_filecheck::{StandIn, known_llvm_major, run_in_memory};

fn stand_in(command_line: &str) -> Option<StandIn> {
    let args: Vec<_> = command_line.split(' ').map(str::as_bytes).collect();
    StandIn::new(&args, None, 21)
}

#[test]
fn it_names_the_files_to_read() {
    let from_file = stand_in("-input-file out.txt --check-prefix A test.ll").unwrap();
    assert_eq!(from_file.check_file(), b"test.ll");
    assert_eq!(from_file.input_file(), Some(&b"out.txt"[..]));
    let from_stdin = stand_in("--input-file=- -- -odd").unwrap();
    assert_eq!(from_stdin.check_file(), b"-odd");
    assert_eq!(from_stdin.input_file(), None);
}

#[test]
fn it_declines_what_prints_or_reads_more() {
    for command_line in [
        "-",
        "--allow-empty",
        "test -v",
        "test -vv",
        "test --dump-input=always --dump-input=never",
        "test --dump-input=help",
        "test --help",
        "test --version",
        "test --print-options",
        "test --unknown",
        "test --check-prefix @more",
    ] {
        assert!(stand_in(command_line).is_none(), "{command_line}");
    }
    assert!(stand_in("test -v=false --dump-input=fail --color").is_some());
}

#[test]
fn filecheck_opts_come_first() {
    let with = |opts: &str, flag: &str| {
        let stand_in = StandIn::new(&[b"test", flag.as_bytes()], Some(opts.as_bytes()), 21)?;
        Some(stand_in.passes(b"CHECK: A\n", b"a b c\n"))
    };
    assert_eq!(with("-ignore-case", "-color"), Some(true));
    assert_eq!(with("-ignore-case", "-ignore-case=0"), Some(false));
    let excluded = "-implicit-check-not='b c'";
    assert_eq!(with(excluded, "-ignore-case"), Some(false));
    assert_eq!(with("-v", "-ignore-case"), None);
}

#[test]
fn it_is_unsure_where_filechecks_print_or_disagree() {
    let twice_scoped = "CHECK: a\nCHECK-LABEL: b\nCHECK: [[#N:]]\nCHECK-LABEL: c\nCHECK: [[#N]]\n";
    for (flag, check) in [
        ("--implicit-check-not=", "CHECK: a\n"),
        ("--enable-var-scope", twice_scoped),
        ("--color", "CHECK: a\nCOM:"),
        ("--color", "CHECK-NOT: {{(x)\\g{1} }}\n"),
    ] {
        let (check, input) = (check.as_bytes(), b"a b 1 c 1\n");
        let outcome = run_in_memory(&[b"FileCheck", b"test", flag.as_bytes()], check, input);
        assert_eq!(outcome.code, 0, "{flag}");
        let stand_in = stand_in(&format!("test {flag}")).unwrap();
        assert!(!stand_in.passes(check, input), "{flag}");
    }
}

#[test]
fn giving_up_does_not_satisfy_check_not() {
    let stand_in = stand_in("test").unwrap();
    let check = b"CHECK-NOT: {{(a|aa)+}}[[V:b|c]][[V]]\n";
    assert!(stand_in.passes(check, b"aaaabc"));
    assert!(!stand_in.passes(check, &[&[b'a'; 80][..], b"bc"].concat()));
}

#[test]
fn only_known_versions_of_llvm_are_replaced() {
    let major = |banner: &str| known_llvm_major(banner.as_bytes());
    let upstream = "LLVM (http://llvm.org/):\n  LLVM version 21.1.8\n  Optimized build.\n";
    assert_eq!(major(upstream), Some(21));
    let vendor = "Debian LLVM version 19.1.7\r\n  DEBUG build with assertions.\r\n";
    assert_eq!(major(vendor), Some(19));
    assert_eq!(major(&upstream.replace("21", "17")), None);
    assert_eq!(major(&upstream.replace("21", "99")), None);
    assert_eq!(major("filecheck 1.0.3, like LLVM version 21.1.8\n"), None);
    let ours = run_in_memory(&[b"FileCheck", b"--version"], b"", b"");
    assert_eq!(known_llvm_major(&ours.stdout), None);
    assert!(StandIn::new(&[b"test"], None, 17).is_none());
}
