//! Tests and their verdicts, in words.

use rustc_hash::FxHashMap;

use crate::spectrum::{Outcome, Test};
use crate::text::{counted, escape_controls, listed};

/// What a flaky or order-dependent test did.
pub fn unsteadiness(outcome: Outcome) -> Option<&'static str> {
    match outcome {
        Outcome::Flaky => Some("both passes and fails"),
        Outcome::FlakyButPassed => Some("passed this time, but also fails"),
        Outcome::FailsOnlyTogether => Some("passes alone, but fails among the other tests"),
        Outcome::FailsOnlyAlone => Some("fails alone, but passes among the other tests"),
        _ => None,
    }
}

/// "2 failed, 412 passed, 1 flaky", or "all 7 tests passed" when nothing is amiss.
pub fn summary(tests: &[Test]) -> String {
    let kinds = [
        Outcome::Failed,
        Outcome::Flaky,
        Outcome::FailsOnlyTogether,
        Outcome::Passed,
        Outcome::Ignored,
        Outcome::NotRun,
    ];
    let is_red = tests.iter().any(|test| test.outcome.is_red());
    // Without a failure, leaving a placeholder out would make an unfinished run read as all passed.
    let tests = Vec::from_iter(
        tests
            .iter()
            .filter(|test| !(is_red && test.is_placeholder())),
    );
    let count = |name| (tests.iter().filter(|test| test.outcome.name() == name)).count();
    let passed = count("passed");
    match (tests.len(), passed) {
        (0, _) => "no tests ran".into(),
        (1, 1) => "1 test passed".into(),
        (all, passed) if all == passed => format!("all {all} tests passed"),
        (all, _) => {
            let counts = kinds.map(Outcome::name).map(|name| (count(name), name));
            let present = counts.iter().filter(|(count, _)| *count > 0);
            let parts = present.map(|(count, name)| format!("{count} {name}"));
            format!("{}: {}", counted(all, "test"), listed(parts, kinds.len()))
        }
    }
}

/// Names tests as `cargo test` does, and adds the suite where two share a name.
#[derive(Debug)]
pub struct TestNames<'run>(FxHashMap<&'run str, usize>);

impl<'run> TestNames<'run> {
    pub fn new(tests: &'run [Test]) -> Self {
        let mut uses = FxHashMap::default();
        for test in tests {
            *uses.entry(test.name.as_str()).or_default() += 1;
        }
        Self(uses)
    }

    pub fn of(&self, test: &Test) -> String {
        let mut name = test.name.clone();
        if name.trim_start().starts_with("::") {
            // At the start of a line, GitHub Actions would take it for a command.
            name = format!("\"{name}\"");
        }
        escape_controls(&match self.0[test.name.as_str()] {
            1 => name,
            _ => format!("{name} ({})", test.suite.flags().join(" ")),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spectrum::sample;

    #[test]
    fn unsteady_tests_never_read_as_all_passed() {
        let with =
            |outcome| summary(&[Outcome::Passed, outcome].map(|o| sample::test("t", o, &[])));
        assert_eq!(with(Outcome::Passed), "all 2 tests passed");
        assert_eq!(with(Outcome::Flaky), "2 tests: 1 flaky, 1 passed");
        assert_eq!(
            with(Outcome::FailsOnlyAlone),
            "2 tests: 1 order-dependent, 1 passed"
        );
    }
}
