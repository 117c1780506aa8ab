//! Looks for the fewest hunks whose undoing turns the tests green, beyond those of one function.

use std::cmp::Reverse;

use anyhow::Result;

use super::{Hunks, companions::companions, smallest};
use crate::probe::mutant::{self, Mutant, Splice};
use crate::probe::search::Search;
use crate::spectrum::{ChangeKind, Experiment};
use crate::text::counted;

/// How many sets of hunks get builds in search of a green one.
const GUESSES: usize = 4;
/// How often such a set grows by the hunks that its errors call for.
const EXTENSIONS: usize = 2;
/// For making a green set smaller.
const REDUCING_BUILDS: usize = 8;

impl Search<'_, '_> {
    pub(in crate::probe) fn undo(&mut self, hunks: &Hunks) -> Result<()> {
        let green = match self.green_by_switches()? {
            Some(green) => Some(green),
            None => self.green_by_builds(hunks)?,
        };
        let mut builds = 0;
        let is_green = |rest: &[Splice]| {
            let rest = in_order(rest.to_vec());
            if let Some(known) = self.without_a_build(&rest)? {
                return Ok(known);
            }
            builds += 1;
            Ok(builds <= REDUCING_BUILDS && self.with_a_build(&rest)?.unwrap_or(false))
        };
        green.map_or(Ok(()), |green| smallest(green, is_green).map(drop))
    }

    fn green_by_switches(&mut self) -> Result<Option<Vec<Splice>>> {
        let mutants = (self.switches.as_ref()).map_or(&[][..], |switches| switches.1);
        let is_undoing = |mutant: &&Mutant| mutant.kind == ChangeKind::Undo;
        let mut undoings = Vec::from_iter(mutants.iter().filter(is_undoing));
        let green = (undoings.iter()).filter(|own| self.outcome_of(&own.splices) == Some(true));
        if let Some(fewest) = green.min_by_key(|own| own.splices.len()) {
            return Ok(Some(fewest.splices.clone()));
        }
        // A fault may be spread over several functions.
        undoings.sort_by_key(|mutant| (mutant.priority, Reverse(mutant.splices.len())));
        undoings.dedup_by_key(|mutant| mutant.host.clone());
        let functions = Vec::from_iter(undoings.iter().map(|mutant| mutant.splices.clone()));
        let mut is_green = |functions: &[Vec<Splice>]| {
            Ok(self.without_a_build(&in_order(functions.concat()))? == Some(true))
        };
        for count in (2..=functions.len()).rev() {
            if is_green(&functions[..count])? {
                return Ok(Some(
                    smallest(functions[..count].to_vec(), is_green)?.concat(),
                ));
            }
        }
        Ok(None)
    }

    /// Tries the likeliest function that no switch could undo, then all the suspects at once, and
    /// then the next such functions.
    fn green_by_builds(&mut self, hunks: &Hunks) -> Result<Option<Vec<Splice>>> {
        let mut guesses = hunks.by_function();
        let all = guesses.concat();
        guesses.retain(|guess| self.outcome_of(guess).is_none());
        guesses.insert(guesses.len().min(1), all);
        guesses.retain(|guess| !guess.is_empty());
        for mut guess in guesses.into_iter().take(GUESSES) {
            for _ in 0..=EXTENSIONS {
                let undone = in_order(guess.clone());
                let outcome = match self.without_a_build(&undone)? {
                    Some(known) => Ok(known),
                    None => self.with_a_build(&undone)?,
                };
                let more = match outcome {
                    Ok(true) => return Ok(Some(guess)),
                    Ok(false) => break,
                    Err(errors) => companions(&self.run.program, &hunks.all, &undone, &errors),
                };
                if more.is_empty() {
                    break;
                }
                guess.extend(more);
            }
        }
        Ok(None)
    }

    /// Whether undoing these hunks turned the tests green, if that has been tried.
    fn outcome_of(&self, splices: &[Splice]) -> Option<bool> {
        let edits = mutant::edits(&self.run.program, splices);
        let mut experiments = self.probe.experiments.iter();
        let tried = experiments.find(|experiment| experiment.edits == edits);
        tried.map(Experiment::turns_green)
    }

    /// Whether undoing `splices` turns the tests green, if that is known or switches can tell.
    fn without_a_build(&mut self, splices: &[Splice]) -> Result<Option<bool>> {
        if let Some(known) = self.outcome_of(splices) {
            return Ok(Some(known));
        }
        let switches = self.switches.as_ref();
        let switched =
            switches.and_then(|(runner, all)| Some((runner, switches_for(all, splices)?)));
        let Some((runner, ids)) = switched else {
            return Ok(None);
        };
        let experiment = (self.experimenter).carry_out(runner, &ids, self.untried(splices))?;
        Ok(Some(self.record_undoing(experiment, splices)))
    }

    fn with_a_build(&mut self, splices: &[Splice]) -> Result<Result<bool, Vec<super::Complaint>>> {
        let status = format!("building with {} undone", counted(splices.len(), "hunk"));
        self.observer.status("Probing", &status);
        self.switches = None;
        let overlay = mutant::overlay(&self.run.program, splices);
        let runner = match self.builder.build(&overlay, &self.suites)? {
            Ok(runner) => runner,
            Err(rejected) => return Ok(Err(self.builder.complaints(&rejected))),
        };
        let experiment = (self.experimenter).carry_out(&runner, &[], self.untried(splices))?;
        Ok(Ok(self.record_undoing(experiment, splices)))
    }

    fn untried(&self, splices: &[Splice]) -> Experiment {
        Experiment::untried(ChangeKind::Undo, mutant::edits(&self.run.program, splices))
    }

    /// Returns whether it turned the tests green.
    fn record_undoing(&mut self, experiment: Experiment, splices: &[Splice]) -> bool {
        let is_green = experiment.turns_green();
        self.record(experiment, splices, 0);
        is_green
    }
}

fn in_order(mut splices: Vec<Splice>) -> Vec<Splice> {
    splices.sort_by_key(|splice| (splice.file, splice.range.start, splice.range.end));
    splices
}

/// The switches that together make exactly `splices`, which are in order.
fn switches_for(mutants: &[Mutant], mut splices: &[Splice]) -> Option<Vec<usize>> {
    let mut ids: Vec<usize> = Vec::new();
    while !splices.is_empty() {
        let is_free = |mutant: &Mutant| ids.iter().all(|&id| mutants[id].host != mutant.host);
        let fitting = mutants
            .iter()
            .enumerate()
            .filter(|(_, mutant)| splices.starts_with(&mutant.splices) && is_free(mutant));
        let (id, mutant) = fitting.max_by_key(|(_, mutant)| mutant.splices.len())?;
        ids.push(id);
        splices = &splices[mutant.splices.len()..];
    }
    Some(ids)
}
