//! A function's control flow, as far as its syntax shows it.
//!
//! Nodes and steps are both numbered in the order of evaluation, so a node's predecessors have lower
//! numbers. Jumps back to a loop's start are kept apart, and those to the function's end left out.

use std::ops::Range;

use super::Callee;

pub type NodeId = usize;
/// A moment in the evaluation, and an index into [`FlowGraph::steps`].
pub type StepId = usize;

/// Offsets are in bytes, from the start of the file.
#[derive(Debug, Default)]
pub struct FlowGraph {
    /// The first is the entry.
    pub nodes: Vec<FlowNode>,
    /// The node that each step is in.
    pub steps: Vec<NodeId>,
    /// When the token at each offset is evaluated.
    pub tokens: Vec<(usize, StepId)>,
    /// When an expression begins to be evaluated, for those whose first token comes later: `f(g()?)`.
    pub beginnings: Vec<(usize, StepId)>,
    pub sites: Vec<PanicSite<usize>>,
    /// The function's code.
    pub extent: Range<usize>,
    /// Closures, async blocks and items within it, which are functions of their own.
    pub holes: Vec<Range<usize>>,
}

/// Straight-line code.
#[derive(Clone, Debug, Default)]
pub struct FlowNode {
    pub predecessors: Vec<NodeId>,
    /// Set on a side branch: a match guard or a macro's argument, of which the syntax doesn't show
    /// whether it runs. Later nodes bypass it in the graph. This is the node that it branches from.
    pub side_branch_of: Option<NodeId>,
    /// The first step of the outermost loop around this node.
    pub loop_start: Option<StepId>,
    /// The nodes that jump back to this one, if it starts a loop.
    pub repeated_from: Vec<NodeId>,
    /// Follows a macro or an `await`, which for all we know never gets here.
    pub is_doubtful: bool,
    pub role: NodeRole,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NodeRole {
    #[default]
    Plain,
    /// Ends in a call, which may be one that never returns.
    EndsInCall,
    /// Goes on from a `?`, so it has code even where it has no region.
    AfterTry,
    /// Leads into a loop. If it has no region it may have no code, and rustc then drops it.
    BeforeLoop,
    /// Ends in a `match` that has guards.
    BeforeGuards,
    /// The hidden loop of an `await`.
    Polls,
}

/// An operation that can panic, and the place that a backtrace gives for it.
#[derive(Debug)]
pub struct PanicSite<Place> {
    pub place: Place,
    pub step: StepId,
    pub callee: Callee,
}

impl FlowGraph {
    /// For code that can't be parsed: any region may run at any time after the first.
    pub fn without_structure(regions: &[Range<usize>]) -> Self {
        let start = regions.iter().map(|region| region.start).min();
        let end = regions.iter().map(|region| region.end).max();
        let mut graph = Self {
            extent: start.unwrap_or(0)..end.unwrap_or(0),
            ..Self::default()
        };
        for (index, region) in regions.iter().enumerate() {
            let entry = (index > 0).then_some(0);
            graph.nodes.push(FlowNode {
                predecessors: entry.into_iter().collect(),
                side_branch_of: entry,
                loop_start: Some(0),
                ..FlowNode::default()
            });
            graph.steps.push(index);
            graph.tokens.push((region.start, index));
        }
        graph
    }
}
