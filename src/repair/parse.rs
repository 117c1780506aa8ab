//! Finds and parses the code that one mapped function was compiled from.

use std::ops::Range;
use std::thread;

use super::graph::FlowGraph;
use super::walk::walk;
use crate::source::syntax::{Outline, without_macro_syntax};

/// Parsing recurses once for each bracket, and walking once for each link of a chain.
const STACK_BYTES: usize = 256 << 20;

/// The graph of the function, closure or async block that has these regions.
pub fn graph_of(text: &str, outline: &Outline, regions: &[Range<usize>]) -> FlowGraph {
    // Besides its stack, a thread of its own frees the text that proc-macro2 keeps for each thread.
    let parsed = thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(STACK_BYTES);
        let parser = builder.spawn_scoped(scope, || parse(text, outline, regions));
        parser.ok()?.join().ok()?
    });
    parsed.unwrap_or_else(|| FlowGraph::without_structure(regions))
}

fn parse(text: &str, outline: &Outline, regions: &[Range<usize>]) -> Option<FlowGraph> {
    let item = outline.item_at(regions.iter().map(|region| region.start).max()?)?;
    let offset = item.body_start?;
    let code = without_macro_syntax(text.get(offset..item.range.end)?)?;
    let mut body = syn::parse_str(&code).ok()?;
    loop {
        match walk(&body, offset, regions) {
            (_, Some(inner)) => body = inner,
            (graph, None) => return Some(graph),
        }
    }
}
