//! The bash scripts that ask nothing of bash but to start programs.

use std::path::{Component, Path};

use floodlit_proto::Job;

use super::{Command, List, Redirect, parse_simple_bash};

/// bash's reserved words and builtins, but for `cd`, `echo`, `true`, `false` and `:`. With
/// `mkfifo`, the order in which files are opened would matter.
const NEEDS_BASH: &str = "! . [ [[ ]] { } alias bg bind break builtin caller case command compgen \
    complete compopt continue coproc declare dirs disown do done elif else enable esac eval exec \
    exit export fc fg fi for function getopts hash help history if in jobs kill let local logout \
    mapfile mkfifo mknod popd printf pushd pwd read readarray readonly return select set shift \
    shopt source suspend test then time times trap type typeset ulimit umask unalias unset until \
    wait while";

/// Variables that change what bash does, or that it changes, beside those that start with `BASH`.
const SPECIAL_VARIABLES: &str = "_ CDPATH ENV EPOCHREALTIME EPOCHSECONDS EUID EXECIGNORE FUNCNAME \
    GROUPS HISTCMD IFS LINENO OLDPWD OPTERR OPTIND POSIXLY_CORRECT POSIX_PEDANTIC PPID PS1 PS2 PS4 \
    PWD RANDOM SECONDS SHELLOPTS SHLVL SRANDOM UID";

fn is_among(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|listed| listed == word)
}

pub(super) fn needs_bash(name: &str) -> bool {
    is_among(NEEDS_BASH, name)
}

/// `None` if bash would treat any part of the job specially.
pub fn simple_bash_script(job: &Job) -> Option<Vec<List>> {
    let is_plain_bash = matches!(&job.interpreter[..], [shell] if shell.ends_with("/bash"));
    let is_ordinary = |name: &String| {
        !name.starts_with("BASH")
            && !is_among(SPECIAL_VARIABLES, name)
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let path_is_absolute = job.env.get("PATH")?.split(':').all(|f| f.starts_with('/'));
    if !is_plain_bash || !path_is_absolute || !job.env.keys().all(is_ordinary) {
        return None;
    }
    let parse_line = |command: &str| {
        let list = if command.is_empty() {
            List::new()
        } else {
            parse_simple_bash(command)?
        };
        let is_simple =
            |pipeline: &[Command]| pipeline.iter().all(|c| is_simple(c, pipeline.len()));
        list.iter()
            .all(|(_, pipeline)| is_simple(pipeline))
            .then_some(list)
    };
    job.lines
        .iter()
        .map(|line| parse_line(&line.command))
        .collect()
}

pub(super) fn is_simple(command: &Command, pipeline_length: usize) -> bool {
    let words: Vec<_> = command
        .words
        .iter()
        .map(|word| word.text.as_str())
        .collect();
    let is_echo_flag =
        |word: &str| word.starts_with('-') && word[1..].chars().all(|c| "neE".contains(c));
    let words_are_simple = match words[..] {
        ["cd", folder] => {
            let is_direct = |part| matches!(part, Component::RootDir | Component::Normal(_));
            pipeline_length == 1
                && command.redirects.is_empty()
                && !folder.is_empty()
                && !folder.starts_with('-')
                && !folder.starts_with("//")
                && Path::new(folder).components().all(is_direct)
        }
        ["cd", ..] | [] => false,
        ["echo", "-n", next, ..] | ["echo", next, ..] => !is_echo_flag(next),
        [name, ..] => !needs_bash(name) && !name.contains('=') && !name.starts_with('%'),
    };
    words_are_simple
        && command
            .redirects
            .iter()
            .all(|redirect| bash_redirect(redirect).is_some())
}

/// What a redirect means to bash. Streams are numbered as descriptors are.
pub enum BashRedirect<'a> {
    Read(&'a str),
    Write {
        streams: &'static [usize],
        name: &'a str,
        append: bool,
    },
    Copy {
        from: usize,
        to: usize,
    },
}

/// `None` for a redirect that needs the real bash.
pub fn bash_redirect(redirect: &Redirect) -> Option<BashRedirect<'_>> {
    let name = redirect.target.as_ref()?.text.as_str();
    // bash gives these names meanings of its own, or they differ from process to process.
    if name != "/dev/null" && (name.starts_with("/dev/") || name.starts_with("/proc/")) {
        return None;
    }
    let append = redirect.operator == ">>";
    let write = |streams| BashRedirect::Write {
        streams,
        name,
        append,
    };
    Some(match (redirect.descriptor, redirect.operator, name) {
        (None | Some(0), "<", _) => BashRedirect::Read(name),
        (None | Some(1), ">" | ">>", _) => write(&[1]),
        (Some(2), ">" | ">>", _) => write(&[2]),
        (None, "&>", _) => write(&[1, 2]),
        (Some(2), ">&", "1") => BashRedirect::Copy { from: 1, to: 2 },
        (None | Some(1), ">&", "2") => BashRedirect::Copy { from: 2, to: 1 },
        _ => return None,
    })
}
