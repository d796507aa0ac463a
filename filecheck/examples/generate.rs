//! Compares us with a real FileCheck on generated regexes and check files, some of them damaged.
//!
//!     generate FILECHECK COUNT SEED

mod support;

use std::error::Error;
use std::path::Path;

use support::case::{RealFileCheck, compare_all};
use support::generator::Generator;
use support::random::Random;

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [filecheck, count, seed] = &args[..] else {
        return Err("usage: generate FILECHECK COUNT SEED".into());
    };
    let real = RealFileCheck::new(Path::new(filecheck))?;
    let mut generator = Generator(Random(seed.parse()?));
    let cases = std::iter::repeat_with(|| generator.case()).take(count.parse()?);
    Ok(compare_all(cases, &real)?)
}
