//! A table's columns in the order that a model numbers them.

use std::{borrow::Cow, sync::OnceLock};

use super::{FIRST_LINE, LAST_LINE, Table};

/// Which form of the features a learner sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(super) enum View {
    Raw,
    /// Stretched to [0, 1] within one bug, as in FLUCCS.
    Scaled,
}

pub(super) type Column<'table> = Cow<'table, [f32]>;

pub(super) struct Inputs<'table> {
    pub rows: usize,
    /// The first and the last line of each row, if the table has them.
    pub lines: Option<(&'table [f32], &'table [f32])>,
    raw: Vec<Column<'table>>,
    scaled: OnceLock<Vec<Column<'table>>>,
}

impl<'table> Inputs<'table> {
    /// A column that the table lacks reads as zero.
    pub fn new(table: &'table Table, names: &[String]) -> Self {
        let column = |name| {
            table
                .column(name)
                .map_or_else(|| vec![0.0; table.rows()].into(), Cow::from)
        };
        Self {
            rows: table.rows(),
            lines: table.column(FIRST_LINE).zip(table.column(LAST_LINE)),
            raw: names.iter().map(|name| column(name)).collect(),
            scaled: OnceLock::new(),
        }
    }

    pub fn columns(&self, view: View) -> &[Column<'table>] {
        match view {
            View::Raw => &self.raw,
            View::Scaled => self
                .scaled
                .get_or_init(|| self.raw.iter().map(scaled).collect()),
        }
    }
}

fn scaled<'table>(column: &Column<'table>) -> Column<'table> {
    let (least, greatest) = bounds(column);
    if (least, greatest) == (0.0, 1.0) {
        return column.clone();
    }
    let range = (f64::from(greatest) - f64::from(least)).max(f64::MIN_POSITIVE);
    column
        .iter()
        .map(|&value| ((f64::from(value) - f64::from(least)) / range) as f32)
        .collect()
}

/// The least and the greatest value.
pub(super) fn bounds(values: &[f32]) -> (f32, f32) {
    values
        .iter()
        .fold((f32::MAX, f32::MIN), |(least, greatest), &value| {
            (least.min(value), greatest.max(value))
        })
}
