//! What is remembered: blobs, cached results and history.
