//! Streams of messages, batched and compressed as `fleet.proto` describes.

use std::io::{self, Write};
use std::marker::PhantomData;
use std::mem;

use futures_util::{Stream, StreamExt as _, stream};
use prost::Message;
use tonic::{Status, Streaming};
use zstd::stream::write::{Decoder, Encoder};

use super::MAX_MESSAGE_BYTES;
use super::fleet::Packet;

const WINDOW_LOG: u32 = 20;
/// A packet takes no more messages once it holds this much.
const FULL_BYTES: usize = 256 << 10;

/// Each packet holds the messages that were ready, so batching adds no delay.
pub fn pack<M: Message>(
    messages: impl Stream<Item = M> + Send + 'static,
) -> impl Stream<Item = Packet> + Send + 'static {
    let mut messages = Box::pin(messages.fuse());
    let mut encoder = new_encoder();
    stream::poll_fn(move |context| {
        let mut batch = Vec::new();
        while batch.len() < FULL_BYTES {
            match messages.poll_next_unpin(context) {
                std::task::Poll::Ready(Some(message)) => {
                    batch.extend(message.encode_length_delimited_to_vec());
                }
                nothing if batch.is_empty() => return nothing.map(|_| None),
                _ => break,
            }
        }
        // Only a lack of memory fails here. The stream then ends, and its peer starts afresh.
        let packet = encoder
            .as_mut()
            .ok()
            .and_then(|it| compress(it, &batch).ok());
        std::task::Poll::Ready(packet)
    })
}

fn new_encoder() -> io::Result<Encoder<'static, Vec<u8>>> {
    let mut encoder = Encoder::new(Vec::new(), 3)?;
    encoder.window_log(WINDOW_LOG)?;
    Ok(encoder)
}

fn compress(encoder: &mut Encoder<'static, Vec<u8>>, batch: &[u8]) -> io::Result<Packet> {
    encoder.write_all(batch)?;
    encoder.flush()?;
    let zstd = mem::take(encoder.get_mut());
    Ok(Packet { zstd })
}

/// The messages in a stream of packets.
pub struct Unpacked<M> {
    packets: Streaming<Packet>,
    decoder: Decoder<'static, Bounded>,
    message: PhantomData<fn() -> M>,
}

impl<M: Message + Default> Unpacked<M> {
    pub fn new(packets: Streaming<Packet>) -> Result<Unpacked<M>, Status> {
        Ok(Unpacked {
            packets,
            decoder: new_decoder()?,
            message: PhantomData,
        })
    }

    /// The next packet's messages, or `None` at the end. Safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Vec<M>>, Status> {
        let packet = self.packets.message().await?;
        packet.map(|it| unpack(&mut self.decoder, &it)).transpose()
    }
}

fn new_decoder() -> io::Result<Decoder<'static, Bounded>> {
    let mut decoder = Decoder::new(Bounded(Vec::new()))?;
    decoder.window_log_max(WINDOW_LOG)?;
    Ok(decoder)
}

fn unpack<M: Message + Default>(
    decoder: &mut Decoder<'static, Bounded>,
    packet: &Packet,
) -> Result<Vec<M>, Status> {
    let refuse = |cause: &dyn std::fmt::Display| {
        Status::invalid_argument(format!("a packet is refused: {cause}"))
    };
    (decoder.write_all(&packet.zstd))
        .and_then(|()| decoder.flush())
        .map_err(|error| refuse(&error))?;
    let batch = mem::take(&mut decoder.get_mut().0);
    let mut rest = &batch[..];
    let mut messages = Vec::new();
    while !rest.is_empty() {
        if batch.len() - rest.len() >= FULL_BYTES {
            return Err(refuse(&"it has messages after its first 256 KiB"));
        }
        messages.push(M::decode_length_delimited(&mut rest).map_err(|error| refuse(&error))?);
    }
    Ok(messages)
}

struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_MESSAGE_BYTES + FULL_BYTES {
            return Err(io::Error::other("a message is larger than 16 MiB"));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt as _;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn round_trip(messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>, Status> {
        let packets: Vec<_> = pack(stream::iter(messages))
            .collect()
            .now_or_never()
            .unwrap();
        let mut decoder = new_decoder()?;
        let batches = packets.iter().map(|packet| unpack(&mut decoder, packet));
        Ok(batches.collect::<Result<Vec<_>, _>>()?.concat())
    }

    #[test]
    fn a_small_packet_cannot_unpack_past_the_limit() {
        let status = round_trip(vec![vec![0; 2 * MAX_MESSAGE_BYTES]]).unwrap_err();
        assert!(status.message().contains("larger than 16 MiB"), "{status}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn messages_survive(sizes in prop::collection::vec(0..300_000_usize, 0..5)) {
            let messages: Vec<_> = sizes.iter().map(|size| vec![*size as u8; *size]).collect();
            prop_assert!(round_trip(messages.clone()).unwrap() == messages);
        }
    }
}
