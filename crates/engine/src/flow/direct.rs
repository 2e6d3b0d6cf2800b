//! What becomes of an item of a direct flow, given its cross-references.

use crosstie_model::{
    Formula, Text,
    flow::{CrossReference, DirectFlow, Filter, id_in},
    shortened,
};
use serde_json::{Map, Value as Json};

use super::{Message, digest_of};
use crate::{Digest, RequestKey};

const SET_ASIDE: &str = "set-aside:";

/// What the destination has for one of the source's IDs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Counterpart {
    Absent,
    /// Its create is on the way.
    Expected,
    /// Another flow's create may have made it, or made the source's own.
    InDoubt,
    Known(Text),
    /// Its record is end-dated, but the destination is sent no deletes, and so still has it.
    Kept(Text),
    /// The cross-reference is end-dated. This is the ID, if the destination has yet to delete it.
    Ended(Option<Text>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Judgement {
    Discard,
    Defer(String),
    Fail(String),
    Send(Parcel),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Parcel {
    pub action: Action,
    /// With the destination's IDs added.
    pub item: Json,
    pub payload: Json,
    pub digest: Digest,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Create,
    Update(Text),
    Delete(Text),
}

/// Items with one key are versions of one thing. The error is for an item that has none.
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
    // Two shipments that update one order are two things.
    let recorded = flow.cross_references[1..].iter().filter(|other| other.created_by_this_flow);
    let others =
        recorded.map(|other| &other.source_field).chain(flow.from.has_explicit_id.then_some(&flow.from.id));
    Ok([id].into_iter().chain(others.filter_map(|path| path.id(item))).collect::<Vec<_>>().join(" / ").into())
}

/// The key of a message that only shows an item which is not to be sent. It is no other item's key.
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

/// One for each element, with None for an empty one.
pub fn source_ids<'j>(reference: &CrossReference, item: &'j Json) -> Vec<Option<&'j str>> {
    match reference.source_field.all(item) {
        Some(values) => values.into_iter().map(id_in).collect(),
        None => Vec::new(),
    }
}

/// `counterpart` takes a cross-reference's place in the flow, and a source's ID.
pub fn judge(flow: &DirectFlow, item: &Json, counterpart: &dyn Fn(usize, &str) -> Counterpart) -> Judgement {
    decide(flow, item, counterpart).unwrap_or_else(Judgement::Fail)
}

fn decide(
    flow: &DirectFlow,
    item: &Json,
    counterpart: &dyn Fn(usize, &str) -> Counterpart,
) -> Result<Judgement, String> {
    if !item.is_object() {
        return Err("it is not an object".into());
    }
    let holds = |formula: &Formula| formula.holds(item).map_err(|error| error.0);
    let is_deleted = flow.from.is_deleted(item).map_err(|error| error.0)?;
    if !is_deleted && !flow.when.as_ref().map_or(Ok(true), holds)? {
        return Ok(Judgement::Discard);
    }
    let key = key_of(flow, item).map_err(|(_, reason)| reason)?;
    let subject =
        flow.subject().and_then(|subject| subject.source_field.id(item)).map(|id| counterpart(0, id));
    if is_deleted {
        let id = match subject {
            None => key,
            Some(Counterpart::Known(id) | Counterpart::Kept(id) | Counterpart::Ended(Some(id))) => id,
            Some(Counterpart::InDoubt) => {
                return Ok(Judgement::Defer("a create in doubt may be this one".into()));
            }
            Some(Counterpart::Expected) if flow.creates().is_none() => {
                return Ok(Judgement::Defer("its create is on the way".into()));
            }
            Some(_) => return Ok(Judgement::Discard),
        };
        let (action, digest) = (Action::Delete(id), digest_of(Json::Null));
        return Ok(Judgement::Send(Parcel { action, item: item.clone(), payload: Json::Null, digest }));
    }
    if let Some(stopped) = filter(flow, item, counterpart)? {
        return Ok(stopped);
    }
    let action = if let Some(Counterpart::Known(id)) = subject { Action::Update(id) } else { Action::Create };
    let mut item = item.clone();
    for (place, reference) in flow.cross_references.iter().enumerate().skip(1) {
        add_destination_ids(reference, &mut item, &|id| counterpart(place, id));
    }
    // A create and the update after it differ in the subject's own ID, which is no change.
    let unnamed = payload(flow, &item);
    flow.subject()
        .into_iter()
        .for_each(|subject| add_destination_ids(subject, &mut item, &|id| counterpart(0, id)));
    let names_subject = flow.subject().is_some_and(|subject| subject.destination_id_field.is_some());
    let mut payload = if names_subject { payload(flow, &item) } else { unnamed.clone() }?;
    let mut digested = unnamed.unwrap_or_else(|_| payload.clone());
    flow.to.key_field.iter().for_each(|key_field| key_field.remove(&mut digested));
    if let (Action::Create, Json::Object(members)) = (&action, &mut payload) {
        // An empty reference clears one, and a new record has none to clear.
        members.retain(|name, value| !value.is_null() || !flow.added_fields().any(|added| added == name));
    }
    Ok(Judgement::Send(Parcel { action, item, payload, digest: digest_of(digested) }))
}

/// All must pass, and discarding comes before deferring.
fn filter(
    flow: &DirectFlow,
    item: &Json,
    counterpart: &dyn Fn(usize, &str) -> Counterpart,
) -> Result<Option<Judgement>, String> {
    use Counterpart::*;
    let mut awaited = None;
    for (place, reference) in flow.cross_references.iter().enumerate() {
        let values = reference.source_field.all(item).unwrap_or_default();
        let path = &reference.source_field;
        if values.is_empty() && path.is_nested() && id_in(&item[path.root()]).is_some() {
            return Err(format!("`{}` is a single value, so `{path}` cannot reach into it", path.root()));
        }
        if values.iter().any(|value| value.is_object() || value.is_array()) {
            return Err(format!("`{}` holds no ID, but a list or an object", reference.source_field));
        }
        for id in values.into_iter().filter_map(id_in) {
            match (reference.filter, counterpart(place, id)) {
                (_, Kept(_) | Ended(_)) if place == 0 => return Ok(Some(Judgement::Discard)),
                (Filter::NotExistOnly, Known(_) | Kept(_) | Ended(_))
                | (Filter::ExistOnly, Absent | Ended(_)) => {
                    return Ok(Some(Judgement::Discard));
                }
                (Filter::None, InDoubt) if place > 0 => {}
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
    Ok(awaited.map(Judgement::Defer))
}

/// An empty field gets null. An ID that the destination lacks gets nothing, so that nothing is cleared there.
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
        // Under this name, the source's ID would be taken for one of the destination's.
        if flow.subject().is_some() && !flow.added_fields().any(|added| added == flow.to.id.as_str()) {
            flow.to.id.remove(&mut payload);
        }
        return Ok(payload);
    };
    let mut payload = Json::from(Map::new());
    for (field, formula) in map {
        field.set(&mut payload, formula.evaluate(item).map_err(|error| format!("for `{field}`, {error}"))?);
    }
    for name in flow.added_fields() {
        item.get(name).into_iter().for_each(|id| payload[name] = id.clone());
    }
    Ok(payload)
}
