//! Each report, read back as its consumer would read it.

mod attempts;
mod browser;
mod change;
mod console;
mod diagnosis;
mod differences;
mod json;
mod junit;
mod markdown;
mod support;
