//! Converts data quality steps, tags and the record title.

use serde_json::{Value as Json, json};

use super::{
    DomainDraft,
    conditions::{Term, Translated, condition_of, field, input, ordering_text},
    fields::{self, label},
    functions::MISEXPORTED,
    names, quoted,
};
use crate::{layout::Layout, vocabulary::hub_name, xml::Element};

pub(super) struct Tag<'e> {
    pub element: &'e Element,
    pub name: String,
    /// None if it is left out.
    pub condition: Option<String>,
}

/// Returns the expression if it was translated and is valid. Otherwise it notes `loss`.
pub(super) fn checked(
    draft: &mut DomainDraft,
    at: &Element,
    loss: &str,
    expression: Translated,
) -> Option<String> {
    draft.keep(at, loss, expression, |expression| json!({"tags": {"tried": expression}}))
}

/// Notes the parts of business rules that may not mean what their author intended, anywhere within this
/// element.
pub(super) fn note_ambiguities(draft: &mut DomainDraft, layout: &Layout, element: &Element) {
    if !element.is("businessRule") {
        return element.children.iter().for_each(|child| note_ambiguities(draft, layout, child));
    }
    for function in element.all("inputs/input/function") {
        if let Some(name) = function.attribute("type").filter(|name| MISEXPORTED.contains(name)) {
            draft.note(function, format!("check that {name} is what was meant: DataHub has been seen to export it for other functions"));
        }
    }
    for (condition, field) in ordering_text(layout, element, element) {
        draft.note(condition, format!("{field} is text, and is compared as text, in which 20 is above 100"));
    }
}

fn needed_condition(layout: &Layout, owner: &Element) -> Translated {
    condition_of(layout, owner).unwrap_or_else(|| Err("it has no condition".into()))
}

pub(super) fn tags<'e>(draft: &mut DomainDraft, layout: &Layout, root: &'e Element) -> Vec<Tag<'e>> {
    let mut tags: Vec<Tag> = Vec::new();
    for element in root.all("tags/tag") {
        let wanted = hub_name(element.attribute("name").unwrap_or_default());
        let name = names::unused(if wanted.is_empty() { "tag" } else { &wanted }, |name| {
            tags.iter().any(|tag| tag.name == name)
        });
        if name != wanted {
            draft.note(
                element,
                format!("the tag {} is now `{name}`. Ask for it by that name", label(element)),
            );
        }
        let condition = checked(
            draft,
            element,
            &format!("the tag {} is left out", label(element)),
            needed_condition(layout, element),
        );
        tags.push(Tag { element, name, condition });
    }
    tags
}

pub(super) fn quality(draft: &mut DomainDraft, layout: &Layout, root: &Element) -> Vec<Json> {
    let declared = root.all("fields").into_iter().flat_map(fields::and_members);
    let mut rules: Vec<_> = declared.filter_map(|element| long_enough(draft, layout, element)).collect();
    rules.extend(
        root.all("dataQualitySteps/step").into_iter().filter_map(|element| step(draft, layout, element)),
    );
    rules
}

fn long_enough(draft: &mut DomainDraft, layout: &Layout, element: &Element) -> Option<Json> {
    let length = fields::least_length_beside_pattern(element)?;
    let condition = field(layout, element.attribute("uniqueId").unwrap_or_default()).and_then(|node| {
        let length: u32 = length.parse().map_err(|_| "it is no number")?;
        Ok(Term::of_field(node)?.or_else("true", &format!("size({}) >= {length}", node.path)))
    });
    let condition =
        checked(draft, element, &format!("the minLength of {} is left out", label(element)), condition)?;
    Some(
        json!({"require": condition, "message": format!("{} needs at least {length} characters", label(element))}),
    )
}

fn step(draft: &mut DomainDraft, layout: &Layout, step: &Element) -> Option<Json> {
    let condition = match step.attribute("type") {
        Some("BUSINESS_RULE") if step.is_on("sourceCondition") || step.is_on("fieldCondition") => {
            Err("it runs for only some sources or changes".into())
        }
        Some("BUSINESS_RULE") => needed_condition(layout, step),
        Some("PROCESS") => {
            Err("it calls a process that is not in the file. Write what that does as quality rules".into())
        }
        _ => Err("it calls an outside service".into()),
    };
    let condition =
        checked(draft, step, &format!("the quality step {} is left out", label(step)), condition)?;
    let rule = step.first("businessRule")?;
    let names = |id| rule.all("inputs/input").iter().any(|input| input.attribute("fieldUniqueId") == id);
    for excluded in draft.universe.root.all("sources/source/inbound/excludedFields/excludedField") {
        if names(excluded.attribute("uniqueId")) {
            draft.note(
                excluded,
                format!(
                    "the quality step {} sees this field as empty in this source's entities",
                    label(step)
                ),
            );
        }
    }
    let written = rule.text_at("errorMessage").unwrap_or("the business rule does not hold");
    let message = (1..100).fold(written.to_string(), |message, key| {
        let alias = input(rule, &key.to_string()).and_then(|input| input.attribute("alias"));
        message.replace(&format!("{{{key}}}"), alias.unwrap_or("the value"))
    });
    if message != written {
        draft.note(
            step,
            format!(
                "the message of the step {} names its inputs, and does not quote their values",
                label(step)
            ),
        );
    }
    let name = step.attribute("name").unwrap_or_default();
    Some(json!({"require": condition, "message": format!("At data quality step '{name}': {message}")}))
}

pub(super) fn title(draft: &mut DomainDraft, layout: &Layout, root: &Element) -> Vec<Json> {
    let parts = root.all("recordTitle/titleParameters/parameter").into_iter().filter_map(|parameter| {
        let part = match parameter.attribute("uniqueId") {
            Some(id) => field(layout, id).map(|node| json!(node.path)),
            None => Ok(
                json!({"text": parameter.exact_attribute("staticConstant").filter(|text| !text.is_empty())?}),
            ),
        };
        draft.keep(
            parameter,
            "a part of the title is left out",
            part,
            |part| json!({"datahub": {"title": [part]}}),
        )
    });
    parts.collect()
}

pub(super) fn tag_named<'t>(tags: &'t [Tag], named: &Element) -> Translated<&'t str> {
    let agrees =
        |tag: &&Tag, key| named.attribute(key).is_some_and(|value| tag.element.attribute(key) == Some(value));
    let tag =
        tags.iter().find(|tag| agrees(tag, "id")).or_else(|| tags.iter().find(|tag| agrees(tag, "name")));
    let missing =
        || format!("the tag {} did not come over", quoted(named.attribute("name").unwrap_or_default()));
    tag.and_then(|tag| tag.condition.as_deref()).ok_or_else(missing)
}
