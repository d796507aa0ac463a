//! `%if CONDITION %{...%} %else %{...%}`.

use std::collections::BTreeSet;

use super::{Stop, deeper, features, invalid};
use crate::python_text::lstrip;

pub fn expand(mut line: &str, features: &BTreeSet<String>) -> Result<String, Stop> {
    block(&mut line, features, 0)
}

/// Reads to the end of the line or, inside a branch, to its `%}`.
fn block(rest: &mut &str, features: &BTreeSet<String>, depth: usize) -> Result<String, Stop> {
    let mut out = String::new();
    loop {
        // A `%if` without a space after it is text. lit loops for ever on one.
        let mut signs = rest.match_indices('%').map(|(at, _)| at);
        let end = signs.find(|&at| {
            rest[at..].starts_with("%if ") || (depth > 0 && rest[at..].starts_with("%}"))
        });
        let (text, after) = rest.split_at(end.unwrap_or(rest.len()));
        out.push_str(text);
        *rest = after;
        let Some(opened) = rest.strip_prefix("%if ") else {
            return Ok(out);
        };
        let Some((condition, body)) = opened.split_once("%{") else {
            return invalid("'%{' is missing for %if substitution");
        };
        *rest = body;
        if condition.is_empty() {
            // lit drops the opening, and reads on.
            continue;
        }
        let then = branch(rest, features, depth, "%if")?;
        let mut otherwise = String::new();
        if let Some(after) = lstrip(rest).strip_prefix("%else") {
            let Some(body) = lstrip(after).strip_prefix("%{") else {
                return invalid("'%{' is missing for %else substitution");
            };
            *rest = body;
            otherwise = branch(rest, features, depth, "%else")?;
        }
        out.push_str(if features::evaluate(condition, features)? {
            &then
        } else {
            &otherwise
        });
    }
}

fn branch(
    rest: &mut &str,
    features: &BTreeSet<String>,
    depth: usize,
    keyword: &str,
) -> Result<String, Stop> {
    let text = block(rest, features, deeper(depth)?)?;
    let Some(after) = rest.strip_prefix("%}") else {
        return invalid(format!("'%}}' is missing for {keyword} substitution"));
    };
    *rest = after;
    Ok(text)
}
