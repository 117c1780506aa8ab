//! Everything that a run says about one line.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::{Result, bail};
use owo_colors::OwoColorize;
use serde_json::{Value, json};

use super::excerpt::Room;
use super::json::{CodeRecord, FORMAT_VERSION, TestRecord, to_text};
use super::outcome::TestNames;
use super::rerun::rerun_command;
use super::snippet::{Caption, snippet};
use super::suspects::{SourceIndex, Suspect, Unit, UnitPlace, run_by};
use super::terminal::labelled;
use super::values::{self, ValuesRecord};
use super::{ReportInput, notes};
use crate::analysis::{Placement, is_lone_brace};
use crate::learn::{Place, describe_ranker};
use crate::source::Lines;
use crate::spectrum::{BlockId, CoverageSource, FileId, Outcome, PlaceValues, Tally, Test};
use crate::text::{counted, escape_controls, listed, percent};

/// The blocks on one line, with their tests and their places.
pub struct Explanation<'a> {
    input: ReportInput<'a>,
    blocks: Vec<Explained<'a>>,
    /// Those that the run has kept, unless fresh ones are put here.
    pub values: Option<&'a PlaceValues>,
    warnings: Vec<String>,
}

struct Explained<'a> {
    /// Its rank and score count only where there is a `ranked`.
    suspect: Suspect<'a>,
    ranked: Option<Ranked>,
    /// Over the whole run, whichever group ranks it.
    tally: Tally,
    /// Each test that ran the block, and how often.
    ran: Vec<(&'a Test, u64)>,
    failed_without_it: Vec<&'a Test>,
}

/// From the group that ranks the block best.
struct Ranked {
    candidates: usize,
    reasons: Vec<String>,
    placements: Vec<Placement>,
}

/// How many items a list has unless all are asked for.
const MOST_LISTED: usize = 10;
const MOST_VALUE_CHARACTERS: usize = 240;

impl<'a> Explanation<'a> {
    pub fn new(input: ReportInput<'a>, file: FileId, line: u32) -> Result<Self> {
        let run = input.run();
        let sources = SourceIndex::new(&run.program);
        let blocks = blocks_on_line(&input, &sources, file, line)?;
        let causes = input.analysis.causes()?;
        let rankings: Vec<_> = (causes.iter())
            .filter(|cause| blocks.iter().any(|b| cause.candidates.contains(b)))
            .map(|cause| (cause, cause.rank(input.technique)))
            .collect();
        let spectrum = run.spectrum();
        let explain = |block: BlockId| {
            let best = (rankings.iter())
                .filter_map(|(cause, entries)| {
                    Some((cause, entries.iter().find(|entry| entry.block == block)?))
                })
                .min_by_key(|(_, entry)| entry.place.first);
            let ranked = best.map(|(cause, _)| Ranked {
                candidates: cause.candidates.len(),
                reasons: cause.reasons(&[block]).concat(),
                placements: cause.placements(input.technique, block),
            });
            let (place, score, chance) = best
                .map(|(_, entry)| (entry.place, entry.score, entry.chance))
                .unwrap_or_default();
            let unit = Unit::Block(block);
            let counts = run.tests.iter().map(|test| (test, test.hits.count(block)));
            let (ran, others): (Vec<_>, Vec<_>) = counts.partition(|&(_, hits)| hits > 0);
            Explained {
                suspect: sources.suspect(&UnitPlace {
                    unit,
                    place,
                    score,
                    chance,
                    block,
                }),
                ranked,
                tally: spectrum.tally(block),
                ran,
                failed_without_it: (others.into_iter().map(|(test, _)| test))
                    .filter(|test| test.outcome == Outcome::Failed)
                    .collect(),
            }
        };
        let mut blocks: Vec<_> = blocks.iter().copied().map(explain).collect();
        blocks.sort_by_key(|block| (block.ranked.is_none(), block.suspect.place.first));
        Ok(Self {
            input,
            blocks,
            values: (run.values.iter())
                .find(|place| place.file == file && place.lines.contains(&line)),
            warnings: [
                notes::on_run(run, input.changed_files),
                input.analysis.history.warnings.clone(),
                Vec::from_iter(notes::on_stopping_early(run)),
            ]
            .concat(),
        })
    }

    /// Long lists are cut short unless `in_full`.
    pub fn terminal(&self, in_full: bool) -> String {
        let most = if in_full { usize::MAX } else { MOST_LISTED };
        let names = TestNames::new(&self.input.run().tests);
        let mut text = String::new();
        for block in &self.blocks {
            text += &self.heading(block);
            let ran = |wanted: fn(Outcome) -> bool| -> Vec<String> {
                let tests = block.ran.iter().filter(|(test, _)| wanted(test.outcome));
                tests
                    .map(|&(test, hits)| test_line(test, hits, &names))
                    .collect()
            };
            let absent = block.failed_without_it.iter().map(|test| names.of(test));
            let sections = [
                (
                    "Failing tests that ran it",
                    ran(|outcome| outcome == Outcome::Failed),
                ),
                ("Failing tests that did not", absent.collect()),
                (
                    "Passing tests that ran it",
                    ran(|outcome| outcome == Outcome::Passed),
                ),
                (
                    "Other tests that ran it",
                    ran(|o| !matches!(o, Outcome::Failed | Outcome::Passed)),
                ),
            ];
            for (title, lines) in sections {
                text += &section(&format!("{title} ({})", lines.len()), lines, most);
            }
            if let Some(ranked) = &block.ranked {
                let title = format!("Its place among {}", counted(ranked.candidates, "block"));
                text += &section(&title, placement_lines(&ranked.placements, most), most);
            }
            text.push('\n');
        }
        text += section("To run the failing tests again", self.reruns(), most).trim_start();
        let room = Room {
            lines: usize::MAX,
            characters: if in_full {
                usize::MAX
            } else {
                MOST_VALUE_CHARACTERS
            },
        };
        let mut values =
            values::table(self.values.as_slice(), self.input.run(), room, "").into_iter();
        text.extend(
            values
                .next()
                .map(|heading| section(&heading, values.collect(), usize::MAX)),
        );
        if !self.warnings.is_empty() {
            _ = write!(
                text,
                "\n{}",
                labelled("warning".yellow().bold(), &self.warnings)
            );
        }
        text.trim_end().to_owned() + "\n"
    }

    pub fn json(&self) -> String {
        let run = self.input.run();
        let block = |block: &Explained| -> Value {
            let ranked = block.ranked.as_ref();
            let placements = ranked.iter().flat_map(|ranked| &ranked.placements);
            json!({
                "code": CodeRecord::new(&block.suspect, &self.input),
                "rank": ranked.map(|_| block.suspect.place.first),
                "score": ranked.map(|_| block.suspect.score),
                "chance": ranked.map(|_| block.suspect.chance),
                "reasons": ranked.map_or(&[][..], |ranked| &ranked.reasons),
                "rankers": Vec::from_iter(placements.map(|one| json!({
                    "name": one.ranker, "description": describe_ranker(&one.ranker),
                    "rank": one.place.first, "tied": one.place.tied, "score": one.score,
                }))),
                "run_by": Vec::from_iter(block.ran.iter().map(|(test, hits)| {
                    json!({"test": TestRecord::new(test, run), "hits": hits})
                })),
            })
        };
        to_text(&json!({
            "format_version": FORMAT_VERSION,
            "blocks": Vec::from_iter(self.blocks.iter().map(block)),
            "values": self.values.map(|place| ValuesRecord::new(place, run)),
            "rerun": self.reruns(),
            "warnings": self.warnings,
        }))
    }

    fn heading(&self, block: &Explained) -> String {
        let (suspect, program) = (&block.suspect, &self.input.run().program);
        let place = match &block.ranked {
            Some(_) => suspect.place.to_string(),
            None if block.tally.failing_ran == 0 => "not ranked, as no failing test ran it".into(),
            None if suspect.function.is_test_code => "not ranked, as it is test code".into(),
            None if is_lone_brace(
                &Lines::new(&suspect.file.text),
                program.block(suspect.block),
            ) =>
            {
                "not ranked, as it is only a brace".into()
            }
            None => "not ranked, as your filters leave it out".into(),
        };
        let reasons = block
            .ranked
            .as_ref()
            .map(|ranked| ranked.reasons.join("; "));
        let why = reasons
            .filter(|why| !why.is_empty())
            .map(|why| escape_controls(&why));
        let mut title = suspect.function.name.clone();
        if block.ranked.is_some() {
            _ = write!(title, " ({} chance)", percent(suspect.chance));
        }
        let caption = Caption {
            place,
            title,
            evidence: run_by(block.tally, self.input.run()),
            why,
        };
        snippet(&self.input, suspect, &[], caption) + "\n"
    }

    /// For the failing tests that ran the line, or for all if none did.
    fn reruns(&self) -> Vec<String> {
        let run = self.input.run();
        let ran_line =
            |test: &Test| (self.blocks.iter()).any(|b| test.hits.count(b.suspect.block) > 0);
        let failing = run
            .tests
            .iter()
            .filter(|test| test.outcome == Outcome::Failed);
        let (near, far): (Vec<_>, Vec<_>) = failing.partition(|test| ran_line(test));
        let tests = if near.is_empty() { far } else { near };
        tests
            .iter()
            .map(|&test| rerun_command([test], run))
            .collect()
    }
}

fn blocks_on_line(
    input: &ReportInput,
    sources: &SourceIndex,
    file: FileId,
    line: u32,
) -> Result<Vec<BlockId>> {
    let program = &input.run().program;
    let blocks =
        (0..program.blocks.len() as BlockId).filter(|&b| program.function_of(b).file == file);
    let lines: Vec<_> = blocks
        .flat_map(|block| {
            sources
                .code_lines(block)
                .into_iter()
                .map(move |line| (line, block))
        })
        .collect();
    let on_line: Vec<_> = lines
        .iter()
        .filter(|pair| pair.0 == line)
        .map(|pair| pair.1)
        .collect();
    if !on_line.is_empty() {
        return Ok(on_line);
    }
    let path = &program.files[file as usize].path;
    let mut problem = format!("the run has no instrumented code at {path}:{line}");
    if let Some((nearest, _)) = lines.iter().min_by_key(|(other, _)| other.abs_diff(line)) {
        _ = write!(problem, "; the nearest is on line {nearest}");
    }
    if input.changed_files.contains(path) {
        problem += "; the file has changed since the run, whose line numbers apply";
    }
    bail!(problem)
}

fn test_line(test: &Test, hits: u64, names: &TestNames) -> String {
    let mut details = Vec::new();
    if !matches!(test.outcome, Outcome::Passed | Outcome::Failed) {
        details.push(test.outcome.name().to_owned());
    }
    if test.past.coverage == CoverageSource::Remembered {
        details.push("as measured in an earlier run".to_owned());
    }
    if hits > 1 {
        details.push(format!("{hits} times"));
    }
    match &details[..] {
        [] => names.of(test),
        _ => format!("{}  {}", names.of(test), details.join(", ").dimmed()),
    }
}

/// One line for each place, best first, with the rankers that gave it.
fn placement_lines(placements: &[Placement], most: usize) -> Vec<String> {
    let mut by_place: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for Placement { ranker, place, .. } in placements {
        by_place
            .entry(*place)
            .or_default()
            .push(escape_controls(&describe_ranker(ranker)));
    }
    let line =
        |(place, rankers): (Place, Vec<String>)| format!("{place:<15} {}", listed(rankers, most));
    by_place.into_iter().map(line).collect()
}

fn section(title: &str, lines: Vec<String>, most: usize) -> String {
    if lines.is_empty() {
        return String::new();
    }
    let mut text = format!("\n{}\n", title.bold());
    for line in lines.iter().take(most) {
        _ = writeln!(text, "  {line}");
    }
    if lines.len() > most {
        _ = writeln!(
            text,
            "  … and {} more; `--all` lists them",
            lines.len() - most
        );
    }
    text
}
