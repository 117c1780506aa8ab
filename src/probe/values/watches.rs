//! Finds what can be watched in a function, from its syntax alone. No I/O.
//!
//! A variable is only borrowed, just before code that reads it anyway. A call or a calculation is
//! evaluated once, where it stands. Braces go only around code whose temporaries end there already,
//! so that nothing is dropped at another time.

use std::ops::Range;

use rustc_hash::FxHashSet;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{BinOp, Expr, FnArg, Pat, Stmt, Token, UnOp};

use crate::spectrum::ValueRole;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Watch {
    pub role: ValueRole,
    /// The code whose value is noted.
    pub subject: Range<usize>,
    /// The code around which the note is put.
    pub host: Range<usize>,
    pub form: Form,
    /// The `if`, `match` or loop that the subject steers.
    pub steers: Option<Steered>,
}

/// Among hosts of one range, the earlier forms enclose the later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Form {
    BeforeStatement,
    AfterStatement,
    /// Before an expression, within new braces.
    Braces,
    /// The host is the subject, and its value passes through.
    Through,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Steered {
    pub range: Range<usize>,
    pub is_loop: bool,
}

/// The function starts at `offset` of its file.
pub(super) fn watches(function: &syn::ItemFn, offset: usize) -> Vec<Watch> {
    let mut finder = WatchFinder {
        offset,
        variables: FxHashSet::from_iter(["self".to_owned()]),
        host: None,
        steers: None,
        found: Vec::new(),
    };
    for parameter in &function.sig.inputs {
        let names = match parameter {
            FnArg::Receiver(receiver) => vec![finder.range(&receiver.self_token)],
            FnArg::Typed(typed) => finder.bindings(&typed.pat),
        };
        finder.on_entry(names, &function.block, ValueRole::Argument);
    }
    finder.block(&function.block, true);
    finder.found
}

struct WatchFinder {
    offset: usize,
    /// The names that have been bound so far, which tells them from functions and constants.
    variables: FxHashSet<String>,
    /// Where the variables that are read now can be noted.
    host: Option<(Range<usize>, Form)>,
    steers: Option<Steered>,
    found: Vec<Watch>,
}

impl WatchFinder {
    fn block(&mut self, block: &syn::Block, has_result: bool) {
        let steers = self.steers.take();
        for (index, statement) in block.stmts.iter().enumerate() {
            let range = self.range(statement);
            let is_result = has_result && index + 1 == block.stmts.len();
            self.within(Some((range.clone(), Form::BeforeStatement)), |finder| {
                finder.statement(statement, range, is_result)
            });
        }
        self.steers = steers;
    }

    fn statement(&mut self, statement: &Stmt, range: Range<usize>, is_result: bool) {
        let after = (range, Form::AfterStatement);
        match statement {
            Stmt::Local(local) => {
                let bound = self.bindings(&local.pat);
                if let Some(init) = &local.init {
                    self.expression(&init.expr, None);
                    init.diverge
                        .iter()
                        .for_each(|(_, otherwise)| self.expression(otherwise, None));
                    for name in bound {
                        self.push(ValueRole::Assigned, name, after.clone());
                    }
                }
            }
            Stmt::Expr(expression, None) => {
                self.expression(expression, is_result.then_some(ValueRole::Result))
            }
            Stmt::Expr(expression, Some(_)) => {
                self.expression(expression, None);
                if let Some(target) = assigned(expression).filter(|target| self.is_variable(target))
                {
                    self.push(ValueRole::Assigned, self.range(target), after);
                }
            }
            Stmt::Macro(call) => self.visit_macro(&call.mac),
            Stmt::Item(_) => {}
        }
    }

    /// With a `role`, the expression's own value is wanted too.
    fn expression(&mut self, expression: &Expr, role: Option<ValueRole>) {
        let range = self.range(expression);
        if self.is_variable(expression) {
            if let Some(host) = self.host.clone() {
                self.push(ValueRole::Variable, range, host);
            }
            return;
        }
        if let Some(role) = role.filter(|_| is_computed(expression)) {
            self.push(role, range.clone(), (range.clone(), Form::Through));
        }
        let result = Some(ValueRole::Result);
        match expression {
            Expr::Assign(assignment) => self.expression(&assignment.right, None),
            Expr::Async(body) => self.block(&body.block, true),
            Expr::Binary(binary) if matches!(binary.op, BinOp::And(_) | BinOp::Or(_)) => {
                self.expression(&binary.left, Some(ValueRole::Condition));
                self.in_braces(&binary.right, Some(ValueRole::Condition));
            }
            Expr::Binary(binary) => {
                let role = result.filter(|_| is_comparison(&binary.op));
                self.expression(&binary.left, role);
                self.expression(&binary.right, role);
            }
            Expr::Block(inner) => self.block(&inner.block, role.is_some()),
            // What is called has no `Debug`.
            Expr::Call(call) => call
                .args
                .iter()
                .for_each(|argument| self.expression(argument, None)),
            Expr::Closure(closure) => {
                closure
                    .inputs
                    .iter()
                    .for_each(|pattern| drop(self.bindings(pattern)));
                self.in_braces(&closure.body, result);
            }
            Expr::Const(_) => {}
            Expr::ForLoop(repetition) => {
                self.steering(range, true, |finder| {
                    finder.expression(&repetition.expr, None);
                    let names = finder.bindings(&repetition.pat);
                    finder.on_entry(names, &repetition.body, ValueRole::Variable);
                });
                self.block(&repetition.body, false);
            }
            Expr::If(choice) => {
                let outer = self.host.clone();
                self.steering(range, false, |finder| finder.condition(&choice.cond, outer));
                self.block(&choice.then_branch, role.is_some());
                if let Some((_, otherwise)) = &choice.else_branch {
                    self.in_braces(otherwise, role);
                }
            }
            Expr::Index(index) => {
                self.expression(&index.expr, None);
                self.expression(&index.index, result);
            }
            Expr::Let(test) => {
                self.expression(&test.expr, result);
                self.bindings(&test.pat);
            }
            Expr::Loop(repetition) => self.block(&repetition.body, false),
            Expr::Match(choice) => {
                self.steering(range, false, |finder| {
                    finder.expression(&choice.expr, result)
                });
                for arm in &choice.arms {
                    self.bindings(&arm.pat);
                    if let Pat::Guard(guarded) = &arm.pat {
                        self.steering(self.range(arm), false, |finder| {
                            finder.condition(&guarded.guard, None)
                        });
                    }
                    self.in_braces(&arm.body, role);
                }
            }
            Expr::Paren(inner) => self.expression(&inner.expr, role),
            Expr::Repeat(array) => self.expression(&array.expr, None),
            Expr::Return(jump) => jump
                .expr
                .iter()
                .for_each(|value| self.expression(value, result)),
            Expr::Try(attempt) => self.expression(&attempt.expr, result),
            Expr::Unsafe(inner) => self.block(&inner.block, role.is_some()),
            Expr::While(repetition) => {
                self.steering(range, true, |finder| {
                    finder.condition(&repetition.cond, None)
                });
                self.block(&repetition.body, false);
            }
            _ => visit::visit_expr(self, expression),
        }
    }

    /// One with a `let` can't stand in braces, so the variables that it starts with go to `outer`.
    fn condition(&mut self, condition: &Expr, outer: Option<(Range<usize>, Form)>) {
        let role = Some(ValueRole::Condition);
        match has_let(condition) {
            true => self.within(outer, |finder| finder.expression(condition, role)),
            false => self.in_braces(condition, role),
        }
    }

    fn in_braces(&mut self, expression: &Expr, role: Option<ValueRole>) {
        let host = (!has_let(expression)).then(|| (self.range(expression), Form::Braces));
        self.within(host, |finder| finder.expression(expression, role));
    }

    fn within(&mut self, host: Option<(Range<usize>, Form)>, read: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.host, host);
        read(self);
        self.host = outer;
    }

    fn steering(&mut self, range: Range<usize>, is_loop: bool, read: impl FnOnce(&mut Self)) {
        let outer = self.steers.replace(Steered { range, is_loop });
        read(self);
        self.steers = outer;
    }

    fn on_entry(&mut self, names: Vec<Range<usize>>, body: &syn::Block, role: ValueRole) {
        if let Some(first) = body.stmts.first() {
            for name in names {
                self.push(role, name, (self.range(first), Form::BeforeStatement));
            }
        }
    }

    /// Where `pattern` has the names that it binds, which count as variables from now on.
    fn bindings(&mut self, pattern: &Pat) -> Vec<Range<usize>> {
        struct Names<'syntax>(Vec<&'syntax syn::Ident>);
        impl<'syntax> Visit<'syntax> for Names<'syntax> {
            fn visit_pat_ident(&mut self, binding: &'syntax syn::PatIdent) {
                self.0.push(&binding.ident);
                visit::visit_pat_ident(self, binding);
            }
            fn visit_expr(&mut self, _: &'syntax Expr) {}
        }
        let mut names = Names(Vec::new());
        names.visit_pat(pattern);
        // `None` looks like a binding too.
        names
            .0
            .retain(|name| !name.to_string().starts_with(char::is_uppercase));
        self.variables
            .extend(names.0.iter().map(ToString::to_string));
        Vec::from_iter(names.0.into_iter().map(|name| self.range(name)))
    }

    /// Whether it is a variable or a field of one. To borrow that runs no code but a `Deref`.
    fn is_variable(&self, expression: &Expr) -> bool {
        match expression {
            Expr::Field(field) => self.is_variable(&field.base),
            Expr::Path(path) => (path.path.get_ident())
                .is_some_and(|name| self.variables.contains(&name.to_string())),
            _ => false,
        }
    }

    fn push(&mut self, role: ValueRole, subject: Range<usize>, (host, form): (Range<usize>, Form)) {
        self.found.push(Watch {
            role,
            subject,
            host,
            form,
            steers: self.steers.clone(),
        });
    }

    fn range(&self, node: &impl Spanned) -> Range<usize> {
        let range = node.span().byte_range();
        self.offset + range.start..self.offset + range.end
    }
}

/// Reads the parts of the expressions that [`WatchFinder::expression`] has no rule for.
impl<'syntax> Visit<'syntax> for WatchFinder {
    fn visit_expr(&mut self, expression: &'syntax Expr) {
        self.expression(expression, None);
    }

    fn visit_block(&mut self, block: &'syntax syn::Block) {
        self.block(block, false);
    }

    /// A macro may quote its arguments, so they stay as they are, and only variables are noted.
    fn visit_macro(&mut self, call: &'syntax syn::Macro) {
        let before = self.found.len();
        let arguments = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated);
        arguments
            .iter()
            .flatten()
            .for_each(|argument| self.expression(argument, None));
        let inside = self.range(&call.delimiter.span().join());
        let mut found = self.found.split_off(before);
        found.retain(|watch| !inside.contains(&watch.host.start));
        self.found.extend(found);
    }

    // Whatever is in these is evaluated by the compiler.
    fn visit_attribute(&mut self, _: &'syntax syn::Attribute) {}
    fn visit_generic_argument(&mut self, _: &'syntax syn::GenericArgument) {}
    fn visit_type(&mut self, _: &'syntax syn::Type) {}
}

/// Whether it makes a new value. A place would be moved out of, and a literal says nothing new.
fn is_computed(expression: &Expr) -> bool {
    match expression {
        Expr::Binary(_) => assigned(expression).is_none() && !has_let(expression),
        Expr::Unary(unary) => {
            !matches!(unary.op, UnOp::Deref(_)) && !matches!(*unary.expr, Expr::Lit(_))
        }
        Expr::Macro(call) => ["format", "matches", "vec"]
            .iter()
            .any(|name| call.mac.path.is_ident(name)),
        Expr::Await(_)
        | Expr::Call(_)
        | Expr::Cast(_)
        | Expr::MethodCall(_)
        | Expr::Range(_)
        | Expr::Struct(_)
        | Expr::Tuple(_) => true,
        _ => false,
    }
}

/// What an assignment changes, or the reference through which it does.
fn assigned(expression: &Expr) -> Option<&Expr> {
    use BinOp::*;
    let target = match expression {
        Expr::Assign(assignment) => &assignment.left,
        Expr::Binary(binary) => match binary.op {
            AddAssign(_) | SubAssign(_) | MulAssign(_) | DivAssign(_) | RemAssign(_)
            | BitXorAssign(_) | BitAndAssign(_) | BitOrAssign(_) | ShlAssign(_) | ShrAssign(_) => {
                &binary.left
            }
            _ => return None,
        },
        _ => return None,
    };
    Some(match &**target {
        Expr::Unary(unary) => &unary.expr,
        target => target,
    })
}

fn is_comparison(operator: &BinOp) -> bool {
    use BinOp::*;
    matches!(operator, Eq(_) | Ne(_) | Lt(_) | Le(_) | Gt(_) | Ge(_))
}

fn has_let(condition: &Expr) -> bool {
    match condition {
        Expr::Binary(binary) => has_let(&binary.left) || has_let(&binary.right),
        other => matches!(other, Expr::Let(_)),
    }
}
