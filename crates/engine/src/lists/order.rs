//! Compares lists in which the order of the items may mean nothing.
//!
//! A table of order lines gives them back by ID, whatever order they were written in. So what such a source holds
//! is always kept sorted: in its entities, its view and its writes in flight. Equal lists are then equal values.
//! Records and requests keep the order in which the items were entered.

use std::cmp::Ordering;

use crosstie_model::{Domain, Field, Fields, SourceId, Value};

/// Sorts a list of this source's, if the source does not keep its order.
pub(crate) fn sort_for(field: &Field, source: SourceId, value: &mut Value) {
    if let (true, Value::List(items)) = (field.is_unordered_in(source), value) {
        items.sort_by(|a, b| compare_items(field, a, b));
    }
}

/// [`sort_for`] for each of these fields.
pub(crate) fn sort_lists(domain: &Domain, source: SourceId, values: &mut Fields) {
    for field in domain.fields.iter().filter(|field| field.is_unordered_in(source)) {
        values.get_mut(field.id).into_iter().for_each(|value| sort_for(field, source, value));
    }
}

/// Whether two values are the same, as far as this source can tell.
pub(crate) fn same_in(field: &Field, source: SourceId, a: &Value, b: &Value) -> bool {
    a == b || field.is_unordered_in(source) && same_items(field, a, b)
}

/// Whether two values are the same, but for the order of a list whose items are told apart.
pub(crate) fn same_items(field: &Field, a: &Value, b: &Value) -> bool {
    let sorted = |value| {
        let mut items = Vec::from_iter(Value::items(value));
        items.sort_unstable();
        items
    };
    a == b || field.merges_items() && a.items().len() == b.items().len() && sorted(a) == sorted(b)
}

/// Orders items by their keys, and then by the rest. Case counts last, so that a list which a system has turned
/// into capitals still lines up with the one that it was sent.
pub(super) fn compare_items(field: &Field, a: &Value, b: &Value) -> Ordering {
    let by_key = field.key().iter().map(|name| compare_ignoring_case(a.member(name), b.member(name)));
    first_difference(by_key).then_with(|| compare_ignoring_case(a, b)).then_with(|| a.cmp(b))
}

fn compare_ignoring_case(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        _ if a == b => Ordering::Equal,
        (Value::Text(a), Value::Text(b)) => {
            a.chars().flat_map(char::to_uppercase).cmp(b.chars().flat_map(char::to_uppercase))
        }
        (Value::Group(a), Value::Group(b)) => {
            let members =
                a.iter().zip(b).map(|(a, b)| a.0.cmp(&b.0).then_with(|| compare_ignoring_case(&a.1, &b.1)));
            first_difference(members).then(a.len().cmp(&b.len()))
        }
        _ => a.cmp(b),
    }
}

fn first_difference(mut orderings: impl Iterator<Item = Ordering>) -> Ordering {
    orderings.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
}
