//! Orders tests: the likeliest failures for `--fail-fast`, and the most informative coverage runs
//! after a failure.

mod batches;
mod coverage_order;
mod likely_failures;
mod test_sources;
mod text_similarity;

use std::time::Duration;

use rustc_hash::FxHashMap;

pub(super) use batches::{Batch, SuiteOptions, plan_batches};
pub(super) use coverage_order::{CoverageSchedule, ScheduleInput, schedule_coverage_runs};
pub(super) use likely_failures::rank_likely_failures;
pub(super) use test_sources::TestSources;

/// How much more the most similar test counts than one that shares no term.
const SIMILARITY_WEIGHT: f32 = 30.0;

/// What decides a test's position in an order.
struct Priority<'a> {
    /// How useful the test is expected to be, before its similarity and cost are considered.
    relevance: f32,
    /// From 0 to 1.
    similarity: f32,
    cost: Duration,
    /// A suite's index and a module. Tests of one module tend to run the same code.
    group: (usize, &'a str),
}

/// Returns the indices of `priorities`, best first. Within a group, the second test counts half as
/// much as the first, the third a third, and so on.
fn order_by_priority(priorities: &[Priority<'_>]) -> Vec<usize> {
    let compute_score = |priority: &Priority<'_>| {
        priority.relevance * (1.0 + SIMILARITY_WEIGHT * priority.similarity.powi(2))
            / priority.cost.as_secs_f32().sqrt()
    };
    let mut scores: Vec<_> = priorities.iter().map(compute_score).collect();
    let mut order: Vec<_> = (0..priorities.len()).collect();
    order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    let mut group_sizes = FxHashMap::<_, f32>::default();
    for &index in &order {
        let size = group_sizes.entry(priorities[index].group).or_default();
        *size += 1.0;
        scores[index] /= *size;
    }
    order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    order
}

fn get_module(test_name: &str) -> &str {
    test_name.rsplit_once("::").map_or("", |(module, _)| module)
}
