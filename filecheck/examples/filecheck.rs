//! The checker as a program of its own, to put in a suite's path as `FileCheck`.

fn main() -> std::process::ExitCode {
    floodlit_filecheck::main(std::env::args_os().collect()).into()
}
