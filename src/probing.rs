//! Gives the probes of an unknown lit the shell that runs the tests.

use std::io;
use std::path::PathBuf;

use floodlit_client::Session;
use floodlit_lit_compat::{JobRunner, Prober};
use floodlit_proto::Attempt;
use floodlit_worker::{Cancel, Executor};

pub fn prober(cache_folder: Option<PathBuf>) -> Prober {
    Prober::new(Session::BUILD, cache_folder, start_runner)
}

fn start_runner() -> io::Result<JobRunner> {
    let (executor, plain) = (Executor::new(1)?, Attempt::default());
    Ok(Box::new(move |job| {
        executor.run(job, &plain, &Cancel::default())
    }))
}
