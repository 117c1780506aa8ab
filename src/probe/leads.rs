//! Makes leads of cures: one for all the failures if there is one, and else one for each likely cause.
//!
//! A cure has passed only a sample of the tests, and behind a switch. To be a lead it must pass
//! every passing test that it can affect, compiled as the user would write it.

use std::cmp::Reverse;

use anyhow::Result;

use super::builder::MutantBuilder;
use super::mutant::{self, Splice};
use super::reach::Reach;
use crate::runner::Observer;
use crate::spectrum::{ChangeKind, Lead, PartialLead, Probe, Run};

/// How many cures of one cause get a build in which to prove themselves.
const BUILDS_A_CAUSE: usize = 2;

/// A mutant that has made a failing test pass, and broken none so far.
pub(super) struct Cure {
    pub kind: ChangeKind,
    pub splices: Vec<Splice>,
    pub priority: usize,
    /// Those of the failing tests that were tried, as indices into the run's tests.
    pub cured: Vec<u32>,
    pub passing_ran: u32,
}

pub(super) struct LeadFinder<'a, 'run> {
    pub run: &'a Run,
    pub builder: &'a mut MutantBuilder<'run>,
    pub reach: &'a Reach<'a>,
    pub workers: usize,
    pub observer: &'a dyn Observer,
}

impl LeadFinder<'_, '_> {
    /// `causes` has the failing tests of each. Adds to `probe` as it goes, so that an error loses nothing.
    pub fn find(
        &mut self,
        mut cures: Vec<Cure>,
        causes: &[Vec<u32>],
        probe: &mut Probe,
    ) -> Result<()> {
        for cause in causes {
            let of_cause = |cured: &[u32]| cured.iter().filter(|test| cause.contains(test)).count();
            cures.sort_by_key(|cure| {
                (
                    Reverse((of_cause(&cure.cured), cure.cured.len())),
                    cure.preference(),
                )
            });
            let worth_a_build = cures
                .iter()
                .take(BUILDS_A_CAUSE)
                .filter(|cure| of_cause(&cure.cured) > 0);
            for _ in 0..worth_a_build.count() {
                let known = probe
                    .partial_leads
                    .iter()
                    .map(|partial| of_cause(&partial.cured));
                let known = known.max().unwrap_or(0);
                if known == cause.len() {
                    break;
                }
                let cure = cures.remove(0);
                let may_cure_all = cure.cured.len() == probe.failing.len();
                match self.confirm(cure, may_cure_all)? {
                    Some(found) if found.cured.len() == self.run.current_failures().count() => {
                        (probe.lead, probe.partial_leads) = (Some(found.lead), Vec::new());
                        return Ok(());
                    }
                    Some(found) if of_cause(&found.cured) > known => {
                        probe.partial_leads.push(found)
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// None if it does not compile, cures nothing after all, or breaks a test.
    fn confirm(&mut self, cure: Cure, may_cure_all: bool) -> Result<Option<PartialLead>> {
        let (
            run,
            Cure {
                kind, mut splices, ..
            },
        ) = (self.run, cure);
        if let [splice] = &mut splices[..]
            && kind != ChangeKind::Undo
        {
            splice.tidy(&run.program.files[splice.file as usize].text);
        }
        self.observer.status(
            "Probing",
            "confirming a change that made failing tests pass",
        );
        let edits = mutant::edits(&run.program, &splices);
        let passing = Vec::from_iter(
            self.reach
                .all(&edits)
                .into_iter()
                .map(|index| &run.tests[index]),
        );
        let mut cured = Vec::from_iter(run.current_failures());
        let suites = cured
            .iter()
            .chain(&passing)
            .map(|test| &test.suite)
            .collect();
        let Ok(runner) = self
            .builder
            .build(&mutant::overlay(&run.program, &splices), &suites)?
        else {
            return Ok(None);
        };
        // Doctests are much quicker to run together than one by one.
        if !(may_cure_all && runner.passes_all(&cured, self.workers)?) {
            cured = runner.those_that_pass(&cured, self.workers)?;
        }
        let is_lead = !cured.is_empty() && runner.passes_all(&passing, self.workers)?;
        Ok(is_lead.then(|| PartialLead {
            lead: Lead {
                kind,
                edits,
                passing_ran: passing.len() as u32,
            },
            cured: cured
                .into_iter()
                .filter_map(|test| run.index_of(test))
                .collect(),
        }))
    }
}

impl Cure {
    /// Least for the one that is likeliest to be the fix.
    fn preference(&self) -> impl Ord + use<> {
        // Taking code away cures a test more often than it mends the code.
        let removes_code = self.kind >= ChangeKind::Skip;
        (
            self.kind != ChangeKind::Undo,
            self.splices.len(),
            removes_code,
            self.passing_ran == 0,
            self.priority,
            self.kind,
        )
    }
}
