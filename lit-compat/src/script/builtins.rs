//! The substitutions that every test has: `%s`, `%t` and their kin.

use std::path::{Component, MAIN_SEPARATOR_STR, Path, PathBuf};

use floodlit_proto::text;
use serde::Deserialize;

use crate::python_text::follow_links;

#[derive(Deserialize)]
#[serde(from = "String")]
pub struct Builtin {
    pub pattern: String,
    /// `None` when only the lit that has this pattern knows it.
    pub meaning: Option<Meaning>,
}

#[derive(Clone, Copy)]
pub enum Meaning {
    ListSeparator,
    Separator,
    TempName,
    SourceName,
    SourceStem,
    SourceRoot,
    TempRoot,
    EscapedTemp,
    /// One of the letters `sSptT`, in some form.
    Path(char, Form),
}

#[derive(Clone, Copy)]
pub enum Form {
    Plain,
    Slashes,
    Real,
    RealSlashes,
    SedReplacement,
    Relative,
}

const FIXED: [(&str, Meaning); 9] = [
    ("%{pathsep}", Meaning::ListSeparator),
    ("%basename_t", Meaning::TempName),
    ("%{s:basename}", Meaning::SourceName),
    ("%{s:stem}", Meaning::SourceStem),
    ("%{t:stem}", Meaning::TempName),
    ("%{fs-src-root}", Meaning::SourceRoot),
    ("%{fs-tmp-root}", Meaning::TempRoot),
    ("%{fs-sep}", Meaning::Separator),
    ("%/et", Meaning::EscapedTemp),
];

/// What stands before and after the letter.
const FORMS: [(&str, &str, Form); 6] = [
    ("%", "", Form::Plain),
    ("%/", "", Form::Slashes),
    ("%{", ":real}", Form::Real),
    ("%{/", ":real}", Form::RealSlashes),
    ("%{/", ":regex_replacement}", Form::SedReplacement),
    ("%:", "", Form::Relative),
];

fn all(letters: &str) -> impl Iterator<Item = (String, Meaning)> {
    let paths = letters.chars().flat_map(|letter| {
        FORMS.map(|(before, after, form)| {
            (
                format!("{before}{letter}{after}"),
                Meaning::Path(letter, form),
            )
        })
    });
    FIXED
        .into_iter()
        .map(|(pattern, meaning)| (pattern.to_owned(), meaning))
        .chain(paths)
}

impl Builtin {
    pub fn newest() -> Vec<Self> {
        all("sSpt")
            .map(|(pattern, meaning)| Self {
                pattern,
                meaning: Some(meaning),
            })
            .collect()
    }
}

impl From<String> for Builtin {
    fn from(pattern: String) -> Self {
        let meaning = all("sSptT")
            .find(|known| known.0 == pattern)
            .map(|known| known.1);
        Self { pattern, meaning }
    }
}

/// One test's paths.
pub struct Paths {
    pub source: PathBuf,
    pub scratch_base: PathBuf,
    pub forward_slashes: bool,
}

impl Paths {
    pub fn value(&self, meaning: Meaning) -> String {
        let name = |path: &Path| text::from_os(path.file_name().unwrap_or_default());
        match meaning {
            Meaning::ListSeparator => if cfg!(windows) { ";" } else { ":" }.into(),
            Meaning::Separator => self.show(Path::new(MAIN_SEPARATOR_STR)),
            Meaning::TempName => name(&self.scratch_base),
            Meaning::SourceName => name(&self.source),
            Meaning::SourceStem => stem(&name(&self.source)).to_owned(),
            Meaning::SourceRoot => self.show(&anchor(&self.source)),
            Meaning::TempRoot => self.show(&anchor(&self.scratch_base)),
            Meaning::EscapedTemp => self.lettered('t').replace('\\', &"\\".repeat(8)),
            Meaning::Path(letter, form) => in_form(self.lettered(letter), form),
        }
    }

    fn show(&self, path: &Path) -> String {
        let shown = text::from_os(path);
        if self.forward_slashes {
            shown.replace('\\', "/")
        } else {
            shown
        }
    }

    fn lettered(&self, letter: char) -> String {
        let folder = |path: &Path| self.show(path.parent().unwrap_or(path));
        match letter {
            's' => self.show(&self.source),
            't' => self.show(&self.scratch_base) + ".tmp",
            'T' => folder(&self.scratch_base),
            _ => folder(&self.source),
        }
    }
}

fn in_form(path: String, form: Form) -> String {
    let slashes = |path: &str| path.replace('\\', "/");
    let real = |path: &str| text::from_os(follow_links(&text::to_path(path)));
    match form {
        Form::Plain => path,
        Form::Slashes => slashes(&path),
        Form::Real => real(&path),
        Form::RealSlashes => slashes(&real(&path)),
        Form::SedReplacement => slashes(&path).replace('@', r"\@").replace('&', r"\&"),
        Form::Relative if cfg!(windows) => match path.split_once(':') {
            Some((drive, rest)) if drive.len() == 1 => slashes(&[drive, rest].concat()),
            _ => slashes(&path),
        },
        Form::Relative => path.strip_prefix('/').unwrap_or(&path).to_owned(),
    }
}

fn anchor(path: &Path) -> PathBuf {
    path.components()
        .take_while(|part| matches!(part, Component::Prefix(_) | Component::RootDir))
        .collect()
}

/// As `os.path.splitext`, for which leading dots start no extension.
fn stem(name: &str) -> &str {
    match name.rsplit_once('.') {
        Some((stem, _)) if stem.contains(|c| c != '.') => stem,
        _ => name,
    }
}
