//! `[cache]`: how results are kept.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cache {
    #[serde(rename = "max_size", deserialize_with = "size")]
    pub max_bytes: Option<u64>,
    /// Let a pass in one checkout stand for the same test in another.
    pub share_across_paths: bool,
    /// Work a test's inputs out from its commands.
    pub declared_inputs: bool,
    /// The names of variables that tests are given, and that are no part of a key.
    pub ignore_environment: Vec<String>,
}

fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let text = match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text,
        toml::Value::Integer(bytes) => bytes.to_string(),
        other => other.type_str().to_owned(),
    };
    parse_size(&text).map(Some).map_err(D::Error::custom)
}

/// The bytes in a size such as `2GiB` or `2G`, `1.5 GB` or `4096`.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let invalid = || format!("`{text}` is not a size; write one such as \"500MB\" or \"2GiB\"");
    let number = text.trim().trim_end_matches(char::is_alphabetic);
    let unit: f64 = match text.trim()[number.len()..].to_ascii_lowercase().as_str() {
        "" | "b" => 1.0,
        "kb" => 1e3,
        "mb" => 1e6,
        "gb" => 1e9,
        "tb" => 1e12,
        "k" | "kib" => 1024.0,
        "m" | "mib" => 1024.0 * 1024.0,
        "g" | "gib" => 1024.0 * 1024.0 * 1024.0,
        "t" | "tib" => 1024.0 * 1024.0 * 1024.0 * 1024.0,
        _ => return Err(invalid()),
    };
    let bytes = number.trim().parse::<f64>().map_err(|_| invalid())? * unit;
    if (0.0..u64::MAX as f64).contains(&bytes) {
        Ok(bytes as u64)
    } else {
        Err(invalid())
    }
}
