//! Signals, sessions, children, and what a process inherits. Signals go by Linux's numbers.

use fastrand::Rng;

use crate::case::Draft;
use crate::change::Change::Write;

pub fn signal_state(draft: &mut Draft) {
    let signal = draft.pick(&[1, 2, 3, 10, 13, 14, 15, 17, 20, 21, 22, 25, 34]);
    let (steps, value) = draft.pick(&[
        ("ignored:N", 0),
        ("ignored:N", 1),
        ("blocked:N", 0),
        ("handle:N raise:N caught", 1),
        ("handle:N:restart block:N raise:N unblock:N caught", 1),
        ("block:N raise:N pending:N", 1),
        ("ignore:N exec act ignored:N", 1),
        ("block:N exec act blocked:N", 1),
        ("handle:N exec act ignored:N", 0),
    ]);
    let check = draft.expect(value);
    // Other surroundings could send the same signal.
    let steps = steps.replace('N', &signal.to_string());
    let command = format!("{} {steps} {check}", draft.tool());
    draft.decide_by(&command);
}

pub fn self_kill(draft: &mut Draft) {
    let signal = draft.pick(&[1, 2, 3, 6, 9, 11, 13, 15, 17, 25]);
    let before = draft.pick(&["", "", "", "default:N", "ignore:N", "block:N", "handle:N"]);
    let steps = format!("{before} raise:N").replace('N', &signal.to_string());
    let command = match draft.below(6) {
        0 => draft.act("break-pipe"),
        1 => format!("sh -c 'ulimit -c 0; kill -{signal} $$'"),
        2 => draft.act("undumpable limit:1:1 write:%t:1 append:%t:1"),
        _ => draft.act(&steps),
    };
    match draft.below(5) {
        0 => draft.run(format!("not --crash {command}")),
        1 => draft.run(format!("{command} | act take:0")),
        2 => draft.run(format!("not {command} || act say:1:ended")),
        _ => draft.decide_by(&command),
    }
}

/// The shell's handler for the end of a child has no `SA_RESTART`.
const SCRIPT_WITH_CHILDREN: &str = "
for round in 1 2 3 4; do
  act &
  for look in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15; do [ -f \"$0\" ] || { wait; exit 1; }; done
done
wait
";

/// Under lit, no signal makes a call on a file fail.
pub fn interruptions(draft: &mut Draft) {
    if draft.one_in(4) {
        draft.set_up(&[Write("script", SCRIPT_WITH_CHILDREN)]);
        return draft.decide_by("sh %{in}/script");
    }
    let timer = draft.pick(&["tick", "tick", "tick:restart", "tick thread"]);
    let (steps, value) = draft.pick(&[
        ("misses:%s", 0),
        ("misses:%s", 0),
        ("mkdir:%t write:%t/a:1 rename:%t/a:%t/b read:%t/b", 1),
        ("create:%t:1 append:%t:1 append:%t:1 size:%t", 3),
    ]);
    let command = format!("{} {timer} {steps} {}", draft.tool(), draft.expect(value));
    draft.decide_by(&command);
}

pub fn sessions(draft: &mut Draft) {
    match draft.below(6) {
        0 => {
            // This program forks, and loses the status, only if it leads a group.
            let command = format!("setsid {}", draft.pick(&["false", "true"]));
            draft.decide_by(&command);
        }
        1 => {
            let step = draft.pick(&["group", "session"]);
            let (first, second) = (draft.tool(), draft.tool());
            let joint = draft.pick(&[";", "&&"]);
            draft.run(format!(
                "{first} {step} print > %t.1 {joint} {second} {step} print > %t.2"
            ));
            draft.decide_by("cmp -s %t.1 %t.2");
        }
        _ => {
            let (steps, value) = draft.pick(&[
                ("setsid", 1),
                ("leads-group", 0),
                ("leads-session", 0),
                ("setpgid setsid", 0),
                ("setsid setpgid", 0),
                ("setsid exec act leads-session", 1),
            ]);
            draft.decide_by_value(steps, value);
        }
    }
}

/// A child outlives its command, and then writes `%t`. Something always waits for it.
pub fn background(draft: &mut Draft) {
    draft.either(&[Write("f", "0")], &[Write("f", "1")]);
    let leave = draft.pick(&["", "", "setsid", "setpgid", "setsid background"]);
    let work = format!("background {leave} nap:15 read:%{{in}}/f print");
    let tool = draft.tool();
    match draft.below(5) {
        // The internal shell waits for all that hold the pipe of a command's standard error.
        0 | 1 if !draft.case.in_bash => draft.run(format!("{tool} {work} > %t")),
        0 => draft.run(format!("echo $({tool} {work}) > %t")),
        2 => draft.run(format!("{tool} {work} | tee %t")),
        3 => {
            // The child holds the standard error of an early stage, for which no shell waits. It
            // goes on only once the next line has opened the named pipe.
            draft.run("mkfifo %t.go %t.done");
            let child = "background close:1 read:%t.go write:%t:1 write:%t.done:1";
            draft.run(format!("{tool} {child} | act take:0"));
            draft.run("act write:%t.go:1 read:%t.done");
        }
        _ => {
            // The child holds no pipe, but it inherits the lock.
            draft.run(format!("{tool} lock:%t.lock {work} > %t 2> %t.errors"));
            draft.run("act lock:%t.lock");
        }
    }
    let value = draft.pick(&[0, 1]);
    draft.decide_by_value("read:%t", value);
}

pub fn process_state(draft: &mut Draft) {
    let (steps, value) = draft.pick(&[
        ("wait", 0),
        ("alarm:0", 0),
        ("dumpable", 1),
        ("adopts", 0),
        ("follows-parent", 0),
        ("personality", 0),
        ("nice:0", 0),
        ("limit:7", 1024),
        ("umask:0", 0o22),
        ("has-variable:LD_PRELOAD", 0),
        ("has-variable:LD_BIND_NOW", 0),
        ("has-variable:PWD", 0),
        ("has-variable:OLDPWD", 0),
        ("has-variable:SHLVL", 0),
        ("environment-follows-arguments", 1),
    ]);
    let command = format!("{} {steps} {}", draft.slow(""), draft.expect(value));
    draft.decide_by(&command);
}

/// A step before the runner starts, the steps that show it in a test, and what they then give.
const INHERITED: &[(&str, &str, i64)] = &[
    ("ignore:10", "ignored:10", 1),
    ("ignore:1", "ignored:1", 1),
    ("ignore:3", "ignored:3", 1),
    ("ignore:13", "ignored:13", 1),
    ("block:12", "blocked:12", 1),
    ("nice:19", "nice:0", 19),
    ("umask:077", "umask:0", 0o77),
    ("personality:0x40000", "personality", 0x40000),
    ("limit:7:900", "limit:7", 900),
    ("limit:8:4096", "limit:8", 4096),
    ("limit:11:777", "limit:11", 777),
    ("dup:0:9", "kind:9", 2),
];

/// Each of these steps takes runs of its own, so a batch has only a few.
pub fn inheritable(rng: &mut Rng) -> Vec<&'static str> {
    let mut any = || INHERITED[rng.usize(..INHERITED.len())].0;
    vec![any(), any(), any()]
}

pub fn inheritance(draft: &mut Draft) {
    let step = draft.pick(&draft.inheritable.clone());
    let (_, steps, value) = INHERITED.iter().find(|it| it.0 == step).unwrap();
    draft.case.inherits = Some(step);
    draft.decide_by_value(steps, *value);
}
