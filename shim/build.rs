use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=c");
    let library = PathBuf::from(env::var("OUT_DIR")?).join("shim.so");
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" || env::var("CARGO_CFG_TARGET_ENV")? != "gnu" {
        return Ok(fs::write(library, [])?);
    }
    let status = cc::Build::new()
        .opt_level(2)
        .debug(false)
        .try_get_compiler()?
        .to_command()
        .args([
            "-shared",
            "-std=gnu11",
            "-D_GNU_SOURCE",
            "-fvisibility=hidden",
            // A trial is set up before the constructors of the tool and its libraries run.
            "-Wl,-z,initfirst",
        ])
        .args([
            "c/serve.c",
            "c/inspect.c",
            "c/pages.c",
            "c/trial.c",
            "-ldl",
            "-o",
        ])
        .arg(library)
        .status()?;
    if !status.success() {
        return Err(format!("the C compiler failed on the shim: {status}").into());
    }
    Ok(())
}
