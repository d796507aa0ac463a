//! Prints the functions that differ between two builds of a program or library.
//!
//!     cargo run --release -p floodlit-functions --example compare OLD NEW

use std::error::Error;
use std::fs::File;
use std::time::Instant;

use floodlit_functions::{Changes, Table};

fn main() -> Result<(), Box<dyn Error>> {
    let paths: Vec<_> = std::env::args_os().skip(1).collect();
    let [old_path, new_path] = &paths[..] else {
        return Err("usage: compare OLD NEW".into());
    };
    let (old_file, began) = (File::open(old_path)?, Instant::now());
    let old = Table::of(&old_file)?;
    let seconds = began.elapsed().as_secs_f64();
    let changes = Changes::between(&old, &Table::of(&File::open(new_path)?)?);
    let names = old.names(&changes.changed, &old_file);
    for name in names.iter().filter_map(|(_, name)| name.as_ref()) {
        println!("{}\t{}", name.symbol, name.readable);
    }
    if let Some(what) = changes.whole {
        eprintln!("The file counts as a whole, since {what} changed.");
    }
    eprintln!(
        "{} of {} functions differ. The first table took {seconds:.2} s, and has {} bytes.",
        names.len(),
        old.function_count(),
        old.to_bytes().len(),
    );
    Ok(())
}
