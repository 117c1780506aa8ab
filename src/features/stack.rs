//! The panic's stack, and the code that fed the lines on it.

use rustc_hash::FxHashSet;

use super::context::{BlockFacts, FeatureContext};
use super::failure_facts::FailureFacts;
use super::names::is_assertion;
use super::shape::Shapes;
use super::{ColumnSet, greatest, log, share};
use crate::source::syntax::Lexeme;

pub(super) fn add(
    columns: &mut ColumnSet<'_>,
    context: &FeatureContext<'_>,
    failures: &[FailureFacts<'_>],
    shapes: &Shapes,
) {
    let stacks: Vec<_> = (failures.iter().map(|failure| frames(context, failure)))
        .filter(|frames| !frames.is_empty())
        .collect();
    let panics = share(stacks.len() as f32, failures.len() as f32);
    let mut is_on_a_stack = vec![false; context.bodies.len()];
    for frame in stacks.iter().flatten() {
        is_on_a_stack[frame.block.body] = true;
    }
    let mean = |value: &dyn Fn(&[StackEntry<'_>]) -> f32| {
        share(
            stacks.iter().map(|frames| value(frames)).sum(),
            failures.len() as f32,
        )
    };

    // For blocks that hold a frame, given the stack and the frame's depth.
    let mut of_frame = |name: &str, value: &dyn Fn(&[StackEntry<'_>], usize) -> f32| {
        columns.add(&format!("stack.{name}"), |block| {
            mean(&|frames| {
                let depth = frames
                    .iter()
                    .position(|frame| frame.block.index == block.index);
                depth.map_or(0.0, |depth| value(frames, depth))
            })
        });
    };
    // A frame that panics on purpose, or only passes the call on, was given bad input.
    let is_bystander = |frame: &StackEntry<'_>| {
        let function_shape = shapes.function_shape(frame.block);
        function_shape.is_trivial || (frame.is_deliberate && frame.block.tally.passing_ran > 0)
    };
    let passing = |frame: &StackEntry<'_>| log(frame.block.tally.passing_ran as f32);
    of_frame("on-stack:up", &|_, _| 1.0);
    of_frame("site:up", &|_, depth| (depth == 0).into());
    of_frame("accidental-site:up", &|frames, depth| {
        (depth == 0 && !frames[0].is_deliberate).into()
    });
    of_frame("nearness:up", &|_, depth| nearness(depth));
    of_frame("suspicion:up", &|frames, depth| {
        context.suspicion(frames[depth].block)
    });
    of_frame("first-to-blame:up", &|frames, depth| {
        (frames.iter().position(|frame| !is_bystander(frame)) == Some(depth)).into()
    });
    of_frame("bystander:down", &|frames, depth| {
        is_bystander(&frames[depth]).into()
    });
    of_frame("lead-over-inner:up", &|frames, depth| {
        let inner = frames[..depth].iter().map(passing).reduce(f32::min);
        inner.map_or(0.0, |inner| {
            (inner - passing(&frames[depth])).clamp(0.0, 2.0)
        })
    });
    of_frame("most-suspicious:up", &|frames, depth| {
        let best = greatest(frames.iter().map(|frame| frame.block.ochiai));
        (frames.iter().position(|frame| frame.block.ochiai == best) == Some(depth)).into()
    });

    // For every block of a function that holds a frame, given the innermost one and its depth.
    let mut of_function =
        |name: &str, value: &dyn Fn(&BlockFacts, &StackEntry<'_>, usize) -> f32| {
            columns.add(&format!("stack.{name}"), |block| {
                mean(&|frames| {
                    let depth = frames
                        .iter()
                        .position(|frame| frame.block.body == block.body);
                    depth.map_or(0.0, |depth| value(block, &frames[depth], depth))
                })
            });
        };
    let closeness = |lines: u32| 4.0 / (4.0 + lines as f32);
    let touches =
        |block: &BlockFacts, frame: &StackEntry<'_>, is_wanted: fn(&Lexeme<'_>) -> bool| {
            let mut code = context.code(block).filter(|at| at.line != frame.line);
            f32::from(code.any(|at| is_wanted(at) && frame.variables.contains(at.text)))
        };
    of_function("function:up", &|_, _, _| 1.0);
    of_function("top-function:up", &|_, _, depth| nearness(depth));
    of_function(
        "lines-before:up",
        &|block, frame, depth| match block.lines.last() {
            Some(&last) if block.index < frame.block.index => {
                nearness(depth) * closeness(frame.line.saturating_sub(last))
            }
            _ => 0.0,
        },
    );
    of_function("after:down", &|block, frame, _| {
        (block.index > frame.block.index).into()
    });
    of_function("shares-variables:up", &|block, frame, _| {
        touches(block, frame, |at| at.is_variable())
    });
    of_function("feeds:up", &|block, frame, depth| {
        nearness(depth) * touches(block, frame, |at| at.is_written())
    });

    columns.add("stack.writes-field:up", |block| {
        mean(&|frames| touches(block, &frames[0], |at| at.is_written() && at.is_field()))
    });
    columns.add("stack.elsewhere:down", |block| {
        f32::from(!is_on_a_stack[block.body]) * panics * context.suspicion(block)
    });
}

fn nearness(depth: usize) -> f32 {
    1.0 / (depth + 1) as f32
}

struct StackEntry<'a> {
    block: &'a BlockFacts,
    line: u32,
    /// The variables and fields on that line.
    variables: FxHashSet<&'a str>,
    is_deliberate: bool,
}

fn frames<'a>(context: &'a FeatureContext<'_>, failure: &FailureFacts<'_>) -> Vec<StackEntry<'a>> {
    const FRAMES_USED: usize = 16;
    let frames = failure.stack.iter().take(FRAMES_USED).filter_map(|site| {
        let body = &context.bodies[site.body];
        let lexeme = &body.code.lexemes[site.lexeme];
        let block = &context.blocks[body.nearest_owner(site.lexeme)?];
        let on_line = context.code(block).filter(|at| at.line == lexeme.line);
        Some(StackEntry {
            block,
            line: lexeme.line,
            variables: on_line
                .filter(|at| at.is_variable())
                .map(|at| at.text)
                .collect(),
            is_deliberate: matches!(lexeme.text, "panic" | "expect")
                || (lexeme.is_name() && is_assertion(lexeme.text)),
        })
    });
    frames.collect()
}
