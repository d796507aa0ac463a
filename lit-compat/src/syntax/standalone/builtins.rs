//! The commands that lit's internal shell runs itself, as bash.

use floodlit_proto::Dialect;

use super::functions;
use super::translation::Translation;
use crate::syntax::{Command, Word};

pub fn runs_in_shell(name: &str, dialect: Dialect) -> bool {
    match name {
        "cd" | "export" | "echo" | "@echo" | "mkdir" | "popd" | "pushd" | "rm" | ":" => true,
        "ulimit" | "umask" => dialect.limit_builtins,
        _ => false,
    }
}

/// `words` start with the builtin's name. Only `echo` heeds the command's redirects.
pub fn translate(
    to: &mut Translation,
    command: &Command,
    words: &[Word],
) -> Result<String, String> {
    let (name, operands) = (words[0].text.as_str(), &words[1..]);
    let glob = operands.iter().find(|word| word.is_glob);
    if let Some(word) = glob.filter(|_| !matches!(name, "mkdir" | "rm" | ":")) {
        return Err(format!("lit cannot expand {} after '{name}'", word.text));
    }
    Ok(match (name, operands) {
        (":", _) => ":".into(),
        ("echo" | "@echo", _) => {
            let is_stdout = |descriptor: Option<u32>, operator| {
                descriptor.is_none() && matches!(operator, ">" | ">>")
            };
            if !(command.redirects.iter()).all(|it| is_stdout(it.descriptor, it.operator)) {
                return Err("stdin and stderr redirects not supported for echo".into());
            }
            echo(to, operands) + &to.redirects(command)?
        }
        ("mkdir", [_, ..]) if !operands.iter().any(|word| word.text.starts_with('-')) => {
            format!("{} {}", functions::MKDIR, to.words(operands))
        }
        ("mkdir" | "rm", _) | ("umask", [_]) => to.words(words),
        ("cd", [folder]) => format!("cd -P {}", to.word(folder)),
        ("pushd", [folder]) => format!("pushd {} >/dev/null", to.word(folder)),
        ("popd", []) => "popd >/dev/null".into(),
        ("export", [variable]) if variable.text.contains('=') => to.words(words),
        ("export", [_]) => ":".into(),
        ("ulimit", [option, _]) => {
            if option.is("-f") {
                to.differs("lit counts this limit in bytes, and bash in blocks of 1,024.");
            }
            format!("ulimit -S {}", to.words(operands))
        }
        _ => return Err(format!("'{name}' does not take that many arguments")),
    })
}

fn echo(to: &mut Translation, operands: &[Word]) -> String {
    let is_flag = |word: &&Word| word.is("-e") || word.is("-n");
    let (flags, words) = operands.split_at(operands.iter().take_while(is_flag).count());
    let has = |flag| flags.iter().any(|word| word.is(flag));
    let line = Vec::from_iter(words.iter().map(|word| word.text.as_str())).join(" ");
    let is_common = |escape: &str| escape.starts_with(['n', 't', 'r']);
    if has("-e") && !(line.is_ascii() && line.split('\\').skip(1).all(is_common)) {
        to.differs("lit's `echo -e` takes Python's escapes, and writes bytes above 127 as UTF-8.");
    }
    if flags.is_empty() && !line.starts_with('-') {
        return format!("echo {}", to.word(&Word::literal(line)));
    }
    let conversion = if has("-e") { "%b" } else { "%s" };
    let ending = if has("-n") { "" } else { r"\n" };
    let line = to.word(&Word::literal(line));
    format!("printf '{conversion}{ending}' {line}")
}
