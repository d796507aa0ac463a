//! Which suite a site config is for, as far as its text shows. Nothing here runs Python.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use floodlit_lit_compat::python_text::real_path;
use floodlit_proto::text;

const MOST_BYTES: u64 = 4 << 20;

pub fn is_site_config(file: &Path) -> bool {
    let name = text::from_os(file.file_name().unwrap_or_default());
    name.ends_with(".site.cfg.py") || name.ends_with(".site.cfg")
}

/// Whether a file such as `lit.site.cfg.py.in` stands beside the suite's own config.
pub fn has_template(config: &Path) -> bool {
    let entries = config.parent().and_then(|it| fs::read_dir(it).ok());
    let mut entries = entries.into_iter().flatten().flatten();
    entries.any(|it| text::from_os(it.file_name()).contains(".site.cfg."))
}

/// The config that `site` hands to `load_config`.
pub fn loaded_by(site: &Path) -> Option<PathBuf> {
    let script = read_start(site);
    let code: Vec<&str> = (script
        .lines()
        .filter(|it| !it.trim_start().starts_with('#')))
    .collect();
    let config = loaded_path(&code.join("\n"))?;
    let config = real_path(&site.parent()?.join(text::to_path(&config)));
    config.is_file().then_some(config)
}

/// The site config that an `llvm-lit` script maps `config` to.
pub fn mapped_by(llvm_lit: &Path, config: &Path) -> Option<PathBuf> {
    let (script, folder) = (read_start(llvm_lit), llvm_lit.parent()?);
    let resolve = |path: &str| real_path(&folder.join(text::to_path(path)));
    let calls = script.lines().filter(|it| it.starts_with("map_config("));
    calls.map(strings).find_map(|paths| match paths[..] {
        [own, site] if resolve(own) == config => Some(resolve(site)).filter(|it| it.is_file()),
        _ => None,
    })
}

/// Empty if the file cannot be read.
pub fn read_start(file: &Path) -> String {
    let mut bytes = Vec::new();
    if file.is_file() {
        let _ = File::open(file).and_then(|it| it.take(MOST_BYTES).read_to_end(&mut bytes));
    }
    text::from_bytes(&bytes).replacen('\u{FEFF}', "", 1)
}

/// Joins the strings in the last call of `load_config`, after the first name in it that is
/// assigned a string. It is relative to the site config, unless it is absolute.
fn loaded_path(code: &str) -> Option<String> {
    let (before, call) = code.rsplit_once("load_config(")?;
    let argument = up_to_closing_bracket(call).split_once(',')?.1;
    let unquoted = argument.split(['"', '\'']).next()?;
    let names = unquoted.split(|it: char| !it.is_alphanumeric() && !"._".contains(it));
    let value_of = |name: &str| {
        let after_name = (before.lines()).filter_map(|it| it.trim_start().strip_prefix(name));
        let mut values = after_name.filter_map(|it| it.trim_start().strip_prefix('='));
        strings(values.next_back()?).first().copied()
    };
    let start = names.filter(|it| !it.is_empty()).find_map(value_of);
    let parts: Vec<&str> = start.into_iter().chain(strings(argument)).collect();
    Some(parts.join("/")).filter(|it| !it.is_empty())
}

fn up_to_closing_bracket(call: &str) -> &str {
    let (mut depth, mut quote) = (1, None);
    for (index, letter) in call.char_indices() {
        match (quote, letter) {
            (Some(open), _) if open == letter => quote = None,
            (None, '"' | '\'') => quote = Some(letter),
            (None, '(') => depth += 1,
            (None, ')') if depth == 1 => return &call[..index],
            (None, ')') => depth -= 1,
            _ => {}
        }
    }
    call
}

/// What stands between quotes. CMake writes paths with forward slashes, so there are no escapes.
fn strings(mut code: &str) -> Vec<&str> {
    let mut found = Vec::new();
    while let Some(start) = code.find(['"', '\''])
        && let Some((string, rest)) = code[start + 1..].split_once(&code[start..=start])
    {
        found.push(string);
        code = rest;
    }
    found
}

#[test]
fn the_usual_ways_to_load_a_config_are_understood() {
    let roots = "config.llvm_src_root = path(r\"../llvm\")\nconfig.clang_src = r'/a (b)/clang'\n";
    for (argument, path) in [
        ("\"/it's/test/lit.cfg.py\"", Some("/it's/test/lit.cfg.py")),
        (
            "os.path.join(\n  config.clang_src, \"test/lit.cfg.py\")",
            Some("/a (b)/clang/test/lit.cfg.py"),
        ),
        (
            "config.llvm_src_root + '/lit.cfg'",
            Some("../llvm//lit.cfg"),
        ),
        (
            "os.path.join(path(r'/a (b)'), 'lit.cfg')",
            Some("/a (b)/lit.cfg"),
        ),
        ("compute()", None),
    ] {
        let code = format!("{roots}lit_config.load_config(\n config, {argument})\nprint('done')");
        assert_eq!(loaded_path(&code).as_deref(), path, "{argument}");
    }
}
