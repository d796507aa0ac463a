//! Tokens, and what each allows.

use std::collections::HashMap;
use std::sync::Arc;

use floodlit_proto::{Sha256, sha256};
use tokio::sync::watch;
use tonic::service::Interceptor;
use tonic::{Request, Status};

const SHORTEST_TOKEN: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Right {
    Submit,
    Work,
    Read,
    Write,
}

impl Right {
    const ALL: [Right; 4] = [Right::Submit, Right::Work, Right::Read, Right::Write];

    fn name(self) -> &'static str {
        match self {
            Right::Submit => "submit",
            Right::Work => "work",
            Right::Read => "read",
            Right::Write => "write",
        }
    }
}

type Rights = Arc<[Right]>;

/// By the token's hash, so that the time of a look-up says nothing about the tokens.
pub(super) struct Tokens(HashMap<Sha256, Rights>);

/// Turns away calls without a known token before their messages are read.
#[derive(Clone)]
pub(super) struct Gate {
    /// `None` lets anyone do anything.
    tokens: Option<watch::Sender<Tokens>>,
}

/// What a call's token allowed when the call began.
#[derive(Clone)]
struct Admission {
    rights: Rights,
    token: Option<(Sha256, watch::Receiver<Tokens>)>,
}

impl Gate {
    pub fn new(tokens: Option<Tokens>) -> Gate {
        let tokens = tokens.map(watch::Sender::new);
        Gate { tokens }
    }

    pub fn is_open(&self) -> bool {
        self.tokens.is_none()
    }

    pub fn replace(&self, new: Tokens) {
        if let Some(tokens) = &self.tokens {
            tokens.send_replace(new);
        }
    }

    pub fn allows(&self, token: Option<&str>, right: Right) -> bool {
        self.admit(token).is_ok_and(|it| it.rights.contains(&right))
    }

    fn admit(&self, token: Option<&str>) -> Result<Admission, Status> {
        let Some(tokens) = self.tokens.as_ref().map(watch::Sender::subscribe) else {
            let rights = Right::ALL.into();
            return Ok(Admission {
                rights,
                token: None,
            });
        };
        let hash = sha256(
            token
                .ok_or_else(|| Status::unauthenticated(NO_TOKEN))?
                .as_bytes(),
        );
        let rights = (tokens.borrow().0.get(&hash).cloned())
            .ok_or_else(|| Status::unauthenticated("the coordinator does not know this token"))?;
        let token = Some((hash, tokens));
        Ok(Admission { rights, token })
    }
}

impl Tokens {
    /// An error quotes nothing, since any word may be a token.
    pub fn parse(text: &str) -> Result<Tokens, String> {
        let mut tokens = HashMap::new();
        for (index, line) in text.trim_start_matches('\u{FEFF}').lines().enumerate() {
            let fault = |cause: &str| format!("line {} {cause}", index + 1);
            let words = line
                .split_whitespace()
                .take_while(|it| !it.starts_with('#'));
            let (names, token) = match words.collect::<Vec<_>>()[..] {
                [] => continue,
                [names, token] => (names, token),
                _ => return Err(fault("does not have two words")),
            };
            let right = |name| Right::ALL.into_iter().find(|right| right.name() == name);
            let rights: Option<Rights> = names.split(',').map(right).collect();
            let rights = rights.ok_or_else(|| fault("has an unknown right"))?;
            if token.len() < SHORTEST_TOKEN || !token.bytes().all(|it| it.is_ascii_graphic()) {
                return Err(fault("needs a token of at least 16 ASCII characters"));
            }
            if tokens.insert(sha256(token.as_bytes()), rights).is_some() {
                return Err(fault("repeats a token"));
            }
        }
        if tokens.is_empty() {
            return Err("it has no tokens".to_owned());
        }
        Ok(Tokens(tokens))
    }
}

impl Interceptor for Gate {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let header = request.metadata().get("authorization");
        let token = (header.and_then(|it| it.to_str().ok()?.split_once(' ')))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let admission = self.admit(token.map(|(_, token)| token))?;
        request.extensions_mut().insert(admission);
        Ok(request)
    }
}

/// Ends once the call's token has lost any of its rights, so that a long call does not outlive them.
pub(super) fn revocation<T>(request: &Request<T>) -> impl Future<Output = Status> + use<T> {
    let admission = request.extensions().get::<Admission>().cloned();
    async move {
        if let Some(Admission {
            rights,
            token: Some((hash, mut tokens)),
        }) = admission
        {
            let has_all = |now: &Rights| rights.iter().all(|right| now.contains(right));
            let is_revoked = |tokens: &Tokens| !tokens.0.get(&hash).is_some_and(has_all);
            if tokens.wait_for(is_revoked).await.is_ok() {
                return Status::unauthenticated("the token was removed, or lost a right");
            }
        }
        std::future::pending().await
    }
}

const NO_TOKEN: &str = "the coordinator needs a token; set FLOODLIT_TOKEN or give --token-file";

/// Any one of the rights is enough.
pub(super) fn require<T>(request: &Request<T>, any_of: &[Right]) -> Result<(), Status> {
    let held = request.extensions().get::<Admission>().map(|it| &it.rights);
    if held.is_some_and(|held| any_of.iter().any(|right| held.contains(right))) {
        return Ok(());
    }
    let names: Vec<_> = any_of.iter().map(|right| right.name()).collect();
    let text = format!("the token lacks the {} right", names.join(" or "));
    Err(Status::permission_denied(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_line_is_named_and_not_quoted() {
        let token = "0123456789abcdef";
        assert!(Tokens::parse(&format!("\u{FEFF}# CI\r\nsubmit,read {token} # forks\r\n")).is_ok());
        for line in [
            format!("{token} read"),
            token.to_owned(),
            "read 0123".to_owned(),
        ] {
            let error = Tokens::parse(&format!("\n{line}")).err().unwrap();
            assert!(
                error.starts_with("line 2 ") && !error.contains("0123"),
                "{error}"
            );
        }
        assert!(Tokens::parse("# none").is_err());
    }
}
