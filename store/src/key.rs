//! A cache key: all that can change a verdict, apart from the files that the test reads.

mod environment;
mod machine;
mod roots;

use std::collections::BTreeMap;

use floodlit_proto::{Job, Message, Sha256, sha256};

pub use environment::Variables;
use environment::{keyed_variables, short_hashes};
pub use roots::Roots;

#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub digest: Sha256,
    pub parts: KeyParts,
}

impl Key {
    /// The key of the same job's expected failure, under which no pass is ever stored.
    pub fn of_expected_failure(mut self) -> Key {
        self.digest = sha256(&[&self.digest[..], b"expected failure"].concat());
        self.parts.settings = !self.parts.settings;
        self
    }
}

/// Short hashes that tell which part of a key changed. They explain, and decide nothing.
#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub struct KeyParts {
    #[prost(fixed64, tag = "1")]
    pub commands: u64,
    #[prost(fixed64, tag = "2")]
    pub environment: u64,
    /// The rest of the job, and how its inputs are found.
    #[prost(fixed64, tag = "3")]
    pub settings: u64,
    #[prost(fixed64, tag = "4")]
    pub machine: u64,
    #[prost(fixed64, tag = "5")]
    pub version: u64,
}

/// Makes the keys of one run.
#[derive(Clone, Debug)]
pub struct Keys {
    machine: Sha256,
    /// A short hash of each part of the machine's description, by the part's name.
    machine_parts: BTreeMap<String, u32>,
    version: Sha256,
}

impl Keys {
    /// Call it before any thread that makes files or processes starts: it reads the umask by
    /// setting it.
    pub fn for_this_machine() -> Keys {
        let parts = machine::describe();
        Keys {
            machine: sha256(format!("{parts:?}").as_bytes()),
            machine_parts: short_hashes(parts.iter().map(|(name, value)| (*name, &**value))),
            version: sha256(env!("CARGO_PKG_VERSION").as_bytes()),
        }
    }

    /// Passes that another build of floodlit made are then under other keys.
    pub fn for_build(self, build: &str) -> Keys {
        let version = sha256(build.as_bytes());
        Keys { version, ..self }
    }

    /// For passes that any machine of a platform may have given.
    pub fn for_platform(&self, description: &str) -> Keys {
        Keys {
            machine: sha256(description.as_bytes()),
            machine_parts: BTreeMap::new(),
            version: self.version,
        }
    }

    /// What names the variable or the limit that makes a later key differ.
    pub fn variables(&self, job: &Job) -> Variables {
        let mut variables = Variables::of(job);
        variables.machine.clone_from(&self.machine_parts);
        variables
    }

    /// `declared` keeps passes whose inputs were only guessed from runs that did not ask for them.
    pub fn key(&self, job: &Job, roots: &Roots, declared: bool) -> Key {
        // No `..`: a new field of Job must be given a place here.
        let Job {
            name,
            shell,
            lines,
            argv,
            env: _,
            directory,
            test_file,
            scratch_base,
            pipefail,
            timeout_seconds,
            retries,
            interpreter,
            dialect,
            preserve_tmp,
            results_file,
            format,
        } = job;

        let mut commands = Fields::new(roots);
        commands.texts(lines.iter().flat_map(|line| [&*line.label, &line.command]));
        commands.texts(argv.iter().map(String::as_str));
        commands.bytes(format.as_bytes());

        let mut environment = Fields::new(roots);
        environment.texts(keyed_variables(job, !declared).flat_map(|(name, value)| [name, value]));

        let mut settings = Fields::new(roots);
        settings.texts([name, directory, test_file, scratch_base].map(String::as_str));
        settings.texts(interpreter.iter().map(String::as_str));
        let flags = [*pipefail, *preserve_tmp, declared, results_file.is_empty()];
        settings.bytes(&flags.map(u8::from));
        let numbers = [*shell as u32, *timeout_seconds, *retries];
        settings.bytes(numbers.map(u32::to_le_bytes).as_flattened());
        settings.bytes(&dialect.unwrap_or_default().encode_to_vec());

        let [commands, environment, settings] = [commands, environment, settings].map(Fields::hash);
        let all = [commands, environment, settings, self.machine, self.version];
        Key {
            digest: sha256(all.as_flattened()),
            parts: KeyParts {
                commands: shorten(commands),
                environment: shorten(environment),
                settings: shorten(settings),
                machine: shorten(self.machine),
                version: shorten(self.version),
            },
        }
    }
}

fn shorten(hash: Sha256) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|at| hash[at]))
}

/// Encodes values so that no two sequences give the same bytes.
struct Fields<'a> {
    roots: &'a Roots,
    encoded: Vec<u8>,
}

impl<'a> Fields<'a> {
    fn new(roots: &'a Roots) -> Fields<'a> {
        let encoded = Vec::with_capacity(1024);
        Fields { roots, encoded }
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.encoded.extend((bytes.len() as u64).to_le_bytes());
        self.encoded.extend(bytes);
    }

    fn texts<'t>(&mut self, texts: impl IntoIterator<Item = &'t str>) {
        for text in texts {
            self.bytes(self.roots.hide(text).as_bytes());
        }
        self.encoded.extend(u64::MAX.to_le_bytes());
    }

    fn hash(self) -> Sha256 {
        sha256(&self.encoded)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use floodlit_proto::{Dialect, ScriptLine};

    use super::*;

    fn digest(change: impl FnOnce(&mut Job)) -> Sha256 {
        let mut job = Job::default();
        change(&mut job);
        let keys = Keys {
            machine: [1; 32],
            machine_parts: BTreeMap::new(),
            version: [2; 32],
        };
        keys.key(&job, &Roots::default(), false).digest
    }

    fn set(name: &str, value: &str) -> Sha256 {
        digest(|job| job.env = [(name.into(), value.into())].into())
    }

    #[test]
    fn every_field_counts_and_none_can_pose_as_another() {
        let line = |label: &str, command: &str| ScriptLine {
            label: label.into(),
            command: command.into(),
        };
        let dialect = Dialect {
            readfile: true,
            ..Dialect::default()
        };
        let digests = [
            digest(|_| {}),
            digest(|job| job.name = "a".into()),
            digest(|job| job.shell = 1),
            digest(|job| job.lines = vec![line("a", "b")]),
            digest(|job| job.lines = vec![line("", "ab")]),
            digest(|job| job.argv = vec!["a".into(), "b".into()]),
            digest(|job| job.interpreter = vec!["a".into(), "b".into()]),
            digest(|job| job.directory = "a".into()),
            digest(|job| job.test_file = "a".into()),
            digest(|job| job.scratch_base = "a".into()),
            digest(|job| job.pipefail = true),
            digest(|job| job.preserve_tmp = true),
            digest(|job| job.timeout_seconds = 1),
            digest(|job| job.retries = 1),
            digest(|job| job.results_file = "a".into()),
            digest(|job| job.dialect = Some(dialect)),
            set("a", "b"),
            set("ab", ""),
            set("SHLVL", "1"),
        ];
        assert_eq!(BTreeSet::from(digests).len(), digests.len());
    }

    #[test]
    fn another_build_has_other_keys() {
        let key = |build| {
            let keys = Keys::for_this_machine()
                .for_build(build)
                .for_platform("any");
            keys.key(&Job::default(), &Roots::default(), false).digest
        };
        assert_eq!(key("a"), key("a"));
        assert_ne!(key("a"), key("b"));
    }

    #[test]
    fn only_listed_variables_may_change() {
        assert_eq!(set("SHLVL", "1"), set("SHLVL", "2"));
        assert_eq!(set("TERM", "1"), digest(|_| {}));
        assert_ne!(set("LANG", "1"), set("LANG", "2"));
    }
}
