//! A stand-in for GitHub Enterprise Server on loopback, with the replies that GitHub documents for
//! issue comments, pagination and rate limits.

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::SystemTime;

use serde_json::{Value, json};

pub const USER_TOKEN: &str = "token-of-a-user";
pub const WORKFLOW_TOKEN: &str = "token-of-a-workflow";
pub const FORK_TOKEN: &str = "token-of-a-fork";
pub const BOT: &str = "github-actions[bot]";
const THREAD: &str = "/api/v3/repos/org/repo/issues/7/comments";
const COMMENT: &str = "/api/v3/repos/org/repo/issues/comments/";

pub struct GitHub {
    pub api_url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub origin: String,
    pub comments: Vec<Value>,
    /// Each meets the next request of its method.
    pub faults: VecDeque<(&'static str, Fault)>,
    /// Each request's method, and when it came.
    pub requests: Vec<(String, SystemTime)>,
    unlisted: Vec<Value>,
    pub last_id: u64,
}

pub enum Fault {
    /// In place of the request's effect.
    Answer(Reply),
    /// The request works, and the connection drops.
    LostReply,
    /// The request works, but gets a 502 and shows only after the next write.
    LateEffect,
}

pub struct Reply {
    status: u16,
    headers: String,
    body: Value,
}

impl Reply {
    fn new(status: u16, body: Value) -> Reply {
        let headers = String::new();
        Reply {
            status,
            headers,
            body,
        }
    }

    pub fn error(status: u16, message: &str) -> Reply {
        Reply::new(status, json!({ "message": message }))
    }

    pub fn with(mut self, name: &str, value: impl std::fmt::Display) -> Reply {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }
}

struct Request {
    method: String,
    target: String,
    headers: HashMap<String, String>,
    body: Value,
}

impl GitHub {
    pub fn start() -> GitHub {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let github = GitHub {
            api_url: format!("{origin}/api/v3"),
            state: Arc::default(),
        };
        github.state().origin = origin;
        let state = Arc::clone(&github.state);
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let request = read_request(&stream);
                if let Some(Reply {
                    status,
                    headers,
                    body,
                }) = state.lock().unwrap().meet(&request)
                {
                    let body = if status == 204 {
                        String::new()
                    } else {
                        body.to_string()
                    };
                    let head = format!("connection: close\r\ncontent-length: {}", body.len());
                    let reply = format!("HTTP/1.1 {status} \r\n{headers}{head}\r\n\r\n{body}");
                    stream.write_all(reply.as_bytes()).unwrap();
                }
            }
        });
        github
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn fail(&self, method: &'static str, fault: Fault) {
        self.state().faults.push_back((method, fault));
    }

    pub fn bodies(&self) -> Vec<String> {
        let body = |comment: &Value| comment["body"].as_str().unwrap().to_owned();
        self.state().comments.iter().map(body).collect()
    }
}

fn read_request(stream: &TcpStream) -> Request {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map(Result::unwrap);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let start: Vec<&str> = head[0].split(' ').collect();
    let headers = head[1..].iter().map(|line| line.split_once(": ").unwrap());
    let headers: HashMap<_, _> = headers
        .map(|(k, v)| (k.to_lowercase(), v.to_owned()))
        .collect();
    let mut body = vec![
        0;
        headers
            .get("content-length")
            .map_or(0, |it| it.parse().unwrap())
    ];
    reader.read_exact(&mut body).unwrap();
    Request {
        method: start[0].into(),
        target: start[1].into(),
        headers,
        body: serde_json::from_slice(&body).unwrap_or_default(),
    }
}

impl State {
    pub fn add(&mut self, login: &str, body: &str) -> Value {
        self.last_id += 1;
        let id = self.last_id;
        let url = format!("{}/org/repo/pull/7#issuecomment-{id}", self.origin);
        let comment =
            json!({ "id": id, "html_url": url, "user": { "login": login }, "body": body });
        self.comments.push(comment.clone());
        comment
    }

    fn meet(&mut self, request: &Request) -> Option<Reply> {
        self.requests
            .push((request.method.clone(), SystemTime::now()));
        let is_due = self.faults.front().is_some_and(|it| it.0 == request.method);
        match is_due.then(|| self.faults.pop_front().unwrap().1) {
            None => Some(self.answer(request)),
            Some(Fault::Answer(reply)) => Some(reply),
            Some(Fault::LostReply) => {
                self.answer(request);
                None
            }
            Some(Fault::LateEffect) => {
                self.answer(request);
                self.unlisted.extend(self.comments.pop());
                Some(Reply::error(502, "Server Error"))
            }
        }
    }

    fn answer(&mut self, request: &Request) -> Reply {
        if !request.headers.contains_key("user-agent") {
            return Reply::error(403, "Please make sure your request has a User-Agent header");
        }
        let token = request.headers["authorization"].trim_start_matches("Bearer ");
        let login = match token {
            USER_TOKEN => "maintainer",
            WORKFLOW_TOKEN | FORK_TOKEN => BOT,
            _ => return Reply::error(401, "Bad credentials"),
        };
        let forbidden = || Reply::error(403, "Resource not accessible by integration");
        let (path, query) = request
            .target
            .split_once('?')
            .unwrap_or((&request.target, ""));
        let id = path
            .strip_prefix(COMMENT)
            .and_then(|id| id.parse::<u64>().ok());
        let place = self.comments.iter().position(|it| it["id"].as_u64() == id);
        let body = request.body["body"].as_str().unwrap_or_default();
        match (&*request.method, path, place) {
            ("GET", "/api/v3/user", _) if login == BOT => forbidden(),
            ("GET", "/api/v3/user", _) => Reply::new(200, json!({ "login": login })),
            ("POST", "/api/graphql", _) => {
                Reply::new(200, json!({ "data": { "viewer": { "login": login } } }))
            }
            ("GET", THREAD, _) => self.page(query),
            _ if token == FORK_TOKEN => forbidden(),
            _ if body.chars().count() > 65_536 => Reply::error(422, "Validation Failed"),
            ("POST", THREAD, _) => {
                self.comments.append(&mut self.unlisted);
                Reply::new(201, self.add(login, body))
            }
            // Whoever may write to the repository may change anybody's comment.
            ("PATCH", _, Some(place)) => {
                self.comments[place]["body"] = body.into();
                Reply::new(200, self.comments[place].clone())
            }
            ("DELETE", _, Some(place)) => Reply::new(204, self.comments.remove(place)),
            _ => Reply::error(404, "Not Found"),
        }
    }

    fn page(&self, query: &str) -> Reply {
        let number = |name: &str| -> Option<usize> {
            let mut pairs = query.split('&');
            pairs.find_map(|pair| pair.strip_prefix(name)?.parse().ok())
        };
        let size = number("per_page=").unwrap_or(30).min(100);
        let page = number("page=").unwrap_or(1);
        let comments = self.comments.chunks(size).nth(page - 1);
        let reply = Reply::new(200, json!(comments.unwrap_or_default()));
        let link = |page: usize, relation: &str| {
            format!(
                "<{}{THREAD}?per_page={size}&page={page}>; rel=\"{relation}\"",
                self.origin
            )
        };
        match page * size < self.comments.len() {
            true => reply.with("link", link(1, "first") + ", " + &link(page + 1, "next")),
            false => reply.with("link", link(1, "first")),
        }
    }
}
