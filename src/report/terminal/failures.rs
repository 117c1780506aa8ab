//! Failing tests and what they said, in a given number of lines.

use std::fmt::Write;

use owo_colors::OwoColorize;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::MOST_NAMES;
use crate::report::Report;
use crate::report::account::FailureAccount;
use crate::report::excerpt::{Room, change_mark, fair_shares};
use crate::report::outcome::unsteadiness;
use crate::spectrum::{Standing, Test};
use crate::text::{listed, shortened};

/// Up to this many failures that differ only in their values are each worth reading.
const MOST_ALIKE_APART: usize = 5;
/// It is better to tell fewer failures than to cut one shorter than this.
const LEAST_LINES: usize = 10;
const LEAST_LINES_OF_THE_FIRST: usize = 20;

/// Tests that failed alike, with the account of the first.
pub(in crate::report) struct FailureKind<'a> {
    tests: Vec<&'a Test>,
    account: FailureAccount<'a>,
    /// Whether that account holds for all of them.
    is_exact: bool,
}

/// A report's failures, worked out once for all the sizes that are tried.
pub(in crate::report) struct Failures<'a> {
    pub of_causes: Vec<Vec<FailureKind<'a>>>,
    pub unsteady: Vec<FailureKind<'a>>,
}

impl<'a> Report<'a> {
    pub(in crate::report) fn failures_by_kind(&self) -> Failures<'a> {
        let failing = self.groups.iter().map(|group| &group.spectrum.failing);
        let unsteady = Vec::from_iter(self.unsteady_tests().map(|(test, _)| test));
        Failures {
            of_causes: Vec::from_iter(failing.map(|tests| self.failure_kinds(tests))),
            unsteady: self.failure_kinds(&unsteady),
        }
    }

    fn failure_kinds(&self, tests: &[&'a Test]) -> Vec<FailureKind<'a>> {
        let run = self.input.run();
        let accounts: Vec<_> =
            (tests.par_iter().map(|test| FailureAccount::of(test, run))).collect();
        let shapes = (tests.iter().zip(&accounts))
            .map(|(test, account)| (unsteadiness(test.outcome), account.shape()));
        let shapes = Vec::from_iter(shapes);
        let mut counts = FxHashMap::<_, usize>::default();
        (shapes.iter()).for_each(|shape| *counts.entry(shape).or_default() += 1);

        let (mut kinds, mut indices) = (Vec::<FailureKind>::new(), FxHashMap::default());
        for ((&test, account), shape) in tests.iter().zip(accounts).zip(&shapes) {
            let is_one_of_many = counts[shape] > MOST_ALIKE_APART && !self.extent.has_full_output;
            let wording = (!is_one_of_many).then(|| account.wording());
            let index = *indices.entry((shape, wording)).or_insert(kinds.len());
            match kinds.get_mut(index) {
                Some(kind) => {
                    kind.is_exact = kind.is_exact && kind.account.wording() == account.wording();
                    kind.tests.push(test);
                }
                None => kinds.push(FailureKind {
                    tests: vec![test],
                    account,
                    is_exact: true,
                }),
            }
        }
        kinds
    }

    /// The first kind is always told, if need be in a line or two more than there is room for.
    pub(in crate::report) fn failures(&self, kinds: &[FailureKind], room: Room) -> String {
        let whole = |kind| self.failure(kind, room);
        let all = Vec::from_iter(kinds.iter().take(room.lines.max(1)).map(whole));
        let wanted = Vec::from_iter(all.iter().map(|(text, _)| text.lines().count()));
        if wanted.iter().sum::<usize>() <= room.lines
            && all.len() == kinds.len()
            && all.iter().all(|(_, is_cut)| !is_cut)
        {
            return all.into_iter().map(|(text, _)| text).collect();
        }
        // One line says how to see the rest, and another may have to name the other tests.
        let left = room.lines.saturating_sub(kinds.len().min(2));
        let least = (wanted.iter().enumerate()).map(|(index, &lines)| match index {
            0 => lines.min(LEAST_LINES_OF_THE_FIRST).min(left),
            _ => lines.min(LEAST_LINES),
        });
        let least = Vec::from_iter(least);
        let taken = |count| least[..count].iter().sum::<usize>();
        let count = (1..=least.len())
            .take_while(|&count| taken(count) <= left)
            .count();
        let (told, untold) = kinds.split_at(count);
        let more = Vec::from_iter((0..count).map(|index| wanted[index] - least[index]));
        let more = fair_shares(&more, left - taken(count));
        let shares = told
            .iter()
            .zip(least.iter().zip(more).map(|(least, more)| least + more));
        let mut text = String::from_iter(
            shares.map(|(kind, lines)| self.failure(kind, Room { lines, ..room }).0),
        );
        if let [first, ..] = untold {
            let tests = untold.iter().flat_map(|kind| &kind.tests);
            _ = writeln!(
                text,
                "{} {}",
                label(first.tests[0]),
                self.named(tests, room).bold()
            );
        }
        text + &format!("{}\n", self.cut_mark().dimmed())
    }

    /// Its text, and whether that leaves anything out.
    fn failure(&self, kind: &FailureKind, room: Room) -> (String, bool) {
        let (first, others) = kind.tests.split_first().expect("a kind has a test");
        let mut text = format!("{} {}", label(first), self.named([first], room).bold());
        text.extend(unsteadiness(first.outcome).map(|behaviour| format!(" {behaviour}")));
        text.push('\n');
        let mut is_cut = !kind.is_exact;
        if first.failure.is_some() {
            let lines = room.lines.saturating_sub(kind.tests.len().min(2));
            let told = (kind.account).tell(self.input.viewpoint, Room { lines, ..room });
            is_cut |= told.is_cut;
            for line in &told.lines {
                _ = match line.strip_prefix('|') {
                    Some(own) => writeln!(text, "  {}{}", "|".red(), coloured_as_a_diff(own)),
                    None => writeln!(text, "  {line}"),
                };
            }
        }
        if !others.is_empty() {
            let names = self.named(others, room);
            _ = writeln!(text, "{} alike: {}", label(first), names.bold());
        }
        (text, is_cut)
    }

    fn named<'t>(&self, tests: impl IntoIterator<Item = &'t &'t Test>, room: Room) -> String {
        let name = |test: &&Test| {
            let name = shortened(&self.names.of(test), room.characters);
            match test.past.standing {
                Standing::New => name,
                _ => format!("{name} (already failing)"),
            }
        };
        let most = if self.extent.has_full_output {
            usize::MAX
        } else {
            MOST_NAMES
        };
        listed(tests.into_iter().map(name), most)
    }
}

fn label(test: &Test) -> String {
    let label = test.outcome.name().to_uppercase();
    match unsteadiness(test.outcome) {
        Some(_) => label.yellow().bold().to_string(),
        None => label.red().bold().to_string(),
    }
}

/// A test's own colours are dropped with its other control codes, and a diff is hard to read without any.
pub(super) fn coloured_as_a_diff(line: &str) -> String {
    match change_mark(line) {
        Some('-') => line.red().to_string(),
        Some(_) => line.green().to_string(),
        None => line.to_owned(),
    }
}
