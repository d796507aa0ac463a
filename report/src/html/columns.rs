//! Every test of a run, as the page's script reads them.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use crate::text::one_line;
use crate::{Code, OtherAttempt, TestRecord};

/// One array per field, failures first: far smaller and quicker to parse than an object per test.
/// Also returns each other attempt, as its test, lane, start and time.
pub(super) fn of(tests: &[&TestRecord], others: &[OtherAttempt]) -> (Value, Value) {
    let mut tests = tests.to_vec();
    tests.sort_by_key(|test| (!test.code.is_failure, &test.suite.name, &test.path));
    let names = Vec::from_iter(tests.iter().map(|test| test.full_name()));
    let named = names.iter().map(String::as_str).zip(0..);
    let positions: HashMap<&str, usize> = named.filter(|_| !others.is_empty()).collect();
    let others = others
        .iter()
        .filter_map(|it| Some((*positions.get(&*it.test)?, it)));
    let others = Vec::from_iter(others);

    // A cached result's times belong to an earlier run.
    let start = |test: &TestRecord| test.start.filter(|_| !test.cached);
    let deciding = tests
        .iter()
        .filter_map(|it| Some((start(it)?, (&*it.worker, it.slot))));
    let bars = deciding.chain(
        others
            .iter()
            .map(|(_, it)| (it.start, (&*it.worker, it.slot))),
    );
    let first_start = bars.clone().map(|it| it.0).fold(f64::INFINITY, f64::min);
    let mut lanes: BTreeMap<_, usize> = bars.map(|it| (it.1, 0)).collect();
    for (index, lane) in lanes.values_mut().enumerate() {
        *lane = index;
    }
    let mut codes: Vec<&Code> = Vec::new();
    for test in &tests {
        if !codes.contains(&&test.code) {
            codes.push(&test.code);
        }
    }

    let milliseconds = |seconds: f64| (seconds * 1e3).round() as u64;
    let column = |field: &dyn Fn(&TestRecord) -> Value| -> Value {
        tests.iter().map(|test| field(test)).collect()
    };
    let lane_names = (lanes.keys()).map(|(worker, slot)| json!({"worker": worker, "slot": slot}));
    let code_names = codes.iter().map(|code| {
        json!({"name": code.name, "verdict": format!("{:?}", code.verdict()).to_lowercase()})
    });
    let columns = json!({
        "codes": code_names.collect::<Value>(),
        "lanes": lane_names.collect::<Value>(),
        "name": names.iter().map(|name| one_line(name, 500)).collect::<Value>(),
        "code": column(&|test| json!(codes.iter().position(|&code| *code == test.code))),
        "cached": column(&|test| u8::from(test.cached).into()),
        "time": column(&|test| json!(test.elapsed.map(milliseconds))),
        "start": column(&|test| json!(start(test).map(|start| milliseconds(start - first_start)))),
        "lane": column(&|test| json!(start(test).and(lanes.get(&(&*test.worker, test.slot))))),
    });
    let other = |(test, it): &(usize, &OtherAttempt)| {
        let lane = lanes[&(&*it.worker, it.slot)];
        json!([
            test,
            lane,
            milliseconds(it.start - first_start),
            milliseconds(it.elapsed)
        ])
    };
    (columns, others.iter().map(other).collect())
}
