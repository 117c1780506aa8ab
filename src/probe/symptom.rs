//! How a test failed, and how that differs from the way it failed before. No I/O.

use std::sync::Arc;

use super::gap::Gap;
use crate::failure::{Comparison, Diagnosis, parse_panics, refusals_in};
use crate::spectrum::{Effect, FailureSite, Function, GapChange, Location, Program, Test};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum MutantOutcome {
    Passed,
    Runaway,
    Failed(Arc<Symptom>),
}

impl MutantOutcome {
    /// Whether it looks like the confinement's doing, and not like the way that `test` failed.
    pub fn is_refusal_unlike(&self, test: &Test) -> bool {
        let (Self::Failed(symptom), Some(failure)) = (self, &test.failure) else {
            return false;
        };
        refusals_in(&symptom.message).any(|refusal| !failure.output.contains(refusal))
    }

    /// Whether both ended on one line with one message, whatever else they printed.
    pub fn ends_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Failed(own), Self::Failed(other)) => {
                (&own.site, &own.message) == (&other.site, &other.message)
            }
            _ => self == other,
        }
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct Symptom {
    site: Option<Location>,
    message: String,
    gap: Gap,
}

impl Symptom {
    /// Whether `test` failed on the same line in its run, or likewise without a panic. A message
    /// may hold a time or a path, and added code moves columns.
    pub fn is_that_of(&self, test: &Test) -> bool {
        let known = Diagnosis::of(test).map(|diagnosis| diagnosis.cause.site.line);
        test.failure.is_some() && self.site.as_ref().map(|site| site.line) == known
    }

    /// Takes the output of the test `name`.
    pub fn new(output: &str, name: &str) -> Self {
        let output = anstream::adapter::strip_str(output).to_string();
        let (site, message) = match Diagnosis::among(&parse_panics(&output), name) {
            Some(Diagnosis { cause, .. }) => (Some(cause.site.clone()), cause.message.clone()),
            // A crash names its thread by a number that is never the same.
            None if output.contains("has overflowed its stack") => {
                (None, "stack overflow".to_owned())
            }
            None => (None, output.clone()),
        };
        // A harness of snapshots prints its diffs, and panics with only a count.
        let comparison = Comparison::find(&message).or_else(|| Comparison::find(&output));
        let gap = comparison.as_ref().map(Gap::new).unwrap_or_default();
        Self { site, message, gap }
    }
}

/// A failing test's behaviour with no mutant in force.
pub(super) struct Control {
    pub verdict: MutantOutcome,
    pub progress: u64,
    /// False where the message holds an address, a time or the like.
    pub is_message_steady: bool,
    /// Likewise, for the message and the compared values together.
    pub is_gap_steady: bool,
}

impl Control {
    pub fn gap_change(&self, verdict: &MutantOutcome) -> GapChange {
        match (&self.verdict, verdict) {
            // Without two values, the test failed before it came to compare them.
            (MutantOutcome::Failed(before), MutantOutcome::Failed(after))
                if self.is_gap_steady && after.gap != Gap::default() =>
            {
                before.gap.change_to(&after.gap)
            }
            _ => GapChange::default(),
        }
    }

    pub fn effect(&self, verdict: &MutantOutcome, progress: u64, program: &Program) -> Effect {
        let (before, after) = match (&self.verdict, verdict) {
            (_, MutantOutcome::Passed) => return Effect::Passed,
            (MutantOutcome::Runaway, MutantOutcome::Runaway) => return Effect::Unchanged,
            (_, MutantOutcome::Runaway) => return Effect::Runaway,
            (MutantOutcome::Failed(before), MutantOutcome::Failed(after)) => (Some(before), after),
            (_, MutantOutcome::Failed(after)) => (None, after),
        };
        let site = moved(
            before.and_then(|before| before.site.as_ref()),
            after.site.as_ref(),
            program,
        );
        let says_the_same = before.is_some_and(|before| {
            (before.message == after.message || !self.is_message_steady)
                && (before.gap == after.gap || !self.is_gap_steady)
        });
        if site == FailureSite::Same && says_the_same {
            return Effect::Unchanged;
        }
        Effect::Changed {
            site,
            progress: (progress as i64 - self.progress as i64)
                .clamp(i16::MIN.into(), i16::MAX.into()) as i16,
        }
    }
}

fn moved(before: Option<&Location>, after: Option<&Location>, program: &Program) -> FailureSite {
    let function = |site: Option<&Location>| -> Option<&Function> {
        let (file, line) = (
            program.find_file(&site?.file.replace('\\', "/"))?,
            site?.line,
        );
        let holds = |function: &&Function| {
            function.file == file
                && (function.span.start.line..=function.span.end.line).contains(&line)
        };
        program.functions.iter().rfind(holds)
    };
    let lines = (before.map(|site| site.line), after.map(|site| site.line));
    match (function(before), function(after)) {
        _ if before == after => FailureSite::Same,
        // A variant of the code that panicked is a copy, and so lies beside the original.
        (Some(old), Some(new)) if old == new && !new.is_test_code => FailureSite::Same,
        (Some(old), Some(new)) if old == new && lines.0 < lines.1 => FailureSite::LaterInTest,
        (_, Some(new)) if new.is_test_code => FailureSite::ElsewhereInTest,
        _ => FailureSite::ElsewhereInCode,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spectrum::{Position, SourceFile, Span};

    #[test]
    fn a_new_failure_is_placed_against_the_old_one() {
        let function = |lines: [u32; 2], is_test_code| {
            let [start, end] = lines.map(|line| Position { line, column: 1 });
            Function {
                file: 0,
                name: String::new(),
                span: Span { start, end },
                is_test_code,
            }
        };
        let program = Program {
            declarations: Vec::new(),
            files: vec![SourceFile::new("a.rs".into(), "")],
            functions: vec![function([1, 9], false), function([10, 19], true)],
            blocks: Vec::new(),
        };
        let failure = |line, message| {
            let output = format!("thread 't' ({line}) panicked at a.rs:{line}:1:\n{message}\n");
            MutantOutcome::Failed(Arc::new(Symptom::new(&output, "t")))
        };
        let site = |before, after, message, is_message_steady| {
            let control = Control {
                verdict: failure(before, "old"),
                progress: 0,
                is_message_steady,
                is_gap_steady: is_message_steady,
            };
            match control.effect(&failure(after, message), 0, &program) {
                Effect::Changed { site, .. } => Some(site),
                _ => None,
            }
        };
        assert_eq!(site(15, 15, "old", true), None);
        assert_eq!(site(3, 4, "old", true), None);
        assert_eq!(site(15, 15, "new", false), None);
        assert_eq!(site(15, 15, "new", true), Some(FailureSite::Same));
        assert_eq!(site(15, 16, "old", true), Some(FailureSite::LaterInTest));
        assert_eq!(
            site(15, 14, "old", true),
            Some(FailureSite::ElsewhereInTest)
        );
        assert_eq!(site(15, 3, "old", true), Some(FailureSite::ElsewhereInCode));
    }
}
