//! A record's neighbours as a small graph: what points at it on the left, and what it points at on the right.

use crosstie_hub::{
    Paging, RelationshipQuery,
    view::{Direction, RecordView},
};
use crosstie_model::{Domain, Field, FieldType};
use maud::{Markup, html};
use serde_json::Value as Json;

use crate::{
    context::PageContext,
    error::Result,
    ui::{
        drawing::{NODE_WIDTH, Node, Point, canvas, wire},
        record_names::title_of,
        values::value_in,
        widgets::Tone,
    },
};

const MAX_PER_SIDE: usize = 6;
const GAP: usize = 44;

enum Neighbour {
    Record { id: String, how: String },
    Pending { id: String, field: String },
}

#[derive(Default)]
pub(super) struct Neighbours {
    incoming: Vec<Neighbour>,
    outgoing: Vec<Neighbour>,
    has_more: bool,
}

pub(super) fn read(context: &PageContext, domain: &Domain, record: &RecordView) -> Result<Neighbours> {
    let (model, few) = (&context.deployed.model, Paging { limit: Some(2 * MAX_PER_SIDE), cursor: None });
    let records = context.repo.records(&domain.name);
    let referrers = records.referrers(&record.id, &few)?;
    let relationships = records.relationships(&record.id, &RelationshipQuery::default(), &few)?;
    let mut found = Neighbours {
        has_more: referrers.next.is_some() || relationships.next.is_some(),
        ..Default::default()
    };
    for field in &domain.fields {
        gather(field, &field.name, value_in(&record.fields, field), &mut found.outgoing);
    }
    for relationship in &relationships.items {
        let Some([(start, _), (end, _)]) = model.domain_named(&relationship.domain).and_then(Domain::ends)
        else {
            continue;
        };
        let (far, side) = match relationship.direction {
            Direction::Outgoing => (end, &mut found.outgoing),
            Direction::Incoming => (start, &mut found.incoming),
        };
        let id =
            value_in(&relationship.record.fields, far)["record"].as_str().unwrap_or(&relationship.record.id);
        side.push(Neighbour::Record { id: id.into(), how: relationship.domain.clone() });
    }
    let is_drawn = |id: &str| relationships.items.iter().any(|relationship| relationship.record.id == id);
    for referrer in
        referrers.items.into_iter().filter(|referrer| !referrer.end_dated && !is_drawn(&referrer.record))
    {
        let how = format!("{}.{}", referrer.domain, referrer.fields.join(", "));
        found.incoming.push(Neighbour::Record { id: referrer.record, how });
    }
    for side in [&mut found.incoming, &mut found.outgoing] {
        found.has_more |= side.len() > MAX_PER_SIDE;
        side.truncate(MAX_PER_SIDE);
    }
    Ok(found)
}

/// A record that several fields refer to is drawn once.
fn gather(field: &Field, path: &str, value: &Json, found: &mut Vec<Neighbour>) {
    match (&field.kind, value) {
        (_, Json::Array(items)) => {
            items.iter().take(2 * MAX_PER_SIDE).for_each(|item| gather(field, path, item, found))
        }
        (FieldType::Reference(_), _) => {
            let is_new = |target: &&str| {
                !found.iter().any(|drawn| matches!(drawn, Neighbour::Record { id, .. } if id == target))
            };
            found.extend(
                value["record"]
                    .as_str()
                    .filter(is_new)
                    .map(|id| Neighbour::Record { id: id.into(), how: path.into() }),
            );
            found.extend(
                value["pending"]["id"]
                    .as_str()
                    .map(|id| Neighbour::Pending { id: id.into(), field: path.into() }),
            );
        }
        _ => {
            for member in field.members() {
                gather(member, &format!("{path}.{}", member.name), &value[member.name.as_str()], found);
            }
        }
    }
}

pub(super) fn draw(
    context: &PageContext,
    domain: &Domain,
    record: &RecordView,
    neighbours: &Neighbours,
) -> Markup {
    let Neighbours { incoming, outgoing, has_more } = neighbours;
    let (rows, step) = (incoming.len().max(outgoing.len()), NODE_WIDTH + GAP);
    if rows == 0 && !has_more {
        return html! { p.hint { "It refers to nothing, and nothing refers to it." } };
    }
    let middle = Point::in_column(if incoming.is_empty() { 0 } else { step }, 0, 1, rows);
    let width = middle.right_side().x + if outgoing.is_empty() { 0 } else { step };
    let node = |at, neighbour: &Neighbour| match neighbour {
        Neighbour::Record { id, how } => {
            let name = context.name_of(id);
            let url = name.as_ref().map(|_| context.url(&["record", id]));
            Node { at, name: name.unwrap_or_else(|| id.clone()), note: how.clone(), url, is_main: false }
        }
        Neighbour::Pending { id, field } => {
            let url = context.url(&["waiting", "pending"]).with("domain", &domain.name);
            Node { at, name: id.clone(), note: format!("{field}, pending"), url: Some(url), is_main: false }
        }
    };
    let content = html! {
        @for (index, neighbour) in incoming.iter().enumerate() {
            @let node = node(Point::in_column(0, index, incoming.len(), rows), neighbour);
            (wire(node.at.right_side(), middle, (false, true), Tone::Plain, &node.note)) (node.draw())
        }
        (Node { at: middle, name: title_of(domain, record), note: domain.name.to_string(), url: None, is_main: true }.draw())
        @for (index, neighbour) in outgoing.iter().enumerate() {
            @let node = node(Point::in_column(middle.x + step, index, outgoing.len(), rows), neighbour);
            @let tone = if matches!(neighbour, Neighbour::Pending { .. }) { Tone::Warn } else { Tone::Plain };
            (wire(middle.right_side(), node.at, (false, true), tone, &node.note)) (node.draw())
        }
    };
    html! {
        (canvas("The records around this one", width, rows, content))
        @if *has_more || !incoming.is_empty() {
            p.hint { @if *has_more { "Only the first few are drawn. " } a href=(context.url(&["record", &record.id, "referrers"])) { "List all that refers to it" } }
        }
    }
}
