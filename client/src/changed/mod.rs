//! Selecting the tests that a change can have affected.
//!
//! A [`Repository`] lists what changed since a [`Base`]. A [`Checkout`] puts those files beside the
//! tests. Then [`inputs`] selects the tests that are or use a changed file, and [`rules`] those that
//! `floodlit.toml` maps it to. A file that neither explains selects everything. [`functions`] adds
//! the tests that the rules have left out, and that are known to enter changed code.

mod checkout;
mod describe;
mod error;
mod functions;
mod inputs;
mod layout;
mod possible_readers;
mod rules;
mod summary;
mod tools;

use std::collections::BTreeMap;

use crate::git::ChangeKind;
pub use crate::git::{Base, GitError, Repository};
use crate::{Selection, Store};
use checkout::Checkout;
pub use checkout::Since;
pub use describe::describe_change;
pub use error::ChangeError;
pub use summary::ChangedSummary;
use summary::Reason;
pub use tools::stale_tools_warning;

impl Selection {
    /// Keeps the tests that a change can have affected, and spares those of them that entered no
    /// changed code.
    pub fn retain_changed(
        &mut self,
        since: Since,
        store: &Store,
    ) -> Result<&ChangedSummary, ChangeError> {
        self.spare_unaffected();
        let checkout = Checkout::of(self, since)?;
        // By index in the discovery's tests.
        let mut reasons: Vec<Option<Reason>> = vec![None; self.discovery.tests.len()];
        let (explained, possible_readers) = inputs::select(&checkout, store, &mut reasons);
        let applied = rules::select(&checkout, &explained, &mut reasons)?;
        // Last, since it reads each test that is not selected yet.
        possible_readers.select(&checkout, store, &mut reasons);
        // Without a rule, a changed source has selected every test.
        let covers_changed_code =
            !applied.rules.is_empty() && functions::select(&checkout, store, &mut reasons);
        let only_untracked = (checkout.changes.iter()).all(|it| it.kind == ChangeKind::Untracked);
        let is_for_cause = |reason: &Reason| *reason != Reason::Unwatched;
        let doubt = match only_untracked && !reasons.iter().flatten().any(is_for_cause) {
            true => checkout.repository.doubt(&checkout.base)?,
            false => None,
        };
        let warning = doubt.or_else(|| tools::staleness(&checkout, &applied.sources));
        let mut summary = ChangedSummary {
            files: checkout.changes.len(),
            base: checkout.base,
            selected: BTreeMap::new(),
            left_out: 0,
            rules: applied.rules,
            warning,
        };
        self.chosen.retain(|chosen| {
            let reason = reasons[chosen.index].take();
            let is_selected = reason.is_some();
            match reason {
                Some(reason) => *summary.selected.entry(reason).or_default() += 1,
                None => summary.left_out += 1,
            }
            is_selected
        });
        self.covers_changed_code &= covers_changed_code || summary.left_out == 0;
        Ok(self.change.insert(summary))
    }

    /// What [`Selection::retain_changed`] did, if it was called.
    pub fn change(&self) -> Option<&ChangedSummary> {
        self.change.as_ref()
    }
}
