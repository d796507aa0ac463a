//! Windows cannot show a test another machine's files at that machine's paths. So `C:\src` is laid
//! out as `ROOT\C\src`, and the job is rewritten to name that.

use floodlit_proto::{Input, InputSet, Job, Kind, Observation};
use regex::{Captures, Regex};

const SEPARATORS: [char; 2] = ['\\', '/'];
/// Any number, since commands escape them.
const SEPARATOR_PATTERN: &str = r"[\\/]+";

pub(crate) struct Relocation {
    /// The drive's letter, then each name.
    root: Vec<String>,
    shipped: Regex,
    laid_out: Regex,
}

impl Relocation {
    /// Only `shipped` paths and what is in them will move: others may be mere text.
    pub fn new(root: &str, shipped: &[String]) -> Result<Relocation, regex::Error> {
        let pattern = |path: &str| {
            let parts: Vec<_> = parts(path).map(regex::escape).collect();
            let parts = parts.join(SEPARATOR_PATTERN);
            parts.replacen(SEPARATOR_PATTERN, &format!("(:?){SEPARATOR_PATTERN}"), 1)
        };
        let patterns: Vec<_> = shipped.iter().map(|path| pattern(path)).collect();
        Ok(Relocation {
            root: parts(root).map(str::to_owned).collect(),
            shipped: Regex::new(&format!(r"(?i)(?:{})(?:[^\w.+~-]|$)", patterns.join("|")))?,
            laid_out: Regex::new(&format!(
                r"(?i){}{SEPARATOR_PATTERN}([a-z])\b",
                pattern(root)
            ))?,
        })
    }

    pub fn rewrite(&self, job: &mut Job) {
        let texts = (job.lines.iter_mut().map(|line| &mut line.command))
            .chain(job.argv.iter_mut().chain(&mut job.interpreter))
            .chain(job.env.values_mut())
            .chain([&mut job.directory, &mut job.test_file])
            .chain([&mut job.scratch_base, &mut job.results_file]);
        texts.for_each(|text| *text = self.moved(text));
    }

    /// A log, with the client's paths again.
    pub fn restore(&self, log: &str) -> String {
        self.laid_out.replace_all(log, "$2$1").into_owned()
    }

    /// Gives the facts the client's paths again. One outside the root is about the worker's own disk,
    /// and stays for the client to check. The worker's own folders mean nothing there.
    pub fn restore_facts(&self, observation: &mut Observation, job: &Job) {
        let working_folder = client_path(&self.root, &job.directory).unwrap_or_default();
        for set in observation.own.iter_mut().chain(&mut observation.shared) {
            (set.inputs).retain(|it| it.kind() != Kind::Folder || !self.is_workers_own(&it.path));
            let absent = set.inputs.iter().filter(|it| it.kind() == Kind::Absent);
            let twins = absent.filter_map(|it| self.on_clients_drive(it, &working_folder));
            let twins = Vec::from_iter(twins);
            set.inputs.extend(twins);
            for input in &mut set.inputs {
                for path in [&mut input.path, &mut input.target] {
                    if let Some(restored) = client_path(&self.root, path) {
                        *path = restored;
                    }
                }
            }
        }
    }

    /// A path without a drive, such as `/usr/include`, is on the working folder's. That is the
    /// root's drive here, and may be another on the client.
    fn on_clients_drive(&self, absent: &Input, working_folder: &str) -> Option<Input> {
        let ((drive, rest), (theirs, _)) = (
            absent.path.split_once(':')?,
            working_folder.split_once(':')?,
        );
        let is_outside = names_below(&self.root, &absent.path).is_none();
        let is_on_ours = drive.eq_ignore_ascii_case(self.root.first()?);
        (is_outside && is_on_ours && drive != theirs).then(|| Input {
            path: format!("{theirs}:{rest}"),
            ..absent.clone()
        })
    }

    /// Whether it is the root's temporary folder, or above that.
    fn is_workers_own(&self, folder: &str) -> bool {
        let mut own = self.root.iter().map(String::as_str).chain(["tmp"]);
        parts(folder).all(|part| own.next().is_some_and(|it| it.eq_ignore_ascii_case(part)))
    }

    /// The root is spelled as the path is: as `%s`, `%/s`, `%:s` or `%/et`.
    fn moved(&self, text: &str) -> String {
        let spell = |found: &Captures| {
            let (start, path) = (found.get_match().start(), &found[0]);
            let drive_end = path.find([':', '\\', '/']).unwrap_or_default();
            let (drive, rest) = path.split_at(drive_end);
            let (colon, rest) = rest.split_at(usize::from(rest.starts_with(':')));
            let is_in_a_name = colon.is_empty() && text[..start].ends_with(char::is_alphanumeric);
            let (1, false, [our_drive, names @ ..]) = (drive.len(), is_in_a_name, &self.root[..])
            else {
                return path.to_owned();
            };
            let separator = &rest[..rest.len() - rest.trim_start_matches(SEPARATORS).len()];
            let (names, drive) = (names.join(separator), drive.to_ascii_uppercase());
            format!("{our_drive}{colon}{separator}{names}{separator}{drive}{rest}")
        };
        self.shipped.replace_all(text, spell).into_owned()
    }
}

fn parts(path: &str) -> impl Iterator<Item = &str> {
    let parts = path.trim_start_matches(r"\\?\").split([':', '\\', '/']);
    parts.filter(|part| !part.is_empty())
}

/// The names that follow `root` in `path`, if it is below it.
fn names_below<'a>(root: &[impl AsRef<str>], path: &'a str) -> Option<Vec<&'a str>> {
    let mut names = parts(path);
    let mut is_next = |name: &str| names.next().is_some_and(|it| it.eq_ignore_ascii_case(name));
    (root.iter().all(|it| is_next(it.as_ref()))).then(|| names.collect())
}

fn client_path(root: &[String], path: &str) -> Option<String> {
    let names = names_below(root, path)?;
    let (drive, names) = names.split_first().filter(|it| it.0.len() == 1)?;
    Some(format!(r"{}:\{}", drive.to_uppercase(), names.join(r"\")))
}

/// A path that a test used, as [`below_root`] would name it.
pub(super) fn as_laid_out(root: &str, path: &str) -> Option<String> {
    let names = names_below(&Vec::from_iter(parts(root)), path)?;
    Some(format!("/{}", names.join("/")))
}

/// With paths as `/C/src`. One that is not on a drive is left relative, for the layout to refuse.
pub(super) fn below_root(set: &InputSet) -> InputSet {
    let mut set = set.clone();
    for input in &mut set.inputs {
        let path = input.path.replace('\\', "/");
        input.path = match path.as_bytes() {
            [drive, b':', b'/', rest @ ..]
                if drive.is_ascii_alphabetic() && !rest.contains(&b':') =>
            {
                let drive = char::from(drive.to_ascii_uppercase());
                format!("/{drive}{}", path[2..].trim_end_matches('/'))
            }
            _ => path.trim_start_matches('/').to_owned(),
        };
    }
    set
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shipped_paths_move_in_each_of_lits_spellings() {
        let shipped = [r"C:\src\a b", r"D:\bin"].map(String::from);
        let relocation = Relocation::new(r"\\?\W:\run\0", &shipped).unwrap();
        for (before, after) in [
            (r"-IC:\src\a b\x.h", r"-IW:\run\0\C\src\a b\x.h"),
            ("c:/SRC/a b", "W:/run/0/C/SRC/a b"),
            ("out/C/src/a b/x", "out/W/run/0/C/src/a b/x"),
            (r"D:\\bin\\x", r"W:\\run\\0\\D\\bin\\x"),
            (r"D:\bin;D:\bin;E:\", r"W:\run\0\D\bin;W:\run\0\D\bin;E:\"),
        ] {
            assert_eq!(relocation.moved(before), after);
        }
        for other in [r"D:\binary", r"D:\bin.old", r"C:\src", "build/bin/x"] {
            assert_eq!(relocation.moved(other), other);
        }
        let log = r"w:\run\0\d\bin\x.exe: W:/run/0/C/src W/run/0/C/src";
        assert_eq!(relocation.restore(log), r"d:\bin\x.exe: C:/src C/src");
    }

    #[test]
    fn facts_get_the_clients_paths_and_the_workers_own_disk_stays_in_view() {
        let input = |(path, kind): (&str, Kind)| Input {
            path: path.into(),
            kind: kind.into(),
            ..Input::default()
        };
        let set = |inputs: &[(&str, Kind)]| InputSet {
            inputs: inputs.iter().copied().map(input).collect(),
        };
        let mut seen = Observation {
            own: Some(set(&[
                (r"W:\Run", Kind::Folder),
                (r"W:\Run\0\tmp", Kind::Folder),
                (r"W:\Run\0\s", Kind::Folder),
                (r"W:\Run\0\S\src\a.h", Kind::File),
                (r"W:\Run\00\S\a.h", Kind::File),
                (r"S:\gone", Kind::Absent),
                (r"W:\usr", Kind::Absent),
            ])),
            ..Observation::default()
        };
        let relocation = Relocation::new(r"\\?\W:\run\0", &[r"S:\src".into()]).unwrap();
        let job = Job {
            directory: r"W:\run\0\S\src".into(),
            ..Job::default()
        };
        relocation.restore_facts(&mut seen, &job);
        let expected = set(&[
            (r"S:\", Kind::Folder),
            (r"S:\src\a.h", Kind::File),
            (r"W:\Run\00\S\a.h", Kind::File),
            (r"S:\gone", Kind::Absent),
            (r"W:\usr", Kind::Absent),
            (r"S:\usr", Kind::Absent),
        ]);
        assert_eq!(seen.own, Some(expected));
        let laid_out = as_laid_out(r"\\?\W:\run\0", r"W:\Run\0\S\src");
        assert_eq!(laid_out.as_deref(), Some("/S/src"));
    }

    #[test]
    fn only_paths_on_a_drive_are_laid_out() {
        for (path, expected) in [
            (r"c:\src\x", "/C/src/x"),
            (r"C:\", "/C"),
            (r"C:\a\..\..\x", "/C/a/../../x"),
            (r"C:\a\D:\x", "C:/a/D:/x"),
            (r"\\server\share", "server/share"),
            ("/C/src", "C/src"),
        ] {
            let inputs = vec![Input {
                path: path.into(),
                ..Input::default()
            }];
            assert_eq!(below_root(&InputSet { inputs }).inputs[0].path, expected);
        }
    }
}
