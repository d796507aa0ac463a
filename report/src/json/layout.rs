//! JSON as Python writes it for lit: sorted keys, two-space indent, ASCII only.

use std::io::{self, Write};

use serde_json::Value;

/// The depth of an entry in a document's list.
const ENTRY_DEPTH: usize = 2;

/// Writes an object of `fields` and then one list, whose entries come from [`laid_out`].
pub(super) fn write_document(
    out: &mut dyn Write,
    fields: &[(&str, Value)],
    list_name: &str,
    entries: impl Iterator<Item = String>,
) -> io::Result<()> {
    let mut head = String::from("{\n");
    for (name, value) in fields {
        head += &format!("  \"{name}\": ");
        push_value(&mut head, value, 1);
        head += ",\n";
    }
    write!(out, "{head}  \"{list_name}\": [")?;
    let mut is_empty = true;
    for entry in entries {
        write!(out, "{}\n    {entry}", if is_empty { "" } else { "," })?;
        is_empty = false;
    }
    write!(out, "{}]\n}}", if is_empty { "" } else { "\n  " })
}

pub(super) fn laid_out(entry: &Value) -> String {
    let mut text = String::new();
    push_value(&mut text, entry, ENTRY_DEPTH);
    text
}

fn push_value(text: &mut String, value: &Value, depth: usize) {
    match value {
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                text.push(if index == 0 { '[' } else { ',' });
                push_line_break(text, depth + 1);
                push_value(text, item, depth + 1);
            }
            push_line_break(text, depth);
            text.push(']');
        }
        Value::Object(fields) if !fields.is_empty() => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|&(name, _)| name);
            for (index, (name, item)) in fields.into_iter().enumerate() {
                text.push(if index == 0 { '{' } else { ',' });
                push_line_break(text, depth + 1);
                push_ascii(text, &Value::from(name.as_str()));
                text.push_str(": ");
                push_value(text, item, depth + 1);
            }
            push_line_break(text, depth);
            text.push('}');
        }
        _ => match value.as_f64().filter(|_| value.is_f64()) {
            Some(float) => push_float(text, float),
            None => push_ascii(text, value),
        },
    }
}

fn push_line_break(text: &mut String, depth: usize) {
    text.push('\n');
    text.extend(std::iter::repeat_n("  ", depth));
}

fn push_ascii(text: &mut String, scalar: &Value) {
    for c in scalar.to_string().chars() {
        if c <= '~' {
            text.push(c);
        } else {
            for unit in c.encode_utf16(&mut [0; 2]) {
                *text += &format!("\\u{unit:04x}");
            }
        }
    }
}

/// Python's exponents have a sign and at least two digits.
fn push_float(text: &mut String, float: f64) {
    let shortest = format!("{float:?}");
    let parts = shortest.split_once('e');
    match parts.and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) => *text += &format!("{digits}e{power:+03}"),
        None => *text += &shortest,
    }
}
