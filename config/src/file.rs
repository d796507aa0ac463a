//! Finding, decoding and parsing the file.

use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use crate::Config;

pub const FILE_NAME: &str = "floodlit.toml";
const MAX_BYTES: u64 = 16 << 20;

#[derive(Debug, thiserror::Error)]
#[error("{}{}: {cause}", path.display(), line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct Error {
    path: PathBuf,
    line: Option<usize>,
    cause: String,
}

impl Error {
    fn new(path: &Path, cause: impl ToString) -> Self {
        Self {
            path: path.to_owned(),
            line: None,
            cause: cause.to_string(),
        }
    }
}

/// The nearest `floodlit.toml` in `start` or a folder above it.
pub fn find(start: &Path) -> Result<Option<Config>, Error> {
    absolute(start)?
        .ancestors()
        .map(|folder| folder.join(FILE_NAME))
        .find(|path| path.is_file())
        .map(|path| load(&path))
        .transpose()
}

pub fn load(path: &Path) -> Result<Config, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::new(path, format!("cannot be read: {error}")))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::new(path, "is larger than the limit of 16 MiB"));
    }
    // A byte order mark selects UTF-16, which Windows PowerShell writes.
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        return Err(Error::new(path, "is not UTF-8 text; save it as UTF-8"));
    }
    let mut config: Config = toml::from_str(&text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start));
        Error {
            line: before.map(|before| before.matches('\n').count() + 1),
            ..Error::new(path, suggest(error.message()))
        }
    })?;
    config.root = absolute(path)?;
    config.root.pop();
    Ok(config)
}

/// Without `..`, so that the path's ancestors are the folders above it.
fn absolute(path: &Path) -> Result<PathBuf, Error> {
    let whole = std::path::absolute(Path::new(".").join(path)).map_err(|e| Error::new(path, e))?;
    let mut normal = PathBuf::new();
    for component in whole.components() {
        if component == Component::ParentDir {
            normal.pop();
        } else {
            normal.push(component);
        }
    }
    Ok(normal)
}

/// Rewords serde's "unknown field `a`, expected one of `b`, `c`".
fn suggest(message: &str) -> String {
    let Some((key, rest)) = message
        .strip_prefix("unknown field `")
        .and_then(|rest| rest.split_once("`, "))
    else {
        return message.to_owned();
    };
    let known = rest.split('`').skip(1).step_by(2);
    match known.min_by_key(|name| strsim::damerau_levenshtein(key, name)) {
        Some(nearest) => format!("unknown key `{key}`; did you mean `{nearest}`? ({rest})"),
        None => format!("unknown key `{key}`; this table takes none"),
    }
}
