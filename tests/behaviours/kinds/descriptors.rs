//! What a command's descriptors are, and who shares them.

use crate::case::Draft;
use crate::change::Change::Write;

/// The kinds of file, as `act` gives them.
pub const PIPE: i64 = 1;
pub const FOLDER: i64 = 4;
pub const FILE: i64 = 8;
pub const LINK: i64 = 10;

pub fn standard(draft: &mut Draft) {
    let (descriptor, redirection) = draft.pick(&[
        (0, ""),
        (0, "< %s"),
        (0, "< /dev/null"),
        (1, ""),
        (1, "> %t"),
        (1, ">> %t"),
        (1, "> /dev/null"),
        (1, ">&2"),
        (2, ""),
        (2, ""),
        (2, "2> %t"),
        (2, "2>&1"),
        (2, "> %t 2>&1"),
        (2, "&> %t"),
    ]);
    let (steps, value) = draft.pick(&[
        ("kind:N", PIPE),
        ("kind:N", FILE),
        ("direction:N", 1),
        ("direction:N", 2),
        ("appends:N", 1),
        ("blocks:N", 1),
        ("offset:N", 0),
        ("joined:1:2", 1),
        ("closes-on-exec:N", 0),
        ("descriptors", 3),
    ]);
    let command = draft.asks(&steps.replace('N', &descriptor.to_string()), value);
    let command = draft.either_way(&format!("{command} {redirection}"));
    // No stage writes to a pipe whose reader may have gone.
    let line = match draft.below(5) {
        0 | 2 => format!("{command} | wc -c"),
        1 => format!("act | {command}"),
        _ => command,
    };
    draft.run(line);
}

pub fn others(draft: &mut Draft) {
    draft.either(&[Write("f", "01")], &[Write("f", "10")]);
    let anywhere = [
        ("", "take:0", "< %{in}/f"),
        ("", "read:/dev/stdin", "< %{in}/f"),
        ("", "read:/proc/self/fd/0", "< %{in}/f"),
        ("", "close:0 open:%{in}/f take:0", ""),
        ("", "open:%{in}/f exec act take:3", ""),
        ("", "open:%{in}/f fork read:/dev/fd/3", ""),
        ("act read:%{in}/f print | ", "take:0", ""),
        ("act read:%{in}/f dup:2:1 print 2>&1 | ", "take:0", ""),
        ("act read:%{in}/f is:0 write:/dev/stdout:1 | ", "take:0", ""),
        ("act read:%{in}/f print > %t; ", "take:0", "< %t"),
        ("echo 0 > %t; act say:1:1 >> %t; ", "size:%t", "< %t"),
    ];
    let in_bash = [
        ("", "take:3", "3< %{in}/f"),
        ("", "open:%{in}/f take:0", "<&-"),
        ("exec 5< %{in}/f; act take:5; ", "take:5", ""),
        ("exec < %{in}/f; act take:0; ", "take:0", ""),
        ("", "take:0", "< <(act read:%{in}/f print)"),
        ("", "take:0", "<<< $(< %{in}/f)"),
    ];
    let (before, steps, after) = match draft.case.in_bash && draft.one_in(2) {
        true => draft.pick(&in_bash),
        false => draft.pick(&anywhere),
    };
    let command = draft.asks(steps, 1);
    let command = draft.either_way(&command);
    match before.strip_suffix("; ") {
        Some(line) => {
            draft.run(line);
            draft.run(format!("{command} {after}"));
        }
        None => draft.run(format!("{before}{command} {after}")),
    }
}
