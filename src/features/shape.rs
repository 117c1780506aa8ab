//! What kind of code a block and its function are.

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::context::{BlockFacts, BodyFacts, FeatureContext};
use super::{ColumnSet, Subject, log};
use crate::source::syntax::{Construct, Lexeme, TokenKind};
use crate::spectrum::DeclarationKind;

/// The column of each [`Construct`], in their order.
#[rustfmt::skip]
const NAMES: [&str; 29] = [
    "ordering:up", "equality:up", "logic:up", "sum:up", "product:up", "bits:up",
    "cast:up", "range:up", "index:up", "number:up", "text", "truth",
    "call:up", "macro", "binding", "assignment:up", "condition:up", "match",
    "arm", "loop:up", "jump:up", "try:down", "absence", "unwrap",
    "bound:up", "variant", "field:up", "assertion:down", "signature",
];

type ConstructCounts = [u16; NAMES.len()];

pub(super) struct Shapes {
    by_block: Vec<ConstructCounts>,
    by_body: Vec<FunctionShape>,
}

impl Shapes {
    pub fn of(context: &FeatureContext<'_>) -> Self {
        Self {
            by_block: (context.blocks.par_iter())
                .map(|block| count(context.code(block)))
                .collect(),
            by_body: context.bodies.par_iter().map(FunctionShape::of).collect(),
        }
    }

    pub fn count(&self, block: &BlockFacts, construct: Construct) -> u16 {
        self.by_block[block.index][construct as usize]
    }

    pub fn function_shape(&self, block: &BlockFacts) -> &FunctionShape {
        &self.by_body[block.body]
    }
}

pub(super) fn add(columns: &mut ColumnSet<'_>, context: &FeatureContext<'_>, shapes: &Shapes) {
    columns.subject = Subject::Itself;
    for (kind, name) in [
        (DeclarationKind::Constant, "constant"),
        (DeclarationKind::Macro, "macro"),
        (DeclarationKind::Attribute, "attribute"),
        (DeclarationKind::Pattern, "pattern"),
    ] {
        columns.flag(&format!("declared.{name}:down"), |block| {
            block.declared == Some(kind)
        });
    }
    columns.flag("declared.any:down", |block| block.declared.is_some());
    let counts = &shapes.by_block;
    for (construct, name) in NAMES.iter().enumerate() {
        columns.count(&format!("code.{name}"), |block| {
            counts[block.index][construct].min(3).into()
        });
    }
    let operators = |block: &BlockFacts| {
        let counts = &counts[block.index][..=Construct::Index as usize];
        counts.iter().map(|&count| f32::from(count)).sum::<f32>()
    };
    let own_words = |block: &BlockFacts| {
        let own = context.own_code(block);
        own.filter(|at| at.kind != TokenKind::Punctuation).count()
    };
    columns.add("code.operators:up", |block| log(operators(block).min(8.0)));
    columns.count("code.variety:up", |block| {
        counts[block.index]
            .iter()
            .filter(|&&count| count > 0)
            .count()
    });
    columns.count("code.lines-beyond-five:down", |block| {
        block.lines.len().saturating_sub(5)
    });
    columns.flag("code.is-pattern:down", |block| {
        let arrow = context
            .code(block)
            .find(|at| at.construct == Some(Construct::Arm));
        arrow.is_some_and(|arrow| arrow.index >= block.extent.end)
            && shapes.count(block, Construct::Condition) == 0
    });
    let mass = context
        .sum_by_body(|block| context.suspicion(block).powi(2) * log(own_words(block) as f32));
    columns.count("size.lines:down", |block| block.lines.len());
    columns.count("code.first-lines:up", |block| block.lines.len().min(5));
    columns.count("code.lexemes:up", |block| context.code(block).count());
    columns.count("code.own-words:up", own_words);
    columns.flag("code.only-punctuation:down", |block| own_words(block) == 0);
    columns.flag("code.bare-line:down", |block| {
        context
            .code(block)
            .all(|at| at.kind == TokenKind::Punctuation)
    });

    columns.subject = Subject::User;
    columns.add("function.mass:up", |block| log(mass[block.body]));
    let function_shape = |block: &BlockFacts| shapes.function_shape(block);
    let block_count = |block: &BlockFacts| context.bodies[block.body].blocks.len();
    let run_operators = context.sum_by_body(operators);

    columns.count("size.function-lines:up", |block| {
        function_shape(block).lines
    });
    columns.count("size.arguments:up", |block| function_shape(block).arguments);
    columns.count("size.variables:up", |block| function_shape(block).variables);
    columns.count("function.blocks:up", block_count);
    columns.flag("function.is-one-block:down", |block| {
        block_count(block) == 1
    });
    columns.add("function.operators:up", |block| {
        log(run_operators[block.body])
    });
    columns.flag("function.is-trivial:down", |block| {
        function_shape(block).is_trivial
    });
    columns.flag("function.is-setter:down", |block| {
        function_shape(block).is_setter
    });
}

fn count<'a, 'run: 'a>(code: impl Iterator<Item = &'a Lexeme<'run>>) -> ConstructCounts {
    let mut counts = ConstructCounts::default();
    for construct in code.filter_map(|lexeme| lexeme.construct) {
        counts[construct as usize] = counts[construct as usize].saturating_add(1);
    }
    counts
}

pub(super) struct FunctionShape {
    lines: usize,
    arguments: usize,
    variables: usize,
    /// It only reads a field, fills one in or passes a call on.
    pub is_trivial: bool,
    pub can_fail: bool,
    is_setter: bool,
}

impl FunctionShape {
    fn of(body: &BodyFacts<'_>) -> Self {
        let code = &body.code.lexemes[body.code.signature_length..];
        let counts = count(code.iter());
        let any = |constructs: &[Construct]| {
            constructs
                .iter()
                .any(|&construct| counts[construct as usize] > 0)
        };

        let variables: FxHashSet<_> = code
            .iter()
            .filter(|at| at.is_written() && !at.is_field())
            .map(|at| at.text)
            .collect();
        Self {
            lines: body.code.lexemes.chunk_by(|a, b| a.line == b.line).count(),
            arguments: body.code.parameters,
            variables: variables.len(),
            is_trivial: counts[..=Construct::Range as usize]
                .iter()
                .all(|&count| count == 0)
                && counts[Construct::Call as usize] <= 1
                && !any(&[
                    Construct::Condition,
                    Construct::Match,
                    Construct::Loop,
                    Construct::Binding,
                ]),

            can_fail: body.code.returns_result,
            is_setter: any(&[Construct::Assignment])
                && !any(&[
                    Construct::Condition,
                    Construct::Match,
                    Construct::Loop,
                    Construct::Binding,
                    Construct::Sum,
                ]),
        }
    }
}
