//! Asking a coordinator what the failed tests did before this change.

use std::env::{self, consts};
use std::path::Path;
use std::time::Duration;

use floodlit_proto::Digest;
use floodlit_proto::grpc::fleet::BaselineRequest;
use floodlit_proto::grpc::fleet::runs_client::RunsClient;
use floodlit_proto::grpc::{MAX_MESSAGE_BYTES, Status, Target, describe};
use floodlit_report::TestRecord;

use super::Options;
use crate::git::{self, Repository};
use crate::{Baseline, Selection};

const MOST_COMMITS: usize = 200;
/// Any further failures count as new.
const MOST_TESTS: usize = 20_000;
const PATIENCE: Duration = Duration::from_secs(30);

/// Equal for runs whose verdicts can be compared. `title` tells apart builds that floodlit cannot.
pub(super) fn kind_of_run(options: &Options, title: &str) -> String {
    let kind = (consts::OS, consts::ARCH, &options.platform, title);
    Digest::of(format!("{kind:?}").as_bytes()).hash[..32].to_owned()
}

pub(super) struct BaselineSource {
    pub coordinator: Target,
    pub kind: String,
    /// The branch that changes are for, if it is not the default one.
    pub branch: Option<String>,
}

impl BaselineSource {
    pub fn new(coordinator: &Target, kind: String, selection: &Selection) -> BaselineSource {
        let mut configs = selection.rules().iter().map(|it| &it.config);
        BaselineSource {
            coordinator: coordinator.clone(),
            kind,
            branch: configs.find_map(|it| it.changed.base.clone()),
        }
    }

    /// The error says why there is none.
    pub fn fetch(&self, folder: &Path, tests: &[&TestRecord]) -> Result<Baseline, String> {
        let commits = self.commits(folder)?;
        let base = commits.first().cloned().unwrap_or_default();
        let failures = tests.iter().filter(|it| it.code.is_failure);
        let request = BaselineRequest {
            commits,
            kind: self.kind.clone(),
            tests: failures.take(MOST_TESTS).map(|it| it.full_name()).collect(),
        };
        let ask = async {
            let client = RunsClient::new(self.coordinator.connect().await?);
            let mut client = client.max_decoding_message_size(MAX_MESSAGE_BYTES);
            let answer = tokio::time::timeout(PATIENCE, client.get_baseline(request)).await;
            answer.map_err(|_| Status::deadline_exceeded("no answer in 30 s"))?
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        let answer = runtime.map_err(|it| it.to_string())?.block_on(ask);
        let answer =
            answer.map_err(|it| format!("the coordinator gave none: {}", describe(&it)))?;
        Baseline::from_coordinator(answer.into_inner(), &base).ok_or_else(|| {
            format!(
                "the coordinator has no run of {base:.10} or a commit before it, by a token with \
                 the write right and with this --title and platform"
            )
        })
    }

    /// The commit that the change is based on, and those before it.
    fn commits(&self, folder: &Path) -> Result<Vec<String>, String> {
        let repository =
            Repository::around(folder).map_err(|_| "the tests are in no git repository")?;
        let git = |words: &[&str]| repository.git(words).map_err(|it| it.to_string());
        // A shallow clone lacks the parents, and still has their names.
        let head = git(&["cat-file", "commit", "HEAD"])?;
        let headers = head.lines().take_while(|it| !it.is_empty());
        let parents = Vec::from_iter(headers.filter_map(|it| it.strip_prefix("parent ")));
        // A workflow may check out the pull request's own head, which can be a merge too.
        let is_githubs_merge = parents.len() == 2
            && env::var("GITHUB_REF").is_ok_and(|it| it.starts_with("refs/pull/"))
            && env::var("GITHUB_SHA").ok() == git::head_commit(folder);
        let find_merge_base = || {
            let base = repository.base(self.branch.as_deref())?;
            // A shallow clone of one branch would take that branch for its own base.
            repository.doubt(&base).map(|_| base.commit)
        };
        let merge_base = (!is_githubs_merge).then(find_merge_base).transpose();
        let merge_base = merge_base.map_err(|it| it.to_string())?;
        // On the base branch itself, the change is the last commit.
        let is_all_committed = |base: &String| {
            git::head_commit(folder).as_ref() == Some(base) && !git::has_edits(folder)
        };
        let base = merge_base.filter(|it| !is_all_committed(it));
        let base =
            (base.as_deref().or(parents.first().copied())).ok_or("this is the first commit")?;
        let earlier = git(&[
            "rev-list",
            "--first-parent",
            "-n",
            &MOST_COMMITS.to_string(),
            base,
        ]);
        Ok(earlier
            .as_deref()
            .unwrap_or(base)
            .lines()
            .map(str::to_owned)
            .collect())
    }
}
