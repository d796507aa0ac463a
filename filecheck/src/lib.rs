//! LLVM's FileCheck as a library.

/// `floodlit filecheck`: the whole program. Returns the exit code.
pub fn main(_args: Vec<std::ffi::OsString>) -> u8 {
    eprintln!("error: this build has no checker");
    2
}

/// The in-process stand-in for FileCheck, which may only say yes.
pub struct StandIn {
    check_file: Vec<u8>,
}

impl StandIn {
    pub fn new(_args: &[&[u8]], _filecheck_opts: Option<&[u8]>, _llvm_major: u32) -> Option<Self> {
        None
    }

    pub fn check_file(&self) -> &[u8] {
        &self.check_file
    }

    pub fn input_file(&self) -> Option<&[u8]> {
        None
    }

    pub fn passes(&self, _check_text: &[u8], _input: &[u8]) -> bool {
        false
    }
}

pub fn known_llvm_major(_version_output: &[u8]) -> Option<u32> {
    None
}

pub struct Probe {
    pub args: &'static [&'static str],
    pub check: &'static str,
    pub input: &'static str,
    pub passes: bool,
}

pub const PROBES: &[Probe] = &[];
