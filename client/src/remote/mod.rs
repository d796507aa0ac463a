//! Running tests elsewhere, and sharing their passes.
