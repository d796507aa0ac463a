//! A connection to a service that can be cut or stalled.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, RwLock};
use std::thread;
use std::time::Duration;

pub struct Link {
    pub url: String,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    sockets: Mutex<Vec<TcpStream>>,
    /// Nothing passes while it is locked for writing.
    open: RwLock<()>,
    bytes: AtomicUsize,
}

impl Link {
    pub fn to(url: &str) -> Link {
        let address = url.replace("grpc://", "");
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let link = Link {
            url: format!("grpc://{}", listener.local_addr().unwrap()),
            state: Arc::default(),
        };
        let state = Arc::clone(&link.state);
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(&address) else {
                    continue;
                };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let [kept, from, to] = [from, from, to].map(|it| it.try_clone().unwrap());
                    state.sockets.lock().unwrap().push(kept);
                    let state = Arc::clone(&state);
                    thread::spawn(move || state.pump(from, to));
                }
            }
        });
        link
    }

    /// Ends the connections that there are. New ones work.
    pub fn cut(&self) {
        for socket in self.state.sockets.lock().unwrap().drain(..) {
            socket.shutdown(Shutdown::Both).ok();
        }
    }

    /// Neither end is told.
    pub fn stall(&self, time: Duration) {
        let state = Arc::clone(&self.state);
        thread::spawn(move || {
            let _closed = state.open.write().unwrap();
            thread::sleep(time);
        });
    }

    /// In both directions, since the last call.
    pub fn take_bytes(&self) -> usize {
        self.state.bytes.swap(0, SeqCst)
    }
}

impl State {
    fn pump(&self, mut from: TcpStream, mut to: TcpStream) {
        let mut buffer = vec![0; 1 << 16];
        to.set_nodelay(true).ok();
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            drop(self.open.read());
            self.bytes.fetch_add(length, SeqCst);
            if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        to.shutdown(Shutdown::Both).ok();
    }
}
