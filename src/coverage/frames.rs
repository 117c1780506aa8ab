//! Turns recorded return addresses into the frames that a backtrace would show.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use addr2line::Loader;
use rustc_hash::FxHashMap;

use crate::spectrum::{Frame, Location};

/// Every doctest can be a program of its own, so only the latest are kept open.
const MOST_PROGRAMS: usize = 8;

/// A program's path and time, since a test can have cargo build it again.
type Version = (PathBuf, Option<SystemTime>);

/// Reads each program's debug information once, and each address in it once.
#[derive(Default)]
pub(super) struct Symbolizer {
    /// The latest is last.
    programs: Mutex<Vec<(Version, Arc<Mutex<DebugInformation>>)>>,
}

#[derive(Default)]
struct DebugInformation {
    loader: Option<Loader>,
    known: FxHashMap<u32, Vec<Frame>>,
}

impl Symbolizer {
    /// Innermost first. None if the program can't be read. `rename` gives a file its final name.
    pub fn frames(
        &self,
        program: &Path,
        addresses: &[u32],
        rename: impl Fn(&str) -> String,
    ) -> Option<Vec<Frame>> {
        let information = self.open(program);
        let DebugInformation { loader, known } = &mut *information.lock().unwrap();
        if loader.is_none() {
            *loader = Loader::new(program).ok();
        }
        let loader = loader.as_ref()?;
        let mut frames = Vec::new();
        for &address in addresses {
            let found = known
                .entry(address)
                .or_insert_with(|| frames_at(loader, address, &rename));
            frames.extend_from_slice(found);
        }
        Some(frames)
    }

    fn open(&self, program: &Path) -> Arc<Mutex<DebugInformation>> {
        let version = (
            program.to_owned(),
            program.metadata().and_then(|file| file.modified()).ok(),
        );
        let mut programs = self.programs.lock().unwrap();
        let entry = match programs.iter().position(|(known, _)| *known == version) {
            Some(index) => programs.remove(index),
            None => (version, Arc::default()),
        };
        if programs.len() == MOST_PROGRAMS {
            programs.remove(0);
        }
        let information = entry.1.clone();
        programs.push(entry);
        information
    }
}

/// A frame for each inlined function, and then one for the function that holds them.
fn frames_at(loader: &Loader, return_address: u32, rename: &impl Fn(&str) -> String) -> Vec<Frame> {
    // The call is the instruction before.
    let address = u64::from(return_address).saturating_sub(1);
    let readable = |symbol: &str| format!("{:#}", rustc_demangle::demangle(symbol));
    let mut frames = Vec::new();
    if let Ok(mut found) = loader.find_frames(address) {
        while let Ok(Some(frame)) = found.next() {
            let name = frame
                .function
                .as_ref()
                .and_then(|function| function.raw_name().ok());
            frames.push(Frame {
                function: readable(&name.unwrap_or_default()),
                location: frame.location.and_then(|place| {
                    Some(Location {
                        file: rename(place.file?),
                        line: place.line.unwrap_or(0),
                        column: place.column.unwrap_or(0),
                    })
                }),
            });
        }
    }
    if frames.is_empty() {
        frames.push(Frame {
            function: String::new(),
            location: None,
        });
    }
    // Line tables alone give a function's name without its module.
    if let (Some(outermost), Some(symbol)) = (frames.last_mut(), loader.find_symbol(address)) {
        outermost.function = readable(symbol);
    }
    frames
}
