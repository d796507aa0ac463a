//! What one RUN line leaves for the next, and what one attempt leaves for the next.

use crate::case::Draft;
use crate::change::Change::Write;

/// A later line depends on an earlier one, often without naming the same path.
pub fn shared_by_lines(draft: &mut Draft) {
    let (first, second) = draft.pick(&[
        ("act write:%t.a:1", "test -e %t.a"),
        ("act write:%t.a:1", "ls %t*.a"),
        ("act write:%t.a:1", "act glob:Output:.a is:1"),
        (
            "act write:%t.a:1",
            "act chdir:Output access:it.test.tmp.a is:1",
        ),
        ("act write:%t.a:1", "act symlink:%t.a:%t.b access:%t.b is:1"),
        ("echo 1 > %t.a", "ls Output/*.a"),
        ("mkdir -p %t.d/e", "ls %t.*/e"),
        ("act mkdir:%t.d", "act list:Output:4 is:1"),
        ("act mkdir:%t.d", "test -d %t.d/.."),
        ("act mkdir:%t.d", "act create:%t.d/f is:0"),
        ("act symlink:%s:%t.a", "act list:Output:10 is:1"),
        ("act write:%t.a:1 rename:%t.a:%t.b", "test -e %t.b"),
        ("act write:beside:1", "test -e beside"),
        ("act write:Output/beside:1", "ls Output/b*"),
        ("false", "act write:%t.a:1"),
        // Here the earlier line must not see what the later one makes.
        ("act access:beside is:1", "act write:beside:1"),
        ("act access:beside is:0", "act write:beside:1"),
        ("act glob:Output:.a is:1", "act write:%t.a:1"),
        ("act write:%t.a:1", "rm -f %t*.a"),
    ]);
    draft.run(first);
    if draft.one_in(4) {
        draft.run("act");
    }
    draft.decide_by(second);
    draft.case.is_for_splitting = true;
}

pub fn shell_state(draft: &mut Draft) {
    draft.set_up(&[Write("f", "1")]);
    let (line, steps, value) = draft.pick(&[
        ("cd %{in}", "access:f", 1),
        ("true && cd %{in}", "access:f", 1),
        ("false || cd %{in}", "access:f", 1),
        ("pushd %{in}", "access:f", 1),
        ("mkdir %t && cd %t && rm -r %t", "list:.", 0),
        ("export NAME=1", "has-variable:NAME", 1),
        ("env NAME=1 act", "has-variable:NAME", 1),
        ("umask 077", "write:%t:1 has-mode:%t:044", 1),
        ("ulimit -n 99", "limit:7", 99),
        ("act chdir:%{in} umask:077", "access:f", 1),
    ]);
    draft.run(line);
    draft.decide_by_value(steps, value);
    draft.case.is_for_splitting = draft.one_in(3);
}

/// These would go another way if they met the files of an earlier attempt.
pub fn outside(draft: &mut Draft) {
    let path = draft.pick(&["made", "made", "Output/made", "%t"]);
    let (steps, value) = draft.pick(&[
        ("mkdir:$P", 0),
        ("create:$P:1", 0),
        ("symlink:nowhere:$P", 0),
        ("append:$P:1 size:$P", 1),
        ("write:$P:1 read:$P", 1),
        ("create:$P.new:1 rename:$P.new:$P read:$P", 1),
        ("create:$P:1 remove:$P", 0),
    ]);
    let steps = steps.replace("$P", path);
    match draft.below(4) {
        0 => {
            draft.run(format!("echo 1 >> {path}"));
            draft.decide_by_value(&format!("size:{path}"), 2);
        }
        1 => {
            draft.either(&[Write("f", "0")], &[Write("f", "1")]);
            let line = draft.act(&format!("{steps} is:{value}"));
            draft.run(line);
            draft.decide_by_value("read:%{in}/f", 1);
        }
        _ => draft.decide_by_value(&steps, value),
    }
}

/// Under lit all tests share this folder, so each case keeps to a name of its own.
pub fn temporary_folder(draft: &mut Draft) {
    let (steps, value) = draft.pick(&[
        ("has-mode:.:077", 0),
        ("create:$F:1 read:$F", 1),
        ("create:$F:1 rename:$F:%t", 0),
        ("create:$F:1 link:$F:%t", 0),
        ("symlink:%s:$F size:$F", 0),
        ("symlink:%{bin}/act:$F exec ./$F text:1", i64::from(b'1')),
    ]);
    let steps = steps.replace("$F", &format!("case{}", draft.case.number));
    let variable = draft.pick(&["TMPDIR", "TMP", "TEMP"]);
    draft.decide_by_value(&format!("enter:{variable} {steps}"), value);
}
