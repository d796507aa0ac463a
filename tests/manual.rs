//! The manual's links, and what is made from the flags' definitions: the reference, the man pages
//! and the completions.

mod support;

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use support::{FLOODLIT, Project, Ran};

const REWRITE: &str = "FLOODLIT_TEST_REWRITE=1 scripts/test --test manual";

fn help(project: &Project, command: &[&str]) -> String {
    // Help shows the values of variables, so none is set.
    let mut floodlit = project.command(FLOODLIT);
    let ran = Ran::of(floodlit.env("COLUMNS", "100").args(command).arg("-h"));
    let lines = ran.expect_exit(0).stdout.lines();
    lines.map(|line| format!("{}\n", line.trim_end())).collect()
}

fn commands(project: &Project) -> Vec<String> {
    let help = help(project, &[]);
    let lines = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let lines = lines.take_while(|line| !line.is_empty());
    let names = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names = names.filter(|name| !matches!(*name, "" | "help"));
    names.map(str::to_owned).collect()
}

fn reference(project: &Project) -> String {
    let mut text = format!(
        "# Commands and flags\n\nThis page is floodlit's own help. `{REWRITE}` writes it.\n\n\
         For completions in bash, add `source <(floodlit completions bash)` to `~/.bashrc`. For man \
         pages, run `floodlit man ~/.local/share/man/man1`.\n\n\
         ```text\n{}```\n",
        help(project, &[])
    );
    let mut first_with: HashMap<String, String> = HashMap::new();
    for name in commands(project) {
        text += &format!("\n## {name}\n\n");
        if name == "filecheck" {
            text += "It takes FileCheck's flags: see [filecheck.md](filecheck.md).\n";
            continue;
        }
        let help = help(project, &[&name]);
        let mut groups = Vec::new();
        for group in help.trim_end().split("\n\n") {
            let first = first_with.entry(group.to_owned()).or_insert(name.clone());
            match group.split_once(":\n") {
                Some((heading, _))
                    if *first != name && !matches!(heading, "Options" | "Arguments") =>
                {
                    groups.push(format!("{heading}: as for {first}"));
                }
                _ => groups.push(group.to_owned()),
            }
        }
        text += &format!("```text\n{}\n```\n", groups.join("\n\n"));
    }
    text
}

#[test]
fn the_reference_is_current() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/flags.md");
    let current = reference(&Project::new());
    if std::env::var_os("FLOODLIT_TEST_REWRITE").is_some() {
        fs::write(&file, &current).unwrap();
    }
    let written = fs::read_to_string(&file).unwrap().replace("\r\n", "\n");
    assert!(
        written == current,
        "docs/flags.md is stale. Write it anew with:\n{REWRITE}"
    );
}

/// The anchors that GitHub gives to a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let (mut anchors, mut heading) = (Vec::new(), None);
    for event in Parser::new(page) {
        match (event, &mut heading) {
            (Event::Start(Tag::Heading { .. }), _) => heading = Some(String::new()),
            (Event::Text(text) | Event::Code(text), Some(heading)) => {
                let text = text.to_lowercase().replace(' ', "-");
                heading.extend(text.matches(|it: char| it.is_alphanumeric() || "-_".contains(it)));
            }
            (Event::End(TagEnd::Heading(_)), _) => anchors.extend(heading.take()),
            _ => {}
        }
    }
    anchors
}

#[test]
fn every_link_leads_somewhere() {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = ["docs", "docs/guides"]
        .into_iter()
        .flat_map(|folder| fs::read_dir(top.join(folder)).unwrap())
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|it| it == "md"));
    let mut broken = Vec::new();
    for page in pages.chain([top.join("README.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
            else {
                continue;
            };
            let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            let target = match file {
                "" => page.clone(),
                _ => page.with_file_name(file),
            };
            let has_anchor =
                || anchors(&fs::read_to_string(&target).unwrap()).contains(&anchor.to_owned());
            let is_there = target.exists() && (anchor.is_empty() || has_anchor());
            if !is_there && !file.contains("://") {
                broken.push(format!("{}: {dest_url}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn each_command_has_a_man_page() {
    let project = Project::new();
    project.call(&["man", "man/man1"]).expect_exit(0);
    let overview = project.read("man/man1/floodlit.1");
    for name in commands(&project) {
        assert!(overview.contains(&format!("floodlit\\-{name}(1)")));
        assert!(
            project
                .read(&format!("man/man1/floodlit-{name}.1"))
                .contains(".SH NAME")
        );
    }
    assert!(
        project
            .read("man/man1/floodlit-run.1")
            .contains(r"\-\-changed")
    );
    project.call(&["man", "man/man1/floodlit.1"]).expect_exit(2);
}

#[test]
fn each_shell_has_completions() {
    let project = Project::new();
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let ran = project.call(&["completions", shell]);
        assert!(ran.expect_exit(0).stdout.contains("body-file"), "{shell}");
        assert!(!ran.stdout.contains("sandbox-host"), "{shell}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn bash_completes_the_flags_of_run_without_the_command() {
    let project = Project::new();
    project.write("script", project.call(&["completions", "bash"]).stdout);
    let script = "source ./script; COMP_WORDS=(floodlit test --chan); COMP_CWORD=2; \
        _floodlit floodlit --chan test; echo ${COMPREPLY[@]}";
    let ran = Ran::of(project.command("bash").args(["-c", script]));
    assert_eq!(ran.stdout, "--changed\n");
}
