//! Where a command's three streams go, by lit's rules.

use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use floodlit_lit_compat::python_text::repr;
use floodlit_lit_compat::syntax::{Command, Redirect, expand_glob};
use floodlit_proto::text;

use super::error::Error;
use crate::builtins::describe;
use crate::context::Context;
use crate::process;
use crate::stop::Stop;

pub const DEV_NULL: &str = "/dev/null";

pub enum End {
    /// Where the stream of this number goes when nothing is redirected.
    Piped(usize),
    File(File),
}

pub struct Wiring {
    pub ends: [End; 3],
    /// The files opened for writing, each with its name as written.
    pub written: Vec<(String, PathBuf)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Choice {
    Piped(usize),
    /// The index of a redirect. Only those that are still chosen at the end are opened.
    Redirected(usize),
}

pub fn wire(command: &Command, directory: &str, context: &Context) -> Result<Wiring, Error> {
    let mut choices = [0, 1, 2].map(Choice::Piped);
    for (index, redirect) in command.redirects.iter().enumerate() {
        let file = Choice::Redirected(index);
        let name = redirect.target.as_ref().map_or("", |word| &word.text);
        match (redirect.descriptor, redirect.operator, name) {
            (Some(2), ">" | ">>", _) => choices[2] = file,
            (Some(2), ">&", "0") => choices[2] = choices[0],
            (Some(2), ">&", "1" | "01") => choices[2] = choices[1],
            (Some(2), ">&", "2") => {}
            (Some(2), ">&", "" | "12" | "012") => {
                return Err(Error::exception("bad redirect after 2>&"));
            }
            (None, ">&" | "&>", _) => choices[1..].fill(file),
            (None, ">" | ">>", _) => choices[1] = file,
            (None, "<", _) => choices[0] = file,
            (descriptor, operator, _) => {
                let descriptor = descriptor.map(|n| format!(" {n}")).unwrap_or_default();
                let shown = format!("(('{operator}',{descriptor}), {})", repr(name));
                return Err(Error::Shell(format!("Unsupported redirect: {shown}")));
            }
        }
    }
    let mut wiring = Wiring {
        ends: [0, 1, 2].map(End::Piped),
        written: Vec::new(),
    };
    for (stream, choice) in choices.into_iter().enumerate() {
        let twin = choices[..stream]
            .iter()
            .position(|earlier| *earlier == choice);
        wiring.ends[stream] = match (choice, twin.map(|twin| &wiring.ends[twin])) {
            (Choice::Piped(number), _) => End::Piped(number),
            (_, Some(End::File(file))) => End::File(file.try_clone()?),
            (Choice::Redirected(index), _) => End::File(open(
                &command.redirects[index],
                directory,
                context,
                &mut wiring.written,
            )?),
        };
    }
    Ok(wiring)
}

fn open(
    redirect: &Redirect,
    directory: &str,
    context: &Context,
    written: &mut Vec<(String, PathBuf)>,
) -> Result<File, Error> {
    let Some(target) = &redirect.target else {
        return Err(Error::exception(format!(
            "no file name after {}",
            redirect.operator
        )));
    };
    let [name] = &expand_glob(target, directory)[..] else {
        return Err(Error::Shell(
            "Unsupported: glob in redirect expanded to multiple files".into(),
        ));
    };
    // Not NUL, which programs take for a terminal.
    if cfg!(windows) && name == DEV_NULL {
        return Ok(process::unnamed_file(|| context.temporary_folder())?);
    }
    let path = match process::device(name) {
        Some(device) => device.into(),
        None => text::to_path(directory).join(text::to_os(name)),
    };
    let (reads, appends) = (redirect.operator == "<", redirect.operator == ">>");
    let mut options = OpenOptions::new();
    options
        .read(reads)
        .write(!reads)
        .create(!reads)
        // MSYS's programs cannot write to a handle that may only append.
        .append(appends && !cfg!(windows))
        .truncate(!reads && !appends);
    // As Python opens it: others may read and write the file, but not remove or replace it.
    #[cfg(windows)]
    std::os::windows::fs::OpenOptionsExt::share_mode(&mut options, 0b11);
    let stop = &context.stop;
    let is_special = |found: Metadata| !found.is_file() && !found.is_dir();
    let opened =
        match stop.has_deadline() && name != DEV_NULL && path.metadata().is_ok_and(is_special) {
            true => open_in_time(&options, &path, stop)?,
            false => options.open(&path),
        };
    let opened = opened.and_then(|mut file| {
        if reads && file.metadata().is_ok_and(|found| found.is_dir()) {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        if appends {
            file.seek(SeekFrom::End(0))?;
        }
        Ok(file)
    });
    if !reads {
        written.push((target.text.clone(), path.clone()));
    }
    opened.map_err(|error| match process::is_shortage(&error) {
        true => error.into(),
        false => Error::exception(describe(&error, Some(&path))),
    })
}

/// A named pipe opens only once it has another end. When time is up, this lends it one.
fn open_in_time(
    options: &OpenOptions,
    path: &Path,
    stop: &Stop,
) -> Result<io::Result<File>, Error> {
    thread::scope(|scope| {
        let opening = scope.spawn(|| options.open(path));
        let mut lent = None;
        while !opening.is_finished() {
            if lent.is_none() && stop.is_due() {
                lent = File::options().read(true).write(true).open(path).ok();
            }
            thread::sleep(Duration::from_millis(1));
        }
        match (opening.join(), lent) {
            (Ok(opened), None) => Ok(opened),
            _ => Err(Error::Shell(format!(
                "{} did not open in time",
                path.display()
            ))),
        }
    })
}
