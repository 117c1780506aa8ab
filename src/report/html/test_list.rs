//! Every test of the run, with the failure and the steps of those that have them.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::features::{Landmark, StepOutline, outline_steps};
use crate::report::account::FailureAccount;
use crate::report::excerpt::Room;
use crate::report::outcome::unsteadiness;
use crate::report::rerun::rerun_command;
use crate::report::suspects::SourceIndex;
use crate::report::{Report, Viewpoint};
use crate::spectrum::{CoverageSource, Program, Standing, Test};
use crate::text::{escape_controls, plain_output, shortened};

/// The whole output is on the page too.
const ROOM_OF_A_FAILURE: Room = Room {
    lines: 10,
    characters: 200,
};
const MOST_OF_A_LABEL: usize = 160;

/// By the test's number.
pub(super) type StepsByTest = BTreeMap<usize, Vec<StepOutline>>;

#[derive(Serialize)]
pub(super) struct TestData {
    name: String,
    outcome: &'static str,
    /// Absent if this run measured it.
    #[serde(skip_serializing_if = "Option::is_none")]
    coverage: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    behaviour: Option<&'static str>,
    #[serde(flatten)]
    failure: Option<FailureData>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FailureData {
    is_older: bool,
    headline: String,
    /// The lines after the headline. The test's own start with a bar.
    account: Vec<String>,
    output: String,
    rerun: String,
    steps: Vec<StepData>,
}

#[derive(Serialize)]
struct StepData {
    outcome: &'static str,
    label: String,
    /// Where the label stands, if it is a line of test code.
    #[serde(skip_serializing_if = "Option::is_none")]
    place: Option<String>,
}

pub(super) fn steps_by_test(report: &Report<'_>) -> StepsByTest {
    let groups = report.groups.iter();
    let outlines = groups.flat_map(|group| outline_steps(report.input.run(), &group.spectrum));
    outlines
        .map(|(test, steps)| (report.test_number(test), steps))
        .collect()
}

pub(super) fn all(
    report: &Report<'_>,
    sources: &SourceIndex,
    steps: &StepsByTest,
) -> Vec<TestData> {
    let run = report.input.run();
    let data = |(number, test): (usize, &Test)| TestData {
        name: report.names.of(test),
        outcome: test.outcome.name(),
        coverage: match test.past.coverage {
            CoverageSource::Measured => None,
            CoverageSource::Remembered => Some("remembered"),
            CoverageSource::Missing => Some("missing"),
        },
        behaviour: unsteadiness(test.outcome),
        failure: test.failure.as_ref().map(|failure| {
            let account = FailureAccount::of(test, run);
            let mut told = account.tell(&Viewpoint::default(), ROOM_OF_A_FAILURE).lines;
            FailureData {
                is_older: test.past.standing == Standing::Older,
                headline: told.remove(0),
                account: told,
                output: plain_output(&failure.output),
                rerun: rerun_command([test], run),
                steps: (steps.get(&number).into_iter().flatten())
                    .map(|step| StepData::new(step, &run.program, sources))
                    .collect(),
            }
        }),
    };
    run.tests.iter().enumerate().map(data).collect()
}

impl StepData {
    fn new(step: &StepOutline, program: &Program, sources: &SourceIndex) -> Self {
        let (label, place) = match &step.landmark {
            None => (String::new(), None),
            Some(Landmark::Program(arguments)) => (arguments.join(" "), None),
            Some(Landmark::File(name)) => (format!("opens {name}"), None),
            Some(Landmark::Line(at)) => match program.find_file(&at.file) {
                Some(file) => (
                    sources.lines(file).line(at.line).trim().to_owned(),
                    Some(escape_controls(&format!("{}:{}", at.file, at.line))),
                ),
                None => (String::new(), None),
            },
        };
        // That character stands for the words of a trace that a run does not keep.
        let label = label.replace(char::REPLACEMENT_CHARACTER, "…");
        Self {
            outcome: if step.has_failed { "failed" } else { "passed" },
            label: escape_controls(&shortened(&label, MOST_OF_A_LABEL)),
            place,
        }
    }
}
