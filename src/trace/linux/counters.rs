//! Watches the coverage counters of a running process, which it keeps in its mapped profile.

use std::ops::Range;
use std::path::{Path, PathBuf};

use memmap2::MmapMut;
use rustc_hash::FxHashSet;

use crate::coverage::{
    CounterChanges, EVENTS_EXTENSION, FunctionKey, PROFILE_EXTENSION, locate_counters,
};

/// Most of the counters stay as they are between two stops, and are passed over this many bytes at a time.
const STRIDE: usize = 512;

pub struct Counters {
    path: PathBuf,
    profile: MmapMut,
    /// The bytes of `profile` that hold counters.
    section: Range<usize>,
    /// Those bytes as of the previous stop.
    seen: Vec<u8>,
    /// Each function outside test code with its bytes in `seen`, in order.
    functions: Vec<(FunctionKey, Range<usize>)>,
}

impl Counters {
    /// The profiles that process `id` has made in `folder`: its program's, and those of its
    /// dynamic libraries. `test_code` has the hashes of names.
    pub fn of_process(folder: &Path, id: i32, test_code: &FxHashSet<u64>) -> Vec<Self> {
        let is_own = |path: &PathBuf| {
            path.extension() == Some(PROFILE_EXTENSION.as_ref())
                && process_and_program(path).is_some_and(|parts| parts.0 == id.to_string())
        };
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let mut paths = Vec::from_iter(entries.map(|entry| entry.path()).filter(is_own));
        paths.sort();
        Vec::from_iter((paths.into_iter()).filter_map(|path| Self::open(path, test_code)))
    }

    fn open(path: PathBuf, test_code: &FxHashSet<u64>) -> Option<Self> {
        let file = (std::fs::File::options().read(true).write(true).open(&path)).ok()?;
        // SAFETY: the traced process only counts in it. A torn count misplaces one hit in a trace.
        let profile = unsafe { MmapMut::map_mut(&file) }.ok()?;
        let (section, mut functions) = locate_counters(&profile).ok()?;
        functions.retain(|(key, _)| !test_code.contains(&key.name_hash));
        functions.sort_by_key(|(_, bytes)| bytes.start);
        Some(Self {
            path,
            profile,
            seen: vec![0; section.len()],
            section,
            functions,
        })
    }

    pub fn bytes(&self) -> usize {
        self.seen.len()
    }

    /// Adds how each function's counters have moved since the last call.
    pub fn take_changes(&mut self, changes: &mut CounterChanges) {
        let now = &self.profile[self.section.clone()];
        for start in (0..now.len()).step_by(STRIDE) {
            let stride = start..now.len().min(start + STRIDE);
            if now[stride.clone()] == self.seen[stride.clone()] {
                continue;
            }
            let first = (self.functions).partition_point(|(_, bytes)| bytes.end <= start);
            let within = self.functions[first..].iter();
            for (key, bytes) in within.take_while(|(_, bytes)| bytes.start < stride.end) {
                let (now, seen) = (&now[bytes.clone()], &mut self.seen[bytes.clone()]);
                if now != seen {
                    let gain = |(now, seen): (&[u8; 8], &mut [u8; 8])| {
                        let before = std::mem::replace(seen, *now);
                        u64::from_le_bytes(*seen).wrapping_sub(u64::from_le_bytes(before))
                    };
                    let pairs = now.as_chunks().0.iter().zip(seen.as_chunks_mut().0);
                    changes.push(*key, pairs.map(gain));
                }
            }
        }
    }

    /// Adds the counts and events of a process that has ended to those of an earlier one of the same
    /// program, so that a test which starts a thousand keeps one profile and not a thousand.
    pub fn retire(self, retired: &mut Vec<Self>) {
        let program = |counters: &Self| Some(process_and_program(&counters.path)?.1.to_owned());
        let is_same =
            |other: &&mut Self| other.section == self.section && program(other) == program(&self);
        let Some(kept) = retired.iter_mut().find(is_same) else {
            return retired.push(self);
        };
        let own = self.profile[self.section.clone()].as_chunks().0;
        for (sum, own) in (kept.profile[self.section].as_chunks_mut().0.iter_mut()).zip(own) {
            *sum = (u64::from_le_bytes(*sum).wrapping_add(u64::from_le_bytes(*own))).to_le_bytes();
        }
        let [events, kept_events] =
            [&self.path, &kept.path].map(|path| path.with_extension(EVENTS_EXTENSION));
        if let (Ok(mut from), Ok(mut to)) = (
            std::fs::File::open(&events),
            std::fs::File::options().append(true).open(kept_events),
        ) {
            _ = std::io::copy(&mut from, &mut to);
        }
        _ = (
            std::fs::remove_file(events),
            std::fs::remove_file(self.path),
        );
    }
}

/// The two parts of a name that `TraceFiles::profile_pattern` made.
fn process_and_program(path: &Path) -> Option<(&str, &str)> {
    path.file_stem()?.to_str()?.split_once('-')
}
