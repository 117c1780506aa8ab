//! Divides an authoritative run into batches, each of which is one process. No I/O.

use std::time::Duration;

use super::likely_failures::Candidate;
use crate::cargo::{HarnessArguments, NameFilter};
use crate::collect::FailureMode;
use crate::spectrum::{DoctestName, Suite, SuiteKind};

/// Each stage ends when this fraction of the expected time is reached. A failure ends the run only
/// after its batch, so early stages are small. Every batch leaves threads idle, so later ones are large.
const STAGE_FRACTIONS: [f64; 7] = [0.01, 0.03, 0.07, 0.15, 0.3, 0.5, 0.75];
/// The limit on the filters of one command line.
const MAX_FILTER_BYTES: usize = if cfg!(windows) { 24_000 } else { 200_000 };
/// The space that `--skip` and the argument pointers take beside each filter.
const FILTER_OVERHEAD_BYTES: usize = 24;

pub(in crate::collect) struct SuiteOptions<'a> {
    pub suite: &'a Suite,
    pub harness: HarnessArguments,
    pub accepts_several_filters: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::collect) struct Batch {
    pub suite_index: usize,
    /// If it includes no pattern, the batch has all the remaining tests of the suite.
    pub filter: NameFilter,
    pub is_skipped_after_failure: bool,
}

/// Returns batches that together run every selected test exactly once: first the tests that
/// `failing` names, then `candidates` in their order, and then the rest in cargo's order.
pub(in crate::collect) fn plan_batches(
    suites: &[SuiteOptions<'_>],
    failing: &[String],
    candidates: &[Candidate],
    mode: FailureMode,
) -> Vec<Batch> {
    let mut planner = BatchPlanner {
        suites,
        batches: Vec::new(),
        used_patterns: vec![Vec::new(); suites.len()],
        is_finished: vec![false; suites.len()],
    };
    for (suite_index, options) in suites.iter().enumerate() {
        for name in failing {
            planner.add_named_tests(suite_index, options.suite, name);
        }
    }
    for stage in split_into_stages(candidates, suites) {
        let mut patterns_by_suite: Vec<(usize, Vec<Option<&str>>)> = Vec::new();
        for candidate in stage {
            let pattern = candidate.pattern.as_deref();
            match patterns_by_suite
                .iter_mut()
                .find(|(index, _)| *index == candidate.suite_index)
            {
                Some((_, patterns)) => patterns.push(pattern),
                None => patterns_by_suite.push((candidate.suite_index, vec![pattern])),
            }
        }
        for (suite_index, patterns) in patterns_by_suite {
            match patterns.into_iter().collect::<Option<Vec<_>>>() {
                Some(patterns) if suites[suite_index].accepts_several_filters => {
                    planner.add_patterns(suite_index, &patterns, true);
                }
                _ => planner.add_remainder(suite_index, true),
            }
        }
    }
    // With only `--failing`, no binary may hide the failure of a later one.
    let first_remainder = planner.batches.len();
    (0..suites.len()).for_each(|suite_index| planner.add_remainder(suite_index, true));
    if mode != FailureMode::FailFast && first_remainder == 0 {
        planner
            .batches
            .iter_mut()
            .for_each(|batch| batch.is_skipped_after_failure = false);
    }
    planner.batches
}

/// The first stage has the tests that failed last time, if there are any.
fn split_into_stages<'a>(
    candidates: &'a [Candidate],
    suites: &[SuiteOptions<'_>],
) -> Vec<&'a [Candidate]> {
    let min_stage_length = suites
        .first()
        .map_or(1, |options| options.harness.get_thread_count());
    let get_weight =
        |candidate: &Candidate| candidate.expected_duration + Duration::from_micros(100);
    let total: Duration = candidates.iter().map(get_weight).sum();
    let failed_count = candidates
        .iter()
        .take_while(|candidate| candidate.has_failed)
        .count();
    let (failed, mut remaining) = candidates.split_at(failed_count);
    let (mut stages, mut elapsed) = (vec![failed], Duration::ZERO);
    for fraction in STAGE_FRACTIONS {
        let mut length = 0;
        while length < remaining.len()
            && (length < min_stage_length || elapsed < total.mul_f64(fraction))
        {
            elapsed += get_weight(&remaining[length]);
            length += 1;
        }
        let (stage, rest) = remaining.split_at(length);
        stages.push(stage);
        remaining = rest;
    }
    stages
}

struct BatchPlanner<'a> {
    suites: &'a [SuiteOptions<'a>],
    batches: Vec<Batch>,
    /// For each suite, the patterns of its batches so far.
    used_patterns: Vec<Vec<String>>,
    is_finished: Vec<bool>,
}

impl BatchPlanner<'_> {
    /// Adds the tests of a suite whose names contain `name`.
    fn add_named_tests(&mut self, suite_index: usize, suite: &Suite, name: &str) {
        let doctest = DoctestName::parse(name);
        if suite.kind == SuiteKind::Doc {
            // Rustdoc splits a filter at spaces, and takes long to start.
            let pattern = doctest.map_or(name, |doctest| doctest.filter());
            if !pattern.contains(char::is_whitespace) {
                self.add_patterns(suite_index, &[pattern], doctest.is_none());
            }
        } else if !suite.has_harness {
            if suite.target.contains(name) {
                self.add_remainder(suite_index, false);
            }
        } else if doctest.is_none() {
            self.add_patterns(suite_index, &[name], false);
        }
    }

    fn add_patterns(
        &mut self,
        suite_index: usize,
        patterns: &[&str],
        is_skipped_after_failure: bool,
    ) {
        let harness = &self.suites[suite_index].harness;
        // In the user's output format, the tests of several batches could not be counted.
        if self.is_finished[suite_index] || harness.has_format {
            return;
        }
        let used = &mut self.used_patterns[suite_index];
        let skipped = used.clone();
        let measure = |pattern: &str| pattern.len() + FILTER_OVERHEAD_BYTES;
        let mut byte_count: usize = used.iter().map(|pattern| measure(pattern)).sum();
        for &pattern in patterns {
            let has_run = skipped.iter().any(|earlier| pattern.contains(earlier));
            if !has_run && harness.admits_filter(pattern) && byte_count < MAX_FILTER_BYTES {
                byte_count += measure(pattern);
                used.push(pattern.to_owned());
            }
        }
        let included = used[skipped.len()..].to_vec();
        if !included.is_empty() {
            self.batches.push(Batch {
                suite_index,
                filter: NameFilter { included, skipped },
                is_skipped_after_failure,
            });
        }
    }

    fn add_remainder(&mut self, suite_index: usize, is_skipped_after_failure: bool) {
        if !std::mem::replace(&mut self.is_finished[suite_index], true) {
            self.batches.push(Batch {
                suite_index,
                filter: NameFilter {
                    included: Vec::new(),
                    skipped: self.used_patterns[suite_index].clone(),
                },
                is_skipped_after_failure,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::spectrum::{Outcome, sample};

    /// The candidates and the real tests are drawn apart, and many names are substrings of others.
    #[test]
    fn every_test_is_in_exactly_one_batch() {
        let mut random = rand_pcg::Pcg32::seed_from_u64(1);
        let suite = sample::test("t", Outcome::Passed, &[]).suite;
        let suites = [true, true, false].map(|accepts_several_filters| SuiteOptions {
            suite: &suite,
            harness: HarnessArguments::parse(&["--test-threads=2".into()]),
            accepts_several_filters,
        });
        for _ in 0..50 {
            let mut draw_test = || {
                (
                    random.random_range(0..3),
                    random.random_range(0..300).to_string(),
                )
            };
            let candidates: Vec<_> = (0..40)
                .map(|_| draw_test())
                .map(|(suite_index, name)| Candidate {
                    suite_index,
                    pattern: Some(name),
                    expected_duration: Duration::from_millis(10),
                    has_failed: false,
                })
                .collect();
            let failing = [draw_test().1];
            let batches = plan_batches(&suites, &failing, &candidates, FailureMode::FailFast);
            assert_eq!(batches[0].filter.included, failing);
            for (suite_index, name) in (0..100).map(|_| draw_test()) {
                let matching = batches.iter().filter(|batch| {
                    batch.suite_index == suite_index && batch.filter.matches(&name)
                });
                assert_eq!(matching.count(), 1, "{name}");
            }
        }
    }
}
