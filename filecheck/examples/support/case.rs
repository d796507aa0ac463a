//! One call of FileCheck, put to us or to a real one. Each program that includes this uses a part.
#![allow(dead_code)]

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use floodlit_filecheck::{Outcome, StandIn, known_llvm_major, run_in_memory};

#[derive(Clone, Default)]
pub struct Case {
    pub flags: Vec<String>,
    pub check: Vec<u8>,
    pub input: Vec<u8>,
}

impl Case {
    pub fn new(flags: &[&str], check: &str, input: &str) -> Case {
        Case {
            flags: flags.iter().map(|flag| flag.to_string()).collect(),
            check: check.into(),
            input: input.into(),
        }
    }

    /// Reads the folders that `record.sh` left, in an order that does not depend on their names.
    pub fn load_corpus(folder: &Path) -> io::Result<Vec<Case>> {
        let mut cases = Vec::new();
        for entry in fs::read_dir(folder)? {
            let case = entry?.path();
            let flags = fs::read_to_string(case.join("args"))?;
            cases.push(Case {
                flags: flags.split_terminator('\0').map(String::from).collect(),
                check: fs::read(case.join("check"))?,
                input: fs::read(case.join("input"))?,
            });
        }
        cases.sort_by(|a, b| (&a.check, &a.flags, &a.input).cmp(&(&b.check, &b.flags, &b.input)));
        Ok(cases)
    }

    pub fn save(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let flags: String = self.flags.iter().flat_map(|flag| [flag, "\0"]).collect();
        fs::write(folder.join("args"), flags)?;
        fs::write(folder.join("check"), &self.check)?;
        fs::write(folder.join("input"), &self.input)
    }

    fn args<'a>(&'a self, program: &'a str) -> Vec<&'a [u8]> {
        let flags = self.flags.iter().map(String::as_str);
        let words = [program, "check"].into_iter().chain(flags);
        words.map(str::as_bytes).collect()
    }

    pub fn run_as(&self, program: &str) -> Outcome {
        run_in_memory(&self.args(program), &self.check, &self.input)
    }

    /// `None` if the stand-in declines the flags.
    pub fn stand_in_passes(&self, llvm_major: u32) -> Option<bool> {
        let stand_in = StandIn::new(&self.args("")[1..], None, llvm_major)?;
        Some(stand_in.passes(&self.check, &self.input))
    }
}

pub struct RealFileCheck {
    pub path: PathBuf,
    pub llvm_major: u32,
    scratch: tempfile::TempDir,
}

impl RealFileCheck {
    pub fn new(path: &Path) -> io::Result<Self> {
        let version = Command::new(path).arg("--version").output()?.stdout;
        Ok(RealFileCheck {
            path: std::path::absolute(path)?,
            llvm_major: known_llvm_major(&version).ok_or(io::Error::other("unknown FileCheck"))?,
            scratch: tempfile::tempdir()?,
        })
    }

    /// Writes the case out, and returns the command that checks it.
    pub fn command(&self, case: &Case) -> io::Result<Command> {
        let folder = self.scratch.path();
        // Some file systems flush a file that is truncated and written again.
        for name in ["args", "check", "input", "printed"] {
            let _ = fs::remove_file(folder.join(name));
        }
        case.save(folder)?;
        let printed = File::create(folder.join("printed"))?;
        let mut command = Command::new(&self.path);
        (command.arg("check").args(&case.flags).current_dir(folder))
            .env_remove("FILECHECK_OPTS")
            .env("LLVM_DISABLE_SYMBOLIZATION", "1")
            .stdin(File::open(folder.join("input"))?)
            .stdout(printed.try_clone()?)
            .stderr(printed);
        Ok(command)
    }

    /// The exit code and all that was printed. `None` if it crashed or hung.
    pub fn run(&self, case: &Case) -> io::Result<Option<(u8, Vec<u8>)>> {
        let mut child = self.command(case)?.spawn()?;
        let started = Instant::now();
        let status = loop {
            std::thread::sleep(Duration::from_micros(700) + started.elapsed() / 8);
            if started.elapsed() > Duration::from_secs(10) {
                child.kill()?;
            }
            if let Some(status) = child.try_wait()? {
                break status;
            }
        };
        let printed = fs::read(self.scratch.path().join("printed"))?;
        let code = status.code().filter(|code| (0..=2).contains(code));
        Ok(code.map(|code| (code as u8, printed)))
    }
}

/// How we compare with a real FileCheck over many cases.
#[derive(Default, Debug)]
pub struct Tally {
    pub exit_codes: [usize; 3],
    pub real_crashed_or_hung: usize,
    pub stand_in_passed: usize,
    pub stand_in_unsure_of_a_pass: usize,
    pub other_messages: usize,
    pub other_exit_codes: usize,
    pub false_passes: usize,
}

impl Tally {
    /// Returns how we differ on this case, if we do.
    pub fn add(&mut self, case: &Case, real: &RealFileCheck) -> io::Result<Option<&'static str>> {
        let stand_in = case.stand_in_passes(real.llvm_major);
        let ours = case.run_as(&real.path.to_string_lossy());
        let Some((code, printed)) = real.run(case)? else {
            self.real_crashed_or_hung += 1;
            self.false_passes += usize::from(stand_in == Some(true));
            return Ok(Some(match stand_in {
                Some(true) => "false-pass",
                _ => "real-crashed",
            }));
        };
        let passed_quietly = code == 0 && printed.is_empty();
        self.exit_codes[usize::from(code)] += 1;
        self.stand_in_passed += usize::from(stand_in == Some(true));
        self.stand_in_unsure_of_a_pass += usize::from(passed_quietly && stand_in == Some(false));
        let (count, difference) = if stand_in == Some(true) && !passed_quietly {
            (&mut self.false_passes, "false-pass")
        } else if ours.code != code {
            (&mut self.other_exit_codes, "exit-code")
        } else if ours.stderr != printed {
            (&mut self.other_messages, "messages")
        } else {
            return Ok(None);
        };
        *count += 1;
        Ok(Some(difference))
    }
}

/// Compares each case, saves those that differ in the temporary folder, and prints the tally.
/// Different messages alone do not make it fail.
pub fn compare_all(cases: impl Iterator<Item = Case>, real: &RealFileCheck) -> io::Result<()> {
    let mut tally = Tally::default();
    for (index, case) in cases.enumerate() {
        if let Some(difference) = tally.add(&case, real)? {
            let folder = std::env::temp_dir().join(format!("filecheck-{difference}-{index}"));
            case.save(&folder)?;
            println!("differs: {}", folder.display());
        }
    }
    println!("{tally:#?}");
    match tally.other_exit_codes + tally.false_passes {
        0 => Ok(()),
        _ => Err(io::Error::other("the verdicts differ")),
    }
}
