//! The file that holds a [`Memory`]. It is a cache: one that can't be read is as good as none.

use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result};

use super::{pack, unpack, write_atomically};
use crate::memory::Memory;

/// Raise the number with any change to the types within a memory.
const HEADER: &[u8; 18] = b"faultloc-memory 2\n";

pub fn save_memory(memory: &Memory, path: &Path) -> Result<()> {
    write_atomically(path, |file| {
        file.write_all(HEADER)?;
        pack(&postcard::to_vec(memory)?, file)
    })
    .with_context(|| format!("could not save `{}`", path.display()))
}

pub fn load_memory(path: &Path) -> Memory {
    let read = || {
        let mut file = BufReader::new(std::fs::File::open(path).ok()?);
        let mut header = [0; HEADER.len()];
        file.read_exact(&mut header)
            .ok()
            .filter(|()| header == *HEADER)?;
        postcard::from_bytes(&unpack(file).ok()?).ok()
    };
    read().unwrap_or_default()
}
