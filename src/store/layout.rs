//! What a saved run holds once it is unpacked: the core, and then named sections.
//!
//! The core never changes. Whatever is new goes in a section, which older readers skip and newer
//! ones can do without. In version 1 the core is followed only by a probe, if there was one.

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use super::wire::{
    SavedChange, SavedGapChange, SavedInputUndoing, SavedPartialLead, SavedPast, SavedPlaceValues,
    SavedProbe, SavedRun, SavedRunner, SavedTrace, SavedVisits, Wire,
};
use crate::spectrum::{Experiment, Probe, Run, Test};

const ASSUMED: &str = "assumed";
const CHANGES: &str = "changes";
/// Follows the probe.
const EXPERIMENT_DETAILS: &str = "experiment-details";
const FAILED_FAST: &str = "failed-fast";
const HARNESS_OPTIONS: &str = "harness-options";
/// Follows the probe.
const PARTIAL_LEADS: &str = "partial-leads";
const PASTS: &str = "pasts";
const PROBE: &str = "probe";
const RUNNER: &str = "runner";
const SELECTION: &str = "selection";
const TRACES: &str = "traces";
/// Follows the probe.
const UNDONE_INPUTS: &str = "undone-inputs";
const VALUES: &str = "values";

type SavedDetails = (SavedVisits, Vec<SavedGapChange>);

pub(super) fn encode(run: &Run) -> Result<Vec<u8>> {
    let assumed = run.tests.iter().map(|test| ByteBuf::of(&test.assumed));
    let traces = run.tests.iter().map(|test| Wire::of(&test.trace));
    let traces: Vec<Option<SavedTrace>> = traces.collect();
    let pasts = run.tests.iter().map(|test| SavedPast::of(&test.past));
    let changes: Vec<SavedChange> = Wire::of(&run.changes);
    let mut sections = vec![
        (ASSUMED, postcard::to_vec(&Vec::from_iter(assumed))?),
        (CHANGES, postcard::to_vec(&changes)?),
        (FAILED_FAST, postcard::to_vec(&run.has_failed_fast)?),
        (HARNESS_OPTIONS, postcard::to_vec(&run.harness_options)?),
        (PASTS, postcard::to_vec(&Vec::from_iter(pasts))?),
        (RUNNER, postcard::to_vec(&SavedRunner::of(&run.runner))?),
        (SELECTION, postcard::to_vec(&run.selection)?),
        (TRACES, postcard::to_vec(&traces)?),
    ];
    if let Some(probe) = &run.probe {
        sections.push((PROBE, postcard::to_vec(&SavedProbe::of(probe))?));
        let undone: Vec<SavedInputUndoing> = Wire::of(&probe.undone_inputs);
        sections.push((UNDONE_INPUTS, postcard::to_vec(&undone)?));
        let leads: Vec<SavedPartialLead> = Wire::of(&probe.partial_leads);
        sections.push((PARTIAL_LEADS, postcard::to_vec(&leads)?));
        let details = |own: &Experiment| (Wire::of(&own.visits), Wire::of(&own.gaps));
        let details: Vec<SavedDetails> = probe.experiments.iter().map(details).collect();
        sections.push((EXPERIMENT_DETAILS, postcard::to_vec(&details)?));
    }
    if !run.values.is_empty() {
        let values: Vec<SavedPlaceValues> = Wire::of(&run.values);
        sections.push((VALUES, postcard::to_vec(&values)?));
    }
    Ok(postcard::to_vec(&(SavedRun::of(run), sections))?)
}

pub(super) fn decode(version: u32, bytes: &[u8]) -> Result<Run> {
    let (core, rest) = postcard::take_from_bytes::<SavedRun>(bytes)?;
    let mut run = core.open();
    let probe = |bytes| postcard::from_bytes(bytes).map(SavedProbe::open);
    if version == 1 {
        if !rest.is_empty() {
            run.probe = Some(Probe {
                blocks_are_divided: true,
                ..probe(rest)?
            });
        }
        return Ok(run);
    }
    for (name, contents) in postcard::from_bytes::<Vec<(&str, &[u8])>>(rest)? {
        match name {
            ASSUMED => {
                for (test, assumed) in by_test::<ByteBuf>(&mut run, contents)? {
                    test.assumed = assumed.open();
                }
            }
            TRACES => {
                for (test, trace) in by_test::<Option<SavedTrace>>(&mut run, contents)? {
                    test.trace = trace.open();
                }
            }
            PASTS => {
                for (test, past) in by_test::<SavedPast>(&mut run, contents)? {
                    test.past = past.open();
                }
            }
            CHANGES => run.changes = postcard::from_bytes::<Vec<SavedChange>>(contents)?.open(),
            HARNESS_OPTIONS => run.harness_options = postcard::from_bytes(contents)?,
            FAILED_FAST => run.has_failed_fast = postcard::from_bytes(contents)?,
            UNDONE_INPUTS => {
                let undone = postcard::from_bytes::<Vec<SavedInputUndoing>>(contents)?;
                run.probe.get_or_insert_default().undone_inputs = undone.open();
            }
            PARTIAL_LEADS => {
                let leads = postcard::from_bytes::<Vec<SavedPartialLead>>(contents)?;
                run.probe.get_or_insert_default().partial_leads = leads.open();
            }
            EXPERIMENT_DETAILS => {
                let details = postcard::from_bytes::<Vec<SavedDetails>>(contents)?;
                let experiments = &mut run.probe.get_or_insert_default().experiments;
                ensure!(
                    details.len() == experiments.len(),
                    "a section has other experiments than the probe"
                );
                for (experiment, (visits, gaps)) in experiments.iter_mut().zip(details) {
                    (experiment.visits, experiment.gaps) = (visits.open(), gaps.open());
                }
            }
            PROBE => run.probe = Some(probe(contents)?),
            RUNNER => run.runner = postcard::from_bytes::<SavedRunner>(contents)?.open(),
            SELECTION => run.selection = postcard::from_bytes(contents)?,
            VALUES => run.values = postcard::from_bytes::<Vec<SavedPlaceValues>>(contents)?.open(),
            _ => {}
        }
    }
    Ok(run)
}

/// Pairs the tests with the items of a section that has one for each.
fn by_test<'run, Item: DeserializeOwned>(
    run: &'run mut Run,
    contents: &[u8],
) -> Result<impl Iterator<Item = (&'run mut Test, Item)> + use<'run, Item>> {
    let items: Vec<Item> = postcard::from_bytes(contents)?;
    ensure!(
        items.len() == run.tests.len(),
        "a section has other tests than the run"
    );
    Ok(run.tests.iter_mut().zip(items))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spectrum::sample;

    #[test]
    fn a_section_may_be_unknown_or_absent() {
        let run = sample::run();
        let sections = vec![("steps", vec![1u8, 2, 3])];
        let bytes = postcard::to_vec(&(SavedRun::of(&run), sections)).unwrap();
        assert_eq!(decode(2, &bytes).unwrap(), run);
    }
}
