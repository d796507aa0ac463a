//! `floodlit summary`.

use serde_json::json;

use crate::checkout::{Checkout, assert_says};
use crate::support::Ran;

const CONFIG: &str = r#"
[changed]
ignore = ["docs", "*.bin"]
[summary]
tests = ["suite"]
[summary.teams]
"org/writers" = ["./{docs,manual}"]
"org/others" = ["src/**", "*.md", "doc"]
"#;

#[test]
fn teams_author_description_files_diff_and_tests() {
    let checkout = Checkout::with_tests(&["a", "b"]);
    checkout.write("floodlit.toml", CONFIG);
    checkout.write("docs/kept.md", "one\ntwo\n");
    checkout.write("docs/old.md", "a page that moves\n");
    checkout.write("docs/gone.md", "bye\n");
    checkout.branch_off();
    checkout.write("docs/kept.md", "one\n```\n</details>\n");
    checkout.git(&["mv", "docs/old.md", "docs/new é.md"]);
    checkout.git(&["rm", "-q", "docs/gone.md"]);
    checkout.write("picture.bin", b"\0\xff");
    checkout.edit("suite/a.test");
    checkout.commit("Reword\n\nAsk @someone <script>");
    checkout.git(&["config", "diff.noprefix", "true"]);
    checkout.git(&["config", "color.ui", "always"]);

    let ran = checkout.call(&["summary", "--base", "main"]);
    let text = &ran.expect_exit(0).stdout;
    assert!(
        text.starts_with("@org/writers\n\nAuthor: Test Author\n"),
        "{text}"
    );
    assert_says(text, "Reword\n\nAsk @<!-- -->someone \\<script\\>\n");
    assert_says(
        text,
        "5 Files Affected:\n\n- (removed) docs/gone.md (-1)\n- (modified) docs/kept.md (+2-1)\n\
         - (renamed) docs/new é.md\n- (added) picture.bin\n- (modified) suite/a.test (+1)\n",
    );
    assert_says(text, "````diff\ndiff --git a/docs/gone.md b/docs/gone.md\n");
    assert_says(text, "selects 1 test</summary>\n\n- `demo :: a.test`\n");
}

#[test]
fn a_pull_request_gives_the_login_the_description_and_the_link() {
    let checkout = Checkout::with_tests(&[]);
    checkout.branch_off();
    checkout.write("large", "a line\n".repeat(10_000));
    checkout.commit("Add lines");
    let url = "https://example.invalid/pull/1.diff";
    let request = json!({ "user": { "login": "author" }, "body": "Why.", "diff_url": url });
    let event = checkout.write(
        "out/event.json",
        json!({ "pull_request": request }).to_string(),
    );

    let mut command = checkout.isolated(checkout.floodlit());
    command.args(["summary", "--markdown=out/summary.md"]);
    Ran::of(command.env("GITHUB_EVENT_PATH", event)).expect_exit(0);
    let text = checkout.read("out/summary.md");
    assert_says(&text, "Author: Test Author (author)");
    assert_says(&text, "Why.");
    assert_says(
        &text,
        &format!("truncated to 20.00 KiB below, full version: {url}"),
    );
    assert!(text.len() < 22_000 && !text.contains("selects"));
}
