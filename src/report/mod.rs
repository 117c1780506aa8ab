//! One report value, and one renderer for each format.
//!
//! [`Report::new`] decides how much of an analysis is shown, and what qualifies it. The renderers
//! only spell that out, and none of this module does I/O of its own.

mod account;
mod annotations;
mod brief;
mod csv;
mod excerpt;
mod explain;
mod html;
mod inputs;
mod json;
mod lead;
mod markdown;
mod notes;
mod outcome;
mod rerun;
mod sarif;
mod snippet;
mod suspects;
mod terminal;
mod test_site;
#[cfg(test)]
mod tests;
mod values;
mod viewpoint;

pub use self::csv::spectrum_csv;
pub use explain::Explanation;
pub use suspects::Granularity;
pub use viewpoint::Viewpoint;

use std::collections::BTreeSet;

use anyhow::Result;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::analysis::{Analysis, Entry, Technique};
use crate::git::Commit;
use crate::learn::interleave;
use crate::spectrum::{BlockId, Location, Outcome, PlaceValues, Run, Spectrum, Standing, Test};
use crate::text;
use account::FailureAccount;
use excerpt::{Excerpt, Room};
use inputs::SuspectInput;
use lead::LeadDiff;
use outcome::TestNames;
use suspects::Suspect;

/// A run, what is known about its tree, and how to rank it.
#[derive(Clone, Copy)]
pub struct ReportInput<'a> {
    pub analysis: &'a Analysis<'a>,
    /// The run's files whose text on disk is no longer the text that was tested.
    pub changed_files: &'a BTreeSet<String>,
    pub technique: &'a Technique,
    pub viewpoint: &'a Viewpoint,
}

/// How much the reader has asked for.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// The most places, which the groups share.
    pub top: usize,
    /// Whether each of those is shown as source, however long that makes the report.
    pub has_every_snippet: bool,
    pub has_full_output: bool,
}

/// What every format shows.
pub struct Report<'a> {
    input: ReportInput<'a>,
    granularity: Granularity,
    extent: Extent,
    names: TestNames<'a>,
    /// One for each likely cause. Empty when no test failed.
    groups: Vec<CauseReport<'a>>,
    /// One that cures every failure, or else at most one for each group.
    leads: Vec<LeadDiff<'a>>,
    /// Those that the run has kept, unless fresh ones are put here.
    pub values: &'a [PlaceValues],
    /// Sentences that qualify the whole report.
    warnings: Vec<String>,
}

/// Failing tests that likely share a cause, and their ranking.
struct CauseReport<'a> {
    spectrum: Spectrum<'a>,
    /// Every block in scope that one of the tests ran, best first.
    blocks: Vec<Entry>,
    /// Why the blocks of `suspects` are there, in a few words each.
    reasons: FxHashMap<BlockId, Vec<String>>,
    /// This group's share of the top places.
    suspects: Vec<Suspect<'a>>,
    /// What else has changed that could be to blame.
    inputs: Vec<SuspectInput>,
    /// Sentences that qualify this ranking.
    notes: Vec<String>,
}

impl<'a> Report<'a> {
    pub fn new(input: ReportInput<'a>, granularity: Granularity, extent: Extent) -> Result<Self> {
        let causes = input.analysis.causes()?;
        let rankings: Vec<_> =
            (causes.par_iter().map(|cause| cause.rank(input.technique))).collect();
        let suspects = suspects::top(&input.run().program, &rankings, granularity, extent.top);
        let groups: Vec<_> = (causes.into_par_iter().zip(rankings).zip(suspects))
            .map(|((cause, blocks), suspects)| {
                let explained = Vec::from_iter(suspects.iter().map(|suspect| suspect.block));
                let reasons = cause.reasons(&explained);
                CauseReport {
                    notes: notes::on_ranking(&cause, &blocks, &input),
                    inputs: SuspectInput::all(&cause.clues, input.run()),
                    spectrum: cause.spectrum,
                    blocks,
                    reasons: explained.into_iter().zip(reasons).collect(),
                    suspects,
                }
            })
            .collect();
        let names = TestNames::new(&input.run().tests);
        Ok(Self {
            input,
            granularity,
            extent,
            leads: LeadDiff::all(input.run(), &groups, &names),
            names,
            groups,
            values: &input.run().values,
            warnings: [
                notes::on_run(input.run(), input.changed_files),
                input.analysis.history.warnings.clone(),
            ]
            .concat(),
        })
    }

    /// The suspects of all groups as one list, each once, in the order in which to look at them.
    fn ranking(&self) -> Vec<ListedSuspect<'_, 'a>> {
        let ranked = self.groups.iter().enumerate().flat_map(|(index, group)| {
            (group.suspects.iter()).map(move |suspect| (index, suspect.place, suspect))
        });
        let joined = interleave(ranked.collect(), |suspect| suspect.unit).into_iter();
        let listed = joined.map(|(index, place, suspect)| ListedSuspect {
            rank: place.first,
            group_number: index + 1,
            group: &self.groups[index],
            suspect,
        });
        listed.collect()
    }

    /// The tests that were red before the latest edit, and whose failures no group holds.
    fn older_failures(&self) -> Vec<&'a Test> {
        let is_ranked = |test: &Test| {
            let mut ranked = self.groups.iter().flat_map(|group| &group.spectrum.failing);
            ranked.any(|&other| std::ptr::eq(other, test))
        };
        let tests = self.input.run().tests.iter();
        let older = tests.filter(|test| {
            test.past.standing == Standing::Older && test.outcome == Outcome::Failed
        });
        match self.input.analysis.scope.failing.is_empty() {
            true => older.collect(),
            false => older.filter(|test| !is_ranked(test)).collect(),
        }
    }

    /// The command line that runs every red test again.
    fn rerun_command(&self) -> Option<String> {
        let run = self.input.run();
        let red = run.tests.iter().filter(|test| test.outcome.is_red());
        Some(rerun::rerun_command(red, run)).filter(|command| !command.is_empty())
    }

    /// What to say wherever something has been cut.
    fn way_to_see_all(&self) -> String {
        let command = self.input.viewpoint.command(&["report", "--full-output"]);
        format!("to see all: {command}")
    }

    /// The line that ends an account which has been cut.
    fn cut_mark(&self) -> String {
        format!("… cut to fit; {}", self.way_to_see_all())
    }

    fn unless_full_output(&self, room: Room) -> Room {
        match self.extent.has_full_output {
            true => Room::UNLIMITED,
            false => room,
        }
    }

    /// What was seen at `suspects`, which lie side by side, in at most `room` after a heading.
    fn values_table(&self, suspects: &[&Suspect], room: Room) -> Vec<String> {
        let places = Vec::from_iter(suspects.iter().filter_map(|one| self.values_at(one)));
        let way_to_see_all = self.input.explain_command(suspects[0], &["--values"]);
        values::table(&places, self.input.run(), room, &way_to_see_all)
    }

    /// One failure by itself, for formats that list them apart.
    fn account_lines(&self, account: &FailureAccount, room: Room) -> Vec<String> {
        let room = self.unless_full_output(room);
        let Excerpt { mut lines, is_cut } = account.tell(self.input.viewpoint, room);
        lines.extend(is_cut.then(|| self.cut_mark()));
        lines
    }

    /// "run by 2 of 2 failing and 3 of 412 passing tests".
    fn evidence(&self, group: &CauseReport, suspect: &Suspect) -> String {
        suspects::run_by(group.spectrum.tally(suspect.block), self.input.run())
    }

    /// The flaky and order-dependent tests, each with what it did.
    fn unsteady_tests(&self) -> impl Iterator<Item = (&'a Test, &'static str)> {
        let tests = self.input.run().tests.iter();
        tests.filter_map(|test| Some((test, outcome::unsteadiness(test.outcome)?)))
    }
}

impl<'a> ReportInput<'a> {
    pub fn run(&self) -> &'a Run {
        self.analysis.run()
    }

    fn has_changed(&self, suspect: &Suspect) -> bool {
        self.changed_files.contains(&suspect.file.path)
    }

    /// The recent commit that last changed the suspect.
    fn commit(&self, suspect: &Suspect) -> Option<&'a Commit> {
        (self.analysis.history).commit_of(&suspect.file.path, &suspect.lines)
    }

    /// "1a2b3c4 Round prices down".
    fn commit_in_words(&self, suspect: &Suspect) -> Option<String> {
        let Commit { id, subject } = self.commit(suspect)?;
        Some(text::escape_controls(&format!(
            "{id} {}",
            text::shortened(subject, 72)
        )))
    }

    fn explain_command(&self, suspect: &Suspect, flags: &[&str]) -> String {
        let place = format!(
            "{}:{}",
            self.viewpoint.path(&suspect.file.path),
            suspect.start.0
        );
        self.viewpoint
            .command(&[&["explain", &place], flags].concat())
    }

    /// "src/lib.rs:3:5", as it can be clicked.
    fn location(&self, suspect: &Suspect) -> String {
        let (line, column) = suspect.start;
        let file = suspect.file.path.clone();
        self.viewpoint.location(&Location { file, line, column })
    }
}

impl CauseReport<'_> {
    /// "on the panic's stack; changed in your working tree", if there is anything to say.
    fn why(&self, block: BlockId) -> Option<String> {
        let reasons = self.reasons.get(&block).filter(|list| !list.is_empty())?;
        Some(text::escape_controls(&reasons.join("; ")))
    }
}

/// A suspect's place in [`Report::ranking`].
struct ListedSuspect<'report, 'a> {
    rank: u32,
    /// Counted from 1.
    group_number: usize,
    group: &'report CauseReport<'a>,
    suspect: &'report Suspect<'a>,
}
