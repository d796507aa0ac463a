//! Owns one run, on the machine that has the files.
