//! Processes on platforms other than Linux.
