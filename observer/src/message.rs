//! What the DLL tells floodlit.

use std::sync::atomic::AtomicU32;

/// Well above the notes on a program's libraries, which travel together.
pub const LARGEST_MESSAGE: usize = 16 << 20;

/// The counts of messages that could not be sent. A token has the one at its remainder.
pub type LostCounts = [AtomicU32; 1024];

/// A random number, which names the objects through which one floodlit hears from its tests.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Channel(pub u64);

impl Channel {
    /// It ends with 0.
    pub fn pipe_name(self) -> Vec<u16> {
        self.name_in(r"\\.\pipe")
    }

    /// The shared memory that holds the [`LostCounts`]. It ends with 0.
    pub fn counter_name(self) -> Vec<u16> {
        self.name_in("Local")
    }

    fn name_in(self, folder: &str) -> Vec<u16> {
        let name = format!("{folder}\\floodlit-{:016x}\0", self.0);
        name.encode_utf16().collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// The numbers are `NtCreateFile`'s access mask, disposition and options.
    Open,
    /// Asks whether something is there, and for its attributes.
    Probe,
    /// Also asks for its size and times.
    Stat,
    /// Reads it without an `Open` that could be seen, as the loader does.
    Read,
    List,
    Delete,
    /// Moves or links another file to this name.
    Replace,
    MakePipe,
    /// The first number is a new process.
    Start,
    /// The first number is a process that has been given the DLL.
    Inject,
    /// The sender has its hooks in place.
    Attach,
    /// Reaches files in a way that cannot be followed.
    Unfollowable,
}

/// A call's number is its place here.
const CALLS: [Call; 12] = {
    use Call::*;
    [
        Open,
        Probe,
        Stat,
        Read,
        List,
        Delete,
        Replace,
        MakePipe,
        Start,
        Inject,
        Attach,
        Unfollowable,
    ]
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub call: Call,
    pub numbers: [u32; 3],
    /// As the kernel names it, such as `\??\C:\file`.
    pub name: Vec<u16>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Message {
    /// Says whose work the sender is doing.
    pub token: u32,
    pub process: u32,
    pub notes: Vec<Note>,
}

impl Message {
    /// The first four bytes hold the length of the rest.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = [0, self.token, self.process].map(u32::to_le_bytes).concat();
        for note in &self.notes {
            let head = [note.call as u32, note.name.len() as u32];
            bytes.extend((head.iter().chain(&note.numbers)).flat_map(|it| it.to_le_bytes()));
            bytes.extend(note.name.iter().flat_map(|it| it.to_le_bytes()));
        }
        let length = (bytes.len() - 4) as u32;
        bytes[..4].copy_from_slice(&length.to_le_bytes());
        bytes
    }

    /// Takes what follows the length. `None` if it is malformed.
    pub fn decode(mut bytes: &[u8]) -> Option<Message> {
        let ([token, process], mut notes) = (take_numbers(&mut bytes)?, Vec::new());
        while !bytes.is_empty() {
            let [call, length, numbers @ ..] = take_numbers::<5>(&mut bytes)?;
            let name = bytes.split_off(..(length as usize).checked_mul(2)?)?;
            let units = name.as_chunks().0.iter();
            notes.push(Note {
                call: *CALLS.get(call as usize)?,
                numbers,
                name: units.copied().map(u16::from_le_bytes).collect(),
            });
        }
        Some(Message {
            token,
            process,
            notes,
        })
    }
}

fn take_numbers<const COUNT: usize>(bytes: &mut &[u8]) -> Option<[u32; COUNT]> {
    let numbers = bytes.split_off(..COUNT * 4)?.as_chunks().0;
    Some(std::array::from_fn(|at| u32::from_le_bytes(numbers[at])))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_message(rng: &mut fastrand::Rng) -> Message {
        let notes = (0..rng.usize(1..5)).map(|_| Note {
            call: CALLS[rng.usize(..CALLS.len())],
            numbers: [(); 3].map(|()| rng.u32(..)),
            name: (0..rng.usize(..40)).map(|_| rng.u16(..)).collect(),
        });
        Message {
            notes: notes.collect(),
            token: rng.u32(..),
            process: rng.u32(..),
        }
    }

    #[test]
    fn a_message_arrives_whole_or_not_at_all() {
        let mut rng = fastrand::Rng::with_seed(19);
        for _ in 0..2000 {
            let message = random_message(&mut rng);
            let bytes = message.encode();
            let (length, body) = bytes.split_first_chunk().unwrap();
            assert_eq!(u32::from_le_bytes(*length) as usize, body.len());
            assert_eq!(Message::decode(body), Some(message));
            assert_eq!(Message::decode(&body[..body.len() - 1]), None);

            let mut damaged = body.to_vec();
            damaged[rng.usize(..body.len())] = rng.u8(..);
            if let Some(decoded) = Message::decode(&damaged) {
                assert_eq!(decoded.encode()[4..], damaged);
            }
        }
    }
}
