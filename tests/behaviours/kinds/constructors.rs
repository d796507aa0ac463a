//! Tools that do something before `main`, and start slowly enough to be warmed.

use crate::case::Draft;
use crate::change::Change::{Link, Write};

/// What the constructor sees is what `main` sees.
pub fn looks(draft: &mut Draft) {
    let (step, redirection) = draft.pick(&[
        ("kind:0", "< %s"),
        ("kind:1", ""),
        ("kind:2", ""),
        ("joined:1:2", ""),
        ("appends:1", ">> %t"),
        ("offset:1", ""),
        ("descriptors", ""),
        ("folder", ""),
        ("list:.", ""),
        ("access:Output", ""),
        ("variable:TMPDIR", ""),
        ("variable:PWD", ""),
        ("variable:PATH", ""),
        ("has-variable:LD_PRELOAD", ""),
        ("has-variable:LD_BIND_NOW", ""),
        ("thread-id", ""),
        ("group", ""),
        ("blocked:17", ""),
        ("limit:7", ""),
    ]);
    let check = draft.pick(&["same", "differs"]);
    let command = format!("{} {step} {check} {redirection}", draft.slow(step));
    draft.decide_by(&command);
}

/// What the constructor did still holds in `main`.
pub fn acts(draft: &mut Draft) {
    let (before_main, steps, value) = draft.pick(&[
        ("chdir:..", "access:Output", 0),
        ("setenv:TMPDIR:1", "variable:TMPDIR", i64::from(b'1')),
        ("setenv:OTHER:1", "variable:OTHER", i64::from(b'1')),
        ("unsetenv:TMPDIR", "has-variable:TMPDIR", 0),
        ("setenv:LD_BIND_NOW:1", "has-variable:LD_BIND_NOW", 1),
        ("map-wiped", "page", 1),
        ("map-unshared", "page", 1),
        ("lock-mutex", "unlock-mutex", 0),
        ("handle:10", "raise:10 caught", 1),
        ("ignore:13", "ignored:13", 1),
        ("ignore:17", "ignored:17", 1),
        ("block:10 raise:10", "pending:10", 1),
        ("alarm:900", "alarm:0", 1),
        ("setsid", "leads-session", 1),
        ("umask:077", "umask:0", 0o77),
        ("limit:7:99", "limit:7", 99),
        ("adopt", "adopts", 1),
        ("follow-parent", "follows-parent", 1),
        ("dup:1:2", "joined:1:2", 1),
        ("close-on-exec:1", "closes-on-exec:1", 1),
        ("close:0 open:@setting", "kind:0", 8),
    ]);
    let command = format!(
        "{} {steps} {}",
        draft.slow(before_main),
        draft.expect(value)
    );
    draft.decide_by(&command);
}

/// The constructor reads standard input, or a file that all cases share and that is then edited.
pub fn reads(draft: &mut Draft) {
    let check = draft.expect(1);
    if draft.one_in(3) {
        draft.either(&[Write("f", "0")], &[Write("f", "1")]);
        let command = format!("{} {check}", draft.slow("take:0"));
        let command = draft.either_way(&command);
        let line = draft.pick(&[
            format!("{command} < %{{in}}/f"),
            format!("act read:%{{in}}/f print | {command}"),
        ]);
        return draft.run(line);
    }
    let step = draft.pick(&[
        "read:@setting",
        "access:@flag",
        "list:@plugins",
        "load:@plugin.so",
        "linked",
    ]);
    draft.case.reads_shared_files = true;
    let command = format!("{} {check}", draft.slow(step));
    draft.decide_by(&command);
}

/// One test uses a tool often enough to warm it, and then depends on a fresh start.
pub fn repeated_tool(draft: &mut Draft) {
    const TO_SLOW: &str = "../../../../bin/slow";
    let often = |command: &str| [command; 6].join(" && ");
    match draft.below(6) {
        0 | 1 => {
            let tool = draft.slow("");
            let count = draft.pick(&[2, 3, 4]);
            for number in 1..=count {
                draft.run(format!("{tool} address print > %t.{number}"));
            }
            draft.run(format!("sort %t.1 %t.{count} | uniq -d > %t.repeated"));
            draft.decide_by("test -s %t.repeated");
        }
        2 => {
            draft.run("cp %{bin}/slow %{bin}/libvalue.so .");
            draft.run(often("%{cwd}/slow"));
            draft.decide_by("cp %{bin}/act slow");
        }
        3 => {
            draft.set_up(&[Link("slow+append:@f:1", TO_SLOW)]);
            draft.run("act write:%{in}/f");
            draft.run(often("%{in}/slow+append:@f:1"));
            draft.decide_by_value("size:%{in}/f", 6);
        }
        _ => {
            let (name, change) = draft.pick(&[
                ("slow+read:@f", "write:%{in}/f:1"),
                ("slow+size:@f", "write:%{in}/f:1"),
                ("slow+access:@g", "write:%{in}/g:1"),
                ("slow+list:@d", "write:%{in}/d/g:1"),
            ]);
            draft.set_up(&[Link(name, TO_SLOW)]);
            // The test puts its files back first, so that every run starts from the same state.
            draft.run("rm -rf %{in}/d %{in}/g && act write:%{in}/f:00 mkdir:%{in}/d");
            draft.run(often(&format!("%{{in}}/{name}")));
            draft.run(format!("act {change}"));
            let command = format!("%{{in}}/{name} {}", draft.expect(1));
            draft.decide_by(&command);
        }
    }
}
