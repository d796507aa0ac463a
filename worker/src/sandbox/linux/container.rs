//! Running tests in the container itself, with no namespace, mount or privilege.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use floodlit_proto::grpc::fleet::Identity;
use rustix::process::{self, DumpableBehavior, Signal, WaitOptions};

use super::identity::take_on;
use super::{context, namespaces};
use crate::process::linux::listing::living_processes;

const GRACE: Duration = Duration::from_secs(1);

/// The call returns in a child, as [`enter`](super::enter) does. The tests keep the worker's user.
pub(in crate::sandbox) fn enter_container(identity: Identity) -> io::Result<()> {
    // Without a PID namespace, this is how the tests' orphans stay within reach.
    process::set_child_subreaper(Some(process::getpid()))?;
    namespaces::continue_in_child(end_descendants)?;
    std::env::set_current_dir("/")?;
    namespaces::drop_capabilities().map_err(context("drop capabilities"))?;
    crate::observe::stand_in_for(identity.user_id);
    take_on(identity).map_err(context("set limits"))?;
    Ok(process::set_parent_process_death_signal(Some(
        Signal::KILL,
    ))?)
}

/// The children of each process that is killed become ours.
fn end_descendants() {
    // The executor's clean-up process is one of them, and gets a moment for its work.
    let began = Instant::now();
    while began.elapsed() < GRACE && process::wait(WaitOptions::NOHANG).is_ok() {
        thread::sleep(Duration::from_millis(2));
    }
    let us = Some(process::getpid());
    loop {
        for child in living_processes().filter(|it| it.parent == us) {
            process::kill_process(child.pid, Signal::KILL).ok();
        }
        if process::wait(WaitOptions::empty()).is_err() {
            return;
        }
    }
}

/// Keeps other processes of this user, which the tests are, out of this one's memory and descriptors.
pub(crate) fn hide_memory() -> io::Result<()> {
    Ok(process::set_dumpable_behavior(
        DumpableBehavior::NotDumpable,
    )?)
}

pub(in crate::sandbox) fn may_write(folder: &Path) -> bool {
    rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_ok()
}

/// Opens or makes a file in a folder where others may have planted one.
pub(in crate::sandbox) fn open_own_file(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).mode(0o600);
    let file = options.custom_flags(libc::O_NOFOLLOW).open(path)?;
    match file.metadata()?.uid() == process::geteuid().as_raw() {
        true => Ok(file),
        false => Err(io::Error::other("it belongs to another user; remove it")),
    }
}
