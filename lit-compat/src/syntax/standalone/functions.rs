//! The bash functions that stand in for parts of lit's internal shell.

use super::BashLine;

pub const NOT: &str = "lit_not";
pub const INVERT: &str = "lit_invert";
pub const ENV: &str = "lit_env";
pub const MKDIR: &str = "lit_mkdir";
pub const READ: &str = "lit_readfile";
pub const REFUSE: &str = "lit_refuse";

/// Descriptor 3 keeps bash's own report of a crash out of the command's output.
const DEFINITIONS: [(&str, &str); 6] = [
    (
        NOT,
        r#"# lit's `not` fails after a crash. bash cannot tell one from an exit status of 129 to 192.
lit_not() {
  type -- "$1" >/dev/null || return 127
  { "$@" 2>&3 3>&-; } 3>&2 2>/dev/null
  (($? > 0 && $? < 129 || $? > 192))
}
"#,
    ),
    (
        INVERT,
        r#"# Unlike bash's `!`, this negates one command of a pipeline.
lit_invert() {
  type -- "$1" >/dev/null || return 127
  ! { "$@" 2>&3 3>&-; } 3>&2 2>/dev/null
}
"#,
    ),
    (
        ENV,
        r#"# lit's `env` sorts what it prints, and leaves out the last newline.
lit_env() { printf %s "$(env -u _ "$@" | LC_ALL=C sort -t= -k1,1)"; }
"#,
    ),
    (
        MKDIR,
        r#"# lit's `mkdir` accepts a folder that exists.
lit_mkdir() { local it; for it; do [[ -d $it ]] || mkdir -- "$it" || return; done; }
"#,
    ),
    (
        READ,
        r#"# Unlike $(cat FILE), %{readfile:FILE} keeps the last newline.
lit_readfile() { { IFS= read -r -d '' "$1" || :; } <"$2" || exit 127; }
"#,
    ),
    (
        REFUSE,
        r#"# This stands where lit's shell ends the test with an error.
lit_refuse() { printf '%s\n' "$1" >&2; exit 127; }
"#,
    ),
];

pub fn used_by(lines: &[BashLine]) -> impl Iterator<Item = &'static str> {
    let is_used = |name: &str| lines.iter().any(|line| line.text.contains(name));
    (DEFINITIONS.into_iter()).filter_map(move |(name, text)| is_used(name).then_some(text))
}

/// A command that ends the script.
pub fn refusal(cause: &str) -> String {
    format!("{REFUSE} {}", crate::python_text::shlex_quote(cause))
}
