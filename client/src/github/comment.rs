//! Finding our comment among a pull request's, and writing it.

use serde_json::{Value, json};
use ureq::http::Method;

use super::api::{ATTEMPTS, pause_after};
use super::{GitHub, GitHubError};

const MOST_CHARACTERS: usize = 65_536;
const MOST_PAGES: usize = 1000;
const CUT_NOTICE: &str = "*The end of this comment was cut to fit GitHub's limit.*\n\n";

pub struct Comment {
    repository: String,
    pull_request: u64,
    marker: String,
    body: String,
    is_cut: bool,
}

pub struct Posted {
    /// `Posted`, `Updated` or `Unchanged`.
    pub action: &'static str,
    pub url: String,
}

impl Comment {
    /// A pull request has one comment for each `key`. `text` is cut to fit.
    pub fn new(
        repository: &str,
        pull_request: u64,
        key: &str,
        text: &str,
    ) -> Result<Comment, GitHubError> {
        let usage = |message: String| Err(GitHubError::Usage(message));
        let is_name = |name: &str| {
            let allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
            !matches!(name, "" | "." | "..") && name.chars().all(allowed)
        };
        let names = repository.split_once('/');
        if !names.is_some_and(|(owner, name)| is_name(owner) && is_name(name)) {
            return usage(format!("the repository {repository:?} is not OWNER/NAME"));
        }
        if !(1..=100).contains(&key.len()) || key.contains(|c: char| c.is_control() || c == '>') {
            return usage(format!(
                "the key {key:?} must be a line of 1 to 100 bytes, without >"
            ));
        }
        // So that a body which comes back trimmed is still equal to ours.
        let text = text.trim_end();
        if text.is_empty() {
            return usage("the comment is empty: check the step that wrote it".to_owned());
        }
        let marker = format!("<!-- floodlit comment: {key} -->");
        let mut body = format!("{marker}\n{text}");
        let is_cut = end_of_limit(&body).is_some();
        if is_cut {
            // At the end, the notice could fall into an open code block or fold.
            body = format!("{marker}\n{CUT_NOTICE}{text}");
            body.truncate(end_of_limit(&body).unwrap_or(body.len()));
            body.truncate(body.trim_end().len());
        }
        Ok(Comment {
            repository: repository.to_owned(),
            pull_request,
            marker,
            body,
            is_cut,
        })
    }

    pub fn is_cut(&self) -> bool {
        self.is_cut
    }
}

/// Where the first character that does not fit starts. GitHub does not say how it counts, so one
/// beyond 16 bits counts twice.
fn end_of_limit(body: &str) -> Option<usize> {
    let mut length = 0;
    body.char_indices().find_map(|(at, character)| {
        length += character.len_utf16();
        (length > MOST_CHARACTERS).then_some(at)
    })
}

impl GitHub {
    /// Updates the comment that this token's user posted under the same key, or posts one.
    pub fn post(&mut self, comment: &Comment) -> Result<Posted, GitHubError> {
        let issues = format!("{}/repos/{}/issues", self.api_url, comment.repository);
        let thread = format!("{issues}/{}/comments", comment.pull_request);
        let address = |found: &Value| format!("{issues}/comments/{}", found["id"]);
        let body = json!({ "body": comment.body });
        let mut attempt = 1;
        let (action, written) = loop {
            let outcome = match self.own_comments(&thread, comment)?.into_iter().next() {
                Some(found) if found["body"] == comment.body => {
                    break (if attempt == 1 { "Unchanged" } else { "Posted" }, found);
                }
                Some(found) => (self.send(Method::PATCH, &address(&found), Some(&body)))
                    .map(|reply| ("Updated", reply.body)),
                None => (self.send(Method::POST, &thread, Some(&body)))
                    .map(|reply| ("Posted", reply.body)),
            };
            // A request without an answer may have worked, and a comment may have been deleted
            // meanwhile. So the next attempt starts by looking again.
            let is_worth_a_look = |it: &GitHubError| it.is_passing() || it.status() == Some(404);
            match outcome {
                Err(error) if attempt < ATTEMPTS && is_worth_a_look(&error) => pause_after(attempt),
                outcome => break outcome?,
            }
            attempt += 1;
        };
        if !written["id"].is_u64() {
            return Err(unexpected("a comment"));
        }
        if attempt > 1 {
            // A post that seemed lost can show up after the next one.
            for found in self.own_comments(&thread, comment)? {
                if found["id"] != written["id"] && found["body"] == comment.body {
                    match self.send_with_retries(Method::DELETE, &address(&found), None) {
                        Err(error) if error.status() != Some(404) => return Err(error),
                        _ => {}
                    }
                }
            }
        }
        let url = self.shown(written["html_url"].as_str().unwrap_or_default());
        Ok(Posted { action, url })
    }

    /// Oldest first.
    fn own_comments(&mut self, thread: &str, comment: &Comment) -> Result<Vec<Value>, GitHubError> {
        let is_marked = |found: &Value| {
            let body = found["body"].as_str().unwrap_or_default();
            body.starts_with(&comment.marker) && found["id"].is_u64()
        };
        let mut marked = Vec::new();
        let mut next = Some(format!("{thread}?per_page=100"));
        for _ in 0..MOST_PAGES {
            let Some(url) = next else { break };
            let reply = self.send_with_retries(Method::GET, &url, None)?;
            next = reply.next_page();
            let Value::Array(page) = reply.body else {
                return Err(unexpected("a list of comments"));
            };
            marked.extend(page.into_iter().filter(is_marked));
        }
        if next.is_some() {
            return Err(unexpected("a list of comments that ends"));
        }
        if !marked.is_empty() {
            let login = self.login()?;
            marked.retain(|found| found["user"]["login"] == login);
        }
        Ok(marked)
    }

    /// An app's token, as that of a workflow is, may not ask for `/user`. GraphQL tells it.
    fn login(&mut self) -> Result<String, GitHubError> {
        let is_closed = |error: &GitHubError| matches!(error.status(), Some(403 | 404));
        let user = format!("{}/user", self.api_url);
        let login = match self.send_with_retries(Method::GET, &user, None) {
            Err(error) if is_closed(&error) => {
                // An Enterprise host has /api/graphql beside /api/v3.
                let url = format!("{}/graphql", self.api_url.trim_end_matches("/v3"));
                let query = json!({ "query": "{ viewer { login } }" });
                let reply = self.send_with_retries(Method::POST, &url, Some(&query))?;
                reply.body["data"]["viewer"]["login"].clone()
            }
            reply => reply?.body["login"].clone(),
        };
        let login = login.as_str().map(str::to_owned);
        login.ok_or_else(|| unexpected("the token's user"))
    }
}

fn unexpected(wanted: &str) -> GitHubError {
    GitHubError::Unexpected(format!("the server's answer is not {wanted}"))
}
