//! Times each report on a made-up run of LLVM's size, and leaves the reports in a folder.
//!
//!     cargo run --release -p floodlit-report --example large_run -- FOLDER [FAILURES]

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use floodlit_report::{
    COMMENT_SIZE_LIMIT, Code, JunitResults, PageOptions, Run, Suite, TestRecord, write_html,
    write_json, write_junit, write_markdown,
};

const PASSES: usize = 133_606;
const SKIPS: usize = 3_100;
const SHARDS: usize = 4;
const SLOTS: usize = 8;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let folder = PathBuf::from(arguments.next().ok_or("give a folder for the reports")?);
    let failures = arguments.next().map_or(Ok(6), |count| count.parse())?;
    fs::create_dir_all(&folder)?;

    let (records, elapsed) = made_up_run(failures);
    let tests: Vec<&TestRecord> = records.iter().collect();
    let run = Run {
        tests: &tests,
        elapsed,
        lit_version: [23, 1, 0],
    };
    let options = PageOptions {
        title: Some("Linux x64 Test Results".into()),
        size_limit: Some(COMMENT_SIZE_LIMIT),
        ..PageOptions::default()
    };
    let timed = |name: &str, write: &dyn Fn(&mut dyn Write) -> io::Result<()>| {
        let (started, path) = (Instant::now(), folder.join(name));
        let mut out = BufWriter::new(File::create(&path)?);
        write(&mut out)?;
        out.flush()?;
        let (seconds, bytes) = (started.elapsed().as_secs_f64(), path.metadata()?.len());
        println!("{name:22} {seconds:5.2} s {bytes:>10} bytes");
        io::Result::Ok(path)
    };

    let mut shards = Vec::new();
    for (index, tests) in tests.chunks(tests.len().div_ceil(SHARDS)).enumerate() {
        let name = format!("shard-{index}.xml");
        shards.push(timed(&name, &|out| write_junit(out, Run { tests, ..run }))?);
    }
    timed("merged-from-shards.md", &|out| {
        let merged = JunitResults::read_files(&shards).map_err(io::Error::other)?;
        merged.with_run(|run| write_markdown(out, run, &options))
    })?;
    timed("results.json", &|out| write_json(out, run))?;
    timed("report.html", &|out| write_html(out, run, &options))?;
    Ok(())
}

/// The tests, each given to the slot that is free first, and the run's length.
fn made_up_run(failures: usize) -> (Vec<TestRecord>, f64) {
    let suite = Arc::new(Suite {
        name: "demo".into(),
        id: 0,
        source_root: "test".into(),
    });
    let total = PASSES + SKIPS + failures;
    let mut free_at = [0.0_f64; SLOTS];
    let tests = (0..total).map(|index| {
        // A stride that shares no factor with the total spreads each kind of result over the run.
        let kind = index * 1_000_003 % total;
        let path = format!("codegen/group-{}/case-{index}.ll", index % 97);
        let mut test = TestRecord::new(suite.clone(), path, Code::PASS);
        if kind < failures {
            (test.code, test.output) = (Code::FAIL, failure_log(&test.path, kind).into());
        } else if kind < failures + SKIPS {
            test.code = Code::UNSUPPORTED;
        }
        let seconds = match index {
            _ if index == total - 2000 => 75.0,
            _ if index % 1999 == 0 => 5.0 + (index % 23) as f64,
            _ => 0.005 + (index % 7) as f64 / 200.0,
        };
        let slots = (0..SLOTS).min_by(|&a, &b| free_at[a].total_cmp(&free_at[b]));
        let slot = slots.unwrap_or(0);
        (test.start, test.elapsed) = (Some(free_at[slot]), Some(seconds));
        (test.worker, test.slot) = (format!("worker-{}", slot / 4).into(), slot as u32 % 4);
        free_at[slot] += seconds;
        test
    });
    (tests.collect(), free_at.into_iter().fold(0.0, f64::max))
}

fn failure_log(path: &str, register: usize) -> String {
    let dump: String = (3..60).map(|n| format!("# | {n:6}: nop\n")).collect();
    format!(
        "Exit Code: 1\n\nCommand Output (stdout):\n--\n# RUN: at line 1\n\
         llc -O2 < test/{path} | FileCheck test/{path}\n# executed command: llc -O2\n\
         # | test/{path}:12:15: error: CHECK-NEXT: expected string not found in input\n\
         # | ; CHECK-NEXT: add x{register}, x8, #16\n# |               ^\n\
         # | <stdin>:1:6: note: scanning from here\n# | main:\n# |      ^\n\
         # | <<<<<<\n# |      1: main:\n# |      2: add x{register}, x9, #16\n{dump}# | >>>>>>\n\
         # error: command failed with exit status: 1\n\n--\n"
    )
}
