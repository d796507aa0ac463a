use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use floodlit_lit_compat::syntax::getopt;
use floodlit_proto::{Dialect, text};

use super::{describe, universal_newlines};

/// The error is what it says on stderr.
pub fn cat(
    args: Vec<String>,
    directory: &Path,
    dialect: Dialect,
    stdin: &mut File,
    stdout: &mut impl Write,
) -> Result<(), String> {
    let parsed = getopt(args, "v", &["show-nonprinting"])
        .map_err(|cause| format!("Unsupported: 'cat':  {cause}\n"))?;
    if parsed.operands.is_empty() && dialect.cat_reads_stdin {
        io::copy(stdin, stdout).map_err(|error| describe(&error, None))?;
    }
    let shows_nonprinting = !parsed.options.is_empty();
    for name in &parsed.operands {
        let name = text::to_path(name);
        let mut copy = || {
            let mut file = super::reading::open_for_reading(&directory.join(&name), stdin)?;
            // It may be our own output, which grows as it is copied. Those in /proc have no size.
            let found = file.metadata()?;
            let size = if found.is_file() {
                found.len()
            } else {
                u64::MAX
            };
            if size > 0 && !shows_nonprinting && !dialect.cat_translates_newlines {
                return io::copy(&mut file.take(size), stdout).map(drop);
            }
            let mut content = Vec::new();
            file.read_to_end(&mut content)?;
            if let Some(text) = str::from_utf8(&content)
                .ok()
                .filter(|_| dialect.cat_translates_newlines)
            {
                content = universal_newlines(text).into_bytes();
            }
            stdout.write_all(&if shows_nonprinting {
                make_visible(&content)
            } else {
                content
            })
        };
        copy().map_err(|error| describe(&error, Some(&name)))?;
    }
    Ok(())
}

fn make_visible(content: &[u8]) -> Vec<u8> {
    let mut visible = Vec::with_capacity(content.len());
    for &byte in content {
        if byte >= 0x80 {
            visible.extend(b"M-");
        }
        match byte & 0x7f {
            _ if matches!(byte, b'\t' | b'\n') => visible.push(byte),
            control @ (..0x20 | 0x7f) => visible.extend([b'^', control ^ 0x40]),
            plain => visible.push(plain),
        }
    }
    visible
}
