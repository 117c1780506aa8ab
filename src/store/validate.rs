//! The invariants of a run that the rest of the program indexes by.

use anyhow::{Result, ensure};
use rayon::prelude::*;

use crate::spectrum::{Edit, Event, Hits, Run, Span, Test};

pub(super) fn check(run: &Run) -> Result<()> {
    let program = &run.program;
    ensure!(
        program.files.is_sorted_by(|a, b| a.path < b.path),
        "its files are out of order"
    );
    let line_counts: Vec<usize> = (program.files.iter())
        .map(|file| memchr::memchr_iter(b'\n', file.text.as_bytes()).count() + 1)
        .collect();
    for function in &program.functions {
        let line_count = line_counts.get(function.file as usize);
        ensure!(
            line_count.is_some_and(|&line_count| fits(function.span, line_count)),
            "a function lies outside the sources"
        );
    }
    for block in &program.blocks {
        let function = program.functions.get(block.function as usize);
        ensure!(
            function.is_some_and(|function| {
                let line_count = line_counts[function.file as usize];
                block.spans.iter().all(|&span| fits(span, line_count))
            }),
            "a block lies outside the sources"
        );
        ensure!(
            !block.spans.is_empty() && block.spans.is_sorted(),
            "a block's spans are missing or out of order"
        );
    }
    ensure!(
        (run.tests.par_iter().flat_map_iter(all_hits)).all(|hits| {
            let mut first_allowed = 0;
            hits.blocks().all(|block| {
                let allowed = first_allowed..program.blocks.len();
                first_allowed = block as usize + 1;
                allowed.contains(&(block as usize))
            })
        }),
        "a test ran a block that does not exist"
    );
    ensure!(
        (run.tests.iter().flat_map(|test| &test.trace)).all(|trace| {
            trace.moments.iter().all(|moment| match moment.event {
                Event::Reached(site) => (site as usize) < trace.sites.len(),
                _ => true,
            })
        }),
        "a trace reaches a line that it does not list"
    );
    let last_passes = run.tests.iter().flat_map(|test| &test.past.last_pass);
    let mut changed = run.changes.iter().flat_map(|change| &change.lines);
    ensure!(
        (last_passes.map(|pass| pass.change as usize)).all(|change| change < run.changes.len())
            && changed.all(|own| {
                (own.file as usize) < program.files.len() && own.lines.start <= own.lines.end
            }),
        "a change refers to code that does not exist"
    );
    ensure!(
        (run.partition).is_none_or(|part| (1..=part.count).contains(&part.index)),
        "its partition does not exist"
    );
    ensure!(
        (run.values.iter()).all(|place| {
            (place.file as usize) < program.files.len() && (place.test as usize) < run.tests.len()
        }),
        "values refer to code or tests that do not exist"
    );
    if let Some(probe) = &run.probe {
        let is_sound = |edits: &[Edit]| {
            let fits = |edit: &Edit| {
                (line_counts.get(edit.file as usize)).is_some_and(|&count| fits(edit.span, count))
            };
            edits.iter().all(fits)
                && edits.is_sorted_by(|a, b| (a.file, a.span.end) <= (b.file, b.span.start))
                && !edits.is_empty()
        };
        let cured = probe
            .partial_leads
            .iter()
            .flat_map(|partial| &partial.cured);
        ensure!(
            (probe.failing.iter().chain(cured)).all(|&test| (test as usize) < run.tests.len())
                && probe.leads().all(|(lead, _)| is_sound(&lead.edits))
                && probe.experiments.iter().all(|experiment| {
                    is_sound(&experiment.edits)
                        && experiment
                            .branches
                            .is_none_or(|span| span.start <= span.end)
                        && experiment.effects.len() == probe.failing.len()
                        && [0, probe.failing.len()].contains(&experiment.gaps.len())
                        && (experiment.block)
                            .is_none_or(|block| (block as usize) < program.blocks.len())
                }),
            "an experiment refers to code or tests that do not exist"
        );
    }
    Ok(())
}

fn all_hits(test: &Test) -> impl Iterator<Item = &Hits> {
    let moments = test.trace.iter().flat_map(|trace| &trace.moments);
    let earlier = test.past.last_pass.iter().map(|pass| &pass.hits);
    (moments.map(|moment| &moment.hits).chain(earlier)).chain([&test.hits, &test.assumed])
}

/// Columns may pass the end of their line, as rustc's own sometimes do.
fn fits(span: Span, line_count: usize) -> bool {
    span.start.line >= 1
        && span.start.column >= 1
        && span.end.column >= 1
        && span.start <= span.end
        && span.end.line as usize <= line_count
}
