//! Copies of lit with one change of meaning each.

use crate::copy::{Copy, ran_in_python};

const RUNNER: &str = "TestRunner.py";
const BUILTINS: &str = "InprocBuiltins.py";
const SHELL: &str = "ShellEnvironment.py";
const LEXER: &str = "ShUtil.py";
/// The notice of a change that costs every test.
const ALL: &str = "2 tests run in Python";

/// `edit` is a file of lit, a text in it and the replacement. `witness` is a test, and `codes` are
/// its verdicts before and after the edit. The notice must have `named`.
#[track_caller]
fn check(edit: [&str; 3], witness: &str, codes: [&str; 2], named: &str) {
    let copy = Copy::new("config.available_features.add('yes')");
    copy.project.write("suite/witness.test", witness);
    assert_eq!(copy.run(&[]).test("witness").code, codes[0]);
    std::fs::remove_dir_all(copy.project.path("out")).unwrap();
    copy.edit(edit[0], edit[1], edit[2]);
    let theirs = copy.run_lit();
    // lit's own code would find the scratch files that it has just left.
    std::fs::remove_dir_all(copy.project.path("out")).unwrap();
    let ours = copy.run(&[]);
    assert_eq!(theirs.test("witness").code, codes[1]);
    assert_eq!(ours.codes(), theirs.codes(), "{}", ours.stderr);
    assert_eq!(ours.exit_code, theirs.exit_code);
    assert!(ours.stderr.contains(named), "{}", ours.stderr);
    let has_lost_all = ran_in_python(&ours, "bystander");
    assert_eq!(has_lost_all, named == ALL, "{}", ours.stderr);
}

macro_rules! mutants {
    ($($name:ident: $edit:expr, $witness:expr, $before:ident -> $after:ident, $named:expr;)*) => {
        $(#[test]
        fn $name() {
            check($edit, $witness, [stringify!($before), stringify!($after)], $named);
        })*
    };
}

mutants! {
    pipefail_is_ignored: [RUNNER, "if cmd.pipe_err:", "if False:"],
        "RUN: not true | true", FAIL -> PASS, "pipefail";
    pipefail_is_for_short_pipelines: [RUNNER, "if cmd.pipe_err:", "if cmd.pipe_err and len(procs) < 3:"],
        "RUN: false | true | true", FAIL -> PASS, "pipefail";
    not_takes_only_status_1: [RUNNER, "int(res <= 0)", "int(res != 1)"],
        "RUN: not exits 2", PASS -> FAIL, "`not`";
    not_refuses_one_status: [RUNNER, "int(res <= 0)", "int(res <= 0 or res == 42)"],
        "RUN: not exits 42", PASS -> FAIL, "`not`";
    not_skips_builtins: [RUNNER, "if not_count % 2:", "if False:"],
        "RUN: not rm missing", PASS -> FAIL, "`not`";
    single_quotes_have_escapes: [LEXER, r#"elif c == "\\" and delim == '"':"#, r#"elif c == "\\":"#],
        r"RUN: test 'a\\b' != 'a\b'", PASS -> FAIL, "quoting";
    double_quotes_drop_backslashes: [LEXER, r#"parts.extend(["\\", c])"#, "parts.append(c)"],
        r#"RUN: test "a\b" != ab"#, PASS -> FAIL, "quoting";
    a_hash_starts_a_comment: [LEXER, "            if self.look().isspace():", "            if self.look() == '#':\n                return\n            if self.look().isspace():"],
        "RUN: true # && false", FAIL -> PASS, "`#`";
    a_semicolon_stops_at_a_failure: [RUNNER, "            return _executeShCmd(cmd.rhs", "            return res or _executeShCmd(cmd.rhs"],
        "RUN: false ; true", PASS -> FAIL, "`;`";
    appending_truncates: [SHELL, r#"redirects[1] = [filename, "a", None]"#, r#"redirects[1] = [filename, "w", None]"#],
        "RUN: echo a > %t\nRUN: echo b >> %t\nRUN: grep a %t", PASS -> FAIL, "redirections";
    globs_are_sorted_backwards: [SHELL, "sorted(arg.resolve(cwd))", "sorted(arg.resolve(cwd))[::-1]"],
        "RUN: mkdir -p %t/a %t/b\nRUN: cd %t\nRUN: printf %%s ? | grep -v a$", PASS -> FAIL, "globs";
    echo_ignores_n: [BUILTINS, "write_newline = False", "pass"],
        "RUN: echo -n > %t\nRUN: test ! -s %t", PASS -> FAIL, "`echo`";
    rm_f_needs_its_file: [BUILTINS, "        if force and not os.path.exists(path):\n            continue\n", ""],
        "RUN: rm -f missing", PASS -> FAIL, "`rm`";
    mkdir_needs_a_new_name: [BUILTINS, "dir.mkdir(exist_ok=True)", "dir.mkdir()"],
        "RUN: mkdir %S", PASS -> FAIL, "`mkdir`";
    cd_checks_its_folder: [BUILTINS, "    # The cd builtin always", "    os.stat(shenv.cwd)\n    # The cd builtin always"],
        "RUN: cd missing", PASS -> UNRESOLVED, "`cd`";
    env_keeps_what_it_should_unset: [SHELL, "del env.env[arg]", "pass"],
        "RUN: export A=1\nRUN: env -u A not printenv A", PASS -> FAIL, "`env`";
    cat_accepts_another_flag: ["builtin_commands/cat.py", "options = \"v\"", "options = \"vk\""],
        "RUN: not cat -vk %s", PASS -> FAIL, "`-k`";
    cat_v_shows_tabs: ["builtin_commands/cat.py", "intval == 9 or ", ""],
        "RUN: printf '\\t' > %t\nRUN: cat -v %t | not grep I", PASS -> FAIL, "`cat`";
    diff_gains_a_flag: ["builtin_commands/diff.py", "    args = argv[1:]\n", "    args = [it for it in argv[1:] if it != '-Z']\n"],
        "RUN: not diff -Z %s %s", PASS -> FAIL, "`-Z`";
    a_program_becomes_a_builtin: [RUNNER, "        \":\": Inproc", "        \"dies\": InprocBuiltins.executeBuiltinColon,\n        \":\": Inproc"],
        "RUN: ! dies", PASS -> FAIL, "`dies`";
    requires_needs_only_one: [RUNNER, "    if missing_required_features:", "    if missing_required_features == test.requires != []:"],
        "REQUIRES: yes, no\nRUN: false", UNSUPPORTED -> FAIL, "`REQUIRES:`";
    unsupported_reads_its_first_item: [RUNNER, "+= parsed[\"UNSUPPORTED:\"] or []", "+= (parsed[\"UNSUPPORTED:\"] or [])[:1]"],
        "UNSUPPORTED: no, yes\nRUN: false", UNSUPPORTED -> FAIL, "`UNSUPPORTED:`";
    end_is_ignored: [RUNNER, "parser.getValue() is True:\n            break", "parser.getValue() is True:\n            continue"],
        "RUN: true\nEND.\nRUN: false", PASS -> FAIL, "`END.`";
    a_directive_is_new: [RUNNER, "        IntegratedTestKeywordParser(\"END.\"", "        IntegratedTestKeywordParser(\"COST:\", ParserKind.INTEGER),\n        IntegratedTestKeywordParser(\"END.\""],
        "COST: high\nRUN: true", PASS -> UNRESOLVED, "`COST:`";
    definitions_come_last: [RUNNER, "substitutions.insert(0, (self.name, self.value))", "substitutions.append((self.name, self.value))"],
        "DEFINE: %{a} = %s\nRUN: test -e %{a}", PASS -> FAIL, "`DEFINE:`";
    patterns_match_a_prefix: ["BooleanExpression.py", "regex.fullmatch(", "regex.match("],
        "UNSUPPORTED: {{y}}\nRUN: true", PASS -> UNSUPPORTED, "boolean expressions";
    the_stem_keeps_its_ending: [RUNNER, "(\"%{s:stem}\", sourceStem)", "(\"%{s:stem}\", sourceBaseName)"],
        "RUN: test %{s:stem} = witness", PASS -> FAIL, "`%{s:stem}`";
    one_retry_is_lost: [RUNNER, "test.allowed_retries + 1", "max(test.allowed_retries, 1)"],
        "ALLOW_RETRIES: 1\nRUN: sh -c 'test -e %t || ! touch %t'", FLAKYPASS -> FAIL, "retries";
    an_expected_failure_fails_the_run: ["Test.py", "\"Expectedly Failed\", False", "\"Expectedly Failed\", True"],
        "XFAIL: *\nRUN: false", XFAIL -> XFAIL, "`XFAIL:`";
    no_probe_has_such_a_file_to_remove: [BUILTINS, "        if force and not os.path.exists(path):", "        if len(os.path.basename(path)) > 40:\n            exitCode = 1\n        if force and not os.path.exists(path):"],
        "RUN: rm -f a-name-that-is-longer-than-any-in-the-probes", PASS -> FAIL, "`rm`";
    no_probe_has_such_a_name: [RUNNER, "        if exitCode == 0:\n", "        if exitCode == 0 and test.path_in_suite[-1][:3] != 'wit':\n"],
        "RUN: true", PASS -> FAIL, ALL;
}
