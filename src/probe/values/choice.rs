//! Which of the things that could be watched bear on some places. No I/O.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::Place;
use super::watches::{Form, Watch, watches};
use crate::probe::mutate::parse_function;
use crate::source::Lines;
use crate::source::syntax::Outline;
use crate::spectrum::{BlockId, FileId, Position, Program, ValueRole};

/// Keeps a generated block from flooding the build and the reader.
const MOST_WATCHES: usize = 60;

pub(super) struct Plan {
    /// The runtime knows each by its index here.
    pub watches: Vec<(FileId, Watch)>,
    /// For each watch, the block that runs as often as it is visited.
    pub blocks: Vec<Option<BlockId>>,
    /// For each place, its watches in the order in which they are evaluated.
    pub by_place: Vec<Vec<usize>>,
}

impl Plan {
    pub fn new(program: &Program, places: &[Place], can_change: impl Fn(FileId) -> bool) -> Self {
        let mut plan = Self {
            watches: Vec::new(),
            blocks: Vec::new(),
            by_place: Vec::new(),
        };
        for place in places {
            let own = match can_change(program.function_of(place.block).file) {
                true => plan.add_watches(program, place),
                false => Vec::new(),
            };
            plan.by_place.push(own);
        }
        plan
    }

    /// Returns the indices of the place's watches, some of which an earlier place may have added.
    fn add_watches(&mut self, program: &Program, place: &Place) -> Vec<usize> {
        let file = program.function_of(place.block).file;
        let text = &program.file_of(place.block).text;
        let source = Lines::new(text);
        let inside = source.offset(program.block(place.block).extent().start);
        let index_of = |watch: Watch| {
            let is_same = |known: &(FileId, Watch)| known.0 == file && known.1 == watch;
            if let Some(index) = self.watches.iter().position(is_same) {
                return index;
            }
            // A loop's variable is declared outside the body in which it is noted.
            let offset = match watch.role {
                ValueRole::Variable => watch.subject.start.max(watch.host.start),
                _ => watch.subject.start,
            };
            let block = block_at(program, place.block, source.position(offset));
            self.blocks.push(block);
            self.watches.push((file, watch));
            self.watches.len() - 1
        };
        let watches = watches_for(text, &source, &place.lines, inside);
        watches.into_iter().map(index_of).collect()
    }
}

/// Among those of the function of `sibling`. Coverage leaves out keywords and patterns, so code can
/// start just before its block does.
fn block_at(program: &Program, sibling: BlockId, position: Position) -> Option<BlockId> {
    let function = program.block(sibling).function;
    let blocks = (0..).zip(&program.blocks);
    let blocks = blocks
        .filter(|&(id, block)| block.function == function && program.declaration(id).is_none());
    let ends = blocks.flat_map(|(id, block)| block.spans.iter().map(move |span| (span.end, id)));
    Some(ends.filter(|&(end, _)| end > position).min()?.1)
}

/// Those on `lines`, the arguments, and those that steer the two nearest branches and the nearest loop.
/// `lines` are in order, and `inside` is an offset in their function.
fn watches_for(text: &str, source: &Lines, lines: &[u32], inside: usize) -> Vec<Watch> {
    let outline = Outline::new(text);
    let function = outline.item_at(inside);
    let Some((item, syntax)) = function.and_then(|item| Some((item, parse_function(text, item)?)))
    else {
        return Vec::new();
    };
    let mut all = watches(&syntax, item.keyword_start);
    // A note could not share a statement's attribute, which may be a `cfg`.
    all.retain(|watch| !text[watch.host.clone()].starts_with('#'));

    let is_on_the_lines = |range: &Range<usize>| {
        [range.start, range.end]
            .iter()
            .any(|&offset| lines.binary_search(&source.position(offset).line).is_ok())
    };
    let line_end = source.offset(Position {
        line: lines[0],
        column: u32::MAX,
    });
    let steered = all.iter().filter_map(|watch| watch.steers.clone());
    let mut around =
        Vec::from_iter(steered.filter(|own| own.range.start < line_end && inside < own.range.end));
    around.sort_by_key(|own| Reverse(own.range.start));
    around.dedup();
    let (loops, branches): (Vec<_>, Vec<_>) = around.into_iter().partition(|own| own.is_loop);
    // Two, so that an arm's guard does not hide what is matched.
    let nearest = Vec::from_iter(
        branches
            .into_iter()
            .take(2)
            .chain(loops.into_iter().take(1)),
    );
    all.retain(|watch| {
        watch.role == ValueRole::Argument
            || is_on_the_lines(&watch.subject)
            || watch.form == Form::AfterStatement && is_on_the_lines(&watch.host)
            || watch
                .steers
                .as_ref()
                .is_some_and(|own| nearest.contains(own))
    });
    // In the order in which they are evaluated.
    all.sort_by_key(|watch| match watch.form {
        Form::BeforeStatement | Form::Braces => (watch.host.start, watch.role, watch.subject.start),
        Form::Through => (
            watch.host.end - 1,
            ValueRole::Result,
            usize::MAX - watch.host.start,
        ),
        Form::AfterStatement => (watch.host.end, ValueRole::Argument, 0),
    });
    let mut seen = FxHashSet::default();
    all.retain(|watch| seen.insert((&text[watch.subject.clone()], watch.host.clone(), watch.form)));
    all.truncate(MOST_WATCHES);
    all
}
