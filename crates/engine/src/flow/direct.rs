//! What a direct flow does with an item: discard it, defer it, fail it, or send it as a create, an update or a
//! delete. That depends on the item's cross-references. The flow's subject is its first cross-reference, which
//! names the thing that the item is about.

use crosstie_model::{
    Formula, Text,
    flow::{ChildMap, ChildRows, CrossReference, DirectFlow, Filter, id_in},
    shortened,
};
use serde_json::{Map, Value as Json, json};

use super::{Message, conversion::add_rows, digest_of};
use crate::{Digest, RequestKey};

const SET_ASIDE: &str = "set-aside:";

/// What the destination has for one of the source's IDs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Counterpart {
    Absent,
    /// The destination does not have it yet, but a flow has an item for its create.
    Expected,
    /// Another flow has a create in doubt. That may have made the counterpart, or may have made this very row of
    /// the source.
    InDoubt,
    Known(Text),
    /// The record is end-dated, but the destination is sent no deletes, so it still has the row with this ID.
    Kept(Text),
    /// The cross-reference is end-dated. This has the destination's ID if the row is yet to be deleted there.
    Ended(Option<Text>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum ItemDecision {
    Discard,
    Defer(String),
    Fail(String),
    Send(PreparedWrite),
}

#[derive(Clone, Debug, PartialEq)]
pub struct PreparedWrite {
    pub action: WriteAction,
    /// The item, with the destination's IDs added.
    pub item: Json,
    pub payload: Json,
    /// A digest of the payload, which shows later whether the item has changed since it was sent.
    pub digest: Digest,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WriteAction {
    Create,
    Update(Text),
    Delete(Text),
}

/// The key of an item's message. Items with the same key are versions of one thing. If the item lacks its subject's
/// ID, the error has a key to fail it under, and the reason.
pub fn key_of(flow: &DirectFlow, item: &Json) -> Result<Text, (Text, String)> {
    let by_content = || Text::from(RequestKey(digest_of(item.clone())).to_string());
    let Some(subject) = flow.subject() else {
        return Ok(flow.from.id.id(item).map_or_else(by_content, Text::from));
    };
    let id = subject.source_field.id(item).ok_or_else(|| {
        let own = flow.from.id.id(item).map_or_else(by_content, Text::from);
        (format!("?{own}").into(), format!("it has no ID in `{}`", subject.source_field))
    })?;
    if flow.creates().is_some() {
        return Ok(id.into());
    }
    // Two shipments that update the same order must both be sent, so the key has their own IDs too.
    let recorded = flow.cross_references[1..].iter().filter(|other| other.created_by_this_flow);
    let others =
        recorded.map(|other| &other.source_field).chain(flow.from.has_explicit_id.then_some(&flow.from.id));
    Ok([id].into_iter().chain(others.filter_map(|path| path.id(item))).collect::<Vec<_>>().join(" / ").into())
}

/// The key of a message that only shows a steward an item which will not be sent. It differs from the item's usual
/// key, so that it does not replace the version that is to be sent.
pub fn set_aside_key(item: &Json) -> Text {
    format!("{SET_ASIDE}{}", RequestKey(digest_of(item.clone()))).into()
}

pub fn is_set_aside(message: &Message) -> bool {
    message.key.starts_with(SET_ASIDE)
        && (message.item.is_null() || message.key == set_aside_key(&message.item))
}

/// The ID of an item's subject, as the source spells it.
pub fn subject_id<'j>(flow: &DirectFlow, item: &'j Json) -> Option<&'j str> {
    flow.subject()?.source_field.exact_id(item)
}

/// The source's IDs that an item has for this cross-reference: one for each element of a list, with None for an
/// empty one.
pub fn source_ids<'j>(reference: &CrossReference, item: &'j Json) -> Vec<Option<&'j str>> {
    match reference.source_field.all(item) {
        Some(values) => values.into_iter().map(id_in).collect(),
        None => Vec::new(),
    }
}

/// `counterpart` is given the index of one of the flow's cross-references, and one of the source's IDs.
pub fn decide_item(
    flow: &DirectFlow,
    item: &Json,
    counterpart: &dyn Fn(usize, &str) -> Counterpart,
) -> ItemDecision {
    try_decide(flow, item, counterpart).unwrap_or_else(ItemDecision::Fail)
}

fn try_decide(
    flow: &DirectFlow,
    item: &Json,
    counterpart: &dyn Fn(usize, &str) -> Counterpart,
) -> Result<ItemDecision, String> {
    if !item.is_object() {
        return Err("it is not an object".into());
    }
    let holds = |formula: &Formula| formula.holds(item).map_err(|error| error.0);
    let is_deleted = flow.from.is_deleted(item).map_err(|error| error.0)?;
    if !is_deleted && !flow.when.as_ref().map_or(Ok(true), holds)? {
        return Ok(ItemDecision::Discard);
    }
    let key = key_of(flow, item).map_err(|(_, reason)| reason)?;
    let subject =
        flow.subject().and_then(|subject| subject.source_field.id(item)).map(|id| counterpart(0, id));
    if is_deleted {
        let id = match subject {
            None => key,
            Some(Counterpart::Known(id) | Counterpart::Kept(id) | Counterpart::Ended(Some(id))) => id,
            Some(Counterpart::InDoubt) => {
                return Ok(ItemDecision::Defer("a create in doubt may be this one".into()));
            }
            Some(Counterpart::Expected) if flow.creates().is_none() => {
                return Ok(ItemDecision::Defer("its create is on the way".into()));
            }
            Some(_) => return Ok(ItemDecision::Discard),
        };
        let (action, digest) = (WriteAction::Delete(id), digest_of(Json::Null));
        return Ok(ItemDecision::Send(PreparedWrite {
            action,
            item: item.clone(),
            payload: Json::Null,
            digest,
        }));
    }
    if let Some(stopped) = filter(flow, item, counterpart)? {
        return Ok(stopped);
    }
    let action = if let Some(Counterpart::Known(id)) = subject {
        WriteAction::Update(id)
    } else {
        WriteAction::Create
    };
    let mut item = item.clone();
    for (index, reference) in flow.cross_references.iter().enumerate().skip(1) {
        add_destination_ids(reference, &mut item, &|id| counterpart(index, id));
    }
    // The digest leaves out the subject's own ID in the destination. A create lacks that ID and the next update has
    // it, which must not count as a change.
    let unnamed = payload(flow, &item);
    flow.subject()
        .into_iter()
        .for_each(|subject| add_destination_ids(subject, &mut item, &|id| counterpart(0, id)));
    let names_subject = flow.subject().is_some_and(|subject| subject.destination_id_field.is_some());
    let mut payload = if names_subject { payload(flow, &item) } else { unnamed.clone() }?;
    let mut digested = unnamed.unwrap_or_else(|_| payload.clone());
    flow.to.key_field.iter().for_each(|key_field| key_field.remove(&mut digested));
    if let (WriteAction::Create, Json::Object(members)) = (&action, &mut payload) {
        // In an update, null clears a reference. A new row has none to clear.
        members.retain(|name, value| !value.is_null() || !flow.added_fields().any(|added| added == name));
    }
    Ok(ItemDecision::Send(PreparedWrite { action, item, payload, digest: digest_of(digested) }))
}

/// Applies each cross-reference's filter. None if all pass. If one would discard the item and another defer it, it
/// is discarded.
fn filter(
    flow: &DirectFlow,
    item: &Json,
    counterpart: &dyn Fn(usize, &str) -> Counterpart,
) -> Result<Option<ItemDecision>, String> {
    use Counterpart::*;
    let mut awaited = None;
    for (index, reference) in flow.cross_references.iter().enumerate() {
        let values = reference.source_field.all(item).unwrap_or_default();
        let path = &reference.source_field;
        if values.is_empty() && path.is_nested() && id_in(&item[path.root()]).is_some() {
            return Err(format!("`{}` is a single value, so `{path}` cannot reach into it", path.root()));
        }
        if values.iter().any(|value| value.is_object() || value.is_array()) {
            return Err(format!("`{}` holds no ID, but a list or an object", reference.source_field));
        }
        for id in values.into_iter().filter_map(id_in) {
            match (reference.filter, counterpart(index, id)) {
                (_, Kept(_) | Ended(_)) if index == 0 => return Ok(Some(ItemDecision::Discard)),
                (Filter::NotExistOnly, Known(_) | Kept(_) | Ended(_))
                | (Filter::ExistOnly, Absent | Ended(_)) => {
                    return Ok(Some(ItemDecision::Discard));
                }
                (Filter::None, InDoubt) if index > 0 => {}
                (_, Known(_) | Kept(_))
                | (Filter::None | Filter::NotExistOnly, Absent | Expected | Ended(_)) => {}
                (_, state) => {
                    let (domain, id, to) = (&reference.domain, shortened(id, 100), &flow.to.connection.name);
                    awaited.get_or_insert(match state {
                        InDoubt => {
                            format!("it waits for a create in doubt, which may be that of {domain} `{id}`")
                        }
                        Ended(_) => format!("it refers to {domain} `{id}`, which has been deleted"),
                        _ => format!("it waits for {to} to have {domain} `{id}`"),
                    });
                }
            }
        }
    }
    Ok(awaited.map(ItemDecision::Defer))
}

/// Adds the destination's IDs for one cross-reference. An empty field gets null. An ID that has no counterpart gets
/// no field at all, so that the reference is not cleared in the destination.
fn add_destination_ids(
    reference: &CrossReference,
    item: &mut Json,
    counterpart: &dyn Fn(&str) -> Counterpart,
) {
    let Some(name) = &reference.destination_id_field else { return };
    let theirs = |id: Option<&str>| match id.map(counterpart) {
        None => Some(Json::Null),
        Some(Counterpart::Known(id) | Counterpart::Kept(id)) => Some(id.as_str().into()),
        Some(_) => None,
    };
    let ids: Vec<_> = source_ids(reference, item).into_iter().map(theirs).collect();
    let set = |holder: &mut Json, id: Option<Json>| match (holder.as_object_mut(), id) {
        (Some(members), Some(id)) => drop(members.insert(name.clone(), id)),
        (Some(members), None) => drop(members.shift_remove(name)),
        (None, _) => {}
    };
    if !reference.source_field.is_many() {
        return set(item, ids.into_iter().next().flatten());
    }
    let elements = reference.source_field.elements(item);
    if elements.iter().all(|element| element.is_object()) {
        elements.into_iter().zip(ids).for_each(|(element, id)| set(element, id));
    } else {
        set(item, Some(ids.into_iter().flatten().collect()));
    }
}

fn payload(flow: &DirectFlow, item: &Json) -> Result<Json, String> {
    let Some(map) = &flow.map else {
        let mut payload = item.clone();
        flow.from.remove_added_id(&mut payload);
        // With no `map` the item is sent as it is. The destination would take the source's `id` for one of its own,
        // so that is left out.
        if flow.subject().is_some() && !flow.added_fields().any(|added| added == flow.to.id.as_str()) {
            flow.to.id.remove(&mut payload);
        }
        return Ok(payload);
    };
    let mut payload = Json::from(Map::new());
    for (field, formula) in map {
        field.set(&mut payload, formula.evaluate(item).map_err(|error| format!("for `{field}`, {error}"))?);
    }
    for rows in &flow.child_maps {
        let made = child_rows(rows, item)
            .map_err(|reason| format!("for `{}`, {reason}", ChildRows::field_of(&rows.children)))?;
        made.into_iter().for_each(|made| add_rows(&mut payload, &rows.children, made));
    }
    for name in flow.added_fields() {
        item.get(name).into_iter().for_each(|id| payload[name] = id.clone());
    }
    Ok(payload)
}

/// The rows that an item should have. None if the item lacks the list, as a webhook's may, so that its rows are left
/// alone.
fn child_rows(rows: &ChildMap, item: &Json) -> Result<Option<Vec<Json>>, String> {
    let elements = match rows
        .each
        .as_ref()
        .map(|each| each.evaluate_if_present(item))
        .transpose()
        .map_err(|error| error.0)?
    {
        None => vec![item.clone()],
        Some(None) => return Ok(None),
        Some(Some(Json::Null)) => Vec::new(),
        Some(Some(Json::Array(elements))) => elements,
        // A file's cell, or a text column, holds a list as JSON.
        Some(Some(Json::String(text))) if let Ok(Json::Array(elements)) = text.parse() => elements,
        Some(Some(other)) => {
            return Err(format!("each gives {}, which is no list", shortened(&other.to_string(), 100)));
        }
    };
    let names_parent =
        rows.map.iter().any(|(_, formula)| formula.variables().any(|name| name == ChildMap::PARENT));
    // One copy of the item serves every element, since an order may have thousands of lines.
    let mut parent = if names_parent { item.clone() } else { Json::Null };
    let row_of = |(index, element): (usize, Json)| {
        let mut scope = if element.is_object() { element } else { json!({ChildMap::VALUE: element}) };
        if names_parent {
            scope[ChildMap::PARENT] = parent.take();
        }
        let mut row = Json::from(Map::new());
        for (field, formula) in &rows.map {
            let failed = |error| format!("in `{field}` of element {}, {error}", index + 1);
            field.set(&mut row, formula.evaluate(&scope).map_err(failed)?);
        }
        parent = scope[ChildMap::PARENT].take();
        Ok(row)
    };
    elements.into_iter().enumerate().map(row_of).collect::<Result<_, _>>().map(Some)
}
