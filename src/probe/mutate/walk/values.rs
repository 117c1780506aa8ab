//! Changes to numbers, operators and conditions.

use std::ops::Range;

use syn::{BinOp, Expr, UnOp};

use super::{ExpressionUse, MutantFinder, alternatives};
use crate::probe::mutant::Form;
use crate::spectrum::ChangeKind;

impl MutantFinder<'_> {
    pub(super) fn shift_value(&mut self, expression: &Expr, role: ExpressionUse) {
        let source = self.source(expression);
        let is_taken = matches!(role, ExpressionUse::Value | ExpressionUse::Operand);
        let may_be_number = match expression {
            // Capitalised, it makes a struct or a variant.
            Expr::Call(call) => {
                let name = self
                    .source(&call.func)
                    .rsplit("::")
                    .next()
                    .unwrap_or_default();
                role != ExpressionUse::Spent
                    && !name.starts_with(char::is_uppercase)
                    && name != "new"
            }
            Expr::MethodCall(call) => {
                is_taken || role == ExpressionUse::Place && call.method == "len"
            }
            Expr::Binary(binary) => role != ExpressionUse::Spent && is_arithmetic(&binary.op),
            Expr::Cast(_) | Expr::Field(_) | Expr::Index(_) | Expr::Try(_) => is_taken,
            // A variable or a constant is written in one case.
            Expr::Path(_) => {
                is_taken
                    && source != "self"
                    && !(source.contains(char::is_lowercase) && source.contains(char::is_uppercase))
            }
            _ => false,
        };
        if may_be_number {
            let operand = self.operand(expression);
            let shifted = ["+", "-"].map(|sign| match role {
                ExpressionUse::Value => format!("{operand} {sign} 1"),
                _ => format!("({operand} {sign} 1)"),
            });
            let range = self.range(expression);
            for text in shifted.into_iter().chain([format!("!{operand}")]) {
                self.push(
                    ChangeKind::Value,
                    range.clone(),
                    (range.clone(), Form::Value),
                    text,
                );
            }
        }
    }

    pub(super) fn binary(&mut self, binary: &syn::ExprBinary, role: ExpressionUse) {
        let (range, operator) = (self.range(binary), self.source(&binary.op));
        let sides = [&*binary.left, &*binary.right];
        let is_integer = |side: &&Expr| {
            let source = self.source(side);
            source.starts_with(|first: char| first.is_ascii_digit()) || source.ends_with(".len()")
        };
        for &(kind, other) in alternatives::operators(operator, sides.iter().any(is_integer)) {
            let text = match (role, other) {
                (ExpressionUse::Operand, "|" | "&") => {
                    format!("({})", self.with_operator(binary, other))
                }
                _ => self.with_operator(binary, other),
            };
            self.replace(kind, range.clone(), Form::Expression, text);
        }
        let roles = match binary.op {
            BinOp::And(_) | BinOp::Or(_) => return,
            BinOp::Add(_) | BinOp::Sub(_) => {
                self.replace(
                    ChangeKind::Operator,
                    range,
                    Form::Expression,
                    self.source(&binary.left).to_owned(),
                );
                // Shifting the sum covers shifting its terms.
                [ExpressionUse::Spent; 2]
            }
            _ if is_test(&binary.op) => [ExpressionUse::Place; 2],
            _ if is_arithmetic(&binary.op) => [ExpressionUse::Operand; 2],
            _ => [ExpressionUse::Place, ExpressionUse::Value],
        };
        (sides.into_iter().zip(roles)).for_each(|(side, role)| self.expression(side, role));
    }

    /// Changes a truth value, and each of its terms. `forced` are the values to replace it with.
    pub(super) fn condition(
        &mut self,
        condition: &Expr,
        branches: Option<Range<usize>>,
        forced: &[&str],
    ) {
        let range = self.range(condition);
        let is_plain = !has_pattern(condition);
        let first_new = self.found.len();
        if is_plain {
            let negated = match condition {
                Expr::Unary(unary) if matches!(unary.op, UnOp::Not(_)) => {
                    self.source(&unary.expr).to_owned()
                }
                Expr::Binary(binary) if matches!(binary.op, BinOp::Eq(_)) => {
                    self.with_operator(binary, "!=")
                }
                Expr::Binary(binary) if matches!(binary.op, BinOp::Ne(_)) => {
                    self.with_operator(binary, "==")
                }
                _ => format!("!{}", self.operand(condition)),
            };
            self.replace(ChangeKind::Negate, range.clone(), Form::Expression, negated);
            for value in forced {
                self.replace(
                    ChangeKind::Force,
                    range.clone(),
                    Form::Expression,
                    (*value).to_owned(),
                );
            }
        }
        let mut bare = condition;
        while let Expr::Paren(syn::ExprParen { expr, .. })
        | Expr::Unary(syn::ExprUnary {
            op: UnOp::Not(_),
            expr,
            ..
        }) = bare
        {
            bare = expr;
        }
        match bare {
            Expr::Let(binding) => self.scrutinee(&binding.expr),
            Expr::Binary(binary) if matches!(binary.op, BinOp::And(_) | BinOp::Or(_)) => {
                if is_plain {
                    self.binary(binary, ExpressionUse::Spent);
                }
                let neutral = matches!(binary.op, BinOp::And(_)).to_string();
                self.condition(&binary.left, None, &[&neutral]);
                self.condition(&binary.right, None, &[&neutral]);
            }
            _ => self.whole(bare, ExpressionUse::Spent),
        }
        for mutant in &mut self.found[first_new..] {
            if matches!(mutant.kind, ChangeKind::Negate | ChangeKind::Force)
                && mutant.branches.is_none()
            {
                mutant.branches.clone_from(&branches);
            }
        }
    }

    fn with_operator(&self, binary: &syn::ExprBinary, operator: &str) -> String {
        let (whole, old) = (self.range(binary), self.range(&binary.op));
        [
            &self.text[whole.start..old.start],
            operator,
            &self.text[old.end..whole.end],
        ]
        .concat()
    }

    /// The source, in brackets if an operator beside it would take it apart.
    fn operand(&self, expression: &Expr) -> String {
        match expression {
            Expr::Binary(_) | Expr::Cast(_) => format!("({})", self.source(expression)),
            _ => self.source(expression).to_owned(),
        }
    }
}

pub(super) fn is_test(operator: &BinOp) -> bool {
    use BinOp::*;
    matches!(
        operator,
        And(_) | Or(_) | Eq(_) | Ne(_) | Lt(_) | Le(_) | Gt(_) | Ge(_)
    )
}

fn is_arithmetic(operator: &BinOp) -> bool {
    use BinOp::*;
    matches!(
        operator,
        Add(_)
            | Sub(_)
            | Mul(_)
            | Div(_)
            | Rem(_)
            | BitXor(_)
            | BitAnd(_)
            | BitOr(_)
            | Shl(_)
            | Shr(_)
    )
}

/// Whether a condition holds a `let`, and so is no plain truth value.
pub(super) fn has_pattern(condition: &Expr) -> bool {
    match condition {
        Expr::Let(_) => true,
        Expr::Binary(binary) => has_pattern(&binary.left) || has_pattern(&binary.right),
        _ => false,
    }
}
