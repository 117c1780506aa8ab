//! Markdown, for a pull request or a job summary.
//!
//! Users' text appears only in code spans and fenced blocks, where no markup, mention or link
//! is live.

use std::fmt::Write;

use super::account::FailureAccount;
use super::excerpt::Room;
use super::outcome::summary;
use super::suspects::Suspect;
use super::{CauseReport, Report};
use crate::text::{counted, escape_controls, percent, shortened};

const MOST_FAILURES: usize = 5;
const MOST_REMARKS: usize = 20;
const MOST_FAILURE_LINES: usize = 32;
const MOST_LEAD_LINES: usize = 80;
const MOST_LINES: usize = 8;
const MOST_CHARACTERS: usize = 200;

impl Report<'_> {
    pub fn markdown(&self) -> String {
        let mut page = format!(
            "## Fault localisation\n\n**{}**\n",
            summary(&self.input.run().tests)
        );
        for (number, group) in (1..).zip(&self.groups) {
            let failing = &group.spectrum.failing;
            let tests = counted(failing.len(), "failing test");
            _ = match self.groups.len() {
                1 => writeln!(page, "\n### {tests}"),
                all => writeln!(page, "\n### Likely cause {number} of {all}: {tests}"),
            };
            for test in failing.iter().take(MOST_FAILURES) {
                let account = FailureAccount::of(test, self.input.run());
                let account =
                    self.account_lines(&account, room(MOST_FAILURE_LINES / failing.len().min(2)));
                _ = write!(
                    page,
                    "\n{}\n{}",
                    code(&self.names.of(test)),
                    fenced("text", &account)
                );
            }
            if failing.len() > MOST_FAILURES {
                _ = writeln!(page, "\n… and {} more.", failing.len() - MOST_FAILURES);
            }
            for suspect in &group.suspects {
                page += &self.suspect_section(group, suspect);
            }
        }
        for lead in &self.leads {
            let diff = fenced(
                "diff",
                &lead.lines(room(MOST_LEAD_LINES), &self.way_to_see_all()),
            );
            _ = write!(
                page,
                "\n### A {}\n\nIt need not be the right fix, but {}.\n{diff}",
                lead.label(),
                lead.claim(code)
            );
        }
        let mut remarks = self.remarks();
        if remarks.len() > MOST_REMARKS {
            let more = remarks.drain(MOST_REMARKS..).count();
            remarks.push(format!("… and {more} more"));
        }
        if !remarks.is_empty() {
            _ = write!(page, "\n### Notes\n{}", fenced("text", &remarks));
        }
        page
    }

    fn suspect_section(&self, group: &CauseReport, suspect: &Suspect) -> String {
        let listing = suspect.listing(room(MOST_LINES));
        let mut evidence = self.evidence(group, suspect);
        if let Some(why) = group.why(suspect.block) {
            _ = write!(evidence, "; {}", code(&why));
        }
        if let Some(commit) = self.input.commit_in_words(suspect) {
            _ = write!(evidence, "; from commit {}", code(&commit));
        }
        if self.input.has_changed(suspect) {
            evidence += "; the file has changed since the run";
        }
        // A bare "#3" would link to an issue of that number.
        let place = suspect.place.to_string().replace('#', "Rank ");
        let values = self.values_table(&[suspect], room(MOST_LINES));
        let values = if values.is_empty() {
            String::new()
        } else {
            fenced("text", &values)
        };
        format!(
            "\n**{place}** ({} chance): {} in {}, {evidence}\n{}{values}",
            percent(suspect.chance),
            code(&self.input.location(suspect)),
            code(&suspect.function.name),
            fenced("rust", &listing)
        )
    }
}

fn room(lines: usize) -> Room {
    Room {
        lines,
        characters: MOST_CHARACTERS,
    }
}

fn code(text: &str) -> String {
    let text = escape_controls(&shortened(text, 2 * MOST_CHARACTERS));
    match longest_backtick_run(&text) {
        0 => format!("`{text}`"),
        longest => {
            let ticks = "`".repeat(longest + 1);
            format!("{ticks} {text} {ticks}")
        }
    }
}

fn fenced(language: &str, lines: &[String]) -> String {
    let text = lines.join("\n");
    let fence = "`".repeat(longest_backtick_run(&text).max(2) + 1);
    format!("\n{fence}{language}\n{text}\n{fence}\n")
}

fn longest_backtick_run(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}
