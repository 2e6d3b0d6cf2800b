//! Reads the criteria and the order by which records are chosen.

use std::ops::RangeInclusive;

use crosstie_hub::{Criterion, Operator, Order, RecordQuery, SortKey};
use crosstie_model::FieldType;

use super::{
    Answer, Request,
    request::{meaning, shown},
};
use crate::{layout::Node, words, xml::Element};

const MOST_IDS: usize = 100;
const MOST_CRITERIA: usize = 200;

const CRITERIA: &[&str] = &[
    "createdDate",
    "updatedDate",
    "recordIds",
    "fieldValue",
    "tags",
    "creatingSourceId",
    "sourceLink",
    "unresolvedReference",
];

const OPERATORS: &[(&str, Operator)] = &[
    ("EQUALS", Operator::Equals),
    ("NOT_EQUALS", Operator::NotEquals),
    ("IS_NULL", Operator::IsEmpty),
    ("IS_NOT_NULL", Operator::IsNotEmpty),
    ("CONTAINS", Operator::Contains),
    ("STARTS_WITH", Operator::StartsWith),
    ("ENDS_WITH", Operator::EndsWith),
    ("GREATER_THAN", Operator::GreaterThan),
    ("GREATER_THAN_EQUAL", Operator::AtLeast),
    ("LESS_THAN", Operator::LessThan),
    ("LESS_THAN_EQUAL", Operator::AtMost),
    ("BETWEEN", Operator::Between),
    ("IS_INVALID", Operator::IsInvalid),
];

/// The records that the body's `filter` chooses. Without one, that is all of them.
pub(super) fn selection(request: &Request, body: &Element) -> Answer<RecordQuery> {
    let Some(filter) = body.single("filter")? else { return Ok(RecordQuery::default()) };
    filter.expect_only(CRITERIA)?;
    if let Some(ids) = filter.first("recordIds") {
        return Ok(RecordQuery { ids: Some(record_ids(ids)?), ..RecordQuery::default() });
    }
    if filter.children.len() > MOST_CRITERIA {
        return Err(filter.refuse(&format!("has over {MOST_CRITERIA} criteria. Ask in several requests")));
    }
    let criteria = filter.children.iter().filter_map(|element| criterion(request, element).transpose());
    Ok(RecordQuery {
        join: filter.join()?,
        criteria: criteria.collect::<Answer<_>>()?,
        ..RecordQuery::default()
    })
}

pub(super) fn record_ids(parent: &Element) -> Answer<Vec<String>> {
    match parent.texts_at("recordId") {
        ids if (1..=MOST_IDS).contains(&ids.len()) => Ok(ids.into_iter().map(String::from).collect()),
        ids => {
            Err(parent
                .refuse(&format!("has {} record IDs. Give it 1 to {MOST_IDS} of <recordId>", ids.len())))
        }
    }
}

/// None for a period with neither end, which asks nothing.
fn criterion(request: &Request, element: &Element) -> Answer<Option<Criterion>> {
    Ok(Some(match element.name.as_str() {
        "createdDate" => return Ok(element.range()?.map(Criterion::Created)),
        "updatedDate" => return Ok(element.range()?.map(Criterion::Changed)),
        "fieldValue" => field_value(request, element)?,
        "tags" => {
            element.need("tagName")?;
            Criterion::Tagged(element.texts_at("tagName").into_iter().map(words::own_name).collect())
        }
        "creatingSourceId" => Criterion::CreatedBy(
            words::own_source(element.text().ok_or_else(|| element.refuse("is blank. Name a source"))?)
                .into(),
        ),
        "sourceLink" => {
            let source = element.need("sourceId")?.into();
            match meaning("linkType", element.need("linkType")?, &[("LINKED", true), ("NOT_LINKED", false)])?
            {
                true => Criterion::Linked(source),
                false => Criterion::NotLinked(source),
            }
        }
        _ => {
            let node = request.field(element.need("fieldId")?)?;
            if !node.is_reference() {
                return Err(element.refuse(&format!("names {}, which is no reference", shown(&node.id))));
            }
            let source = Some(element.need("sourceId")?).filter(|&source| source != "@all");
            Criterion::Pending { field: node.path.clone(), source: source.map(String::from) }
        }
    }))
}

fn field_value(request: &Request, element: &Element) -> Answer<Criterion> {
    let (node, word) = (request.field(element.need("fieldId")?)?, element.need("operator")?);
    let operator = meaning("an operator", word, OPERATORS)?;
    let counts = operand_counts(node, operator).ok_or_else(|| {
        let fitting = OPERATORS.iter().filter(|(_, operator)| operand_counts(node, *operator).is_some());
        let fitting = fitting.map(|&(word, _)| word).collect::<Vec<_>>().join(", ");
        let remedy = if fitting.is_empty() {
            "Name a field within it".into()
        } else {
            format!("Use one of {fitting}")
        };
        element.refuse(&format!("cannot apply {word} to {}. {remedy}", shown(&node.id)))
    })?;
    let operands: Vec<_> = element.texts_at("value").into_iter().map(String::from).collect();
    if !counts.contains(&operands.len()) {
        let (given, needed) = (operands.len(), counts.start());
        return Err(
            element.refuse(&format!("has {given} values that are not blank, and {word} takes {needed}"))
        );
    }
    Ok(Criterion::Value { field: node.path.clone(), operator, values: operands })
}

/// None where the protocol has no such operator for the field.
fn operand_counts(node: &Node, operator: Operator) -> Option<RangeInclusive<usize>> {
    use {FieldType as Type, Operator::*};
    Some(match (operator, &node.field.kind) {
        (_, Type::Group { .. }) => return None,
        (Equals, Type::Enum { .. }) => 1..=usize::MAX,
        (Equals, _) | (Contains | StartsWith | EndsWith, Type::Text { .. }) => 1..=1,
        (GreaterThan | AtLeast | LessThan | AtMost, Type::Integer | Type::Decimal) => 1..=1,
        (NotEquals, _) if node.is_plain() => 1..=1,
        (IsEmpty | IsNotEmpty, _) if node.is_plain() => 0..=0,
        (IsInvalid, Type::Enum { .. }) => 0..=0,
        (Between, Type::Date | Type::DateTime | Type::Time) => 2..=2,
        _ => return None,
    })
}

pub(super) fn order(request: &Request, body: &Element) -> Answer<Vec<Order>> {
    let mut order: Vec<Order> = Vec::new();
    body.single("sort")?.map_or(Ok(()), |sort| sort.expect_only(&["sortField"]))?;
    for element in body.all("sort/sortField") {
        let by = match element.need("fieldId")? {
            "@createdDate" => SortKey::Created,
            "@updatedDate" => SortKey::Changed,
            id => match request.field(id)? {
                node if node.is_plain() => SortKey::Field(node.path.clone()),
                _ => {
                    return Err(element.refuse(&format!(
                        "cannot sort by {}. Name a field that is no reference, and in no collection",
                        shown(id)
                    )));
                }
            },
        };
        let is_descending = meaning(
            "a direction",
            element.text_at("direction").unwrap_or("ASC"),
            &[("ASC", false), ("DESC", true)],
        )?;
        // A key that stands again decides nothing, and would lengthen every record's place.
        if order.iter().all(|earlier| earlier.by != by) {
            order.push(Order { by, is_descending });
        }
    }
    Ok(order)
}
