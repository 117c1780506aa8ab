//! The failing tests against the passing tests most like them: paths and hit counts.

use rayon::prelude::*;

use super::context::{BlockFacts, FeatureContext};
use super::failure_facts::FailureFacts;
use super::{ColumnSet, greatest, log, share};
use crate::spectrum::Test;

/// Tests less alike than this many others say little, and reading them would cost the most.
const NEAREST: usize = 200;

pub(super) fn add(
    columns: &mut ColumnSet<'_>,
    context: &FeatureContext<'_>,
    failures: &[FailureFacts<'_>],
) {
    let has_crashed = failures.iter().any(|failure| failure.has_crashed);
    let counts = failing_counts(context);
    let nearest = nearest(context);
    let seen = compare(context, &counts, &nearest);
    let seen = |block: &BlockFacts| &seen[block.index];

    let best_likeness = nearest.first().map_or(0.0, |test| test.likeness);
    let total_weight: f32 = (0..nearest.len()).map(weight).sum();
    columns.add("near.likeness:down", |block| {
        share(seen(block).likeness, best_likeness)
    });
    columns.add("near.weighted:down", |block| {
        share(seen(block).weight, total_weight)
    });
    columns.count("near.first:up", |block| {
        seen(block).first.unwrap_or(NEAREST)
    });
    columns.add("near.focus:down", |block| seen(block).focus);
    columns.add("near.path-share:down", |block| seen(block).path_share);
    columns.count("near.whole-path:down", |block| seen(block).whole_path);
    columns.count("near.same-path:down", |block| seen(block).same_path);
    columns.count("near.same-counts:down", |block| seen(block).same_counts);

    let count = |block: &BlockFacts| counts[block.index] as f32;
    let most = greatest(context.suspects().map(count));

    let entries =
        |block: &BlockFacts| count(&context.blocks[context.bodies[block.body].blocks.start]);
    columns.add("hits.count:down", |block| log(count(block).min(200.0)));
    columns.flag("hits.once:up", |block| counts[block.index] == 1);
    columns.add("hits.share-of-most:up", |block| {
        share(log(count(block)), log(most))
    });
    columns.flag("hits.runs-away:up", |block| {
        has_crashed && count(block) >= 1000.0
    });
    columns.add("hits.entries:down", |block| log(entries(block).min(200.0)));
    columns.count("hits.same-count:down", |block| seen(block).same_count);
    columns.add("hits.above-passing:up", |block| match seen(block).most {
        0 => 0.0,
        most => (log(count(block)) - log(most as f32)).clamp(0.0, 2.0),
    });
    columns.add("hits.below-passing:up", |block| match seen(block).least {
        Some(least) => (log(least as f32) - log(count(block))).clamp(0.0, 2.0),
        None => 0.0,
    });
    columns.add("hits.in-passing:down", |block| log(seen(block).most as f32));
}

/// How often each block ran in the failing test that ran it least.
fn failing_counts(context: &FeatureContext<'_>) -> Vec<u64> {
    let mut counts = vec![0; context.blocks.len()];
    for (id, count) in (context.spectrum.failing.iter()).flat_map(|test| test.hits.iter()) {
        if let Some(least) = context.facts_of(id).map(|block| &mut counts[block.index]) {
            *least = if *least == 0 {
                count
            } else {
                count.min(*least)
            };
        }
    }
    counts
}

struct Neighbour<'run> {
    test: &'run Test,
    /// The Jaccard index of its blocks and the failing tests'.
    likeness: f32,
    size: f32,
}

/// Most alike first.
fn nearest<'run>(context: &FeatureContext<'run>) -> Vec<Neighbour<'run>> {
    let mut shares = vec![0.0; context.spectrum.block_count()];
    for block in context.suspects() {
        shares[block.id as usize] = block.tally.failing_ran as f32 / block.tally.failing as f32;
    }
    let failing_size: f32 = shares.iter().sum();
    let neighbour = |&test: &&'run Test| {
        let (mut shared, mut size) = (0.0, 0.0);
        for id in test.hits.blocks() {
            shared += shares[id as usize];
            size += 1.0;
        }
        let likeness = share(shared, failing_size + size - shared);
        Neighbour {
            test,
            likeness,
            size,
        }
    };
    let mut all: Vec<_> = context.spectrum.passing.par_iter().map(neighbour).collect();
    all.retain(|test| test.likeness > 0.0);
    all.sort_by(|a, b| b.likeness.total_cmp(&a.likeness));
    all.truncate(NEAREST);
    all
}

fn weight(place: usize) -> f32 {
    1.0 / (place + 1) as f32
}

/// What the neighbours that ran one block did there.
#[derive(Clone, Default)]
struct PassingBehaviour {
    /// The place and the likeness of the nearest.
    first: Option<usize>,
    likeness: f32,
    weight: f32,
    /// High when a small test ran it, since a small test checks more of what it runs.
    focus: f32,
    least: Option<u64>,
    most: u64,
    same_count: usize,
    /// The largest share of the failing path through the function that one of them took too.
    path_share: f32,
    /// How many took all of that path; no more than it; and each step as often.
    whole_path: usize,
    same_path: usize,
    same_counts: usize,
}

fn compare(
    context: &FeatureContext<'_>,
    counts: &[u64],
    nearest: &[Neighbour<'_>],
) -> Vec<PassingBehaviour> {
    let path_lengths = context.sum_by_body(|_| 1.0);
    let mut all = vec![PassingBehaviour::default(); context.blocks.len()];
    let mut hits = Vec::new();
    for (place, neighbour) in nearest.iter().enumerate() {
        hits.clear();
        let own = neighbour.test.hits.iter();
        hits.extend(own.filter_map(|(id, count)| Some((context.facts_of(id)?, count))));
        for path in hits.chunk_by(|a, b| a.0.body == b.0.body) {
            let shared = path.iter().filter(|hit| hit.0.is_suspect).count();
            let path_share = share(shared as f32, path_lengths[path[0].0.body]);
            let is_same = path_share == 1.0 && shared == path.len();
            let has_same_counts = is_same && path.iter().all(|hit| hit.1 == counts[hit.0.index]);
            for &(block, count) in path {
                let seen = &mut all[block.index];
                seen.first.get_or_insert(place);
                seen.likeness = seen.likeness.max(neighbour.likeness);
                seen.weight += weight(place);
                seen.focus = seen.focus.max(neighbour.size.sqrt().recip());
                seen.least = Some(seen.least.map_or(count, |least| least.min(count)));
                seen.most = seen.most.max(count);
                seen.same_count += usize::from(count == counts[block.index]);
                seen.path_share = seen.path_share.max(path_share);
                seen.whole_path += usize::from(path_share == 1.0);
                seen.same_path += usize::from(is_same);
                seen.same_counts += usize::from(has_same_counts);
            }
        }
    }
    all
}
