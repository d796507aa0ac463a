//! Hands a job to another program: its script to bash or cmd.exe, or nothing but its arguments.

use std::fs;
use std::io;
use std::sync::Arc;

use floodlit_lit_compat::syntax::{bash_script, batch_file, which};
use floodlit_proto::{Shell, text};

use super::Transcript;
use crate::context::Context;
use crate::pipeline::{Pipeline, Stream};
use crate::process::{Launch, empty_input};

pub fn run(context: &Context) -> io::Result<Transcript> {
    let job = &context.job;
    let with_script = |ending: &str, script: String, before: &[String]| {
        let path = format!("{}{ending}", job.scratch_base);
        fs::write(text::to_path(&path), text::to_bytes(&script))?;
        io::Result::Ok(([before, &[path]].concat(), Stream::Stderr))
    };
    let (args, errors) = match job.shell() {
        Shell::None => (job.argv.clone(), Stream::Stdout),
        Shell::Cmd => with_script(".script.bat", batch_file(job), &["cmd".into(), "/c".into()])?,
        _ => with_script(".script", bash_script(job), &job.interpreter)?,
    };
    let name = args
        .first()
        .ok_or_else(|| io::Error::other("the job names no program"))?;
    let path = context.env.get("PATH").map_or("", String::as_str);
    let launch = Launch {
        program: which(name, path).unwrap_or_else(|| name.clone()),
        args,
        env: Arc::clone(&context.env),
        directory: job.directory.clone(),
        ..Launch::default()
    };
    let finished = Pipeline::new(context).run_alone(&launch, empty_input()?, errors)?;
    Ok(Transcript {
        status: finished.status,
        stdout: finished.stdout,
        stderr: finished.stderr,
        hung_command: None,
    })
}
