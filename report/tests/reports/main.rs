//! Each report, read back as its consumer would read it.

mod attempts;
#[cfg(unix)]
mod browser;
mod change;
#[cfg(unix)]
#[allow(dead_code)]
#[path = "../../../tests/support/browser.rs"]
mod chromium;
mod console;
mod diagnosis;
mod differences;
mod json;
mod junit;
mod markdown;
#[cfg(unix)]
mod navigation;
mod review;
mod support;
