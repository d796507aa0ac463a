//! Which services a run uses, and why it may not get to them.

use std::collections::BTreeMap;
use std::env::consts::{ARCH, OS};
use std::io;
use std::time::Duration;

use floodlit_proto::Message as _;
use floodlit_proto::grpc::fleet::Identity;
use floodlit_proto::grpc::{Cache, Status, Target, is_transient};

/// What runs the tests.
pub enum Service {
    Coordinator(Target),
    /// A REAPI executor, and about how long each of its actions should run.
    Engine {
        target: Target,
        batch_seconds: f64,
    },
}

pub struct Options {
    /// Without one, tests run here.
    pub service: Option<Service>,
    /// A REAPI cache, for the team's passes.
    pub cache: Option<Target>,
    pub read_only: bool,
    /// REAPI's instance name.
    pub instance: String,
    /// What a machine must have to run the tests.
    pub platform: BTreeMap<String, String>,
    /// How long a service may be away, or without a worker.
    pub patience: Duration,
}

/// How a run uses its services, beside its [`Options`].
#[derive(Clone, Copy, Default)]
pub struct Modes {
    /// Tests run here if the coordinator or the engine is down.
    pub falls_back: bool,
    /// An engine's actions make no namespace.
    pub uses_container: bool,
}

impl Options {
    /// A pass elsewhere says nothing of this machine's processor or kernel, so its key names the
    /// platform in their place.
    pub(crate) fn platform_name(&self) -> Option<String> {
        self.service.as_ref()?;
        let mut user = Identity::of_this_process();
        // Of the ids, only whether it is root counts.
        (user.user_id, user.group_id) = (user.user_id.min(1), 0);
        let (user, platform) = (user.encode_to_vec(), &self.platform);
        Some(format!("{OS} {ARCH} {user:?} {platform:?}"))
    }

    pub(super) fn has_cache_in_service(&self) -> bool {
        let (Some(cache), Some(Service::Coordinator(target) | Service::Engine { target, .. })) =
            (&self.cache, &self.service)
        else {
            return false;
        };
        cache.to_string() == target.to_string()
    }

    /// On a socket of its own.
    pub(super) async fn open_storage(&self, target: &Target) -> Result<Cache, Status> {
        Cache::new(target.connect().await?, &self.instance, self.patience).await
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It may work later.
    #[error("{0}")]
    Unreachable(String),
    /// The flags, the token or the release must change.
    #[error("{0}")]
    Refused(String),
    #[error("cannot start talking to other machines: {0}")]
    Runtime(#[from] io::Error),
}

impl Error {
    /// `service` is such as "the coordinator at URL".
    pub(super) fn of(service: &str, target: &Target, status: &Status) -> Error {
        let cause = target.describe_first_failure(status);
        match is_transient(status) {
            true => Error::Unreachable(format!(
                "cannot reach {service}: {cause}; check the URL, and that it is running"
            )),
            false => Error::Refused(format!("{service} refused this run: {cause}")),
        }
    }
}
