//! The model as a picture: sources on the left, domains on the right, and references as arcs between those.

use crosstie_hub::view::{Backlog, Status};
use crosstie_model::{Domain, Field, FieldType, Source};
use maud::{Markup, html};

use crate::{
    context::PageContext,
    format::counted,
    ui::{
        backlog::{BacklogGroup, is_between},
        drawing::{NODE_WIDTH, Node, Point, canvas, wire},
        widgets::Tone,
    },
};

const DOMAINS_AT: usize = 300;
const ROOM_FOR_ARCS: usize = 80;

pub(super) fn draw(context: &PageContext, status: &Status, backlogs: &[Backlog]) -> Markup {
    let domains: Vec<_> = context.domains().collect();
    let mut sources: Vec<&Source> = Vec::new();
    for source in domains.iter().flat_map(|domain| &domain.sources) {
        if sources.iter().all(|known| known.id != source.id) {
            sources.push(source);
        }
    }
    let rows = domains.len().max(sources.len());
    let source_at = |index| Point::in_column(0, index, sources.len(), rows);
    let domain_at = |index| Point::in_column(DOMAINS_AT, index, domains.len(), rows);
    let content = html! {
        @for (index, domain) in domains.iter().enumerate() {
            @for (from, source) in sources.iter().enumerate().filter_map(|(from, source)| Some((from, domain.source(source.id)?))) {
                // Its wires fan out a little, so that their arrowheads can be told apart.
                (connection(
                    spread(source_at(from).right_side(), index, domains.len()),
                    spread(domain_at(index), from, sources.len()),
                    (domain, source),
                    backlogs,
                ))
            }
            @for (field, target) in references(&domain.fields) {
                @if let Some(to) = domains.iter().position(|domain| &*domain.name == target) {
                    (arc(domain_at(index).right_side(), domain_at(to).right_side(), &format!("{}.{field} refers to {target}", domain.name)))
                }
            }
        }
        @for (index, source) in sources.iter().enumerate() {
            @let links = status.domains.values().filter_map(|domain| domain.sources.get(source.name.as_str())).map(|own| own.links).sum();
            (Node { at: source_at(index), name: source.name.to_string(), note: counted(links, "link", "links"), url: Some(context.url(&["sources"])), is_main: false }.draw())
        }
        @for (index, domain) in domains.iter().enumerate() {
            @let count = status.domains.get(domain.name.as_str()).map_or(0, |counts| counts.records);
            @let note = if domain.is_relationship() { counted(count, "relationship", "relationships") } else { counted(count, "record", "records") };
            (Node { at: domain_at(index), name: domain.name.to_string(), note, url: Some(context.url(&["records", &domain.name])), is_main: true }.draw())
        }
    };
    html! {
        (canvas("Sources, domains and references", DOMAINS_AT + NODE_WIDTH + ROOM_FOR_ARCS, rows, content))
        p.legend { span.line.plain { "In step" } span.line.busy { "Queued" } span.line.warn { "Needs a look" } span.line.bad { "Failed" } span.line.dashed { "Refers to" } }
    }
}

fn spread(side: Point, index: usize, count: usize) -> Point {
    const SPAN: usize = 36;
    Point { y: side.y - SPAN / 2 + SPAN * (2 * index + 1) / (2 * count), ..side }
}

fn connection(
    left: Point,
    right: Point,
    (domain, source): (&Domain, &Source),
    backlogs: &[Backlog],
) -> Markup {
    let own = backlogs.iter().filter(|backlog| is_between(backlog, domain, source));
    let tone = own.map(|backlog| BacklogGroup::of(backlog).tone()).max().unwrap_or(Tone::Plain);
    let title = format!("{} {} {}", source.name, super::sources::role_of(source), domain.name);
    wire(left, right, (source.channel.is_some(), source.contributes), tone, &title)
}

/// Each reference's field and target, those within groups included.
fn references(fields: &[Field]) -> Vec<(&str, &str)> {
    let within = fields.iter().flat_map(|field| match &field.kind {
        FieldType::Reference(kind) => vec![(field.name.as_str(), kind.to.as_str())],
        _ => references(field.members()),
    });
    within.collect()
}

fn arc(from: Point, to: Point, title: &str) -> Markup {
    let reach = from.x + (36 + from.y.abs_diff(to.y) / 3).min(ROOM_FOR_ARCS + 20);
    let (start, end) = (from.y - 8, to.y + 8);
    html! {
        path.wire.dashed d=(format!("M{} {start}C{reach} {start} {reach} {end} {} {end}", from.x, to.x + 3)) marker-end="url(#head)" { title { (title) } }
    }
}
