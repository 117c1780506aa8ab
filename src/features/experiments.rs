//! What the mutants of `--probe` showed about each block: columns for a second model, and a reason in words.
//!
//! A change that cures a failure is seldom the fix, but is mostly close to it. So a cure counts for
//! the lines around it too. A mutant with no effect says little about its block, and has no column.

use std::collections::BTreeMap;

use super::citation::{OwnEffects, change_in_words, result_in_words};
use super::{greatest, share, with_prior};
use crate::learn::Table;
use crate::source::Lines;
use crate::spectrum::{
    BlockId, Edit, Effect, Experiment, FunctionId, Run, Spectrum, Trial, Visits,
};

/// `chances` are what the first model makes of `blocks`. The other columns lie between 0 and 1, and are
/// zero for a block that is not `in_question`.
pub fn table(
    run: &Run,
    spectrum: &Spectrum<'_>,
    blocks: &[BlockId],
    chances: &[f64],
    in_question: &dyn Fn(BlockId) -> bool,
) -> Table {
    let program = &run.program;
    let mut by_function = BTreeMap::<FunctionId, Vec<_>>::new();
    let findings = findings(run, spectrum).into_iter();
    for finding in findings.filter(|finding| finding.experiment.locates_fault()) {
        let function = program.block(finding.block).function;
        by_function.entry(function).or_default().push(finding);
    }
    let mut table = with_prior(chances);
    let mut add = |name, value: &dyn Fn(BlockId, &Finding<'_>) -> f32| {
        let of_block = |&block: &BlockId| {
            let findings = by_function.get(&program.block(block).function);
            let findings = findings
                .filter(|_| in_question(block))
                .into_iter()
                .flatten();
            greatest(findings.map(|finding| value(block, finding)))
        };
        table.push(name, blocks.iter().map(of_block).collect())
    };
    let here = |block, finding: &Finding<'_>| f32::from(finding.block == block);
    let near = |block, finding: &Finding<'_>| {
        let extent = program.block(block).extent();
        let line = finding.experiment.edits[0].span.start.line;
        let lines_away = line.abs_diff(line.clamp(extent.start.line, extent.end.line));
        1.0 / (1.0 + lines_away as f32 / 2.0)
    };
    add("cure.here", &|block, own| here(block, own) * own.cured);
    add("cure.near", &|block, own| near(block, own) * own.cured);
    add("cure.harmless", &|block, own| {
        near(block, own) * own.mends()
    });
    add("cure.in-part", &|block, own| {
        here(block, own) * own.improved
    });
    table
}

/// For each of `blocks`, its mutant that did the most good, in words.
pub(super) fn reasons(
    run: &Run,
    spectrum: &Spectrum<'_>,
    blocks: &[BlockId],
) -> Vec<Option<String>> {
    let mut findings = findings(run, spectrum);
    // Best first. Among equals, that is the preferred kind of change, and then the first tried.
    let merit = |own: &Finding<'_>| [own.mends(), own.cured, own.improved].map(f32::to_bits);
    findings.sort_by_key(|own| (std::cmp::Reverse(merit(own)), own.experiment.kind));
    let own_effects = OwnEffects::new(run, &spectrum.failing);
    let reason = |&block: &BlockId| {
        let experiment = findings.iter().find(|own| own.block == block)?.experiment;
        let Edit { file, span, .. } = &experiment.edits[0];
        let source = Lines::new(&run.program.files[*file as usize].text);
        let change = change_in_words(&source, experiment).join("`");
        let result = result_in_words(experiment, &own_effects, spectrum.failing.len());
        Some(format!("{change}` on line {} {result}", span.start.line))
    };
    blocks.iter().map(reason).collect()
}

/// A mutant that did some good to one group of failing tests.
struct Finding<'run> {
    experiment: &'run Experiment,
    block: BlockId,
    /// The share of those tests that passed.
    cured: f32,
    /// The share that passed, got past the failing step, or came closer to passing.
    improved: f32,
}

impl Finding<'_> {
    /// Near 1 for a cure that could be written down as it is, and that many passing tests survived.
    fn mends(&self) -> f32 {
        match self.experiment.visits {
            Visits::All => self.cured * self.experiment.harmlessness().powi(2),
            _ => 0.0,
        }
    }
}

fn findings<'run>(run: &'run Run, spectrum: &Spectrum<'_>) -> Vec<Finding<'run>> {
    let own_effects = OwnEffects::new(run, &spectrum.failing);
    let finding = |experiment: &'run Experiment| {
        let trials = own_effects.trials(experiment);
        let share = |holds: fn(&Trial) -> bool| {
            let count = trials.iter().filter(|trial| holds(trial)).count();
            share(count as f32, trials.len() as f32)
        };
        Some(Finding {
            experiment,
            block: experiment.block?,
            cured: share(|trial| trial.effect == Effect::Passed),
            improved: share(|trial| {
                trial.effect == Effect::Passed || trial.passes_step() || trial.comes_closer()
            }),
        })
    };
    let experiments = run.probe.iter().flat_map(|probe| &probe.experiments);
    let findings = experiments.filter_map(finding);
    findings.filter(|finding| finding.improved > 0.0).collect()
}
