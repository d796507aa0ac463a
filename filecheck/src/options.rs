//! What the command line asked for.

use crate::text::{is_prefix_byte, show};

/// Of several, the greatest wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum DumpWhen {
    Never,
    Fail,
    Always,
    Help,
}

/// Which input lines the dump shows. Of several, the greatest wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum DumpFilter {
    Error,
    Annotation,
    AnnotationFull,
    All,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Verbosity {
    Errors,
    Matches,
    Everything,
}

#[derive(Default)]
pub struct Options {
    pub check_file: Vec<u8>,
    pub input_file: Option<Vec<u8>>,
    pub check_prefixes: Vec<Vec<u8>>,
    pub comment_prefixes: Vec<Vec<u8>>,
    pub implicit_nots: Vec<Vec<u8>>,
    pub defines: Vec<Vec<u8>>,
    pub strict_whitespace: bool,
    pub ignore_case: bool,
    pub match_full_lines: bool,
    pub enable_var_scope: bool,
    pub allow_empty: bool,
    pub allow_unused_prefixes: bool,
    pub allow_dag_overlap: bool,
    pub verbose: bool,
    pub very_verbose: bool,
    pub color: Option<bool>,
    pub dump_when: Option<DumpWhen>,
    pub dump_filter: Option<DumpFilter>,
    pub dump_context: Option<u32>,
    /// One of the flags that every LLVM tool takes was given. They have no effect here.
    pub has_generic_flag: bool,
}

impl Options {
    pub fn check_prefixes(&self) -> Vec<&[u8]> {
        given_or(&self.check_prefixes, &[b"CHECK"])
    }

    pub fn comment_prefixes(&self) -> Vec<&[u8]> {
        given_or(&self.comment_prefixes, &[b"COM", b"RUN"])
    }

    /// `None` for standard input.
    pub fn input_file(&self) -> Option<&[u8]> {
        self.input_file.as_deref().filter(|&path| path != b"-")
    }

    pub fn patterns_keep_outer_blanks(&self) -> bool {
        self.strict_whitespace && self.match_full_lines
    }

    pub fn verbosity(&self) -> Verbosity {
        match (self.very_verbose, self.verbose) {
            (true, _) => Verbosity::Everything,
            (false, true) => Verbosity::Matches,
            (false, false) => Verbosity::Errors,
        }
    }

    pub fn dump_when(&self) -> DumpWhen {
        self.dump_when.unwrap_or(DumpWhen::Fail)
    }

    /// The error is what to print.
    pub fn validate(&self) -> Result<(), String> {
        if self.check_file.is_empty() {
            return Err("<check-file> not specified\n".into());
        }
        let mut errors = String::new();
        for define in &self.defines {
            let missing = match define.iter().position(|&byte| byte == b'=') {
                None => "equal sign",
                Some(0) => "variable name",
                Some(_) => continue,
            };
            let define = show(define);
            errors += &format!("Missing {missing} in command-line definition '-D{define}'\n");
        }
        if errors.is_empty() {
            self.validate_prefixes()
        } else {
            Err(errors)
        }
    }

    fn validate_prefixes(&self) -> Result<(), String> {
        let mut seen = std::collections::HashSet::new();
        if self.check_prefixes.is_empty() {
            seen.extend(self.check_prefixes());
        }
        if self.comment_prefixes.is_empty() {
            seen.extend(self.comment_prefixes());
        }
        let checks = self.check_prefixes.iter().map(|name| ("check", name));
        let comments = self.comment_prefixes.iter().map(|name| ("comment", name));
        for (role, name) in checks.chain(comments) {
            let rule = if name.is_empty() {
                "not be the empty string".into()
            } else if !name.iter().copied().all(is_prefix_byte) {
                format!(
                    "start with a letter and contain only alphanumeric characters, hyphens, and \
                     underscores: '{}'",
                    show(name)
                )
            } else if !seen.insert(name) {
                let name = show(name);
                format!("be unique among check and comment prefixes: '{name}'")
            } else {
                continue;
            };
            return Err(format!("error: supplied {role} prefix must {rule}\n"));
        }
        Ok(())
    }
}

fn given_or<'a>(given: &'a [Vec<u8>], defaults: &[&'a [u8]]) -> Vec<&'a [u8]> {
    match given {
        [] => defaults.to_vec(),
        _ => given.iter().map(Vec::as_slice).collect(),
    }
}
