//! What is remembered of a workspace's tests from one run to the next. No I/O.
//!
//! A run starts with [`Memory::begin`], may plan by [`Memory::recall`], and ends with
//! [`Memory::conclude`]. What is remembered orders tests and informs rankings. It never gives a verdict.

mod code;
mod editions;
mod recall;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use fixedbitset::FixedBitSet;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::git::{self, History};
use crate::source::{FileState, Snapshot};
use crate::spectrum::{
    CoverageSource, DoctestName, Hits, Outcome, Program, Run, SourceFile, Suite, SuiteKind, Test,
};
use code::{CurrentCode, KnownCode};
use editions::Editions;
pub use recall::Recollection;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Memory {
    /// The number of the latest run, from 1.
    runs: u32,
    editions: Editions,
    code: KnownCode,
    /// By [`Suite::key_of`].
    records: FxHashMap<u64, Record>,
    /// The most tests that any run had.
    most_tests: usize,
    /// For each doctest that failed in the latest run, its package and a filter that selects it.
    red_doctests: Vec<(String, String)>,
}

/// What is known of one test. Times are the numbers of runs.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// Empty for a doctest.
    pub name: String,
    /// The key of the empty name in its suite.
    suite_key: u64,
    /// Not that of a hang.
    pub milliseconds: Option<u32>,
    pub is_ignored: bool,
    passed_at: Option<u32>,
    /// Set while it is red.
    red_since: Option<u32>,
    first_listed: u32,
    last_listed: u32,
    /// The known blocks that it ran when it was last measured passing, and when that was.
    hits: Hits,
    pub measured_at: Option<u32>,
}

impl Record {
    pub fn is_red(&self) -> bool {
        self.red_since.is_some()
    }

    /// Returns whether its cached coverage includes any of the blocks from [`Memory::find_blocks`].
    pub fn covers_any(&self, blocks: &FixedBitSet) -> bool {
        self.hits
            .blocks()
            .any(|block| blocks.contains(block as usize))
    }
}

impl Memory {
    /// `flags` are those that decide what code is compiled.
    pub fn begin(&mut self, files: Snapshot, flags: &[String]) {
        self.runs += 1;
        self.editions.advance(self.runs, files, flags);
    }

    pub fn record(&self, suite: &Suite, name: &str) -> Option<&Record> {
        self.records.get(&suite.key_of(name))
    }

    /// The first run that saw the workspace as it was when the test last passed, unless that is forgotten.
    pub fn state_of_last_pass(&self, record: &Record) -> Option<u32> {
        self.editions.first_run_like(record.passed_at?)
    }

    /// Returns the records of the tests of `suite`, in no particular order.
    pub fn list_records(&self, suite: &Suite) -> impl Iterator<Item = &Record> {
        let suite_key = suite.key_of("");
        self.records
            .values()
            .filter(move |record| record.suite_key == suite_key)
    }

    /// Returns the cached blocks of `functions`, each of which is a path and a name.
    pub fn find_blocks(&self, functions: &[(&str, String)]) -> FixedBitSet {
        self.code.find_blocks(functions)
    }

    /// Filters that select the doctests of `suite` which failed in the latest run.
    pub fn red_doctests(&self, suite: &Suite) -> impl Iterator<Item = &str> {
        let own = self
            .red_doctests
            .iter()
            .filter(|red| red.0 == suite.package);
        own.map(|red| &*red.1)
    }

    /// Returns the paths of the compiled sources in the latest snapshot.
    pub fn list_source_paths(&self) -> impl Iterator<Item = &String> {
        let files = self.editions.files.0.iter();
        files
            .filter(|(_, state)| state.source.is_some())
            .map(|(path, _)| path)
    }

    /// Returns the compiled sources in the latest snapshot, as a program without functions.
    pub fn to_source_program(&self) -> Program {
        let files = self.editions.files.0.iter().filter_map(|(path, state)| {
            Some(SourceFile::new(
                path.clone(),
                &git::text_of(state.source.as_ref()?),
            ))
        });
        Program {
            files: files.collect(),
            ..Program::default()
        }
    }

    /// Returns the paths of the changed files that are known only by their hashes. To describe or
    /// revert such a change, [`Memory::add_contents`] must supply the text.
    pub fn list_hashed_changes(&self) -> BTreeSet<&str> {
        self.editions.list_hashed_changes()
    }

    /// Supplies candidate contents for those files. They are matched by hash, and never saved.
    pub fn add_contents(&mut self, contents: Vec<Vec<u8>>) {
        for bytes in contents {
            let hash = FileState::hash_content(&bytes);
            self.editions.loaded_contents.insert(hash, bytes);
        }
    }

    pub fn recall(&self, program: &Program) -> Recollection<'_> {
        Recollection::new(self, &CurrentCode::of(program))
    }

    /// What has changed since the run of that number, with the earlier text. Empty if that is forgotten.
    pub fn change_since(&self, run: u32, program: &Program) -> History {
        self.editions.change_since(run, program)
    }

    /// Gives the run's tests their pasts, and then remembers the run.
    pub fn conclude(&mut self, run: &mut Run) {
        let (current, keys) = (CurrentCode::of(&run.program), keys_of(&run.tests));
        Recollection::new(self, &current).add_to(run, &keys);

        let known_ids = self.code.absorb(&current);
        let is_measured =
            |test: &Test| test.past.coverage == CoverageSource::Measured && !test.hits.is_empty();
        let passing_hits = run.tests.par_iter().map(|test| {
            (test.has_passing_coverage() && is_measured(test))
                .then(|| test.hits.renumbered(&known_ids))
        });
        let passing_hits: Vec<_> = passing_hits.collect();
        for ((test, key), hits) in run.tests.iter().zip(keys).zip(passing_hits) {
            if test.is_placeholder() {
                continue;
            }
            let record = self.records.entry(key).or_insert_with(|| Record {
                name: if test.suite.kind == SuiteKind::Doc {
                    String::new()
                } else {
                    test.name.clone()
                },
                suite_key: test.suite.key_of(""),
                first_listed: self.runs,
                ..Record::default()
            });
            record.learn(test, self.runs);
            if let Some(hits) = hits {
                (record.hits, record.measured_at) = (hits, Some(self.runs));
            }
        }
        let red_doctests = (run.tests.iter())
            .filter(|test| test.suite.kind == SuiteKind::Doc && test.outcome.is_red())
            .filter_map(|test| {
                let filter = DoctestName::parse(&test.name)?.filter();
                Some((test.suite.package.clone(), filter.to_owned()))
            });
        self.red_doctests = red_doctests.collect();
        self.most_tests = self.most_tests.max(run.tests.len());
        self.forget(&known_ids);
    }

    /// A test that a run lacks may be gone, or only not selected. So such tests are kept, up to half
    /// as many as the largest run had.
    fn forget(&mut self, current_blocks: &[u32]) {
        let most = self.most_tests + self.most_tests.div_ceil(2);
        if self.records.len() > most {
            let ages = self
                .records
                .iter()
                .map(|(&key, record)| (record.last_listed, key));
            let ages = BTreeSet::from_iter(ages);
            for (_, key) in ages.iter().rev().skip(most) {
                self.records.remove(key);
            }
        }
        let passes = |is_wanted: fn(&Record) -> bool| {
            let records = self.records.values().filter(|record| is_wanted(record));
            BTreeSet::from_iter(records.filter_map(|record| record.passed_at))
        };
        self.editions
            .retain(&passes(|_| true), &passes(Record::is_red));
        let rows = self.records.values_mut().map(|record| &mut record.hits);
        self.code.prune(current_blocks, rows.collect());
    }
}

impl Record {
    fn learn(&mut self, test: &Test, run: u32) {
        self.last_listed = run;
        match test.outcome {
            Outcome::NotRun => return,
            Outcome::Ignored => self.red_since = None,
            outcome if outcome.is_red() => _ = self.red_since.get_or_insert(run),
            _ => (self.passed_at, self.red_since) = (Some(run), None),
        }
        self.is_ignored = test.outcome == Outcome::Ignored;
        // A failure may end a test long before its time.
        if !test.has_hung() && (test.outcome == Outcome::Passed || self.passed_at.is_none()) {
            self.milliseconds = Some(test.milliseconds);
        }
    }
}

/// A doctest's name holds its line, which any edit above it changes. So it goes by its place among
/// the doctests of its item.
fn keys_of(tests: &[Test]) -> Vec<u64> {
    let mut keys = Vec::from_iter(tests.iter().map(|test| test.suite.key_of(&test.name)));
    let doctests = (tests.iter().enumerate())
        .filter(|(_, test)| test.suite.kind == SuiteKind::Doc)
        .filter_map(|(index, test)| {
            let DoctestName { file, item, line } = DoctestName::parse(&test.name)?;
            Some(((&test.suite, file, item), line, index))
        });
    let doctests = Vec::from_iter(BTreeSet::from_iter(doctests));
    for of_item in doctests.chunk_by(|a, b| a.0 == b.0) {
        for (place, &((suite, file, item), _, index)) in of_item.iter().enumerate() {
            keys[index] = suite.key_of(&format!("{file} - {item} {place}"));
        }
    }
    keys
}
