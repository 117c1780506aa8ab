//! The report for programs. `docs/formats.md` describes every field.

use serde::Serialize;

use super::account::FailureAccount;
use super::inputs::SuspectInput;
use super::lead::LeadDiff;
use super::outcome::unsteadiness;
use super::rerun::rerun_command;
use super::suspects::Suspect;
use super::test_site::TestSite;
use super::values::ValuesRecord;
use super::{CauseReport, Granularity, Report, ReportInput, notes};
use crate::analysis::chance_of_first_few;
use crate::git::Commit;
use crate::spectrum::{Cause, CoverageSource, Location, Run, Standing, SuiteKind, Test};

/// Raised only when a field is removed or changes its meaning.
pub const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
struct Document<'a> {
    format_version: u32,
    technique: String,
    granularity: Granularity,
    tests: Vec<TestRecord<'a>>,
    ranking: Vec<RankedRecord<'a>>,
    groups: Vec<GroupRecord<'a>>,
    warnings: Vec<String>,
    changed_files: Vec<&'a String>,
    rerun: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    probe: Option<ProbeRecord<'a>>,
}

#[derive(Serialize)]
struct ProbeRecord<'a> {
    experiments: usize,
    lead: Option<&'a LeadDiff<'a>>,
    partial_leads: Vec<&'a LeadDiff<'a>>,
}

#[derive(Serialize)]
pub struct TestRecord<'a> {
    name: &'a str,
    outcome: &'static str,
    package: &'a str,
    kind: &'static str,
    target: &'a str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    remembered: bool,
    #[serde(flatten)]
    failure: Option<FailureRecord<'a>>,
}

#[derive(Serialize)]
struct FailureRecord<'a> {
    cause: &'static str,
    description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    limit_seconds: Option<f64>,
    message: String,
    panic_site: Option<&'a Location>,
    test_site: Option<TestSite>,
    output: &'a str,
    rerun: String,
    already_failing: bool,
}

#[derive(Serialize)]
struct RankedRecord<'a> {
    rank: u32,
    score: f64,
    chance: f64,
    #[serde(flatten)]
    code: CodeRecord<'a>,
    tied: u32,
    group: usize,
    failing_ran: u32,
    passing_ran: u32,
    reasons: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    values: Option<ValuesRecord<'a>>,
}

#[derive(Serialize)]
pub struct CodeRecord<'a> {
    file: &'a str,
    lines: &'a [u32],
    function: &'a str,
    line: u32,
    column: u32,
    end_line: u32,
    end_column: u32,
    changed_since_run: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    commit: Option<&'a Commit>,
}

#[derive(Serialize)]
struct GroupRecord<'a> {
    failing: Vec<&'a str>,
    passing: usize,
    ranking: Vec<RankedRecord<'a>>,
    chance_of_first_ten: f64,
    inputs: &'a [SuspectInput],
    notes: &'a [String],
}

impl Report<'_> {
    pub fn json(&self) -> String {
        let run = self.input.run();
        let groups = (1..).zip(&self.groups).map(|(number, group)| GroupRecord {
            failing: (group.spectrum.failing.iter().map(|test| &*test.name)).collect(),
            passing: group.spectrum.passing.len(),
            ranking: (group.suspects.iter())
                .map(|suspect| self.ranked(suspect.place.first, number, group, suspect))
                .collect(),
            chance_of_first_ten: chance_of_first_few(&group.blocks),
            inputs: &group.inputs,
            notes: &group.notes,
        });
        to_text(&Document {
            format_version: FORMAT_VERSION,
            technique: self.input.technique.to_string(),
            granularity: self.granularity,
            tests: (run.tests.iter().map(|test| TestRecord::new(test, run))).collect(),
            ranking: (self.ranking().iter())
                .map(|one| self.ranked(one.rank, one.group_number, one.group, one.suspect))
                .collect(),
            groups: groups.collect(),
            warnings: self
                .warnings
                .iter()
                .cloned()
                .chain(notes::on_stopping_early(run))
                .collect(),
            rerun: self.rerun_command(),
            probe: run.probe.as_ref().map(|probe| ProbeRecord {
                experiments: probe.experiments.len(),
                lead: self.leads.iter().find(|lead| !lead.is_partial()),
                partial_leads: self.leads.iter().filter(|lead| lead.is_partial()).collect(),
            }),
            changed_files: self.input.changed_files.iter().collect(),
        })
    }

    fn ranked<'a>(
        &'a self,
        rank: u32,
        group_number: usize,
        group: &'a CauseReport,
        suspect: &'a Suspect,
    ) -> RankedRecord<'a> {
        let tally = group.spectrum.tally(suspect.block);
        RankedRecord {
            rank,
            score: suspect.score,
            chance: suspect.chance,
            code: CodeRecord::new(suspect, &self.input),
            tied: suspect.place.tied,
            group: group_number,
            failing_ran: tally.failing_ran,
            passing_ran: tally.passing_ran,
            reasons: &group.reasons[&suspect.block],
            values: self
                .values_at(suspect)
                .map(|place| ValuesRecord::new(place, self.input.run())),
        }
    }
}

impl<'a> CodeRecord<'a> {
    pub fn new(suspect: &'a Suspect, input: &ReportInput<'a>) -> Self {
        Self {
            file: &suspect.file.path,
            lines: &suspect.lines,
            function: &suspect.function.name,
            line: suspect.start.0,
            column: suspect.start.1,
            end_line: suspect.end.0,
            end_column: suspect.end.1,
            changed_since_run: input.has_changed(suspect),
            commit: input.commit(suspect),
        }
    }
}

impl<'a> TestRecord<'a> {
    pub fn new(test: &'a Test, run: &Run) -> Self {
        let failure = test.failure.as_ref().map(|failure| {
            let account = FailureAccount::of(test, run);
            let (cause, limit_seconds) = match failure.cause {
                Cause::Reported if account.site.is_some() => ("panicked", None),
                Cause::Reported => ("reported", None),
                Cause::Exited(_) => ("exited", None),
                Cause::Crashed(_) => ("crashed", None),
                Cause::Stopped => ("stopped", None),
                Cause::TimedOut { limit_milliseconds } => {
                    ("timed-out", Some(limit_milliseconds as f64 / 1000.0))
                }
            };
            let headline = account.headline(&Default::default());
            FailureRecord {
                cause,
                description: match unsteadiness(test.outcome) {
                    Some(behaviour) => format!("{behaviour}: {headline}"),
                    None => headline,
                },
                limit_seconds,
                panic_site: account.site,
                test_site: account.test_site,
                message: account.message,
                output: &failure.output,
                rerun: rerun_command([test], run),
                already_failing: test.past.standing != Standing::New,
            }
        });
        Self {
            name: &test.name,
            outcome: test.outcome.name(),
            package: &test.suite.package,
            kind: kind_name(test.suite.kind),
            target: &test.suite.target,
            remembered: test.past.coverage == CoverageSource::Remembered,
            failure,
        }
    }
}

pub fn kind_name(kind: SuiteKind) -> &'static str {
    match kind {
        SuiteKind::Lib => "lib",
        SuiteKind::Bin => "bin",
        SuiteKind::Test => "test",
        SuiteKind::Example => "example",
        SuiteKind::Bench => "bench",
        SuiteKind::Doc => "doc",
    }
}

/// One line of JSON that is safe to print: JSON itself escapes only the ASCII controls.
pub fn to_text(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("reports have only string keys");
    escaping(&json, char::is_control) + "\n"
}

/// `json` with each unwanted character, which can only be inside a string, as a `\u` escape.
pub fn escaping(json: &str, is_unwanted: impl Fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if is_unwanted(character) {
            escaped += &format!("\\u{:04x}", character as u32);
        } else {
            escaped.push(character);
        }
    }
    escaped
}
