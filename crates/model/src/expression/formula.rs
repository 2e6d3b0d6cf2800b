//! The expressions of flows. Unlike an `Expression`, a `Formula` reads an item of JSON whose fields are not
//! declared anywhere.

use std::{collections::HashMap, sync::Arc};

use cel::{
    IdedExpr, Value as Cel,
    common::ast::{Expr, LiteralValue, operators},
    objects::Key,
};
use serde_json::{Number, Value as Json};

use super::{
    CompileError, ExpressionError, NumberMode,
    compile::compile,
    context, failure, number,
    rewrite::{ARITHMETIC, children, rewritten},
    run,
};
use crate::{
    flow::{Path, key_in},
    input::unreadable,
};

/// The variable that holds the whole item, so that `item["first name"]` can reach a field whose name is no
/// identifier.
const WHOLE: &str = "item";

#[derive(Clone, Debug)]
pub struct Formula {
    text: String,
    body: Body,
    variables: Vec<String>,
    uses: Uses,
}

/// How the formula uses the item's fields. A file connector needs this to know which columns hold numbers.
#[derive(Clone, Debug, Default)]
struct Uses {
    /// The fields that are used in arithmetic.
    numbers: Vec<String>,
    /// The fields that may be returned unchanged, as `price` is in `price != null ? price : 0`.
    copied: Vec<String>,
}

#[derive(Clone, Debug)]
enum Body {
    /// The formula is only a field's name. The value is copied without passing through CEL, which would
    /// reformat a number and reorder an object's members.
    Field(Path),
    /// The ID that these fields make as the parts of a key.
    Key(Vec<Path>),
    Cel(Arc<IdedExpr>),
}

impl Formula {
    pub(crate) fn compile(text: &str) -> Result<Self, Vec<CompileError>> {
        let (mut tree, variables) = compile(text, None)?;
        let mut uses = Uses { numbers: Vec::new(), copied: results(&tree) };
        note_numbers(&mut tree, &mut uses.numbers);
        let field = dotted(&tree).filter(|_| variables != [WHOLE]).and_then(|path| Path::parse(&path));
        Ok(Self {
            text: text.into(),
            body: field.map_or_else(|| Body::Cel(rewritten(&tree, NumberMode::Untyped).into()), Body::Field),
            variables,
            uses,
        })
    }

    pub(crate) fn field(path: Path) -> Self {
        let uses = Uses { numbers: Vec::new(), copied: vec![path.root().into()] };
        Self { text: path.to_string(), variables: vec![path.root().into()], uses, body: Body::Field(path) }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn key(parts: Vec<Path>) -> Self {
        let (text, variables) = (
            Vec::from_iter(parts.iter().map(Path::as_str)).join(", "),
            parts.iter().map(|part| part.root().into()).collect(),
        );
        Self { text, variables, uses: Uses::default(), body: Body::Key(parts) }
    }

    pub(crate) fn number_variables(&self) -> Vec<String> {
        self.uses.numbers.clone()
    }

    pub(crate) fn copied_variables(&self) -> Vec<String> {
        self.uses.copied.clone()
    }

    /// Whether it may read any field, as `item["first name"]` does.
    pub fn names_whole_item(&self) -> bool {
        matches!(self.body, Body::Cel(_)) && self.variables.iter().any(|name| name == WHOLE)
    }

    pub(crate) fn is_same_constant(&self, other: &Self) -> bool {
        self.variables.is_empty() && self.text == other.text
    }

    pub fn as_field(&self) -> Option<&Path> {
        if let Body::Field(path) = &self.body { Some(path) } else { None }
    }

    /// The item's fields that it names.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        let is_field = !matches!(self.body, Body::Cel(_));
        self.variables.iter().map(String::as_str).filter(move |name| is_field || *name != WHOLE)
    }

    /// Whether the item has at least one of the fields that the formula names. A formula that names none
    /// applies to every item.
    pub fn applies_to(&self, item: &Json) -> bool {
        let is_there = |name: &str| self.as_field().map_or(item.get(name), |path| path.value(item)).is_some();
        self.variables().next().is_none() || self.variables().any(is_there)
    }

    /// Like `evaluate`, but returns `None` if the item has none of the fields that the formula names.
    pub fn evaluate_if_present(&self, item: &Json) -> Result<Option<Json>, ExpressionError> {
        match &self.body {
            Body::Field(path) => Ok(path.value(item).cloned()),
            // An item that lacks a part, as a webhook's may, does not say that the key is empty.
            Body::Key(parts) => {
                let is_emptied = parts.iter().any(|part| part.value(item).is_some_and(Json::is_null));
                let is_whole = parts.iter().all(|part| part.value(item).is_some());
                (is_emptied || is_whole).then(|| self.evaluate(item)).transpose()
            }
            Body::Cel(_) => self.applies_to(item).then(|| self.evaluate(item)).transpose(),
        }
    }

    /// A field that the item lacks counts as null.
    pub fn evaluate(&self, item: &Json) -> Result<Json, ExpressionError> {
        let tree = match &self.body {
            Body::Field(path) => return Ok(path.value(item).cloned().unwrap_or_default()),
            Body::Key(parts) => return Ok(key_in(parts, item).into()),
            Body::Cel(tree) => tree,
        };
        let columns = self.uses.numbers.iter().chain(&self.variables);
        if let Some(complaint) = columns.filter_map(|name| item.get(name)).find_map(unreadable::complaint) {
            return Err(ExpressionError(complaint));
        }
        let (mut context, mut first_null) = (context(), None);
        for name in &self.variables {
            let value = item.get(name).or((name == WHOLE).then_some(item)).unwrap_or(&Json::Null);
            first_null = first_null.or(value.is_null().then_some(name.as_str()));
            context.add_variable_from_value(name.as_str(), to_cel(value));
        }
        let result = run(&self.text, tree, &context, first_null)?;
        to_json(&result).ok_or_else(|| failure(&self.text, "gives a value that JSON cannot hold"))
    }

    /// Evaluates the formula as a condition. Null counts as false, and `1` and `"TRUE"` count as true, since
    /// SQL and CSV write flags that way.
    pub fn holds(&self, item: &Json) -> Result<bool, ExpressionError> {
        match self.evaluate(item)?.to_string().to_ascii_lowercase().trim_matches('"') {
            "true" | "1" => Ok(true),
            "false" | "0" | "null" | "" => Ok(false),
            _ => Err(failure(&self.text, "gives neither true nor false")),
        }
    }
}

fn dotted(node: &IdedExpr) -> Option<String> {
    match &node.expr {
        Expr::Ident(name) => Some(name.clone()),
        Expr::Select(select) if !select.test => {
            Some(format!("{}.{}", dotted(&select.operand)?, select.field))
        }
        _ => None,
    }
}

/// The item's fields that a node may give unchanged.
fn results(node: &IdedExpr) -> Vec<String> {
    match &node.expr {
        Expr::Ident(name) => vec![name.clone()],
        Expr::Select(select) if results(&select.operand) == [WHOLE] => vec![select.field.clone()],
        Expr::Call(call) => match (call.func_name.as_str(), call.target.as_deref(), &call.args[..]) {
            (operators::CONDITIONAL, _, [_, one, other]) => [results(one), results(other)].concat(),
            ("trim", Some(text), []) => results(text),
            (
                operators::INDEX,
                _,
                [item, IdedExpr { expr: Expr::Literal(LiteralValue::String(name)), .. }],
            ) if results(item) == [WHOLE] => {
                vec![name.inner().into()]
            }
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

fn note_numbers(node: &mut IdedExpr, numbers: &mut Vec<String>) {
    if let Expr::Call(call) = &node.expr {
        let name = call.func_name.as_str();
        if ["double", "int", "uint"].contains(&name) || name != operators::ADD && ARITHMETIC.contains(&name) {
            numbers.extend(call.args.iter().flat_map(results));
        }
    }
    children(node).into_iter().for_each(|child| note_numbers(child, numbers));
}

pub(super) fn to_cel(value: &Json) -> Cel {
    match value {
        Json::Null => Cel::Null,
        Json::Bool(value) => Cel::Bool(*value),
        Json::Number(number) => {
            NumberMode::Untyped.read(number.as_str()).unwrap_or_else(|| number.as_str().into())
        }
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Json::Object(members) => members
            .iter()
            .map(|(name, value)| (name.as_str(), to_cel(value)))
            .collect::<HashMap<_, _>>()
            .into(),
    }
}

pub(super) fn to_json(value: &Cel) -> Option<Json> {
    Some(match value {
        Cel::Null => Json::Null,
        Cel::Bool(value) => (*value).into(),
        Cel::Int(number) => (*number).into(),
        Cel::UInt(number) => (*number).into(),
        // Write all the digits, because many systems would refuse `1e+20` for a price or an ID.
        Cel::Float(number) if !(1e-5..1e15).contains(&number.abs()) => {
            number.to_string().parse::<Number>().ok()?.into()
        }
        Cel::Float(number) => Number::from_f64(*number)?.into(),
        Cel::Opaque(_) => number::digits(value)?.parse::<Number>().ok()?.into(),
        Cel::String(text) => text.as_str().into(),
        Cel::Bytes(bytes) => std::str::from_utf8(bytes).ok()?.into(),
        Cel::Timestamp(at) => crate::Moment(at.timestamp_micros()).to_string().into(),
        Cel::List(items) => items.iter().map(to_json).collect::<Option<_>>()?,
        Cel::Map(map) => {
            let member = |(key, value): (&Key, &Cel)| match key {
                Key::String(name) => Some((name.to_string(), to_json(value)?)),
                _ => None,
            };
            let mut members: serde_json::Map<_, _> = map.map.iter().map(member).collect::<Option<_>>()?;
            members.sort_keys();
            members.into()
        }
        _ => return None,
    })
}
