//! Labelled bugs in, and the results of cross-validation out.

mod fix;
mod forecast;
mod json;
mod labels;
mod results;
mod saved;
mod sheet;
mod spelling;
mod table_file;
mod truth;

pub use forecast::{Calibration, forecasts};
pub use labels::{BugSource, LabelledBug, read_labels};
pub use results::Results;
pub use table_file::{is_table, read_table, write_table};

use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::{Analysis, RankingInput, Scope, built_in_model};
use crate::git::History;
use crate::learn::{Bug, Candidates, Label, Model, Table};
use crate::source::Lines;
use crate::spectrum::{BlockId, ChangeKind, Program, Run};
use truth::Truth;

/// A block longer than this takes several places in a ranking, as it takes longer to read.
const LINES_A_PLACE: usize = 5;

/// What to put in each bug's table.
pub struct TableRequest {
    pub columns: Vec<String>,
    pub scope: Scope,
    /// In place of `columns`, those of a model that amends a first ranking.
    pub amendment: Option<Amendment>,
}

pub enum Amendment {
    /// By what has changed since the tests last passed.
    Edit,
    /// By experiments, some of which may be left out so as to measure what they contribute.
    Probe {
        without: Vec<ChangeKind>,
        undivided: bool,
    },
}

/// A bug as it was run, and its fault.
pub struct LoadedBug {
    run: Run,
    history: History,
    truth: Truth,
    /// What its label says that the run does not bear out.
    pub warnings: Vec<String>,
}

/// The table and the labels of one bug.
pub fn tabulate(labelled: &LabelledBug, loaded: LoadedBug, request: &TableRequest) -> Result<Bug> {
    let LoadedBug {
        mut run,
        history,
        truth,
        warnings: _,
    } = loaded;
    if let (Some(Amendment::Probe { without, undivided }), Some(probe)) =
        (&request.amendment, &mut run.probe)
    {
        probe
            .experiments
            .retain(|experiment| !without.contains(&experiment.kind));
        probe.blocks_are_divided |= undivided;
    }
    let first_model = match (&request.amendment, &labelled.model) {
        (None, _) => None,
        (Some(_), None) => Some(built_in_model()),
        (Some(_), Some(path)) => Some(
            Model::from_bytes(&fs_err::read(path)?)
                .with_context(|| format!("could not load the model `{}`", path.display()))?,
        ),
    };
    let analysis = Analysis::new(&run, &history, &request.scope);
    let mut label = labeller(&analysis.run().program, &truth);
    let candidates = |cause: &RankingInput<'_>| Candidates {
        table: match first_model.as_ref().zip(request.amendment.as_ref()) {
            Some((first, Amendment::Edit)) => cause.edit_table(first),
            Some((first, Amendment::Probe { .. })) => cause.probe_table(first),
            None => cause.table(&request.columns),
        },
        labels: cause.candidates.iter().map(&mut label).collect(),
    };
    let mut causes: Vec<_> = analysis.causes()?.iter().map(candidates).collect();
    // A bug that fails no test is still a miss for every technique.
    if causes.is_empty() {
        causes.push(Candidates {
            table: Table::new(0),
            labels: Vec::new(),
        });
    }
    Ok(Bug {
        name: labelled.name.clone(),
        group: labelled.group.clone(),
        scenario: labelled.scenario.clone(),
        causes,
    })
}

fn labeller(program: &Program, truth: &Truth) -> impl FnMut(&BlockId) -> Label {
    let faulty: FxHashSet<_> = truth
        .faulty
        .iter()
        .map(|fault| (fault.file.as_str(), fault.line))
        .collect();
    let mut texts = FxHashMap::default();
    let mut function_numbers = FxHashMap::default();
    move |&block| {
        let (file, function) = (program.file_of(block), program.function_of(block));
        let text = texts
            .entry(function.file)
            .or_insert_with(|| Lines::new(&file.text));
        let lines = text.code_lines(&program.block(block).spans);
        let first_fault = lines
            .iter()
            .position(|&line| faulty.contains(&(&file.path, line)));
        let in_faulty_function = match &truth.functions {
            Some(functions) => functions.iter().any(|faulty| {
                faulty.file == file.path
                    && lines
                        .first()
                        .is_some_and(|line| (faulty.lines[0]..=faulty.lines[1]).contains(line))
            }),
            None => {
                let lines = function.span.start.line..=function.span.end.line;
                truth
                    .faulty
                    .iter()
                    .any(|fault| fault.file == file.path && lines.contains(&fault.line))
            }
        };
        // A report tells functions apart by file and name only.
        let next_number = function_numbers.len() as u32;
        Label {
            id: block,
            places: lines.len().div_ceil(LINES_A_PLACE).max(1) as u32,
            fault: first_fault.map_or(0, |index| 1 + (index / LINES_A_PLACE) as u32),
            function: *function_numbers
                .entry((function.file, &function.name))
                .or_insert(next_number),
            in_faulty_function,
        }
    }
}
