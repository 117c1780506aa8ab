//! Bugs' tables as one CSV file, with a row for each candidate.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use csv::ByteRecord;
use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use rustc_hash::FxHashMap;

use super::labels::USUAL_SCENARIO;
use super::sheet::Sheet;
use crate::learn::{Bug, Candidates, Label, Table, is_meaningful_name};
use crate::store;
use crate::text::escape_formula;

const BUG: &str = "bug";
const FAULT: &str = "fault";
/// The columns that are not features, in the order written.
const LABELS: [&str; 9] = [
    BUG,
    "group",
    "scenario",
    FAULT,
    "places",
    "function",
    "faulty_function",
    "cause_number",
    "block_id",
];
/// What tables of Java bugs call the function.
const METHOD: &str = "method";
const MOST_PLACES: u32 = u16::MAX as u32;

/// The only row of a bug without candidates, which is a miss for every technique and must stay one.
const NO_CANDIDATE: Label = Label {
    id: 0,
    places: 0,
    fault: 0,
    function: 0,
    in_faulty_function: false,
};

/// Whether the name is that of a table and not of labels.
pub fn is_table(path: &Path) -> bool {
    (["csv", "tsv", "gz"].iter()).any(|extension| has_extension(path, extension))
}

fn has_extension(path: &Path, expected: &str) -> bool {
    (path.extension()).is_some_and(|extension| extension.eq_ignore_ascii_case(expected))
}

/// Reads a CSV file, which is gzipped if its name ends in `.gz`.
pub fn read_table(path: &Path) -> Result<Vec<Bug>> {
    let file = fs_err::File::open(path)?;
    let bugs = if has_extension(path, "gz") {
        let unpacked = MultiGzDecoder::new(file);
        ensure!(
            unpacked.header().is_some(),
            "`{}` is not gzipped; take the `.gz` off its name",
            path.display()
        );
        parse(unpacked)
    } else {
        parse(file)
    };
    bugs.with_context(|| format!("`{}` is no valid table of bugs", path.display()))
}

/// One cause of a bug, whose rows are still being read.
struct Draft {
    /// Its place among the bugs.
    bug: usize,
    labels: Vec<Label>,
    columns: Vec<Vec<f32>>,
    first_line: u64,
}

fn parse(input: impl Read) -> Result<Vec<Bug>> {
    let mut sheet = Sheet::open(input, [BUG, FAULT])?;
    let is_label = |name: &str| name == METHOD || LABELS.contains(&name);
    let usual_case = |name: &String| match name.to_ascii_lowercase() {
        lower if is_label(&lower) => lower,
        // In another case, `first_line` or `size:up` would silently be an ordinary feature.
        lower if is_meaningful_name(&lower) && !is_meaningful_name(name) => lower,
        _ => name.clone(),
    };
    let header: Vec<_> = sheet.header.iter().map(usual_case).collect();
    let mut names = BTreeSet::new();
    for name in header.iter().filter(|name| !name.is_empty()) {
        ensure!(
            names.insert(name),
            "two columns have the same name, {name:?}; rename or delete one"
        );
    }
    let index_of = |name| header.iter().position(|known| known == name);
    let [
        Some(bug),
        group,
        scenario,
        Some(fault),
        places,
        function,
        faulty_function,
        cause,
        id,
    ] = LABELS.map(index_of)
    else {
        bail!("it needs the columns `{BUG}` and `{FAULT}`");
    };
    let function = function.or(index_of(METHOD));
    let features: Vec<_> = (0..header.len())
        .filter(|&index| !header[index].is_empty() && !is_label(&header[index]))
        .collect();

    let (mut bugs, mut drafts) = (Vec::new(), Vec::new());
    let (mut bug_numbers, mut draft_numbers) = (BTreeMap::new(), FxHashMap::default());
    let mut function_numbers = FxHashMap::default();
    let mut rows = 0;
    while sheet.advance()? {
        rows += 1;
        let cause = cause.map_or(Ok(1), |index| sheet.whole_number(index, MOST_PLACES))?;
        let name = sheet.text(bug)?;
        let group = group.map_or(Ok(name), |index| sheet.text(index))?;
        let scenario = scenario.map_or(Ok(USUAL_SCENARIO), |index| sheet.text(index))?;
        let bug = *bug_numbers
            .entry((name.to_owned(), scenario.to_owned()))
            .or_insert_with(|| {
                let [name, group, scenario] = [name, group, scenario].map(str::to_owned);
                bugs.push(Bug {
                    name,
                    group,
                    scenario,
                    causes: Vec::new(),
                });
                bugs.len() - 1
            });
        let draft = *draft_numbers.entry((bug, cause)).or_insert_with(|| {
            drafts.push(Draft {
                bug,
                labels: Vec::new(),
                columns: vec![Vec::new(); features.len()],
                first_line: sheet.line,
            });
            drafts.len() - 1
        });
        let Draft {
            labels, columns, ..
        } = &mut drafts[draft];
        ensure!(
            bugs[bug].group == group,
            "line {} puts the bug `{name}` in a second group; give it one, or give two bugs two names",
            sheet.line
        );
        let places = places.map_or(Ok(1), |index| sheet.whole_number(index, MOST_PLACES))?;
        let fault = sheet.whole_number(fault, places.max(1))?;
        let faulty_function =
            faulty_function.map_or(Ok(fault), |index| sheet.whole_number(index, 1))?;
        let id = id.map_or(Ok(rows), |index| sheet.whole_number(index, u32::MAX))?;
        let next_number = function_numbers.len() as u32;
        let function = match function {
            Some(index) => *function_numbers
                .entry(sheet.text(index)?.to_owned())
                .or_insert(next_number),
            None => id,
        };
        labels.push(Label {
            id,
            places,
            fault,
            function,
            in_faulty_function: faulty_function > 0,
        });
        for (column, &index) in columns.iter_mut().zip(&features) {
            column.push(sheet.number(index)?);
        }
    }
    if let Some(Draft {
        bug, first_line, ..
    }) = row_of_totals(&drafts, &bugs)
    {
        bail!(
            "line {first_line}, the only one of `{}`, looks like a row of totals; delete it",
            bugs[*bug].name
        );
    }
    for Draft {
        bug,
        mut labels,
        columns,
        ..
    } in drafts
    {
        if matches!(labels[..], [only] if only.places == 0 && only.fault == 0) {
            labels.clear();
        }
        for label in &mut labels {
            label.places = label.places.max(1);
        }
        let mut table = Table::new(labels.len());
        for (&index, mut column) in features.iter().zip(columns) {
            column.truncate(labels.len());
            table.push(&header[index], column);
        }
        bugs[bug].causes.push(Candidates { table, labels });
    }
    Ok(bugs)
}

/// A bug of one row that is named as a summary, or whose features are the sums of all other rows.
fn row_of_totals<'a>(drafts: &'a [Draft], bugs: &[Bug]) -> Option<&'a Draft> {
    const NAMES: [&str; 7] = [
        "total",
        "totals",
        "grand total",
        "subtotal",
        "sum",
        "average",
        "mean",
    ];
    let rows: usize = drafts.iter().map(|draft| draft.labels.len()).sum();
    let sum_of = |column: usize| -> f64 {
        let values = drafts.iter().flat_map(|draft| &draft.columns[column]);
        values.copied().map(f64::from).sum()
    };
    let sums: Vec<_> = (0..drafts.first()?.columns.len()).map(sum_of).collect();
    let faults = |draft: &Draft| -> u64 {
        (draft.labels.iter())
            .map(|label| u64::from(label.fault))
            .sum()
    };
    let all_faults: u64 = drafts.iter().map(faults).sum();
    let adds_up = |draft: &Draft| {
        let is_half = |(column, sum): (&Vec<f32>, &f64)| {
            (2.0 * f64::from(column[0]) - sum).abs() <= 1e-3 * sum.abs()
        };
        rows > 2
            && all_faults > 0
            && 2 * faults(draft) == all_faults
            && draft.columns.iter().zip(&sums).all(is_half)
    };
    let mut lone_rows = drafts.iter().filter(|draft| draft.labels.len() == 1);
    lone_rows.find(|draft| {
        let name = bugs[draft.bug].name.trim_end_matches(':').to_lowercase();
        NAMES.contains(&&*name) || adds_up(draft)
    })
}

/// Writes a file that [`read_table`] reads back as the same bugs.
pub fn write_table(bugs: &[Bug], path: &Path) -> Result<()> {
    let is_gzipped = has_extension(path, "gz");
    let plain_name = if is_gzipped {
        path.with_extension("")
    } else {
        path.to_owned()
    };
    let delimiter = if has_extension(&plain_name, "tsv") {
        b'\t'
    } else {
        b','
    };
    store::write_atomically(path, |file| {
        if !is_gzipped {
            return write_rows(bugs, delimiter, file);
        }
        let mut packed = GzEncoder::new(file, Compression::default());
        write_rows(bugs, delimiter, &mut packed)?;
        Ok(packed.try_finish()?)
    })
}

fn write_rows(bugs: &[Bug], delimiter: u8, output: impl Write) -> Result<()> {
    let names: BTreeSet<_> = bugs
        .iter()
        .flat_map(|bug| &bug.causes)
        .flat_map(|cause| cause.table.columns())
        .map(|column| column.0)
        .collect();
    let mut writer = csv::WriterBuilder::new()
        .delimiter(delimiter)
        .from_writer(output);
    writer.write_record(
        LABELS
            .iter()
            .chain(&names)
            .map(|name| escape_formula(name).into_owned()),
    )?;
    let mut record = ByteRecord::new();
    let causes = bugs
        .iter()
        .flat_map(|bug| (1..).zip(&bug.causes).map(move |cause| (bug, cause)));
    for (bug, (number, cause)) in causes {
        let texts = [&bug.name, &bug.group, &bug.scenario].map(|text| escape_formula(text));
        let columns: Vec<_> = names.iter().map(|name| cause.table.column(name)).collect();
        let labels = if cause.labels.is_empty() {
            &[NO_CANDIDATE]
        } else {
            &cause.labels[..]
        };
        for (row, label) in labels.iter().enumerate() {
            record.clear();
            record.extend(texts.iter().map(|text| text.as_bytes()));
            let numbers = [
                label.fault,
                label.places,
                label.function,
                label.in_faulty_function.into(),
                number,
                label.id,
            ];
            record.extend(numbers.map(|number| number.to_string()));
            let values = (columns.iter()).map(|column| column.and_then(|column| column.get(row)));
            record.extend(values.map(|value| value.unwrap_or(&0.0).to_string()));
            writer.write_byte_record(&record)?;
        }
    }
    Ok(writer.flush()?)
}

#[cfg(test)]
mod tests;
