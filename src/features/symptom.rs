//! Telling a fault from its symptoms, and matching the kind of failure to the kind of code.
//!
//! Once something has gone wrong, a failing test runs code that no passing test does: it builds an
//! error, hands it up, and formats the values that differed. Formulas put all of that first.

use super::context::{BlockFacts, FeatureContext};
use super::failure_facts::{Bearing, FailureFacts};
use super::shape::Shapes;
use super::{ColumnSet, names, share};
use crate::failure::Comparison;
use crate::source::syntax::Construct;

pub(super) fn add(
    columns: &mut ColumnSet<'_>,
    context: &FeatureContext<'_>,
    failures: &[FailureFacts<'_>],
    shapes: &Shapes,
) {
    let reports: Vec<_> = (context.blocks.iter())
        .map(|block| block.is_suspect && reports_error(context, block))
        .collect();
    let reported = |block: &BlockFacts| f32::from(reports[block.index]) * context.suspicion(block);
    let mut guarded = vec![0.0f32; context.blocks.len()];
    for block in context.suspects() {
        if let Some(guard) = block.guard {
            guarded[guard] = guarded[guard].max(reported(block));
        }
    }
    let in_function = context.greatest_by_body(reported);
    columns.add("symptom.reports-error:down", reported);
    columns.add("symptom.guards-error:up", |block| guarded[block.index]);
    columns.add("symptom.on-error-path:up", |block| {
        in_function[block.body] - reported(block)
    });

    let formats = |failure: &FailureFacts<'_>| {
        let mut code = failure.code(Bearing::Feeds).flatten();
        code.any(|lexeme| matches!(lexeme.text, "format" | "to_string" | "write"))
    };
    let test_formats = failures.iter().any(formats);
    let by_body = |holds: &dyn Fn(&str, &str, &str) -> bool| -> Vec<bool> {
        let names = context
            .bodies
            .iter()
            .map(|body| (body.name_and_holder(), body.path));
        names
            .map(|((name, holder), path)| holds(name, holder, path))
            .collect()
    };
    let prints = by_body(&|name, _, _| name == "fmt" && !test_formats);
    let builds_error = by_body(&|name, holder, _| names::builds_error(name, holder));
    let supports_tests = by_body(&|name, _, path| names::supports_tests(name, path));
    columns.flag("symptom.prints-values:down", |block| prints[block.body]);
    columns.flag("symptom.builds-error:down", |block| {
        builds_error[block.body]
    });
    columns.flag("symptom.checks:down", |block| supports_tests[block.body]);

    let likely: Vec<_> = failures.iter().map(likely_constructs).collect();
    columns.add("symptom.fits-code:up", |block| {
        let fits = |constructs: &&&[Construct]| {
            constructs
                .iter()
                .any(|&construct| shapes.count(block, construct) > 0)
        };
        share(
            likely.iter().filter(fits).count() as f32,
            likely.len() as f32,
        )
    });
    let accepted = failures.iter().any(|failure| {
        ["is_err()", "unwrap_err()", "did not panic"]
            .iter()
            .any(|sign| names::says(failure.message, sign))
    });
    columns.flag("symptom.should-have-refused:up", |block| {
        accepted && shapes.function_shape(block).can_fail
    });
}

/// Whether the block does little but make an error, or hand one up.
fn reports_error(context: &FeatureContext<'_>, block: &BlockFacts) -> bool {
    let own = &context.bodies[block.body].code.lexemes[block.extent.clone()];
    let opening = own
        .iter()
        .filter(|lexeme| !matches!(lexeme.text, "{" | "return" | "self" | "."));
    let is_error = |text: &str| {
        matches!(
            text,
            "Err" | "err" | "error" | "bail" | "panic" | "unreachable" | "unimplemented"
        )
    };
    own.first()
        .is_some_and(|first| first.text == "?" && own.len() == 1)
        || opening.take(5).any(|lexeme| is_error(lexeme.text))
}

/// The kinds of code that most often cause this kind of failure.
fn likely_constructs(failure: &FailureFacts<'_>) -> &'static [Construct] {
    let says = |signs: &[&str]| signs.iter().any(|sign| names::says(failure.message, sign));
    if let Some((left, right)) = failure
        .compared
        .as_ref()
        .and_then(Comparison::differing_numbers)
    {
        if (left - right).abs() == 1.0 {
            &[
                Construct::Sum,
                Construct::Range,
                Construct::Ordering,
                Construct::Cast,
            ]
        } else {
            &[
                Construct::Sum,
                Construct::Product,
                Construct::Bits,
                Construct::Cast,
            ]
        }
    } else if says(&[
        "out of bounds",
        "out of range for",
        "char boundary",
        "range start",
    ]) {
        &[Construct::Sum, Construct::Range, Construct::Index]
    } else if says(&["attempt to", "overflow", "overflows", "overflowed"]) {
        &[Construct::Sum, Construct::Product, Construct::Bits]
    } else if says(&["assertion failed: ", "left: true", "left: false"]) {
        &[Construct::Ordering, Construct::Equality, Construct::Logic]
    } else {
        &[]
    }
}
