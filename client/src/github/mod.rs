//! Keeping one comment on a pull request up to date.
