//! A memory, held against today's program.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::code::{Correspondence, CurrentCode};
use super::{Memory, Record};
use crate::spectrum::{CoverageSource, LastPass, Outcome, Run, Standing, Test};

/// A few failures say little of the tests that were not run, however few others passed.
const FAILURES_OF_NO_ACCOUNT: usize = 3;
/// Beyond those, so many passes make up for each.
const PASSES_A_FAILURE: usize = 10;

pub struct Recollection<'a> {
    memory: &'a Memory,
    blocks: Correspondence,
}

impl<'a> Recollection<'a> {
    pub(super) fn new(memory: &'a Memory, current: &CurrentCode) -> Self {
        Self {
            memory,
            blocks: memory.code.compare(current),
        }
    }

    /// Whether the test ran a function that has changed since it was measured.
    pub fn is_outdated(&self, record: &Record) -> bool {
        self.blocks.is_outdated(&record.hits)
    }

    /// `keys` are those of the run's tests.
    pub(super) fn add_to(&self, run: &mut Run, keys: &[u64]) {
        let records = Vec::from_iter(keys.iter().map(|key| self.memory.records.get(key)));
        if !run.program.blocks.is_empty() {
            self.add_coverage(&mut run.tests, &records);
        }
        self.add_standings(&mut run.tests, &records);
        self.add_last_passes(run, &records);
    }

    /// Gives the tests that were not measured the coverage of their last pass.
    fn add_coverage(&self, tests: &mut [Test], records: &[Option<&Record>]) {
        let lacks_coverage = |test: &Test| {
            matches!(test.outcome, Outcome::NotRun | Outcome::Passed)
                && !test.has_passing_coverage()
        };
        if !tests.iter().any(lacks_coverage) {
            return;
        }
        let passed_before: Vec<_> = (records.par_iter())
            .map(|record| {
                let record = record.filter(|own| own.measured_at.is_some())?;
                Some((record, self.is_outdated(record)))
            })
            .collect();
        // Where an edit has broken many of the tests that reach it, it has likely broken many of those
        // that were not run. Counting them as passing would make the edit look innocent.
        let is_in_doubt = [false, true].map(|is_outdated| {
            let alike = (tests.iter().zip(&passed_before))
                .filter(|(_, before)| before.is_some_and(|own| own.1 == is_outdated));
            let count = |outcome| {
                alike
                    .clone()
                    .filter(|(test, _)| test.outcome == outcome)
                    .count()
            };
            count(Outcome::Failed)
                > FAILURES_OF_NO_ACCOUNT + count(Outcome::Passed) / PASSES_A_FAILURE
        });
        let pairs = tests.par_iter_mut().zip(passed_before);
        pairs.for_each(|(test, before)| {
            let Some((record, is_outdated)) = before.filter(|_| lacks_coverage(test)) else {
                return;
            };
            let is_doubtful = record.is_red() || is_in_doubt[usize::from(is_outdated)];
            if test.outcome == Outcome::Passed || !is_doubtful {
                test.hits = self.blocks.carry(&record.hits);
                if test.outcome == Outcome::NotRun {
                    test.milliseconds = record.milliseconds.unwrap_or_default();
                }
                test.past.coverage = CoverageSource::Remembered;
            }
        });
    }

    /// A failure that was only found now may be as old as one that was found earlier. So a failure is
    /// set apart only if another is known to be newer.
    fn add_standings(&self, tests: &mut [Test], records: &[Option<&Record>]) {
        let last_not_red = |record: &Option<&Record>| match record {
            Some(record) => record.passed_at.unwrap_or(record.first_listed - 1),
            None => self.memory.runs - 1,
        };
        let failures =
            (tests.iter().zip(records)).filter(|(test, _)| test.outcome == Outcome::Failed);
        let newest = failures.map(|(_, record)| last_not_red(record)).max();
        for (test, record) in tests.iter_mut().zip(records) {
            let red_since = (record.and_then(|record| record.red_since))
                .filter(|&run| run < self.memory.editions.latest_since && test.outcome.is_red());
            test.past.standing = match red_since {
                None => Standing::New,
                Some(run) if Some(run) <= newest => Standing::Older,
                Some(_) => Standing::Unmended,
            };
        }
    }

    fn add_last_passes(&self, run: &mut Run, records: &[Option<&Record>]) {
        let editions = &self.memory.editions;
        let last_passes = Vec::from_iter(run.tests.iter().zip(records).map(|(test, record)| {
            let record = record.filter(|_| test.outcome == Outcome::Failed)?;
            Some((self.memory.state_of_last_pass(record)?, record))
        }));
        let since = BTreeSet::from_iter(last_passes.iter().flatten().map(|pass| pass.0));
        let change = |&since| {
            editions
                .change_since(since, &run.program)
                .outline(since, &run.program)
        };
        run.changes = since.iter().map(change).collect();
        let pairs = run.tests.par_iter_mut().zip(last_passes);
        pairs.for_each(|(test, last_pass)| {
            test.past.last_pass = last_pass.map(|(run, record)| LastPass {
                change: since.range(..run).count() as u32,
                hits: self.blocks.carry(&record.hits),
            });
        });
    }
}
