//! `floodlit comment`, against the stand-in.

use std::process::Command;
use std::time::{Duration, SystemTime};

use crate::assert_says;
use crate::github::{BOT, FORK_TOKEN, Fault, GitHub, Reply, USER_TOKEN, WORKFLOW_TOKEN};
use crate::support::{Project, Ran};

const MARKER: &str = "<!-- floodlit comment: results -->";

struct Poster {
    github: GitHub,
    project: Project,
}

impl Poster {
    fn new() -> Poster {
        let (github, project) = (GitHub::start(), Project::new());
        Poster { github, project }
    }

    fn command(&self, body: impl AsRef<[u8]>) -> Command {
        self.project.write("body.md", body);
        let mut command = self.project.floodlit();
        command.args([
            "comment",
            "--repo=org/repo",
            "--pr=7",
            "--body-file=body.md",
        ]);
        command.env("GITHUB_API_URL", &self.github.api_url);
        command.env("GITHUB_TOKEN", WORKFLOW_TOKEN);
        command
    }

    #[track_caller]
    fn post(&self, body: impl AsRef<[u8]>) -> String {
        Ran::of(&mut self.command(body))
            .expect_exit(0)
            .stdout
            .clone()
    }
}

fn marked(text: &str) -> String {
    format!("{MARKER}\n{text}")
}

#[test]
fn each_key_has_one_comment_that_is_updated_in_place() {
    for token in [USER_TOKEN, WORKFLOW_TOKEN] {
        let poster = Poster::new();
        for (key, text, action) in [
            ("Linux", "red", "Posted"),
            ("Linux x64", "green", "Posted"),
            ("Linux", "mended", "Updated"),
            ("Linux", "mended", "Unchanged"),
        ] {
            let ran = Ran::of(
                poster
                    .command(text)
                    .args(["--key", key])
                    .env("GITHUB_TOKEN", token),
            );
            assert_says(
                &ran.expect_exit(0).stdout,
                &format!("{action} http://127.0.0.1:"),
            );
        }
        let expected = [
            "<!-- floodlit comment: Linux -->\nmended",
            "<!-- floodlit comment: Linux x64 -->\ngreen",
        ];
        assert_eq!(poster.github.bodies(), expected);
    }
}

#[test]
fn only_its_own_comment_is_edited_even_on_a_later_page() {
    let poster = Poster::new();
    let mut state = poster.github.state();
    state.add("visitor", &marked("a copy"));
    state.add(BOT, &format!("Another report, whose log says\n{MARKER}"));
    (0..250).for_each(|_| drop(state.add("visitor", "talk")));
    state.add(BOT, &marked("old"));
    drop(state);
    let mut expected = poster.github.bodies();
    poster.post("new");
    expected[252] = marked("new");
    assert_eq!(poster.github.bodies(), expected);
}

#[test]
fn a_retry_never_leaves_two_comments() {
    let failure = Fault::Answer(Reply::error(503, "Service Unavailable"));
    for (fault, ever_made) in [(Fault::LostReply, 1), (failure, 1), (Fault::LateEffect, 2)] {
        let poster = Poster::new();
        poster.github.fail("POST", fault);
        assert_says(&poster.post("once"), "Posted");
        assert_eq!(poster.github.bodies(), [marked("once")]);
        assert_eq!(poster.github.state().last_id, ever_made);
    }
}

#[test]
fn rate_limits_are_waited_out() {
    let poster = Poster::new();
    let reset = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 2;
    let primary = Reply::error(403, "API rate limit exceeded").with("x-ratelimit-remaining", 0);
    let secondary = Reply::error(429, "You have exceeded a secondary rate limit");
    poster.github.fail(
        "GET",
        Fault::Answer(primary.with("x-ratelimit-reset", reset)),
    );
    poster
        .github
        .fail("POST", Fault::Answer(secondary.with("retry-after", 2)));
    poster.post("patient");
    assert_eq!(poster.github.bodies(), [marked("patient")]);
    let times: Vec<SystemTime> = poster
        .github
        .state()
        .requests
        .iter()
        .map(|it| it.1)
        .collect();
    assert!(times[1] >= SystemTime::UNIX_EPOCH + Duration::from_secs(reset));
    assert!(times[3] >= times[2] + Duration::from_secs(2));
}

#[test]
fn a_wait_past_the_limit_is_refused_at_once() {
    let poster = Poster::new();
    let limit = Reply::error(403, "You have exceeded a secondary rate limit");
    poster.github.fail("GET", Fault::Answer(limit));
    let ran = Ran::of(poster.command("late").arg("--max-wait=59"));
    assert_says(&ran.expect_exit(3).stderr, "a wait of 60 seconds");
    assert_eq!(poster.github.state().requests.len(), 1);
}

#[test]
fn refusals_name_the_way_out_and_never_the_token() {
    let poster = Poster::new();
    for (token, flag, hint) in [
        (FORK_TOKEN, "--pr=7", "workflow_run"),
        ("a-stale-token", "--pr=7", "has expired"),
        (USER_TOKEN, "--pr=8", "check the repository and the number"),
    ] {
        let ran = Ran::of(poster.command("text").arg(flag).env("GITHUB_TOKEN", token));
        assert_says(&ran.expect_exit(3).stderr, hint);
        assert!(!ran.stderr.contains(token));
    }
    let echo = Reply::error(400, &format!("bad {WORKFLOW_TOKEN}\n::error::"));
    poster.github.fail("GET", Fault::Answer(echo));
    assert_says(
        &Ran::of(&mut poster.command("text")).stderr,
        "bad ***::error::",
    );
    assert!(poster.github.bodies().is_empty());
}

#[test]
fn a_redirect_is_followed_only_on_the_same_server() {
    let (poster, other) = (Poster::new(), GitHub::start());
    let moved_to = |github: &GitHub| {
        let thread = format!("{}/repos/org/repo/issues/7/comments", github.api_url);
        Fault::Answer(Reply::error(307, "Moved").with("location", thread))
    };
    poster.github.fail("POST", moved_to(&other));
    let ran = Ran::of(&mut poster.command("text"));
    assert_says(&ran.expect_exit(3).stderr, "points to another host");
    assert!(other.state().requests.is_empty());
    poster.github.fail("POST", moved_to(&poster.github));
    poster.post("text");
    assert_eq!(poster.github.bodies(), [marked("text")]);
}

#[test]
fn a_long_body_is_cut_and_utf16_is_read() {
    let poster = Poster::new();
    poster.post("é".repeat(70_000));
    let body = &poster.github.bodies()[0];
    assert_eq!(body.chars().count(), 65_536);
    assert!(body.starts_with(&marked("*The end of this comment was cut")));

    let units = "\u{feff}# é\r\nb\r\n".encode_utf16();
    poster.post(Vec::from_iter(units.flat_map(u16::to_le_bytes)));
    assert_eq!(poster.github.bodies(), [marked("# é\nb")]);
}

#[test]
fn bad_usage_sends_nothing() {
    let poster = Poster::new();
    for (body, flag, cause) in [
        ("\n", "--pr=7", "the comment is empty"),
        ("text", "--repo=org/..", "is not OWNER/NAME"),
        ("text", "--key=a -->", "the key"),
        ("text", "--body-file=absent.md", "absent.md"),
    ] {
        assert_says(
            &Ran::of(poster.command(body).arg(flag))
                .expect_exit(2)
                .stderr,
            cause,
        );
    }
    let ran = Ran::of(poster.command("text").env_remove("GITHUB_TOKEN"));
    assert_says(&ran.expect_exit(2).stderr, "set GITHUB_TOKEN");
    assert!(poster.github.state().requests.is_empty());
}
