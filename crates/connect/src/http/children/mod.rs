//! Child rows over HTTP. `read` adds them to their parent's item, and `write` makes the calls for those that differ.

mod read;
mod write;

use std::sync::{Arc, Mutex};

use crosstie_model::{
    Text,
    flow::{ChildRows, Endpoint, EndpointKind, HttpChildren, Query, split_key},
};
pub(super) use read::ChildLists;
use serde_json::{Value as Json, json};

use super::{Client, HttpConnector, circuit_breaker::CircuitBreaker};
use crate::Needs;

/// One set of an endpoint's children.
pub(super) struct ChildSet {
    rows: ChildRows,
    /// The call that lists them, unless they are within their parent's item.
    list: Option<Query>,
    /// It makes the calls, as if the children were an endpoint of their own.
    connector: HttpConnector,
}

impl ChildSet {
    pub fn all_of(
        client: &Arc<Client>,
        parent: &Endpoint,
        needs: &Needs,
        circuit_breaker: &Arc<Mutex<CircuitBreaker>>,
    ) -> Vec<Self> {
        let open = |rows: &ChildRows| {
            let http = rows.http()?;
            // With its list, the connector would search all of that for a child whose delete is answered with 404.
            let mut calls = http.calls.clone();
            let list = calls.read.take();
            let endpoint = Endpoint {
                id: rows.id_field(),
                id_parts: Vec::new(),
                key_field: None,
                deleted: None,
                since: None,
                deactivate: None,
                children: Vec::new(),
                lag: http.lag,
                kind: EndpointKind::Http(Box::new(calls.clone())),
                ..parent.clone()
            };
            let connector = HttpConnector {
                circuit_breaker: circuit_breaker.clone(),
                ..HttpConnector::new(client.clone(), &endpoint, &calls, needs)
            };
            Some(Self { rows: rows.clone(), list, connector })
        };
        parent.children.iter().filter_map(open).collect()
    }

    /// The name that the model has for these rows.
    fn label(&self) -> &str {
        ChildRows::field_of(&self.rows.name)
    }

    /// The fields by which a child names this parent. `like` is the parent's own ID as the system wrote it, since
    /// some systems refuse `"7"` for 7.
    fn parent_fields(&self, parent: &Text, like: Option<&Json>) -> Json {
        let mut fields = json!({});
        let parts = split_key(parent, self.rows.parent.len().max(1)).unwrap_or_default();
        for (field, part) in self.rows.parent.iter().zip(parts) {
            let number = like.filter(|like| like.as_number().is_some_and(|number| number.as_str() == part));
            field.set(&mut fields, number.cloned().unwrap_or_else(|| part.into()));
        }
        fields
    }

    /// What the holes of a call about this parent's children are filled with.
    fn holes_for(&self, parent: &Text, like: Option<&Json>) -> Json {
        let mut values = self.parent_fields(parent, like);
        let number = like.filter(|like| like.is_number());
        values[HttpChildren::PARENT] = number.cloned().unwrap_or_else(|| parent.as_str().into());
        values
    }
}
