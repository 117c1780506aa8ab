//! Joins a function's regions to its control flow, and decides what each cut does to their counts.

use std::cmp::Reverse;
use std::ops::Range;

use super::graph::{NodeId, PanicSite, StepId};
use super::replay::{Correction, PlacedRegions, Replay};
use super::{Callee, Cut, parse};
use crate::source::Lines;
use crate::source::syntax::Outline;
use crate::spectrum::{Position, Region, Span};

/// One mapped function's control flow, which is worth keeping from test to test.
#[derive(Debug)]
pub struct Flow {
    layout: PlacedRegions,
    /// Sorted by place.
    sites: Vec<PanicSite<Position>>,
    extent: Span,
    holes: Vec<Span>,
}

impl Flow {
    /// `text` is the whole file, of which only the function's part is parsed. `regions` are sorted
    /// by span.
    pub fn new(text: &str, outline: &Outline, regions: &[Region]) -> Self {
        let lines = Lines::new(text);
        let range = |region: &Region| {
            // A region just past a line's end would otherwise be empty.
            let range = lines.range(region.span);
            range.start..range.end.max(range.start + 1)
        };
        let ranges: Vec<_> = regions.iter().map(range).collect();
        let graph = parse::graph_of(text, outline, &ranges);
        let span = |range: &Range<usize>| Span {
            start: lines.position(range.start),
            end: lines.position(range.end),
        };
        let locate = |site: &PanicSite<usize>| PanicSite {
            place: lines.position(site.place),
            step: site.step,
            callee: site.callee,
        };
        let mut sites: Vec<_> = graph.sites.iter().map(locate).collect();
        sites.sort_by_key(|site| site.place);
        // Rust 1.100 counts a region where its expression begins. Older compilers count it where its
        // own operation comes, after the operands. A mapping does not name its compiler, so the sums decide.
        let early = beginning_steps(&ranges, [&graph.tokens[..], &graph.beginnings].concat());
        let place = |steps: &[_]| {
            PlacedRegions::new(graph.nodes.clone(), graph.steps.clone(), regions, steps)
        };
        let mut layout = place(&early);
        if layout.misfits > 0 {
            let late = place(&first_steps(&ranges, graph.tokens, &graph.steps));
            layout = std::cmp::min_by_key(layout, late, |layout| layout.misfits);
        }
        Self {
            sites,
            extent: span(&graph.extent),
            holes: graph.holes.iter().map(span).collect(),
            layout,
        }
    }

    /// How often each region was entered, in the order given to [`Flow::new`]. None where the
    /// counters can't tell whether it was.
    ///
    /// Any of `cuts` that lie in other functions of the file are ignored. `may_be_anywhere` is
    /// [`super::Interruptions::may_be_anywhere`].
    pub fn true_counts(
        &self,
        counters: &[u64],
        cuts: &[Cut],
        may_be_anywhere: bool,
    ) -> Vec<Option<u64>> {
        let replay = Replay::new(&self.layout, counters);
        if !replay.was_entered() {
            return vec![Some(0); self.layout.regions.len()];
        }
        let mut cuts: Vec<_> = cuts.iter().filter(|cut| self.owns(cut)).collect();
        cuts.sort_unstable();
        let mut counts = replay.stock.clone();
        let mut is_kept = vec![false; counts.len()];
        let mut is_explained = !may_be_anywhere;
        let mut on_certain_paths = Vec::new();
        let mut possible_gains = vec![0i64; counts.len()];
        for repeats in cuts.chunk_by(|a, b| a == b) {
            let (cut, times) = (repeats[0], repeats.len() as i64);
            let is_certain = cut.is_certain && self.surely_owns(cut);
            self.regions_at(cut).for_each(|index| is_kept[index] = true);
            let sites = self.sites_at(cut);
            let correction = correction(cut, sites, &replay).unwrap_or_else(|| {
                // A frame that the counters show to have carried on needs no explanation.
                is_explained &= !cut.is_certain && !sites.is_empty();
                replay.unchanged(first_step(cut, sites))
            });
            for (index, change) in correction.changes.into_iter().enumerate() {
                match is_certain {
                    true => counts[index] = counts[index].saturating_add(change * times),
                    false => possible_gains[index] += change.max(0) * times,
                }
            }
            if is_certain {
                on_certain_paths.extend(&correction.surely_ran);
            }
            correction
                .surely_ran
                .into_iter()
                .for_each(|index| is_kept[index] = true);
        }
        for (index, gain) in possible_gains.into_iter().enumerate() {
            is_kept[index] |= gain > 0 && counts[index].saturating_add(gain) > 0;
        }
        // Code on the way to a cut has run, so a right correction can't leave it at zero.
        let is_misread = on_certain_paths
            .iter()
            .any(|&index: &usize| counts[index] == 0);
        if is_misread || counts.iter().any(|&count| count < 0) {
            // Either a cut went unreported or we misread one, so nothing may be taken away.
            is_explained = false;
            for (count, &stock) in counts.iter_mut().zip(&replay.stock) {
                *count = stock.max(*count);
            }
        }
        let count = |(index, (&count, is_kept)): (usize, (&i64, bool))| match count {
            1.. => Some(count as u64),
            _ if is_kept => Some(1),
            _ => (is_explained || !replay.could_hide(index, is_misread)).then_some(0),
        };
        counts.iter().zip(is_kept).enumerate().map(count).collect()
    }

    fn sites_at(&self, cut: &Cut) -> &[PanicSite<Position>] {
        let places = places(cut);
        let before = |place| self.sites.partition_point(|site| site.place < place);
        &self.sites[before(places.start)..before(places.end)]
    }

    fn owns(&self, cut: &Cut) -> bool {
        let places = places(cut);
        overlap(self.extent, places) && !self.holes.iter().any(|hole| hole.encloses(places))
    }

    /// A cut without a column may be that of a closure on its line, or of the function around one.
    /// One that the message contradicts may be at the wrong call.
    fn surely_owns(&self, cut: &Cut) -> bool {
        let places = places(cut);
        let lines = self.extent.start.line..=self.extent.end.line;
        !cut.rival_line.is_some_and(|line| lines.contains(&line))
            && self.extent.encloses(places)
            && !self.holes.iter().any(|&hole| overlap(hole, places))
    }

    fn regions_at(&self, cut: &Cut) -> impl Iterator<Item = usize> {
        let places = places(cut);
        let regions = self.layout.regions.iter().enumerate();
        regions.filter_map(move |(index, region)| overlap(region.span, places).then_some(index))
    }
}

/// The most that any reading of `cut` allows each region, if some reading fits the counters.
fn correction(cut: &Cut, sites: &[PanicSite<Position>], replay: &Replay) -> Option<Correction> {
    if cut.callee == Callee::Panic {
        return Some(replay.unchanged(first_step(cut, sites)));
    }
    let is_named = |site: &PanicSite<_>| cut.callee != Callee::Unknown && site.callee == cut.callee;
    let any_is_named = sites.iter().any(is_named);
    (sites.iter())
        .filter(|site| !any_is_named || is_named(site) || site.callee == Callee::Unknown)
        .filter_map(|site| replay.cut_at(site.step))
        .reduce(Correction::or)
}

/// A step that the frame reached, whichever of `sites` it stood at.
fn first_step(cut: &Cut, sites: &[PanicSite<Position>]) -> Option<StepId> {
    let first = sites.iter().map(|site| site.step).min();
    first.filter(|_| cut.column > 0)
}

/// The cut's column, or its whole line if it has none.
fn places(cut: &Cut) -> Span {
    let end = match cut.column {
        0 => u32::MAX,
        column => column.saturating_add(1),
    };
    let line = cut.line;
    let [start, end] = [cut.column, end].map(|column| Position { line, column });
    Span { start, end }
}

fn overlap(a: Span, b: Span) -> bool {
    a.start < b.end && b.start < a.end
}

/// The first step of anything within each region.
fn beginning_steps(
    regions: &[Range<usize>],
    mut steps: Vec<(usize, StepId)>,
) -> Vec<Option<StepId>> {
    steps.sort_unstable();
    let before = |offset| steps.partition_point(|step| step.0 < offset);
    let within = |region: &Range<usize>| &steps[before(region.start)..before(region.end)];
    (regions
        .iter()
        .map(|region| within(region).iter().map(|step| step.1).min()))
    .collect()
}

/// When each region is entered: at the first of its tokens to be evaluated, not counting those of
/// regions within it, nor those in other nodes than its opening token. A literal has no code of its
/// own, so in `let pair = (1, f()?)` it can share a region with `pair`.
fn first_steps(
    regions: &[Range<usize>],
    mut tokens: Vec<(usize, StepId)>,
    node_of_step: &[NodeId],
) -> Vec<Option<StepId>> {
    let mut outermost_first: Vec<_> = (0..regions.len()).collect();
    outermost_first.sort_by_key(|&index| (regions[index].start, Reverse(regions[index].end)));
    let mut upcoming = outermost_first.into_iter().peekable();
    let mut open = Vec::new();
    let mut steps = vec![None; regions.len()];
    tokens.sort_unstable();
    for (offset, step) in tokens {
        while let Some(index) = upcoming.next_if(|&index| regions[index].start <= offset) {
            open.push(index);
        }
        while open.pop_if(|index| regions[*index].end <= offset).is_some() {}
        if let Some(&index) = open.last() {
            let first = steps[index].get_or_insert(step);
            if node_of_step[step] == node_of_step[*first] {
                *first = step.min(*first);
            }
        }
    }
    steps
}
