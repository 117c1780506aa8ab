//! Replays one path from a function's entry to a cut, to find the error that the cut leaves.
//!
//! A frame that takes the path enters each region on it once, and increments some counters. What
//! the regions' sums make of those increments is what the stock counts say of that frame. The
//! difference is the correction. It is the same for every path, since going round a loop or taking
//! another branch on the way is counted correctly.

use rustc_hash::{FxHashMap, FxHashSet};

use super::balance::{self, sole};
use super::graph::{FlowNode, NodeId, NodeRole, StepId};
use crate::spectrum::{CounterSum, Region};

/// A function's regions, placed on its graph.
#[derive(Debug)]
pub struct PlacedRegions {
    pub regions: Vec<Region>,
    /// How many times the regions' sums contradict their places.
    pub misfits: usize,
    nodes: Vec<FlowNode>,
    node_of_step: Vec<NodeId>,
    /// The step at which each region is entered, if it could be placed.
    step_of_region: Vec<Option<StepId>>,
    /// The placed regions, in order of evaluation.
    placed: Vec<Placed>,
    /// For each node, a region that runs as often.
    region_of_node: Vec<Option<usize>>,
    /// For each node, the counter that equals its count, if one does.
    counter_of_node: Vec<Option<u32>>,
    /// The first such node for each counter. A side branch is chosen only if there is no other.
    /// rustc prefers to count earlier code, so the counter is incremented there, and the later
    /// nodes are derived.
    owners: FxHashMap<u32, NodeId>,
    /// For each node, whether its counter may really be somewhere later.
    is_unsure: Vec<bool>,
    /// The sums of the nodes that lead into a loop and have no region, in order.
    loop_entries: Vec<(NodeId, CounterSum)>,
}

#[derive(Clone, Copy, Debug)]
struct Placed {
    region: usize,
    step: StepId,
    node: NodeId,
}

impl PlacedRegions {
    pub fn new(
        mut nodes: Vec<FlowNode>,
        node_of_step: Vec<NodeId>,
        regions: &[Region],
        steps: &[Option<StepId>],
    ) -> Self {
        let place = |(region, step): (usize, &Option<StepId>)| {
            let (step, node) = step.map(|step| (step, node_of_step[step]))?;
            Some(Placed { region, step, node })
        };
        let mut placed: Vec<_> = steps.iter().enumerate().filter_map(place).collect();
        placed.sort_by_key(|placed| placed.step);
        let mut region_of_node = vec![None; nodes.len()];
        for placed in &placed {
            region_of_node[placed.node].get_or_insert(placed.region);
        }
        let sum = |region: &Option<usize>| region.map(|region| regions[region].count.clone());
        let mut sums: Vec<_> = region_of_node.iter().map(sum).collect();
        let imbalances = balance::solve(&nodes, &mut sums);
        for node in &mut nodes {
            node.predecessors
                .retain(|from| !imbalances.dead_ends.contains(from));
        }
        let mut counter_of_node: Vec<_> = sums.iter().map(|sum| sole(sum.as_ref()?)).collect();
        let mut owners = FxHashMap::default();
        for is_side_branch in [false, true] {
            for (node, &counter) in counter_of_node.iter().enumerate() {
                if let Some(counter) =
                    counter.filter(|_| nodes[node].side_branch_of.is_some() == is_side_branch)
                {
                    owners.entry(counter).or_insert(node);
                }
            }
        }
        for node in (0..nodes.len()).filter(|&node| nodes[node].role == NodeRole::Polls) {
            // What follows an `await` can be derived as the polls less those that were pending.
            // Neither of those counters belongs to any node.
            let unowned = |sign: i32| {
                let mut terms = sums[node + 1].iter().flat_map(CounterSum::terms);
                terms.find(|(counter, weight)| {
                    weight.signum() == sign && !owners.contains_key(counter)
                })
            };
            let polls = unowned(-1).and(unowned(1)).map(|&(counter, _)| counter);
            counter_of_node[node] = polls.or(counter_of_node[node]);
        }
        // Where rustc drops the node before a loop, the counter is on the loop's way out instead.
        let is_bare_loop_entry =
            |id: NodeId| nodes[id].role == NodeRole::BeforeLoop && region_of_node[id].is_none();
        let is_unsure = |id| is_bare_loop_entry(id) || imbalances.mislabelled.contains(&id);
        let loop_entries = (sums.into_iter().enumerate())
            .filter(|&(id, _)| is_bare_loop_entry(id))
            .filter_map(|(id, sum)| Some((id, sum?)));
        let is_unlike_its_node = |placed: &&Placed| {
            region_of_node[placed.node]
                .is_some_and(|first| regions[first].count != regions[placed.region].count)
        };
        Self {
            misfits: imbalances.count + placed.iter().filter(is_unlike_its_node).count(),
            loop_entries: loop_entries.collect(),
            is_unsure: (0..nodes.len()).map(is_unsure).collect(),
            regions: regions.to_vec(),
            step_of_region: steps.to_vec(),
            nodes,
            node_of_step,
            placed,
            region_of_node,
            counter_of_node,
            owners,
        }
    }

    fn sum(&self, region: usize) -> &CounterSum {
        &self.regions[region].count
    }
}

/// What one frame that was cut short does to each region's count.
pub struct Correction {
    pub changes: Vec<i64>,
    /// The regions on every path to the cut.
    pub surely_ran: Vec<usize>,
}

impl Correction {
    /// The upper bound, when it isn't known which of two cuts happened.
    pub fn or(mut self, other: Self) -> Self {
        for (change, other) in self.changes.iter_mut().zip(other.changes) {
            *change = other.max(*change);
        }
        self.surely_ran.extend(other.surely_ran);
        self
    }
}

/// The paths that one test's counters allow.
pub struct Replay<'a> {
    layout: &'a PlacedRegions,
    counters: &'a [u64],
    /// Each region's count before repair.
    pub stock: Vec<i64>,
    /// How to get to each node. None for one that can't have run.
    routes: Vec<Option<Route>>,
}

#[derive(Clone, Copy)]
struct Route {
    doubt: u32,
    /// On the least doubtful path. The entry is its own predecessor.
    previous: NodeId,
    /// The latest node that is on every path here.
    dominator: NodeId,
}

impl<'a> Replay<'a> {
    pub fn new(layout: &'a PlacedRegions, counters: &'a [u64]) -> Self {
        let stock = layout.regions.iter();
        let mut replay = Self {
            layout,
            counters,
            stock: stock
                .map(|region| region.count.evaluate(counters))
                .collect(),
            routes: Vec::with_capacity(layout.nodes.len()),
        };
        for node in 0..layout.nodes.len() {
            replay.routes.push(replay.route_to(node));
        }
        replay
    }

    pub fn was_entered(&self) -> bool {
        self.counters.iter().any(|&count| count > 0) || matches!(self.routes[..], [Some(_), ..])
    }

    /// The correction for a frame that was cut at `step`, unless the counters rule that out.
    pub fn cut_at(&self, step: StepId) -> Option<Correction> {
        let fits = |changes: &Vec<i64>| {
            let mut corrected = changes.iter().zip(&self.stock);
            corrected.all(|(&change, &stock)| change >= 0 || change == -1 && stock > 0)
        };
        let correction = |changes| Correction {
            changes,
            surely_ran: self.dominating_regions(step),
        };
        let readings = self.readings(step).into_iter().flatten();
        readings.filter(fits).map(correction).reduce(Correction::or)
    }

    /// The changes for a cut at `step`: none if it can't be reached, and two sets if it is unsure
    /// which counters lie on the way. A set is None if we must have misjudged that.
    fn readings(&self, step: StepId) -> Vec<Option<Vec<i64>>> {
        let layout = self.layout;
        let Some(has_node) = self.trace(step, |route| route.previous) else {
            return Vec::new();
        };
        let is_sure = |(&is_on_path, &is_unsure): (&bool, &bool)| is_on_path && !is_unsure;
        let sure_nodes = has_node
            .iter()
            .zip(&layout.is_unsure)
            .map(is_sure)
            .collect();
        let mut paths = vec![has_node, sure_nodes];
        paths.dedup();
        let loop_start = layout.nodes[layout.node_of_step[step]].loop_start;
        let changes = |(reading, has_node)| {
            self.changes(&Path {
                has_node,
                cut: step,
                settled: loop_start.unwrap_or(step + 1),
                lacks_counter: reading > 0,
            })
        };
        paths.into_iter().enumerate().map(changes).collect()
    }

    /// A correction that says no more than that a frame reached `step`.
    pub fn unchanged(&self, step: Option<StepId>) -> Correction {
        Correction {
            changes: vec![0; self.stock.len()],
            surely_ran: step.map_or(Vec::new(), |step| self.dominating_regions(step)),
        }
    }

    /// Whether cuts at unknown places could have hidden a run of `region`. If any cut could, so
    /// could one in the region itself. If we have `misread` this function's counters, we don't trust
    /// ourselves to replay that cut.
    pub fn could_hide(&self, region: usize, misread: bool) -> bool {
        let sum = self.layout.sum(region);
        // Only a difference can come out too low.
        if sum.terms().iter().all(|&(_, weight)| weight > 0) || !self.is_fed(sum) {
            return false;
        }
        self.layout.step_of_region[region].is_none_or(|step| {
            let node = self.layout.node_of_step[step];
            self.layout.nodes[node].loop_start.is_some()
                && (misread
                    || (self.readings(step).iter())
                        .any(|changes| changes.as_ref().is_none_or(|changes| changes[region] > 0)))
        })
    }

    fn route_to(&self, node: NodeId) -> Option<Route> {
        let doubt = self.doubt(node)?;
        let predecessors = self.layout.nodes[node].predecessors.iter();
        let routes = predecessors.filter_map(|&previous| {
            Some(Route {
                doubt: self.routes[previous]?.doubt + doubt,
                previous,
                dominator: previous,
            })
        });
        let entry = (node == 0).then_some(Route {
            doubt,
            previous: 0,
            dominator: 0,
        });
        routes.chain(entry).reduce(|a, b| Route {
            dominator: self.common_dominator(a.dominator, b.dominator),
            ..if b.doubt < a.doubt { b } else { a }
        })
    }

    /// How little reason there is to think that control passed through `node`. The syntax allows
    /// paths that the program doesn't, as past a call that never returns, so we keep to those with
    /// the best evidence.
    fn doubt(&self, node: NodeId) -> Option<u32> {
        let Some(region) = self.layout.region_of_node[node] else {
            let counter = self.layout.counter_of_node[node];
            let is_doubtful = self.layout.nodes[node].is_doubtful
                || counter.is_some_and(|it| !self.is_counted(it));
            return Some(if is_doubtful { 16 } else { 0 });
        };
        let (sum, has_run) = (self.layout.sum(region), self.stock[region] > 0);
        match sole(sum) {
            Some(_) => has_run.then_some(0),
            None if !self.is_fed(sum) => None,
            None => Some(if has_run { 1 } else { 4 }),
        }
    }

    fn common_dominator(&self, mut a: NodeId, mut b: NodeId) -> NodeId {
        while a != b {
            let later = if a > b { &mut a } else { &mut b };
            *later = self.routes[*later].map_or(0, |route| route.dominator);
        }
        a
    }

    /// Marks the nodes that `back` leads through, from that of `step` to the entry.
    fn trace(&self, step: StepId, back: fn(Route) -> NodeId) -> Option<Vec<bool>> {
        let mut is_marked = vec![false; self.routes.len()];
        let mut node = self.layout.node_of_step[step];
        while !is_marked[node] {
            is_marked[node] = true;
            node = back(self.routes[node]?);
        }
        Some(is_marked)
    }

    fn dominating_regions(&self, step: StepId) -> Vec<usize> {
        let Some(dominates) = self.trace(step, |route| route.dominator) else {
            return Vec::new();
        };
        (self.layout.placed.iter())
            .filter(|placed| placed.step <= step && dominates[placed.node])
            .map(|placed| placed.region)
            .collect()
    }

    /// Marks the nodes that a frame could have gone on to, had it not been cut.
    fn ahead_of(&self, path: &Path) -> Vec<bool> {
        let PlacedRegions {
            nodes,
            node_of_step,
            ..
        } = self.layout;
        let mut first = node_of_step[path.cut];
        while let Some(fork) = nodes[first].side_branch_of {
            first = fork;
        }
        let loop_start = nodes[first].loop_start;
        let mut is_ahead = vec![false; nodes.len()];
        for (id, node) in nodes.iter().enumerate() {
            // Jumps to the function's end have no edges, so that it has no predecessors.
            is_ahead[id] = id == first
                || id == nodes.len() - 1
                || loop_start.is_some() && node.loop_start == loop_start
                || node.predecessors.iter().any(|&from| is_ahead[from]);
        }
        is_ahead
    }

    /// None if a count would change that the cut can have no bearing on.
    fn changes(&self, path: &Path) -> Option<Vec<i64>> {
        let is_ahead = self.ahead_of(path);
        let layout = self.layout;
        let increments = self.increments(path);
        let mut changes = vec![0; self.stock.len()];
        let mut along_path: Vec<(NodeId, i64)> = Vec::new();
        let mut counters_seen = FxHashSet::default();
        let mut upcoming = layout
            .placed
            .iter()
            .filter(|placed| path.enters(placed))
            .peekable();
        for placed in &layout.placed {
            upcoming.next_if(|next| next.region == placed.region);
            let sum = layout.sum(placed.region);
            // The first region to show a counter may hold it, whatever unseen code comes before.
            let may_hold_counter = sole(sum).is_some_and(|counter| counters_seen.insert(counter));
            changes[placed.region] = match self.passed_at(placed, path) {
                None if may_hold_counter && !path.enters(placed) => 0,
                None => i64::from(path.enters(placed)) - sum.evaluate(&increments),
                Some(_) if sole(sum).is_some() => 0,
                // If the code before or after this side branch was undercounted, it may have been too.
                Some(fork) => {
                    let before = along_path.partition_point(|&(node, _)| node <= fork);
                    along_path[..before]
                        .iter()
                        .map(|&(_, change)| change)
                        .chain(
                            upcoming
                                .peek()
                                .map(|next| 1 - layout.sum(next.region).evaluate(&increments)),
                        )
                        .fold(0, i64::max)
                }
            };
            if placed.step < path.settled || !is_ahead[placed.node] {
                let is_overcounted =
                    path.lacks_counter && placed.step > path.cut && changes[placed.region] == -1;
                if !is_overcounted
                    && std::mem::take(&mut changes[placed.region]) != 0
                    && !layout.is_unsure[placed.node]
                {
                    return None;
                }
            } else if path.enters(placed) {
                along_path.push((placed.node, changes[placed.region]));
            }
        }
        Some(changes)
    }

    /// For a region on a side branch that `path` went past, and so may have taken: where it did.
    fn passed_at(&self, placed: &Placed, path: &Path) -> Option<NodeId> {
        if path.enters(placed) || placed.step > path.cut {
            return None;
        }
        self.fork_on_path(placed.node, path)
    }

    /// Whether `path` is on the side branch `side_branch`, or goes on to a later arm or statement past it.
    fn may_take(&self, side_branch: NodeId, path: &Path) -> bool {
        let next = (side_branch..path.has_node.len()).find(|&node| path.has_node[node]);
        let (Some(next), Some(fork)) = (next, self.fork_on_path(side_branch, path)) else {
            return false;
        };
        next == side_branch || self.layout.nodes[next].predecessors.contains(&fork)
    }

    fn fork_on_path(&self, side_branch: NodeId, path: &Path) -> Option<NodeId> {
        let fork = |&node: &NodeId| self.layout.nodes[node].side_branch_of;
        std::iter::successors(fork(&side_branch), fork).find(|&node| path.has_node[node])
    }

    /// One for each counter that a frame on `path` increments.
    fn increments(&self, path: &Path) -> Vec<u64> {
        let layout = self.layout;
        let mut increments = vec![0; self.counters.len()];
        let nodes = layout.counter_of_node.iter().zip(&path.has_node);
        let of_nodes = nodes.filter_map(|(counter, &is_on_path)| counter.filter(|_| is_on_path));
        let entered = layout.placed.iter().filter(|placed| path.enters(placed));
        let of_regions = entered.filter_map(|placed| sole(layout.sum(placed.region)));
        for counter in of_nodes.chain(of_regions).filter(|&it| self.is_counted(it)) {
            increments[counter as usize] = 1;
        }
        // The path enters each of its loops once. So a hidden counter that makes up the sum of such
        // an entry is on the path, and one that would take from it is not.
        let mut off_path = FxHashSet::default();
        for (_, sum) in (layout.loop_entries.iter()).filter(|(node, _)| path.has_node[*node]) {
            for &(counter, weight) in sum.terms().iter().filter(|term| self.is_counted(term.0)) {
                if weight < 0 {
                    off_path.insert(counter);
                } else if sum.evaluate(&increments) < 1 && !layout.owners.contains_key(&counter) {
                    increments[counter as usize] = 1;
                }
            }
        }
        // One hidden counter can show up the next.
        while self.add_hidden(path, &off_path, &mut increments) {}
        increments
    }

    /// Some counters sit in code that has no region, such as a match's inner tests. One of them is
    /// on the path if a region's sum would otherwise be wrong where it can't be. Returns whether
    /// any was found.
    fn add_hidden(&self, path: &Path, off_path: &FxHashSet<u32>, increments: &mut [u64]) -> bool {
        let nodes = &self.layout.nodes;
        let cut_node = self.layout.node_of_step[path.cut];
        let is_straight =
            nodes[cut_node].loop_start.is_none() && nodes[cut_node].side_branch_of.is_none();
        // Only the first region that a hidden counter flows into says anything about it.
        let mut has_flowed = FxHashSet::default();
        let mut is_any_found = false;
        for placed in &self.layout.placed {
            // Code further on may depend on hidden counters that the path stopped short of.
            let is_fork = |&node: &NodeId| node != cut_node && path.has_node[node];
            let is_near =
                placed.step <= path.cut || nodes[placed.node].predecessors.iter().any(is_fork);
            if !is_near || self.passed_at(placed, path).is_some() {
                continue;
            }
            let sum = self.layout.sum(placed.region);
            let shortfall = i64::from(path.enters(placed)) - sum.evaluate(increments);
            let is_exact = is_straight || placed.step < path.settled;
            let is_hidden = |counter| match self.layout.owners.get(&counter) {
                Some(&node) if nodes[node].side_branch_of.is_some() => self.may_take(node, path),
                Some(&node) => is_exact && node > cut_node && placed.step <= path.cut,
                None => true,
            };
            let helps = |&&(counter, weight): &&(u32, i32)| {
                shortfall.signum() == i64::from(weight.signum())
                    && (weight > 0 || is_exact)
                    && !has_flowed.contains(&counter)
                    && !off_path.contains(&counter)
                    && is_hidden(counter)
                    && self.is_counted(counter)
                    && increments[counter as usize] == 0
            };
            if let Some(&(counter, _)) = sum.terms().iter().find(helps) {
                increments[counter as usize] = 1;
                is_any_found = true;
            }
            let inflows = sum.terms().iter().filter(|&&(_, weight)| weight > 0);
            has_flowed.extend(inflows.map(|&(counter, _)| counter));
        }
        is_any_found
    }

    /// Whether anything adds to `sum`. Code whose sum has nothing added can't have run.
    fn is_fed(&self, sum: &CounterSum) -> bool {
        (sum.terms().iter()).any(|&(counter, weight)| weight > 0 && self.is_counted(counter))
    }

    fn is_counted(&self, counter: u32) -> bool {
        (self.counters.get(counter as usize)).is_some_and(|&count| count > 0)
    }
}

struct Path {
    has_node: Vec<bool>,
    cut: StepId,
    /// Steps before this one can't be reached from the cut, and their counts are right as they are.
    settled: StepId,
    /// Whether a counter that could be before a loop is taken to be after it. The frame is then
    /// missing from its branch, and so is counted in the one beside it.
    lacks_counter: bool,
}

impl Path {
    fn enters(&self, placed: &Placed) -> bool {
        placed.step <= self.cut && self.has_node[placed.node]
    }
}
