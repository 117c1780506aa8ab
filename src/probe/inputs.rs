//! Undoing changes to manifests, lock files, flags and data files. Each set of them takes a build.

use anyhow::Result;

use super::builder::MutantBuilder;
use super::undo;
use crate::git::InputChange;
use crate::runner::Observer;
use crate::spectrum::{InputKind, InputUndoing, Probe, Test};
use crate::text::listed;

/// Finds the fewest of `changes` whose undoing makes all of `failing` pass. Returns whether any do.
pub(super) fn undo(
    changes: &[InputChange],
    failing: &[&Test],
    builder: &mut MutantBuilder<'_>,
    observer: &dyn Observer,
    probe: &mut Probe,
) -> Result<bool> {
    // Cargo would bring a lock file back in line with its manifests, so they go together.
    let is_cargos = |change: &&InputChange| {
        matches!(change.input.kind, InputKind::Manifest | InputKind::LockFile)
    };
    let (cargos, others): (Vec<_>, Vec<_>) = changes.iter().partition(is_cargos);
    let mut sets = Vec::from_iter(Some(cargos).filter(|set| !set.is_empty()));
    sets.extend(others.into_iter().map(|change| vec![change]));

    let suites = failing.iter().map(|test| &test.suite).collect();
    let mut count_passes = |changes: &[&InputChange]| {
        let names = changes.iter().map(|change| match change.input.kind {
            InputKind::Flags => "the flags",
            _ => &change.input.path,
        });
        let status = match changes {
            [] => "checking that the tests fail in the copy too".to_owned(),
            _ => format!("building with {} as before", listed(names, 3)),
        };
        observer.status("Probing", &status);
        builder.with_former_inputs(changes, &suites, |runner| {
            let passes = failing
                .iter()
                .map(|&test| runner.passes_all(&[test], 1).map(u32::from));
            passes.sum::<Result<u32>>()
        })
    };
    if sets.is_empty() || count_passes(&[])? != Some(0) {
        return Ok(false);
    }
    let mut is_green = |sets: &[Vec<&InputChange>]| {
        let changes = sets.concat();
        let Some(cured) = count_passes(&changes)? else {
            return Ok(false);
        };
        probe.undone_inputs.push(InputUndoing {
            paths: changes
                .iter()
                .map(|change| change.input.path.clone())
                .collect(),
            tried: failing.len() as u32,
            cured,
        });
        Ok(cured as usize == failing.len())
    };
    if !is_green(&sets)? {
        return Ok(false);
    }
    undo::smallest(sets, is_green).map(|_| true)
}
