//! Macro calls, whose control flow is known for a few standard ones and hidden for the rest.

use std::ops::Range;

use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::{Expr, Macro, Token};

use super::GraphBuilder;
use crate::repair::Callee;

/// Standard macros that evaluate each argument once, in order, and don't branch.
const PLAIN_MACROS: [&str; 10] = [
    "dbg",
    "eprint",
    "eprintln",
    "format",
    "format_args",
    "print",
    "println",
    "vec",
    "write",
    "writeln",
];
const PANIC_MACROS: [&str; 4] = ["panic", "todo", "unimplemented", "unreachable"];

impl GraphBuilder<'_> {
    pub(super) fn macro_call(&mut self, call: &Macro) {
        let name = call.path.segments.last().map(|last| last.ident.to_string());
        let name = name.as_deref().unwrap_or_default();
        let place = call.path.span();
        self.beginning(place);
        let arguments = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated);
        let Ok(arguments) = arguments else {
            return self.opaque_macro(call, |walk| walk.loose_regions(call));
        };
        let visit_arguments = |walk: &mut Self, range: Range<usize>| {
            let chosen = arguments.iter().take(range.end).skip(range.start);
            chosen.for_each(|argument| walk.visit_expr(argument));
        };
        if PLAIN_MACROS.contains(&name) || PANIC_MACROS.contains(&name) {
            // A format string is used only once the values that it formats are there.
            let (literals, values): (Vec<_>, Vec<_>) =
                arguments.iter().partition(|it| matches!(it, Expr::Lit(_)));
            values
                .into_iter()
                .chain(literals)
                .for_each(|argument| self.visit_expr(argument));
            self.token(place);
            self.site(place, Callee::Unknown);
            if PANIC_MACROS.contains(&name) {
                self.leave();
            }
        } else if let ("assert", 1..) | ("assert_eq" | "assert_ne", 2..) = (name, arguments.len()) {
            let operands = if name == "assert" { 1 } else { 2 };
            self.token(place);
            visit_arguments(self, 0..operands);
            self.site(place, Callee::Unknown);
            let fork = self.here();
            self.begin(&[fork]);
            visit_arguments(self, operands..arguments.len());
            self.begin(&[fork]);
        } else {
            self.opaque_macro(call, |walk| {
                walk.side_branch(|walk| visit_arguments(walk, 0..arguments.len()));
            });
        }
    }

    /// A macro that may skip or repeat its arguments, and may return or panic.
    fn opaque_macro(&mut self, call: &Macro, arguments: impl FnOnce(&mut Self)) {
        let (before, place) = (self.here(), call.path.span());
        self.side_branch(|walk| {
            walk.token(place);
            walk.site(place, Callee::Unknown);
        });
        self.begin(&[before]);
        let fork = self.here();
        arguments(self);
        self.doubtfully_after(fork);
        self.site(place, Callee::Unknown);
    }

    /// Gives each region among arguments that aren't Rust a side branch of its own.
    fn loose_regions(&mut self, call: &Macro) {
        let (fork, outer_start) = (self.here(), self.loop_start);
        self.loop_start.get_or_insert(self.graph.steps.len());
        for region in self.regions_from(self.range(call.delimiter.span().join())) {
            self.aside_of(fork, |walk| walk.token_at(region.start));
        }
        self.loop_start = outer_start;
    }
}
