//! Converts a model's fields, groups and collections.

use serde_json::{Map, Value as Json, json};

use super::{DomainDraft, names, quoted, without_blanks};
use crate::{vocabulary::hub_name, xml::Element};

pub(super) fn all(draft: &mut DomainDraft, root: &Element) -> Map<String, Json> {
    members(draft, root.all("fields").into_iter().flat_map(declared_in).collect(), None)
}

pub(super) fn declared_in(parent: &Element) -> Vec<&Element> {
    parent.children.iter().filter(|child| child.is("field") || child.is("fieldGroup")).collect()
}

/// The element itself, and all that it declares at any depth.
pub(super) fn and_members(element: &Element) -> Vec<&Element> {
    std::iter::once(element).chain(declared_in(element).into_iter().flat_map(and_members)).collect()
}

pub(super) fn label(element: &Element) -> String {
    quoted(element.attribute("name").or(element.attribute("uniqueId")).unwrap_or_default())
}

/// `group` is the path of the group that they are in.
fn members(draft: &mut DomainDraft, elements: Vec<&Element>, group: Option<&str>) -> Map<String, Json> {
    let (mut fields, mut taken) = (Map::new(), Vec::new());
    for element in elements {
        let Some(written) = element.attribute("name") else {
            draft.note(element, "a field with no name is left out");
            continue;
        };
        let (own, is_list) = (names::field_element(written), element.is_on("repeatable"));
        if own != written {
            draft.note(
                element,
                format!(
                    "{} is taken to be <{own}>. If clients send another element, set it under datahub",
                    label(element)
                ),
            );
        }
        let outer =
            element.attribute("collectionTag").filter(|_| is_list).map_or(own.clone(), names::field_element);
        if taken.contains(&outer) || group.is_none() && outer == "id" {
            draft.note(element, format!("{} is left out, since <{outer}> is taken", label(element)));
            continue;
        }
        let name =
            names::unused(&names::field_name(&outer, group.is_some()), |name| fields.contains_key(name));
        let path = group.map_or(name.clone(), |group| format!("{group}.{name}"));
        let Some(mut field) = typed(draft, element, &path) else { continue };
        let (id, collection) = (element.attribute("uniqueId"), element.attribute("collectionUniqueId"));
        let alias = without_blanks(json!({
            "id": id.filter(|&id| id != path.to_uppercase()),
            "element": (outer != name).then_some(&outer),
            "item": is_list.then_some(own),
            "collection": collection.filter(|_| is_list && collection != id),
        }));
        field["list"] = json!(is_list.then_some(true));
        field["masked"] = json!((group.is_none() && is_masked(draft, element)).then_some(true));
        field["datahub"] = if alias == json!({"id": id}) { json!(id) } else { alias };
        fields.insert(name, tidied(field));
        taken.push(outer);
    }
    fields
}

/// Writes a field that has only a type in the short form `name: text`, and puts a group's members last.
fn tidied(field: Json) -> Json {
    let Json::Object(mut options) = without_blanks(field) else { return Json::Null };
    let members = options.shift_remove_entry("fields");
    options.extend(members);
    if options.len() == 1 { options["type"].take() } else { options.into() }
}

fn typed(draft: &mut DomainDraft, element: &Element, path: &str) -> Option<Json> {
    let mut field = match element.attribute("type").unwrap_or("STRING").to_uppercase().as_str() {
        _ if element.is("fieldGroup") => group(draft, element, path)?,
        "STRING" | "CLOB" => text(draft, element),
        "FLOAT" => json!({"type": "decimal"}),
        same @ ("INTEGER" | "BOOLEAN" | "DATE" | "TIME" | "DATETIME") => json!({"type": same.to_lowercase()}),
        "ENUMERATION" => {
            let field = Ok(json!({"type": "enum", "values": element.texts_at("value")}));
            draft
                .keep(element, &format!("{} takes any text", label(element)), field, alone)
                .unwrap_or(json!({"type": "text"}))
        }
        "REFERENCE" => return Some(reference(draft, element)),
        other => {
            draft.note(
                element,
                format!("{} takes any text, since the type {} is not known", label(element), quoted(other)),
            );
            json!({"type": "text"})
        }
    };
    field["required"] = json!(element.is_on("required").then_some(true));
    Some(field)
}

fn alone(field: &Json) -> Json {
    json!({"fields": {"tried": field}})
}

/// The `minLength` of a field that also has a `regex`. It needs a quality rule, since the regex takes the
/// field's `pattern`.
pub(super) fn least_length_beside_pattern(element: &Element) -> Option<&str> {
    least_length(element).filter(|_| element.attribute("regex").is_some())
}

/// A `minLength` of 0 or 1 is ignored, since any text that is not empty meets it.
fn least_length(element: &Element) -> Option<&str> {
    element.attribute("minLength").filter(|length| !["0", "1"].contains(length))
}

fn text(draft: &mut DomainDraft, element: &Element) -> Json {
    let unwrapped = |regex: &str| {
        regex.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')).unwrap_or(regex).to_string()
    };
    let pattern = element
        .attribute("regex")
        .map(unwrapped)
        .or(least_length(element).map(|length| format!("(?s).{{{length},}}")));
    let max_length =
        element.attribute("maxLength").map(|length| length.parse::<u32>().map_or(json!(length), Json::from));
    let mut field = json!({"type": "text"});
    for (key, value) in [("max_length", max_length), ("pattern", pattern.map(Json::from))] {
        let loss = format!("the {key} of {} is left out", label(element));
        field[key] = json!(value.and_then(|value| {
            draft.keep(element, &loss, Ok(value), |value| alone(&json!({"type": "text", key: value})))
        }));
    }
    field
}

fn reference(draft: &mut DomainDraft, element: &Element) -> Json {
    let id = element.attribute("referenceUniverseId").unwrap_or("unknown");
    let target = draft.universes.iter().find(|universe| universe.root.text_at("id") == Some(id));
    if target.is_none() {
        let cause = "is not among the files. It stays pending, and is neither required nor checked. Import both models together";
        draft.note(element, format!("the model {} that {} refers to {cause}", quoted(id), label(element)));
    }
    let flag = |name| (element.is_on(name) && target.is_some()).then_some(true);
    json!({
        "type": "reference",
        "to": target.map_or_else(|| hub_name(&format!("universe {id}")), |target| target.domain.clone()),
        "required": flag("required"),
        "enforce_incoming": flag("incomingReferenceIntegrity"),
        "enforce_outgoing": flag("outgoingReferenceIntegrity"),
    })
}

fn group(draft: &mut DomainDraft, element: &Element, path: &str) -> Option<Json> {
    let fields = members(draft, declared_in(element), Some(path));
    if fields.is_empty() {
        draft.note(element, format!("the group {} is left out, since it has no field", label(element)));
        return None;
    }
    let is_keyed = element.is_on("repeatable")
        && element.attribute("identifyBy").is_some_and(|how| how.eq_ignore_ascii_case("KEY"));
    let loss = format!("{} has no key, so it is replaced whole and its items take no op", label(element));
    let keyed =
        |key: &Vec<String>| alone(&json!({"type": "group", "list": true, "key": key, "fields": fields}));
    let key = is_keyed.then(|| draft.keep(element, &loss, key(element, path, &fields), keyed)).flatten();
    Some(json!({"type": "group", "list": null, "key": key, "fields": fields}))
}

fn key(element: &Element, path: &str, fields: &Map<String, Json>) -> Result<Vec<String>, String> {
    let Some(ids) = element.attribute("collectionKeys") else { return Ok(fields.keys().cloned().collect()) };
    let named = ids.split(',').map(str::trim).filter(|id| !id.is_empty()).map(|id| {
        let has_it = |(name, field): &(&String, &Json)| {
            field["datahub"] == id
                || field["datahub"]["id"] == id
                || format!("{path}.{name}").to_uppercase() == id
        };
        fields
            .iter()
            .find(has_it)
            .map(|(name, _)| name.clone())
            .ok_or_else(|| format!("{} is none of its own members", quoted(id)))
    });
    named.collect()
}

/// The hub masks only whole fields. So a partial mask, or a mask on one member of a group, hides the whole
/// field and gets a note.
fn is_masked(draft: &mut DomainDraft, element: &Element) -> bool {
    let masks = and_members(element).into_iter().filter_map(|one| Some((one, one.attribute("masked")?)));
    let masks: Vec<_> =
        masks.filter(|(_, how)| !["false", "none"].contains(&how.to_lowercase().as_str())).collect();
    for &(one, how) in &masks {
        if !std::ptr::eq(one, element) || !how.eq_ignore_ascii_case("ALL") {
            draft.note(one, format!("the mask on {} hides all of {}", label(one), label(element)));
        }
    }
    !masks.is_empty()
}
