//! `echo`, when it stands alone.

use std::iter::Peekable;

use floodlit_lit_compat::syntax::Word;
use floodlit_proto::text;

use super::Error;
use super::state::literal;

pub fn echo(operands: &[Word]) -> Result<Vec<u8>, Error> {
    let flags = operands
        .iter()
        .take_while(|word| word.is("-e") || word.is("-n"));
    let (flags, words) = operands.split_at(flags.count());
    let has = |flag| flags.iter().any(|word| word.is(flag));
    let render = |word| match literal(word)? {
        word if has("-e") => unescape(word).ok_or_else(|| {
            Error::Exception(format!("UnicodeDecodeError: echo -e cannot decode {word}"))
        }),
        word => Ok(word.to_owned()),
    };
    let words: Vec<_> = words.iter().map(render).collect::<Result<_, _>>()?;
    let line = words.join(" ") + if has("-n") { "" } else { "\n" };
    Ok(text::to_bytes(&line).into_owned())
}

/// Python's `unicode_escape`, which reads each byte as a Latin-1 character.
fn unescape(word: &str) -> Option<String> {
    let mut input = word.bytes().map(char::from).peekable();
    let mut output = String::new();
    while let Some(character) = input.next() {
        if character != '\\' {
            output.push(character);
        } else if input.peek()?.is_digit(8) {
            output.push(digits(&mut input, 8, 1, 3)?);
        } else {
            match input.next()? {
                '\n' => {}
                same @ ('\\' | '\'' | '"') => output.push(same),
                'x' => output.push(digits(&mut input, 16, 2, 2)?),
                'u' => output.push(digits(&mut input, 16, 4, 4)?),
                'U' => output.push(digits(&mut input, 16, 8, 8)?),
                'N' => return None,
                other => match "abtnvfr".find(other) {
                    Some(index) => output.push(char::from(7 + index as u8)),
                    None => output.extend(['\\', other]),
                },
            }
        }
    }
    Some(output)
}

fn digits(
    input: &mut Peekable<impl Iterator<Item = char>>,
    base: u32,
    least: usize,
    most: usize,
) -> Option<char> {
    let digits: String = std::iter::from_fn(|| input.next_if(|c| c.is_digit(base)))
        .take(most)
        .collect();
    char::from_u32(
        u32::from_str_radix(&digits, base)
            .ok()
            .filter(|_| digits.len() >= least)?,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_pythons() {
        assert_eq!(
            unescape(r"a\tb\r\n\101\x41\q\\").unwrap(),
            "a\tb\r\nAA\\q\\"
        );
        assert_eq!(unescape(r"é\xff").unwrap(), "Ã©ÿ");
        assert_eq!(unescape(r"\x4"), None);
        assert_eq!(unescape("a\\"), None);
    }
}
