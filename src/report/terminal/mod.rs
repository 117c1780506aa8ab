//! The report for people: the failures, the suspects, and last of all where to start.
//!
//! The text always has colour codes, which the output stream drops where colour is off.

mod failures;
mod ranking;

pub(super) use failures::Failures;

use std::fmt::Write;

use owo_colors::OwoColorize;

use super::excerpt::{Room, fair_shares};
use super::lead::LeadDiff;
use super::outcome::summary;
use super::{CauseReport, Report, notes};
use crate::analysis::EVEN_ODDS;
use crate::text::{counted, escape_controls, listed, percent};
use failures::FailureKind;

/// Of a report on one cause, and for each further cause and lead.
const MOST_LINES: usize = 60;
const MORE_LINES_A_CAUSE: usize = 25;
const MORE_LINES_A_LEAD: usize = 12;
const MOST_CHARACTERS: usize = 240;
/// How many tests a line names.
const MOST_NAMES: usize = 3;

/// How much is shown of each part. The failures get all the lines that the other parts leave.
#[derive(Clone, Copy)]
struct Layout {
    snippets: usize,
    /// In one snippet.
    neighbours: usize,
    /// Under one snippet.
    value_rows: usize,
    /// Of the suspects that no snippet shows.
    listed: usize,
    lead_lines: usize,
    unsteady_lines: usize,
    warnings: usize,
    /// A tighter layout is tried if a cause's failures are left less than this, and want more.
    least_failure_lines: usize,
}

impl Layout {
    const ROOMY: Self = Self {
        snippets: 3,
        neighbours: 3,
        value_rows: 6,
        listed: usize::MAX,
        lead_lines: 24,
        unsteady_lines: 14,
        warnings: 8,
        least_failure_lines: 30,
    };
    /// With one cause, it fits whatever the run holds.
    const TIGHTEST: Self = Self {
        snippets: 0,
        neighbours: 0,
        value_rows: 4,
        listed: 5,
        lead_lines: 9,
        unsteady_lines: 7,
        warnings: 2,
        least_failure_lines: 0,
    };
    const IN_ORDER: [Self; 7] = [
        Self::ROOMY,
        Self::ROOMY.with(2, 3, 22),
        Self::ROOMY.with(1, 3, 22),
        Self::ROOMY.with(2, 0, 22),
        Self::ROOMY.with(1, 0, 14),
        Self::TIGHTEST.with(1, 0, 8),
        Self::TIGHTEST,
    ];
    const UNCUT: Self = Self {
        value_rows: usize::MAX,
        lead_lines: usize::MAX,
        unsteady_lines: usize::MAX,
        warnings: usize::MAX,
        ..Self::ROOMY
    };

    const fn with(self, snippets: usize, neighbours: usize, least_failure_lines: usize) -> Self {
        Self {
            snippets,
            neighbours,
            least_failure_lines,
            ..self
        }
    }
}

impl Report<'_> {
    pub fn terminal(&self) -> String {
        let Failures {
            of_causes,
            unsteady,
        } = self.failures_by_kind();
        let told = |shares: Vec<usize>| {
            let each = of_causes.iter().zip(shares);
            Vec::from_iter(each.map(|(kinds, lines)| self.failures(kinds, self.room(lines))))
        };
        let laid_out = |layout, failures: &[String]| self.laid_out(layout, failures, &unsteady);
        let causes = self.groups.len();
        let most = MOST_LINES
            + MORE_LINES_A_CAUSE * causes.saturating_sub(1)
            + MORE_LINES_A_LEAD * self.leads.len().saturating_sub(1);
        let whole = told(vec![most; causes]);
        if self.extent.has_full_output {
            return laid_out(Layout::UNCUT, &whole);
        }
        let wanted = Vec::from_iter(whole.iter().map(|text| text.lines().count()));
        if self.extent.has_every_snippet {
            return laid_out(Layout::ROOMY, &told(fair_shares(&wanted, most / 2)));
        }
        let one_line_each = vec!["FAILED".to_owned(); causes];
        let room_left = |layout| {
            let taken = laid_out(layout, &one_line_each).lines().count() - causes;
            most.checked_sub(taken)
        };
        let fitting = Layout::IN_ORDER.into_iter().find_map(|layout| {
            let least = wanted
                .iter()
                .map(|&lines| lines.min(layout.least_failure_lines));
            Some((
                layout,
                room_left(layout).filter(|&room| room >= least.sum())?,
            ))
        });
        let (layout, room) = fitting.unwrap_or((Layout::TIGHTEST, 0));
        laid_out(layout, &told(fair_shares(&wanted, room)))
    }

    fn room(&self, lines: usize) -> Room {
        self.unless_full_output(Room {
            lines,
            characters: MOST_CHARACTERS,
        })
    }

    /// `failures` has the text for each cause.
    fn laid_out(&self, layout: Layout, failures: &[String], unsteady: &[FailureKind]) -> String {
        let mut sections = vec![self.already_failing(), self.unsteady(unsteady, layout)];
        for ((number, group), failures) in (1..).zip(&self.groups).zip(failures) {
            let mut opening = failures.clone();
            if self.groups.len() > 1 {
                let tests = counted(group.spectrum.failing.len(), "failing test");
                let title = format!("Likely cause {number} of {}: {tests}", self.groups.len());
                opening = format!("{}\n{opening}", title.bold().underline());
            }
            sections.push(opening);
            let inputs = |are_likeliest| {
                let own = group.inputs.iter();
                let own = own.filter(move |input| input.is_likeliest == are_likeliest);
                own.map(|input| input.sentence(self.input.viewpoint))
            };
            sections.push(labelled("suspect".magenta().bold(), inputs(true)));
            sections.extend(self.suspects(group, layout));
            let notes = group.notes.iter().cloned().chain(self.cut_short(group));
            sections.push(
                labelled("also".magenta().bold(), inputs(false))
                    + &labelled("note".cyan().bold(), notes),
            );
        }
        sections.push(self.warning_lines(layout.warnings));
        sections.extend((self.leads.iter()).map(|lead| self.lead_section(lead, layout.lead_lines)));
        sections.push(self.closing());
        sections.retain(|section| !section.is_empty());
        let sections: Vec<_> = sections.iter().map(|section| section.trim_end()).collect();
        sections.join("\n\n") + "\n"
    }

    fn already_failing(&self) -> String {
        let older = self.older_failures();
        if older.is_empty() {
            return String::new();
        }
        let names = listed(older.iter().map(|test| self.names.of(test)), MOST_NAMES);
        let note =
            "tests that were already failing do not steer the ranking; `--failing NAME` ranks one";
        format!(
            "{} {names}\n{}",
            "ALREADY FAILING".red(),
            labelled("note".cyan().bold(), [note])
        )
    }

    fn unsteady(&self, kinds: &[FailureKind], layout: Layout) -> String {
        if self.groups.is_empty() {
            return self.failures(kinds, self.room(MOST_LINES / 2));
        }
        let note = "flaky and order-dependent tests do not steer the ranking";
        self.failures(kinds, self.room(layout.unsteady_lines))
            + &labelled("note".cyan().bold(), kinds.first().map(|_| note))
    }

    fn warning_lines(&self, most: usize) -> String {
        let mut warnings = Vec::from_iter(self.warnings.iter().take(most).cloned());
        if self.warnings.len() > most {
            let more = self.warnings.len() - most;
            warnings.push(format!("{more} more; {}", self.way_to_see_all()));
        }
        labelled("warning".yellow().bold(), warnings)
    }

    /// The bar keeps source from starting a line, where a CI system would obey it.
    fn lead_section(&self, lead: &LeadDiff, most: usize) -> String {
        let mut text = labelled(lead.label().green().bold(), [lead.claim(str::to_owned)]);
        for line in lead.lines(self.room(most), &self.way_to_see_all()) {
            _ = writeln!(text, "  | {}", failures::coloured_as_a_diff(&line));
        }
        text + "  It shows where to look, and need not be the right fix.\n"
    }

    /// The last lines stay on screen, so they repeat where to start.
    fn closing(&self) -> String {
        let run = self.input.run();
        let mut text = format!("{}\n", summary(&run.tests).bold());
        text += &labelled(
            "note".cyan().bold(),
            notes::on_stopping_early(run)
                .into_iter()
                .chain(notes::on_probe(run)),
        );
        if let Some(command) = self.rerun_command() {
            _ = writeln!(text, "To run the failures again: {command}");
        }
        if let Some(first) = self.groups.iter().find_map(|group| group.suspects.first()) {
            let mut technique = escape_controls(&self.input.technique.to_string());
            if self.input.technique.experiments(run) > 0 {
                technique += " and the experiments";
            }
            let explain = self.input.explain_command(first, &[]);
            _ = write!(text, "Ranked by {technique}. To look closer: {explain}");
            let is_in_doubt = run.probe.is_none() && first.chance < EVEN_ODDS;
            text += if is_in_doubt {
                " (or add --probe)\n"
            } else {
                "\n"
            };
        }
        let mut starts = Vec::from_iter(self.groups.iter().filter_map(|group| self.start(group)));
        starts.dedup();
        text + &starts.concat()
    }

    /// Where to start, no more firmly than the chances allow.
    fn start(&self, group: &CauseReport) -> Option<String> {
        if let Some(input) = group.inputs.iter().find(|input| input.is_likeliest) {
            let location = input.location(self.input.viewpoint);
            return Some(format!("Start at {}\n", location.bold()));
        }
        let first = group.suspects.first()?;
        let advice = match notes::is_unsure(&group.blocks) {
            true => "Only a guess:",
            false => "Start at",
        };
        Some(format!(
            "{advice} {} ({} chance): {}\n",
            self.input.location(first).bold(),
            percent(first.chance),
            self.glimpse(first)
        ))
    }
}

pub fn labelled<T: std::fmt::Display>(
    label: impl std::fmt::Display,
    sentences: impl IntoIterator<Item = T>,
) -> String {
    let lines = sentences.into_iter();
    lines
        .map(|sentence| format!("{label}: {sentence}\n"))
        .collect()
}
