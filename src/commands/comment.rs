//! `floodlit comment`: keeping a comment on a pull request up to date.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use floodlit_client::github::{Comment, GitHub, GitHubError};

use crate::Failure;
use crate::failure::{print, say};

/// More than a comment holds, in any encoding.
const MOST_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The repository that the pull request is to
    #[arg(long, value_name = "OWNER/NAME", env = "GITHUB_REPOSITORY")]
    repo: String,
    /// The pull request's number
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pr: u64,
    /// The comment's markdown, or - for standard input
    #[arg(long, value_name = "FILE")]
    body_file: PathBuf,
    /// A pull request has one comment for each key
    #[arg(long, value_name = "NAME", default_value = "results")]
    key: String,
    /// For GitHub Enterprise Server, https://HOST/api/v3
    #[arg(long, value_name = "URL", env = "GITHUB_API_URL")]
    #[arg(default_value = "https://api.github.com")]
    api_url: String,
    /// The longest that rate limits are waited for, in all
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    max_wait: u64,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let text = read(&args.body_file).map_err(|error| {
        let file = args.body_file.display();
        Failure::usage(format!("cannot read the comment in '{file}': {error}"))
    })?;
    let comment = Comment::new(&args.repo, args.pr, &args.key, &text).map_err(failure)?;
    let token = std::env::var("GITHUB_TOKEN").unwrap_or_default();
    let max_wait = Duration::from_secs(args.max_wait);
    let github = GitHub::new(&args.api_url, &token, max_wait, |it| say("note", it));
    let posted = github.and_then(|mut github| github.post(&comment));
    let posted = posted.map_err(failure)?;
    if comment.is_cut() {
        say("warning", "the comment was cut to fit GitHub's limit");
    }
    print(&format!("{} {}\n", posted.action, posted.url)).map(|()| ExitCode::SUCCESS)
}

fn read(file: &Path) -> io::Result<String> {
    let source: Box<dyn Read> = match file == Path::new("-") {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(file)?),
    };
    let mut bytes = Vec::new();
    source.take(MOST_BYTES).read_to_end(&mut bytes)?;
    // A byte order mark selects UTF-16, which Windows PowerShell writes.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    if text.contains('\0') {
        return Err(io::Error::other("it is not UTF-8 text; save it as UTF-8"));
    }
    Ok(text.replace("\r\n", "\n"))
}

fn failure(error: GitHubError) -> Failure {
    match error {
        GitHubError::Usage(_) => Failure::usage(error),
        _ => Failure::unfinished(error),
    }
}
