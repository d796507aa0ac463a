//! Selecting the tests that a change can have affected.
