//! Arguments and variables, as the two strings that Windows hands to a program.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};

use floodlit_proto::text;

use crate::process::Env;

/// Beside blanks, lit quotes what Cygwin's and MSYS's programs would otherwise expand or split.
const NEED_QUOTES: [char; 5] = [' ', '\t', '"', '[', ';'];

pub fn command_line(args: &[String]) -> String {
    let words: Vec<_> = args.iter().map(|arg| quote(arg)).collect();
    words.join(" ")
}

/// Backslashes are escapes only before a quote.
fn quote(arg: &str) -> String {
    if !arg.is_empty() && !arg.contains(NEED_QUOTES) {
        return arg.to_owned();
    }
    let double_final_backslashes =
        |piece: &str| [piece, &piece[piece.trim_end_matches('\\').len()..]].concat();
    let pieces: Vec<_> = arg.split('"').map(double_final_backslashes).collect();
    format!("\"{}\"", pieces.join("\\\""))
}

/// Sorted, and with one spelling of each name. Inherited names are in capitals, so a spelling that
/// sorts later was set by the test, and wins.
pub fn environment_block(env: &Env) -> io::Result<Vec<u16>> {
    let by_name: BTreeMap<_, _> = env.iter().map(|it| (it.0.to_uppercase(), it)).collect();
    let mut block = Vec::new();
    for (name, value) in by_name.into_values() {
        if name.is_empty() {
            return Err(invalid("illegal environment variable name"));
        }
        block.extend(wide(&format!("{name}={value}"))?);
    }
    block.extend([0, 0]);
    Ok(block)
}

/// UTF-16, with a 0 at the end.
pub fn wide(string: &str) -> io::Result<Vec<u16>> {
    match string.contains('\0') {
        true => Err(invalid("embedded null character")),
        false => Ok(text::display(string).encode_utf16().chain([0]).collect()),
    }
}

fn invalid(cause: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, cause)
}
