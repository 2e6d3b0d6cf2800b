//! Converts sources, with their channels, approvals and rankings.
//!
//! Where a condition has no translation, the cautious choice is made: every such change waits for approval,
//! or the source is sent no new records.

use serde_json::{Map, Value as Json, json};

use super::{
    DomainDraft,
    conditions::{Term, Translated, any_null, condition_of, field, joined},
    quoted,
    rules::{Tag, checked, tag_named},
    without_blanks,
};
use crate::{
    layout::{FieldLayout, Layout},
    vocabulary::hub_name,
    xml::Element,
};

pub(super) fn all(
    draft: &mut DomainDraft,
    layout: &Layout,
    root: &Element,
    tags: &[Tag],
) -> Map<String, Json> {
    let mut sources = Map::new();
    for element in root.all("sources/source") {
        let (id, name) = (element.attribute("id").unwrap_or_default(), name_of(element));
        if name.is_empty() || sources.contains_key(&name) {
            draft.note(
                element,
                format!("the source {} is left out, since its ID is blank or taken", quoted(id)),
            );
            continue;
        }
        if name != id {
            draft.note(
                element,
                format!("the source {} is now `{name}`. Have its clients use that", quoted(id)),
            );
        }
        let settings = SourceImporter { draft, layout, element, name: &name }.settings(tags);
        sources.insert(name, settings);
    }
    sources
}

fn name_of(source: &Element) -> String {
    hub_name(source.attribute("id").unwrap_or_default())
}

pub(super) fn default(
    draft: &mut DomainDraft,
    root: &Element,
    sources: &Map<String, Json>,
) -> Option<String> {
    let marked = root.all("sources/source").into_iter().filter(|source| source.is_on("default"));
    let kept = marked.zip(0..).filter_map(|(source, index)| {
        let name = if index == 0 { Ok(name_of(source)) } else { Err("an earlier one is".into()) };
        let loss = format!("{} is not the default source", name_of(source));
        draft.keep(source, &loss, name, |name| json!({"sources": sources, "default_source": name}))
    });
    kept.last()
}

struct SourceImporter<'a, 'u> {
    draft: &'a mut DomainDraft<'u>,
    layout: &'a Layout<'a>,
    element: &'a Element,
    name: &'a str,
}

impl SourceImporter<'_, '_> {
    fn settings(mut self, tags: &[Tag]) -> Json {
        let (source, name) = (self.element, self.name);
        let (contributes, accepts) = match source.attribute("type").unwrap_or("Both").to_lowercase().as_str()
        {
            "contribute" => (true, false),
            "accept" => (false, true),
            "both" => (true, true),
            other => {
                self.draft.note(
                    source,
                    format!("{name} both sends and receives, since the type {} is not known", quoted(other)),
                );
                (true, true)
            }
        };
        if let Some(url) = source.first("entityIdUrl").filter(|url| url.text().is_some()) {
            self.draft.note(
                url,
                format!("the entityIdUrl of {name} is left out: the console does not link to sources"),
            );
        }
        let base_values = source.first("inbound/updateApprovalWithBaseValue");
        if let Some(element) = base_values.filter(|one| one.text() == Some("true") || one.is_on("required")) {
            let cause = "a value that a source already held is never taken for an edit";
            self.draft
                .note(element, format!("the updateApprovalWithBaseValue of {name} is left out: {cause}"));
        }
        let is_changed = source
            .text_at("outbound/channelUpdatesFields")
            .is_some_and(|fields| fields.eq_ignore_ascii_case("Changed"));
        let (creates, when) = if accepts { self.creates(tags) } else { (true, None) };
        without_blanks(json!({
            "channel": accepts.then_some(if is_changed { "changed" } else { "full" }),
            "contributes": (!contributes).then_some(false),
            "multiple_links": source.is_on("allowMultipleLinks").then_some(true),
            "creates": (!creates).then_some(false),
            "when": when,
            "exclude": accepts.then(|| self.excluded()),
            "ignore": self.ignored(),
            "approval": without_blanks(json!({
                "create": self.approval_condition(self.asked("createApproval")),
                "update": self.approval_condition([self.asked("updateApproval"), self.watched()].concat()),
                "delete": self.approval_condition(self.asked("endDateApproval")),
            })),
        }))
    }

    /// Whether it is sent new records, and on which condition.
    fn creates(&mut self, tags: &[Tag]) -> (bool, Option<String>) {
        let (name, creates) = (
            self.name,
            self.element.text_at("outbound/sendCreates").is_none_or(|on| !on.eq_ignore_ascii_case("false")),
        );
        let Some(filter) =
            self.element.first("outbound/sendFilter").filter(|filter| filter.first("tags/tag").is_some())
        else {
            return (creates, None);
        };
        if filter.attribute("scope").is_none_or(|scope| !scope.eq_ignore_ascii_case("Creates")) {
            self.draft.note(
                filter,
                format!(
                    "the filter of {name} holds for creates alone: a record that it has is kept up to date"
                ),
            );
        }
        let conditions = filter.all("tags/tag").into_iter().map(|tag| tag_named(tags, tag).map(String::from));
        let when = conditions.collect::<Translated<_>>().map(|conditions| joined(conditions, "||"));
        let when = checked(
            self.draft,
            filter,
            &format!("{name} is sent no new records until you give it a `when`"),
            when,
        );
        (creates && when.is_some(), when)
    }

    fn excluded(&mut self) -> Vec<String> {
        let named = NamedField::by(
            self.draft,
            self.layout,
            self.element.all("outbound/excludedFields/excludedField"),
        );
        for one in named.iter().filter(|one| condition_of(self.layout, one.element).is_some()) {
            self.draft.note(
                one.element,
                format!("{} is always kept from {}, whatever the condition", one.field.path, self.name),
            );
        }
        for part in named.iter().filter(|one| !one.is_whole) {
            self.draft.note(
                part.element,
                format!("all of {} is kept from {}, not only some members", part.field.path, self.name),
            );
        }
        named.iter().map(|one| one.field.path.clone()).collect()
    }

    fn ignored(&mut self) -> Vec<String> {
        let listed = self.element.all("inbound/excludedFields/excludedField").into_iter();
        let (conditional, always): (Vec<_>, Vec<_>) =
            listed.partition(|one| condition_of(self.layout, one).is_some());
        let (whole, parts): (Vec<_>, Vec<_>) =
            NamedField::by(self.draft, self.layout, always).into_iter().partition(|one| one.is_whole);
        for element in conditional.into_iter().chain(parts.iter().map(|part| part.element)) {
            let id = quoted(element.attribute("uniqueId").unwrap_or_default());
            self.draft.note(
                element,
                format!(
                    "{id} is taken from {}: only a whole field can be ignored, and only always",
                    self.name
                ),
            );
        }
        whole.iter().map(|one| one.field.path.clone()).collect()
    }
}

/// One reason to wait for approval, and its condition unless it always holds.
type ApprovalReason<'a> = (&'a Element, Option<Translated>);

impl<'a> SourceImporter<'a, '_> {
    fn asked(&self, setting: &str) -> Vec<ApprovalReason<'a>> {
        let asked = self
            .element
            .all(&format!("inbound/{setting}"))
            .into_iter()
            .filter(|element| element.is_on("required"));
        asked.map(|element| (element, condition_of(self.layout, element))).collect()
    }

    fn watched(&self) -> Vec<ApprovalReason<'a>> {
        let reason = |element: &'a Element| {
            let changed =
                field(self.layout, element.attribute("uniqueId").unwrap_or_default()).map(has_changed);
            let parts = [changed].into_iter().chain(condition_of(self.layout, element));
            (element, Some(parts.collect::<Translated<_>>().map(|parts| joined(parts, "&&"))))
        };
        self.element.all("inbound/updateApprovalFields/updateApprovalField").into_iter().map(reason).collect()
    }

    fn approval_condition(&mut self, reasons: Vec<ApprovalReason>) -> Json {
        let Some(&(first, _)) = reasons.first() else { return Json::Null };
        let loss = format!("every such change of {} waits for approval", self.name);
        let tried = |condition: &String| json!({"sources": {"tried": {"approval": {"update": condition}}}});
        let conditions = reasons
            .into_iter()
            .map(|(element, condition)| self.draft.keep(element, &loss, condition?, tried));
        let whole = conditions
            .collect::<Option<_>>()
            .and_then(|parts| self.draft.keep(first, &loss, Ok(joined(parts, "||")), tried));
        whole.map_or(json!(true), Json::from)
    }
}

/// For a field in a collection, any change to the collection counts.
fn has_changed(node: &FieldLayout) -> String {
    let root = node.path.split('.').next().unwrap_or_default();
    match Term::of_field(node) {
        Ok(term) if root != node.path => {
            let value = |prefix| {
                let steps: Vec<_> = term.nullable().iter().map(|name| format!("{prefix}{name}")).collect();
                format!("({} ? null : {prefix}{})", any_null(&steps), node.path)
            };
            format!("{} != {}", value(""), value("_before."))
        }
        _ => format!("{root} != _before.{root}"),
    }
}

/// A top-level field that some elements name, either whole or by some of its members.
struct NamedField<'a> {
    field: &'a FieldLayout<'a>,
    /// The first element that names it.
    element: &'a Element,
    is_whole: bool,
}

impl<'a> NamedField<'a> {
    fn by(draft: &mut DomainDraft, layout: &'a Layout, elements: Vec<&'a Element>) -> Vec<Self> {
        let nodes = elements.into_iter().filter_map(|element| {
            let id = element.attribute("uniqueId").or(element.text_at("uniqueId")).unwrap_or_default();
            let node = field(layout, id)
                .map_err(|cause| draft.note(element, format!("<{}> is left out: {cause}", element.name)));
            Some((node.ok()?, element))
        });
        let nodes: Vec<_> = nodes.collect();
        let paths: Vec<_> = nodes.iter().map(|(node, _)| node.path.as_str()).collect();
        let touched = layout.nodes.iter().filter_map(|field| {
            let &(_, element) = nodes.iter().find(|(node, _)| node.field.id == field.field.id)?;
            Some(Self { field, element, is_whole: is_covered(field, &paths) })
        });
        touched.collect()
    }
}

fn is_covered(node: &FieldLayout, paths: &[&str]) -> bool {
    paths.contains(&node.path.as_str())
        || node.is_group() && node.members.iter().all(|member| is_covered(member, paths))
}

pub(super) fn rankings(
    draft: &mut DomainDraft,
    layout: &Layout,
    root: &Element,
    sources: &Map<String, Json>,
) -> Map<String, Json> {
    let order = |ranking: &Element| {
        let mut ranked = ranking.all("sourceId");
        ranked.sort_by_key(|source| {
            source.attribute("rank").and_then(|rank| rank.parse().ok()).unwrap_or(u32::MAX)
        });
        ranked.iter().map(|source| hub_name(source.text().unwrap_or_default())).collect::<Vec<_>>()
    };
    let all = root.all("sources/sourceRankings/sourceRanking");
    let rankings = NamedField::by(draft, layout, all.clone()).into_iter().filter_map(
        |NamedField { field, element, is_whole }| {
            let is_within = |other: &&Element| {
                other
                    .text_at("uniqueId")
                    .and_then(|id| layout.field_with_id(id))
                    .is_some_and(|node| node.field.id == field.field.id)
            };
            if !is_whole || all.iter().copied().filter(is_within).any(|other| order(other) != order(element))
            {
                draft.note(
                    element,
                    format!("this ranking now holds for all of {}, which is ranked whole", field.path),
                );
            }
            let (known, unknown): (Vec<_>, Vec<_>) =
                order(element).into_iter().partition(|name| sources.contains_key(name));
            unknown.iter().for_each(|name| {
                draft.note(
                    element,
                    format!("{} is not ranked, since it is no source of the model", quoted(name)),
                )
            });
            let loss = format!("the ranking of {} is left out", field.path);
            let kept = draft.keep(
                element,
                &loss,
                Ok(known),
                |order| json!({"sources": sources, "rankings": {&field.path: order}}),
            )?;
            Some((field.path.clone(), json!(kept)))
        },
    );
    rankings.collect()
}
