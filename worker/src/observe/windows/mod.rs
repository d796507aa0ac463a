//! Observing by a DLL that hooks the calls of each process, and of our own.
//!
//! `library` loads the DLL, which reports the calls of a thread that has a token, and of all that
//! the thread starts. `server` hears those reports while each call waits, and gives them to the
//! token's `Listener`. `calls` says what each means, and `names` what it refers to.

mod calls;
mod library;
mod names;
mod server;
mod system_libraries;

use std::io;
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};

use super::ObservedWork;
use calls::Listener;
use library::Token;
use server::Server;

/// Set to 0, it keeps the DLL out of every process.
const SWITCH_VARIABLE: &str = "FLOODLIT_OBSERVE";

pub struct Observer(&'static Server);

impl Observer {
    pub fn for_attempts() -> io::Result<Observer> {
        static SERVER: OnceLock<Result<&Server, String>> = OnceLock::new();
        if std::env::var_os(SWITCH_VARIABLE).is_some_and(|it| it == "0") {
            return Err(io::Error::other(format!("{SWITCH_VARIABLE} is 0")));
        }
        let start = || Server::start().and_then(|it| library::attach(it.channel).map(|()| it));
        let server = SERVER.get_or_init(|| start().map_err(|error| error.to_string()));
        server.clone().map(Observer).map_err(io::Error::other)
    }

    pub fn run<T>(&self, observed: &Arc<ObservedWork>, work: impl FnOnce() -> T) -> io::Result<T> {
        let listener = Arc::new(Listener::new(Arc::clone(observed)));
        let route = self.0.route(&listener);
        let (token, lost) = (route.token, self.0.lost_messages(route.token));
        let result = token.during(work);
        drop(route);
        listener.finish(self.0.lost_messages(token) != lost);
        Ok(result)
    }
}

pub fn look_from_another_process() -> bool {
    let mut command = Command::new("cmd.exe");
    command.args(["/d", "/c", "exit"]).stdin(Stdio::null());
    command.current_dir(std::env::temp_dir()).output().is_ok()
}

pub fn unobserved<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    Ok(Token::NONE.during(work))
}

/// Makes `work` count as the calling thread's, on whichever thread it runs.
pub fn as_this_thread<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let token = Token::of_this_thread();
    move || token.during(work)
}
