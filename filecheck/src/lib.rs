//! LLVM's FileCheck as a library: bytes in, verdict and diagnostics out.
//!
//! There are two ways in. [`main`] is the whole program, with LLVM's messages. [`StandIn`] replaces
//! a FileCheck process during a test run, and only ever says yes or "ask the real one";
//! [`known_llvm_major`] and [`PROBES`] decide which binaries it may replace.
//!
//! Both work in the same steps:
//!
//! 1. `flags` reads the command line into `Options`.
//! 2. A `Script` is parsed from the check file. `directive` finds its lines, and `pattern` makes
//!    each into fixed text or a regex with holes, helped by `numeric` and `variables`.
//! 3. The `Checker` applies the rules of order and position. It has the `Matcher` find each pattern
//!    in the `Input`, through `regex` where it must.
//! 4. The checker tells an `Observer` of every search. The program's, in `report`, writes the
//!    messages and the annotated input. The stand-in's does nothing.
//!
//! A place in a check file is passed around as a slice of its text.

mod checker;
mod cli;
mod defines;
mod diagnostic;
mod directive;
mod flags;
mod input;
mod matcher;
mod numeric;
mod options;
mod pattern;
mod probes;
mod regex;
mod report;
mod script;
mod stand_in;
mod text;
mod variables;
mod words;

pub use cli::{Outcome, main, run_in_memory};
pub use probes::{PROBES, Probe};
pub use stand_in::{StandIn, known_llvm_major};
