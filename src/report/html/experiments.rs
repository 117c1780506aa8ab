//! What `--probe` tried, and what came of it, in words.

use serde::Serialize;

use super::code::PageCode;
use crate::features::{OwnEffects, change_in_words, result_in_words};
use crate::report::excerpt::Room;
use crate::report::lead::LeadDiff;
use crate::report::{CauseReport, Report};
use crate::spectrum::{ChangeKind, Edit, Effect, Experiment};
use crate::text::{escape_lines, shortened};

const MOST_OF_A_HUNK: usize = 600;
const ROOM_OF_A_LEAD: Room = Room {
    lines: 200,
    characters: 400,
};

#[derive(Serialize)]
pub(super) struct LeadData {
    claim: String,
    partial: bool,
    diff: Vec<String>,
    places: Vec<Place>,
}

#[derive(Serialize)]
pub(super) struct ExperimentData {
    /// Words and code in turn.
    change: Vec<String>,
    result: String,
    cures: bool,
    /// None for undone hunks, and for a block that is not on the page.
    block: Option<u32>,
    places: Vec<Place>,
    /// The lines that undoing took out and put back, each after its sign.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    diff: Vec<String>,
}

/// File, first line and last line.
#[derive(Serialize)]
struct Place(usize, u32, u32);

impl LeadData {
    pub fn of(report: &Report<'_>, code: &PageCode, group: &CauseReport) -> Option<Self> {
        let lead = LeadDiff::best_for(&report.leads, group)?;
        Some(Self {
            claim: lead.claim(str::to_owned),
            diff: lead.lines(ROOM_OF_A_LEAD, "`--format json` has the rest"),
            places: places(code, lead.edits),
            partial: lead.is_partial(),
        })
    }
}

impl ExperimentData {
    /// Those that one of the cause's tests reached, with the best cures first.
    pub fn all(report: &Report<'_>, code: &PageCode, group: &CauseReport) -> Vec<Self> {
        let Some(probe) = &report.input.run().probe else {
            return Vec::new();
        };
        let failing = &group.spectrum.failing;
        let own_effects = OwnEffects::new(report.input.run(), failing);
        let mut reached = Vec::from_iter(probe.experiments.iter().map(|e| (e, own_effects.of(e))));
        reached.retain(|(_, effects)| effects.iter().any(|&own| own != Effect::NotReached));
        reached.sort_by_key(|(experiment, effects)| {
            let uncured = effects.iter().filter(|&&own| own != Effect::Passed);
            let is_harmful = experiment.passing_broken > 0;
            (uncured.count(), is_harmful, experiment.kind)
        });
        let data = |(experiment, effects): (&Experiment, Vec<Effect>)| Self {
            change: change_in_words(code.sources.lines(experiment.edits[0].file), experiment),
            result: result_in_words(experiment, &own_effects, failing.len()),
            cures: effects.contains(&Effect::Passed),
            block: experiment.block.and_then(|block| code.block_number(block)),
            places: places(code, &experiment.edits),
            diff: match experiment.kind {
                ChangeKind::Undo => hunks(code, &experiment.edits),
                _ => Vec::new(),
            },
        };
        reached.into_iter().map(data).collect()
    }
}

fn places(code: &PageCode, edits: &[Edit]) -> Vec<Place> {
    let place = |Edit { file, span, .. }: &Edit| {
        // An edit of whole lines ends at the start of the next one.
        let last = span.end.line - u32::from(span.end.column == 1);
        let first = span.start.line;
        Some(Place(code.file_number(*file)?, first, last.max(first)))
    };
    edits.iter().filter_map(place).collect()
}

fn hunks(code: &PageCode, edits: &[Edit]) -> Vec<String> {
    let signed = |sign, text: &str| {
        let text = escape_lines(&shortened(text, MOST_OF_A_HUNK));
        Vec::from_iter(text.lines().map(|line| format!("{sign}{line}")))
    };
    let sides = edits.iter().flat_map(|edit| {
        let before = code.sources.lines(edit.file).text(edit.span);
        [signed('-', before), signed('+', &edit.text)]
    });
    sides.flatten().collect()
}
