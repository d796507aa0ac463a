//! The flags for the reports that reviewers read, shared by `run` and `report`.

use std::path::PathBuf;

#[derive(clap::Args, Default)]
pub struct PageFlags {
    /// Write a summary in markdown, sized for a GitHub comment
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
    /// Write a page that needs no other file
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// The heading of the markdown and the page [default: Test Results]
    #[arg(long, value_name = "TEXT")]
    pub title: Option<String>,
    /// Tell new failures from those in this JUnit file of the base branch. May be repeated
    #[arg(long, value_name = "JUNIT")]
    pub baseline: Vec<PathBuf>,
    /// The commit that the reports name and link to [default: for a run, the checkout's]
    #[arg(long, value_name = "HASH")]
    pub commit: Option<String>,
    /// Where the HTML will be, for the markdown's links [default: the dashboard, if there is one]
    #[arg(long, value_name = "URL")]
    pub report_url: Option<String>,
    /// The most bytes of markdown [default: 65000]
    #[arg(long, value_name = "SIZE", value_parser = floodlit_config::parse_size)]
    pub markdown_limit: Option<u64>,
    /// The command that reproduces a failure, given the test's file
    #[arg(long, value_name = "COMMAND")]
    pub reproduce_with: Option<String>,
    /// In GitHub Actions, write no step summary, annotation or other workflow command
    #[arg(long)]
    pub no_actions_output: bool,
}
