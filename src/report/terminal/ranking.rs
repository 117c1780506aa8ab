//! A cause's suspects: the best as source, and the rest a line each.

use owo_colors::OwoColorize;
use unicode_width::UnicodeWidthStr;

use super::Layout;
use crate::report::snippet::{Caption, snippet};
use crate::report::suspects::Suspect;
use crate::report::{CauseReport, Granularity, Report};
use crate::source::Lines;
use crate::text::{counted, escape_controls, on_one_line, percent, shortened};

/// Suspects share a snippet if at most this many lines lie between them.
const WIDEST_GAP: u32 = 2;
const MOST_GLIMPSED_CHARACTERS: usize = 70;

impl Report<'_> {
    /// A section for each snippet, and one for the list.
    pub(super) fn suspects(&self, group: &CauseReport, layout: Layout) -> Vec<String> {
        let mut rest = Vec::from_iter(&group.suspects);
        if self.extent.has_every_snippet {
            return Vec::from_iter(
                rest.iter()
                    .map(|suspect| self.snippet(group, &[suspect], layout)),
            );
        }
        let (mut sections, mut shown) = (Vec::new(), Vec::<&Suspect>::new());
        // One that lies among lines which have been shown needs no more than its line in the list.
        while sections.len() < layout.snippets
            && let Some(index) = rest
                .iter()
                .position(|one| !shown.iter().any(|other| are_neighbours(one, other)))
        {
            let best = rest.remove(index);
            let together = with_neighbours(best, &mut rest, layout.neighbours);
            sections.push(self.snippet(group, &together, layout));
            shown.extend(together);
        }
        sections.push(self.list(&rest, layout.listed));
        sections
    }

    /// Takes a suspect and then its neighbours.
    fn snippet(&self, group: &CauseReport, together: &[&Suspect], layout: Layout) -> String {
        let (suspect, neighbours) = (together[0], &together[1..]);
        let mut evidence = self.evidence(group, suspect);
        if matches!(self.granularity, Granularity::Function | Granularity::File) {
            evidence = format!("its most suspicious block, {evidence}");
        }
        let name = match self.granularity {
            Granularity::File => self.input.viewpoint.path(&suspect.file.path),
            _ => suspect.function.name.clone(),
        };
        let caption = Caption {
            place: suspect.place.to_string(),
            title: format!("{name} ({} chance)", percent(suspect.chance)),
            evidence,
            why: group.why(suspect.block),
        };
        let values = self
            .values_table(together, self.room(layout.value_rows))
            .into_iter();
        values.fold(
            snippet(&self.input, suspect, neighbours, caption),
            |text, line| format!("{text}\n  {line}"),
        )
    }

    fn list(&self, suspects: &[&Suspect], most: usize) -> String {
        let shown = &suspects[..suspects.len().min(most)];
        let locations = Vec::from_iter(shown.iter().map(|suspect| self.input.location(suspect)));
        let width = locations.iter().map(|location| location.width()).max();
        let line = |(suspect, location): (&&Suspect, &String)| {
            let place = format!("{:<3}", format!("#{}", suspect.place.first));
            let padding = " ".repeat(width.unwrap_or(0) - location.width());
            let (chance, glimpse) = (percent(suspect.chance), self.glimpse(suspect));
            let place = place.magenta().bold().to_string();
            format!("{place} {chance:>3}  {location}{padding}  {glimpse}\n")
        };
        let mut text = String::from_iter(shown.iter().zip(&locations).map(line));
        if suspects.len() > most {
            let more = suspects.len() - most;
            text += &format!("… {more} more; `--top N` shows N in full\n");
        }
        text
    }

    /// What a reader knows a suspect by: the start of its code, or its function.
    pub(super) fn glimpse(&self, suspect: &Suspect) -> String {
        let text = match self.granularity {
            Granularity::Block | Granularity::Line => {
                let source = Lines::new(&suspect.file.text);
                &on_one_line(suspect.lines.iter().map(|&line| source.line(line)))
            }
            Granularity::Function | Granularity::File => &suspect.function.name,
        };
        escape_controls(&shortened(text, MOST_GLIMPSED_CHARACTERS))
    }

    /// Says so when `--top` ends inside a tie, or leaves a group nothing.
    pub(super) fn cut_short(&self, group: &CauseReport) -> Option<String> {
        let Some(last) = group.suspects.last() else {
            let has_ranking = !group.blocks.is_empty();
            return has_ranking.then(|| "raise `--top` to see this ranking".to_owned());
        };
        let hidden = (last.place.first + last.place.tied - 1) as usize - group.suspects.len();
        let more = counted(hidden, &format!("more {}", self.granularity.noun()));
        (hidden > 0).then(|| {
            format!(
                "{more} tied at #{}; raise `--top` to see all",
                last.place.first
            )
        })
    }
}

/// `best`, and out of `rest` at most `most` of its neighbours and theirs.
fn with_neighbours<'s, 'run>(
    best: &'s Suspect<'run>,
    rest: &mut Vec<&'s Suspect<'run>>,
    most: usize,
) -> Vec<&'s Suspect<'run>> {
    let mut together = vec![best];
    while together.len() <= most
        && let Some(index) = rest
            .iter()
            .position(|one| together.iter().any(|other| are_neighbours(one, other)))
    {
        together.push(rest.remove(index));
    }
    together
}

fn are_neighbours(one: &Suspect, other: &Suspect) -> bool {
    let reaches = |a: &Suspect, b: &Suspect| b.start.0 <= a.end.0 + WIDEST_GAP + 1;
    one.function == other.function && reaches(one, other) && reaches(other, one)
}
