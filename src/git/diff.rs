//! Comparing two revisions of a file by their code alone.

use std::ops::Range;

use similar::{Algorithm, DiffOp, DiffTag};
use xxhash_rust::xxh3::xxh3_64;

use super::Hunk;
use crate::source::Lines;
use crate::source::syntax::{optional_commas, tokens};

pub fn hunks(before: &str, after: &str) -> Vec<Hunk> {
    let (old, new) = (CodeLines::of(before), CodeLines::of(after));
    let old_text: Vec<_> = before.lines().collect();
    let hunk = |change: Replacement| Hunk {
        lines: lines(&new.numbers, change.new),
        removed: lines(&old.numbers, change.old)
            .filter_map(|line| old_text.get(line as usize - 1))
            .map(|&line| line.to_owned())
            .collect(),
    };
    old.changes(&new, &old.compare(&new)).map(hunk).collect()
}

/// The lines of `text` that stand for those which `before` lost in becoming `after`.
pub(super) fn fixed_lines(text: &str, before: &str, after: &str) -> Vec<u32> {
    let (current, old) = (CodeLines::of(text), CodeLines::of(before));
    let places = carry_back(&current.numbers, &old.compare(&current));
    let mut fixed = Vec::new();
    let new = CodeLines::of(after);
    for Replacement { old: range, .. } in old.changes(&new, &old.compare(&new)) {
        let range = if range.is_empty() {
            range.start.saturating_sub(1)..places.len().min(range.end + 1)
        } else {
            range
        };
        fixed.extend(&places[range]);
    }
    fixed.dedup();
    fixed
}

/// The lines of a file that hold code.
pub(super) struct CodeLines<'text> {
    text: &'text str,
    pub numbers: Vec<u32>,
    /// Of every token. Lines are paired by these, since a comma that ends a list starts to matter
    /// when an item is added below it, although its own line is untouched.
    spellings: Vec<Digest>,
}

/// Lines that were replaced, as indices into each revision's lines of code.
pub(super) struct Replacement {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

impl<'text> CodeLines<'text> {
    pub fn of(text: &'text str) -> Self {
        Self::without(text, &[])
    }

    /// Leaves the tokens at these offsets out of the digests.
    fn without(text: &'text str, left_out: &[usize]) -> Self {
        let (mut numbers, mut spellings) = (Vec::new(), Vec::new());
        let mut line_ends = memchr::memchr_iter(b'\n', text.as_bytes()).peekable();
        let mut first_line = 1;
        for token in tokens(text) {
            while line_ends.next_if(|&end| end < token.offset).is_some() {
                first_line += 1;
            }
            for (line, piece) in (first_line..).zip(token.text.split('\n')) {
                if numbers.last() != Some(&line) {
                    numbers.push(line);
                    spellings.push(Digest::EMPTY);
                }
                if left_out.binary_search(&token.offset).is_err() {
                    let last = numbers.len() - 1;
                    spellings[last] = spellings[last].then(Digest::of(piece));
                }
            }
        }
        Self {
            text,
            numbers,
            spellings,
        }
    }

    /// The digests, where the `changed` lines lack the commas that are a formatter's choice.
    fn meanings(&self, changed: impl Iterator<Item = usize>) -> Vec<Digest> {
        let lines = Lines::new(self.text);
        let mut changed = Vec::from_iter(changed.map(|index| self.numbers[index]));
        changed.retain(|&line| lines.line(line).contains(','));
        if changed.is_empty() {
            return self.spellings.clone();
        }
        let is_changed = |offset| changed.binary_search(&lines.position(offset).line).is_ok();
        Self::without(self.text, &optional_commas(self.text, is_changed)).spellings
    }

    /// The steps from this revision to `newer`, as indices into the lines of code.
    pub fn compare(&self, newer: &Self) -> Vec<DiffOp> {
        similar::capture_diff_slices(Algorithm::Myers, &self.spellings, &newer.spellings)
    }

    /// What those `steps` do besides wrapping lines anew.
    pub fn changes(&self, newer: &Self, steps: &[DiffOp]) -> impl Iterator<Item = Replacement> {
        let differences = steps.iter().filter(|step| step.tag() != DiffTag::Equal);
        let before = self.meanings(differences.clone().flat_map(DiffOp::old_range));
        let after = newer.meanings(differences.clone().flat_map(DiffOp::new_range));
        differences.filter_map(move |step| {
            let (mut old, mut new) = (step.old_range(), step.new_range());
            let means_the_same = |old: Option<usize>, new: Option<usize>| {
                (old.zip(new)).is_some_and(|(old, new)| before[old] == after[new])
            };
            while means_the_same(old.clone().next(), new.clone().next()) {
                (old.start, new.start) = (old.start + 1, new.start + 1);
            }
            while means_the_same(old.clone().next_back(), new.clone().next_back()) {
                (old.end, new.end) = (old.end - 1, new.end - 1);
            }
            let removed = Digest::joined(before[old.clone()].iter());
            let added = Digest::joined(after[new.clone()].iter());
            (removed != added).then_some(Replacement { old, new })
        })
    }
}

/// Given a place for each line of the newer revision, finds one for each line of the older. A line
/// that is gone takes the place of what replaced it.
pub(super) fn carry_back(places: &[u32], steps: &[DiffOp]) -> Vec<u32> {
    let mut older = Vec::with_capacity(places.len());
    for step in steps {
        let new = step.new_range();
        older.extend((0..step.old_range().len()).map(|offset| {
            let index = new.start + offset.min(new.len().saturating_sub(1));
            places.get(index).or(places.last()).copied().unwrap_or(1)
        }));
    }
    older
}

/// The line numbers that a range of indices covers. An empty range stays empty.
pub(super) fn lines(numbers: &[u32], range: Range<usize>) -> Range<u32> {
    let past_the_end = numbers.last().map_or(1, |last| last + 1);
    let start = numbers.get(range.start).copied().unwrap_or(past_the_end);
    start..range.last().map_or(start, |last| numbers[last] + 1)
}

/// A polynomial hash of tokens, so that lines can be joined and compared however they were wrapped.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Digest {
    value: u64,
    scale: u64,
}

impl Digest {
    const EMPTY: Self = Self { value: 0, scale: 1 };

    fn of(token: &str) -> Self {
        Self {
            value: xxh3_64(token.as_bytes()),
            scale: 0x9e37_79b9_7f4a_7c15,
        }
    }

    fn then(self, next: Self) -> Self {
        Self {
            value: self.value.wrapping_mul(next.scale).wrapping_add(next.value),
            scale: self.scale.wrapping_mul(next.scale),
        }
    }

    fn joined<'a>(digests: impl Iterator<Item = &'a Self>) -> Self {
        digests.fold(Self::EMPTY, |all, &next| all.then(next))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes lines that are joined by `¶`, and the changed lines of `after`.
    #[track_caller]
    fn check(before: &str, after: &str, expected: &[u32]) {
        let [before, after] = [before, after].map(|text| text.replace('¶', "\n"));
        let hunks = hunks(&before, &after);
        assert_eq!(hunks.is_empty(), expected.is_empty(), "{after}");
        let changed: Vec<_> = hunks.into_iter().flat_map(|hunk| hunk.lines).collect();
        assert_eq!(changed, expected, "{after}");
    }

    /// Compares `code` with and without the comma that `·` stands for.
    #[track_caller]
    fn check_comma(code: &str, expected: &[u32]) {
        let (with, without) = (code.replace('·', ","), code.replace('·', ""));
        check(&with, &without, expected);
        check(&without, &with, expected);
    }

    #[test]
    fn a_comma_that_parts_items_or_makes_a_tuple_is_a_change() {
        for code in [
            "x = [a· -b];",
            "x = [a·¶-b];",
            "x = f(a· (b));",
            "x = f(a· |b| c);",
            "x = f(A· {b});",
            "x = [{a}· -b];",
            "x = (a·);",
            "x = f((a·));",
            "x = (f(a, b)·);",
            "x = (|a, b| c·);",
            "x = y > (a·);",
            "{ return (a·); }",
            "{ let (a·) = b; }",
            "match x { A => (a·) }",
            "fn f() -> (Map<A, fn() -> B>·) {}",
            "impl A for (B·) {}",
            "m! { $($a, $b·)* }",
        ] {
            check_comma(code, &[1]);
        }
    }

    #[test]
    fn a_comma_that_a_formatter_adds_or_drops_is_none() {
        for code in [
            "x = [a·];",
            "x = f(a·);",
            "x = f::<A·>(a·);",
            "x = m!(a·);",
            "x = (a, b·);",
            "x = (a < b, c·);",
            "x = (A | B, C | D·);",
            "x = A { a¶·¶};",
            "fn f<A>(a: A·) where A: B·¶{}",
            "match x { A => {}· B => b· }",
        ] {
            check_comma(code, &[]);
        }
        check("x = (a, b);", "x = (¶a,¶b,¶);", &[]);
    }

    #[test]
    fn the_neighbours_of_a_changed_item_stay_unchanged() {
        check("x = [¶a,¶];", "x = [¶a,¶b,¶];", &[3]);
        check("x = [¶b,¶];", "x = [¶a,¶b,¶];", &[2]);
        check("x = [¶a,¶b¶];", "x = [¶c,¶b,¶];", &[2]);
    }

    #[test]
    fn a_fix_is_the_comma_that_matters_and_not_the_one_that_does_not() {
        let before = "f(a);\ng();\nx = [a - b];\n";
        let after = "f(a,);\ng();\nx = [a, -b];\n";
        assert_eq!(fixed_lines(before, before, after), [3]);
    }
}
