//! Translates a request's `<filter>` and `<sort>` into the hub's `RecordQuery`.

use std::ops::RangeInclusive;

use crosstie_hub::{Criterion, Operator, Order, RecordQuery, SortKey};
use crosstie_model::FieldType;

use super::{
    ApiResult, Request,
    request::{parse_keyword, quoted},
};
use crate::{layout::FieldLayout, vocabulary, xml::Element};

const MAX_IDS: usize = 100;
const MAX_CRITERIA: usize = 200;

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
pub(super) fn selection(request: &Request, body: &Element) -> ApiResult<RecordQuery> {
    let Some(filter) = body.single("filter")? else { return Ok(RecordQuery::default()) };
    filter.expect_only(CRITERIA)?;
    if let Some(ids) = filter.first("recordIds") {
        return Ok(RecordQuery { ids: Some(record_ids(ids)?), ..RecordQuery::default() });
    }
    if filter.children.len() > MAX_CRITERIA {
        return Err(filter.refuse(&format!("has over {MAX_CRITERIA} criteria. Ask in several requests")));
    }
    let criteria = filter.children.iter().filter_map(|element| criterion(request, element).transpose());
    Ok(RecordQuery {
        join: filter.join()?,
        criteria: criteria.collect::<ApiResult<_>>()?,
        ..RecordQuery::default()
    })
}

pub(super) fn record_ids(parent: &Element) -> ApiResult<Vec<String>> {
    match parent.texts_at("recordId") {
        ids if (1..=MAX_IDS).contains(&ids.len()) => Ok(ids.into_iter().map(String::from).collect()),
        ids => {
            Err(parent.refuse(&format!("has {} record IDs. Give it 1 to {MAX_IDS} of <recordId>", ids.len())))
        }
    }
}

/// None for a range of dates with neither end, which restricts nothing.
fn criterion(request: &Request, element: &Element) -> ApiResult<Option<Criterion>> {
    Ok(Some(match element.name.as_str() {
        "createdDate" => return Ok(element.range()?.map(Criterion::Created)),
        "updatedDate" => return Ok(element.range()?.map(Criterion::Changed)),
        "fieldValue" => field_value(request, element)?,
        "tags" => {
            element.required_text("tagName")?;
            Criterion::Tagged(element.texts_at("tagName").into_iter().map(vocabulary::hub_name).collect())
        }
        "creatingSourceId" => Criterion::CreatedBy(
            vocabulary::hub_source(element.text().ok_or_else(|| element.refuse("is blank. Name a source"))?)
                .into(),
        ),
        "sourceLink" => {
            let source = element.required_text("sourceId")?.into();
            match parse_keyword(
                "linkType",
                element.required_text("linkType")?,
                &[("LINKED", true), ("NOT_LINKED", false)],
            )? {
                true => Criterion::Linked(source),
                false => Criterion::NotLinked(source),
            }
        }
        _ => {
            let node = request.field(element.required_text("fieldId")?)?;
            if !node.is_reference() {
                return Err(element.refuse(&format!("names {}, which is no reference", quoted(&node.id))));
            }
            let source = Some(element.required_text("sourceId")?).filter(|&source| source != "@all");
            Criterion::Pending { field: node.path.clone(), source: source.map(String::from) }
        }
    }))
}

fn field_value(request: &Request, element: &Element) -> ApiResult<Criterion> {
    let (node, word) =
        (request.field(element.required_text("fieldId")?)?, element.required_text("operator")?);
    let operator = parse_keyword("an operator", word, OPERATORS)?;
    let counts = operand_counts(node, operator).ok_or_else(|| {
        let fitting = OPERATORS.iter().filter(|(_, operator)| operand_counts(node, *operator).is_some());
        let fitting = fitting.map(|&(word, _)| word).collect::<Vec<_>>().join(", ");
        let remedy = if fitting.is_empty() {
            "Name a field within it".into()
        } else {
            format!("Use one of {fitting}")
        };
        element.refuse(&format!("cannot apply {word} to {}. {remedy}", quoted(&node.id)))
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

/// How many values the operator takes, or None if DataHub does not allow it on this type of field.
fn operand_counts(node: &FieldLayout, operator: Operator) -> Option<RangeInclusive<usize>> {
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

pub(super) fn order(request: &Request, body: &Element) -> ApiResult<Vec<Order>> {
    let mut order: Vec<Order> = Vec::new();
    body.single("sort")?.map_or(Ok(()), |sort| sort.expect_only(&["sortField"]))?;
    for element in body.all("sort/sortField") {
        let by = match element.required_text("fieldId")? {
            "@createdDate" => SortKey::Created,
            "@updatedDate" => SortKey::Changed,
            id => match request.field(id)? {
                node if node.is_plain() => SortKey::Field(node.path.clone()),
                _ => {
                    return Err(element.refuse(&format!(
                        "cannot sort by {}. Name a field that is no reference, and in no collection",
                        quoted(id)
                    )));
                }
            },
        };
        let is_descending = parse_keyword(
            "a direction",
            element.text_at("direction").unwrap_or("ASC"),
            &[("ASC", false), ("DESC", true)],
        )?;
        // A repeated key cannot change the order, and would only lengthen every record's sort key.
        if order.iter().all(|earlier| earlier.by != by) {
            order.push(Order { by, is_descending });
        }
    }
    Ok(order)
}
