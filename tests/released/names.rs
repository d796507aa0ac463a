//! Every item that release 0.1.0 exported, under its path. This file passes by compiling.
#![allow(unused_imports)]

mod client {
    use floodlit_client::changed::{
        Base, ChangeError, ChangedSummary, GitError, Repository, Since, describe_change,
    };
    use floodlit_client::github::{Comment, GitHub, GitHubError, Posted};
    use floodlit_client::remote::{Aftermath, Error, Options, Remote, Service};
    use floodlit_client::{
        Answer, Backend, Checker, DEFAULT_MAX_BYTES, Ending, Explanation, Finished, Grep, Memory,
        Offer, Remembering, Reply, Runner, Selection, Settings, SuiteRules, Tally,
        default_cache_folder, history_id,
    };
}

mod config {
    use floodlit_config::{
        Cache, Changed, Config, Error, FILE_NAME, Fleet, Globs, Marks, Preset, Rule, Shell, Suite,
        Summary, Targets, TestGlob, find, levels_up, load, parse_size,
    };
}

mod coordinator {
    use floodlit_coordinator::embedded::{Lease as _, Queue};
    use floodlit_coordinator::scheduler::{
        Command, Lease, Order, Platform, Reason, RunId, RunSpec, RunView, Scheduler, Standing,
        TaskSpec, WorkerId, WorkerSpec, WorkerView,
    };
    use floodlit_coordinator::server::{Error, Options, Server, Tls};
}

mod filecheck {
    use floodlit_filecheck::{
        Outcome, PROBES, Probe, StandIn, known_llvm_major, main, run_in_memory,
    };
}

mod lit_compat {
    use floodlit_lit_compat::gtest::{Case, Shard, finish, finish_python};
    use floodlit_lit_compat::pyregex::{Error, Regex};
    use floodlit_lit_compat::python_text::{
        absolute_path, is_space, lstrip, real_path, repr, rstrip, shlex_quote, split_lines, strip,
    };
    use floodlit_lit_compat::syntax::{
        Command, Connector, List, Pipeline, Quoting, Redirect, Word, parse_internal,
        parse_simple_bash,
    };
    use floodlit_lit_compat::times::Times;
    use floodlit_lit_compat::{
        Decided, DiagnosticLevel, Discovery, LoadError, LoadOptions, Order, Plan, Pool, PoolError,
        PythonMetric, PythonResult, ResultCode, Suite, Test, discover,
    };
}

mod proto {
    use floodlit_proto::grpc::fleet::fleet_client::FleetClient;
    use floodlit_proto::grpc::fleet::fleet_server::{Fleet, FleetServer, SERVICE_NAME};
    use floodlit_proto::grpc::fleet::{
        Assignment, Decline, Disposition, FleetStatus, FromClient, FromWorker, Identity, Join,
        Joined, OpenRun, Packet, RunOpened, RunStatus, Signal, Standing, StatusRequest, Task,
        TaskResult, ToClient, ToWorker, Version, WorkerStatus, from_client, from_worker, to_client,
        to_worker,
    };
    use floodlit_proto::grpc::{
        Backoff, CHUNK_BYTES, Cache, Code, ConnectError, Connection, Credentials, Execution,
        MAX_MESSAGE_BYTES, RunResults, RunSender, SharedSet, SharedSets, Source, Status, Target,
        Token, Unanswered, Unpacked, ZSTD, ZSTD_LEVEL, describe, google, is_transient, open_run,
        pack, pack_blob, reapi, semver, tonic,
    };
    use floodlit_proto::text::{display, from_bytes, from_os, to_bytes, to_os, to_path};
    use floodlit_proto::{
        Attempt, Dialect, Digest, Input, InputSet, Job, Kind, Message, Observation, Outcome,
        ScriptLine, Sha256, SharedPass, Shell, Shortcuts, TEMPORARY_FOLDER_VARIABLES, Verdict,
        lock, sha256, sha256_of_reader,
    };
}

mod report {
    use floodlit_report::console::{Display, Level, Options, write_histogram, write_summary};
    use floodlit_report::{
        COMMENT_SIZE_LIMIT, ChangeSummary, ChangedFile, Checkout, Code, Counts, Details, Diagnosis,
        FileStatus, JunitError, JunitProblem, JunitResults, Metric, MicroResult, Mismatch,
        PageOptions, Run, RunLine, STEP_SUMMARY_SIZE_LIMIT, Suite, TestRecord, Verdict, counted,
        write_annotations, write_change_summary, write_html, write_json, write_junit,
        write_markdown, write_resultdb, write_time_trace,
    };
}

#[cfg(target_os = "linux")]
mod shim {
    use floodlit_shim::{
        CONTROL_VARIABLE, DECOY, Greeting, LARGEST_MESSAGE, LIBRARY, OWN_CALL, Remapping, Reply,
        Request,
    };
}

mod store {
    use floodlit_store::{
        BlobWriter, Blobs, Content, Depth, Files, History, InputDigests, Inputs, Key, KeyParts,
        Keys, KnownHash, NewTrace, Node, Pass, Past, Records, Resolved, Results, Roots, Sighting,
        Stamp, StoreError, Trace, Variables, kind_of, resolve,
    };
}

mod worker {
    use floodlit_worker::batch::{
        BATCH_FILE, BLOBS_FOLDER, Batch, RESULTS_FILE, Step, host as _, run,
    };
    use floodlit_worker::fleet::{Error, Options, Worker};
    use floodlit_worker::sandbox::{LayoutError, Moment, Root, enter, host, identity, loader_of};
    use floodlit_worker::{Cancel, Executor, declared_inputs, named_paths};
}
