//! A domain's fields and rules, as a universe's descriptor gives them.

use crosstie_model::{Condition, Domain, FieldPath, FieldType, Text, TitlePart};

use crate::{
    layout::{FieldLayout, Layout},
    xml::Element,
};

pub(super) fn fields(layout: &Layout) -> Element {
    let title = layout.title_parts().into_iter().filter_map(|part| match part {
        TitlePart::Value(path) => Some(path.iter().map(Text::as_str).collect::<Vec<_>>().join(".")),
        TitlePart::Text(_) => None,
    });
    let (title, root) = (title.collect::<Vec<_>>(), format!("/{}", layout.element));
    let id = Element::new("xs:element").set("name", "id").set("type", "xs:string").set("minOccurs", 0);
    let entity = container(&layout.element, [id].into_iter().chain(layout.nodes.iter().map(schema)));
    let schema = Element::new("xs:schema").set("xmlns:xs", "http://www.w3.org/2001/XMLSchema").with(entity);
    Element::new("layout")
        .set("idXPath", format!("{root}/id"))
        .with(
            Element::new("model")
                .set("name", &layout.element)
                .with_all(layout.nodes.iter().map(|node| element(node, &title))),
        )
        .with(Element::new("deletedElements"))
        .leaf("xsd", schema.to_document().trim_end())
        .with_all(layout.nodes.iter().flat_map(|node| flat(node, &root, None, &title)))
}

fn element(node: &FieldLayout, title: &[String]) -> Element {
    let named = Element::new("element").set("name", if node.field.list { &node.item } else { &node.element });
    let element = typed(named, node, title)
        .set("repeatable", node.field.list)
        .with_all(node.members.iter().map(|member| element(member, title)));
    if !node.field.list {
        return element;
    }
    element
        .set("collectionTag", &node.element)
        .set("collectionPrettyName", &node.field.name)
        .set("collectionUniqueId", node.collection_id())
        .set("collectionMatchType", identified_by(node))
        .set("collectionMatchKeys", keys(node).join(","))
}

fn flat(node: &FieldLayout, parent: &str, collection: Option<&str>, title: &[String]) -> Vec<Element> {
    let (mut fields, mut xpath, mut collection) =
        (Vec::new(), format!("{parent}/{}", node.element), collection);
    if node.field.list {
        (xpath, collection) = (format!("{xpath}/{}", node.item), Some(node.collection_id()));
        let whole = Element::new("field")
            .set("xpath", &xpath)
            .set("uniqueId", node.collection_id())
            .set("prettyName", &node.field.name);
        fields.push(
            whole
                .set("type", "COLLECTION")
                .set("collectionMatchType", identified_by(node))
                .leaves("matchKey", keys(node)),
        );
    }
    if !node.is_group() {
        fields.push(
            typed(Element::new("field").set("xpath", &xpath), node, title)
                .set_some("collectionId", collection),
        );
    }
    fields.extend(node.members.iter().flat_map(|member| flat(member, &xpath, collection, title)));
    fields
}

fn typed(element: Element, node: &FieldLayout, title: &[String]) -> Element {
    let (kind, values, is_enforced): (_, &[Text], _) = match &node.field.kind {
        FieldType::Text { .. } => ("STRING", &[], false),
        FieldType::Integer => ("INTEGER", &[], false),
        FieldType::Decimal => ("FLOAT", &[], false),
        FieldType::Boolean => ("BOOLEAN", &[], false),
        FieldType::Date => ("DATE", &[], false),
        FieldType::DateTime => ("DATETIME", &[], false),
        FieldType::Time => ("TIME", &[], false),
        FieldType::Enum { values } => ("ENUMERATION", values, false),
        FieldType::Reference(reference) => ("REFERENCE", &[], reference.enforce_incoming),
        FieldType::Group { .. } => ("CONTAINER", &[], false),
    };
    element
        .set("prettyName", &node.field.name)
        .set("uniqueId", &node.id)
        .set("type", kind)
        .set("required", node.field.required)
        .set("titleField", title.contains(&node.path))
        .set("enforceIntegrity", is_enforced)
        .leaves("value", values)
}

/// The unique IDs of the fields that identify an item of a list. A simple value identifies itself.
fn keys<'n>(node: &'n FieldLayout) -> Vec<&'n str> {
    let members = node.members.iter().filter(|member| node.field.key().contains(&member.field.name));
    if node.is_group() { members.map(|member| member.id.as_str()).collect() } else { vec![&node.id] }
}

fn identified_by(node: &FieldLayout) -> &'static str {
    if keys(node).is_empty() { "OCCURRENCE" } else { "KEY" }
}

fn schema(node: &FieldLayout) -> Element {
    let one = |name: &str| match node.is_group() {
        true => container(name, node.members.iter().map(schema)),
        false => Element::new("xs:element").set("name", name).set("type", "xs:string"),
    };
    match node.field.list {
        true => container(&node.element, [one(&node.item).set("minOccurs", 0).set("maxOccurs", "unbounded")]),
        false => one(&node.element),
    }
    .set("minOccurs", 0)
}

fn container(name: &str, members: impl IntoIterator<Item = Element>) -> Element {
    let sequence = Element::new("xs:sequence").with_all(members);
    Element::new("xs:element").set("name", name).with(Element::new("xs:complexType").with(sequence))
}

pub(super) fn match_rules(layout: &Layout) -> Element {
    let rounds = layout.domain.rules.iter().map(|rule| {
        let whole = match &rule.condition {
            group @ (Condition::All(_) | Condition::Any(_) | Condition::Not(_)) => group.clone(),
            single => Condition::All(vec![single.clone()]),
        };
        Element::new("round").with(Element { name: "matchrule".into(), ..expression(layout, &whole) })
    });
    Element::new("matchconfig").set("xmlns:xsi", "http://www.w3.org/2001/XMLSchema-instance").with_all(rounds)
}

fn expression(layout: &Layout, condition: &Condition) -> Element {
    let rule =
        |kind, operator| Element::new("nestedExpression").set("xsi:type", kind).set("operator", operator);
    let group = |operator, parts: &[Condition]| {
        rule("GroupingRule", operator).with_all(parts.iter().map(|part| expression(layout, part)))
    };
    let input = |side, path: &FieldPath| {
        let start = layout.nodes.iter().find(|node| node.field.id == path.field);
        let node = path
            .members
            .iter()
            .fold(start, |group, name| group?.members.iter().find(|member| member.field.name == *name));
        Element::new("input")
            .set("xsi:type", "UniqueIdRuleInput")
            .set("type", side)
            .set_some("uniqueId", node.map(|node| &node.id))
    };
    let compare = |operator, field, against| {
        rule("ExpressionRule", operator).with(input("INCOMING", field)).with(input("EXISTING", against))
    };
    match condition {
        Condition::All(parts) => group("AND", parts),
        Condition::Any(parts) => group("OR", parts),
        Condition::Not(part) => group("NOT", std::slice::from_ref(part)),
        Condition::Same { field, against, case_sensitive: true } => compare("STRICT_EQUALS", field, against),
        Condition::Same { field, against, .. } => compare("EQUALS", field, against),
        Condition::Similar { field, against, .. } => compare("IS_SIMILAR_TO", field, against),
        Condition::Equals { field, .. } => compare("EQUALS", field, field),
    }
}

pub(super) fn quality_steps(domain: &Domain) -> Element {
    let step = |number| {
        Element::new("step")
            .set("id", number)
            .set("name", format!("Quality rule {number}"))
            .set("stepType", "BUSINESS_RULES")
    };
    Element::new("dataquality").with_all((1..=domain.quality.len()).map(step))
}
