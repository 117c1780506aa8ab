//! Orders the coverage runs, so that the time budget goes to those that inform the ranking most. No I/O.

use std::time::Duration;

use super::text_similarity::{TermVector, compute_similarities};
use super::{Priority, TestSources, get_module, order_by_priority};
use crate::collect::log::{ExecutionLog, ExecutionStatus, TestId, TestLog};
use crate::collect::plan::ScheduledTest;
use crate::collect::{FailureMode, Options};
use crate::memory::{Memory, Recollection};
use crate::spectrum::{SuiteKind, TestRunner};

/// The time budget, as a fraction of the whole suite's duration, and its minimum.
const BUDGET_FRACTION: f64 = 0.10;
const FAIL_FAST_BUDGET_FRACTION: f64 = 0.05;
const MIN_BUDGET: Duration = Duration::from_millis(600);
/// Further failures add less to a ranking than passing tests do.
const MAX_REQUIRED_FAILURE_COUNT: usize = 8;
/// Without a budget every failure runs, and only this many are repeated to detect flakiness.
const MAX_RETRIED_FAILURE_COUNT: usize = 32;
const MAX_TRACED_FAILURE_COUNT: usize = 4;
/// A slower binary is not run whole to explain a failure that does not reproduce.
const MAX_WHOLE_BINARY_DURATION: Duration = Duration::from_secs(10);
/// The relevance of a test whose cached coverage is still valid.
const CACHED_RELEVANCE: f32 = 0.02;
/// The time that it takes to start a process and read its profile.
const PROCESS_COST: Duration = Duration::from_millis(5);
/// After the required failures, this many passing tests run for each further failure.
const PASSES_PER_FAILURE: usize = 2;

pub(in crate::collect) struct ScheduleInput<'a> {
    pub log: &'a ExecutionLog,
    pub options: &'a Options,
    pub cache: &'a Memory,
    /// Returns the cached coverage held against the new build, and the sources of the tests. Both
    /// are needed only with a time budget.
    pub context: Option<(&'a Recollection<'a>, &'a TestSources<'a>)>,
    pub worker_count: usize,
}

pub(in crate::collect) struct CoverageSchedule {
    pub tests: Vec<ScheduledTest>,
    /// `None` if every test is to be covered.
    pub budget: Option<Duration>,
}

pub(in crate::collect) fn schedule_coverage_runs(input: &ScheduleInput<'_>) -> CoverageSchedule {
    let ScheduleInput { log, options, .. } = *input;
    let durations: Vec<_> = log
        .tests
        .iter()
        .map(|test| input.get_duration(test))
        .collect();
    let budget = input
        .context
        .is_some()
        .then(|| input.compute_budget(&durations));
    let (mut failures, mut others) = (Vec::new(), Vec::new());
    for (index, test) in log.tests.iter().enumerate() {
        let status = test.authoritative.status;
        let may_have_failed =
            status.is_failure() || matches!(status, ExecutionStatus::Interrupted { .. });
        if options.reports_on(&log.get_suite(test).suite, &test.name, may_have_failed) {
            match status {
                ExecutionStatus::Failed | ExecutionStatus::Interrupted { was_running: true } => {
                    failures.push(index)
                }
                _ => others.push(index),
            }
        }
    }
    let required_count = input.order_failures(&mut failures, &durations, budget);
    input.order_passing_tests(&mut others, &failures[..required_count], &durations);

    let mut order = failures[..required_count].to_vec();
    let mut further_failures = failures[required_count..].iter();
    for chunk in others.chunks(PASSES_PER_FAILURE) {
        order.extend(chunk.iter().chain(further_failures.next()));
    }
    order.extend(further_failures);

    let mut suite_statistics = vec![(0, Duration::ZERO); log.suites.len()];
    for (test, duration) in log.tests.iter().zip(&durations) {
        let (run_count, max_duration) = &mut suite_statistics[test.suite.0];
        *run_count += usize::from(test.authoritative.status != ExecutionStatus::Ignored);
        *max_duration = duration.unwrap_or_default().max(*max_duration);
    }
    let schedule_test = |(position, index): (usize, usize)| {
        let test = &log.tests[index];
        let suite = log.get_suite(test);
        let (run_count, max_sibling_duration) = suite_statistics[test.suite.0];
        let is_doctest = suite.suite.kind == SuiteKind::Doc;
        // A hang is ended from outside, which would end its tracer too.
        let is_traceable = test.authoritative.status == ExecutionStatus::Failed
            && !test
                .authoritative
                .failure
                .as_ref()
                .is_some_and(|failure| failure.cause.is_hang());
        ScheduledTest {
            id: TestId(index),
            is_required: position < required_count,
            is_traced: position < required_count.min(MAX_TRACED_FAILURE_COUNT)
                && is_traceable
                && !is_doctest,
            can_run_whole_binary: suite.duration <= budget.unwrap_or(MAX_WHOLE_BINARY_DURATION),
            has_siblings: run_count > 1 && !is_doctest && options.runner == TestRunner::Cargo,
            expected_duration: durations[index],
            max_sibling_duration,
        }
    };
    CoverageSchedule {
        tests: order.into_iter().enumerate().map(schedule_test).collect(),
        budget,
    }
}

impl ScheduleInput<'_> {
    /// Returns the duration of `test` in the authoritative run, or else in an earlier one.
    fn get_duration(&self, test: &TestLog) -> Option<Duration> {
        match test.authoritative.status {
            ExecutionStatus::NotRun | ExecutionStatus::Interrupted { .. } => {
                let record = self
                    .cache
                    .record(&self.log.get_suite(test).suite, &test.name)?;
                Some(Duration::from_millis(record.milliseconds?.into()))
            }
            _ => Some(test.authoritative.duration),
        }
    }

    fn compute_budget(&self, durations: &[Option<Duration>]) -> Duration {
        let tests = self.log.tests.iter().zip(durations);
        let not_run =
            tests.filter(|(test, _)| test.authoritative.status == ExecutionStatus::NotRun);
        let not_run_time: Duration = not_run.filter_map(|(_, duration)| *duration).sum();
        let run_time: Duration = self.log.suites.iter().map(|suite| suite.duration).sum();
        let fraction = match self.options.failure_mode {
            FailureMode::FailFast => FAIL_FAST_BUDGET_FRACTION,
            _ => BUDGET_FRACTION,
        };
        (run_time + not_run_time / self.worker_count as u32)
            .mul_f64(fraction)
            .max(MIN_BUDGET)
    }

    /// Puts the failures that are required first, and returns their number.
    fn order_failures(
        &self,
        failures: &mut Vec<usize>,
        durations: &[Option<Duration>],
        budget: Option<Duration>,
    ) -> usize {
        // Neighbours tend to share a cause. Reversing the bits of the positions spreads them out.
        let mut positions: Vec<_> = (0..failures.len()).collect();
        positions.sort_by_key(|position| position.reverse_bits());
        *failures = positions
            .into_iter()
            .map(|position| failures[position])
            .collect();

        let is_named = |index: usize| {
            let test = &self.log.tests[index];
            // Which of the interrupted tests has failed is not known yet.
            test.authoritative.status != ExecutionStatus::Failed
                || self
                    .options
                    .failing
                    .iter()
                    .any(|name| test.name.contains(name))
        };
        let max_count = budget.map_or(MAX_RETRIED_FAILURE_COUNT, |_| MAX_REQUIRED_FAILURE_COUNT);
        let budget = budget.unwrap_or(Duration::MAX);
        let get_duration = |index: usize| durations[index].unwrap_or_default();
        failures.sort_by_key(|&index| (!is_named(index), get_duration(index).max(budget / 4)));
        let mut total = Duration::ZERO;
        let required = failures
            .iter()
            .enumerate()
            .take_while(|&(position, &index)| {
                total += get_duration(index);
                is_named(index) || position == 0 || position < max_count && total <= budget
            });
        required.count()
    }

    /// With a budget, the tests that are most similar to `failures` come first, since they
    /// distinguish the faulty code from the rest. Without one, the longest come first.
    fn order_passing_tests(
        &self,
        indices: &mut Vec<usize>,
        failures: &[usize],
        durations: &[Option<Duration>],
    ) {
        let Some((recollection, sources)) = self.context else {
            indices.sort_by_key(|&index| std::cmp::Reverse(durations[index]));
            return;
        };
        let log = self.log;
        let find_body = |index: usize| {
            let test = &log.tests[index];
            let function = sources.find_function(&log.get_suite(test).suite.target, &test.name);
            function.map(|function| function.body)
        };
        let create_terms = |indices: &[usize]| {
            let names = indices.iter().flat_map(|&index| {
                let test = &log.tests[index];
                [test.name.as_str(), &log.get_suite(test).suite.target]
            });
            TermVector::new(names, indices.iter().filter_map(|&index| find_body(index)))
        };
        let documents: Vec<_> = indices
            .iter()
            .map(|&index| create_terms(&[index]))
            .collect();
        let similarities = compute_similarities(&documents, &create_terms(failures));
        let priorities: Vec<_> = indices
            .iter()
            .zip(similarities)
            .map(|(&index, similarity)| {
                let test = &log.tests[index];
                let record = self.cache.record(&log.get_suite(test).suite, &test.name);
                let is_cached = record.is_some_and(|record| {
                    record.measured_at.is_some() && !recollection.is_outdated(record)
                });
                Priority {
                    relevance: if is_cached { CACHED_RELEVANCE } else { 1.0 },
                    similarity,
                    cost: durations[index].unwrap_or(PROCESS_COST) + PROCESS_COST,
                    group: (test.suite.0, get_module(&test.name)),
                }
            })
            .collect();
        *indices = order_by_priority(&priorities)
            .into_iter()
            .map(|position| indices[position])
            .collect();
    }
}
