//! Random checks over a tiny alphabet, so that patterns often match, and in several ways.

use std::collections::HashMap;

use super::case::Case;
use super::random::Random;

const ATOMS: &[&str] = &[
    "a",
    "a",
    "b",
    "b",
    "c",
    "A",
    "1",
    " ",
    ".",
    ".",
    "[ab]",
    "[^a]",
    "[a-c]",
    "[0-9]",
    r"\.",
    "[[:space:]]",
    "[[:alpha:] ]",
    "$",
    "()",
];
const ANCHORS: &[&str] = &["^", "^", "$", "[[:<:]]", "[[:>:]]"];
const REPEATS: &[&str] = &[
    "*", "*", "*", "+", "+", "?", "?", "{2}", "{0,2}", "{1,3}", "{2,}", "{0,}", "{0,1}",
];
const TEXT: &[&str] = &[
    "a", "a", "a", "b", "b", "c", "ab", "A", " ", "1", "2", "\n", "\n", ".",
];
const ODD_TEXT: &[&str] = &[
    "\r\n", "\r", "\t", "  ", "\n\n", "-3", "0x1f", "10", "007", "F", "\0", "é", "\"", "\\", "[[",
];
const WORDS: &[&str] = &["a.b", "a.b", "aXb", "(\"c\\", "7", "12", "-3"];
const SUFFIXES: &[&str] = &[
    "",
    "",
    "",
    "",
    "-NEXT",
    "-SAME",
    "-NOT",
    "-NOT",
    "-DAG",
    "-DAG",
    "-DAG",
    "-LABEL",
    "-COUNT-2",
    "{LITERAL}",
];
const BLOCKS: &[&str] = &[
    "[[X]]",
    "[[X]]",
    "[[$G]]",
    "[[#N:]]",
    "[[#N]]",
    "[[#N+1]]",
    "[[#M:N-1]]",
    "[[#%d,D:]]",
    "[[#%d,sub(N,3)]]",
    "[[#%x,H:]]",
    "[[#%#x,]]",
    "[[#%.2u,]]",
    "[[#max(N,H)]]",
    "[[@LINE]]",
    "[[@LINE-1]]",
    "[[#div(2,N-1)]]",
    "[[#==(N+1)-1]]",
    "[[#%X,mul(H,1)]]",
];
const FLAGS: &[&str] = &[
    "--strict-whitespace",
    "--match-full-lines",
    "--ignore-case",
    "--enable-var-scope",
    "--allow-empty",
    "--allow-deprecated-dag-overlap",
    "--implicit-check-not=c",
    "--implicit-check-not={{^b}}",
    "--implicit-check-not=[[X]]1",
    "--check-prefixes=CHECK,CHECK-A",
    "--allow-unused-prefixes",
    "-D$G=b",
    "-DX=",
    "-D#%x,H=N+14",
];
const DISPLAY_FLAGS: &[&str] = &[
    "-v",
    "-vv",
    "-vv",
    "--color",
    "--dump-input=always",
    "--dump-input=never",
    "--dump-input-context=0",
    "--dump-input-context=1",
    "--dump-input-filter=annotation",
    "--dump-input-filter=annotation-full",
];
/// Pieces of syntax to damage a check file with.
const SHARDS: &[&str] = &[
    "{{", "}}", "[[", "]]", "[", "]", "(", ")", "{", "}", "|", "*", "\\", r"\1", r"\n", "^", "-",
    ":", ",", "#", "%", "@", "$", "+", "=", ".", "_", " ", "\n", "\r", "0", "0x", "0b", "9", "x",
    "[:", "[.", "[=", "-NOT", "-COUNT-", "CHECK", "COM:", "add(", "@LINE", "-A",
];

pub struct Generator(pub Random);

impl Generator {
    pub fn case(&mut self) -> Case {
        match self.0.below(12) {
            0 | 1 => self.regexes(),
            2 => self.long_dag_group(),
            3 | 4 => self.damaged_script(),
            5..=7 => self.script(),
            _ => self.fitted_script(),
        }
    }

    fn one_in(&mut self, odds: usize) -> bool {
        self.0.below(odds) == 0
    }

    fn several(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> String) -> String {
        (0..=self.0.below(most)).map(|_| make(self)).collect()
    }

    fn pick(&mut self, choices: &[&str]) -> String {
        self.0.pick(choices).to_string()
    }

    fn regex(&mut self, depth: usize) -> String {
        let branch = self.several(3, |this| {
            let atom = match this.0.below(12) {
                0 => return this.pick(ANCHORS),
                1 | 2 if depth > 0 => format!("({})", this.regex(depth - 1)),
                _ => this.pick(ATOMS),
            };
            match this.0.below(5) {
                0 | 1 => atom + &this.pick(REPEATS),
                _ => atom,
            }
        });
        match self.one_in(5) {
            true => format!("{branch}|{}", self.regex(depth)),
            false => branch,
        }
    }

    fn regex_block(&mut self, depth: usize) -> String {
        let regex = self.regex(depth);
        // A closing brace would run into the two that end the block.
        let pad = if regex.ends_with('}') { "()" } else { "" };
        format!("{{{{{regex}{pad}}}}}")
    }

    /// Many regexes, each under a label of its own, with their matches and captures printed.
    fn regexes(&mut self) -> Case {
        let (mut check, mut input) = (String::new(), String::new());
        for label in 0..30 {
            let depth = self.0.below(3);
            let mut pattern = format!("[[X:{}]]", self.regex(depth.min(1)));
            if self.one_in(3) {
                pattern.insert_str(0, &self.pick(&["a", "ab", "{{.*}}", "{{(b*|a)}}"]));
            }
            for name in ["Y", "Z"].into_iter().take(self.0.below(3)) {
                pattern += &match self.0.below(5) {
                    0 => self.regex_block(depth),
                    1 => "[[X]]".into(),
                    _ => format!("[[{name}:{}]]", self.regex(depth)),
                };
            }
            let uses_x = pattern.contains("[[X]]");
            // LLVM cannot refer back past the ninth group, and is exponential in nested loops.
            if uses_x && (pattern.matches('(').count() > 4 || depth == 2) {
                pattern = pattern.replace("[[X]]", "");
            }
            check += &format!("CHECK-LABEL: #{label}#\nCHECK: {pattern}\n");
            input += &format!("#{label}#{}", self.several(14, |this| this.pick(TEXT)));
        }
        let mut case = Case::new(&["-vv", "--dump-input=never"], &check, &input);
        if self.one_in(6) {
            case.flags.push("--ignore-case".into());
        }
        case
    }

    fn long_dag_group(&mut self) -> Case {
        let patterns = [
            "a",
            "ab",
            "ba",
            "aa",
            "{{a+}}",
            "{{.b}}",
            "{{b|ca}}",
            "[[X:[bc]]]",
        ];
        let check: String = (0..40)
            .map(|_| format!("CHECK-DAG: {}\n", self.pick(&patterns)))
            .collect();
        let input: String = (0..90).map(|_| self.pick(&TEXT[..7])).collect();
        Case::new(&["-v"], &check, &input)
    }

    fn script(&mut self) -> Case {
        let check = self.several(5, |this| {
            if this.one_in(20) {
                return "CHECK-EMPTY:\n".into();
            }
            let pattern = this.several(2, |this| match this.0.below(10) {
                0 => this.regex_block(1),
                1 => format!("[[{}:{}]]", this.pick(&["X", "$G"]), this.regex(0)),
                2 | 3 => this.pick(BLOCKS),
                _ => this.pick(&["a", "a", "b", "c", "1", "a ", "\tb"]),
            });
            format!(
                "CHECK{}:{}{pattern}\n",
                this.pick(SUFFIXES),
                this.pick(&["", " "])
            )
        });
        let check = self.pick(&["", "CHECK:a\n", "CHECK: {{^}}\n"]) + &check;
        let input = self.several(60, |this| match this.one_in(8) {
            true => this.pick(ODD_TEXT),
            false => this.pick(TEXT),
        });
        let mut case = Case::new(&["-DX=a", "-D#N=1"][self.0.below(4) / 3..], &check, &input);
        for _ in 0..self.0.below(3) {
            case.flags.push(self.pick(FLAGS));
        }
        for _ in 0..self.0.below(2) * self.0.below(4) {
            case.flags.push(self.pick(DISPLAY_FLAGS));
        }
        case
    }

    /// Written from its input, with a few slips, so that checking gets far and often passes.
    fn fitted_script(&mut self) -> Case {
        let (mut check, mut input) = ("CHECK: start\n".to_string(), "start".to_string());
        let mut variables = HashMap::new();
        let mut unordered = String::new();
        let mut line_breaks = 0;
        for label in 0..3 + self.0.below(20) {
            let separator = self.pick(&[" ", " ", "\t ", "\n", "\n", "\r\n", "\n\n"]);
            line_breaks += separator.matches('\n').count();
            let word = *self.0.pick(WORDS);
            input += &(separator + word);
            let mut suffix = match (self.0.below(10), line_breaks) {
                (0, _) => continue,
                (1, _) => "-DAG",
                (2, _) => "-LABEL",
                _ if self.one_in(40) => self.0.pick(SUFFIXES),
                (3..=6, 0) => "-SAME",
                (3..=6, 1) => "-NEXT",
                _ => "",
            };
            let pattern = if suffix == "-LABEL" {
                input += &format!(" L{label}:");
                format!("L{label}:")
            } else {
                self.pattern_for(word, &mut variables)
            };
            if !unordered.is_empty() && suffix != "-LABEL" && self.one_in(2) {
                suffix = "-DAG";
            }
            let line = format!("CHECK{suffix}: {pattern}\n");
            if suffix == "-DAG" {
                unordered.insert_str(0, &line);
            } else {
                check += &std::mem::take(&mut unordered);
                if self.one_in(4) {
                    check += &format!("CHECK-NOT: {}\n", self.pick(WORDS));
                }
                check += &line;
            }
            line_breaks = 0;
        }
        let mut case = Case::new(&[], &(check + &unordered), &input);
        for (odds, flags) in [
            (3, &["--enable-var-scope"][..]),
            (3, FLAGS),
            (4, DISPLAY_FLAGS),
        ] {
            if self.one_in(odds) {
                case.flags.push(self.pick(flags));
            }
        }
        case
    }

    fn pattern_for(&mut self, word: &'static str, values: &mut HashMap<&str, &str>) -> String {
        let number = word.parse::<i64>();
        let names = if number.is_ok() {
            ["N", "$M"]
        } else {
            ["X", "$G"]
        };
        let name = *self.0.pick(&names);
        match (self.0.below(6), number, values.get(name)) {
            (0, ..) => word.into(),
            (1, ..) => self.pick(&["{{[^ ]+}}", "{{[[:graph:]]+}}", "{{(.|..)[^ ]*}}"]),
            (2..=4, Ok(number), Some(old)) => {
                let old: i64 = old.parse().unwrap_or(0);
                format!("[[#{name}+{}]]", number - old)
            }
            (_, Ok(_), _) => {
                values.insert(name, word);
                format!("[[#%d,{name}:]]")
            }
            (_, _, Some(&old)) if old == word => format!("[[{name}]]"),
            _ => {
                values.insert(name, word);
                format!("[[{name}:[^ ]+]]")
            }
        }
    }

    fn damaged_script(&mut self) -> Case {
        let mut case = self.script();
        for _ in 0..=self.0.below(3) {
            let start = self.0.below(case.check.len() + 1);
            let end = (start + self.0.below(3) / 2).min(case.check.len());
            case.check
                .splice(start..end, self.pick(SHARDS).into_bytes());
        }
        if self.one_in(10) {
            case.check.pop();
        }
        case
    }
}
