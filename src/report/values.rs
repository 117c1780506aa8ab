//! The values that tests saw at a suspect, as a table and for programs.

use std::cmp::Reverse;

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::Report;
use super::excerpt::Room;
use super::suspects::Suspect;
use crate::spectrum::{PlaceValues, Run, ValueRole, ValueRow};
use crate::text::{counted, escape_controls, shortened};

/// A wider cell does not push the other rows' columns along.
const WIDEST_ALIGNED: usize = 44;

impl<'a> Report<'a> {
    pub(super) fn values_at(&self, suspect: &Suspect) -> Option<&'a PlaceValues> {
        let holds = |place: &&PlaceValues| {
            place.file == suspect.function.file
                && suspect.lines.iter().all(|line| place.lines.contains(line))
        };
        self.values
            .iter()
            .filter(holds)
            .min_by_key(|place| place.lines.len())
    }
}

/// A heading, and a line for each row of `places`, which lie side by side. Empty if there are none.
/// `way_to_see_all` ends the line that stands for any rows without room.
pub fn table(places: &[&PlaceValues], run: &Run, room: Room, way_to_see_all: &str) -> Vec<String> {
    let Some(first) = places.first() else {
        return Vec::new();
    };
    let of_one_test = places.iter().filter(|place| place.test == first.test);
    let mut rows = Vec::<&ValueRow>::new();
    for row in of_one_test.flat_map(|place| &place.rows) {
        rows.extend((!rows.contains(&row)).then_some(row));
    }
    rows.sort_by_key(|row| (row.role != ValueRole::Argument, row.line));
    let all = rows.len();
    if all > room.lines {
        // What sets the failure apart matters most, and what the suspect itself works with.
        let interest =
            |row: &&ValueRow| u8::from(row.is_unusual) + u8::from(first.lines.contains(&row.line));
        let mut kept = rows.clone();
        kept.sort_by_key(|row| {
            (
                row.is_earlier,
                Reverse(interest(row)),
                !first.lines.contains(&row.line),
            )
        });
        kept.truncate(room.lines.saturating_sub(1));
        rows.retain(|row| kept.contains(row));
    }

    let test = &run.tests[first.test as usize];
    let name = shortened(&test.name, room.characters);
    let mut lines = vec![escape_controls(&match first.passing_tests {
        0 => format!("values in {name}:"),
        count => format!(
            "values in {name}, beside {} (! is a value that none had):",
            counted(count as usize, "passing test")
        ),
    })];
    let cells = |row: &&ValueRow| {
        let code = match row.role {
            ValueRole::Assigned => format!("{} ←", row.code),
            _ => row.code.clone(),
        };
        let passing = if first.passing_tests > 0 {
            passing(row, room)
        } else {
            String::new()
        };
        let code = shortened(&code, room.characters / 3);
        [
            row.line.to_string(),
            code,
            failing(row, test.has_hung(), room),
            passing,
        ]
        .map(|cell| escape_controls(&cell))
    };
    let cells = Vec::from_iter(rows.iter().map(cells));
    let width = |column: usize| {
        let widths = cells.iter().map(|row| row[column].width());
        widths
            .filter(|&width| width <= WIDEST_ALIGNED)
            .max()
            .unwrap_or(0)
    };
    let widths = [0, 1, 2, 3].map(width);
    for (row, cells) in rows.iter().zip(&cells) {
        let padded = cells
            .iter()
            .zip(widths)
            .map(|(cell, width)| cell.clone() + &" ".repeat(width.saturating_sub(cell.width())));
        let mark = if row.is_unusual { '!' } else { ' ' };
        let line = format!("| {mark} {}", Vec::from_iter(padded).join("  "));
        lines.push(line.trim_end().to_owned());
    }
    lines.extend(
        (rows.len() < all).then(|| format!("⋮ {} more; {way_to_see_all}", all - rows.len())),
    );
    lines
}

/// "7", or "5, 6, 7 (time 12)".
fn failing(row: &ValueRow, has_hung: bool, room: Room) -> String {
    let most = room.characters / 3;
    let mut values = Vec::from_iter(row.last.iter().map(String::as_str));
    if values.iter().all(|&value| value == values[0]) || values.join(", ").len() > most {
        values.drain(..values.len().saturating_sub(1));
    }
    let values = shortened(&values.join(", "), most);
    match (row.visits, row.is_last_known) {
        (_, true) if row.is_earlier => format!("{values} (earlier)"),
        (1, true) => values,
        (visits, true) => format!("{values} (time {visits})"),
        (visits, false) if has_hung => format!("{values} (time {visits}, and still going)"),
        (visits, false) => format!("{values} (time {visits}, the last that was recorded)"),
    }
}

/// "passing: 1, 2", or "passing: 0 to 17".
fn passing(row: &ValueRow, room: Room) -> String {
    const MOST_NAMED: usize = 3;
    let most = room.characters / 3;
    let values = match (&row.passing_range[..], &row.passing[..]) {
        (_, []) => "not reached".to_owned(),
        (_, [only]) if !row.is_unusual && only.len() > WIDEST_ALIGNED / 2 => "the same".to_owned(),
        ([least, greatest], _) if row.passing_kinds as usize > MOST_NAMED => {
            format!("{least} to {greatest}")
        }
        (_, values) => {
            let fits =
                |count: &usize| values.iter().take(*count).map(String::len).sum::<usize>() <= most;
            let count = (1..=MOST_NAMED).rfind(fits).unwrap_or(1);
            let named = Vec::from_iter(
                values
                    .iter()
                    .take(count)
                    .map(|value| shortened(value, most)),
            );
            match (row.passing_kinds as usize).saturating_sub(named.len()) {
                0 => named.join(", "),
                more => format!("{} and {more} more", named.join(", ")),
            }
        }
    };
    format!("passing: {values}")
}

#[derive(Serialize)]
pub struct ValuesRecord<'a> {
    test: &'a str,
    passing_tests: u32,
    rows: &'a [ValueRow],
}

impl<'a> ValuesRecord<'a> {
    pub fn new(place: &'a PlaceValues, run: &'a Run) -> Self {
        Self {
            test: &run.tests[place.test as usize].name,
            passing_tests: place.passing_tests,
            rows: &place.rows,
        }
    }
}
