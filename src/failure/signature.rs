//! Decides whether two executions of a test failed in the same way.

use std::mem::discriminant;

use super::{Diagnosis, refusals_in};
use crate::spectrum::{Cause, Failure, Panic};

/// The parts of a failure that identify it across executions.
#[derive(Clone, Copy, Debug)]
pub struct FailureSignature<'a> {
    failure: &'a Failure,
    /// The panic that ended the test.
    last_panic: Option<&'a Panic>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Similarity {
    Identical,
    /// The site is the same, or unknown, and the text differs. It may contain a random value.
    DifferentText,
    Different,
}

impl<'a> FailureSignature<'a> {
    pub fn new(failure: &'a Failure, test_name: &str) -> Self {
        let diagnosis = Diagnosis::among(&failure.panics, test_name);
        Self {
            failure,
            last_panic: diagnosis.map(|diagnosis| diagnosis.last),
        }
    }

    /// Compares this failure with that of a `later` execution.
    pub fn compare(self, later: Self) -> Similarity {
        let (expected, actual) = (self.failure, later.failure);
        if expected.cause.is_hang() || actual.cause.is_hang() {
            return identical_if(expected.cause.is_hang() && actual.cause.is_hang());
        }
        if refusals_in(&actual.output).any(|denial| !expected.output.contains(denial)) {
            return Similarity::Different;
        }
        // nextest and rustdoc report a crash as an ordinary failure, so `Reported` matches any cause.
        if expected.cause != Cause::Reported {
            return identical_if(discriminant(&expected.cause) == discriminant(&actual.cause));
        }
        match (self.last_panic, later.last_panic) {
            (Some(expected), Some(actual)) => compare_panics(expected, actual),
            (Some(_), None) => Similarity::Different,
            // The harness does not capture what a test writes directly to a file descriptor.
            (None, _) if contains_lines(&actual.output, &expected.output) => Similarity::Identical,
            (None, None) if contains_lines(&expected.output, &actual.output) => {
                Similarity::Identical
            }
            (None, _) => Similarity::DifferentText,
        }
    }
}

fn identical_if(is_identical: bool) -> Similarity {
    if is_identical {
        Similarity::Identical
    } else {
        Similarity::Different
    }
}

fn compare_panics(expected: &Panic, actual: &Panic) -> Similarity {
    // Nothing marks the end of a message, so one of them may continue with later output.
    let has_same_message = list_stable_words(&expected.message)
        .zip(list_stable_words(&actual.message))
        .all(|(expected, actual)| expected == actual);
    match (expected.site.line == actual.site.line, has_same_message) {
        (true, true) => Similarity::Identical,
        (true, false) => Similarity::DifferentText,
        (false, _) => Similarity::Different,
    }
}

/// Omits paths, which differ between the user's build and the instrumented one.
fn list_stable_words(text: &str) -> impl Iterator<Item = &str> {
    text.split_whitespace()
        .filter(|word| !word.contains(std::path::is_separator))
}

/// Returns whether `text` contains every line of `other` that is not a harness's note.
fn contains_lines(text: &str, other: &str) -> bool {
    other
        .lines()
        .filter(|line| !line.starts_with("note: "))
        .all(|line| text.contains(line.trim()))
}

#[cfg(test)]
mod tests {
    use super::Similarity::*;
    use super::*;
    use crate::failure::parse_panics;

    fn create_failure(cause: Cause, output: &str) -> Failure {
        Failure {
            cause,
            output: output.to_owned(),
            panics: parse_panics(output),
        }
    }

    fn create_panic(line: u32, message: &str) -> Failure {
        let output = format!("thread 't' panicked at src/lib.rs:{line}:5:\n{message}");
        create_failure(Cause::Reported, &output)
    }

    #[test]
    fn failures_are_compared_by_cause_site_and_text() {
        let report = |output| create_failure(Cause::Reported, output);
        let abort = || create_failure(Cause::Crashed("SIGABRT".into()), "");
        let hang = || create_failure(Cause::Stopped, "");
        let table = [
            (
                create_panic(3, "left: 1"),
                create_panic(3, "left: 1\nmore"),
                Identical,
            ),
            (
                create_panic(3, "in target/a"),
                create_panic(3, "in other/a"),
                Identical,
            ),
            (
                create_panic(3, "left: 1"),
                create_panic(3, "left: 0"),
                DifferentText,
            ),
            (
                create_panic(3, "left: 1"),
                create_panic(2, "left: 1"),
                Different,
            ),
            (
                create_panic(3, "io"),
                create_panic(3, "io Permission denied"),
                Different,
            ),
            (create_panic(3, "left: 1"), report("Error: 1"), Different),
            (
                report("Error: 1"),
                report("child output\nError: 1"),
                Identical,
            ),
            (report("Error: 1"), report("Error: 2"), DifferentText),
            (report(""), abort(), Identical),
            (abort(), create_panic(3, "left: 1"), Different),
            (hang(), hang(), Identical),
            (report(""), hang(), Different),
        ];
        for (first, later, expected) in table {
            let [first, later] =
                [&first, &later].map(|failure| FailureSignature::new(failure, "t"));
            assert_eq!(first.compare(later), expected, "{first:?} {later:?}");
        }
    }
}
