use floodlit_report::{
    COMMENT_SIZE_LIMIT, ChangeSummary, ChangedFile, FileStatus, write_change_summary,
};

use crate::support::{HOSTILE, parse_markdown, written};

fn file(path: &str) -> ChangedFile {
    ChangedFile {
        path: path.into(),
        status: FileStatus::Modified,
        added: 3,
        removed: 1,
    }
}

fn change() -> ChangeSummary {
    ChangeSummary {
        teams: vec!["org/parser".into()],
        author_name: "NAME".into(),
        author_login: Some("LOGIN".into()),
        description: "Fix next_token.".into(),
        files: vec![file("src/lex_all.rs")],
        diff: "-a\n+b\n".into(),
        diff_url: Some("https://example.com/1.diff".into()),
        selected_tests: Some(vec!["demo :: lex.txt".into()]),
    }
}

fn summary(change: &ChangeSummary) -> String {
    written(&[], |out, _| write_change_summary(out, change))
}

#[test]
fn a_small_change_is_shown_whole() {
    assert_eq!(
        summary(&change()),
        "@org/parser\n\nAuthor: NAME (LOGIN)\n\n<details>\n<summary>Changes</summary>\n\n\
         Fix next_token.\n\n---\n\nFull diff: https://example.com/1.diff\n\n\
         1 File Affected:\n\n- (modified) src/lex_all.rs (+3-1)\n\n\
         ```diff\n-a\n+b\n```\n\n</details>\n\n\
         <details>\n<summary>This change selects 1 test</summary>\n\n\
         - `demo :: lex.txt`\n\n</details>\n"
    );
}

#[test]
fn a_huge_change_is_cut_to_fit_a_comment() {
    let text = summary(&ChangeSummary {
        diff: "é".repeat(20 * 1024),
        files: vec![file("src/lex_all.rs"); 5000],
        ..change()
    });
    assert!(text.len() <= COMMENT_SIZE_LIMIT);
    assert!(text.contains(
        "Patch is 40.00 KiB, truncated to 20.00 KiB below, full version: \
         https://example.com/1.diff\n\n5000 Files Affected:"
    ));
    let unlisted = 5000 - text.matches("(modified)").count();
    assert!(text.contains(&format!("- and {unlisted} more\n")));
    let diff = "é".repeat(10 * 1024) + "...\n[truncated]\n";
    assert_eq!(parse_markdown(&text).code_blocks, [diff]);

    let swollen = summary(&ChangeSummary {
        description: "@".repeat(100_000),
        diff: "\0".repeat(100_000),
        ..change()
    });
    assert!(swollen.len() <= COMMENT_SIZE_LIMIT);
}

#[test]
fn only_teams_are_mentioned_and_nothing_else_is_markup() {
    let text = summary(&ChangeSummary {
        author_name: HOSTILE.into(),
        description: format!("{HOSTILE}\n===\n\n    x\n1. y\n- z\n\x1b[0m ==="),
        files: vec![file(HOSTILE)],
        diff: HOSTILE.into(),
        selected_tests: Some(vec![HOSTILE.into()]),
        ..change()
    });
    let parsed = parse_markdown(&text);
    let plain = parse_markdown(&summary(&change()));
    assert_eq!(parsed.html.replace("<!-- -->", ""), plain.html);
    assert_eq!((parsed.headings.len(), parsed.code_blocks.len()), (0, 1));
    assert!(parsed.prose.contains("\n</details>\n</script><script>"));
    assert!(parsed.prose.contains("1. y\n- z"));
    assert!(!parsed.prose.contains("@someone"));
}
