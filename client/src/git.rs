//! What the `git` program says of a checkout.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use floodlit_proto::text;

use crate::paths::path_from;

const SUBMODULE_MODE: &str = "160000";
const LINK_MODE: &str = "120000";
const MOST_PATHS_ASKED_OF: usize = 20;
const DEFAULT_BRANCHES: [&str; 5] = [
    "origin/HEAD",
    "origin/main",
    "origin/master",
    "main",
    "master",
];

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("cannot run git: {0}\nhint: install git, and put it on PATH")]
    NoProgram(std::io::Error),
    #[error(
        "{} is in no git repository that can be read, so nothing says what changed ({said})\n\
         hint: use a git checkout, or select tests another way",
        folder.display()
    )]
    NoRepository { folder: PathBuf, said: String },
    #[error(
        "the git repository at {} has no commits on this branch\nhint: make a first commit",
        .0.display()
    )]
    NoCommits(PathBuf),
    #[error(
        "the git repository at {} has no revision '{revision}'\n\
         hint: check its spelling, or fetch it",
        root.display()
    )]
    UnknownRevision { root: PathBuf, revision: String },
    #[error(
        "the git repository at {} has no default branch: none of {}\n\
         hint: name the revision to compare with, or set `base` under [changed] in floodlit.toml",
        .0.display(),
        DEFAULT_BRANCHES.join(", ")
    )]
    NoDefaultBranch(PathBuf),
    #[error(
        "the git repository at {} is a shallow clone, without the merge base of HEAD and {wanted}\n\
         hint: run `git fetch --unshallow origin BRANCH:refs/remotes/origin/BRANCH` and pass \
         --changed=origin/BRANCH, or give actions/checkout `fetch-depth: 0`",
        root.display()
    )]
    Shallow { root: PathBuf, wanted: String },
    #[error("'{0}' is a revision, and no test\nhint: to compare with it, write --changed={0}")]
    RevisionAsPath(String),
    #[error("HEAD and '{0}' have no merge base\nhint: name a revision that shares HEAD's history")]
    Unrelated(String),
    #[error("`git {command}` failed in {}: {said}", folder.display())]
    Failed {
        command: String,
        folder: PathBuf,
        said: String,
    },
}

/// A work tree. Paths in it start at its root, and are joined with `/`.
#[derive(Clone, Debug)]
pub struct Repository {
    root: PathBuf,
}

/// The commit where HEAD left a branch.
#[derive(Clone, Debug)]
pub struct Base {
    pub commit: String,
    pub branch: String,
    /// Nobody named the branch.
    is_default: bool,
}

/// The paths in git's index.
#[derive(Default)]
pub(crate) struct Tracked {
    /// Without links, since git does not watch what they lead to.
    pub files: HashSet<String>,
    /// The files that are marked `assume-unchanged` or `skip-worktree`.
    pub unwatched: HashSet<String>,
    pub links: Vec<String>,
}

impl Tracked {
    /// Whether git reports an edit to the file.
    pub fn watches(&self, path: &str) -> bool {
        self.files.contains(path) && !self.unwatched.contains(path)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Change {
    pub path: String,
    pub kind: ChangeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ChangeKind {
    Edited,
    Added,
    Deleted,
    Untracked,
}

impl Repository {
    /// The one that holds `folder`. If that is a submodule which the user stands outside of, the
    /// project around it.
    pub fn around(folder: &Path) -> Result<Repository, GitError> {
        let ask = |folder: &Path, question| -> Result<PathBuf, GitError> {
            let answer = git(folder, &["rev-parse", question])?;
            Ok(text::to_path(answer.trim_end_matches('\n')))
        };
        let mut root = ask(folder, "--show-toplevel").map_err(|error| match error {
            GitError::Failed { folder, said, .. } => GitError::NoRepository { folder, said },
            other => other,
        })?;
        let here = real_path(Path::new("."));
        while !here.starts_with(real_path(&root)) {
            match ask(&root, "--show-superproject-working-tree")? {
                none if none.as_os_str().is_empty() => break,
                outer => root = outer,
            }
        }
        let root = real_path(&root);
        Ok(Repository { root })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Empty for the root. `None` for a path outside. Links in `path` must have been resolved.
    pub(crate) fn relative(&self, path: &Path) -> Option<String> {
        path_from(&self.root, path)
    }

    /// Whether `commit` is known, and was made without the base. `commit` may be any text.
    pub(crate) fn lacks(&self, commit: &str, base: &Base) -> bool {
        let is_hash = !commit.is_empty() && commit.bytes().all(|it| it.is_ascii_hexdigit());
        let common = is_hash.then(|| git(&self.root, &["merge-base", commit, &base.commit]).ok());
        common.flatten().is_some_and(|it| it.trim() != base.commit)
    }

    /// The merge base of HEAD and `revision`, or the default branch.
    pub fn base(&self, revision: Option<&str>) -> Result<Base, GitError> {
        let root = self.root.clone();
        if self.commit("HEAD").is_none() {
            return Err(GitError::NoCommits(root));
        }
        let pull_request = std::env::var("GITHUB_BASE_REF").ok();
        let pull_request = pull_request.filter(|branch| !branch.is_empty());
        let pull_request = pull_request.map(|branch| format!("origin/{branch}"));
        let revision = revision.or(pull_request.as_deref());
        let candidates = revision.map_or(DEFAULT_BRANCHES.to_vec(), |given| vec![given]);
        let resolve = |name: &str| Some((name.to_owned(), self.commit(name)?));
        let tip = candidates.into_iter().find_map(resolve);
        let base = tip.as_ref().and_then(|(branch, tip)| {
            let commit = self.git(&["merge-base", "HEAD", tip]).ok()?;
            let (commit, branch) = (commit.trim().to_owned(), branch.clone());
            Some(Base {
                commit,
                branch,
                is_default: revision.is_none(),
            })
        });
        if let Some(base) = base {
            return Ok(base);
        }
        let shallow = self.is_shallow()?;
        Err(match (tip, revision) {
            _ if shallow => {
                let wanted = revision.map_or("the default branch".into(), |it| format!("'{it}'"));
                GitError::Shallow { root, wanted }
            }
            (Some((branch, _)), _) => GitError::Unrelated(branch),
            (None, Some(revision)) => GitError::UnknownRevision {
                root,
                revision: revision.to_owned(),
            },
            (None, None) => GitError::NoDefaultBranch(root),
        })
    }

    /// For when nothing seems to have changed, which may be the fault of a base that nobody named.
    /// Returns a warning.
    pub(crate) fn doubt(&self, base: &Base) -> Result<Option<String>, GitError> {
        // A shallow clone of one branch takes that for the default.
        if base.is_default && self.is_shallow()? {
            return Err(GitError::Shallow {
                root: self.root.clone(),
                wanted: "any other branch".to_owned(),
            });
        }
        let is_head = base.is_default && self.commit("HEAD").as_ref() == Some(&base.commit);
        Ok(is_head.then(|| {
            format!(
                "{} already has HEAD, so no commit counts as a change. To test commits, name an \
                 earlier one, as in --changed=HEAD~1",
                base.branch
            )
        }))
    }

    /// `--changed REV` makes `REV` one of `paths`, and would compare with something else.
    pub(crate) fn refuse_revisions_in(&self, paths: &[OsString]) -> Result<(), GitError> {
        let missing = paths.iter().filter(|path| !Path::new(path).exists());
        // A build tree's tests are missing too, and may be many.
        let mut words = missing.map(text::from_os).take(MOST_PATHS_ASKED_OF);
        let revision = words.find(|word| self.commit(word).is_some());
        revision.map_or(Ok(()), |it| Err(GitError::RevisionAsPath(it)))
    }

    fn is_shallow(&self) -> Result<bool, GitError> {
        Ok(self.git(&["rev-parse", "--is-shallow-repository"])?.trim() == "true")
    }

    /// The files that were deleted since `commit`, and had a RUN line.
    pub(crate) fn deleted_scripts(&self, commit: &str) -> Result<HashSet<String>, GitError> {
        let wanted = [
            "--name-only",
            "-z",
            "--no-renames",
            "--diff-filter=D",
            "-SRUN:",
        ];
        let listing = self.diff(commit, &wanted)?;
        Ok(listing.split_terminator('\0').map(str::to_owned).collect())
    }

    /// From `commit` to the work tree. A renamed file is deleted and added.
    pub(crate) fn changes(&self, commit: &str, untracked: bool) -> Result<Vec<Change>, GitError> {
        let others = ["ls-files", "-z", "--others", "--exclude-standard"];
        let (listing, others) = rayon::join(
            || self.diff(commit, &["--raw", "-z", "--no-renames", "--no-abbrev"]),
            || untracked.then(|| self.git(&others)).transpose(),
        );
        let (listing, others) = (listing?, others?.unwrap_or_default());
        let change = |path: &str, kind| Change {
            // A repository inside this one is listed as a folder.
            path: path.trim_end_matches('/').to_owned(),
            kind,
        };
        let others = others.split_terminator('\0');
        let mut changes: Vec<_> = others.map(|it| change(it, ChangeKind::Untracked)).collect();
        let mut fields = listing.split_terminator('\0');
        while let (Some(header), Some(path)) = (fields.next(), fields.next()) {
            let header: Vec<&str> = header.trim_start_matches(':').split(' ').collect();
            if let [SUBMODULE_MODE, SUBMODULE_MODE, old, ..] = header[..]
                && let Some(inner) = self.submodule_changes(path, old, untracked)
            {
                let inner = inner.into_iter();
                changes.extend(inner.map(|it| change(&format!("{path}/{}", it.path), it.kind)));
                continue;
            }
            let kind = match header.last() {
                Some(&"A") => ChangeKind::Added,
                Some(&"D") => ChangeKind::Deleted,
                _ => ChangeKind::Edited,
            };
            changes.push(change(path, kind));
        }
        changes.sort();
        changes.dedup_by(|later, first| later.path == first.path);
        Ok(changes)
    }

    /// `None` if it is not checked out, or lacks the commit.
    fn submodule_changes(&self, path: &str, commit: &str, untracked: bool) -> Option<Vec<Change>> {
        let root = self.root.join(text::to_os(path));
        let submodule = root.join(".git").exists().then_some(Repository { root })?;
        submodule.changes(commit, untracked).ok()
    }

    pub(crate) fn tracked(&self) -> Result<Tracked, GitError> {
        let listing = self.git(&["ls-files", "-zv", "--stage", "--recurse-submodules"])?;
        let mut tracked = Tracked::default();
        let entries = listing.split_terminator('\0');
        for (header, path) in entries.filter_map(|entry| entry.split_once('\t')) {
            let (tag, mode) = header.split_once(' ').unwrap_or_default();
            if mode.starts_with(LINK_MODE) {
                tracked.links.push(path.to_owned());
            } else {
                (tracked.unwatched).extend((tag != "H").then(|| path.to_owned()));
                tracked.files.insert(path.to_owned());
            }
        }
        Ok(tracked)
    }

    /// From `commit` to the work tree, whatever the user's settings for diffs.
    pub(crate) fn diff(&self, commit: &str, format: &[&str]) -> Result<String, GitError> {
        let start = [
            "-c",
            "diff.autoRefreshIndex=true",
            "-c",
            "core.quotePath=false",
            "diff",
            "--no-color",
            "--no-ext-diff",
            "--no-textconv",
            "--ignore-submodules=none",
        ];
        self.git(&[&start, format, &[commit, "--"]].concat())
    }

    pub(crate) fn git(&self, words: &[&str]) -> Result<String, GitError> {
        git(&self.root, words)
    }

    fn commit(&self, revision: &str) -> Option<String> {
        if revision.starts_with('-') {
            return None;
        }
        let commit = format!("{revision}^{{commit}}");
        let found = self.git(&["rev-parse", "--verify", "--quiet", &commit]);
        Some(found.ok()?.trim().to_owned())
    }
}

/// With links resolved, if it exists.
pub(crate) fn real_path(path: &Path) -> PathBuf {
    dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

/// `None` outside a repository.
pub fn head_commit(folder: &Path) -> Option<String> {
    folder.ancestors().find(|it| it.join(".git").exists())?;
    Some(git(folder, &["rev-parse", "HEAD"]).ok()?.trim().to_owned())
}

/// Whether a tracked file may differ from HEAD.
pub(crate) fn has_edits(folder: &Path) -> bool {
    let status = [
        "--no-optional-locks",
        "status",
        "--porcelain",
        "--untracked-files=no",
    ];
    !git(folder, &status).is_ok_and(|it| it.is_empty())
}

/// `None` outside a repository, and on no branch.
pub(crate) fn branch(folder: &Path) -> Option<String> {
    Some(
        git(folder, &["symbolic-ref", "--short", "HEAD"])
            .ok()?
            .trim()
            .to_owned(),
    )
}

fn git(folder: &Path, words: &[&str]) -> Result<String, GitError> {
    let mut command = Command::new("git");
    command.arg("-C").arg(folder).args(words);
    // A hook sets these, and they would override the folder.
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        command.env_remove(variable);
    }
    let output = command.stdin(Stdio::null()).output();
    let output = output.map_err(GitError::NoProgram)?;
    if output.status.success() {
        return Ok(text::from_bytes(&output.stdout).into_owned());
    }
    Err(GitError::Failed {
        command: words.join(" "),
        folder: folder.to_owned(),
        said: String::from_utf8_lossy(&output.stderr).trim().to_owned(),
    })
}
