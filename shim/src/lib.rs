//! The library that is preloaded for warm start.
