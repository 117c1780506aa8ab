//! Why a test failed: where it was, what it said, and what it had printed.

use std::hash::BuildHasher;
use std::time::Duration;

use xxhash_rust::xxh3::Xxh3DefaultBuilder;

use super::Viewpoint;
use super::excerpt::{Excerpt, Room, TellingEnd};
use super::test_site::TestSite;
use crate::failure::{Diagnosis, without_harness_lines, without_reports};
use crate::spectrum::{Cause, Location, Run, Test};
use crate::text::{escape_controls, plain_output};

/// Why a test did not pass.
#[derive(Debug, Default)]
pub struct FailureAccount<'run> {
    /// "panicked", "timed out after 2s" and so on.
    pub cause: String,
    pub site: Option<&'run Location>,
    /// The workspace's innermost frame, when the panic's own site is elsewhere.
    pub caller: Option<&'run Location>,
    /// The panic's message, or else the telling part of the output.
    pub message: String,
    /// The message of the panic that ended the test, if that was a later one with more to say.
    pub sequel: Option<String>,
    /// The rest of its output.
    pub printed: String,
    pub test_site: Option<TestSite>,
}

impl<'run> FailureAccount<'run> {
    pub fn of(test: &'run Test, run: &Run) -> Self {
        let Some(failure) = &test.failure else {
            return Self::default();
        };
        let is_ours = |location: &Location| run.program.find_file(&location.file).is_some();
        let diagnosis = Diagnosis::of(test);
        let test_site = TestSite::of(test, &run.program);
        let output = without_harness_lines(&failure.output, &test.name);
        let ending = match &failure.cause {
            Cause::Reported if diagnosis.is_some() => "panicked".into(),
            Cause::Reported if test_site.is_some() => "returned an error".into(),
            Cause::Reported => "failed".into(),
            Cause::Exited(code) => format!("exited with code {code}"),
            Cause::Crashed(cause) => format!("was ended by {cause}"),
            Cause::TimedOut { limit_milliseconds } => {
                let limit = Duration::from_millis(*limit_milliseconds);
                format!("timed out at the limit of {limit:?}")
            }
            Cause::Stopped => "was still running when the run was stopped".into(),
        };
        let Some(diagnosis) = diagnosis else {
            let output = plain_output(&output);
            let (printed, message) = output.split_at(telling_start(&output));
            return Self {
                cause: ending,
                message: trimmed(message),
                printed: trimmed(printed),
                test_site,
                ..Self::default()
            };
        };
        let panic = diagnosis.cause;
        let mut callers = panic.frames.iter().flat_map(|frame| &frame.location);
        // With `should_panic`, the fault is not the panic but what was expected of it.
        let mismatch = (failure
            .output
            .find("note: panic did not contain expected string"))
        .and_then(|start| failure.output[start..].split("\n\n").next());
        let mut printed = without_reports(&output, &[panic, diagnosis.last]);
        if let Some(note) = mismatch {
            printed = printed.replace(note, "");
        }
        Self {
            cause: match failure.cause {
                Cause::Reported => ending,
                _ => format!("{ending}, and had panicked"),
            },
            site: Some(&panic.site),
            caller: (callers.find(|location| is_ours(location))).filter(|_| !is_ours(&panic.site)),
            message: plain_output(mismatch.unwrap_or(&panic.message)),
            sequel: diagnosis.sequel().map(|last| plain_output(&last.message)),
            printed: trimmed(&plain_output(&printed)),
            test_site,
        }
    }

    /// Where to point a reader: the panic, or else the `?`.
    pub fn place(&self) -> Option<&Location> {
        (self.site).or(self.test_site.as_ref().map(|own| &own.location))
    }

    /// "panicked at src/lib.rs:3:5".
    pub fn headline(&self, viewpoint: &Viewpoint) -> String {
        let mut headline = self.cause.clone();
        for (words, location) in [(" at", self.place()), (", called from", self.caller)] {
            if let Some(location) = location {
                headline += &format!("{words} {}", from_its_crate(&viewpoint.location(location)));
            }
        }
        escape_controls(&headline)
    }

    /// The headline and all that follows it, as far as there is room. That is a few lines at least.
    pub fn tell(&self, viewpoint: &Viewpoint, room: Room) -> Excerpt {
        let mut told = Excerpt::default();
        told.lines.push(self.headline(viewpoint));
        told.lines.extend(self.case(viewpoint));
        let parts = [
            ("", self.message.as_str(), TellingEnd::Start),
            (
                "then the test failed:",
                self.sequel.as_deref().unwrap_or_default(),
                TellingEnd::Start,
            ),
            ("it had printed:", self.printed.as_str(), TellingEnd::End),
        ];
        let parts = Vec::from_iter(parts.into_iter().filter(|part| !part.1.is_empty()));
        let lengths = Vec::from_iter(parts.iter().map(|part| part.1.lines().count()));
        for (index, (label, text, end)) in parts.into_iter().enumerate() {
            let label = (!label.is_empty()).then(|| label.to_owned());
            let mut lines = room
                .lines
                .saturating_sub(told.lines.len() + label.iter().len());
            if label.is_some() && lines < lengths[index].min(2) {
                // Only a mark would follow the label.
                told.is_cut = true;
                continue;
            }
            if lengths[index] > lines {
                // It is cut anyway, so each later part keeps up to a quarter of the room.
                let later = lengths[index + 1..].iter();
                lines -= later
                    .map(|&length| (length + 1).min(lines / 4))
                    .sum::<usize>();
            }
            let part = Excerpt::of(
                text,
                Room {
                    lines: lines.max(1),
                    ..room
                },
                end,
            );
            told.lines.extend(label.into_iter().chain(part.lines));
            told.is_cut |= part.is_cut;
        }
        told
    }

    /// "in round 3 of `check(case)` at tests/all.rs:12:9".
    fn case(&self, viewpoint: &Viewpoint) -> Option<String> {
        let own = self.test_site.as_ref()?;
        let mut case = match own.round {
            Some(round @ 2..) => format!("in round {round} of `{}`", own.statement),
            _ => format!("in `{}`", own.statement),
        };
        let is_same_line =
            |other: &Location| (&other.file, other.line) == (&own.location.file, own.location.line);
        if !self
            .place()
            .into_iter()
            .chain(self.caller)
            .any(is_same_line)
        {
            case += &format!(" at {}", viewpoint.location(&own.location));
        }
        Some(escape_controls(&case))
    }

    /// A hash of all that there is to tell. Failures that agree in it need telling only once.
    pub fn wording(&self) -> u64 {
        let case = self.case(&Viewpoint::default());
        let Self {
            cause,
            site,
            message,
            sequel,
            printed,
            ..
        } = self;
        Xxh3DefaultBuilder.hash_one((cause, site, case, message, sequel, printed))
    }

    /// What failures have in common if they differ only in their values.
    pub fn shape(&self) -> String {
        let opening = self.message.lines().next().unwrap_or_default();
        let unquoted = opening.split(['"', '\'']).step_by(2).flat_map(str::chars);
        (self
            .cause
            .chars()
            .chain(unquoted)
            .filter(|c| c.is_alphabetic()))
        .collect()
    }
}

/// The way to a dependency's folder in cargo's home would take most of a line.
fn from_its_crate(location: &str) -> &str {
    let in_registry = location.split_once("/registry/src/index.");
    let in_index = in_registry.and_then(|(_, rest)| rest.split_once('/'));
    in_index.map_or(location, |(_, rest)| rest)
}

/// The offset of the output's first error, or else of its last few lines.
fn telling_start(output: &str) -> usize {
    const LAST_LINES: usize = 6;
    let later_starts = output.match_indices('\n').map(|(end, _)| end + 1);
    let starts = Vec::from_iter([0].into_iter().chain(later_starts));
    let is_error = |&&start: &&usize| {
        ["error", "Error"]
            .iter()
            .any(|word| output[start..].starts_with(word))
    };
    *(starts.iter().find(is_error)).unwrap_or(&starts[starts.len().saturating_sub(LAST_LINES)])
}

/// Without blank lines at either end.
fn trimmed(text: &str) -> String {
    text.trim_start_matches('\n').trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spectrum::sample;

    #[test]
    fn a_thread_s_panic_is_shown_rather_than_the_join_that_repeats_it() {
        let mut failure = sample::panicked("overflow", "src/cart.rs", 6, 9);
        let join = "called `Result::unwrap()` on an `Err` value: Any { .. }";
        (failure.panics).extend(sample::panicked(join, "tests/cart.rs", 1, 1).panics);
        let test = sample::failed("threads", &[], failure);
        let account = FailureAccount::of(&test, &sample::run());
        assert_eq!(account.message, "overflow");
        assert_eq!(
            account.headline(&Viewpoint::default()),
            "panicked at src/cart.rs:6:9"
        );
    }

    #[test]
    fn the_message_is_found_among_the_harness_s_own_lines() {
        let message = |printed: &str, note: &str, panics| {
            let mut failure = sample::panicked("other", "src/cart.rs", 1, 1);
            failure.panics.truncate(panics);
            failure.output = format!(
                "\nrunning 1 test\ntest t ... {printed}FAILED\n\nfailures:\n\n---- t stdout ----\n{note}\n\n\
                 failures:\n    t\n\ntest result: FAILED. 0 passed; 1 failed\n\n"
            );
            let test = sample::failed("t", &[], failure);
            FailureAccount::of(&test, &sample::run()).message
        };
        assert_eq!(message("1\n2\n3\n4\n5\n6\n7\n", "", 0), "2\n3\n4\n5\n6\n7");
        assert_eq!(message("noise\nError: Empty\n", "", 0), "Error: Empty");
        let mismatch = "note: panic did not contain expected string\n panic message: \"other\"";
        assert_eq!(message("", mismatch, 1), mismatch);
    }
}
