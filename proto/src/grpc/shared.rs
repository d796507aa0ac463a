//! Sending an observation's large `shared` set once for each stream.

use std::collections::HashMap;
use std::sync::Arc;

use prost::Message as _;
use tonic::Status;

use super::fleet::TaskResult;
use crate::{InputSet, Outcome, Sha256, sha256};

const REMEMBERED_BYTES: usize = 32 << 20;

/// An encoded [`InputSet`]. Equal sets have equal keys, so each needs checking only once.
#[derive(Clone, Debug)]
pub struct SharedSet {
    pub key: Sha256,
    encoded: Arc<[u8]>,
}

impl SharedSet {
    /// Takes the set out of an outcome.
    pub fn take_from(outcome: &mut Outcome) -> Option<SharedSet> {
        let set = outcome.observation.as_mut()?.shared.take()?;
        Some(SharedSet::from_encoded(set.encode_to_vec()))
    }

    pub fn decode(&self) -> Result<InputSet, prost::DecodeError> {
        InputSet::decode(&self.encoded[..])
    }

    fn from_encoded(encoded: Vec<u8>) -> SharedSet {
        SharedSet {
            key: sha256(&encoded),
            encoded: encoded.into(),
        }
    }
}

/// What one end of a stream remembers. It must see every result, in the stream's order.
#[derive(Default)]
pub struct SharedSets {
    known: HashMap<Sha256, Arc<[u8]>>,
    bytes: usize,
}

impl SharedSets {
    /// For the sender.
    pub fn attach(&mut self, result: &mut TaskResult, set: &SharedSet) {
        result.shared_key = set.key.to_vec();
        if !self.known.contains_key(&set.key) {
            result.shared_set = Some(set.encoded.to_vec());
            self.remember(set);
        }
    }

    /// For the receiver.
    pub fn detach(&mut self, result: &mut TaskResult) -> Result<Option<SharedSet>, Status> {
        let key = std::mem::take(&mut result.shared_key);
        if let Some(encoded) = result.shared_set.take() {
            self.remember(&SharedSet::from_encoded(encoded));
        }
        if key.is_empty() {
            return Ok(None);
        }
        let (key, encoded) = (self.known.get_key_value(&key[..]))
            .ok_or_else(|| Status::invalid_argument("a result names a set that was not sent"))?;
        Ok(Some(SharedSet {
            key: *key,
            encoded: encoded.clone(),
        }))
    }

    fn remember(&mut self, set: &SharedSet) {
        if self.bytes + set.encoded.len() > REMEMBERED_BYTES {
            *self = SharedSets::default();
        }
        self.bytes += set.encoded.len();
        self.known.insert(set.key, set.encoded.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_is_sent_once_until_both_ends_forget_it() {
        let sets = [1, 2, 3].map(|byte| SharedSet::from_encoded(vec![byte; 12 << 20]));
        let (mut sender, mut receiver) = (SharedSets::default(), SharedSets::default());
        let sent = [0, 1, 0, 2, 0, 2].map(|index| {
            let mut result = TaskResult::default();
            sender.attach(&mut result, &sets[index]);
            let sent = result.shared_set.is_some();
            let received = receiver.detach(&mut result).unwrap().unwrap();
            assert_eq!(received.key, sets[index].key);
            sent
        });
        assert_eq!(sent, [true, true, false, true, true, false]);
    }
}
