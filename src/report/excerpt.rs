//! Cuts what a test printed to a given size, and keeps the lines that show what was wrong.

use std::cmp::Reverse;

use crate::failure::without_gutter;
use crate::text::{counted, shortened, words};

/// How much of a text may be shown.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub lines: usize,
    /// Of each line.
    pub characters: usize,
}

impl Room {
    pub const UNLIMITED: Self = Self {
        lines: usize::MAX,
        characters: usize::MAX,
    };
}

/// Divides `room` evenly, and passes on to the others what one does not want.
pub fn fair_shares(wanted: &[usize], mut room: usize) -> Vec<usize> {
    let mut order = Vec::from_iter(0..wanted.len());
    order.sort_by_key(|&index| (wanted[index], Reverse(index)));
    let mut shares = vec![0; wanted.len()];
    for (served, index) in order.into_iter().enumerate() {
        shares[index] = wanted[index].min(room / (wanted.len() - served));
        room -= shares[index];
    }
    shares
}

/// The end of a text that says most, where no line stands out.
#[derive(Clone, Copy)]
pub enum TellingEnd {
    Start,
    End,
}

#[derive(Debug, Default)]
pub struct Excerpt {
    /// Users' lines follow a bar, which keeps them from starting a line, where a CI system would
    /// obey them. Any other line is our own.
    pub lines: Vec<String>,
    pub is_cut: bool,
}

impl Excerpt {
    pub fn of(text: &str, room: Room, end: TellingEnd) -> Self {
        let lines = Vec::from_iter(text.lines().map(str::trim_end));
        let is_kept = choose(&lines, room.lines, end);
        let mut excerpt = Self::default();
        let indices = Vec::from_iter(0..lines.len());
        for stretch in indices.chunk_by(|&a, &b| !is_kept[a] && !is_kept[b]) {
            let line = match stretch {
                // A mark would take as much room as the one line that it stands for.
                &[index] => {
                    let fitted = fit(&lines, index, room.characters);
                    excerpt.is_cut |= fitted != lines[index];
                    format!("| {fitted}").trim_end().to_owned()
                }
                gap => {
                    excerpt.is_cut = true;
                    format!("⋮ {}", counted(gap.len(), "line"))
                }
            };
            excerpt.lines.push(line);
        }
        excerpt
    }
}

/// Whether to keep each line, so that those and a mark for each gap are at most `most`. A text
/// always gets one line, if only for the mark.
fn choose(lines: &[&str], most: usize, end: TellingEnd) -> Vec<bool> {
    if lines.len() <= most {
        return vec![true; lines.len()];
    }
    let last = lines.len() - 1;
    let telling_end = match end {
        TellingEnd::Start => 0,
        TellingEnd::End => last,
    };
    let mut is_change = Vec::from_iter(lines.iter().map(|line| change_mark(line).is_some()));
    (first_difference(lines).into_iter().flatten()).for_each(|index| is_change[index] = true);
    let has_diff = is_change.contains(&true);
    // How many lines would rather be kept. Each line counts as one more than a better neighbour.
    let mut costs = Vec::from_iter(lines.iter().enumerate().map(|(index, line)| {
        if is_change[index] || index == 0 && index == telling_end {
            0
        } else if speaks_of_failure(line) {
            1
        } else if index == telling_end {
            2 * usize::from(has_diff)
        } else {
            lines.len()
        }
    }));
    for index in 1..=last {
        costs[index] = costs[index].min(costs[index - 1] + 1);
        costs[last - index] = costs[last - index].min(costs[last - index + 1] + 1);
    }
    let mut order = Vec::from_iter(0..lines.len());
    // Among the changes of a long diff, the first are the ones to read.
    order.sort_by_key(|&index| match has_diff {
        true => (costs[index], index),
        false => (costs[index], index.abs_diff(telling_end)),
    });
    let (mut is_kept, mut size) = (vec![false; lines.len()], 1);
    for index in order {
        let neighbours = [index.checked_sub(1), Some(index + 1)]
            .into_iter()
            .flatten();
        let gaps_beside = neighbours.filter(|&other| is_kept.get(other) == Some(&false));
        let growth = gaps_beside.count();
        if size + growth <= most {
            (is_kept[index], size) = (true, size + growth);
        }
    }
    is_kept
}

/// Where two values of many lines, which are printed one after the other, first differ.
fn first_difference(lines: &[&str]) -> Option<[usize; 2]> {
    let start = |labels: [&str; 2]| {
        let label_of = |line: &str| {
            line.split_once(':')
                .map(|(label, _)| label.trim().to_lowercase())
        };
        lines
            .iter()
            .position(|line| label_of(line).is_some_and(|label| labels.contains(&&*label)))
    };
    let (left, right) = (start(["left", "expected"])?, start(["right", "actual"])?);
    let pairs = (left..lines.len()).zip(right..lines.len());
    let mut pairs = pairs.take(left.abs_diff(right)).map(<[usize; 2]>::from);
    let value = |index: usize| match lines[index].split_once(':') {
        Some((_, rest)) if index == left || index == right => rest.trim_start(),
        _ => lines[index],
    };
    pairs.find(|&[a, b]| value(a) != value(b))
}

/// `-` for a line that a diff marks as removed, and `+` for one that it marks as added.
pub fn change_mark(line: &str) -> Option<char> {
    // Rules, and the headings of a diff, repeat the mark.
    let mut characters = without_gutter(line).chars();
    match (characters.next()?, characters.next()) {
        ('-', Some('-' | '>')) | ('+', Some('+')) => None,
        ('-' | '<', _) => Some('-'),
        ('+' | '>', _) => Some('+'),
        _ => None,
    }
}

/// Among the hundreds of lines of a harness, such a line names the case that failed.
fn speaks_of_failure(line: &str) -> bool {
    words(line).any(|word| word.eq_ignore_ascii_case(b"failed") || word == b"FAIL")
}

/// The line at `index`, in about `most` characters. Two long values that are compared tend to
/// start alike, so what is kept of each is where they come to differ.
fn fit(lines: &[&str], index: usize, most: usize) -> String {
    const LEAD_IN: usize = 30;
    let (line, own) = (lines[index], compared_value(lines[index]));
    let is_long = |line: &str| line.len() > most && line.chars().count() > most;
    let neighbours = [index.checked_sub(1), Some(index + 1)]
        .into_iter()
        .flatten();
    let neighbours = neighbours.filter_map(|other| lines.get(other));
    let alike = |other: &&str| {
        let pairs = own.chars().zip(compared_value(other).chars());
        pairs.take_while(|(a, b)| a == b).count()
    };
    // If either is cut, both are, so that they line up.
    let alike = neighbours
        .filter(|other| is_long(line) || is_long(other))
        .map(alike)
        .max();
    match alike.filter(|&alike| alike > LEAD_IN.max(most / 2)) {
        None => shortened(line, most),
        Some(alike) => {
            let rest = String::from_iter(own.chars().skip(alike - LEAD_IN));
            let label = &line[..line.len() - own.len()];
            shortened(&format!("{label}…{rest}"), most)
        }
    }
}

/// Without a label such as `left:`, or a diff's mark.
fn compared_value(line: &str) -> &str {
    const LONGEST_LABEL: usize = 12;
    match (change_mark(line), line.split_once(": ")) {
        (Some(_), _) => &without_gutter(line)[1..],
        (None, Some((label, value))) if label.len() <= LONGEST_LABEL => value.trim_start(),
        _ => line,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[track_caller]
    fn check(text: &str, lines: usize, end: TellingEnd, expected: &[&str]) {
        let room = Room {
            lines,
            characters: 80,
        };
        assert_eq!(Excerpt::of(text, room, end).lines, expected);
    }

    fn rows(numbers: std::ops::Range<u32>) -> String {
        numbers.map(|number| format!(" row {number}\n")).collect()
    }

    #[test]
    fn a_diff_keeps_its_changes_and_what_is_around_them() {
        let text = format!("Diff:\n{}<old\n>new\n{}", rows(0..50), rows(50..90));
        let expected = [
            "| Diff:",
            "|  row 0",
            "⋮ 48 lines",
            "|  row 49",
            "| <old",
            "| >new",
            "|  row 50",
            "⋮ 39 lines",
        ];
        check(&text, 8, TellingEnd::Start, &expected);
    }

    #[test]
    fn two_values_of_many_lines_keep_their_first_difference() {
        let text = format!(
            "left:\n{0} old\n{1}right:\n{0} new\n{1}",
            rows(0..9),
            rows(9..20)
        );
        let expected = [
            "| left:",
            "⋮ 9 lines",
            "|  old",
            "⋮ 21 lines",
            "|  new",
            "⋮ 11 lines",
        ];
        check(&text, 6, TellingEnd::Start, &expected);
    }

    #[test]
    fn a_harness_s_output_keeps_the_case_that_failed_and_its_end() {
        let text = format!("{}a.md ... failed\n{}", rows(0..50), rows(50..90));
        let expected = [
            "⋮ 50 lines",
            "| a.md ... failed",
            "⋮ 38 lines",
            "|  row 88",
            "|  row 89",
        ];
        check(&text, 5, TellingEnd::End, &expected);
    }

    #[test]
    fn long_values_are_shown_where_they_differ() {
        let same = "語".repeat(500);
        let text = format!("  left: {same}a{same}\n right: {same}b");
        let lead_in = "語".repeat(30);
        let left = format!("|   left: …{lead_in}a{}…", "語".repeat(40));
        let right = format!("|  right: …{lead_in}b");
        check(&text, 2, TellingEnd::Start, &[&left, &right]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn an_excerpt_fits_and_accounts_for_every_line(
            lines in prop::collection::vec("(-|\\+|failed| 3 │|a: )?[é ]{0,9}x", 0..40),
            most in 1..30usize,
        ) {
            let room = Room { lines: most, characters: 6 };
            let excerpt = Excerpt::of(&lines.join("\n"), room, TellingEnd::End);
            let stands_for = |line: &String| match line.strip_prefix("⋮ ") {
                Some(gap) => gap.split(' ').next().unwrap().parse().unwrap(),
                None => 1,
            };
            prop_assert!(excerpt.lines.len() <= most);
            prop_assert_eq!(excerpt.lines.iter().map(stands_for).sum::<usize>(), lines.len());
            prop_assert_eq!(excerpt.is_cut, excerpt.lines.concat().contains(['⋮', '…']));
        }
    }
}
