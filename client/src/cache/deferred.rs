//! The team's cache in a run that uses no cached pass, and still has to end those of failing tests.

use floodlit_store::{Inputs, Key, Roots};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use crate::affected::Judge;
use crate::job::{Found, PassDetails, PassStore, PlannedJob};

/// It only collects the keys, so that a run in which nothing fails never calls the service.
#[derive(Default)]
pub(crate) struct FailedKeys(pub Mutex<Vec<Key>>);

impl PassStore for FailedKeys {
    fn find<'a>(&'a self, _: &Key, _: &PlannedJob, _: &Judge) -> BoxFuture<'a, Found> {
        Box::pin(async { Found::Nothing })
    }

    fn add(&self, _: &Key, _: &Roots, _: &Inputs, _: &PassDetails) {}

    fn forget(&self, key: &Key) {
        self.0.lock().push(*key);
    }
}
