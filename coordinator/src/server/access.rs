//! Tokens, and what each allows.

use std::collections::HashMap;
use std::sync::Arc;

use floodlit_proto::{Sha256, sha256};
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

/// Turns away calls without a known token before their messages are read.
#[derive(Clone)]
pub(super) struct Gate {
    /// By the token's hash, so that the time of a look-up says nothing about the tokens.
    tokens: Option<Arc<HashMap<Sha256, Rights>>>,
}

impl Gate {
    pub fn open() -> Gate {
        Gate { tokens: None }
    }

    /// An error quotes nothing, since any word may be a token.
    pub fn parse(text: &str) -> Result<Gate, String> {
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
        let tokens = Some(Arc::new(tokens));
        Ok(Gate { tokens })
    }
}

impl Interceptor for Gate {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let rights: Rights = match &self.tokens {
            None => Right::ALL.into(),
            Some(tokens) => {
                let header = request.metadata().get("authorization");
                let (_, token) = (header.and_then(|it| it.to_str().ok()?.split_once(' ')))
                    .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
                    .ok_or_else(|| Status::unauthenticated(NO_TOKEN))?;
                (tokens.get(&sha256(token.as_bytes())).cloned()).ok_or_else(|| {
                    Status::unauthenticated("the coordinator does not know this token")
                })?
            }
        };
        request.extensions_mut().insert(rights);
        Ok(request)
    }
}

const NO_TOKEN: &str = "the coordinator needs a token; set FLOODLIT_TOKEN or give --token-file";

/// Any one of the rights is enough.
pub(super) fn require<T>(request: &Request<T>, any_of: &[Right]) -> Result<(), Status> {
    let held = request.extensions().get::<Rights>();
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
        assert!(Gate::parse(&format!("\u{FEFF}# CI\r\nsubmit,read {token} # forks\r\n")).is_ok());
        for line in [
            format!("{token} read"),
            token.to_owned(),
            "read 0123".to_owned(),
        ] {
            let error = Gate::parse(&format!("\n{line}")).err().unwrap();
            assert!(
                error.starts_with("line 2 ") && !error.contains("0123"),
                "{error}"
            );
        }
        assert!(Gate::parse("# none").is_err());
    }
}
