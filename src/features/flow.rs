//! A block's place in its function's control flow, as nesting shows it.
//!
//! A wrong condition is run by passing tests too. What gives it away is the branch under it that
//! only failing tests took, or that they alone did not.

use rustc_hash::FxHashMap;

use super::context::{BlockFacts, FeatureContext};
use super::{ColumnSet, greatest, log, share};

/// Past this, a count says more about a long `match` than about a block.
const MANY: usize = 4;

pub(super) fn add(columns: &mut ColumnSet<'_>, context: &FeatureContext<'_>) {
    let guard = |block: &BlockFacts| block.guard.map(|guard| &context.blocks[guard]);
    let passing = |block: &BlockFacts| block.tally.passing_ran as f32;
    // How much rarer the block is, among passing tests, than the condition that led to it.
    let surprise = |block: &BlockFacts| {
        guard(block).map_or(0.0, |guard| {
            (log(passing(guard)) - log(passing(block))).clamp(0.0, 3.0)
        })
    };

    let mut branches = vec![Branches::default(); context.blocks.len()];

    for block in &context.blocks {
        let Some(guard) = guard(block) else { continue };

        let under = &mut branches[guard.index];
        under.count += 1;
        if block.is_suspect {
            under.suspicion = under.suspicion.max(context.suspicion(block));
            under.surprise = under.surprise.max(surprise(block));
        } else {
            under.avoided = under
                .avoided
                .max(share(passing(block), passing(guard)).min(1.0));
            under.has_untested |= block.tally.passing_ran == 0;
        }
    }
    let under = |block: &BlockFacts| &branches[block.index];
    columns.add("flow.surprise:up", surprise);
    columns.count("flow.branches:up", |block| MANY.min(under(block).count));
    columns.add("flow.branch-suspicion:up", |block| under(block).suspicion);
    columns.add("flow.branch-surprise:up", |block| under(block).surprise);
    columns.add("flow.branch-avoided:up", |block| under(block).avoided);
    columns.flag("flow.branch-untested:up", |block| under(block).has_untested);
    columns.add("flow.sibling-avoided:up", |block| {
        guard(block).map_or(0.0, |guard| under(guard).avoided)
    });
    columns.add("flow.guard-suspicion:up", |block| {
        guard(block).map_or(0.0, |guard| context.suspicion(guard))
    });

    let mut before = vec![None; context.blocks.len()];
    let mut after = before.clone();
    let mut equals_before = vec![0; context.blocks.len()];
    let suspects: Vec<_> = context.suspects().collect();
    for pair in suspects
        .windows(2)
        .filter(|pair| pair[0].body == pair[1].body)
    {
        before[pair[1].index] = Some(pair[0]);
        after[pair[0].index] = Some(pair[1]);
        if pair[0].tally == pair[1].tally {
            equals_before[pair[1].index] = equals_before[pair[0].index] + 1;
        }
    }
    let suspicion =
        |block: Option<&BlockFacts>| block.map_or(0.0, |block| context.suspicion(block));
    columns.add("flow.previous-suspicion:up", |block| {
        suspicion(before[block.index])
    });
    columns.add("flow.next-suspicion:up", |block| {
        suspicion(after[block.index])
    });
    columns.count("flow.equals-before:down", |block| {
        MANY.min(equals_before[block.index])
    });
    add_shared_lines(columns, context);
    add_data_flow(columns, context);
}

/// Several blocks can lie on one line, and a reader who has seen one of them has seen the others.
fn add_shared_lines(columns: &mut ColumnSet<'_>, context: &FeatureContext<'_>) {
    let mut leaders = FxHashMap::<(usize, u32), (&BlockFacts, f32)>::default();
    let claim = |block: &BlockFacts| (block.lines.len().min(5), block.ochiai, block.extent.len());
    for block in context.suspects() {
        for &line in &block.lines {
            let (leader, best) = leaders.entry((block.body, line)).or_insert((block, 0.0));
            *best = best.max(context.suspicion(block));
            if claim(block) > claim(leader) {
                *leader = block;
            }
        }
    }
    let on_lines = |block: &BlockFacts| -> Vec<(&BlockFacts, f32)> {
        let lines = block.lines.iter().take(5);
        lines
            .filter_map(|&line| leaders.get(&(block.body, line)).copied())
            .collect()
    };
    columns.flag("flow.leads-no-line:down", |block| {
        on_lines(block)
            .iter()
            .all(|line| line.0.index != block.index)
    });
    columns.add("flow.line-suspicion:up", |block| {
        greatest(on_lines(block).iter().map(|line| line.1))
    });
}

/// A wrong value shows where it is used. Variables are matched within a function, fields anywhere.
fn add_data_flow(columns: &mut ColumnSet<'_>, context: &FeatureContext<'_>) {
    let mut readers = FxHashMap::<(Option<usize>, &str), f32>::default();
    for block in context.suspects() {
        for reader in [Some(block.index), block.guard].into_iter().flatten() {
            let code = context.code(&context.blocks[reader]).take(60);
            for at in code.filter(|at| at.is_variable() && !at.is_written()) {
                let best = readers
                    .entry(((!at.is_field()).then_some(block.body), at.text))
                    .or_default();
                *best = best.max(context.suspicion(block));
            }
        }
    }
    for (name, is_field) in [
        ("flow.feeds-variable:up", false),
        ("flow.feeds-field:up", true),
    ] {
        columns.add(name, |block| {
            let written = context
                .code(block)
                .filter(|at| at.is_written() && at.is_field() == is_field);
            greatest(written.filter_map(|at| {
                readers
                    .get(&((!is_field).then_some(block.body), at.text))
                    .copied()
            }))
        });
    }
}

#[derive(Clone, Default)]
struct Branches {
    count: usize,
    suspicion: f32,
    surprise: f32,
    /// The largest share of the passing tests that took a branch which the failing ones did not.
    avoided: f32,
    has_untested: bool,
}
