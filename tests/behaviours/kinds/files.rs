//! Inputs that are edited between runs. They are all in the folder `d`, which a command calls `$D`.

use super::descriptors::{FILE, FOLDER, LINK, PIPE};
use crate::case::Draft;
use crate::change::Change::{Folder, Link, Mode, NamedPipe, Remove, Socket, Time, Write};

/// Decides by steps of `act` and their value, or by a command.
fn decide(draft: &mut Draft, steps: &[(&str, i64)], commands: &[&str]) {
    let folder = path_to_folder(draft);
    let choice = draft.below(steps.len() + commands.len());
    let command = match steps.get(choice) {
        Some((steps, value)) => draft.asks(steps, *value),
        None => commands[choice - steps.len()].to_owned(),
    };
    let command = command.replace("$D", folder);
    // `A; B` is a line that prepares, and the command that decides.
    match command.split_once("; ") {
        Some((line, command)) => {
            draft.run(line);
            draft.decide_by(command);
        }
        None => draft.decide_by(&command),
    }
}

fn path_to_folder(draft: &mut Draft) -> &'static str {
    match draft.below(10) {
        0 => {
            draft.set_up(&[Link("via", "d")]);
            "%{in}/via"
        }
        1 => {
            draft.set_up(&[Folder("e"), Link("far/near", "../e")]);
            "%{in}/far/near/../d"
        }
        2 => {
            draft.run("cd %{in}");
            "d"
        }
        3 => {
            draft.run("ln -s %{in}/d %t.link");
            "%t.link"
        }
        4 => "/proc/self/root%{in}/d",
        _ => "%{in}/d",
    }
}

pub fn content(draft: &mut Draft) {
    draft.set_up(&[Write("d/one", "1\n")]);
    let other = draft.pick(&["0\n", "0\n", "", "00\n"]);
    draft.either(&[Write("d/f", "1\n")], &[Write("d/f", other)]);
    let steps = [
        ("read:$D/f", 1),
        ("read-at:$D:f", 1),
        ("reopen:$D/f", 1),
        ("chdir:$D read:/proc/self/cwd/f", 1),
        ("size:$D/f", 2),
        ("handle-size:$D/f", 2),
        ("link:$D/f:%t", 0),
    ];
    let commands = [
        "grep -q 1 $D/f",
        "grep -q 1 < $D/f",
        "cmp -s $D/f $D/one",
        "diff $D/f $D/one",
        "cat $D/f > %t; grep -q 1 %t",
        "cp -R $D/. %t.copy; grep -q 1 %t.copy/f",
        "ln $D/f %t; grep -q 1 %t",
    ];
    decide(draft, &steps, &commands);
}

pub fn presence(draft: &mut Draft) {
    if draft.one_in(8) {
        // These differ only in their type.
        let mode = Mode("d/f", "644");
        draft.either(&[NamedPipe("d/f"), mode], &[Socket("d/f"), mode]);
        return decide(
            draft,
            &[("type:$D/f", PIPE), ("list:$D:1", 1)],
            &["test -S $D/f"],
        );
    }
    let other = draft.pick(&[
        Remove("d/sub/f"),
        Remove("d/sub"),
        Write("d/sub", ""),
        Folder("d/sub/f"),
        Link("d/sub/f", "nowhere"),
    ]);
    match draft.one_in(3) {
        // These differ only in why the path is absent.
        true => draft.either(&[Folder("d/sub")], &[Remove("d/sub"), other]),
        false => draft.either(&[Folder("d/sub"), Write("d/sub/f", "1")], &[other]),
    }
    let steps = [
        ("access:$D/sub/f", 1),
        ("type:$D/sub/f", FILE),
        ("read:$D/sub/f", -i64::from(libc::ENOENT)),
        ("read:$D/sub/f", -i64::from(libc::ENOTDIR)),
        ("access:$D/sub/../sub/.", 1),
        ("access:$D/sub/..", 1),
        ("access:$D/sub/f/", 1),
        ("chdir:$D/sub", 0),
    ];
    let commands = ["test -f $D/sub/f", "ls $D/sub/f", "act < $D/sub/f"];
    decide(draft, &steps, &commands);
}

pub fn listings(draft: &mut Draft) {
    draft.set_up(&[Write("d/a.x", "1"), Write("d/sub/c.x", "1")]);
    let other = draft.pick(&[
        Remove("d/b.x"),
        Remove("d/b.x"),
        Folder("d/b.x"),
        Link("d/b.x", "a.x"),
        Link("d/b.x", "nowhere"),
        NamedPipe("d/b.x"),
    ]);
    draft.either(&[Write("d/b.x", "1")], &[other]);
    let by_type = [FILE, FOLDER, LINK, PIPE].map(|kind| format!("list:$D:{kind}"));
    let steps = [
        ("list:$D", 3),
        ("glob:$D:.x", 2),
        (&by_type[0], 2),
        (&by_type[1], 1),
        (&by_type[2], 0),
        (&by_type[3], 0),
    ];
    let commands = [
        "act words:2 $D/*.x",
        "act words:2 $D/?.x",
        "act words:1 $D/*/",
        "ls $D > %t; grep -q b.x %t",
        "find $D/ -type f > %t; grep -q b.x %t",
    ];
    decide(draft, &steps, &commands);
}

pub fn times(draft: &mut Draft) {
    let (earlier, later) = draft.pick(&[(1000, 9000), (1000, 9000), (4900, 5100), (5000, 5001)]);
    let between = draft.pick(&[earlier, (earlier + later) / 2]);
    draft.set_up(&[Write("d/a", "1"), Write("d/b", "1"), Time("d/b", between)]);
    draft.either(&[Time("d/a", earlier)], &[Time("d/a", later)]);
    let steps = [("newer:$D/a:$D/b", 1), ("handle-newer:$D/a:$D/b", 1)];
    let commands = [
        "test $D/a -nt $D/b",
        "test $D/b -ot $D/a",
        "find $D/ -type f -newer $D/b > %t; test -s %t",
        "ls -tr $D/ | tail -n1 > %t; grep -q a %t",
    ];
    decide(draft, &steps, &commands);
}

pub fn links(draft: &mut Draft) {
    draft.set_up(&[Write("d/0", "0"), Write("d/1", "1"), Link("d/next", "1")]);
    let other = draft.pick(&[
        Link("d/l", "0"),
        Link("d/l", "./1"),
        Link("d/l", "next"),
        Link("d/l", "nowhere"),
        Link("d/l", "l"),
        Link("d/l", "1/"),
        Link("d/l", "/dev/null"),
        Write("d/l", "1"),
    ]);
    draft.either(&[Link("d/l", "1")], &[other]);
    let steps = [
        ("read:$D/l", 1),
        ("read-no-link:$D/l", 1),
        ("type:$D/l", LINK),
        ("target:$D/l", i64::from(b'1')),
    ];
    let commands = [
        "test -L $D/l",
        "test -e $D/l",
        "realpath -e $D/l",
        "cp -P $D/l %t; test -L %t",
    ];
    decide(draft, &steps, &commands);
}

pub fn permissions(draft: &mut Draft) {
    draft.set_up(&[Write("d/sub/f", "1")]);
    let (path, usual, other) = draft.pick(&[
        ("d/sub/f", "644", "000"),
        ("d/sub/f", "644", "444"),
        ("d/sub/f", "644", "755"),
        ("d/sub", "755", "000"),
        ("d/sub", "755", "311"),
        ("d/sub", "755", "644"),
        ("d/sub", "755", "1555"),
    ]);
    draft.either(&[Mode(path, usual)], &[Mode(path, other)]);
    let steps = [
        ("read:$D/sub/f", 1),
        ("list:$D/sub", 1),
        ("access:$D/sub/f:1", 1),
        ("access:$D/sub/f:2", 1),
        ("access:$D/sub:2", 1),
        ("has-mode:$D/sub/f:200", 1),
        ("has-mode:$D/sub:200", 1),
        ("has-mode:$D/sub:044", 1),
        ("write:%t:1 chmod:%t:000 read:%t", 1),
        ("write:%t:1 chmod:%t:000 access:%t:4", 1),
        ("write:%t:1 chown:%t:65534", 0),
        ("setuid:65534", 0),
        ("mkdir:%t chmod:%t:500 write:%t/f:1", 0),
        ("mkdir:%t write:%t/f:1 chmod:%t:000 read:%t/f", 1),
    ];
    let commands = ["test -r $D/sub/f", "test -x $D/sub/f", "test -w $D/sub/f"];
    decide(draft, &steps, &commands);
}
