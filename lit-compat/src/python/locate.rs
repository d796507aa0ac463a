//! Chooses the lit that reads the configs, and the Python that runs it.

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use floodlit_proto::text;

use crate::python_text::{absolute_path, real_path};
use crate::{LoadError, LoadOptions};

const MAX_SCRIPT_BYTES: u64 = 4 << 20;

/// With neither a launcher nor a folder, Python's own `import lit` decides.
pub struct Lit {
    pub python: PathBuf,
    pub launcher: Option<PathBuf>,
    /// The folder that holds the `lit` package.
    pub package_folder: Option<PathBuf>,
}

enum Program {
    /// With the interpreter that it asks for.
    PythonScript(Option<PathBuf>),
    /// A version manager's shim, or pip's `lit.exe`: the Python beside it has the package.
    Wrapper,
    Floodlit,
}

pub fn locate(
    options: &LoadOptions,
    preferred: &[PathBuf],
    inputs: &[PathBuf],
) -> Result<Lit, LoadError> {
    let chosen = match &options.lit {
        Some(named) => Some(named_lit(named)?),
        None => default_lit(preferred, inputs),
    };
    let (mut launcher, mut package_folder, mut own_python) = (None, None, None);
    if let Some(path) = chosen {
        let refuse = |cause| LoadError::new(format!("{} {cause}", path.display()));
        if path.is_dir() {
            let mut folders = path.ancestors().take(2);
            let folder = folders.find(|folder| folder.join("lit").join("TestRunner.py").is_file());
            let folder =
                folder.ok_or_else(|| refuse("holds no lit package; give --lit a script"))?;
            package_folder = Some(folder.to_owned());
        } else {
            match classify(&path) {
                Program::PythonScript(python) => (launcher, own_python) = (Some(path), python),
                Program::Floodlit => {
                    return Err(refuse("is floodlit; --lit takes the suite's lit"));
                }
                Program::Wrapper => {
                    own_python = python_beside(&path).filter(|_| is_called_lit(&path));
                    if own_python.is_none() && options.lit.is_some() {
                        return Err(refuse(
                            "is not a Python script; give --lit lit's own script",
                        ));
                    }
                }
            }
        }
    }
    let on_path = || {
        ["python3", "python"]
            .iter()
            .flat_map(|name| on_path(name, &[]))
            .find(is_real)
    };
    let python = options.python.clone().or(own_python).or_else(on_path).ok_or_else(|| {
        LoadError::new(
            "the suite's configs are Python, but neither python3 nor python is on PATH; install \
             Python 3, or describe the suite in floodlit.toml",
        )
    })?;
    Ok(Lit {
        python,
        launcher,
        package_folder,
    })
}

fn named_lit(named: &Path) -> Result<PathBuf, LoadError> {
    let bare = named.to_str().filter(|_| named.components().count() == 1);
    let found = named
        .exists()
        .then(|| absolute_path(named))
        .or_else(|| on_path(bare?, &[]).next());
    found.ok_or_else(|| {
        LoadError::new(format!(
            "{}, given as --lit, does not exist",
            named.display()
        ))
    })
}

fn default_lit(preferred: &[PathBuf], inputs: &[PathBuf]) -> Option<PathBuf> {
    let mut folders: Vec<PathBuf> = Vec::new();
    let mut seen = std::collections::HashSet::new();
    for input in inputs.iter().map(|input| absolute_path(input)) {
        let above = input
            .ancestors()
            .filter(|folder| seen.insert(folder.to_path_buf()));
        folders.extend(above.map(Path::to_owned));
    }
    let above = |names: &'static [&str]| {
        folders
            .iter()
            .flat_map(move |folder| names.iter().map(move |name| folder.join(name)))
    };
    (preferred.iter().cloned())
        .chain(above(&["bin/llvm-lit", "bin/llvm-lit.py"]))
        .chain(above(&["utils/lit/lit.py", "llvm/utils/lit/lit.py"]))
        .chain(
            ["lit", "llvm-lit"]
                .iter()
                .flat_map(|name| on_path(name, &[])),
        )
        .chain(above(&[
            "venv/bin/lit",
            ".venv/bin/lit",
            "venv/Scripts/lit.exe",
            ".venv/Scripts/lit.exe",
        ]))
        .find(|path| path.is_file() && !matches!(classify(path), Program::Floodlit))
}

/// Each program of this name in `first`, and then on PATH.
pub fn on_path(name: &str, first: &[PathBuf]) -> impl Iterator<Item = PathBuf> + use<> {
    let mut folders = first.to_vec();
    folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    let file = format!("{name}{}", env::consts::EXE_SUFFIX);
    folders
        .into_iter()
        .map(move |folder| absolute_path(&folder.join(&file)))
        .filter(|path| path.is_file())
}

/// Windows puts a `python3.exe` on PATH that only opens its store.
#[expect(clippy::ptr_arg, reason = "the signature that `find` needs")]
fn is_real(python: &PathBuf) -> bool {
    python.metadata().is_ok_and(|metadata| metadata.len() > 0)
}

fn is_called_lit(path: &Path) -> bool {
    path.file_stem().is_some_and(|stem| stem == "lit")
}

fn python_beside(program: &Path) -> Option<PathBuf> {
    let folder = program.parent()?;
    ["python3", "python", "python.exe", "../python.exe"]
        .iter()
        .map(|name| folder.join(name))
        .find(|python| python.is_file())
}

fn classify(path: &Path) -> Program {
    if env::current_exe().is_ok_and(|own| real_path(&own) == real_path(path)) {
        return Program::Floodlit;
    }
    let mut bytes = Vec::new();
    // Python reports a file that cannot be read.
    let _ = File::open(path).and_then(|file| file.take(MAX_SCRIPT_BYTES).read_to_end(&mut bytes));
    if bytes.contains(&0) {
        return Program::Wrapper;
    }
    let script = text::from_bytes(&bytes);
    if script.contains("floodlit") && !script.contains("lit.main") {
        return Program::Floodlit;
    }
    let mut lines = script.lines();
    let Some(mut command) = lines.next().and_then(|line| line.strip_prefix("#!")) else {
        return Program::PythonScript(None);
    };
    // pip goes through sh when the interpreter's path is long or has spaces.
    if let Some(rest) = lines.next().and_then(|line| line.strip_prefix("'''exec' ")) {
        command = rest
            .split(" \"$0\"")
            .next()
            .unwrap_or(rest)
            .trim_matches(['"', '\'']);
    }
    match interpreter(command.trim()) {
        Some(name) if Path::new(name).is_absolute() => {
            Program::PythonScript(Some(text::to_path(name)).filter(|python| python.is_file()))
        }
        Some(name) => Program::PythonScript(
            python_beside(path)
                .filter(|_| name.contains('/'))
                .or_else(|| on_path(name, &[]).find(is_real)),
        ),
        None => Program::Wrapper,
    }
}

/// The Python that a `#!` line names, alone or after `env`.
fn interpreter(command: &str) -> Option<&str> {
    let is_python = |word: &&str| {
        let name = word
            .rsplit(['/', '\\'])
            .next()
            .unwrap_or(word)
            .to_ascii_lowercase();
        name.contains("python") || name.starts_with("pypy")
    };
    let whole = Some(command).filter(|command| text::to_path(command).is_file());
    whole
        .into_iter()
        .chain(command.split_whitespace())
        .find(is_python)
}
