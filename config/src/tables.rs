//! The tables as the file has them. Programs build a [`Fleet`] field by field, so it cannot grow.

use std::path::PathBuf;

use serde::Deserialize;

use crate::{Affected, Cache, Changed, Config, Fleet, Marks, Run, Suite, Summary};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Tables {
    suite: Option<Suite>,
    run: Run,
    tests: Marks,
    changed: Changed,
    affected: Affected,
    fleet: FleetTable,
    cache: Cache,
    summary: Summary,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct FleetTable {
    coordinator: Option<String>,
    remote_cache: Option<String>,
    remote_executor: Option<String>,
    remote_instance: Option<String>,
    ship: Vec<PathBuf>,
    tls_ca: Option<PathBuf>,
}

impl From<Tables> for Config {
    fn from(tables: Tables) -> Config {
        Config {
            root: PathBuf::new(),
            suite: tables.suite,
            run: tables.run,
            tests: tables.tests,
            changed: tables.changed,
            affected: tables.affected,
            fleet: Fleet {
                coordinator: tables.fleet.coordinator,
                remote_cache: tables.fleet.remote_cache,
                remote_executor: tables.fleet.remote_executor,
                remote_instance: tables.fleet.remote_instance,
                ship: tables.fleet.ship,
            },
            tls_ca: tables.fleet.tls_ca,
            cache: tables.cache,
            summary: tables.summary,
        }
    }
}
