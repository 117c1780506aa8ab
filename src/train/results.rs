//! What cross-validation found, as JSON or as tables that are also valid Markdown.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::learn::{BLOCK_CUTOFFS, Comparison, FUNCTION_CUTOFFS, Measures, PAPER_CUTOFFS};

#[derive(Serialize)]
pub struct Results {
    version: u32,
    scenarios: Vec<Scenario>,
}

#[derive(Serialize)]
struct Scenario {
    name: String,
    bugs: usize,
    techniques: Vec<Row>,
}

/// Measures are keyed by cut-off. `block` and `function` are percentages, and the rest count bugs.
#[derive(Serialize)]
struct Row {
    technique: String,
    block: BTreeMap<usize, f64>,
    function: BTreeMap<usize, f64>,
    acc: BTreeMap<usize, f64>,
    top: BTreeMap<usize, f64>,
    wef: Option<f64>,
    nfc: f64,
    /// Absent from the first row.
    against_first: Option<RowComparisons>,
    wasted_effort_by_bug: BTreeMap<String, f64>,
}

/// Signed so that a positive d, or an A12 above a half, favours this row over the first.
#[derive(Serialize)]
struct RowComparisons {
    /// One value for each bug.
    wasted_effort: Comparison,
    /// One value for each tie-break, as in the CFS paper.
    top: BTreeMap<usize, Comparison>,
}

impl Results {
    /// `measures` holds the results by scenario of the techniques with these `names`.
    pub fn new(names: &[String], measures: &[BTreeMap<String, Measures>]) -> Self {
        let scenario = |(name, first): (&String, &Measures)| Scenario {
            name: name.clone(),
            bugs: first.bugs(),
            techniques: (names.iter().zip(measures).enumerate())
                .map(|(index, (technique, measures))| {
                    Row::new(technique, &measures[name], (index > 0).then_some(first))
                })
                .collect(),
        };
        Self {
            version: 1,
            scenarios: measures
                .first()
                .into_iter()
                .flatten()
                .map(scenario)
                .collect(),
        }
    }
}

impl Row {
    fn new(technique: &str, measures: &Measures, first: Option<&Measures>) -> Self {
        let keyed =
            |cutoffs: [usize; 3], values: [f64; 3]| cutoffs.into_iter().zip(values).collect();
        let percent = |bugs: f64| 100.0 * bugs / measures.bugs() as f64;
        let efforts =
            |measures: &Measures| measures.efforts.iter().map(|bug| bug.1).collect::<Vec<_>>();
        Self {
            technique: technique.to_owned(),
            block: keyed(BLOCK_CUTOFFS, measures.block.map(percent)),
            function: keyed(FUNCTION_CUTOFFS, measures.function.map(percent)),
            acc: keyed(PAPER_CUTOFFS, measures.accuracy),
            top: keyed(BLOCK_CUTOFFS, measures.mean_top()),
            wef: measures.mean_wasted_effort(),
            nfc: measures.among_candidates,
            against_first: first.map(|first| RowComparisons {
                wasted_effort: Comparison::new(&efforts(first), &efforts(measures)),
                top: (BLOCK_CUTOFFS
                    .into_iter()
                    .zip(measures.top.iter().zip(&first.top)))
                .map(|(cutoff, (own, first))| (cutoff, Comparison::new(own, first)))
                .collect(),
            }),
            wasted_effort_by_bug: measures.efforts.iter().cloned().collect(),
        }
    }

    /// Each column's heading and text.
    fn cells(&self) -> Vec<(String, String)> {
        let mut cells = vec![("technique".to_owned(), self.technique.clone())];
        for (heading, values) in [
            ("block@", &self.block),
            ("fn@", &self.function),
            ("acc@", &self.acc),
            ("Top-", &self.top),
        ] {
            cells.extend(
                values
                    .iter()
                    .map(|(cutoff, value)| (format!("{heading}{cutoff}"), format!("{value:.1}"))),
            );
        }
        cells.push((
            "wef*".to_owned(),
            self.wef.map(|wef| format!("{wef:.1}")).unwrap_or_default(),
        ));
        cells.push(("nfc".to_owned(), format!("{:.1}", self.nfc)));
        cells
    }
}

impl Scenario {
    /// A lone pair of techniques is compared in full, and a longer list by wasted effort only.
    fn comparison_rows(&self) -> Vec<Vec<(String, String)>> {
        let mut rows = Vec::new();
        for row in &self.techniques {
            let Some(against_first) = &row.against_first else {
                continue;
            };
            let mut samples = vec![(
                "wasted effort, by bug".to_owned(),
                &against_first.wasted_effort,
            )];
            if self.techniques.len() == 2 {
                samples.extend(against_first.top.iter().map(|(cutoff, comparison)| {
                    (format!("Top-{cutoff}, by tie-break"), comparison)
                }));
            }
            rows.extend(samples.into_iter().map(|(sample, comparison)| {
                vec![
                    (
                        format!("against {}", self.techniques[0].technique),
                        row.technique.clone(),
                    ),
                    ("sample".to_owned(), sample),
                    (
                        "Wilcoxon p".to_owned(),
                        format!("{:.1e}", comparison.p_value),
                    ),
                    (
                        "Cliff's d".to_owned(),
                        format!("{:+.3}", comparison.cliffs_d),
                    ),
                    ("A12".to_owned(), format!("{:.3}", comparison.a12)),
                ]
            }));
        }
        rows
    }
}

impl fmt::Display for Results {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for scenario in &self.scenarios {
            writeln!(
                formatter,
                "Scenario {:?}, {} bugs\n",
                scenario.name, scenario.bugs
            )?;
            write_table(
                formatter,
                &scenario
                    .techniques
                    .iter()
                    .map(Row::cells)
                    .collect::<Vec<_>>(),
            )?;
            write_table(formatter, &scenario.comparison_rows())?;
        }
        writeln!(
            formatter,
            "block@ and fn@ are percentages; acc@, Top- and nfc count bugs."
        )
    }
}

pub(super) fn write_table(
    formatter: &mut fmt::Formatter<'_>,
    rows: &[Vec<(String, String)>],
) -> fmt::Result {
    let Some(first) = rows.first() else {
        return Ok(());
    };
    let widths: Vec<_> = (first.iter().enumerate())
        .map(|(column, (heading, _))| {
            rows.iter()
                .map(|row| row[column].1.width())
                .fold(heading.width(), usize::max)
        })
        .collect();
    let headings = first.iter().map(|cell| cell.0.clone()).collect();
    let rule = widths.iter().map(|&width| "-".repeat(width)).collect();
    let body = rows
        .iter()
        .map(|row| row.iter().map(|cell| cell.1.clone()).collect::<Vec<_>>());
    for line in [headings, rule].into_iter().chain(body) {
        write!(formatter, "| {:<1$} |", line[0], widths[0])?;
        for (text, width) in line.iter().zip(&widths).skip(1) {
            write!(formatter, " {text:>width$} |")?;
        }
        writeln!(formatter)?;
    }
    writeln!(formatter)
}
