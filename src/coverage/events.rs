//! Reads what `cargo::recorder` wrote beside a profile.
//!
//! The file is a series of events: a kind and a length in bytes, both of 32 bits, and then that many
//! bytes. A start has the path of the program. An unwinding or an exit has return addresses of 32
//! bits, innermost first. An end or an overflow has nothing.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::bytes::Bytes;

/// The recorder works only for a profile with this extension, and gives its own file the other.
pub const PROFILE_EXTENSION: &str = "counters";
pub const EVENTS_EXTENSION: &str = "events";

/// What the processes of one program did, during one test.
#[derive(Debug, Default, PartialEq)]
pub struct Events {
    pub program: PathBuf,
    pub unwindings: Vec<Vec<u32>>,
    /// The calls of `exit`.
    pub exits: Vec<Vec<u32>>,
    /// False if a process was killed, or aborted, or unwound too often to record.
    pub is_complete: bool,
}

impl Events {
    pub fn read(file: &[u8]) -> Result<Self> {
        let mut events = Self::default();
        let (mut running, mut has_overflowed) = (0i64, false);
        let mut rest = Bytes(file);
        while !rest.is_empty() {
            let (kind, length) = (rest.u32()?, rest.u32()?);
            let contents = rest.take(length.into())?;
            let addresses = || {
                Vec::from_iter(
                    contents
                        .as_chunks()
                        .0
                        .iter()
                        .copied()
                        .map(u32::from_le_bytes),
                )
            };
            match kind {
                0 => {
                    running += 1;
                    events.program = String::from_utf8_lossy(contents).into_owned().into();
                }
                1 => events.unwindings.push(addresses()),
                2 => events.exits.push(addresses()),
                3 => running -= 1,
                4 => has_overflowed = true,
                _ => bail!("an event has the unknown kind {kind}"),
            }
        }
        // A process that forks ends twice.
        events.is_complete = running <= 0 && !has_overflowed;
        Ok(events)
    }
}
