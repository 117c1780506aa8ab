//! Builds a [`FlowGraph`] by walking a body's syntax in the order of evaluation.

mod macros;

use std::ops::Range;

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{BinOp, Block, Expr, Label, Lifetime, Macro, Pat, Stmt, UnOp};

use super::Callee;
use super::graph::{FlowGraph, FlowNode, NodeId, NodeRole, PanicSite, StepId};

/// The graph of `body`, whose spans count from `offset`. If all of `regions` lie in one closure or
/// async block within it, that one's body is returned too, to be walked instead.
pub fn walk(body: &Expr, offset: usize, regions: &[Range<usize>]) -> (FlowGraph, Option<Expr>) {
    let mut walk = GraphBuilder {
        graph: FlowGraph::default(),
        offset,
        regions,
        inner: None,
        scopes: Vec::new(),
        side_branch_of: None,
        loop_start: None,
    };
    let extent = walk.range(body.span());
    walk.begin(&[]);
    if let Some(signature) = regions.first().filter(|first| first.start < extent.start) {
        walk.token_at(signature.start);
    }
    walk.visit_expr(body);
    if let Expr::Block(_) = body {
        // The last brace stands for every way out, so it doesn't belong to the code before it.
        walk.graph.tokens.pop();
        walk.leave();
        walk.token_at(extent.end - 1);
    }
    walk.graph.extent = extent;
    (walk.graph, walk.inner)
}

struct GraphBuilder<'a> {
    graph: FlowGraph,
    offset: usize,
    /// Sorted by start.
    regions: &'a [Range<usize>],
    inner: Option<Expr>,
    scopes: Vec<BreakTarget>,
    side_branch_of: Option<NodeId>,
    loop_start: Option<StepId>,
}

/// A loop or a labelled block.
struct BreakTarget {
    label: Option<syn::Ident>,
    /// Absent for a block.
    header: Option<NodeId>,
    breaks: Vec<NodeId>,
}

/// The nodes from which a condition goes on if it holds, and if it doesn't.
struct Outcomes {
    holds: Vec<NodeId>,
    fails: Vec<NodeId>,
}

impl Visit<'_> for GraphBuilder<'_> {
    fn visit_expr(&mut self, expr: &Expr) {
        match expr {
            Expr::Assign(assign) => {
                self.visit_expr(&assign.right);
                self.visit_expr(&assign.left);
                self.site(start(expr), Callee::named("drop_in_place"));
            }
            Expr::Async(inner) => {
                self.token(inner.async_token.span);
                self.nested(&Expr::Block(syn::ExprBlock {
                    attrs: Vec::new(),
                    label: None,
                    block: inner.block.clone(),
                }));
            }
            Expr::Await(wait) => {
                self.visit_expr(&wait.base);
                self.begin(&[self.here()]);
                self.set_role(NodeRole::Polls);
                self.token(wait.await_token.span);
                self.site(wait.await_token.span, Callee::Unknown);
                self.doubtfully_after(self.here());
            }
            Expr::Binary(_) if is_compound(expr) => {
                let Outcomes { holds, fails } = self.condition(expr);
                self.begin(&[holds, fails].concat());
            }
            Expr::Binary(_) | Expr::Field(_) | Expr::Unary(_) => {
                visit::visit_expr(self, expr);
                self.site(start(expr), Callee::Check);
            }
            Expr::Block(block) => match &block.label {
                Some(_) => self.scope(&block.label, false, |walk| {
                    walk.visit_block(&block.block);
                    vec![walk.here()]
                }),
                None => self.visit_block(&block.block),
            },
            Expr::Break(jump) => {
                self.beginning(jump.break_token.span);
                jump.expr.iter().for_each(|value| self.visit_expr(value));
                self.token(jump.break_token.span);
                self.jump(&jump.label, true);
            }
            Expr::Call(call) => self.call(call),
            Expr::Closure(closure) => {
                self.token(closure.inputs_begin.span);
                self.nested(&closure.body);
            }
            Expr::Const(constant) => self.token(constant.const_token.span),
            Expr::Continue(jump) => {
                self.token(jump.continue_token.span);
                self.jump(&jump.label, false);
            }
            Expr::ForLoop(each) => self.for_loop(each),
            Expr::If(branch) => self.branch(branch),
            Expr::Index(index) => {
                visit::visit_expr(self, expr);
                self.site(start(expr), Callee::Check);
                self.site(index.bracket_token.span.open(), Callee::Check);
            }
            Expr::Loop(forever) => self.scope(&forever.label, true, |walk| {
                walk.visit_block(&forever.body);
                Vec::new()
            }),
            Expr::Match(choice) => self.choice(choice),
            Expr::MethodCall(call) => {
                self.visit_expr(&call.receiver);
                call.args.iter().for_each(|value| self.visit_expr(value));
                self.visit_ident(&call.method);
                let callee = Callee::named(&call.method.to_string());
                self.site(call.method.span(), callee);
                // Where older compilers put the call, and all put an implicit `deref`.
                self.site(start(expr), callee);
            }
            Expr::Paren(inner) => {
                self.visit_expr(&inner.expr);
                // An operation in parentheses is said to start at the opening one.
                let last = self
                    .graph
                    .sites
                    .last()
                    .filter(|site| site.step + 1 == self.graph.steps.len());
                if let Some(callee) = last.map(|site| site.callee) {
                    self.site(inner.paren_token.span.open(), callee);
                }
            }
            Expr::Return(jump) => {
                self.beginning(jump.return_token.span);
                jump.expr.iter().for_each(|value| self.visit_expr(value));
                self.token(jump.return_token.span);
                self.leave();
            }
            Expr::Try(attempt) => {
                self.visit_expr(&attempt.expr);
                let fork = self.here();
                self.begin(&[fork]);
                self.token(attempt.question_token.span);
                self.site(start(expr), Callee::named("from_residual"));
                self.begin(&[fork]);
                self.set_role(NodeRole::AfterTry);
            }
            Expr::Tuple(unit) if unit.elems.is_empty() => self.token(start(expr)),
            Expr::Array(empty) if empty.elems.is_empty() => self.token(start(expr)),
            Expr::While(repeat) => self.scope(&repeat.label, true, |walk| {
                let Outcomes { holds, fails } = walk.condition(&repeat.cond);
                walk.begin(&holds);
                walk.visit_block(&repeat.body);
                fails
            }),
            Expr::Struct(value) => {
                let fields = value.fields.iter();
                fields.for_each(|field| self.visit_field_value(field));
                value.rest.iter().for_each(|rest| self.visit_expr(rest));
                self.visit_path(&value.path);
            }
            _ => visit::visit_expr(self, expr),
        }
    }

    fn visit_block(&mut self, block: &Block) {
        self.token(block.brace_token.span.open());
        visit::visit_block(self, block);
        if let Some(Stmt::Expr(last, _)) = block.stmts.last() {
            self.note_last(last);
        }
        self.token(block.brace_token.span.close());
    }

    fn visit_local(&mut self, local: &syn::Local) {
        if let Some(init) = &local.init {
            self.visit_expr(&init.expr);
            if let Some((_, otherwise)) = &init.diverge {
                let fork = self.here();
                self.begin(&[fork]);
                self.visit_expr(otherwise);
                self.begin(&[fork]);
            }
        }
        self.visit_pat(&local.pat);
    }

    fn visit_macro(&mut self, call: &Macro) {
        self.macro_call(call);
    }

    fn visit_item(&mut self, item: &syn::Item) {
        self.graph.holes.push(self.range(item.span()));
    }

    fn visit_ident(&mut self, name: &syn::Ident) {
        self.token(name.span());
    }

    fn visit_lit(&mut self, literal: &syn::Lit) {
        self.token(literal.span());
    }

    fn visit_attribute(&mut self, _: &syn::Attribute) {}

    fn visit_type(&mut self, _: &syn::Type) {}
}

/// The constructs that take more than a few lines.
impl GraphBuilder<'_> {
    fn call(&mut self, call: &syn::ExprCall) {
        let Expr::Path(function) = &*call.func else {
            visit::visit_expr_call(self, call);
            return self.site(start(&call.func), Callee::Unknown);
        };
        self.beginning(start(&call.func));
        call.args.iter().for_each(|value| self.visit_expr(value));
        self.visit_expr(&call.func);
        let name = function.path.segments.last();
        let callee = name.map_or(Callee::Unknown, |name| {
            Callee::named(&name.ident.to_string())
        });
        self.site(start(&call.func), callee);
    }

    fn condition(&mut self, expr: &Expr) -> Outcomes {
        match expr {
            Expr::Paren(inner) if is_compound(&inner.expr) => self.condition(&inner.expr),
            Expr::Unary(not) if matches!(not.op, UnOp::Not(_)) => {
                let Outcomes { holds, fails } = self.condition(&not.expr);
                Outcomes {
                    holds: fails,
                    fails: holds,
                }
            }
            Expr::Binary(both) if matches!(both.op, BinOp::And(_)) => {
                let left = self.condition(&both.left);
                self.begin(&left.holds);
                let mut right = self.condition(&both.right);
                right.fails = self.short_cuts(&[left.fails, right.fails]);
                right
            }
            Expr::Binary(either) if matches!(either.op, BinOp::Or(_)) => {
                let left = self.condition(&either.left);
                self.begin(&left.fails);
                let mut right = self.condition(&either.right);
                right.holds = self.short_cuts(&[left.holds, right.holds]);
                right
            }
            Expr::Let(binding) => {
                self.visit_expr(&binding.expr);
                let fails = vec![self.here()];
                let holds = vec![self.begin(&fails)];
                self.visit_pat(&binding.pat);
                Outcomes { holds, fails }
            }
            _ => {
                self.visit_expr(expr);
                Outcomes {
                    holds: vec![self.here()],
                    fails: vec![self.here()],
                }
            }
        }
    }

    /// Each way from `&&` or `||` to a branch that they share can have a counter of its own.
    fn short_cuts(&mut self, ways: &[Vec<NodeId>]) -> Vec<NodeId> {
        ways.iter().map(|from| self.begin(from)).collect()
    }

    fn branch(&mut self, branch: &syn::ExprIf) {
        let Outcomes { holds, fails } = self.condition(&branch.cond);
        self.begin(&holds);
        self.visit_block(&branch.then_branch);
        let then_end = self.here();
        self.begin(&fails);
        if let Some((_, otherwise)) = &branch.else_branch {
            self.visit_expr(otherwise);
        } else {
            // A missing `else` is mapped to the closing brace, or by older compilers just past it.
            let brace = self.range(branch.then_branch.brace_token.span.close());
            if self.regions_from(brace.end..brace.end + 1).is_empty() {
                self.graph.tokens.pop();
                self.token_at(brace.start);
            } else {
                self.token_at(brace.end);
            }
        }
        self.begin(&[then_end, self.here()]);
    }

    fn choice(&mut self, choice: &syn::ExprMatch) {
        let has_guards = choice
            .arms
            .iter()
            .any(|arm| matches!(arm.pat, Pat::Guard(_)));
        if has_guards {
            // Apart from the code before it, since its region may be mislabelled.
            self.begin(&[self.here()]);
        }
        self.visit_expr(&choice.expr);
        if has_guards {
            self.set_role(NodeRole::BeforeGuards);
        }
        let fork = self.here();
        let mut ends = Vec::new();
        for arm in &choice.arms {
            let (pattern, guard) = match &arm.pat {
                Pat::Guard(guarded) => (&*guarded.pat, Some(&guarded.guard)),
                pattern => (pattern, None),
            };
            let guard_end = guard.and_then(|guard| self.guard(fork, guard));
            if matches!(pattern, Pat::Or(_)) || self.compares(pattern) {
                self.aside_of(fork, |walk| walk.visit_pat(pattern));
                self.begin(&[fork]);
            } else {
                self.begin(&[fork]);
                self.visit_pat(pattern);
            }
            guard_end.into_iter().for_each(|end| self.token_at(end));
            self.visit_expr(&arm.body);
            self.note_last(&arm.body);
            ends.push(self.here());
        }
        self.begin(&ends);
    }

    /// Whether rustc has mapped code that compares with a string or a range. That code also runs on
    /// the way to later arms.
    fn compares(&self, pattern: &Pat) -> bool {
        struct PatternTests(Vec<Span>);
        impl Visit<'_> for PatternTests {
            fn visit_pat(&mut self, pattern: &Pat) {
                let is_constant =
                    |name: &syn::Ident| name.to_string().starts_with(char::is_uppercase);
                match pattern {
                    Pat::Lit(_) | Pat::Range(_) | Pat::Path(_) | Pat::Slice(_) => {
                        self.0.push(pattern.span())
                    }
                    Pat::Ident(named) if is_constant(&named.ident) => self.0.push(pattern.span()),
                    _ => visit::visit_pat(self, pattern),
                }
            }
        }
        let mut found = PatternTests(Vec::new());
        found.visit_pat(pattern);
        let mut starts = found.0.into_iter().map(|span| self.range(span).start);
        starts.any(|start| !self.regions_from(start..start + 1).is_empty())
    }

    /// rustc maps the way into the arm to the guard's last character. Returns its offset, if so.
    fn guard(&mut self, fork: NodeId, guard: &Expr) -> Option<usize> {
        self.aside_of(fork, |walk| walk.visit_expr(guard));
        let range = self.range(guard.span());
        let last = range.end - 1;
        if last == range.start || self.regions_from(last..range.end).is_empty() {
            return None;
        }
        self.graph.tokens.pop_if(|(offset, _)| *offset == last);
        Some(last)
    }

    fn for_loop(&mut self, each: &syn::ExprForLoop) {
        self.visit_expr(&each.expr);
        self.site(start(&each.expr), Callee::named("into_iter"));
        self.scope(&each.label, true, |walk| {
            walk.site(start(&each.expr), Callee::named("next"));
            let header = walk.here();
            walk.begin(&[header]);
            walk.visit_pat(&each.pat);
            walk.visit_block(&each.body);
            vec![header]
        });
    }

    /// `inside` returns the ways out other than `break`.
    fn scope(
        &mut self,
        label: &Option<Label>,
        is_loop: bool,
        inside: impl FnOnce(&mut Self) -> Vec<NodeId>,
    ) {
        let before = self.here();
        let outer_start = self.loop_start;
        if is_loop {
            if self.graph.nodes[before].role != NodeRole::AfterTry {
                self.set_role(NodeRole::BeforeLoop);
            }
            self.loop_start.get_or_insert(self.graph.steps.len());
        }
        let first = self.begin(&[before]);
        self.scopes.push(BreakTarget {
            label: label.as_ref().map(|label| label.name.ident.clone()),
            header: is_loop.then_some(first),
            breaks: Vec::new(),
        });
        let mut ends = inside(self);
        if is_loop {
            self.jump(&None, false);
        }
        ends.extend(self.scopes.pop().into_iter().flat_map(|scope| scope.breaks));
        self.loop_start = outer_start;
        self.begin(&ends);
    }

    fn jump(&mut self, label: &Option<Lifetime>, is_break: bool) {
        let here = self.here();
        let target = self.scopes.iter_mut().rfind(|scope| match label {
            Some(label) => scope.label.as_ref() == Some(&label.ident),
            None => scope.header.is_some(),
        });
        match target {
            Some(scope) if is_break => scope.breaks.push(here),
            Some(&mut BreakTarget {
                header: Some(header),
                ..
            }) => self.graph.nodes[header].repeated_from.push(here),
            _ => {}
        }
        self.leave();
    }

    /// What follows can't be reached from here.
    fn leave(&mut self) {
        self.begin(&[]);
    }

    fn nested(&mut self, body: &Expr) {
        let range = self.range(body.span());
        // Older compilers end a closure with a region just past its body.
        if self.regions_from(range.start..range.end + 1).len() == self.regions.len() {
            self.inner = Some(body.clone());
        }
        self.graph.holes.push(range);
    }
}

/// The graph's building blocks. Steps are always added to the newest node.
impl<'a> GraphBuilder<'a> {
    fn here(&self) -> NodeId {
        self.graph.nodes.len() - 1
    }

    fn begin(&mut self, predecessors: &[NodeId]) -> NodeId {
        self.graph.nodes.push(FlowNode {
            predecessors: predecessors.to_vec(),
            side_branch_of: self.side_branch_of,
            loop_start: self.loop_start,
            ..FlowNode::default()
        });
        self.here()
    }

    fn set_role(&mut self, role: NodeRole) {
        let here = self.here();
        self.graph.nodes[here].role = role;
    }

    /// Takes the last expression of a block or an arm.
    fn note_last(&mut self, last: &Expr) {
        if let Expr::Call(_) | Expr::MethodCall(_) = last {
            self.set_role(NodeRole::EndsInCall);
        }
    }

    fn doubtfully_after(&mut self, before: NodeId) {
        let after = self.begin(&[before]);
        self.graph.nodes[after].is_doubtful = true;
    }

    fn side_branch(&mut self, inside: impl FnOnce(&mut Self)) {
        self.aside_of(self.here(), inside);
    }

    fn aside_of(&mut self, fork: NodeId, inside: impl FnOnce(&mut Self)) {
        let outer = self.side_branch_of.replace(fork);
        self.begin(&[fork]);
        inside(self);
        self.side_branch_of = outer;
    }

    fn step(&mut self) -> StepId {
        self.graph.steps.push(self.here());
        self.graph.steps.len() - 1
    }

    fn token(&mut self, span: Span) {
        self.token_at(self.range(span).start);
    }

    fn token_at(&mut self, offset: usize) {
        let step = self.step();
        self.graph.tokens.push((offset, step));
    }

    fn beginning(&mut self, span: Span) {
        let beginning = (self.range(span).start, self.step());
        self.graph.beginnings.push(beginning);
    }

    fn site(&mut self, span: Span, callee: Callee) {
        let (place, step) = (self.range(span).start, self.step());
        self.graph.sites.push(PanicSite {
            place,
            step,
            callee,
        });
    }

    fn range(&self, span: Span) -> Range<usize> {
        let range = span.byte_range();
        self.offset + range.start..self.offset + range.end
    }

    fn regions_from(&self, starts: Range<usize>) -> &'a [Range<usize>] {
        let before = |offset| self.regions.partition_point(|region| region.start < offset);
        &self.regions[before(starts.start)..before(starts.end)]
    }
}

/// Whether `expr` is a condition that branches within itself.
fn is_compound(expr: &Expr) -> bool {
    match expr {
        Expr::Binary(binary) => matches!(binary.op, BinOp::And(_) | BinOp::Or(_)),
        Expr::Paren(inner) => is_compound(&inner.expr),
        Expr::Unary(not) => is_compound(&not.expr),
        _ => false,
    }
}

/// A span that starts where `expr` does. Measuring all of each link would take long in a chain.
fn start(mut expr: &Expr) -> Span {
    loop {
        expr = match expr {
            Expr::Assign(assign) => &assign.left,
            Expr::Await(wait) => &wait.base,
            Expr::Binary(binary) => &binary.left,
            Expr::Call(call) => &call.func,
            Expr::Field(field) => &field.base,
            Expr::Index(index) => &index.expr,
            Expr::MethodCall(call) => &call.receiver,
            Expr::Try(attempt) => &attempt.expr,
            _ => return expr.span(),
        };
    }
}
