//! Hears the DLL's messages on a named pipe, with a thread for each connection.
#![allow(unsafe_code)]

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufReader, Read, Write};
use std::os::windows::io::{AsRawHandle, HandleOrInvalid, OwnedHandle};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;

use floodlit_observer::{Channel, LARGEST_MESSAGE, LostCounts, Message};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
use windows_sys::Win32::Storage::FileSystem::PIPE_ACCESS_DUPLEX;
use windows_sys::Win32::System::Memory::{
    CreateFileMappingW, FILE_MAP_WRITE, MapViewOfFile, PAGE_READWRITE,
};
use windows_sys::Win32::System::Pipes::{
    ConnectNamedPipe, CreateNamedPipeW, DisconnectNamedPipe, PIPE_REJECT_REMOTE_CLIENTS,
    PIPE_TYPE_MESSAGE, PIPE_UNLIMITED_INSTANCES,
};

use super::calls::Listener;
use super::library::Token;

const BUFFER_BYTES: u32 = 64 << 10;
/// So that a new process need not wait for a thread to be made.
const SPARE_THREADS: u32 = 2;

/// It lasts as long as the process, as the hooks do.
pub(super) struct Server {
    pub channel: Channel,
    /// Every observed process shares it.
    lost: &'static LostCounts,
    listeners: Mutex<FxHashMap<Token, Arc<Listener>>>,
    tokens_given: AtomicU32,
    idle_threads: AtomicU32,
}

/// Messages with the token reach their listener until this is dropped.
pub(super) struct Route {
    server: &'static Server,
    pub token: Token,
}

impl Drop for Route {
    fn drop(&mut self) {
        self.server.listeners.lock().remove(&self.token);
    }
}

impl Server {
    pub fn start() -> io::Result<&'static Server> {
        let channel = Channel(RandomState::new().hash_one(std::process::id()));
        let server: &Server = Box::leak(Box::new(Server {
            channel,
            lost: share_counts(channel)?,
            listeners: Mutex::default(),
            tokens_given: AtomicU32::new(0),
            idle_threads: AtomicU32::new(0),
        }));
        for _ in 0..SPARE_THREADS {
            server.add_thread(Some(make_pipe(channel)?))?;
        }
        while server.idle_threads.load(SeqCst) < SPARE_THREADS {
            thread::yield_now();
        }
        Ok(server)
    }

    pub fn route(&'static self, listener: &Arc<Listener>) -> Route {
        // The DLL gives 0 and the largest number meanings of its own.
        let token = Token(self.tokens_given.fetch_add(1, SeqCst) % (u32::MAX - 1) + 1);
        self.listeners.lock().insert(token, Arc::clone(listener));
        let server = self;
        Route { server, token }
    }

    pub fn lost_messages(&self, token: Token) -> u32 {
        self.lost[token.0 as usize % self.lost.len()].load(SeqCst)
    }

    /// Without a `pipe`, the thread makes its own. No thread can start while another loads a DLL, so
    /// one that is loading must never find a pipe that waits for its thread.
    fn add_thread(&'static self, pipe: Option<File>) -> io::Result<()> {
        let serve = move || {
            if let Some(pipe) = pipe.or_else(|| make_pipe(self.channel).ok()) {
                self.idle_threads.fetch_add(1, SeqCst);
                self.serve(&pipe);
            }
        };
        thread::Builder::new().spawn(serve).map(drop)
    }

    fn serve(&'static self, pipe: &File) -> ! {
        loop {
            // SAFETY: the handle is open. If the call fails, a client has come first or reading fails.
            unsafe { ConnectNamedPipe(pipe.as_raw_handle(), null_mut()) };
            if self.idle_threads.fetch_sub(1, SeqCst) <= SPARE_THREADS {
                // Without one, a client waits, and in the end counts its message as lost.
                self.add_thread(None).ok();
            }
            let mut reader = BufReader::with_capacity(BUFFER_BYTES as usize, pipe);
            while self.answer(&mut reader).is_ok() {}
            // SAFETY: the handle is open.
            unsafe { DisconnectNamedPipe(pipe.as_raw_handle()) };
            self.idle_threads.fetch_add(1, SeqCst);
        }
    }

    /// A sender that gets no answer counts its message as lost.
    fn answer(&self, reader: &mut BufReader<&File>) -> io::Result<()> {
        let mut length = [0; 4];
        reader.read_exact(&mut length)?;
        let mut bytes = vec![0; (u32::from_le_bytes(length) as usize).min(LARGEST_MESSAGE)];
        reader.read_exact(&mut bytes)?;
        let message = Message::decode(&bytes).filter(|_| bytes.len() < LARGEST_MESSAGE);
        let message = message.ok_or(io::ErrorKind::InvalidData)?;
        let listener = self.listeners.lock().get(&Token(message.token)).cloned();
        let hear = AssertUnwindSafe(|| listener.inspect(|it| it.hear(&message)));
        catch_unwind(hear).map_err(|_| io::ErrorKind::Other)?;
        reader.get_mut().write_all(&[0])
    }
}

/// By default only this account, administrators and the system may write to it.
fn make_pipe(channel: Channel) -> io::Result<File> {
    // SAFETY: the name ends with 0. The result is invalid, or a new handle that is ours alone.
    let pipe = unsafe {
        HandleOrInvalid::from_raw_handle(CreateNamedPipeW(
            channel.pipe_name().as_ptr(),
            PIPE_ACCESS_DUPLEX,
            PIPE_TYPE_MESSAGE | PIPE_REJECT_REMOTE_CLIENTS,
            PIPE_UNLIMITED_INSTANCES,
            BUFFER_BYTES,
            BUFFER_BYTES,
            0,
            null(),
        ))
    };
    let pipe = OwnedHandle::try_from(pipe).map_err(|_| io::Error::last_os_error())?;
    Ok(pipe.into())
}

fn share_counts(channel: Channel) -> io::Result<&'static LostCounts> {
    let (name, size) = (channel.counter_name(), size_of::<LostCounts>() as u32);
    // SAFETY: the name ends with 0. The view is null, or is aligned, zeroed and never unmapped.
    let counter = unsafe {
        let file = INVALID_HANDLE_VALUE;
        let memory = CreateFileMappingW(file, null(), PAGE_READWRITE, 0, size, name.as_ptr());
        let view = MapViewOfFile(memory, FILE_MAP_WRITE, 0, 0, 0);
        view.Value.cast::<LostCounts>().as_ref()
    };
    counter.ok_or_else(io::Error::last_os_error)
}
