//! Getting blobs into a service's store, asking about each only once.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use floodlit_proto::grpc::{Cache, Code, Source, Status};
use floodlit_proto::{Digest, Message};
use parking_lot::Mutex;

use super::bundle::InputBundle;
use super::gather::{Gather, Ticket};

/// The blobs of one call that were not stored.
type Failures = HashMap<Digest, Status>;

pub(crate) struct Uploads {
    gather: Arc<Gather<(Digest, Source), Failures>>,
    /// The epoch, and what has been sent in it.
    sent: Mutex<(u64, HashMap<Digest, Ticket<Failures>>)>,
}

impl Uploads {
    pub fn new(cache: Cache) -> Uploads {
        Uploads {
            gather: Gather::new(move |blobs| upload(cache.clone(), blobs)),
            sent: Mutex::new((1, HashMap::new())),
        }
    }

    /// It ends when the service turns out to have lost something.
    pub fn epoch(&self) -> u64 {
        self.sent.lock().0
    }

    /// Doubts all that was sent in `epoch`, unless another test has already done so.
    pub fn doubt(&self, epoch: u64) {
        let mut sent = self.sent.lock();
        if sent.0 == epoch {
            *sent = (epoch + 1, HashMap::new());
        }
    }

    /// `INVALID_ARGUMENT` is about a blob, such as a file that has changed, and not the service.
    pub async fn send(&self, blobs: Vec<(Digest, Source)>) -> Result<(), Status> {
        let mut tickets = Vec::new();
        {
            let sent = &mut self.sent.lock().1;
            for (digest, source) in blobs {
                let add = || self.gather.add((digest.clone(), source));
                let ticket = sent.entry(digest.clone()).or_insert_with(add).clone();
                tickets.push((digest, ticket));
            }
        }
        for (digest, ticket) in tickets {
            let abandoned = || Status::cancelled("the upload was abandoned");
            if let Some(status) = ticket.answer().await.ok_or_else(abandoned)?.get(&digest) {
                return Err(status.clone());
            }
        }
        Ok(())
    }

    /// Sends the files of all the bundles, and the sets of those that go by their digest.
    pub async fn send_bundles(
        &self,
        by_digest: &[Arc<InputBundle>],
        inline: Option<&InputBundle>,
    ) -> Result<(), Status> {
        let epoch = self.epoch();
        let unsent = by_digest
            .iter()
            .filter(|it| it.sent_in.load(Relaxed) != epoch);
        let unsent: Vec<_> = unsent.collect();
        let mut blobs: Vec<_> = inline.into_iter().flat_map(InputBundle::contents).collect();
        for bundle in &unsent {
            blobs.extend(bundle.contents().chain([blob(&bundle.to_set())]));
        }
        self.send(blobs).await?;
        unsent
            .iter()
            .for_each(|it| it.sent_in.store(epoch, Relaxed));
        Ok(())
    }
}

async fn upload(cache: Cache, blobs: Vec<(Digest, Source)>) -> Failures {
    let mut failures = Failures::new();
    let mut parts = vec![&blobs[..]];
    while let Some(part) = parts.pop() {
        match cache.upload_missing(part.to_vec()).await {
            Ok(()) => {}
            // One bad blob must not take the others with it.
            Err(status) if status.code() == Code::InvalidArgument && part.len() > 1 => {
                parts.extend(<[_; 2]>::from(part.split_at(part.len() / 2)));
            }
            Err(status) => failures.extend(part.iter().map(|it| (it.0.clone(), status.clone()))),
        }
    }
    failures
}

/// A file has changed or is over the service's limit, or its store is full.
pub(super) fn is_unsendable(status: &Status) -> bool {
    matches!(
        status.code(),
        Code::InvalidArgument | Code::ResourceExhausted
    )
}

pub(crate) fn blob(message: &impl Message) -> (Digest, Source) {
    let encoded = message.encode_to_vec();
    (Digest::of(&encoded), Source::Bytes(encoded.into()))
}
