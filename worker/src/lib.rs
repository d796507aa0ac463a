//! Runs a job.
