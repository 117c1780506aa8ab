//! The change under test, and the commits before it.
//!
//! Every `change` column is zero for a block that the change did not touch. So a diff can lift the
//! blocks that it touches, and leaves the order of the others as it was.

use std::ops::Range;

use super::context::{BlockFacts, BodyFacts, FeatureContext};
use super::formulas::Distribution;
use super::{ColumnSet, Subject, greatest, log, share};
use crate::git::{COMMITS_WALKED, History, Hunk};

pub(super) fn add(columns: &mut ColumnSet<'_>, context: &FeatureContext<'_>, history: &History) {
    columns.subject = Subject::Itself;
    let touches: Vec<_> = (context.blocks.iter())
        .map(|block| Touch::of(context, history, block))
        .collect();
    let touched = || {
        context
            .suspects_and_declarations()
            .filter_map(|block| Some((block, touches[block.index].as_ref()?)))
    };
    let mut by_hunk = rustc_hash::FxHashMap::<_, (f32, f32)>::default();
    let key = |block: &BlockFacts, touch: &Touch<'_>| {
        (context.bodies[block.body].path, touch.hunk.lines.start)
    };
    for (block, touch) in touched() {
        let (count, best) = by_hunk.entry(key(block, touch)).or_default();
        (*count, *best) = (*count + 1.0, best.max(context.suspicion(block)));
    }
    let of_hunk = |block: &BlockFacts, touch: &Touch<'_>| {
        by_hunk.get(&key(block, touch)).copied().unwrap_or_default()
    };
    let standing = Distribution::among(touched().map(|(block, _)| block.ochiai));
    let best = greatest(touched().map(|(block, _)| context.suspicion(block)));
    let (changed, suspects) = (touched().count() as f32, context.suspects().count() as f32);

    let mut add = |name: &str, value: &dyn Fn(&BlockFacts, &Touch<'_>) -> f32| {
        columns.add(&format!("change.{name}:lift"), |block| {
            touches[block.index]
                .as_ref()
                .map_or(0.0, |touch| value(block, touch))
        });
    };
    add("touched", &|_, _| 1.0);
    add("share-of-lines", &|block, touch| {
        share(touch.lines as f32, block.lines.len() as f32)
    });
    add("only-borders", &|_, touch| (touch.lines == 0).into());
    add("replaces", &|_, touch| {
        (!touch.hunk.removed.is_empty()).into()
    });
    add("hunk-lines", &|_, touch| {
        log(code_lines(context, touch) as f32)
    });
    add("hunk-blocks", &|block, touch| log(of_hunk(block, touch).0));
    add("hunk-suspicion", &|block, touch| of_hunk(block, touch).1);
    add("new-function", &|_, touch| touch.is_new_function.into());
    add("signature-only", &|_, touch| touch.is_signature_only.into());
    add("suspicion", &|block, _| context.suspicion(block));
    add("share-of-best", &|block, _| {
        share(context.suspicion(block), best)
    });
    add("place", &|block, _| log(standing.place(block.ochiai)));
    add("hunks-run", &|_, _| log(by_hunk.len() as f32));
    add("rarity", &|_, _| log(suspects) - log(changed));
    add("declaration", &|block, _| block.declared.is_some().into());
    add_ages(columns, context, history);
}

/// How the change meets one block.
pub(super) struct Touch<'a> {
    hunk: &'a Hunk,
    body: usize,
    /// The block's lines that changed. None, when code was deleted within it or next to it.
    pub lines: usize,
    is_new_function: bool,
    is_signature_only: bool,
}

impl<'a> Touch<'a> {
    pub fn of(
        context: &FeatureContext<'_>,
        history: &'a History,
        block: &BlockFacts,
    ) -> Option<Self> {
        let body = &context.bodies[block.body];
        let (&first, &last) = block.lines.first().zip(block.lines.last())?;
        // The nearest lines of code on either side, within the function.
        let before = body.code.lexemes[..block.on_its_lines.first()?.start].last();
        let after = body.code.lexemes.get(block.on_its_lines.last()?.end);
        let before = before.map_or(first, |lexeme| lexeme.line);
        let after = after.map_or(last, |lexeme| lexeme.line);

        let hunks = history.hunks(body.path);
        let hunks = &hunks[hunks.partition_point(|hunk| hunk.lines.end <= before)..];
        let hunks = &hunks[..hunks.partition_point(|hunk| hunk.lines.start <= after)];
        let changed = |hunk: &'a Hunk| block.lines.iter().filter(|line| hunk.lines.contains(line));
        let is_deletion = |hunk: &&Hunk| hunk.lines.is_empty() && hunk.lines.start > before;
        let edited = hunks.iter().find(|hunk| changed(hunk).next().is_some());
        let hunk = edited.or_else(|| hunks.iter().find(is_deletion))?;
        let lines = || hunks.iter().flat_map(changed);
        let signature_end = body.signature().last().map_or(0, |lexeme| lexeme.line);
        let function = body.lines();
        Some(Self {
            hunk,
            body: block.body,
            lines: lines().count(),
            is_new_function: block.declared.is_none()
                && hunk.lines.start <= function.start
                && function.end <= hunk.lines.end.saturating_add(1),
            is_signature_only: edited.is_some() && lines().all(|&line| line <= signature_end),
        })
    }
}

/// The lines of code that the hunk gave the function.
fn code_lines(context: &FeatureContext<'_>, touch: &Touch<'_>) -> usize {
    let lexemes = &context.bodies[touch.body].code.lexemes;
    let index = |line| lexemes.partition_point(|lexeme| lexeme.line < line);
    let changed = lexemes
        .get(index(touch.hunk.lines.start)..index(touch.hunk.lines.end))
        .unwrap_or_default();
    changed.chunk_by(|a, b| a.line == b.line).take(100).count()
}

/// FLUCCS's age and churn, counted in commits.
fn add_ages(columns: &mut ColumnSet<'_>, context: &FeatureContext<'_>, history: &History) {
    let overlap = |a: &Range<u32>, b: &Range<u32>| a.start < b.end && b.start < a.end;
    let edits_of = |body: &BodyFacts<'_>| -> Vec<_> {
        let edits = history.edits(body.path).iter();
        edits
            .filter(|edit| overlap(&edit.lines, &body.lines()))
            .collect()
    };
    let edits: Vec<_> = context.bodies.iter().map(edits_of).collect();
    let ages = |block: &BlockFacts| -> Vec<f32> {
        let age = |line| {
            let newest = edits[block.body]
                .iter()
                .find(|edit| edit.lines.contains(line));
            newest.map_or(COMMITS_WALKED, |edit| edit.age) as f32
        };
        block.lines.iter().map(age).collect()
    };
    columns.add("age.least", |block| {
        log(ages(block)
            .into_iter()
            .fold(COMMITS_WALKED as f32, f32::min))
    });
    columns.add("age.greatest", |block| log(greatest(ages(block))));
    columns.add("age.mean", |block| {
        log(share(ages(block).iter().sum(), block.lines.len() as f32))
    });
    columns.count("age.churn", |block| {
        edits[block.body].chunk_by(|a, b| a.age == b.age).count()
    });
}
