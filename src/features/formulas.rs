//! The spectrum: scores, and where they place a block among the suspects.

use rustc_hash::{FxHashMap, FxHashSet};

use super::context::{BlockFacts, FeatureContext};
use super::{ColumnSet, greatest, log, share};
use crate::score::Scorer;

pub(super) fn add(columns: &mut ColumnSet<'_>, context: &FeatureContext<'_>) {
    add_scores(columns, context);

    let failing_share =
        |block: &BlockFacts| share(block.tally.failing_ran as f32, block.tally.failing as f32);
    let passing = |block: &BlockFacts| block.tally.passing_ran as f32;
    columns.add("spectrum.suspicion:up", |block| context.suspicion(block));
    columns.add("spectrum.failing-share:up", failing_share);
    columns.flag("spectrum.all-failing:up", |block| {
        failing_share(block) == 1.0
    });
    columns.add("spectrum.passing:down", |block| log(passing(block)));
    columns.flag("spectrum.no-passing:up", |block| passing(block) == 0.0);
    columns.add("spectrum.passing-share:down", |block| {
        share(passing(block), block.tally.passing as f32)
    });

    let among_blocks = Distribution::among(context.suspects().map(|block| block.ochiai));
    columns.count("spectrum.ahead:down", |block| {
        among_blocks.ahead(block.ochiai)
    });
    columns.count("spectrum.tied:down", |block| {
        among_blocks.tied(block.ochiai)
    });
    columns.add("spectrum.place:down", |block| {
        log(among_blocks.place(block.ochiai))
    });

    let best = context.greatest_by_body(|block| block.ochiai);
    let functions = Distribution::among(best.iter().copied());
    let entered = context.greatest_by_body(passing);
    let suspects = context.sum_by_body(|_| 1.0);
    let at_best = context.sum_by_body(|block| (block.ochiai == best[block.body]).into());
    let total = context.sum_by_body(|block| context.suspicion(block));
    columns.add("function.suspicion:up", |block| {
        share(best[block.body], context.best)
    });
    columns.add("function.mean-suspicion:up", |block| {
        share(total[block.body], suspects[block.body])
    });
    columns.add("function.place:down", |block| {
        log(functions.place(best[block.body]))
    });
    columns.add("function.passing:down", |block| log(entered[block.body]));
    columns.add("function.suspects:down", |block| log(suspects[block.body]));
    columns.add("function.at-best:up", |block| log(at_best[block.body]));
    columns.add("function.share-of-best:up", |block| {
        share(block.ochiai, best[block.body])
    });
    columns.add("function.entry-share:down", |block| {
        (passing(block) + 1.0) / (entered[block.body].max(passing(block)) + 1.0)
    });

    let mut by_file = FxHashMap::<&str, f32>::default();
    for (body, &best) in context.bodies.iter().zip(&best) {
        let file = by_file.entry(body.path).or_default();
        *file = file.max(best);
    }
    columns.add("spectrum.file-suspicion:up", |block| {
        share(by_file[context.bodies[block.body].path], context.best)
    });
    let ties: FxHashSet<_> = (context.suspects())
        .map(|block| (block.ochiai.to_bits(), block.body))
        .collect();
    let ties = Distribution::among(ties.iter().map(|tie| f32::from_bits(tie.0)));
    columns.count("spectrum.functions-tied:down", |block| {
        ties.tied(block.ochiai)
    });
}

/// Every formula and constrained selector, for the block and as the best of its function.
fn add_scores(columns: &mut ColumnSet<'_>, context: &FeatureContext<'_>) {
    let ids: Vec<_> = context.blocks.iter().map(|block| block.id).collect();
    for scorer in Scorer::voters() {
        let [own, function] = ["score", "function-score"].map(|of| format!("{of}.{scorer}"));
        if !columns.wants(&own) && !columns.wants(&function) {
            continue;
        }
        let scores = scorer.scores(context.spectrum, &ids);
        let least = (context.suspects().map(|block| scores[block.index])).fold(f64::MAX, f64::min);
        let lead = |block: &BlockFacts| (scores[block.index] - least) as f32;
        let range = greatest(context.suspects().map(lead));
        let best = context.greatest_by_body(lead);
        columns.add(&own, |block| share(lead(block), range).clamp(0.0, 1.0));
        columns.add(&function, |block| share(best[block.body], range));
    }
}

/// Tells where any value would stand among some others.
pub(super) struct Distribution {
    descending: Vec<f32>,
}

impl Distribution {
    pub fn among(values: impl Iterator<Item = f32>) -> Self {
        let mut descending: Vec<_> = values.collect();
        descending.sort_unstable_by(|a, b| b.total_cmp(a));
        Self { descending }
    }

    fn ahead(&self, value: f32) -> usize {
        self.descending.partition_point(|&other| other > value)
    }

    fn tied(&self, value: f32) -> usize {
        self.descending.partition_point(|&other| other >= value) - self.ahead(value)
    }

    /// With ties broken at random, on average.
    pub fn place(&self, value: f32) -> f32 {
        self.ahead(value) as f32 + self.tied(value) as f32 / 2.0
    }
}
