//! Makes up tests: directives, substitutions, pipelines, redirections and quoting.
//!
//! No verdict may hang on a race, so a pipeline never reads a file that it writes, and under bash
//! a command that is written to reads all its input.

use fastrand::Rng;

pub const CONFIG: &str = r#"
config.available_features.update(['linux', 'x86-64', 'target=a-b'])
config.substitutions += [('%{outer}', '%{inner} b'), ('%{inner}', 'a'), ('%pass', 'true')]
config.substitutions += [(r'(?<!-)\bshout\b', 'tr a-z A-Z'), ('%{back}', 'x%{outer}')]
"#;

pub struct Generator {
    rng: Rng,
    for_bash: bool,
}

impl Generator {
    pub fn new(seed: u64, for_bash: bool) -> Generator {
        let rng = Rng::with_seed(seed);
        Generator { rng, for_bash }
    }

    fn pick(&mut self, choices: &[&str]) -> String {
        choices[self.rng.usize(..choices.len())].to_owned()
    }

    fn sometimes(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    pub fn test(&mut self) -> String {
        let mut lines = Vec::new();
        for _ in 0..self.rng.usize(..3) {
            if self.sometimes(30) {
                lines.push(self.directive());
            }
        }
        // Files and the working folder are the test's own, so tests cannot disturb each other.
        lines.push("RUN: mkdir -p %t/d && cd %t && echo a > a && echo 'a  b' > b".into());
        for _ in 0..self.rng.usize(1..3) {
            let line = self.line();
            lines.push(format!("RUN: {line}"));
        }
        if self.sometimes(40) {
            lines.push(format!("RUN: {}", self.pick(PROBES)));
        }
        let ending = if self.sometimes(10) { "\r\n" } else { "\n" };
        lines
            .iter()
            .map(|line| format!("# {line}{ending}"))
            .collect()
    }

    fn directive(&mut self) -> String {
        match self.rng.usize(..8) {
            0..=4 => {
                let keyword = self.pick(&["XFAIL", "REQUIRES", "UNSUPPORTED"]);
                format!("{keyword}: {}", self.expression(2))
            }
            _ => self.pick(&[
                "XFAIL: *",
                "DEFINE: %{mine} = a 'b'",
                "DEFINE: %{mine} = %{outer} \\\n# DEFINE: c",
                "REDEFINE: %{inner} = b",
                "REDEFINE: %{mine} = b",
                "DEFINE: %{inner} = b",
                "ALLOW_RETRIES: 1",
                "ALLOW_RETRIES: x",
                "REQUIRES: linux, \\\n# REQUIRES: x86-64",
                "END.",
            ]),
        }
    }

    fn expression(&mut self, depth: u32) -> String {
        match self.rng.usize(..if depth == 0 { 1 } else { 6 }) {
            0..=1 => self.pick(&[
                "linux",
                "x86-64",
                "windows",
                "true",
                "false",
                "target={{.*}}-b",
                "{{l.n}}",
                "x{{8+6}}-64",
                "a b",
            ]),
            2 => format!("!{}", self.expression(depth - 1)),
            3 => format!("({})", self.expression(depth - 1)),
            _ => {
                let operator = self.pick(&[" && ", " || ", "||"]);
                [
                    self.expression(depth - 1),
                    operator,
                    self.expression(depth - 1),
                ]
                .concat()
            }
        }
    }

    fn line(&mut self) -> String {
        let mut line = self.pipeline();
        while self.sometimes(25) {
            line += &self.pick(&[" && ", " || ", "; ", " ;", " \\\n# RUN: || "]);
            line += &self.pipeline();
        }
        if self.sometimes(8) {
            let (condition, other) = (self.expression(1), self.pick(&["", " %else %{ false %}"]));
            line = format!("%if {condition} %{{ {line} %}}{other}");
        }
        line
    }

    fn pipeline(&mut self) -> String {
        if self.sometimes(25) {
            let alone = self.pick(ALONE);
            return match self.for_bash {
                true => alone.replace("echo a | cd", "true | cd"),
                false => alone,
            };
        }
        let mut commands = vec![self.source()];
        while self.sometimes(40) {
            commands.push(self.pick(FILTERS));
        }
        for command in &mut commands {
            if self.sometimes(15) {
                let internal = [
                    "not ",
                    "not not ",
                    "! ",
                    "env A=a ",
                    "not env A='a b' ",
                    "env -u A not ",
                ];
                let bash = ["env A=a ", "env -u A "];
                let prefix = if self.for_bash {
                    self.pick(&bash)
                } else {
                    self.pick(&internal)
                };
                command.insert_str(0, &prefix);
            }
        }
        if self.sometimes(25) {
            commands[0] +=
                &self.pick(&[" 2>&1", " 2>/dev/null", " 2>e", " < a", " <b", " < missing"]);
        }
        let mut pipeline = commands.join(&self.pick(&[" | ", "|"]));
        if self.sometimes(35) {
            pipeline += &self.pick(&[
                " > o",
                ">o",
                " >> o",
                " &> o",
                " > o 2>&1",
                " 2>&1 > o",
                " 1> o",
                " >&2",
                " >& o",
                " > d/o",
                " > nowhere/o",
                " > e2 > o",
                " > 'o o'",
                " >",
            ]);
        }
        pipeline
    }

    fn source(&mut self) -> String {
        if self.sometimes(45) {
            return self.pick(SOURCES);
        }
        let mut command = self.pick(&[
            "echo",
            "echo",
            "echo -n",
            "echo -e",
            "printf %%s,",
            "test a =",
        ]);
        for _ in 0..self.rng.usize(1..3) {
            command.push(' ');
            for _ in 0..self.rng.usize(1..3) {
                command += &self.pick(WORD_PIECES);
            }
        }
        command
    }
}

const WORD_PIECES: &[&str] = &[
    "a",
    "a",
    "a",
    "b",
    "'a'",
    "\"a\"",
    "''",
    "'a b'",
    "\"a  b\"",
    "\\a",
    "a\\ b",
    "\"\\a\"",
    "\"\\\"\"",
    "'\\n'",
    "\"\\$\"",
    "\"a$\"",
    "$A",
    "'$A'",
    "%{inner}",
    "%{outer}",
    "%{back}",
    "%{mine}",
    "%%",
    "%%s",
    "%(line)",
    "%(line-1)",
    "%basename_t",
    "%{pathsep}",
    "[ab]",
    "'*'",
    "z*",
    "é",
    "#",
    "=",
    "-",
    "2",
    "'",
];

const SOURCES: &[&str] = &[
    "true",
    "false",
    "%pass",
    "cat a",
    "cat a b",
    "cat -v b",
    "cat missing",
    "cat [ab]*",
    "cat -x a",
    "diff a a",
    "diff a b",
    "diff -u a b",
    "diff -w b b",
    "diff a",
    "diff -r d d",
    "ls d",
    "ls z*",
    "printenv A",
    "no-such-program",
    "./a",
    "sh -c 'exit 3'",
    "sh -c 'echo a >&2'",
    "sh -c 'kill -9 $$'",
    "grep a a",
    "printf 'a\\r\\n'",
];

const FILTERS: &[&str] = &[
    "grep a",
    "grep -v a",
    "grep -x a",
    "grep -c 'a b'",
    "grep A",
    "shout",
    "sort",
    "wc -c",
    "cat",
    "diff - a",
    "diff -b b -",
    "diff --strip-trailing-cr - a",
    "sh -c 'cat; exit 1'",
];

const ALONE: &[&str] = &[
    "cd d",
    "cd missing",
    "cd a b",
    "pushd d",
    "popd",
    "export A=a",
    "export A",
    "mkdir d",
    "mkdir a",
    "mkdir x/y",
    "mkdir -p x/y",
    "mkdir -p a/y",
    "mkdir",
    "rm a",
    "rm -f missing",
    "rm missing",
    "rm d",
    "rm -rf d",
    "rm -f [ab]*",
    "rm -z a",
    ":",
    ": a > o",
    "umask 077",
    "ulimit -n 64",
    "true &",
    "ln -s d l && rm -r l",
    "echo a | cd d",
];

/// These make a verdict depend on what the earlier lines left.
const PROBES: &[&str] = &[
    "test -s o",
    "test -e o",
    "test -s e",
    "test -d d",
    "test -f a",
    "diff o a",
    "grep -x a o",
    "grep 'a b' o",
    "grep '\\\\' o",
    "printenv A",
    "wc -c < o | grep '[02468]$'",
];
