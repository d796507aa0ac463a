//! Decides when and where a job runs.
