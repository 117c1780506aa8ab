//! Reads the output of one test binary, or of rustdoc, into a result for each test. No I/O.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::cargo::NameFilter;
use crate::collect::log::{Execution, ExecutionStatus, Phase, UnreportedTests, create_failure};
use crate::failure::{
    Announced, Summary, announcement, failures_in, last_failures_in, parse_panics, reported_name,
};
use crate::process::{Ending, OutputBuffer};
use crate::runner::{HARNESS_OUTPUT_BYTES, PANIC_EXIT_CODE};
use crate::spectrum::{Suite, SuiteKind};

/// The capacity for output that bypasses the harness's capture.
const MAX_UNCAPTURED_BYTES: usize = 8 << 20;

pub(in crate::collect) struct HarnessReader {
    suite: Suite,
    filter: NameFilter,
    thread_count: usize,
    output: OutputBuffer,
    uncaptured_output: OutputBuffer,
    announcements: Vec<Announcement>,
    /// For each "running N tests" of the harness itself, its time. Rustdoc prints several.
    batch_start_times: Vec<Duration>,
    /// The sum of N over those lines.
    expected_count: usize,
    /// The number of harnesses that have started and not printed a summary. Tests can start more.
    depth: usize,
    is_in_report: bool,
    doctest_timeout: Option<Duration>,
}

struct Announcement {
    name: String,
    result: Announced,
    time: Duration,
    batch_index: usize,
    /// Whether it came while a harness that a test started was running, and so may be that one's.
    is_nested: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::collect) enum HarnessLine<'a> {
    /// The harness is about to run this many tests.
    Started(usize),
    Result(&'a str, Announced),
    /// A blank line, the report of failures, or the summary.
    Report,
    /// What a test, or a program that it started, printed.
    Output,
}

pub(in crate::collect) struct BinaryResult {
    pub suite: Suite,
    pub tests: Vec<(String, Execution)>,
    pub unreported: UnreportedTests,
    pub duration: Duration,
    /// The name and the whole captured output of each failed test.
    pub failure_outputs: Vec<(String, String)>,
    /// Whether the harness printed an error and exited before it started a test.
    pub has_start_up_error: bool,
}

impl HarnessReader {
    /// `filter` selected the tests that this process runs.
    pub fn new(suite: Suite, filter: NameFilter, thread_count: usize) -> Self {
        Self {
            suite,
            filter,
            thread_count,
            output: OutputBuffer::new(HARNESS_OUTPUT_BYTES),
            uncaptured_output: OutputBuffer::new(MAX_UNCAPTURED_BYTES),
            announcements: Vec::new(),
            batch_start_times: Vec::new(),
            expected_count: 0,
            depth: 0,
            is_in_report: false,
            doctest_timeout: None,
        }
    }

    pub fn get_suite(&self) -> &Suite {
        &self.suite
    }

    pub fn has_announced_failure(&self) -> bool {
        self.announcements
            .iter()
            .any(|announcement| announcement.result == Announced::Failed)
    }

    /// Returns false while rustdoc compiles merged doctests.
    pub fn is_running_tests(&self) -> bool {
        self.suite.kind != SuiteKind::Doc || self.depth > 0
    }

    /// Records that the running doctests have been killed for exceeding `timeout`.
    pub fn record_doctest_timeout(&mut self, timeout: Duration) {
        self.doctest_timeout = Some(timeout);
    }

    /// Returns whether the unterminated `line` has more than the start of an announcement.
    pub fn is_test_output(&self, line: &str) -> bool {
        !self.suite.has_harness
            || !self.is_in_report
                && announcement(line).is_none_or(|(_, result)| {
                    result == Announced::Unclear && !line.ends_with(" ... ")
                })
    }

    /// `time` is measured from the start of the process.
    pub fn read_line<'a>(&mut self, line: &'a str, time: Duration) -> HarnessLine<'a> {
        let kind = if self.suite.has_harness {
            self.output.push(line.as_bytes());
            self.output.push(b"\n");
            self.classify_line(line, time)
        } else {
            HarnessLine::Output
        };
        let uncaptured = match kind {
            HarnessLine::Output => Some(line),
            HarnessLine::Result(_, Announced::Unclear) => {
                line.split_once(" ... ").map(|(_, rest)| rest)
            }
            _ => (line.is_empty() && !self.is_in_report).then_some(line),
        };
        if let Some(text) = uncaptured {
            self.uncaptured_output.push(text.as_bytes());
            self.uncaptured_output.push(b"\n");
        }
        kind
    }

    fn classify_line<'a>(&mut self, line: &'a str, time: Duration) -> HarnessLine<'a> {
        if let Some(test_count) = parse_test_count(line) {
            self.depth += 1;
            if self.depth == 1 {
                self.batch_start_times.push(time);
                self.expected_count += test_count;
                return HarnessLine::Started(test_count);
            }
        } else if line.starts_with("test result: ") {
            self.depth = self.depth.saturating_sub(1);
            if self.depth == 0 {
                self.is_in_report = false;
                return HarnessLine::Report;
            }
        } else if matches!(line, "failures:" | "successes:") && self.depth == 1 {
            self.is_in_report = true;
        }
        if self.is_in_report || line.is_empty() || line.starts_with("all doctests ran in ") {
            return HarnessLine::Report;
        }
        match announcement(line) {
            Some((name, result)) if self.depth > 0 => {
                self.announcements.push(Announcement {
                    name: remove_padding(name),
                    result,
                    time,
                    batch_index: self.batch_start_times.len() - 1,
                    is_nested: self.depth > 1,
                });
                if self.depth == 1 {
                    HarnessLine::Result(name, result)
                } else {
                    HarnessLine::Output
                }
            }
            _ => HarnessLine::Output,
        }
    }

    /// `is_hung` says whether a process that the user stopped had made no progress for a while.
    pub fn finish(mut self, exit: &Ending, is_hung: bool, duration: Duration) -> BinaryResult {
        let uncaptured = self.uncaptured_output.to_output().text;
        let uncaptured = uncaptured.trim_matches('\n');
        let is_success = *exit == Ending::Exited(0);
        let is_cancelled = *exit == Ending::Stopped && !is_hung;
        let process_failure = || create_failure(exit, false, uncaptured, parse_panics(uncaptured));
        let mut result = BinaryResult {
            suite: self.suite.clone(),
            tests: Vec::new(),
            unreported: UnreportedTests::None,
            duration,
            failure_outputs: Vec::new(),
            has_start_up_error: self.suite.has_harness
                && self.batch_start_times.is_empty()
                && matches!(exit, Ending::Exited(1..))
                && uncaptured.lines().any(|line| line.starts_with("error")),
        };
        if is_cancelled {
            result.unreported = UnreportedTests::NotStarted;
        } else if !self.suite.has_harness {
            let status = if is_success {
                ExecutionStatus::Passed
            } else {
                ExecutionStatus::Failed
            };
            let execution = Execution {
                duration,
                failure: (!is_success).then(process_failure),
                ..Execution::new(Phase::Authoritative, status)
            };
            result.tests.push((self.suite.target.clone(), execution));
            return result;
        }

        let output = self.output.to_output().text;
        let summary = Summary::find(&output).filter(|_| matches!(exit, Ending::Exited(_)));
        let failures = match summary {
            _ if is_success => Vec::new(),
            _ if self.suite.kind == SuiteKind::Doc => failures_in(&output),
            Some(_) => last_failures_in(&output),
            None => Vec::new(),
        };
        let is_complete = summary.is_some() && (is_success || !failures.is_empty());
        self.discard_foreign_announcements();
        result.tests = self.list_tests(&failures, uncaptured, is_complete, is_success);
        result.failure_outputs = failures
            .iter()
            .map(|&(name, output)| (name.to_owned(), output.to_owned()))
            .collect();

        let unreported_count = self.expected_count.saturating_sub(result.tests.len());
        // libtest's own `--fail-fast` prints a summary that leaves tests out.
        let has_started_all = self.batch_start_times.len() > 1
            || summary.is_some_and(|summary| {
                (summary.passed + summary.failed + summary.ignored) as usize >= self.expected_count
            });
        result.unreported = match summary {
            _ if is_cancelled => UnreportedTests::NotStarted,
            _ if !is_complete && !is_success => UnreportedTests::Interrupted {
                failure: process_failure(),
                filter: self.filter,
            },
            None if self.expected_count > 0 => UnreportedTests::ExitedEarly,
            // The output is in a format that we don't read.
            None if !uncaptured.is_empty() => UnreportedTests::Passed(1),
            _ if unreported_count == 0 => UnreportedTests::None,
            _ if is_success || has_started_all => UnreportedTests::Passed(unreported_count),
            _ => UnreportedTests::NotStarted,
        };
        result
    }

    /// If there are more announcements than tests, some came from what the tests printed.
    fn discard_foreign_announcements(&mut self) {
        let filters: [fn(&Announcement) -> bool; 2] = [
            |announcement| !announcement.is_nested,
            |announcement| announcement.result != Announced::Unclear,
        ];
        for is_kept in filters {
            if self.announcements.len() > self.expected_count {
                self.announcements.retain(is_kept);
            }
        }
    }

    /// `failures` are the names and outputs in the harness's final report, which is decisive if
    /// `is_complete` is set.
    fn list_tests(
        &self,
        failures: &[(&str, &str)],
        uncaptured: &str,
        is_complete: bool,
        is_success: bool,
    ) -> Vec<(String, Execution)> {
        let uncaptured_panics = split_by_thread(uncaptured);
        let create_failed = |name: &str, captured: &str| {
            let output = match (captured, uncaptured_panics.get(name)) {
                ("", Some(report)) => report,
                _ => captured,
            };
            let exit = match self.doctest_timeout {
                Some(timeout) if output.contains("SIGKILL") => Ending::TimedOut(timeout),
                _ => Ending::Exited(PANIC_EXIT_CODE),
            };
            Execution {
                failure: Some(create_failure(&exit, true, output, parse_panics(output))),
                ..Execution::new(Phase::Authoritative, ExecutionStatus::Failed)
            }
        };
        let mut outputs: FxHashMap<_, _> = failures
            .iter()
            .map(|&(name, output)| (reported_name(name), output))
            .collect();
        let mut tests = Vec::new();
        for (announcement, duration) in self.announcements.iter().zip(self.estimate_durations()) {
            let name = &announcement.name;
            let create = |status| Execution::new(Phase::Authoritative, status);
            let execution = match (outputs.remove(reported_name(name)), announcement.result) {
                (Some(output), _) => create_failed(name, output),
                (None, Announced::Ignored) => create(ExecutionStatus::Ignored),
                (None, Announced::Passed) => create(ExecutionStatus::Passed),
                (None, _) if is_complete => create(ExecutionStatus::Passed),
                (None, Announced::Failed) if !is_success => create_failed(name, ""),
                // With one thread, the harness prints a test's name before it runs the test.
                (None, _) => continue,
            };
            tests.push((
                name.clone(),
                Execution {
                    duration,
                    ..execution
                },
            ));
        }
        for &(name, output) in failures {
            if outputs.remove(reported_name(name)).is_some() {
                tests.push((name.to_owned(), create_failed(name, output)));
            }
        }
        tests
    }

    /// Returns the duration of each announcement's test. The harness starts its tests in the order
    /// of their names, each as soon as a thread is free, which gives their start times.
    fn estimate_durations(&self) -> Vec<Duration> {
        let mut durations = Vec::new();
        for batch in self
            .announcements
            .chunk_by(|a, b| a.batch_index == b.batch_index)
        {
            let mut start_order: Vec<_> = (0..batch.len()).collect();
            start_order.sort_by_key(|&index| &batch[index].name);
            let mut batch_durations = vec![Duration::ZERO; batch.len()];
            for (position, index) in start_order.into_iter().enumerate() {
                let start_time = match position.checked_sub(self.thread_count) {
                    Some(finished_index) => batch[finished_index].time,
                    None => self.batch_start_times[batch[index].batch_index],
                };
                batch_durations[index] = batch[index].time.saturating_sub(start_time);
            }
            durations.extend(batch_durations);
        }
        durations
    }
}

/// Reads "running N tests".
fn parse_test_count(line: &str) -> Option<usize> {
    let (count, noun) = line.strip_prefix("running ")?.split_once(' ')?;
    let is_tests = noun == "test" || noun.starts_with("tests");
    count.parse().ok().filter(|_| is_tests)
}

/// libtest-mimic pads the "[kind] " before a name in an announcement, and not in its listing.
fn remove_padding(name: &str) -> String {
    match name.split_once("] ") {
        Some((kind, rest)) if kind.starts_with('[') => format!("{kind}] {}", rest.trim_start()),
        _ => name.to_owned(),
    }
}

/// Returns the last panic report of each thread in `output`. A test's thread has the test's name.
fn split_by_thread(output: &str) -> FxHashMap<&str, &str> {
    const HEADING_PREFIX: &str = "thread '";
    let reports = output
        .match_indices(HEADING_PREFIX)
        .filter_map(|(start, _)| {
            let report = output[start..].split("\n\n").next()?;
            Some((report[HEADING_PREFIX.len()..].split_once('\'')?.0, report))
        });
    reports.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spectrum::{Outcome, sample};

    /// Each line arrives one second after the one before.
    fn read_output(output: &str, exit: Ending) -> BinaryResult {
        let suite = sample::test("t", Outcome::Passed, &[]).suite;
        let mut reader = HarnessReader::new(suite, NameFilter::default(), 2);
        for (seconds, line) in (0..).zip(output.lines()) {
            reader.read_line(line, Duration::from_secs(seconds));
        }
        reader.finish(&exit, false, Duration::ZERO)
    }

    fn describe(result: &BinaryResult) -> String {
        let tests = result
            .tests
            .iter()
            .map(|(name, run)| format!("{name} {:?}, ", run.status));
        let unreported = format!("{:?}", result.unreported);
        tests.collect::<String>() + unreported.split(' ').next().unwrap()
    }

    fn format_summary(passed: u32, failed: u32) -> String {
        format!("test result: _. {passed} passed; {failed} failed; 0 ignored; 0 measured\n")
    }

    #[test]
    fn results_follow_the_report_and_the_exit() {
        let report = "\nfailures:\n\n---- b stdout ----\ntest c ... ok\n\nfailures:\n    b\n\n";
        let (failed, abort) = (Ending::Exited(101), Ending::Crashed("SIGABRT".into()));
        let nested = format!(
            "running 1 test\ntest inner ... FAILED\n{}",
            format_summary(0, 1)
        );
        let table = [
            (
                format!(
                    "running 2 tests\ntest a ... ok\ntest b ... FAILED\n{report}{}",
                    format_summary(1, 1)
                ),
                failed.clone(),
                "a Passed, b Failed, None",
            ),
            (
                format!(
                    "running 1 test\ntest a ... printed\nok\n{}",
                    format_summary(1, 0)
                ),
                Ending::Exited(0),
                "a Passed, None",
            ),
            (
                format!(
                    "running 1 test\n{nested}test a ... ok\n{}",
                    format_summary(1, 0)
                ),
                Ending::Exited(0),
                "a Passed, None",
            ),
            (
                format!(
                    "running 3 tests\n..b --- FAILED\n{report}{}",
                    format_summary(2, 1)
                ),
                failed.clone(),
                "b Failed, Passed(2)",
            ),
            (
                format!(
                    "running 3 tests\ntest b ... FAILED\n{report}{}",
                    format_summary(0, 1)
                ),
                failed,
                "b Failed, NotStarted",
            ),
            (
                "running 2 tests\ntest a ... ok\ntest b ... ".into(),
                abort,
                "a Passed, Interrupted",
            ),
            (
                "running 2 tests\ntest a ... FAILED\n".into(),
                Ending::Exited(0),
                "ExitedEarly",
            ),
            (
                "running 2 tests\ntest a ... ok\n".into(),
                Ending::Stopped,
                "a Passed, NotStarted",
            ),
        ];
        for (output, exit, expected) in table {
            assert_eq!(describe(&read_output(&output, exit)), expected, "{output}");
        }
    }

    #[test]
    fn duration_counts_from_when_a_thread_became_free() {
        let output = "running 3 tests\ntest b ... ok\ntest c ... ok\n\ntest a ... ok\n";
        let result = read_output(output, Ending::Stopped);
        let seconds: Vec<_> = result
            .tests
            .iter()
            .map(|(_, run)| run.duration.as_secs())
            .collect();
        assert_eq!(seconds, [1, 1, 4]);
    }

    #[test]
    fn uncaptured_panic_is_assigned_to_its_test() {
        let output = format!(
            "running 1 test\n\nthread 'b' (7) panicked at src/lib.rs:3:5:\nwrong\ntest b ... FAILED\n\nfailures:\n\nfailures:\n    b\n\n{}",
            format_summary(0, 1)
        );
        let result = read_output(&output, Ending::Exited(101));
        assert_eq!(
            result.tests[0].1.failure.as_ref().unwrap().panics[0].message,
            "wrong"
        );
    }
}
