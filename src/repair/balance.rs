//! Works out the counter sums of nodes that have no region, such as a `for` loop's header, from the
//! rule that what flows into a junction flows out of it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use rustc_hash::FxHashSet;

use super::graph::{FlowNode, NodeId, NodeRole};
use crate::spectrum::CounterSum;

/// Nodes whose sums, each times its weight, add up to zero.
#[derive(Default)]
struct Junction {
    weights: BTreeMap<NodeId, i32>,
    has_way_out: bool,
    /// A macro or a call here may never come back, and then the sums don't add up.
    may_leak: bool,
    /// Set after code that may not return. Solving backwards from here would wrongly give an
    /// earlier node a later counter.
    forward_only: bool,
}

/// What can be concluded from junctions whose inflow and outflow differ.
pub struct Imbalances {
    /// Nodes that end in a call that never returns, such as `process::exit`.
    pub dead_ends: FxHashSet<NodeId>,
    /// Nodes whose sum may be that of other code. Older compilers give a `match` the count of one
    /// of its guards.
    pub mislabelled: FxHashSet<NodeId>,
    /// How many junctions should add up, and don't.
    pub count: usize,
}

/// Fills in as many of the missing `sums` as follow from the others.
///
/// What follows depends on whether a call at the end of a branch returns, which the syntax does not
/// show. Each counter counts some node, so the right answer is the one that finds a node for more.
pub fn solve(nodes: &[FlowNode], sums: &mut Vec<Option<CounterSum>>) -> Imbalances {
    let counters_placed = |sums: &[Option<CounterSum>]| {
        FxHashSet::from_iter(sums.iter().flatten().filter_map(sole)).len()
    };
    let mut doubting = sums.clone();
    let imbalances = solve_in_order(nodes, sums, false);
    let others = solve_in_order(nodes, &mut doubting, true);
    if counters_placed(&doubting) <= counters_placed(sums) {
        return imbalances;
    }
    *sums = doubting;
    others
}

/// The counter, if `sum` is just one.
pub fn sole(sum: &CounterSum) -> Option<u32> {
    match sum.terms() {
        &[(counter, 1)] => Some(counter),
        _ => None,
    }
}

/// If it `doubts_calls`, nothing is concluded from a call's return while anything else can be.
fn solve_in_order(
    nodes: &[FlowNode],
    sums: &mut [Option<CounterSum>],
    doubts_calls: bool,
) -> Imbalances {
    let junction_of = junction_of_each_end(nodes);
    let mut junctions: Vec<Junction> = junction_of.iter().map(|_| Junction::default()).collect();
    for (id, node) in nodes.iter().enumerate() {
        if node.side_branch_of.is_none() {
            let before = &mut junctions[junction_of[start(id)]];
            *before.weights.entry(id).or_default() -= 1;
            before.has_way_out = id > 0;
            before.may_leak |= node.is_doubtful;
            before.forward_only |= node.is_doubtful;
            let after = &mut junctions[junction_of[end(id)]];
            *after.weights.entry(id).or_default() += 1;
            after.may_leak |= node.role == NodeRole::EndsInCall;
        }
    }
    // The safest deductions go first. Older compilers use redundant counters, and there solving
    // backwards could put a later one on an earlier node.
    let risk = |id: usize, sums: &[Option<CounterSum>]| {
        let (node, sign) = junctions[id].only_unknown(sums)?;
        let is_from_loop =
            sign > 0 && matches!(nodes[node].role, NodeRole::BeforeLoop | NodeRole::AfterTry);
        let Junction {
            forward_only,
            may_leak,
            ..
        } = junctions[id];
        Some(Reverse((
            doubts_calls && may_leak && !forward_only,
            forward_only,
            is_from_loop,
            may_leak,
            sign > 0,
            id,
        )))
    };
    let mut pending: BinaryHeap<_> = (0..junctions.len())
        .filter_map(|id| risk(id, sums))
        .collect();
    while let Some(Reverse((.., id))) = pending.pop() {
        if let Some((node, sign)) = junctions[id].only_unknown(sums) {
            sums[node] = Some(CounterSum::default().plus(-sign, &junctions[id].surplus(sums)));
            let touched = [start(node), end(node)].map(|at| risk(junction_of[at], sums));
            pending.extend(touched.into_iter().flatten());
        }
    }
    junctions.retain(|junction| {
        junction.has_way_out
            && junction.terms().all(|(node, _)| sums[node].is_some())
            && !junction.surplus(sums).terms().is_empty()
    });
    let (leaky, sound): (Vec<_>, Vec<_>) = junctions.iter().partition(|it| it.may_leak);
    let inflows = sound
        .iter()
        .flat_map(|it| it.terms())
        .filter(|&(_, weight)| weight > 0);
    Imbalances {
        count: sound.len(),
        dead_ends: leaky
            .iter()
            .flat_map(|it| dead_ends(it, nodes, sums))
            .collect(),
        mislabelled: inflows
            .map(|(node, _)| node)
            .filter(|&node| nodes[node].role == NodeRole::BeforeGuards)
            .collect(),
    }
}

/// The calls without which the junction comes nearer to balance.
fn dead_ends(junction: &Junction, nodes: &[FlowNode], sums: &[Option<CounterSum>]) -> Vec<NodeId> {
    let mut surplus = junction.surplus(sums);
    let mut dead = Vec::new();
    for (node, weight) in junction.terms() {
        if let (Some(sum), 1, NodeRole::EndsInCall) = (&sums[node], weight, nodes[node].role) {
            let rest = surplus.plus(-1, sum);
            if rest.terms().len() < surplus.terms().len() {
                surplus = rest;
                dead.push(node);
            }
        }
    }
    dead
}

impl Junction {
    /// The node, and its weight, whose sum follows from this junction.
    fn only_unknown(&self, sums: &[Option<CounterSum>]) -> Option<(NodeId, i32)> {
        let mut unknown = self.terms().filter(|&(node, _)| sums[node].is_none());
        let (node, sign) = unknown
            .next()
            .filter(|_| self.has_way_out && unknown.next().is_none())?;
        (sign < 0 || !self.forward_only).then_some((node, sign))
    }

    fn terms(&self) -> impl Iterator<Item = (NodeId, i32)> {
        let terms = self.weights.iter().map(|(&node, &weight)| (node, weight));
        terms.filter(|&(_, weight)| weight != 0)
    }

    /// What flows in less what flows out, among the nodes whose sums are known.
    fn surplus(&self, sums: &[Option<CounterSum>]) -> CounterSum {
        let known = self
            .terms()
            .filter_map(|(node, weight)| Some((sums[node].as_ref()?, weight)));
        known.fold(CounterSum::default(), |total, (sum, weight)| {
            total.plus(weight, sum)
        })
    }
}

/// The ends of nodes that an edge connects are one junction. This is a union-find.
fn junction_of_each_end(nodes: &[FlowNode]) -> Vec<usize> {
    fn root(parents: &mut [usize], mut at: usize) -> usize {
        while parents[at] != at {
            parents[at] = parents[parents[at]];
            at = parents[at];
        }
        at
    }
    let mut parents: Vec<_> = (0..2 * nodes.len()).collect();
    for (id, node) in nodes.iter().enumerate() {
        for &from in node.predecessors.iter().chain(&node.repeated_from) {
            let joined = root(&mut parents, start(id));
            parents[joined] = root(&mut parents, end(from));
        }
    }
    (0..parents.len())
        .map(|at| root(&mut parents, at))
        .collect()
}

fn start(node: NodeId) -> usize {
    2 * node
}

fn end(node: NodeId) -> usize {
    2 * node + 1
}
