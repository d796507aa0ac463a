//! Answers the calls with which a process loads code, so that it gets the copy that records.
//!
//! Whatever fails here lets the call go on as it is. The file has then been loaded more often than
//! it was recorded, and counts as a whole.

use std::fs;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::PathBuf;

use floodlit_functions::{Request, Role};
use libc::seccomp_notif;
use object::NativeEndian;
use object::elf::{FileHeader64, PF_X, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader};

use super::seccomp::{Answer, Listener, read_memory};
use super::starting::{Status, auxiliary_value, start_with_copy};
use crate::observe::work::ObservedWork;

/// The files that one call is about to load as code.
pub enum Load {
    /// A program, and then the interpreters that the kernel starts for it.
    Program(Vec<PathBuf>),
    Library(PathBuf),
}

/// Answers the call. Returns false if its caller no longer waits.
pub fn answer_load(
    listener: &Listener,
    call: &seccomp_notif,
    load: &Load,
    work: &ObservedWork,
) -> io::Result<bool> {
    let (paths, role) = match load {
        Load::Program(paths) => (&paths[..], Role::Program),
        Load::Library(path) => (std::slice::from_ref(path), Role::Library),
    };
    let log = work.function_log().filter(|_| listener.can_give_files());
    let copy = log.and_then(|log| paths.iter().find_map(|path| log.copy_of(path, role)));
    // A debugger would set its breakpoints in the middle of our jumps.
    let status = copy
        .as_ref()
        .and_then(|_| Status::of(call.pid))
        .filter(|it| !it.is_traced);
    match (copy, status) {
        (Some(copy), Some(status)) if role == Role::Program => {
            start_with_copy(listener, call, &status, &copy, work)
        }
        (Some(copy), Some(_)) => {
            // The loader reads from the start, and other processes have the copy open too.
            let own = fs::File::open(format!("/proc/self/fd/{}", copy.file.as_raw_fd()));
            let given = own.and_then(|own| listener.give_file(call, own.as_fd()));
            listener.answer(
                call,
                given.map_or(Answer::GoOn, |it| Answer::Value(it.into())),
            )
        }
        _ => listener.answer(call, Answer::GoOn),
    }
}

/// Answers what a copy asks as it starts. Returns false if its caller no longer waits.
pub fn answer_request(
    listener: &Listener,
    call: &seccomp_notif,
    request: Request,
    work: &ObservedWork,
) -> io::Result<bool> {
    let [_, flags, _, number, ..] = call.data.args;
    let log = work.function_log();
    let Some((log, copy)) = log.zip(log.and_then(|it| it.copy_with_number(number as u32))) else {
        return listener.answer(call, Answer::Refuse);
    };
    let share_flags = || {
        let mut set_so_far = vec![0; copy.layout.flags_size as usize];
        // A library's resolvers have run by now, and other libraries may have called it.
        if copy.layout.starter.is_empty() {
            read_memory(call.pid as i32, flags, &mut set_so_far)?;
        }
        let (memory, offset) = log.area_for(&copy, flags, &set_so_far)?;
        let given = listener.give_file(call, memory.as_fd())?;
        Ok(i64::from(given) | (offset << 32) as i64)
    };
    let value: io::Result<i64> = match request {
        Request::Code => listener.give_file(call, copy.file.as_fd()).map(i64::from),
        Request::Flags => share_flags(),
        Request::Unshared => {
            log.give_up(&copy);
            Ok(0)
        }
        Request::Failed => {
            work.stop
                .abort(format!("{} could not be recorded", copy.path));
            Ok(0)
        }
    };
    let was_waiting = listener.answer(
        call,
        value
            .as_ref()
            .map_or(Answer::Refuse, |it| Answer::Value(*it)),
    )?;
    if was_waiting && value.is_ok() && request == Request::Flags {
        log.count_load(&copy);
    }
    Ok(was_waiting)
}

/// Whether the call comes from the code of the process's dynamic loader.
pub fn is_from_loader(call: &seccomp_notif) -> Option<bool> {
    let base = auxiliary_value(call.pid, libc::AT_BASE).filter(|base| *base != 0)?;
    let mut start = [0; 1024];
    read_memory(call.pid as i32, base, &mut start).ok()?;
    let header = FileHeader64::<NativeEndian>::parse(&start[..]).ok()?;
    let segments = header
        .program_headers(NativeEndian, &start[..])
        .ok()?
        .iter();
    let mut code = segments
        .filter(|it| it.p_type(NativeEndian) == PT_LOAD && it.p_flags(NativeEndian) & PF_X != 0);
    let place = call.data.instruction_pointer.wrapping_sub(base);
    Some(code.any(|it| place.wrapping_sub(it.p_vaddr(NativeEndian)) <= it.p_memsz(NativeEndian)))
}
