//! Builds this crate a second time, as the DLL. Cargo has no stable way to depend on a DLL.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    let (out, target) = (PathBuf::from(env::var("OUT_DIR")?), env::var("TARGET")?);
    let library = out.join("observer.dll");
    // A lint may have no linker for the target.
    let is_needless = ["CARGO_FEATURE_HOOKS", "CLIPPY_ARGS"].map(env::var_os) != [None, None];
    if is_needless || !target.starts_with("x86_64-pc-windows-") {
        return Ok(fs::write(library, [])?);
    }
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["rustc", "--lib", "--crate-type=cdylib", "--features=hooks"]);
    cargo.args(["--profile=observer", "--target", &target, "--target-dir"]);
    cargo.arg(&out);
    // The DLL enters programs that have no C or C++ runtime on their search path.
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS")?;
    let flags = flags.split_terminator('\x1f');
    let flags = Vec::from_iter(flags.chain(["-Ctarget-feature=+crt-static"]));
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    if target.ends_with("gnu") {
        cargo.env("CXXSTDLIB", "static:-bundle=stdc++");
    }
    let status = cargo.status()?;
    if !status.success() {
        return Err(format!("the observer's DLL could not be built: {status}").into());
    }
    let built = out.join(target).join("observer/floodlit_observer.dll");
    Ok(fs::copy(built, library).map(drop)?)
}
