//! Prints each test's plan as a line of JSON, and on standard error what planning cost.
//!
//!     cargo run -p floodlit-lit-compat --example plans -- LIT [NAME=VALUE]... PATH...

use std::io::{BufWriter, Write};
use std::time::{Duration, Instant};

use floodlit_lit_compat::{LoadOptions, Plan, find_tests};
use serde_json::json;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let lit = arguments.next().map(Into::into);
    let (params, inputs): (Vec<_>, Vec<_>) = arguments.partition(|word| word.contains('='));
    let inputs = inputs.into_iter().map(Into::into).collect();
    let options = LoadOptions {
        lit,
        params,
        inputs,
        ..LoadOptions::default()
    };
    let start = Instant::now();
    let discovery = find_tests(&options)?;
    eprintln!(
        "{} tests found in {:.1?}",
        discovery.tests.len(),
        start.elapsed()
    );
    discovery
        .notices
        .iter()
        .for_each(|notice| eprintln!("{notice}"));
    let mut out = BufWriter::new(std::io::stdout().lock());
    let mut costs = Vec::new();
    for test in &discovery.tests {
        let start = Instant::now();
        let plan = test.plan();
        costs.push(start.elapsed());
        let plan = match plan {
            Plan::Python => json!("python"),
            Plan::Decided(decided) => json!({ "code": decided.code, "output": decided.output }),
            Plan::Run {
                job,
                expect_failure,
            } => json!({
                "lines": job.lines.iter()
                    .map(|line| format!("%dbg({}){}", line.label, line.command))
                    .collect::<Vec<_>>(),
                "env": job.env,
                "directory": job.directory,
                "scratch_base": job.scratch_base,
                "external": !job.interpreter.is_empty(),
                "retries": job.retries,
                "expect_failure": expect_failure,
            }),
        };
        writeln!(out, "{}", json!([test.full_name(), plan]))?;
    }
    costs.sort();
    if let Some(median) = costs.get(costs.len() / 2) {
        let total: Duration = costs.iter().sum();
        eprintln!("planned in {total:.1?}, a median of {median:.1?} each");
    }
    Ok(out.flush()?)
}
