//! Each likely cause's whole ranking, in the unit that the user asked for.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::code::PageCode;
use super::experiments::{ExperimentData, LeadData};
use crate::analysis::RankingInput;
use crate::report::excerpt::Room;
use crate::report::inputs::SuspectInput;
use crate::report::suspects::{Unit, UnitPlace, run_by, unit_places};
use crate::report::{CauseReport, Report, Viewpoint};
use crate::spectrum::BlockId;
use crate::text::{escape_controls, percent};

/// Reasons take time to find and room to hold, and nobody reads further than this.
const MOST_EXPLAINED_BLOCKS: usize = 500;

#[derive(Serialize)]
pub(super) struct CauseData<'a> {
    failing: Vec<usize>,
    suspects: Vec<SuspectData>,
    /// Each block with its own rank, whatever the unit.
    blocks: Vec<(u32, u32)>,
    /// The ones that `suspects` refer to.
    tallies: Vec<TallyData>,
    /// By block.
    reasons: BTreeMap<u32, Vec<String>>,
    /// By block: the lines of a table.
    values: BTreeMap<u32, Vec<String>>,
    inputs: Vec<InputData>,
    lead: Option<LeadData>,
    experiments: Vec<ExperimentData>,
    notes: &'a [String],
}

/// The most suspicious block, the line if lines are ranked, rank, score, chance and tally.
#[derive(Serialize)]
struct SuspectData(u32, Option<u32>, u32, f32, String, usize);

#[derive(Serialize)]
struct TallyData {
    failing: u32,
    passing: u32,
    sentence: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct InputData {
    place: String,
    description: String,
    is_likeliest: bool,
}

pub(super) fn all<'a>(report: &'a Report<'_>, code: &PageCode) -> Result<Vec<CauseData<'a>>> {
    // A report keeps only the reasons of its first suspects, so the rest come from the analysis.
    let inputs = report.input.analysis.causes()?;
    let causes = report.groups.iter().zip(&inputs);
    Ok(causes
        .map(|(group, input)| CauseData::new(report, code, group, input))
        .collect())
}

impl<'a> CauseData<'a> {
    fn new(
        report: &Report<'_>,
        code: &PageCode,
        group: &'a CauseReport,
        input: &RankingInput,
    ) -> Self {
        let number = |block: BlockId| code.block_number(block).expect("the block is ranked");
        let places = unit_places(code.sources, &group.blocks, report.granularity);
        let (mut tallies, mut tally_numbers) = (Vec::new(), BTreeMap::new());
        let suspect = |unit: &UnitPlace| {
            let tally = group.spectrum.tally(unit.block);
            let (failing, passing) = (tally.failing_ran, tally.passing_ran);
            let tally_number = tally_numbers.entry((failing, passing)).or_insert_with(|| {
                tallies.push(TallyData {
                    failing,
                    passing,
                    sentence: run_by(tally, report.input.run()),
                });
                tallies.len() - 1
            });
            let line = match unit.unit {
                Unit::Line(_, line) => Some(line),
                _ => None,
            };
            SuspectData(
                number(unit.block),
                line,
                unit.place.first,
                unit.score as f32,
                percent(unit.chance),
                *tally_number,
            )
        };
        let suspects = places.iter().map(suspect).collect();

        let mut explained = Vec::from_iter(places.iter().map(|unit| unit.block));
        explained.dedup();
        explained.truncate(MOST_EXPLAINED_BLOCKS);
        let escaped = |texts: Vec<String>| texts.iter().map(|own| escape_controls(own)).collect();
        let reasons = input.reasons(&explained).into_iter().map(escaped);
        Self {
            failing: (group.spectrum.failing.iter())
                .map(|test| report.test_number(test))
                .collect(),
            suspects,
            blocks: (group.blocks.iter())
                .map(|entry| (number(entry.block), entry.place.first))
                .collect(),
            tallies,
            reasons: explained.into_iter().map(number).zip(reasons).collect(),
            values: (group.suspects.iter())
                .map(|suspect| {
                    (
                        number(suspect.block),
                        report.values_table(&[suspect], Room::UNLIMITED),
                    )
                })
                .filter(|(_, lines)| !lines.is_empty())
                .collect(),
            inputs: group.inputs.iter().map(InputData::new).collect(),
            lead: LeadData::of(report, code, group),
            experiments: ExperimentData::all(report, code, group),
            notes: &group.notes,
        }
    }
}

impl InputData {
    fn new(input: &SuspectInput) -> Self {
        Self {
            place: input.location(&Viewpoint::default()),
            description: input.description.clone(),
            is_likeliest: input.is_likeliest,
        }
    }
}
