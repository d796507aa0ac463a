//! The result of a test that lit's own code ran.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub struct ResultCode {
    pub name: String,
    pub label: String,
    pub is_failure: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct PythonMetric {
    pub name: String,
    /// For the console.
    pub text: String,
    pub value: serde_json::Value,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct PythonResult {
    /// With expected failures taken into account.
    pub code: ResultCode,
    pub output: String,
    pub elapsed: f64,
    /// Seconds since the Unix epoch.
    pub start: f64,
    pub attempts: u32,
    pub max_attempts: u32,
    pub updater_outputs: Vec<Option<String>>,
    pub missing_features: Vec<String>,
    pub metrics: Vec<PythonMetric>,
    pub micro_results: Vec<(String, PythonResult)>,
}
