//! Translates a business rule into a CEL expression. DataHub reads an absent field as empty text where CEL
//! has null, so most of the work is guarding against null.

use crosstie_model::{FieldType, Moment};

use super::{functions, quoted, yaml::literal};
use crate::{
    layout::{FieldLayout, Layout},
    xml::Element,
};

/// The error says why there is no translation.
pub(super) type Translated<T = String> = Result<T, String>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Text,
    Integer,
    Decimal,
    Boolean,
    Instant,
}

/// One side of a comparison, or an argument.
#[derive(Clone)]
pub(super) enum Term {
    Fixed(String),
    /// It can be evaluated only if none of `nullable` is null.
    Computed {
        cel: String,
        kind: Kind,
        nullable: Vec<String>,
    },
}

impl Term {
    pub fn of_text(cel: String) -> Self {
        Self::Computed { cel, kind: Kind::Text, nullable: Vec::new() }
    }

    pub fn of_field(node: &FieldLayout) -> Translated<Self> {
        let kind = match node.field.kind {
            _ if node.is_repeated || node.is_group() => {
                return Err(format!("{} holds more than one value", quoted(&node.id)));
            }
            FieldType::Integer => Kind::Integer,
            FieldType::Decimal => Kind::Decimal,
            FieldType::Boolean => Kind::Boolean,
            FieldType::DateTime => Kind::Instant,
            _ => Kind::Text,
        };
        let groups = node.path.match_indices('.').map(|(end, _)| node.path[..end].to_string());
        Ok(Self::Computed {
            cel: node.path.clone(),
            kind,
            nullable: groups.chain([node.path.clone()]).collect(),
        })
    }

    pub fn nullable(&self) -> &[String] {
        match self {
            Self::Fixed(_) => &[],
            Self::Computed { nullable, .. } => nullable,
        }
    }

    /// An expression for the term as text, which is empty if the term is null.
    pub fn text(&self) -> String {
        match self {
            Self::Fixed(text) => literal(text),
            Self::Computed { cel, kind: Kind::Text, .. } => self.or_else("\"\"", cel),
            Self::Computed { cel, .. } => self.or_else("\"\"", &format!("string({cel})")),
        }
    }

    /// An expression that gives `absent` if any field in the term is null, and `then` otherwise.
    pub fn or_else(&self, absent: &str, then: &str) -> String {
        if self.nullable().is_empty() {
            then.into()
        } else {
            format!("({} ? {absent} : {then})", any_null(self.nullable()))
        }
    }

    /// An expression for the term as a double. Text that is not a number fails when it is evaluated.
    pub fn number(&self) -> Option<String> {
        match self {
            Self::Fixed(text) => text
                .trim()
                .parse::<f64>()
                .ok()
                .filter(|number| number.is_finite())
                .map(|number| format!("{number:?}")),
            Self::Computed { cel, kind: Kind::Decimal, .. } => Some(cel.clone()),
            Self::Computed { cel, kind: Kind::Integer | Kind::Text, .. } => Some(format!("double({cel})")),
            Self::Computed { .. } => None,
        }
    }

    fn kind(&self) -> Option<Kind> {
        if let Self::Computed { kind, .. } = self { Some(*kind) } else { None }
    }

    /// An expression for the term that can be compared with a value of kind `other`, if there is one.
    fn beside(&self, other: Kind) -> Option<String> {
        match (self, other) {
            (Self::Computed { cel, kind, .. }, _) if *kind == other => Some(cel.clone()),
            (Self::Computed { kind: Kind::Integer, .. } | Self::Fixed(_), Kind::Decimal) => self.number(),
            (Self::Fixed(text), Kind::Text) => (!text.is_empty()).then(|| literal(text)),
            (Self::Fixed(text), Kind::Integer) => {
                text.trim().parse::<i64>().ok().map(|number| number.to_string())
            }
            (Self::Fixed(text), Kind::Boolean) => {
                text.trim().to_lowercase().parse::<bool>().ok().map(|value| value.to_string())
            }
            (Self::Fixed(text), Kind::Instant) => {
                text.parse::<Moment>().ok().map(|at| format!("timestamp(\"{at}\")"))
            }
            _ => None,
        }
    }
}

pub(super) fn any_null(names: &[String]) -> String {
    names.iter().map(|name| format!("{name} == null")).collect::<Vec<_>>().join(" || ")
}

fn none_null(names: &[String]) -> String {
    names.iter().map(|name| format!("{name} != null")).collect::<Vec<_>>().join(" && ")
}

/// Joins conditions with `&&` or `||`. A part gets brackets only if it contains the other connective.
pub(super) fn joined(parts: Vec<String>, connective: &str) -> String {
    let (other, is_alone) = (if connective == "&&" { " || " } else { " && " }, parts.len() == 1);
    let parts = parts
        .into_iter()
        .map(|part| if part.contains(other) && !is_alone { format!("({part})") } else { part });
    parts.collect::<Vec<_>>().join(&format!(" {connective} "))
}

pub(super) fn field<'l>(layout: &'l Layout, id: &str) -> Translated<&'l FieldLayout<'l>> {
    layout.field_with_id(id).ok_or_else(|| format!("no field has the unique ID {}", quoted(id)))
}

/// Translates the `businessRule` within `owner`. None if it has no condition.
pub(super) fn condition_of(layout: &Layout, owner: &Element) -> Option<Translated> {
    let rule = owner.first("businessRule")?;
    let conditions = rule.first("conditions").filter(|conditions| !conditions.children.is_empty())?;
    Some(Rule { layout, rule }.group(conditions))
}

/// Finds the conditions such as `zip > 100` on a text field, which compare as text and so may surprise. Each
/// comes with its field's path.
pub(super) fn ordering_text<'r>(
    layout: &Layout,
    rule: &'r Element,
    group: &'r Element,
) -> Vec<(&'r Element, String)> {
    let orders = group
        .attribute("operator")
        .is_some_and(|operator| operator.starts_with("LESS") || operator.starts_with("GREATER"));
    let whole = Rule { layout, rule };
    let own = whole.fixed_beside(group).filter(|(node, value)| {
        orders && matches!(node.field.kind, FieldType::Text { .. }) && value.parse::<f64>().is_ok()
    });
    let within = group.children.iter().flat_map(|part| ordering_text(layout, rule, part));
    own.map(|(node, _)| (group, node.path.clone())).into_iter().chain(within).collect()
}

struct Rule<'r> {
    layout: &'r Layout<'r>,
    rule: &'r Element,
}

impl Rule<'_> {
    fn group(&self, group: &Element) -> Translated {
        let parts = group
            .children
            .iter()
            .map(|part| if part.is("condition") { self.condition(part) } else { self.group(part) });
        let parts = parts.collect::<Translated<Vec<_>>>()?;
        match group.attribute("topLevelOperator").or(group.attribute("operator")).unwrap_or("AND") {
            _ if parts.is_empty() => Err(format!("<{}> holds no condition", group.name)),
            "AND" => Ok(joined(parts, "&&")),
            "OR" => Ok(joined(parts, "||")),
            other => Err(unknown_operator(other)),
        }
    }

    fn condition(&self, condition: &Element) -> Translated {
        let (first, second) = (self.term(condition, "firstInput")?, || self.term(condition, "secondInput"));
        let sign = match condition.attribute("operator").unwrap_or_default() {
            "IS_EMPTY" | "IS_NULL" => return Ok(compare(&first, "==", &Term::Fixed(String::new()))),
            "IS_NOT_EMPTY" | "IS_NOT_NULL" => return Ok(compare(&first, "!=", &Term::Fixed(String::new()))),
            "CONTAINS" => return Ok(search(&first, "contains", &second()?)),
            "NOT_CONTAINS" => return Ok(format!("!({})", search(&first, "contains", &second()?))),
            "STARTS_WITH" => return Ok(search(&first, "startsWith", &second()?)),
            "EQUAL" | "EQUALS" => "==",
            "NOT_EQUAL" | "NOT_EQUALS" => "!=",
            "LESS_THAN" => "<",
            "GREATER_THAN" => ">",
            "LESS_OR_EQUAL" | "LESS_THAN_EQUAL" => "<=",
            "GREATER_OR_EQUAL" | "GREATER_THAN_EQUAL" => ">=",
            other => return Err(unknown_operator(other)),
        };
        if self.fixed_beside(condition).is_some_and(|(node, value)| node.is_reference() && !value.is_empty())
        {
            return Err("it compares a reference with a fixed ID, and records get new IDs".into());
        }
        Ok(compare(&first, sign, &second()?))
    }

    /// The field and the value, if the condition compares just those.
    fn fixed_beside<'c>(&self, condition: &'c Element) -> Option<(&FieldLayout<'_>, &'c str)> {
        let (fixed, other): (Vec<_>, Vec<_>) =
            condition.children.iter().partition(|side| side.attribute("type") == Some("Static"));
        let id = input(self.rule, other.first()?.attribute("key")?)?.attribute("fieldUniqueId")?;
        Some((self.layout.field_with_id(id)?, fixed.first()?.attribute("value")?))
    }

    fn term(&self, condition: &Element, side: &str) -> Translated<Term> {
        let side = condition.first(side).ok_or_else(|| format!("a condition has no <{side}>"))?;
        if side.attribute("type").is_some_and(|kind| kind.eq_ignore_ascii_case("Static")) {
            return Ok(Term::Fixed(side.exact_attribute("value").unwrap_or_default().into()));
        }
        let key = side.attribute("key").unwrap_or_default();
        let input = input(self.rule, key).ok_or_else(|| format!("no input has the key {}", quoted(key)))?;
        match input.first("function") {
            Some(function) => functions::call(
                self.layout,
                function,
                side.attribute("outputFieldName").or(side.attribute("outputfieldname")),
            ),
            None => Term::of_field(field(self.layout, input.attribute("fieldUniqueId").unwrap_or_default())?),
        }
    }
}

pub(super) fn input<'r>(rule: &'r Element, key: &str) -> Option<&'r Element> {
    rule.all("inputs/input").into_iter().find(|input| input.attribute("key") == Some(key))
}

pub(super) fn unknown_operator(operator: &str) -> String {
    format!("the operator {} is not known", quoted(operator))
}

/// Values of one kind compare as that kind, and others as text. An absent value is less than any other, as
/// empty text is.
fn compare(first: &Term, sign: &str, second: &Term) -> String {
    let (absent, is_blank) = (first.nullable(), matches!(second, Term::Fixed(text) if text.is_empty()));
    let as_text = format!("{} {sign} {}", first.text(), second.text());
    let kinds = [first.kind(), second.kind()];
    let as_numbers = kinds.contains(&Some(Kind::Integer)).then_some(Kind::Decimal);
    let mut candidates = kinds.into_iter().flatten().chain(as_numbers);
    let typed =
        candidates.find_map(|kind| Some(format!("{} {sign} {}", first.beside(kind)?, second.beside(kind)?)));
    let is_plain_field = matches!(first, Term::Computed { cel, .. } if absent == [cel.clone()]);
    match (typed, second, sign) {
        (_, _, "==") if is_blank && !absent.is_empty() => any_null(absent),
        (_, _, "!=") if is_blank && !absent.is_empty() => none_null(absent),
        (None, ..) => as_text,
        (Some(typed), Term::Fixed(_), "==" | "!=") if is_plain_field && !typed.starts_with("double(") => {
            typed
        }
        (Some(typed), ..) if absent.is_empty() && second.nullable().is_empty() => typed,
        (Some(typed), Term::Fixed(_), "!=" | "<" | "<=") => format!("{} || {typed}", any_null(absent)),
        (Some(typed), Term::Fixed(_), _) => format!("{} && {typed}", none_null(absent)),
        (Some(_), ..) if kinds.contains(&Some(Kind::Text)) => as_text,
        (Some(typed), ..) => {
            format!("({} ? {as_text} : {typed})", any_null(&[absent, second.nullable()].concat()))
        }
    }
}

fn search(text: &Term, function: &str, part: &Term) -> String {
    match (text, part) {
        (Term::Computed { cel, kind: Kind::Text, nullable }, Term::Fixed(fixed))
            if !nullable.is_empty() && !fixed.is_empty() =>
        {
            format!("{} && {cel}.{function}({})", none_null(nullable), part.text())
        }
        _ => format!("{}.{function}({})", text.text(), part.text()),
    }
}
