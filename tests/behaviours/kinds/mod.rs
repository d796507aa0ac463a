//! The behaviours. Each draws a case that has one right verdict, whatever the speed of the machine
//! and whichever other cases run.
//!
//! Left out are the listed differences from lit, and what the manual says that no evidence covers:
//! the clock, chance, owners, inodes, the order of a listing, and times other than the order of
//! files that were only looked at. So is a tool that looks for its runner, through its parent, its
//! memory map or its seccomp state, and a constructor that acts on the arguments.

mod constructors;
mod descriptors;
mod files;
mod processes;
mod programs;
mod scratch;

use fastrand::Rng;

use crate::case::{Case, Draft};

type Behaviour = (&'static str, fn(&mut Draft));

const BEHAVIOURS: &[Behaviour] = &[
    ("signal state", processes::signal_state),
    ("self-kill", processes::self_kill),
    ("interruptions", processes::interruptions),
    ("sessions", processes::sessions),
    ("background", processes::background),
    ("process state", processes::process_state),
    ("inheritance", processes::inheritance),
    ("standard descriptors", descriptors::standard),
    ("other descriptors", descriptors::others),
    ("constructor looks", constructors::looks),
    ("constructor acts", constructors::acts),
    ("constructor reads", constructors::reads),
    ("repeated tool", constructors::repeated_tool),
    ("libraries", programs::libraries),
    ("programs", programs::programs),
    ("content", files::content),
    ("presence", files::presence),
    ("listings", files::listings),
    ("times", files::times),
    ("links", files::links),
    ("permissions", files::permissions),
    ("scratch files", scratch::shared_by_lines),
    ("shell state", scratch::shell_state),
    ("outside scratch", scratch::outside),
    ("temporary folder", scratch::temporary_folder),
];

/// Draws the cases with these numbers, from the behaviours whose name contains `only`.
pub fn draw(seed: u64, numbers: std::ops::Range<u64>, only: &str) -> Vec<Case> {
    let chosen: Vec<_> = BEHAVIOURS.iter().filter(|it| it.0.contains(only)).collect();
    assert!(!chosen.is_empty(), "no behaviour is named {only}");
    let rng_for = |number: u64| Rng::with_seed(seed << 32 | number).fork();
    let inheritable = processes::inheritable(&mut rng_for(numbers.start).fork());
    let draw_one = |number| {
        let (name, behave) = chosen[number as usize % chosen.len()];
        let mut draft = Draft::new(rng_for(number), number, name);
        draft.inheritable.clone_from(&inheritable);
        behave(&mut draft);
        draft.finish()
    };
    numbers.map(draw_one).collect()
}
