//! The two values that a failed check compared, as far as its report shows them.

/// In either order, since reports don't agree on which is the expected one.
pub struct Comparison {
    pub sides: [String; 2],
}

/// What assertion macros and harnesses put before the two values.
const LABELS: [[&str; 2]; 3] = [
    [" left: ", "\n right: "],
    ["Expected: ", "\nActual: "],
    ["expected: ", "\nactual: "],
];

impl Comparison {
    /// Finds two labelled values, or the two sides of a diff.
    pub fn find(report: &str) -> Option<Self> {
        let report = anstream::adapter::strip_str(report).to_string();
        let labelled = LABELS.iter().find_map(|[first, second]| {
            let (left, right) = report.split_once(first)?.1.split_once(second)?;
            Some([left, right].map(|side| side.trim_start().to_owned()))
        });
        let sides = labelled
            .or_else(|| diff(&report, |line| line))
            .or_else(|| diff(&report, without_gutter))?;
        Some(Self { sides })
    }

    /// A few characters of each side, around the place where they first differ.
    pub fn around_first_difference(&self) -> [String; 2] {
        const BEFORE: usize = 4;
        let [left, right] = &self.sides;
        let same = left.chars().zip(right.chars()).take_while(|(a, b)| a == b);
        let start = same.count().saturating_sub(BEFORE);
        [left, right].map(|side| side.chars().skip(start).take(3 * BEFORE).collect())
    }

    /// The first numbers in which the sides differ, if they agree up to there.
    pub fn differing_numbers(&self) -> Option<(f64, f64)> {
        let is_separator = |c: char| !c.is_alphanumeric() && c != '.' && c != '-';
        let [left, right] = self.sides.each_ref().map(|side| side.split(is_separator));
        let (left, right) = left.zip(right).find(|(left, right)| left != right)?;
        left.parse().ok().zip(right.parse().ok())
    }
}

/// The lines that are marked as removed, and as added. Only a report that speaks of a diff may lack one kind.
fn diff(report: &str, trim: fn(&str) -> &str) -> Option<[String; 2]> {
    let sides = [['<', '-'], ['>', '+']].map(|marks| {
        let lines = report
            .lines()
            .map(trim)
            .filter_map(|line| line.strip_prefix(marks));
        let is_heading = |line: &&str| {
            line.starts_with("--")
                || line.starts_with("++")
                || matches!(*line, "old snapshot" | "new results")
        };
        Vec::from_iter(lines.filter(|line| !is_heading(line))).join("\n")
    });
    let is_diff = ["Diff", "diff ", "Snapshot", "xpected"]
        .iter()
        .any(|word| report.contains(word));
    let filled = sides.iter().filter(|side| !side.is_empty()).count();
    (filled == 2 || filled == 1 && is_diff).then_some(sides)
}

/// Drops the line numbers and rules that insta, snapbox and assert_cmd put before a diff's lines.
pub fn without_gutter(line: &str) -> &str {
    line.trim_start_matches(|character: char| {
        character.is_ascii_digit() || " │|".contains(character)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(report: &str, expected: Option<[&str; 2]>) {
        let found = Comparison::find(report).map(|found| found.sides);
        assert_eq!(found, expected.map(|sides| sides.map(String::from)));
    }

    #[test]
    fn the_reports_of_common_assertion_libraries_are_read() {
        check("assertion failed\n  left: 1\n right: 2", Some(["1", "2"]));
        check("Expected: `a`,\nActual:   `b`,", Some(["`a`,", "`b`,"]));
        check(
            "Diff < left / right > :\n a\n\x1b[31m<b\x1b[0m\n>c",
            Some(["b", "c"]),
        );
        check(
            "-old snapshot\n+new results\n  0  0 │ a\n  1    │-b\n     1 │+c",
            Some(["b", "c"]),
        );
        check(
            "failed diff original var\n│   --- \torig\n│   +++ \tvar\n│   -b\n",
            Some(["b", ""]),
        );
        check("called `unwrap()` on a `None` value\n- a note", None);
    }
}
