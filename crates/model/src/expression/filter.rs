//! An expression that chooses among records.

use cel::{
    IdedExpr,
    common::ast::{Expr, LiteralValue, operators},
};

use super::{Expression, ExpressionError, Flaw, OVER_BUDGET};
use crate::{
    Domain, Field, Text, Value,
    names::{quoted, suggestion},
};

/// Text that a field's value must be, start with or have as an item, if the expression is to hold.
pub struct Demand<'e> {
    pub field: &'e Field,
    pub text: String,
    pub is_start: bool,
}

impl Expression {
    /// For an expression that is no part of the model.
    pub fn over(domain: &Domain, text: &str) -> Result<Self, ExpressionError> {
        let unknown = |what, name: &str, known: Vec<&str>| {
            format!("there is no {what} {}. {}", quoted(name), suggestion(name, known).unwrap_or_default())
        };
        let describe = |flaw: &Flaw| match flaw {
            Flaw::Syntax(reason) => format!("{reason}. Write CEL, like city == \"Lima\" && age >= 18."),
            Flaw::UnknownVariable(name) => {
                unknown("field", name, domain.fields.iter().map(|field| field.name.as_str()).collect())
            }
            Flaw::UnknownMember { name, known } => {
                unknown("member", name, known.iter().map(Text::as_str).collect())
            }
            Flaw::UnknownFunction(name) => format!("CEL has no function {}.", quoted(name)),
        };
        Self::compile(text, &domain.fields)
            .map_err(|flaws| ExpressionError(flaws.iter().map(describe).collect::<Vec<_>>().join(" ")))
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

    /// What its form alone shows of the records that it selects, so that an index can find them.
    pub fn demands(&self) -> Vec<Demand<'_>> {
        let (mut demands, mut conjuncts) = (Vec::new(), vec![&*self.tree]);
        while let Some(node) = conjuncts.pop() {
            let Expr::Call(call) = &node.expr else { continue };
            match (call.func_name.as_str(), call.target.as_deref(), &call.args[..]) {
                (operators::LOGICAL_AND, None, parts) => conjuncts.extend(parts),
                (operators::EQUALS, None, [left, right]) => {
                    demands.extend(self.demand(left, right).or_else(|| self.demand(right, left)));
                }
                ("startsWith", Some(field), [text]) => {
                    demands
                        .extend(self.demand(field, text).map(|demand| Demand { is_start: true, ..demand }));
                }
                (operators::IN, None, [item, list]) => {
                    let is_list = |demand: &Demand| demand.field.list && demand.field.members().is_empty();
                    demands.extend(self.demand(list, item).filter(is_list));
                }
                _ => {}
            }
        }
        demands
    }

    fn demand(&self, mut path: &IdedExpr, literal: &IdedExpr) -> Option<Demand<'_>> {
        while let Expr::Select(member) = &path.expr {
            path = &member.operand;
        }
        let (Expr::Ident(name), Expr::Literal(literal)) = (&path.expr, &literal.expr) else { return None };
        let text = match literal {
            LiteralValue::String(text) => text.inner().to_string(),
            LiteralValue::Int(number) => number.inner().to_string(),
            _ => return None,
        };
        Some(Demand {
            field: self.variables.iter().find(|field| field.name.as_str() == name)?,
            text,
            is_start: false,
        })
    }
}
