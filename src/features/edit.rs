//! What has changed since the failing tests last passed, in the code and in their way through it:
//! columns for a second model.
//!
//! Only the functions that the edit touched get any. Elsewhere a new way through the code is what the
//! fault has led to, and not where it lies.

use rustc_hash::FxHashMap;

use super::change::Touch;
use super::context::{BlockFacts, BodyFacts, FeatureContext};
use super::{greatest, share, with_prior};
use crate::git::History;
use crate::learn::Table;
use crate::spectrum::{BlockId, Program, Run, Spectrum};

/// Whether `history` changed the block's function, or the block if it is a declaration.
pub fn is_in_changed_code(program: &Program, history: &History, block: BlockId) -> bool {
    let span = match program.declaration(block) {
        Some(_) => program.block(block).extent(),
        None => program.function_of(block).span,
    };
    history.touches(&program.file_of(block).path, span.start.line, span.end.line)
}

/// `chances` are what the first model makes of `blocks`. The other columns lie between 0 and 1.
pub fn table(
    run: &Run,
    spectrum: &Spectrum<'_>,
    blocks: &[BlockId],
    edit: &History,
    chances: &[f64],
) -> Table {
    let is_edited = |&block: &BlockId| is_in_changed_code(&run.program, edit, block);
    let context = FeatureContext::new(run, spectrum, blocks.iter().copied().filter(is_edited));
    let shifts = Shift::of(&context);
    let touches = Vec::from_iter(
        context
            .blocks
            .iter()
            .map(|block| Touch::of(&context, edit, block)),
    );
    // How far the code that a block leads to is new to the tests, or no longer run by them.
    let mut diverts = FxHashMap::<usize, f32>::default();
    for (block, shift) in context.blocks.iter().zip(&shifts) {
        if let Some(guard) = block.guard {
            let most = diverts.entry(guard).or_default();
            *most = most.max(shift.gained).max(shift.lost);
        }
    }
    let of_body = |body: &BodyFacts<'_>| {
        greatest(
            shifts[body.blocks.clone()]
                .iter()
                .map(|shift| shift.gained.max(shift.lost)),
        )
    };
    let body_shifts = Vec::from_iter(context.bodies.iter().map(of_body));

    let mut table = with_prior(chances);
    let mut add = |name, value: &dyn Fn(&BlockFacts) -> f32| {
        let of_block = |&id| context.facts_of(id).map_or(0.0, value);
        table.push(name, blocks.iter().map(of_block).collect());
    };
    let lines = |block: &BlockFacts| touches[block.index].as_ref().map(|touch| touch.lines);
    let if_touched = |block: &BlockFacts, value: f32| lines(block).map_or(0.0, |_| value);
    add("edit.function", &|_| 1.0);
    add("edit.lines", &|block| (lines(block) > Some(0)).into());
    add("edit.beside-deletion", &|block| {
        (lines(block) == Some(0)).into()
    });
    add("edit.run-by-all", &|block| {
        if_touched(
            block,
            share(block.tally.failing_ran as f32, block.tally.failing as f32),
        )
    });
    add("edit.newly-run", &|block| {
        if_touched(block, shifts[block.index].gained)
    });
    add("edit.run-more-or-less", &|block| {
        if_touched(block, shifts[block.index].recounted)
    });
    add("edit.diverts", &|block| {
        if_touched(block, diverts.get(&block.index).copied().unwrap_or(0.0))
    });
    add("edit.function-diverted", &|block| {
        if_touched(block, body_shifts[block.body])
    });
    table
}

/// How a block's coverage differs from that of the last pass, as shares of the failing tests.
#[derive(Clone, Default)]
struct Shift {
    gained: f32,
    lost: f32,
    /// Run both times, but not as often.
    recounted: f32,
}

impl Shift {
    /// For each of the context's blocks.
    fn of(context: &FeatureContext<'_>) -> Vec<Self> {
        let pairs = Vec::from_iter(context.spectrum.failing.iter().filter_map(|test| {
            let earlier = &test.past.last_pass.as_ref()?.hits;
            (!earlier.is_empty()).then_some([earlier, &test.hits])
        }));
        let mut shifts = vec![Self::default(); context.blocks.len()];
        let part = share(1.0, pairs.len() as f32);
        for pair in pairs {
            let mut counts = FxHashMap::<usize, [u64; 2]>::default();
            for (time, hits) in pair.into_iter().enumerate() {
                for (id, count) in hits.iter() {
                    // Declarations have no earlier coverage.
                    if let Some(block) = context.facts_of(id).filter(|own| own.declared.is_none()) {
                        counts.entry(block.index).or_default()[time] = count;
                    }
                }
            }
            for (index, counts) in counts {
                match counts {
                    [0, _] => shifts[index].gained += part,
                    [_, 0] => shifts[index].lost += part,
                    [then, now] if then != now => shifts[index].recounted += part,
                    _ => {}
                }
            }
        }
        shifts
    }
}
