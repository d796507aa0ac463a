//! What a lit suite means: turns it into jobs.
