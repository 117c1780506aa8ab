//! The report for coding agents and chat: plain text, in at most 3 KB.

use std::fmt::Write;

use super::excerpt::Room;
use super::outcome::summary;
use super::rerun::rerun_command;
use super::suspects::Suspect;
use super::terminal::Failures;
use super::{CauseReport, Report};
use crate::text::{escape_controls, percent, plain_output, shortened};

const MOST_BYTES: usize = 3000;
/// A longer command gives way to one for the first failure alone.
const MOST_COMMAND_BYTES: usize = 500;
/// Enough for a failed `assert_eq!`.
const LEAST_FAILURE_LINES: usize = 7;

/// How much is shown of each part. The causes share the counts.
#[derive(Clone, Copy)]
struct Size {
    failure_lines: usize,
    suspects: usize,
    source_lines: usize,
    lead_lines: usize,
    remarks: usize,
    characters: usize,
}

impl Size {
    /// From the largest, each a little smaller than the one before.
    fn all() -> impl Iterator<Item = Self> {
        (1..=10).rev().map(|scale: usize| Self {
            failure_lines: 5 + 2 * scale,
            suspects: scale.div_ceil(2),
            source_lines: 1 + scale / 2,
            lead_lines: 4 + 2 * scale,
            remarks: scale.div_ceil(2),
            characters: 60 + 18 * scale,
        })
    }

    fn room(self, lines: usize) -> Room {
        Room {
            lines,
            characters: self.characters,
        }
    }
}

impl Report<'_> {
    pub fn brief(&self) -> String {
        let ending = self.short_rerun_command();
        let ending = ending.map_or_else(String::new, |command| format!("Rerun: {command}\n"));
        let room = MOST_BYTES - ending.len();
        let failures = self.failures_by_kind();
        let mut body = String::new();
        for size in Size::all() {
            body = self.brief_body(&failures, size);
            if body.len() <= room {
                return body + &ending;
            }
        }
        let mark = "…\n… cut to fit; the terminal format has the rest\n";
        body.truncate(body.floor_char_boundary(room - mark.len()));
        body + mark + &ending
    }

    fn brief_body(&self, failures: &Failures, size: Size) -> String {
        let mut text = summary(&self.input.run().tests) + "\n";
        let causes = self.groups.len();
        for ((number, group), kinds) in (1..).zip(&self.groups).zip(&failures.of_causes) {
            if causes > 1 {
                _ = writeln!(text, "\nLikely cause {number} of {causes}");
            }
            let lines = (size.failure_lines / causes).max(LEAST_FAILURE_LINES);
            text += &plain_output(&self.failures(kinds, size.room(lines)));
            for input in group.inputs.iter().take(size.remarks) {
                let sentence = input.sentence(self.input.viewpoint);
                _ = writeln!(text, "Changed: {}", shortened(&sentence, size.characters));
            }
            for suspect in group.suspects.iter().take(size.suspects.div_ceil(causes)) {
                text += &self.brief_suspect(group, suspect, size);
            }
            for note in &group.notes {
                _ = writeln!(text, "Note: {}", shortened(note, 2 * size.characters));
            }
        }
        for lead in &self.leads {
            _ = writeln!(
                text,
                "\nA {}, which need not be the right fix: {}",
                lead.label(),
                lead.claim(str::to_owned)
            );
            for line in lead.lines(size.room(size.lead_lines), &self.way_to_see_all()) {
                _ = writeln!(text, "  | {line}");
            }
        }
        let lines = if causes == 0 { size.failure_lines } else { 0 };
        text += &plain_output(&self.failures(&failures.unsteady, size.room(lines)));
        let remarks = self.run_remarks();
        for remark in remarks.iter().take(size.remarks) {
            _ = writeln!(text, "Note: {}", shortened(remark, 2 * size.characters));
        }
        if remarks.len() > size.remarks {
            _ = writeln!(text, "… more notes; {}", self.way_to_see_all());
        }
        text
    }

    fn brief_suspect(&self, group: &CauseReport, suspect: &Suspect, size: Size) -> String {
        let mut text = format!(
            "#{} {} ({} chance) in {}",
            suspect.place.first,
            self.input.location(suspect),
            percent(suspect.chance),
            escape_controls(&shortened(&suspect.function.name, size.characters)),
        );
        if let Some(why) = group.why(suspect.block) {
            _ = write!(text, "; {}", shortened(&why, size.characters));
        }
        let listing = suspect.listing(size.room(size.source_lines)).into_iter();
        let listing = listing.chain(self.values_table(&[suspect], size.room(size.source_lines)));
        listing.fold(text + "\n", |text, line| format!("{text}  {line}\n"))
    }

    fn short_rerun_command(&self) -> Option<String> {
        let run = self.input.run();
        let first = run.tests.iter().find(|test| test.outcome.is_red())?;
        let commands = [self.rerun_command()?, rerun_command([first], run)];
        let fitting = (commands.into_iter()).find(|command| command.len() <= MOST_COMMAND_BYTES);
        Some(fitting.unwrap_or_else(|| "cargo faultloc --format brief".to_owned()))
    }
}
