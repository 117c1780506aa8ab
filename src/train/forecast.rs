//! The chances that a report gives, beside what turned out to be true.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use serde::Serialize;

use super::results::write_table;
use super::{LabelledBug, LoadedBug, labeller};
use crate::analysis::{
    Analysis, EVEN_ODDS, Entry, FIRST_FEW, Scope, Technique, chance_of_first_few,
};
use crate::text::percent;

/// How far down each ranking a forecast goes.
const MOST_SUSPECTS: usize = 100;

/// What a report says of one likely cause of a bug.
#[derive(Serialize)]
pub struct Forecast {
    bug: String,
    scenario: String,
    /// Counted from 1.
    cause: usize,
    first_ten: f64,
    suspects: Vec<Suspect>,
}

#[derive(Serialize)]
struct Suspect {
    share: f64,
    chance: f64,
    faulty: bool,
}

/// One for each likely cause that has a suspect.
pub fn forecasts(
    bug: &LabelledBug,
    loaded: LoadedBug,
    technique: &Technique,
) -> Result<Vec<Forecast>> {
    let scope = Scope {
        without_declarations: !technique.is_learned(),
        ..Scope::default()
    };
    let analysis = Analysis::new(&loaded.run, &loaded.history, &scope);
    let mut label = labeller(&analysis.run().program, &loaded.truth);
    let mut forecasts = Vec::new();
    for (number, cause) in (1..).zip(analysis.causes()?) {
        let entries = cause.rank(technique);
        let suspect = |entry: &Entry| Suspect {
            share: entry.share,
            chance: entry.chance,
            faulty: label(&entry.block).is_faulty(),
        };
        forecasts.push(Forecast {
            bug: bug.name.clone(),
            scenario: bug.scenario.clone(),
            cause: number,
            first_ten: chance_of_first_few(&entries),
            suspects: entries.iter().take(MOST_SUSPECTS).map(suspect).collect(),
        });
    }
    forecasts.retain(|forecast| !forecast.suspects.is_empty());
    Ok(forecasts)
}

/// Tables of the chances that were given, and how often they came true.
pub struct Calibration<'a>(pub &'a [Forecast]);

impl fmt::Display for Calibration<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut scenarios = BTreeMap::<_, Vec<_>>::new();
        for forecast in self.0 {
            scenarios
                .entry(&*forecast.scenario)
                .or_default()
                .push(forecast);
        }
        let together = (scenarios.len() > 1).then(|| ("together", Vec::from_iter(self.0)));
        let rows = together.into_iter().chain(scenarios);
        let rows = Vec::from_iter(rows.map(|(name, forecasts)| row(name, &forecasts)));
        write_table(formatter, &rows)?;
        writeln!(
            formatter,
            "Each cell has the mean chance that was given, and then how often it came true. Low, middle and high are thirds of the causes."
        )
    }
}

/// Each column's heading and text.
fn row(name: &str, forecasts: &[&Forecast]) -> Vec<(String, String)> {
    let first = |forecast: &&Forecast| (forecast.suspects[0].chance, forecast.suspects[0].faulty);
    let first_ten = |forecast: &&Forecast| {
        let mut suspects = forecast.suspects.iter().take(FIRST_FEW);
        (forecast.first_ten, suspects.any(|suspect| suspect.faulty))
    };
    let mut cells = vec![
        ("scenario".to_owned(), name.to_owned()),
        ("causes".to_owned(), forecasts.len().to_string()),
    ];
    for (subject, mut cases) in [
        ("first", Vec::from_iter(forecasts.iter().map(first))),
        ("first ten", Vec::from_iter(forecasts.iter().map(first_ten))),
    ] {
        cases.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (index, third) in ["low", "middle", "high"].into_iter().enumerate() {
            let cases = &cases[index * cases.len() / 3..(index + 1) * cases.len() / 3];
            cells.push((format!("{subject}, {third}"), given_and_true(cases)));
        }
    }
    let unsure = forecasts
        .iter()
        .map(first_ten)
        .filter(|case| case.0 < EVEN_ODDS);
    let unsure = Vec::from_iter(unsure);
    cells.push(("guesses".to_owned(), unsure.len().to_string()));
    cells.push(("their first ten".to_owned(), given_and_true(&unsure)));
    cells
}

fn given_and_true(cases: &[(f64, bool)]) -> String {
    if cases.is_empty() {
        return String::new();
    }
    let given: f64 = cases.iter().map(|case| case.0).sum();
    let came_true = cases.iter().filter(|case| case.1).count();
    let count = cases.len() as f64;
    format!(
        "{} {:.0}%",
        percent(given / count),
        100.0 * came_true as f64 / count
    )
}
