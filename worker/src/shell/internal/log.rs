//! How lit's log shows a command that its internal shell ran.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use floodlit_lit_compat::python_text::{shlex_quote, split_lines, strip};
use floodlit_lit_compat::syntax::Word;
use floodlit_proto::Dialect;

use crate::capture::Excerpt;
use crate::pipeline::Finished;

const RULE_WIDTH: usize = 26;
/// Characters shown of a redirected file, by releases that have no limit for other output.
const OLD_FILE_LIMIT: u64 = 1024;
const RESET_COLOUR: &str = "\x1b[0m";

pub struct Step {
    words: Vec<String>,
    pub finished: Finished,
    files: Vec<(String, Excerpt)>,
}

impl Step {
    pub fn new(words: &[Word], finished: Finished) -> Step {
        Step {
            words: words.iter().map(|word| word.text.clone()).collect(),
            finished,
            files: Vec::new(),
        }
    }

    /// A failed command is shown with what its pipeline wrote to files.
    pub fn attach_files(&mut self, written: &[(String, PathBuf)]) {
        let is_plain = |path: &PathBuf| fs::metadata(path).is_ok_and(|found| found.is_file());
        for (name, path) in written.iter().filter(|(_, path)| is_plain(path)) {
            let mut content = Excerpt::default();
            if File::open(path)
                .and_then(|mut file| io::copy(&mut file, &mut content))
                .is_ok()
            {
                self.files.push((name.clone(), content));
            }
        }
    }

    /// `timed_out` is `None` when the test has no timeout.
    pub fn describe(&self, dialect: Dialect, timed_out: Option<bool>) -> String {
        let Finished {
            status,
            stdout,
            stderr,
            ..
        } = &self.finished;
        if *status == 0 && self.words.first().is_some_and(|name| name == "@echo") {
            return stdout.text();
        }
        let bangs = self.words.iter().take_while(|word| *word == "!").count();
        let quoted: Vec<_> = self.words[bangs..]
            .iter()
            .map(|word| shlex_quote(word))
            .collect();
        let mut log = format!(
            "# executed command: {}{}\n",
            "! ".repeat(bangs),
            quoted.join(" ")
        );

        let outputs = frame("command stdout", stdout, dialect.output_limit, dialect)
            + &frame("command stderr", stderr, dialect.output_limit, dialect);
        if timed_out.is_none() && *status == 0 && outputs.is_empty() {
            return log;
        }
        for (name, content) in &self.files {
            let limit = dialect.output_limit.or(Some(OLD_FILE_LIMIT));
            log += &frame(
                &format!("redirected output from '{name}'"),
                content,
                limit,
                dialect,
            );
        }
        log += match outputs.as_str() {
            "" => "# note: command had no output on stdout or stderr\n",
            outputs => outputs,
        };
        if *status != 0 {
            let code = match dialect.windows && !(0..=255).contains(status) {
                true => format!("{:#x}", *status as u32),
                false => status.to_string(),
            };
            log += &format!("# error: command failed with exit status: {code}\n");
        }
        if timed_out == Some(true) {
            log += "# error: command reached timeout: True\n";
        }
        log
    }
}

fn frame(title: &str, output: &Excerpt, limit: Option<u64>, dialect: Dialect) -> String {
    let whole = output.text();
    if strip(&whole).is_empty() {
        return String::new();
    }
    let (shown, remark) = shorten(whole, output, limit, dialect);
    let rule = |text: &str| format!("{text:-<RULE_WIDTH$}\n");
    let mut framed = format!("# .---{}", rule(title));
    let mut colour = "";
    let reset = |colour: &str| if colour.is_empty() { "" } else { RESET_COLOUR };
    for line in split_lines(&shown) {
        framed.extend([reset(colour), "# | ", colour, line, "\n"]);
        if dialect.tracks_colour {
            colour = last_colour(line).unwrap_or(colour);
        }
    }
    format!("{framed}{}# `---{}", reset(colour), rule(&remark))
}

fn shorten(
    whole: String,
    output: &Excerpt,
    limit: Option<u64>,
    dialect: Dialect,
) -> (String, String) {
    let cut = limit.and_then(|limit| Some((limit, whole.char_indices().nth(limit as usize)?.0)));
    let Some((limit, cut)) = cut else {
        return (whole, String::new());
    };
    let mut shown = format!("{}\n...\n", &whole[..cut]);
    let mut length = whole.chars().count() as u64;
    // lit shows only the start. Of a flood, the end is as likely to hold the cause.
    if !output.is_whole() {
        let tail = whole[cut..].char_indices().rev().nth(limit as usize);
        shown += &whole[cut + tail.map_or(0, |(start, _)| start)..];
        length = output.length();
    }
    let remark = match dialect.output_limit {
        Some(_) => {
            format!("data was truncated ({limit}/{length}) (change limit with -D output_limit=N)")
        }
        None => "data was truncated".to_owned(),
    };
    (shown, remark)
}

/// The line's last colour sequence, or nothing for a reset.
fn last_colour(line: &str) -> Option<&str> {
    let from_escape = &line[line.rfind("\x1b[")?..];
    Some(match &from_escape[..=from_escape.find('m')?] {
        "\x1b[m" | RESET_COLOUR => "",
        colour => colour,
    })
}
