//! Uses an expression to choose among records, as a search or a subscription's filter does.

use cel::{
    IdedExpr,
    common::ast::{Expr, LiteralValue, operators},
};

use super::{CompileError, Expression, ExpressionError, OVER_BUDGET};
use crate::{
    Domain, Field, Text, Value,
    names::{quoted, suggestion},
};

/// Something that every selected record must have, and that the search index can look up: the field's value
/// is this text, starts with it, or has it as an item.
pub struct IndexHint<'e> {
    pub field: &'e Field,
    pub text: String,
    pub is_prefix: bool,
}

impl Expression {
    /// Compiles an expression that is not part of the model, such as a search's filter.
    pub fn over(domain: &Domain, text: &str) -> Result<Self, ExpressionError> {
        let unknown = |what, name: &str, known: Vec<&str>| {
            format!("there is no {what} {}. {}", quoted(name), suggestion(name, known).unwrap_or_default())
        };
        let describe = |error: &CompileError| match error {
            CompileError::Syntax(reason) => {
                format!("{reason}. Write CEL, like city == \"Lima\" && age >= 18.")
            }
            CompileError::UnknownVariable(name) => {
                unknown("field", name, domain.fields.iter().map(|field| field.name.as_str()).collect())
            }
            CompileError::UnknownMember { name, known } => {
                unknown("member", name, known.iter().map(Text::as_str).collect())
            }
            CompileError::UnknownFunction(name) => format!("CEL has no function {}.", quoted(name)),
        };
        Self::compile(text, &domain.fields).map_err(|compile_errors| {
            ExpressionError(compile_errors.iter().map(describe).collect::<Vec<_>>().join(" "))
        })
    }

    /// Like `holds`, but `age > 30` simply does not hold of a record with no age.
    pub fn selects<'v>(&self, variable: impl Fn(&str) -> &'v Value) -> Result<bool, ExpressionError> {
        fn has_gap(field: &Field, value: &Value) -> bool {
            let lacks = |item: &Value| field.members().iter().any(|one| has_gap(one, item.member(&one.name)));
            value.is_empty() || value.items().iter().any(lacks)
        }
        let meets_gap = || self.variables.iter().any(|field| has_gap(field, variable(&field.name)));
        self.holds(&variable).or_else(|error| {
            if meets_gap() && !error.0.contains(OVER_BUDGET) { Ok(false) } else { Err(error) }
        })
    }

    /// The hints that can be read off the expression, so that an index can narrow the search. `city == "Lima"
    /// && age > 30` gives one, for `city`.
    pub fn index_hints(&self) -> Vec<IndexHint<'_>> {
        let (mut hints, mut conjuncts) = (Vec::new(), vec![&*self.tree]);
        while let Some(node) = conjuncts.pop() {
            let Expr::Call(call) = &node.expr else { continue };
            match (call.func_name.as_str(), call.target.as_deref(), &call.args[..]) {
                (operators::LOGICAL_AND, None, parts) => conjuncts.extend(parts),
                (operators::EQUALS, None, [left, right]) => {
                    hints.extend(self.hint(left, right).or_else(|| self.hint(right, left)));
                }
                ("startsWith", Some(field), [text]) => {
                    hints.extend(self.hint(field, text).map(|hint| IndexHint { is_prefix: true, ..hint }));
                }
                (operators::IN, None, [item, list]) => {
                    let is_list = |hint: &IndexHint| hint.field.list && hint.field.members().is_empty();
                    hints.extend(self.hint(list, item).filter(is_list));
                }
                _ => {}
            }
        }
        hints
    }

    /// The texts that the expression says a field or member must not have. `city != "Lima"` and `!(city in ["Lima"])`
    /// both give one, for `city`.
    pub fn excluded_texts(&self) -> Vec<(&Field, &str)> {
        let (mut excluded, mut parts) = (Vec::new(), vec![(&*self.tree, false)]);
        while let Some((node, is_negated)) = parts.pop() {
            let Expr::Call(call) = &node.expr else { continue };
            match (call.func_name.as_str(), is_negated, &call.args[..]) {
                (operators::LOGICAL_AND | operators::LOGICAL_OR, _, operands) => {
                    parts.extend(operands.iter().map(|operand| (operand, is_negated)));
                }
                (operators::LOGICAL_NOT, _, [operand]) => parts.push((operand, !is_negated)),
                (operators::NOT_EQUALS, false, [left, right])
                | (operators::EQUALS | operators::IN, true, [left, right]) => {
                    for (path, literal) in [(left, right), (right, left)] {
                        let Some(field) = self.field_at(path) else { continue };
                        excluded.extend(texts_in(literal).into_iter().map(|text| (field, text)));
                    }
                }
                _ => {}
            }
        }
        excluded
    }

    fn field_at(&self, path: &IdedExpr) -> Option<&Field> {
        match &path.expr {
            Expr::Ident(name) => self.variables.iter().find(|field| field.name.as_str() == name),
            Expr::Select(member) => self.field_at(&member.operand)?.member(&member.field),
            _ => None,
        }
    }

    fn hint(&self, mut path: &IdedExpr, literal: &IdedExpr) -> Option<IndexHint<'_>> {
        while let Expr::Select(member) = &path.expr {
            path = &member.operand;
        }
        let (Expr::Ident(name), Expr::Literal(literal)) = (&path.expr, &literal.expr) else { return None };
        let text = match literal {
            LiteralValue::String(text) => text.inner().to_string(),
            LiteralValue::Int(number) => number.inner().to_string(),
            _ => return None,
        };
        Some(IndexHint {
            field: self.variables.iter().find(|field| field.name.as_str() == name)?,
            text,
            is_prefix: false,
        })
    }
}

fn texts_in(literal: &IdedExpr) -> Vec<&str> {
    match &literal.expr {
        Expr::Literal(LiteralValue::String(text)) => vec![text.inner()],
        Expr::List(list) => list.elements.iter().flat_map(texts_in).collect(),
        _ => Vec::new(),
    }
}
