//! Who calls whom among the functions that failing tests ran, going by names.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::context::{BlockFacts, FeatureContext};
use super::failure_facts::{Bearing, FailureFacts};
use super::{ColumnSet, greatest, share};
use crate::source::syntax::{Lexeme, Usage};

pub(super) fn add<'a>(
    columns: &mut ColumnSet<'_>,
    context: &FeatureContext<'_>,
    failures: &[FailureFacts<'a>],
    graph: &CallGraph<'a>,
) {
    for (name, least) in [
        ("test", Bearing::Passed),
        ("slice", Bearing::Feeds),
        ("last-steps", Bearing::FeedsLast),
        ("failing-line", Bearing::Fails),
    ] {
        let mut nearness = vec![0.0; context.bodies.len()];
        for failure in failures {
            let calls = failure.code(least).flatten();
            let distances = graph.distances(calls.flat_map(|at| graph.callees(at)));
            for (mean, distance) in nearness.iter_mut().zip(distances) {
                *mean += distance.map_or(0.0, |calls| 1.0 / calls as f32) / failures.len() as f32;
            }
        }
        columns.add(&format!("calls.from-{name}:up"), |block| {
            nearness[block.body]
        });
        columns.flag(&format!("calls.reached-from-{name}:up"), |block| {
            nearness[block.body] > 0.0
        });
    }

    let best = context.greatest_by_body(|block| context.suspicion(block));
    let from_above = graph.spread(&best);
    columns.add("calls.suspicion-above:up", |block| from_above[block.body]);

    let mut callers = vec![Callers::default(); graph.groups.len()];
    let mut tallies = FxHashSet::default();
    for block in context.suspects() {
        for &group in &graph.calls[block.index] {
            callers[group].count += 1;
            callers[group].suspicion = callers[group].suspicion.max(context.suspicion(block));
            tallies.insert((group, block.tally));
        }
    }
    let groups_of = |block: &BlockFacts| graph.memberships[block.body].iter().copied();
    columns.count("calls.callers:down", |block| {
        groups_of(block).map(|group| callers[group].count).sum()
    });
    columns.add("calls.caller-suspicion:up", |block| {
        greatest(groups_of(block).map(|group| callers[group].suspicion))
    });
    // A helper that runs whenever its caller does is suspicious only by association.
    columns.flag("calls.follows-caller:down", |block| {
        groups_of(block).any(|group| tallies.contains(&(group, block.tally)))
    });

    let best_of = |bodies: &Vec<usize>| greatest(bodies.iter().map(|&body| best[body]));
    let group_best: Vec<_> = graph.groups.iter().map(best_of).collect();
    columns.count("calls.callees:up", |block| graph.calls[block.index].len());
    columns.add("calls.callee-gain:up", |block| {
        let callee = greatest(
            graph.calls[block.index]
                .iter()
                .map(|&group| group_best[group]),
        );
        share((callee - context.suspicion(block)).max(0.0), callee)
    });
}

#[derive(Clone, Default)]
struct Callers {
    count: usize,
    suspicion: f32,
}

/// Calls lead to groups of functions that share a name, which keeps the graph linear in size
/// however many are called `new`.
pub(super) struct CallGraph<'a> {
    context: &'a FeatureContext<'a>,
    /// By holder and name. The holder is empty for the group of all with that name.
    by_name: FxHashMap<(&'a str, &'a str), usize>,
    groups: Vec<Vec<usize>>,
    /// The groups of each function, and those that each block calls.
    memberships: Vec<Vec<usize>>,
    calls: Vec<Vec<usize>>,
}

impl<'a> CallGraph<'a> {
    pub fn new(context: &'a FeatureContext<'a>) -> Self {
        let mut graph = Self {
            context,
            by_name: FxHashMap::default(),
            groups: Vec::new(),
            memberships: vec![Vec::new(); context.bodies.len()],
            calls: vec![Vec::new(); context.blocks.len()],
        };
        for (index, body) in context.bodies.iter().enumerate() {
            let (name, holder) = body.name_and_holder();
            let keys = [("", name), (holder, name)];
            for key in keys
                .iter()
                .filter(|_| context.suspects_in(body).next().is_some())
            {
                let group = *graph.by_name.entry(*key).or_insert(graph.groups.len());
                graph.groups.resize(graph.by_name.len(), Vec::new());
                graph.groups[group].push(index);
                graph.memberships[index].push(group);
            }
        }
        for block in context.suspects() {
            let signature = context.bodies[block.body].signature().len();
            let code = context.code(block).filter(|at| at.index >= signature);
            let mut calls: Vec<_> = code.flat_map(|at| graph.callees(at)).collect();
            calls.retain(|&group| graph.groups[group] != [block.body]);
            calls.sort_unstable();
            calls.dedup();
            graph.calls[block.index] = calls;
        }
        graph
    }

    /// The groups that this lexeme may call, by name or through a trait of the standard library.
    fn callees(&self, lexeme: &Lexeme<'a>) -> impl Iterator<Item = usize> {
        let find = |holder, name| self.by_name.get(&(holder, name)).copied();
        let named = match lexeme.usage {
            Usage::Call { holder } => find(holder, lexeme.text).or_else(|| find("", lexeme.text)),
            _ => None,
        };
        let implied = lexeme
            .implied_calls()
            .iter()
            .filter_map(move |name| find("", name));
        named.into_iter().chain(implied)
    }

    /// Each function's value, or a fading share of that of a function a few calls above it.
    pub fn spread(&self, values: &[f32]) -> Vec<f32> {
        const KEPT: f32 = 0.75;
        let mut values = values.to_vec();
        for _ in 0..3 {
            let mut offers = vec![0.0f32; self.groups.len()];
            for block in self.context.suspects() {
                for &group in &self.calls[block.index] {
                    offers[group] = offers[group].max(KEPT * values[block.body]);
                }
            }
            for (value, groups) in values.iter_mut().zip(&self.memberships) {
                *value = value.max(greatest(groups.iter().map(|&group| offers[group])));
            }
        }
        values
    }

    /// The least number of calls to each function, the groups `first` being one call away.
    fn distances(&self, first: impl Iterator<Item = usize>) -> Vec<Option<u32>> {
        let mut distances = vec![None; self.context.bodies.len()];
        let mut is_visited = vec![false; self.groups.len()];
        let mut queue: VecDeque<_> = first.map(|group| (group, 1)).collect();
        while let Some((group, distance)) = queue.pop_front() {
            if std::mem::replace(&mut is_visited[group], true) {
                continue;
            }
            for &body in &self.groups[group] {
                if distances[body].is_none() {
                    distances[body] = Some(distance);
                    let calls = &self.calls[self.context.bodies[body].blocks.clone()];
                    queue.extend(calls.iter().flatten().map(|&group| (group, distance + 1)));
                }
            }
        }
        distances
    }
}
