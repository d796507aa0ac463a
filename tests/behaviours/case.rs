//! A case, and the choices that all behaviours share while one is drawn.

use std::fmt;

use fastrand::Rng;

use crate::change::Change;

pub struct Case {
    pub number: u64,
    pub behaviour: &'static str,
    pub in_bash: bool,
    /// In these, `%{in}` is the case's own folder of inputs, `%{cwd}` is its working folder, and
    /// `%{bin}` is the folder of the tools.
    pub lines: Vec<String>,
    /// These paths start from `%{in}`.
    pub setup: Vec<Change>,
    pub edits: Vec<Change>,
    /// Whether the edits of the files that all cases share can change its verdict.
    pub reads_shared_files: bool,
    /// The names in `%{bin}` under which it starts the slow tool.
    pub slow_tools: Vec<String>,
    /// A step of `act` that can change its verdict, if the runner is started after that step.
    pub inherits: Option<&'static str>,
    /// Whether its first line starts late, so that a split would let the others overtake it.
    pub is_for_splitting: bool,
}

impl Case {
    pub fn shell(&self) -> &'static str {
        if self.in_bash { "bash" } else { "internal" }
    }

    /// Each case has a folder of its own, so that no listing shows another's files.
    pub fn folder(&self) -> String {
        format!("{}/case{}", self.shell(), self.number)
    }

    pub fn name(&self) -> String {
        format!("{}/it", self.folder())
    }

    pub fn is_edited(&self) -> bool {
        self.reads_shared_files || !self.edits.is_empty()
    }
}

impl fmt::Display for Case {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for line in &self.lines {
            writeln!(out, "    RUN: {line}")?;
        }
        for (title, changes) in [("files", &self.setup), ("edits", &self.edits)] {
            if !changes.is_empty() {
                writeln!(out, "    {title}: {changes:?}")?;
            }
        }
        Ok(())
    }
}

/// Steps that change how a tool runs, for any other steps to follow.
const SURROUNDINGS: &[&str] = &[
    "tick",
    "tick:restart",
    "handle:10 raise:10",
    "block:15 ignore:1",
    "fork",
    "fork setsid",
    "fork setpgid",
    "thread",
    "exec act",
    "fork exec act",
    "undumpable",
];

/// A case that is being drawn. It need not know its verdict, since lit gives that.
pub struct Draft {
    rng: Rng,
    pub case: Case,
    /// The steps from which `Case::inherits` is chosen.
    pub inheritable: Vec<&'static str>,
}

impl Draft {
    pub fn new(mut rng: Rng, number: u64, behaviour: &'static str) -> Draft {
        let case = Case {
            number,
            behaviour,
            in_bash: rng.u8(..5) < 2,
            lines: Vec::new(),
            setup: Vec::new(),
            edits: Vec::new(),
            reads_shared_files: false,
            slow_tools: Vec::new(),
            inherits: None,
            is_for_splitting: false,
        };
        Draft {
            rng,
            case,
            inheritable: Vec::new(),
        }
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn below(&mut self, count: usize) -> usize {
        self.rng.usize(..count)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub fn run(&mut self, line: impl Into<String>) {
        self.case.lines.push(line.into());
    }

    pub fn set_up(&mut self, changes: &[Change]) {
        self.case.setup.extend(changes);
    }

    /// The files start in one of two states. Most cases are then edited into the other.
    pub fn either(&mut self, one: &[Change], other: &[Change]) {
        let (first, second) = self.pick(&[(one, other), (other, one)]);
        self.set_up(first);
        if !self.one_in(4) {
            self.case.edits.extend(second);
        }
    }

    /// The slow tool, doing `steps` before `main`.
    pub fn slow(&mut self, steps: &str) -> String {
        let words: Vec<_> = ["slow"]
            .into_iter()
            .chain(steps.split_whitespace())
            .collect();
        self.case.slow_tools.push(words.join("+"));
        format!("%{{bin}}/{}", words.join("+"))
    }

    /// The quick tool or the slow one.
    pub fn tool(&mut self) -> String {
        match self.one_in(5) {
            true => self.slow(""),
            false => "act".to_owned(),
        }
    }

    /// A command that does `steps`, often among signals or in another process or thread.
    pub fn act(&mut self, steps: &str) -> String {
        let tool = self.tool();
        match self.one_in(3) {
            true => format!("{tool} {} {steps}", self.pick(SURROUNDINGS)),
            false => format!("{tool} {steps}"),
        }
    }

    /// A step that checks for `value`, or for any other.
    pub fn expect(&mut self, value: i64) -> String {
        format!("{}:{value}", self.pick(&["is", "isnt"]))
    }

    /// A command whose status tells whether `steps` give `value`.
    pub fn asks(&mut self, steps: &str, value: i64) -> String {
        let check = self.expect(value);
        self.act(&format!("{steps} {check}"))
    }

    /// `command`, bare or under `not`. A wrong failure is confirmed and so mended, and only the
    /// opposite test shows the same fault as a wrong pass.
    pub fn either_way(&mut self, command: &str) -> String {
        format!("{}{command}", self.pick(&["", "not "]))
    }

    /// Adds the line that decides the verdict. `command` is a simple command.
    pub fn decide_by(&mut self, command: &str) {
        let line = match self.below(12) {
            0 if self.case.in_bash => format!("if {command}; then false; fi"),
            1 if !command.contains('\'') => self.either_way(&format!("sh -c '{command}'")),
            2 => self.either_way(&format!("env UNUSED=1 {command}")),
            3 => format!("{} && true", self.either_way(command)),
            _ => self.either_way(command),
        };
        self.run(line);
    }

    pub fn decide_by_value(&mut self, steps: &str, value: i64) {
        let command = self.asks(steps, value);
        self.decide_by(&command);
    }

    pub fn finish(mut self) -> Case {
        if self.one_in(6) {
            let line = format!("{} write:%t.other:1", self.tool());
            self.run(line);
            // This line is independent of the others, so such a split often stands.
            self.case.is_for_splitting |= self.one_in(3);
        }
        self.case.is_for_splitting |= self.case.lines.len() > 1 && self.one_in(16);
        if self.case.is_for_splitting {
            self.case.lines[0].insert_str(0, "act nap:40 && ");
        }
        self.case
    }
}
