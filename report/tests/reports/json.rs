use floodlit_report::{Code, Metric, write_json, write_resultdb, write_time_trace};
use serde_json::{Value, json};

use crate::support::{HOSTILE, record, written};

fn parsed(text: String) -> Value {
    serde_json::from_str(&text).unwrap()
}

#[test]
fn results_keep_lits_lines_and_gain_one_object() {
    let mut test = record("a", Code::PASS, "é😀");
    (test.worker, test.shortcuts) = ("local".into(), ["warm"].into());
    let (text, value) = (String::new(), json!(0.00001));
    let metrics = &mut test.details_mut().metrics;
    metrics.insert("tiny".into(), Metric { text, value });
    let expected = r#"{
  "__version__": [
    23,
    1,
    0
  ],
  "elapsed": 1.5,
  "tests": [
    { "floodlit": {"cached":false,"shortcuts":["warm"],"worker":"local"},
      "code": "PASS",
      "elapsed": 0.25,
      "metrics": {
        "tiny": 1e-05
      },
      "name": "demo :: a",
      "output": "\u00e9\ud83d\ude00"
    }
  ]
}
"#;
    let tests = [test, record("b", Code::EXCLUDED, "")];
    assert_eq!(written(&tests, write_json), expected);
}

#[test]
fn any_output_comes_back_unchanged() {
    let report = parsed(written(&[record("a", Code::FAIL, HOSTILE)], write_json));
    assert_eq!(report["tests"][0]["output"], HOSTILE);
    assert_eq!(parsed(written(&[], write_json))["tests"], json!([]));
}

#[test]
fn resultdb_has_status_time_and_log() {
    let mut test = record("a", Code::XFAIL, "hi");
    test.start = Some(86_400.5);
    let entry = &parsed(written(&[test], write_resultdb))["tests"][0];
    assert_eq!(entry["status"], "FAIL");
    assert_eq!(entry["expected"], true);
    assert_eq!(entry["start_time"], "1970-01-02T00:00:00.500000Z");
    assert_eq!(entry["duration"], "0.250000000s");
    let artifact = &entry["artifacts"]["artifact-content-in-request"];
    assert_eq!(artifact["contents"], "aGk=");
}

#[test]
fn the_trace_has_a_process_per_slot() {
    let mut tests = [Code::PASS, Code::FAIL, Code::EXCLUDED].map(|code| record("a", code, ""));
    (tests[0].start, tests[1].start, tests[1].slot) = (Some(10.0), Some(10.5), 1);
    let event = |pid, ts| json!({"pid": pid, "tid": 1, "ph": "X", "ts": ts, "dur": 250_000, "name": "demo :: a"});
    assert_eq!(
        parsed(written(&tests, write_time_trace)),
        json!({"traceEvents": [event(1, 0), event(2, 500_000)]})
    );
}
