//! Finds the mutants that one function's syntax allows.

mod exits;
mod values;

use std::ops::Range;

use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Expr, Pat, Stmt, Token, UnOp};

use super::alternatives;
use super::lookalikes::Lookalikes;
use crate::probe::mutant::{Form, Host, Mutant, Splice};
use crate::spectrum::{ChangeKind, FileId};
use values::{has_pattern, is_test};

/// Longer code is not compiled once more for the sake of one mutant.
const MOST_COPIED_BYTES: usize = 600;

/// Macros that take plain expressions and declare nothing. Assertions are not among them, since
/// changing one would only hide the failure.
const TRANSPARENT_MACROS: [&str; 6] = ["write", "writeln", "format", "print", "println", "vec"];

/// The mutants, with no block or priority yet. The function starts at `offset` of `text`.
pub(super) fn mutants(
    file: FileId,
    text: &str,
    offset: usize,
    function: &syn::ItemFn,
    lookalikes: &Lookalikes<'_>,
) -> Vec<Mutant> {
    let mut walk = MutantFinder {
        file,
        text,
        offset,
        lookalikes,
        unset: Vec::new(),
        whole: None,
        exits: exits::returns(&function.sig),
        found: Vec::new(),
    };
    walk.visit_block(&function.block);
    walk.found
}

struct MutantFinder<'a> {
    file: FileId,
    text: &'a str,
    offset: usize,
    lookalikes: &'a Lookalikes<'a>,
    /// Variables declared without a value, whose assignment cannot be skipped.
    unset: Vec<&'a str>,
    /// The statement or the like that is being read. It hosts mutants of parts which could not
    /// stand alone, since they may borrow from temporaries.
    whole: Option<(Range<usize>, Form)>,
    /// The statements by which the code that is being read could leave early.
    exits: Vec<String>,
    found: Vec<Mutant>,
}

/// What the surrounding code does with an expression.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ExpressionUse {
    /// Takes its value.
    Value,
    /// Takes its value, and binds more tightly than an operator would.
    Operand,
    /// May borrow it or assign to it.
    Place,
    /// Drops it, or has mutants that cover those of its value.
    Spent,
}

impl<'a> MutantFinder<'a> {
    fn statement(&mut self, statement: &Stmt) {
        let range = self.range(statement);
        let host = Some((range.clone(), Form::Statement));
        self.leave_before(statement);
        match statement {
            Stmt::Local(local) => self.declaration(local),
            Stmt::Expr(jump @ (Expr::Return(_) | Expr::Break(_) | Expr::Continue(_)), _) => {
                self.expression(jump, ExpressionUse::Spent)
            }
            Stmt::Expr(expression, None) if !is_never_a_value(expression) => {
                self.whole(expression, ExpressionUse::Value)
            }
            Stmt::Expr(expression, _) => {
                if !matches!(expression, Expr::Assign(assignment) if self.unset.contains(&self.source(&assignment.left)))
                {
                    self.replace(ChangeKind::Skip, range, Form::Statement, String::new());
                }
                self.within(host, |walk| {
                    walk.expression(expression, ExpressionUse::Spent)
                });
            }
            Stmt::Macro(call) if call.semi_token.is_some() && self.is_transparent(&call.mac) => {
                self.replace(ChangeKind::Skip, range, Form::Statement, String::new());
                self.within(host, |walk| walk.visit_macro(&call.mac));
            }
            Stmt::Macro(_) | Stmt::Item(_) => {}
        }
    }

    fn declaration(&mut self, local: &syn::Local) {
        let pattern = match &local.pat {
            Pat::Type(typed) => &*typed.pat,
            pattern => pattern,
        };
        let Some(init) = &local.init else {
            return self
                .unset
                .push(self.source(pattern).trim_start_matches("mut "));
        };
        match pattern {
            Pat::Ident(name)
                if name.by_ref.is_none() && !matches!(*init.expr, Expr::Reference(_)) =>
            {
                self.whole(&init.expr, ExpressionUse::Value)
            }
            _ => self.scrutinee(&init.expr),
        }
        if let Some((_, otherwise)) = &init.diverge {
            self.expression(otherwise, ExpressionUse::Spent);
        }
    }

    /// A pattern may bind parts of a place, so only a call can be a host.
    fn scrutinee(&mut self, expression: &Expr) {
        match expression {
            Expr::Call(_) | Expr::MethodCall(_) | Expr::Try(_) | Expr::Range(_) => {
                self.whole(expression, ExpressionUse::Place)
            }
            _ => self.within(None, |walk| {
                walk.expression(expression, ExpressionUse::Place)
            }),
        }
    }

    fn whole(&mut self, expression: &Expr, role: ExpressionUse) {
        let host = (self.range(expression), Form::Expression);
        self.within(Some(host), |walk| walk.expression(expression, role));
    }

    fn within(&mut self, host: Option<(Range<usize>, Form)>, read: impl FnOnce(&mut Self)) {
        let host = host.filter(|(range, _)| range.len() <= MOST_COPIED_BYTES);
        let outer = std::mem::replace(&mut self.whole, host);
        read(self);
        self.whole = outer;
    }

    fn expression(&mut self, expression: &Expr, role: ExpressionUse) {
        self.shift_value(expression, role);
        let range = self.range(expression);
        match expression {
            Expr::Array(array) => self.values(&array.elems),
            Expr::Assign(assignment) => {
                self.expression(&assignment.left, ExpressionUse::Place);
                self.expression(&assignment.right, ExpressionUse::Value);
            }
            Expr::Binary(binary) if is_test(&binary.op) && role != ExpressionUse::Spent => {
                self.condition(expression, None, &["true", "false"])
            }
            Expr::Binary(binary) => self.binary(binary, role),
            Expr::Break(jump) if jump.expr.is_none() && jump.label.is_none() => {
                self.replace(
                    ChangeKind::Operator,
                    range,
                    Form::Expression,
                    "continue".to_owned(),
                );
            }
            Expr::Continue(jump) if jump.label.is_none() => {
                self.replace(
                    ChangeKind::Operator,
                    range,
                    Form::Expression,
                    "break".to_owned(),
                );
            }
            Expr::Call(call) => {
                if let Expr::Path(path) = &*call.func
                    && let Some(last) = path.path.segments.last()
                {
                    if last.ident == "Some" && role == ExpressionUse::Value {
                        self.replace(
                            ChangeKind::Constant,
                            range,
                            Form::Expression,
                            "None".to_owned(),
                        );
                    }
                    self.call(&last.ident, &call.args);
                }
                self.values(&call.args);
            }
            Expr::MethodCall(call) => {
                if alternatives::keeps_type(self.source(&call.method)) {
                    self.edit(
                        ChangeKind::Call,
                        self.range(&call.receiver).end..range.end,
                        String::new(),
                    );
                }
                self.call(&call.method, &call.args);
                self.expression(&call.receiver, ExpressionUse::Place);
                self.values(&call.args);
            }
            // The cast decides a literal's type, which it could not do through a switch.
            Expr::Cast(cast) if matches!(*cast.expr, Expr::Lit(_)) => {}
            Expr::Async(block) => {
                self.with_exits(Vec::new(), |walk| walk.visit_block(&block.block))
            }
            Expr::Closure(closure) => self.with_exits(Vec::new(), |walk| {
                walk.whole(&closure.body, ExpressionUse::Value)
            }),
            Expr::Const(_) => {}
            Expr::ForLoop(repetition) => {
                self.scrutinee(&repetition.expr);
                self.loop_body(&repetition.body);
            }
            Expr::If(choice) => {
                let branches = self.range(&choice.then_branch).start..range.end;
                self.condition(&choice.cond, Some(branches), &["true", "false"]);
                self.visit_block(&choice.then_branch);
                (choice.else_branch.iter())
                    .for_each(|(_, otherwise)| self.expression(otherwise, ExpressionUse::Spent));
            }
            Expr::Index(index) => {
                self.expression(&index.expr, ExpressionUse::Place);
                self.expression(&index.index, ExpressionUse::Value);
            }
            Expr::Lit(literal) => {
                for other in alternatives::literals(&literal.lit, self.source(literal)) {
                    self.replace(ChangeKind::Constant, range.clone(), Form::Expression, other);
                }
            }
            Expr::Match(choice) => {
                self.scrutinee(&choice.expr);
                choice.arms.iter().for_each(|arm| self.arm(arm));
            }
            Expr::Paren(inner) => self.expression(
                &inner.expr,
                if role == ExpressionUse::Operand {
                    ExpressionUse::Value
                } else {
                    role
                },
            ),
            Expr::Range(bounds) => self.values(
                bounds
                    .start
                    .as_deref()
                    .into_iter()
                    .chain(bounds.end.as_deref()),
            ),
            // A borrowed constant has a static lifetime, which it would lose behind a switch.
            Expr::Reference(borrow)
                if matches!(
                    *borrow.expr,
                    Expr::Lit(_) | Expr::Array(_) | Expr::Struct(_)
                ) => {}
            Expr::Repeat(array) => self.expression(&array.expr, ExpressionUse::Place),
            Expr::Return(jump) => jump
                .expr
                .iter()
                .for_each(|value| self.whole(value, ExpressionUse::Value)),
            Expr::Struct(literal) => {
                let spelled_out = literal
                    .fields
                    .iter()
                    .filter(|field| field.colon_token.is_some());
                self.values(spelled_out.map(|field| &field.expr));
            }
            Expr::Tuple(tuple) if role == ExpressionUse::Value => self.values(&tuple.elems),
            Expr::Unary(unary) if !matches!(unary.op, UnOp::Deref(_)) => {
                self.replace(
                    ChangeKind::Operator,
                    range,
                    Form::Expression,
                    self.source(&unary.expr).to_owned(),
                );
                self.expression(&unary.expr, ExpressionUse::Spent);
            }
            Expr::While(repetition) => {
                self.condition(
                    &repetition.cond,
                    Some(self.range(&repetition.body)),
                    &["false"],
                );
                self.loop_body(&repetition.body);
            }
            _ => visit::visit_expr(self, expression),
        }
    }

    fn values<'syntax>(&mut self, values: impl IntoIterator<Item = &'syntax Expr>) {
        for value in values {
            self.expression(value, ExpressionUse::Value);
        }
    }

    fn arm(&mut self, arm: &syn::Arm) {
        let body = self.range(&arm.body);
        if let Pat::Guard(guarded) = &arm.pat {
            self.condition(&guarded.guard, Some(body.clone()), &["true", "false"]);
        }
        // Without a comma, the body must go on ending in a brace.
        let form = if arm.comma.is_some() {
            Form::Expression
        } else {
            Form::Block
        };
        self.within(Some((body, form)), |walk| {
            walk.expression(&arm.body, ExpressionUse::Value)
        });
    }

    fn call(&mut self, name: &syn::Ident, arguments: &Punctuated<Expr, Token![,]>) {
        for other in self.lookalikes.of(self.source(name)) {
            self.edit(ChangeKind::Call, self.range(name), other.to_owned());
        }
        for (first, second) in arguments.iter().zip(arguments.iter().skip(1)) {
            if std::mem::discriminant(first) == std::mem::discriminant(second) {
                let swapped = format!("{}, {}", self.source(second), self.source(first));
                self.edit(
                    ChangeKind::Call,
                    self.range(first).start..self.range(second).end,
                    swapped,
                );
            }
        }
    }

    /// A mutant that is its own host.
    fn replace(&mut self, kind: ChangeKind, range: Range<usize>, form: Form, text: String) {
        if text.len() <= MOST_COPIED_BYTES {
            self.push(kind, range.clone(), (range, form), text);
        }
    }

    /// A mutant that [`MutantFinder::whole`] hosts.
    fn edit(&mut self, kind: ChangeKind, range: Range<usize>, text: String) {
        if let Some(host) = self.whole.clone() {
            self.push(kind, range, host, text);
        }
    }

    fn push(
        &mut self,
        kind: ChangeKind,
        range: Range<usize>,
        (host, form): (Range<usize>, Form),
        text: String,
    ) {
        let file = self.file;
        self.found.push(Mutant {
            kind,
            splices: vec![Splice { file, range, text }],
            host: Host {
                file,
                range: host,
                form,
            },
            block: None,
            branches: None,
            priority: 0,
        });
    }

    fn is_transparent(&self, call: &syn::Macro) -> bool {
        TRANSPARENT_MACROS.contains(&self.source(&call.path))
    }

    fn source(&self, node: &impl Spanned) -> &'a str {
        &self.text[self.range(node)]
    }

    fn range(&self, node: &impl Spanned) -> Range<usize> {
        let range = node.span().byte_range();
        self.offset + range.start..self.offset + range.end
    }
}

/// Whether it can be left out even as the last thing in a block. Any other `if` or `while` has a
/// condition that can be forced.
fn is_never_a_value(expression: &Expr) -> bool {
    match expression {
        Expr::ForLoop(_) => true,
        Expr::If(choice) => choice.else_branch.is_none() && has_pattern(&choice.cond),
        Expr::While(repetition) => has_pattern(&repetition.cond),
        _ => false,
    }
}

/// Reads the parts of the expressions that [`MutantFinder::expression`] has no rule for.
impl<'syntax> Visit<'syntax> for MutantFinder<'_> {
    fn visit_expr(&mut self, expression: &'syntax Expr) {
        self.expression(expression, ExpressionUse::Place);
    }

    fn visit_stmt(&mut self, statement: &'syntax Stmt) {
        self.statement(statement);
    }

    fn visit_macro(&mut self, call: &'syntax syn::Macro) {
        if self.is_transparent(call)
            && let Ok(arguments) =
                call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)
        {
            if let Some(format) = arguments
                .iter()
                .find(|argument| matches!(argument, Expr::Lit(_)))
                && let Some(bare) = alternatives::placeholders(self.source(format))
            {
                self.edit(ChangeKind::Constant, self.range(format), bare);
            }
            // A format string must stay a literal, and `name = value` is no assignment.
            let is_plain = |argument: &&Expr| {
                !matches!(argument, Expr::Lit(_) | Expr::Macro(_) | Expr::Assign(_))
            };
            (arguments.iter().filter(is_plain)).for_each(|argument| self.visit_expr(argument));
        }
    }

    // Whatever is in these is evaluated by the compiler.
    fn visit_attribute(&mut self, _: &'syntax syn::Attribute) {}
    fn visit_generic_argument(&mut self, _: &'syntax syn::GenericArgument) {}
    fn visit_pat(&mut self, _: &'syntax Pat) {}
    fn visit_type(&mut self, _: &'syntax syn::Type) {}
}
