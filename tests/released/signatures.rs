//! The functions, fields, variants and traits of release 0.1.0's client, store and worker. This
//! file passes by compiling.
#![allow(clippy::type_complexity)]

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::ffi::OsString;
use std::fmt::{Debug, Display};
use std::fs::{File, Metadata};
use std::hash::Hash;
use std::io::{self, Read, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, SystemTime};

use floodlit_config::Config;
use floodlit_lit_compat::{Discovery, LoadError, LoadOptions, Order, Suite, Test};
use floodlit_proto::grpc::Target;
use floodlit_proto::grpc::fleet::{Identity, Task};
use floodlit_proto::{
    Attempt, Digest, Input, InputSet, Job, Kind, Message, Observation, Outcome, Sha256, Shortcuts,
};
use floodlit_report::{ChangeSummary, TestRecord, console};
use tempfile::TempPath;

/// Pins the type of each function or constant.
macro_rules! typed {
    ($($item:expr => $type:ty;)*) => { $(const _: () = { let _: $type = $item; };)* };
}

/// Pins a struct's fields. Without `..`, a program may build it, so it must gain no field.
macro_rules! fields {
    ($name:ident { $($field:ident: $type:ty),* }) => {
        const _: () = { let _ = |$($field: $type),*| { let _ = $name { $($field),* }; }; };
    };
    ($name:ident { $($field:ident: $type:ty,)* .. }) => {
        const _: () = { let _ = |it: &$name| { $(let _: &$type = &it.$field;)* }; };
    };
}

/// Pins an enum's variants. A program may match them all, so it must gain none.
macro_rules! variants {
    ($name:ty: $($pattern:pat),*) => {
        const _: () = { let _ = |it: $name| match it { $($pattern => {})* }; };
    };
}

/// Pins the traits that each type has.
macro_rules! implement {
    ($($type:ty),*: $($bounds:tt)*) => {
        const _: () = {
            const fn has<T: $($bounds)*>() {}
            $(has::<$type>();)*
        };
    };
}

mod client {
    use floodlit_client::{
        Answer, Backend, Checker, Ending, Explanation, Finished, Grep, Memory, Offer, Remembering,
        Reply, Runner, Selection, Settings, SuiteRules, Tally,
    };
    use floodlit_store::{Files, History, Key, Roots, StoreError};

    use super::*;

    type WillRun<'a> = Option<&'a dyn Fn(&Test) -> bool>;
    type AnyBackend = Option<Arc<dyn Backend>>;

    typed! {
        floodlit_client::DEFAULT_MAX_BYTES => u64;
        floodlit_client::default_cache_folder => fn() -> Option<PathBuf>;
        floodlit_client::history_id => fn(&Test) -> String;
        Grep::new => fn(&str) -> Result<Grep, regex::Error>;
        Grep::matches => fn(&Grep, &Path) -> io::Result<bool>;
        Grep::matching_lines => fn(&Grep, &Path) -> io::Result<Vec<(usize, String)>>;
        Checker::new => fn(Arc<Files>) -> Checker;
        Checker::own_hold => fn(&Checker, &InputSet) -> bool;
        Checker::shared_hold => fn(&Checker, &InputSet) -> bool;
        Memory::open => fn(&Remembering) -> Memory;
        Memory::files => fn(&Memory) -> &Arc<Files>;
        Memory::history => fn(&Memory) -> Option<&History>;
        Memory::close => fn(Memory) -> Result<(), StoreError>;
        SuiteRules::of => fn(&Suite) -> Result<SuiteRules, floodlit_config::Error>;
        <dyn Backend>::offer => fn(&(dyn Backend + 'static), Offer, Reply);
        <dyn Backend>::passed => fn(&(dyn Backend + 'static), &Key, &Roots, &Outcome);
        <dyn Backend>::slots => fn(&(dyn Backend + 'static)) -> usize;
        <dyn Backend>::take_warnings => fn(&(dyn Backend + 'static)) -> Vec<String>;
        Reply::answer => fn(Reply, Answer);
        Runner::new => fn(Settings, Memory) -> io::Result<Runner>;
        Runner::memory => fn(&Runner) -> &Memory;
        Runner::discover => fn(&mut Runner, &LoadOptions, WillRun) -> Result<Discovery, LoadError>;
        Runner::notices => fn(&Runner, &Selection) -> Vec<String>;
        Runner::run => fn(Runner, Selection, AnyBackend, &console::Options, &AtomicBool)
            -> io::Result<Finished>;
        |runner, selection| runner.explain(selection).collect()
            => for<'a> fn(&'a Runner, &'a Selection) -> Vec<(&'a Test, Explanation)>;
        Selection::of_all => fn(Discovery) -> Result<Selection, floodlit_config::Error>;
        Selection::discovery => fn(&Selection) -> &Discovery;
        Selection::rules => fn(&Selection) -> &[SuiteRules];
        |it| (it.tests().len(), it.tests().next()) => fn(&Selection) -> (usize, Option<&Test>);
        Selection::len => fn(&Selection) -> usize;
        Selection::is_empty => fn(&Selection) -> bool;
        Selection::retain => fn(&mut Selection, Box<dyn FnMut(&Test) -> bool>);
        Selection::retain_failed => fn(&mut Selection);
        Selection::retain_matching => fn(&mut Selection, &Grep);
        Selection::retain_shard => fn(&mut Selection, usize, usize);
        Selection::sort => fn(&mut Selection, Order, usize, &Memory);
        Selection::truncate => fn(&mut Selection, usize);
    }
    fields!(Remembering { folder: Option<PathBuf>, results: bool });
    fields!(SuiteRules { config: Config, .. });
    fields!(Offer {
        job: Arc<Job>, attempt: Attempt, key: Option<Key>, roots: Roots, may_run_elsewhere: bool,
        history_id: String, parallelism_group: Option<String>, expected_seconds: f64
    });
    fields!(Answer { outcome: Outcome, worker: Arc<str>, slot: u32, cached: bool, explained: bool });
    fields!(Tally {
        passes: usize, cached: usize, passed_only_plainly: usize, audited: usize,
        disagreements: Vec<String>
    });
    fields!(Finished {
        records: Vec<TestRecord>, selected: usize, elapsed: f64, ending: Ending, tally: Tally,
        warnings: Vec<String>
    });
    fields!(Settings {
        workers: usize, plain: bool, audit_percent: f64, update_tests: bool,
        max_failures: Option<usize>, max_time: Option<Duration>, record_times: bool,
        shows_warnings: bool, shows_passes: bool, reports_passes: bool
    });
    fields!(Explanation { status: String, reasons: Vec<String> });
    variants!(Ending: Ending::Complete, Ending::MaxFailures, Ending::MaxTime, Ending::Interrupted,
        Ending::LostTests);
    implement!(Grep, Remembering, SuiteRules: Clone + Debug);
    implement!(Settings, Tally: Clone + Debug + Default);
    implement!(Ending: Copy + Debug + Eq);
    implement!(Checker, Memory, Runner, Selection, Offer, Answer: Send + Sync);
    implement!(Reply, Finished: Send);
}

mod changed {
    use floodlit_client::changed::{
        Base, ChangeError, ChangedSummary, GitError, Repository, Since, describe_change,
    };
    use floodlit_client::{Memory, Selection};

    use super::*;

    typed! {
        describe_change
            => fn(&Repository, &Base, &Config, Option<&Path>) -> Result<ChangeSummary, ChangeError>;
        Repository::around => fn(&Path) -> Result<Repository, GitError>;
        Repository::root => fn(&Repository) -> &Path;
        Repository::base => fn(&Repository, Option<&str>) -> Result<Base, GitError>;
        Selection::retain_changed => for<'a> fn(&'a mut Selection, Since, &Memory)
            -> Result<&'a ChangedSummary, ChangeError>;
        Selection::change => fn(&Selection) -> Option<&ChangedSummary>;
        ChangedSummary::left_out => fn(&ChangedSummary) -> Option<String>;
    }
    fields!(Base {
        commit: String,
        branch: String,
        ..
    });
    fields!(ChangedSummary { warning: Option<String>, .. });
    fields!(Since {
        revision: Option<&str>, with_untracked: bool, outputs: &[PathBuf], test_paths: &[OsString]
    });
    variants!(ChangeError: ChangeError::Git(_), ChangeError::Rules { root: _, cause: _ },
        ChangeError::Event { file: _, cause: _ });
    variants!(GitError: GitError::NoProgram(_), GitError::NoRepository { folder: _, said: _ },
        GitError::NoCommits(_), GitError::UnknownRevision { root: _, revision: _ },
        GitError::NoDefaultBranch(_), GitError::Shallow { root: _, wanted: _ },
        GitError::RevisionAsPath(_), GitError::Unrelated(_),
        GitError::Failed { command: _, folder: _, said: _ });
    implement!(Base, Repository: Clone + Debug);
    implement!(Since: Copy + Debug);
    implement!(ChangedSummary: Debug + Display);
    implement!(ChangeError: Error + From<GitError>);
    implement!(GitError: Error);
}

mod github {
    use floodlit_client::github::{Comment, GitHub, GitHubError, Posted};

    use super::*;

    typed! {
        GitHub::new => fn(&str, &str, Duration, fn(&str)) -> Result<GitHub, GitHubError>;
        GitHub::post => fn(&mut GitHub, &Comment) -> Result<Posted, GitHubError>;
        Comment::new => fn(&str, u64, &str, &str) -> Result<Comment, GitHubError>;
        Comment::is_cut => fn(&Comment) -> bool;
    }
    fields!(Posted { action: &'static str, url: String });
    variants!(GitHubError: GitHubError::Usage(_), GitHubError::Unreachable { url: _, cause: _ },
        GitHubError::Refused { request: _, status: _, message: _ }, GitHubError::RateLimited(_),
        GitHubError::Unexpected(_));
    implement!(GitHubError: Error);
}

mod remote {
    use floodlit_client::remote::{self, Aftermath, Options, Remote, Service};
    use floodlit_client::{Backend, Memory, Runner, Selection};

    use super::*;

    typed! {
        Options::choose_keys => fn(&Options, &Memory);
        Remote::connect
            => fn(&Options, &Runner, &Selection, Arc<AtomicBool>) -> Result<Remote, remote::Error>;
        Remote::backend => fn(&Remote) -> Arc<dyn Backend>;
        Remote::warnings => fn(&Remote) -> Vec<String>;
        Remote::finish => fn(Remote) -> Aftermath;
        Service::Coordinator => fn(Target) -> Service;
        |target, batch_seconds| Service::Engine { target, batch_seconds }
            => fn(Target, f64) -> Service;
    }
    fields!(Options {
        service: Option<Service>, cache: Option<Target>, read_only: bool, instance: String,
        platform: BTreeMap<String, String>, patience: Duration
    });
    fields!(Aftermath { fault: Option<String>, warnings: Vec<String> });
    variants!(Service: Service::Coordinator(_), Service::Engine { .. });
    variants!(remote::Error: remote::Error::Unreachable(_), remote::Error::Refused(_),
        remote::Error::Runtime(_));
    implement!(remote::Error: Error + From<io::Error>);
}

mod store {
    use floodlit_store::{
        BlobWriter, Blobs, Content, Depth, Files, History, InputDigests, Inputs, Key, KeyParts,
        Keys, KnownHash, NewTrace, Node, Pass, Past, Records, Resolved, Results, Roots, Sighting,
        Stamp, StoreError, Trace, Variables, kind_of, resolve,
    };

    use super::*;

    typed! {
        Blobs::open => fn(&Path, u64) -> io::Result<Blobs>;
        Blobs::bytes => fn(&Blobs) -> u64;
        Blobs::limit_bytes => fn(&Blobs) -> u64;
        Blobs::contains => fn(&Blobs, &Digest) -> bool;
        Blobs::insert => fn(&Blobs, &Digest, &[u8]) -> io::Result<()>;
        Blobs::writer => fn(&Blobs, &Digest) -> io::Result<BlobWriter>;
        Blobs::stage => fn(&Blobs, &Digest) -> io::Result<TempPath>;
        Blobs::adopt => fn(&Blobs, &Digest, TempPath) -> io::Result<()>;
        Blobs::reader => fn(&Blobs, &Digest) -> io::Result<Option<Box<dyn Read + Send>>>;
        Blobs::read => fn(&Blobs, &Digest) -> io::Result<Option<Vec<u8>>>;
        Blobs::copy_to => fn(&Blobs, &Digest, &mut File) -> io::Result<bool>;
        BlobWriter::commit => fn(BlobWriter) -> io::Result<()>;
        Records::open => fn(&Path, u64) -> io::Result<Records>;
        Records::get => fn(&Records, &[u8]) -> io::Result<Option<Vec<u8>>>;
        Records::put => fn(&Records, &[u8], &[u8]) -> io::Result<()>;
        Content::of => fn(&InputSet) -> Content;
        Content::of => fn(&Variables) -> Content;
        Content::bytes => fn(&Content) -> &[u8];

        Files::remembered => fn(Vec<KnownHash>) -> Files;
        Files::learned => fn(&Files) -> Vec<KnownHash>;
        Files::epoch => fn(&Files) -> u64;
        Files::begin_epoch => fn(&Files);
        Files::describe => fn(&Files, &str, Depth) -> io::Result<Input>;
        Files::describe_found
            => fn(&Files, &str, &io::Result<Metadata>, Depth) -> io::Result<Input>;
        Files::holds => fn(&Files, &Input) -> bool;
        Files::collect
            => fn(&Files, &Path, Depth, &mut BTreeMap<String, Input>) -> io::Result<PathBuf>;
        Depth::of => fn(&Input) -> Depth;
        kind_of => fn(&io::Result<Metadata>) -> Kind;
        Node::at => fn(&Path) -> Node;
        Node::Link => fn(PathBuf) -> Node;
        Resolved::whole_path => fn(&Resolved) -> PathBuf;
        resolve => fn(&Path, bool, Box<dyn FnMut(&Path) -> Node>) -> Resolved;
        Stamp::of => fn(&Metadata) -> Stamp;
        Stamp::is_racy => fn(&Stamp, SystemTime) -> bool;

        Trace::tag => fn(&Key, InputDigests) -> u32;
        History::open => fn(&Path) -> Result<History, StoreError>;
        History::pasts => fn(&History, std::vec::IntoIter<String>) -> Vec<Past>;
        History::record => fn(&History, String, Sighting);
        History::record_trace => fn(&History, String, NewTrace);
        History::trace => fn(&History, &str) -> Option<Trace>;
        History::input_set => fn(&History, &Sha256) -> Option<InputSet>;
        History::variables => fn(&History, &Trace) -> Option<Variables>;
        History::find_readers
            => fn(&History, Box<dyn FnMut(&Input) -> bool>, Box<dyn FnMut(&str, &[String])>);
        History::known_hashes => fn(&History) -> Vec<KnownHash>;
        History::remember_hashes => fn(&History, Vec<KnownHash>);
        History::flush => fn(&History);
        History::count => fn(&History) -> u64;
        History::bytes => fn(&History) -> u64;
        History::has_grown => fn(&History) -> bool;
        History::collect_garbage => fn(&History);
        History::verify => fn(&History) -> u64;
        History::close => fn(History) -> Result<(), StoreError>;

        Keys::for_this_machine => fn() -> Keys;
        Keys::for_platform => fn(&Keys, &str) -> Keys;
        Keys::key => fn(&Keys, &Job, &Roots, bool) -> Key;
        Variables::of => fn(&Job) -> Variables;
        Variables::differences => for<'a> fn(&'a Variables, &'a Variables) -> BTreeSet<&'a str>;
        Roots::new => fn(&[PathBuf]) -> Roots;
        Roots::is_empty => fn(&Roots) -> bool;
        Roots::hide => for<'a> fn(&Roots, &'a str) -> Cow<'a, str>;
        Roots::show => fn(&Roots, String) -> String;
        Roots::hide_inputs => fn(&Roots, &InputSet) -> InputSet;
        Roots::show_inputs => fn(&Roots, InputSet) -> InputSet;

        Inputs::of => fn(&InputSet, &InputSet) -> Inputs;
        Inputs::digests => fn(&Inputs) -> InputDigests;
        Pass::elapsed_seconds => fn(&Pass) -> f64;
        Pass::shortcuts => fn(&Pass) -> Shortcuts;
        Pass::output => fn(&Pass) -> String;
        Results::open => fn(&Path) -> Result<Results, StoreError>;
        Results::passes => fn(&Results, &Sha256) -> Vec<Pass>;
        Results::input_set => fn(&Results, &Sha256) -> Option<InputSet>;
        Results::add => fn(&Results, Sha256, &Inputs, f64, Shortcuts, String);
        Results::mark_used => fn(&Results, &Pass);
        Results::forget => fn(&Results, Sha256);
        Results::flush => fn(&Results);
        Results::count => fn(&Results) -> u64;
        Results::bytes => fn(&Results) -> u64;
        Results::collect_garbage => fn(&Results, u64) -> u64;
        Results::verify => fn(&Results) -> u64;
        Results::close => fn(Results) -> Result<(), StoreError>;
    }
    fields!(Content { digest: Sha256, .. });
    fields!(KnownHash {
        path: String,
        stamp: Stamp,
        sha256: Sha256
    });
    fields!(Resolved { path: PathBuf, rest: PathBuf, crossed: Vec<PathBuf> });
    fields!(Stamp {
        device: u64,
        inode: u64,
        size: u64,
        modified_ns: i64,
        changed_ns: i64
    });
    fields!(Past {
        seconds: f32,
        failed: bool,
        splittable: bool,
        plain: bool,
        flaky: bool,
        trace_tag: u32
    });
    fields!(Sighting {
        seconds: f64, failed: bool, splittable: Option<bool>, shortcuts_blamed: bool, flaky: bool,
        trace_tag: Option<u32>
    });
    fields!(Trace {
        key: KeyParts,
        inputs: InputDigests,
        variables: Sha256,
        uncacheable: String,
        incomplete: bool
    });
    fields!(NewTrace {
        key: &Key,
        inputs: &Inputs,
        variables: &Content,
        uncacheable: String,
        incomplete: bool,
        passed: bool
    });
    fields!(Key {
        digest: Sha256,
        parts: KeyParts
    });
    fields!(KeyParts {
        commands: u64,
        environment: u64,
        settings: u64,
        machine: u64,
        version: u64
    });
    fields!(InputDigests {
        own: Sha256,
        shared: Sha256
    });
    fields!(Inputs {
        own: Content,
        shared: Content
    });
    fields!(Pass {
        inputs: InputDigests,
        ..
    });
    variants!(Depth: Depth::Look, Depth::Read);
    variants!(Node: Node::Folder, Node::Link(_), Node::End);
    variants!(StoreError: StoreError::Unusable { path: _, cause: _ },
        StoreError::Damaged { path: _ }, StoreError::Newer { path: _, found: _ });
    implement!(Content, Inputs, Keys, KnownHash, Node, Pass, Roots, Trace: Clone + Debug);
    implement!(Depth, InputDigests, Key, KeyParts, Past, Sighting, Stamp: Copy + Debug);
    implement!(Files, InputDigests, Past, Resolved, Roots, Sighting, Stamp, Trace: Default);
    implement!(InputDigests, KeyParts, KnownHash, Past, Trace, Variables: PartialEq);
    implement!(Blobs, Files, History, Records, Results: Send + Sync);
    implement!(KeyParts, Variables: Message + Default + Clone);
    implement!(Blobs: Clone);
    implement!(BlobWriter: Write + Send);
    implement!(Depth: Ord);
    implement!(Stamp: Eq + Hash);
    implement!(StoreError: Error);
}

mod worker {
    use floodlit_store::Files;
    use floodlit_worker::batch::{self, Batch, Step};
    use floodlit_worker::fleet::{self, Options, Worker};
    use floodlit_worker::sandbox::{self, LayoutError, Moment, Root};
    use floodlit_worker::{Cancel, Executor, declared_inputs, named_paths};
    use tokio::sync::watch;

    use super::*;

    type Fill = Box<dyn FnMut(&Digest, &mut File) -> io::Result<bool>>;
    type Later<T> = Box<dyn Future<Output = Result<T, fleet::Error>>>;

    typed! {
        declared_inputs => fn(&Job, &Files) -> Observation;
        |job| named_paths(job).collect() => fn(&Job) -> Vec<PathBuf>;
        Executor::new => fn(usize) -> io::Result<Executor>;
        Executor::with_files => fn(usize, Arc<Files>) -> io::Result<Executor>;
        Executor::slots_that_fit => fn(usize) -> usize;
        Executor::can_observe => fn(&Executor) -> Result<(), String>;
        Executor::run => fn(&Executor, &Job, &Attempt, &Cancel) -> Outcome;
        Cancel::cancel => fn(&Cancel);
        Cancel::is_cancelled => fn(&Cancel) -> bool;

        [batch::BATCH_FILE, batch::BLOBS_FOLDER, batch::RESULTS_FILE] => [&str; 3];
        batch::run => fn() -> Result<(), (Step, io::Error)>;
        batch::host => fn(&Path) -> io::Error;
        |options| Box::new(Worker::new(options)) => fn(Options) -> Later<Worker>;
        |worker, drain| Box::new(worker.serve(drain))
            => fn(Worker, watch::Receiver<bool>) -> Later<()>;

        sandbox::host => fn(&Path, NonZeroUsize) -> io::Error;
        sandbox::enter => fn(&Path, Identity) -> io::Result<()>;
        sandbox::identity => fn() -> Identity;
        sandbox::loader_of => fn(&File) -> Option<PathBuf>;
        Root::create => fn(&Path) -> io::Result<Root>;
        Root::path => fn(&Root) -> &Path;
        Root::lay_out => fn(&Root, &InputSet, Fill) -> Result<Vec<Digest>, LayoutError>;
        Root::check_room => fn(&Root) -> io::Result<()>;
        Root::now => fn(&Root) -> Moment;
        Root::disturbed => fn(&Root, &Observation, Moment) -> bool;
        Root::outdates => fn(&Root, &Observation, Moment) -> bool;
    }
    fields!(Batch {
        command: Vec<String>, identity: Option<Identity>, inputs: Option<InputSet>,
        tasks: Vec<Task>, seconds: f64
    });
    fields!(Options {
        coordinator: Target, name: String, platform: BTreeMap<String, String>, slots: NonZeroUsize,
        work_dir: PathBuf, blobs_limit_bytes: u64, host_command: (PathBuf, Vec<OsString>)
    });
    variants!(Step: Step::Entering, Step::EnteringAsRoot, Step::LayingOut, Step::Testing);
    variants!(fleet::Error: fleet::Error::WorkDir(_, _), fleet::Error::Sandbox(_),
        fleet::Error::Refused { coordinator: _, cause: _ });
    variants!(LayoutError: LayoutError::Refused(_), LayoutError::Fault(_));
    implement!(Cancel: Clone + Debug + Default);
    implement!(Cancel, Executor, Root: Send + Sync);
    implement!(Batch: Clone + Default + Message);
    implement!(Step: Copy + Debug);
    implement!(Moment: Copy + Debug + Default + Ord);
    implement!(fleet::Error, LayoutError: Error);
}
