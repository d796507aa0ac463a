//! Tools and libraries that are rebuilt, shadowed or taken away.

use crate::case::Draft;
use crate::change::Change::{GiveAway, Install, Link, Mode, Remove, Write};

pub fn libraries(draft: &mut Draft) {
    const LIBRARY: &str = "lib/libvalue.so";
    let other = draft.pick(&[
        Install(LIBRARY, "lib0.so"),
        Install(LIBRARY, "lib0.so"),
        Install(LIBRARY, "unresolved.so"),
        Write(LIBRARY, "not a library"),
        Remove(LIBRARY),
    ]);
    let check = draft.expect(1);
    let slow = draft.slow("");
    let command = match draft.below(7) {
        0 => {
            // Only a lazy load succeeds with a symbol that nothing defines.
            draft.either(&[Install(LIBRARY, "unresolved.so")], &[other]);
            let step = draft.pick(&["load", "load", "load-now"]);
            return draft.decide_by(&format!("{slow} {step}:%{{in}}/{LIBRARY} {check}"));
        }
        1 => format!("env LD_LIBRARY_PATH=%{{in}}/lib {slow} linked {check}"),
        2 => format!("env LD_LIBRARY_PATH=%{{in}}/lib act load:libvalue.so {check}"),
        3 => format!("env LD_PRELOAD=%{{in}}/{LIBRARY} {slow} linked {check}"),
        4 => {
            draft.run("cd %{in}/lib");
            let path = draft.pick(&[".", ":", "../lib"]);
            format!("env LD_LIBRARY_PATH={path} {slow} linked {check}")
        }
        _ => draft.act(&format!("load:%{{in}}/{LIBRARY} {check}")),
    };
    // Where the case's own library is of no use, the loader takes the one that all cases share.
    draft.case.reads_shared_files = command.contains(" linked ");
    draft.either(&[Install(LIBRARY, "lib1.so")], &[other]);
    draft.decide_by(&command);
}

pub fn programs(draft: &mut Draft) {
    let (passes, fails) = (Install("a/tool", "exit0"), Install("a/tool", "exit1"));
    let mut command = "%{in}/a/tool";
    match draft.below(8) {
        0 => draft.either(&[passes], &[fails]),
        1 => {
            let broken = draft.pick(&[Remove("a/tool"), Mode("a/tool", "644")]);
            draft.set_up(&[passes]);
            draft.either(&[passes], &[broken]);
        }
        2 | 3 => {
            let hidden = draft.pick(&[Remove("a/tool"), Mode("a/tool", "644")]);
            draft.set_up(&[Install("b/tool", "exit0"), fails]);
            draft.either(&[fails], &[hidden]);
            draft.run("export PATH=%{in}/a:%{in}/b:%{bin}:/usr/bin:/bin");
            command = "tool";
        }
        4 => {
            // The kernel finds this interpreter from the working folder.
            draft.set_up(&[Write("script", "#!a/tool\n"), Mode("script", "755")]);
            draft.either(&[passes], &[fails]);
            draft.run("cd %{in}");
            command = "%{in}/script";
        }
        5 => {
            // A shell runs a script that names no interpreter, and the internal shell does not.
            let start = draft.pick(&["exit 0\n", "#!/bin/sh\nexit 0\n", "#!/missing\n"]);
            let executable = Mode("a/tool", "755");
            draft.either(
                &[Write("a/tool", start), executable],
                &[Write("a/tool", "#!/bin/sh\nexit 1\n"), executable],
            );
        }
        6 => {
            draft.set_up(&[Install("zero", "exit0"), Install("one", "exit1")]);
            draft.either(&[Link("a/tool", "../zero")], &[Link("a/tool", "../one")]);
        }
        _ => {
            draft.set_up(&[Install("a/tool", "changes-user"), GiveAway("a/tool")]);
            draft.either(&[Mode("a/tool", "4755")], &[Mode("a/tool", "755")]);
        }
    }
    let command = match draft.one_in(4) {
        true => draft.act(&format!("exec {command}")),
        false => command.to_owned(),
    };
    draft.decide_by(&command);
}
