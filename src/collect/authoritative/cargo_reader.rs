//! Splits the output of `cargo test` into its build and its test binaries.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::RunContext;
use super::harness_reader::{BinaryResult, HarnessLine, HarnessReader};
use super::output_stream::{self, LineReader};
use crate::cargo::{self, BuildMessages, NameFilter};
use crate::failure::Announced;
use crate::process::{Ending, KillScope};
use crate::runner::{OutputStream, PANIC_EXIT_CODE};
use crate::spectrum::{Suite, SuiteKind};

/// When the user stops the run, a binary that has reported nothing for this long counts as hung.
pub(super) const MIN_HANG_DURATION: Duration = Duration::from_secs(1);
/// Cargo prints one of these after each binary that fails.
const FAILURE_MARKERS: [&str; 2] = [
    "error: test failed, to rerun pass ",
    "error: doctest failed, to rerun pass ",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CargoRole {
    RunsTests,
    /// Cargo starts our shims in place of the tests.
    RecordsInvocations,
    /// There is no cargo: the process is a test binary or rustdoc.
    Absent,
}

pub(super) struct CargoReader<'a, 'scope, 'env> {
    context: &'a RunContext<'a, 'scope, 'env>,
    role: CargoRole,
    shows_harness_output: bool,
    pub messages: BuildMessages,
    binary: Option<RunningBinary>,
    results: Vec<BinaryResult>,
    is_in_failure_list: bool,
}

struct RunningBinary {
    reader: HarnessReader,
    start_time: Instant,
    progress_time: Instant,
    /// What cargo has said about its exit.
    reported_exit: Option<Ending>,
    /// Set if we killed it, or if the user stopped it while it was hung.
    forced_exit: Option<Ending>,
}

impl<'a, 'scope, 'env> CargoReader<'a, 'scope, 'env> {
    pub fn new(context: &'a RunContext<'a, 'scope, 'env>, role: CargoRole) -> Self {
        Self {
            context,
            role,
            shows_harness_output: context.shows_harness_output(),
            messages: BuildMessages::default(),
            binary: None,
            results: Vec::new(),
            is_in_failure_list: false,
        }
    }

    pub fn read_process(&mut self, command: Command) -> Result<Ending> {
        let observer = self.context.observer;
        let exit = output_stream::read_process(command, true, self, observer)?;
        let binary_exit = match (&exit, self.role) {
            (Ending::Stopped, _) | (_, CargoRole::Absent) => Some(exit.clone()),
            _ => None,
        };
        self.finish_binary(binary_exit);
        Ok(exit)
    }

    pub fn take_results(&mut self) -> Vec<BinaryResult> {
        std::mem::take(&mut self.results)
    }

    pub fn start_binary(&mut self, suite: Suite, filter: NameFilter, thread_count: usize) {
        self.finish_binary(None);
        self.binary = Some(RunningBinary {
            reader: HarnessReader::new(suite, filter, thread_count),
            start_time: Instant::now(),
            progress_time: Instant::now(),
            reported_exit: None,
            forced_exit: None,
        });
        self.record_progress();
    }

    /// Without an `exit`, uses what cargo has reported. It reports nothing for a success.
    fn finish_binary(&mut self, exit: Option<Ending>) {
        let Some(binary) = self.binary.take() else {
            return;
        };
        self.context.observer.ended(0);
        self.context.observer.end_stage();
        let is_hung = binary.forced_exit.is_some();
        let exit = binary.forced_exit.or(exit).or(binary.reported_exit);
        let exit = exit.unwrap_or(Ending::Exited(0));
        let had_announced_failure = binary.reader.has_announced_failure();
        let result = binary
            .reader
            .finish(&exit, is_hung, binary.start_time.elapsed());
        if result.has_failure() && !had_announced_failure && !result.has_start_up_error {
            self.context.announce_failure(&result.suite.target);
        }
        for (name, output) in &result.failure_outputs {
            self.context.show_failure_output(name, output);
        }
        self.results.push(result);
    }

    fn record_progress(&mut self) {
        if let Some(binary) = &mut self.binary {
            binary.progress_time = Instant::now();
            let description = format!("a test of `{}`", binary.reader.get_suite().target);
            self.context.observer.started(0, &description);
        }
    }

    fn is_building(&self) -> bool {
        self.role != CargoRole::Absent && self.messages.is_success.is_none()
    }

    /// Returns the suite that cargo starts with `line`. The line can follow a test's unterminated output.
    fn parse_suite_start(&self, line: &str) -> Result<Option<Suite>> {
        let metadata = &self.context.workspace.metadata;
        if let Some((_, crate_name)) = line.rsplit_once("   Doc-tests ") {
            return Ok(self.messages.find_doctest_suite(crate_name, metadata));
        }
        let Some((_, command)) = line.split_once("     Running ") else {
            return Ok(None);
        };
        // The file name contains a hash, so a cargo that a test starts names other binaries.
        let mut executables = self.messages.list_test_executables();
        let found = executables.find(|(path, _)| {
            path.file_name()
                .is_some_and(|name| command.contains(&*name.to_string_lossy()))
        });
        found
            .map(|(path, artifact)| cargo::identify_suite(path, artifact, metadata))
            .transpose()
    }

    fn read_cargo_line(&mut self, line: &str) -> Result<Option<OutputStream>> {
        let was_building = self.is_building();
        if self.messages.read_line(line)? {
            if was_building && self.messages.is_success == Some(true) {
                self.context.tasks.start_snapshot(&self.messages);
            }
            let is_requested =
                was_building && self.context.options.selection.requests_json_messages();
            return Ok(is_requested.then_some(OutputStream::Requested));
        }
        let is_about_shim = !was_building && self.role == CargoRole::RecordsInvocations;
        let is_hidden = is_status_line(line)
            && (self.context.options.style.quiet || is_about_shim && !line.contains("Finished"));
        Ok((!is_hidden).then_some(OutputStream::Diagnostic))
    }

    fn read_test_line(&mut self, line: &str) -> Option<OutputStream> {
        let binary = self.binary.as_mut()?;
        let observer = self.context.observer;
        let kind = binary.reader.read_line(line, binary.start_time.elapsed());
        match kind {
            HarnessLine::Started(test_count) if !self.shows_harness_output => {
                observer.stage("Testing", test_count);
            }
            HarnessLine::Result(name, result) => {
                observer.advanced();
                if result == Announced::Failed {
                    self.context.announce_failure(name);
                }
            }
            _ => {}
        }
        if matches!(kind, HarnessLine::Started(_) | HarnessLine::Result(..)) {
            self.record_progress();
        }
        match kind {
            _ if self.shows_harness_output => Some(OutputStream::Requested),
            HarnessLine::Output | HarnessLine::Result(_, Announced::Unclear) => {
                Some(OutputStream::Diagnostic)
            }
            _ => None,
        }
    }

    /// Reads cargo's report of a failed binary, and returns whether `line` is part of one.
    fn read_exit_report(&mut self, line: &str) -> bool {
        let Some(binary) = &mut self.binary else {
            return false;
        };
        if let Some(index) = FAILURE_MARKERS.iter().find_map(|marker| line.find(marker)) {
            binary
                .reader
                .read_line(&line[..index], binary.start_time.elapsed());
            binary.reported_exit = Some(Ending::Exited(PANIC_EXIT_CODE));
            return true;
        }
        let is_continuation = line.is_empty()
            || ["Caused by:", "  ", "note: ", "error: "]
                .iter()
                .any(|prefix| line.starts_with(prefix));
        if !is_continuation {
            // The binary is still running, so that report came from a cargo that a test started.
            binary.reported_exit = None;
        } else if binary.reported_exit.is_some() {
            if let Some(exit) = parse_exit(line) {
                binary.reported_exit = Some(exit);
            } else if line.starts_with("  could not execute process") {
                binary
                    .reader
                    .read_line(&format!("error: {}", line.trim()), Duration::ZERO);
                return false;
            }
        }
        binary.reported_exit.is_some()
    }
}

impl LineReader for CargoReader<'_, '_, '_> {
    fn read_line(&mut self, line: &str) -> Result<Option<OutputStream>> {
        if self.role == CargoRole::Absent {
            return Ok(self.read_test_line(line));
        }
        if self.role == CargoRole::RunsTests && !self.is_building() {
            if let Some(suite) = self.parse_suite_start(line)? {
                let harness = self.context.options.selection.parse_harness_arguments();
                self.start_binary(suite, NameFilter::default(), harness.get_thread_count());
                return self.read_cargo_line(line);
            }
            // With `--verbose`, cargo prints rustdoc's command line after "Doc-tests".
            let is_command_line = line.starts_with("     Running `");
            if is_failure_list(line, self.is_in_failure_list) {
                self.is_in_failure_list = true;
                return Ok(None);
            }
            self.is_in_failure_list = false;
            if self.read_exit_report(line) {
                return Ok(None);
            } else if self.binary.is_some() && !is_command_line {
                return Ok(self.read_test_line(line));
            }
        }
        self.read_cargo_line(line)
    }

    fn classify_partial_line(&self, line: &str) -> Option<OutputStream> {
        let binary = self.binary.as_ref()?;
        if self.shows_harness_output {
            Some(OutputStream::Requested)
        } else {
            binary
                .reader
                .is_test_output(line)
                .then_some(OutputStream::Diagnostic)
        }
    }

    fn expects_progress_bar(&self) -> bool {
        self.is_building()
    }

    fn check_timeout(&mut self) -> Option<KillScope> {
        let timeout = self.context.options.timeout?;
        let binary = self.binary.as_mut()?;
        if binary.progress_time.elapsed() < timeout || binary.forced_exit.is_some() {
            return None;
        }
        binary.progress_time = Instant::now();
        if binary.reader.get_suite().kind == SuiteKind::Doc {
            binary.reader.record_doctest_timeout(timeout);
            return Some(KillScope::Doctests);
        }
        binary.forced_exit = Some(Ending::TimedOut(timeout));
        Some(if self.role == CargoRole::Absent {
            KillScope::Tree
        } else {
            KillScope::Descendants
        })
    }

    fn record_interrupt(&mut self) {
        if let Some(binary) = &mut self.binary
            && binary.progress_time.elapsed() >= MIN_HANG_DURATION
            && binary.reader.is_running_tests()
        {
            binary.forced_exit.get_or_insert(Ending::Stopped);
        }
    }
}

/// Returns whether `line` starts with a verb that is right-aligned to 12 columns, as cargo's status is.
fn is_status_line(line: &str) -> bool {
    let Some((verb, message)) = line.split_at_checked(12) else {
        return false;
    };
    let verb = verb.trim_start();
    message.starts_with(' ')
        && verb.starts_with(char::is_uppercase)
        && verb
            .chars()
            .all(|character| character.is_alphabetic() || character == '-')
}

/// Returns whether `line` belongs to the list of failed targets that ends `cargo test --no-fail-fast`.
fn is_failure_list(line: &str, has_started: bool) -> bool {
    let is_heading = line.starts_with("error: ")
        && (line.ends_with(" target failed:") || line.ends_with(" targets failed:"));
    is_heading || has_started && line.starts_with("    `")
}

/// Reads the status at the end of "process didn't exit successfully: `COMMAND` (STATUS)".
fn parse_exit(line: &str) -> Option<Ending> {
    let (_, status) = line
        .strip_prefix("  process didn't exit successfully")?
        .rsplit_once("` (")?;
    let (kind, details) = status.trim_end_matches(')').split_once(": ")?;
    let (number, description) = details.split_once(", ").unwrap_or((details, ""));
    Some(match (kind, number.parse()) {
        ("exit status" | "exit code", Ok(code)) => Ending::Exited(code),
        _ if description.is_empty() => Ending::Crashed(format!("{kind} {number}")),
        _ => Ending::Crashed(description.split(':').next()?.to_owned()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exit_is_parsed_from_the_error_of_cargo() {
        let crash = |name: &str| Ending::Crashed(name.to_owned());
        for (status, expected) in [
            ("exit status: 3", Ending::Exited(3)),
            ("signal: 6, SIGABRT: process abort signal", crash("SIGABRT")),
            ("signal: 40", crash("signal 40")),
            (
                "exit code: 0xc0000005, STATUS_ACCESS_VIOLATION",
                crash("STATUS_ACCESS_VIOLATION"),
            ),
        ] {
            let line = format!("  process didn't exit successfully: `a (b)` ({status})");
            assert_eq!(parse_exit(&line), Some(expected));
        }
    }

    #[test]
    fn status_lines_are_distinguished_from_diagnostics() {
        assert!(is_status_line("   Compiling demo v0.1.0") && is_status_line("   Doc-tests demo"));
        assert!(
            !is_status_line("warning: unused variable") && !is_status_line("  |     let a = 1;")
        );
    }
}
