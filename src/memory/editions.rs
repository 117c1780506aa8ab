//! The states of the workspace in which tests have passed.
//!
//! The latest is kept whole, and each earlier one as the files in which it differs from that.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::git::{self, History, InputChange, Version};
use crate::source::{FileState, Snapshot};
use crate::spectrum::Program;

/// A test whose last pass is further back than this many states loses that clue.
const MOST_EARLIER: usize = 12;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Editions {
    /// The number of the first run that saw the latest state.
    pub latest_since: u32,
    pub files: Snapshot,
    flags: Vec<String>,
    /// Oldest first.
    earlier: Vec<Edition>,
    /// By hash, contents of files whose text the snapshots lack. They are never saved.
    #[serde(skip)]
    pub loaded_contents: FxHashMap<u64, Vec<u8>>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Edition {
    /// The numbers of the runs that saw it.
    runs: Range<u32>,
    flags: Vec<String>,
    /// None for a file that was not there.
    files: BTreeMap<String, Option<FileState>>,
}

impl Editions {
    /// Takes the state that run number `run` sees.
    pub fn advance(&mut self, run: u32, files: Snapshot, flags: &[String]) {
        let former = std::mem::replace(&mut self.files, files);
        let flags = std::mem::replace(&mut self.flags, flags.to_vec());
        if self.latest_since == 0 {
            self.latest_since = run;
            return;
        }
        let paths = BTreeSet::from_iter(former.0.keys().chain(self.files.0.keys()));
        let changed =
            (paths.into_iter()).filter(|&path| former.0.get(path) != self.files.0.get(path));
        let files =
            BTreeMap::from_iter(changed.map(|path| (path.clone(), former.0.get(path).cloned())));
        if files.is_empty() && flags == self.flags {
            return;
        }
        for edition in &mut self.earlier {
            for (path, state) in &files {
                let own = (edition.files.entry(path.clone())).or_insert_with(|| state.clone());
                if own.as_ref() == self.files.0.get(path) {
                    edition.files.remove(path);
                }
            }
        }
        let runs = std::mem::replace(&mut self.latest_since, run)..run;
        self.earlier.push(Edition { runs, flags, files });
    }

    /// Keeps the states that some of `runs` saw, the latest of them if there are too many. Those
    /// of `cherished` go last.
    pub fn retain(&mut self, runs: &BTreeSet<u32>, cherished: &BTreeSet<u32>) {
        let saw = |runs: &BTreeSet<u32>, edition: &Edition| {
            runs.range(edition.runs.clone()).next().is_some()
        };
        self.earlier.retain(|edition| saw(runs, edition));
        while self.earlier.len() > MOST_EARLIER {
            let spare = (self.earlier.iter()).position(|edition| !saw(cherished, edition));
            self.earlier.remove(spare.unwrap_or(0));
        }
    }

    /// The first run that saw the same state as `run` did, unless that state is forgotten.
    pub fn first_run_like(&self, run: u32) -> Option<u32> {
        match run >= self.latest_since {
            true => Some(self.latest_since),
            false => Some(self.seen_by(run)?.runs.start),
        }
    }

    fn seen_by(&self, run: u32) -> Option<&Edition> {
        (self.earlier.iter()).find(|edition| edition.runs.contains(&run))
    }

    fn get_content<'a>(&'a self, state: &'a FileState) -> Option<&'a [u8]> {
        match &state.source {
            Some(source) => Some(source),
            None => Some(self.loaded_contents.get(&state.content_hash?)?),
        }
    }

    /// Returns the paths of the changed files whose earlier or current text is known only by its hash.
    pub fn list_hashed_changes(&self) -> BTreeSet<&str> {
        let is_hashed = |state: Option<&FileState>| {
            state.is_some_and(|state| state.source.is_none() && state.content_hash.is_some())
        };
        let changes = self.earlier.iter().flat_map(|edition| &edition.files);
        changes
            .filter(|(path, state)| is_hashed(state.as_ref()) || is_hashed(self.files.0.get(*path)))
            .map(|(path, _)| path.as_str())
            .collect()
    }

    /// What has changed since `run`. `program` is built from the latest state.
    pub fn change_since(&self, run: u32, program: &Program) -> History {
        let mut history = History::since_last_pass();
        let Some(edition) = self.seen_by(run) else {
            return history;
        };
        let version = |state: Option<&FileState>| match state.map(|state| self.get_content(state)) {
            None => Version::Absent,
            Some(None) => Version::Unknown,
            Some(Some(bytes)) => Version::Bytes(bytes.to_vec()),
        };
        let (code, others): (Vec<_>, Vec<_>) =
            (edition.files.iter()).partition(|(path, _)| program.find_file(path).is_some());
        let hunks = code.into_par_iter().filter_map(|(path, state)| {
            let before = match state {
                Some(state) => git::text_of(self.get_content(state)?),
                None => String::new(),
            };
            let hunks = git::hunks(
                &before,
                &program.files[program.find_file(path)? as usize].text,
            );
            (!hunks.is_empty()).then(|| (path.clone(), hunks))
        });
        history.hunks = hunks.collect();
        history
            .inputs
            .extend(InputChange::of_flags(&edition.flags, &self.flags));
        history
            .inputs
            .par_extend(others.into_par_iter().filter_map(|(path, state)| {
                InputChange::of_file(
                    path,
                    version(state.as_ref()),
                    &version(self.files.0.get(path)),
                )
            }));
        history
    }
}
