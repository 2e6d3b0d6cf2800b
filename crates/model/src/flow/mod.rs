//! Connections and flows once they have been checked. The flow runner and the connectors work from these.

mod capabilities;
mod change_time;
mod child_calls;
mod children;
mod codes;
mod connection;
mod endpoint;
mod key;
mod path;
mod schedule;
mod template;

use std::time::Duration;

pub use capabilities::Capabilities;
pub use change_time::ChangeTime;
pub use children::{ChildChange, ChildExtent, ChildKind, ChildRows, HttpChildren, NormalForm, loose_form};
pub use codes::Codes;
pub use connection::{
    Auth, BodyEncoding, ClientAuth, Connection, ConnectionKind, Http, Jwt, JwtAlgorithm, JwtUse, OAuth1,
    OAuth1Algorithm, OAuth2, QuoteEscape,
};
pub use endpoint::{
    Batch, Call, Deletions, Endpoint, EndpointKind, FileEndpoint, HttpEndpoint, Method, NewId, PageKind,
    Paging, Query, Signature, Since, SqlEndpoint, TimeFormat, Webhook,
};
pub use key::{join_key, key_in, key_part, split_key};
pub use path::{Path, exact_id_in, id_in};
pub use schedule::Schedule;
pub use template::{BodyTemplate, Setting, TemplatePart, UrlTemplate};

use serde_json::Value as Json;

use crate::{Formula, Text};

#[derive(Clone, Debug)]
pub struct Flow {
    pub name: Text,
    pub schedule: Option<Schedule>,
    /// How often `serve` looks again at the items that wait.
    pub retry_every: Duration,
    pub kind: FlowKind,
    /// Its part of the model file in a canonical form, by which a change to it is noticed.
    pub definition: String,
}

#[derive(Clone, Debug)]
pub enum FlowKind {
    Hub(Box<HubFlow>),
    Direct(Box<DirectFlow>),
}

/// Keeps a table or an endpoint in step with a domain.
#[derive(Clone, Debug)]
pub struct HubFlow {
    pub domain: Text,
    pub with: Endpoint,
    /// A flow that only receives keeps each record's ID in its table's key. This is `with` for a table whose primary
    /// key proves to have no room for that, because it is made of the flow's fields.
    pub without_key_field: Option<Endpoint>,
    pub fields: Vec<FieldMapping>,
    /// Its source contributes.
    pub reads: bool,
    /// Its source has a channel.
    pub writes: bool,
}

#[derive(Clone, Debug)]
pub struct FieldMapping {
    pub field: Text,
    /// Computes the hub's field from the system's row.
    pub inbound: Option<Formula>,
    /// The system's fields that this one is written to. Each formula may use only this field, since a request
    /// may carry no other.
    pub outbound: Vec<(Path, Formula)>,
    pub codes: Option<Codes>,
    /// It is written where the field is empty, and reads back as empty.
    pub default: Option<Json>,
    /// Set if the field lives in child rows. `inbound` and `outbound` then only name the list of those rows.
    pub rows: Option<RowsMapping>,
    /// Set for a reference to a row whose key has several parts.
    pub reference_parts: Vec<ReferencePart>,
}

/// The field in which a row keeps one part of the key that it refers to.
#[derive(Clone, Debug)]
pub struct ReferencePart {
    pub field: Path,
    /// It is also a part of the row's own key, or serves another of the hub's fields.
    pub is_shared: bool,
}

/// How a field, or each item of a list, is kept in one child row.
#[derive(Clone, Debug)]
pub struct RowsMapping {
    /// The name of one of the endpoint's [`ChildRows`].
    pub children: String,
    /// For a group, a mapping for each member that the row has. Otherwise one, under the field's own name.
    pub columns: Vec<FieldMapping>,
}

/// Carries items from one system to another.
#[derive(Clone, Debug)]
pub struct DirectFlow {
    pub from: Endpoint,
    pub to: Endpoint,
    pub when: Option<Formula>,
    /// The fields to send. Without it, the item is sent as it is.
    pub map: Option<Vec<(Path, Formula)>>,
    /// The entries of `map` that make child rows.
    pub child_maps: Vec<ChildMap>,
    /// The first is the subject, which is about the item itself and decides between a create and an update.
    pub cross_references: Vec<CrossReference>,
}

/// Makes an item's child rows in the destination.
#[derive(Clone, Debug)]
pub struct ChildMap {
    /// The name of one of the destination's [`ChildRows`].
    pub children: String,
    /// Gives the list that has an element for each row. Without it, there is one row, made from the item.
    pub each: Option<Formula>,
    pub map: Vec<(Path, Formula)>,
}

impl ChildMap {
    /// In `map`, the variable that holds the item to which an element belongs.
    pub const PARENT: &str = "parent";
    /// In `map`, the variable that holds an element which is no object.
    pub const VALUE: &str = "value";
}

#[derive(Clone, Debug)]
pub struct CrossReference {
    /// The model file calls this `type`.
    pub domain: Text,
    pub source_field: Path,
    pub destination_field: Path,
    pub filter: Filter,
    pub created_by_this_flow: bool,
    pub destination_id_field: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    None,
    NotExistOnly,
    ExistOnly,
    ExistOnlyButDefer,
}

impl Filter {
    pub fn allows_create(self) -> bool {
        matches!(self, Self::None | Self::NotExistOnly)
    }
}

impl Flow {
    pub fn as_hub(&self) -> Option<&HubFlow> {
        if let FlowKind::Hub(flow) = &self.kind { Some(flow) } else { None }
    }

    pub fn as_direct(&self) -> Option<&DirectFlow> {
        if let FlowKind::Direct(flow) = &self.kind { Some(flow) } else { None }
    }

    /// Where it reads, if it does.
    pub fn origin(&self) -> Option<&Endpoint> {
        match &self.kind {
            FlowKind::Hub(flow) => flow.reads.then_some(&flow.with),
            FlowKind::Direct(flow) => Some(&flow.from),
        }
    }
}

impl DirectFlow {
    pub fn subject(&self) -> Option<&CrossReference> {
        self.cross_references.first()
    }

    /// The formulas that are given the item itself.
    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        let of_single_rows =
            self.child_maps.iter().filter(|rows| rows.each.is_none()).flat_map(|rows| &rows.map);
        let mapped = self.map.iter().flatten().chain(of_single_rows).map(|(_, formula)| formula);
        mapped.chain(self.child_maps.iter().filter_map(|rows| rows.each.as_ref())).chain(&self.when)
    }

    /// Whether it may use any of an item's fields, because a child's `map` names the whole item.
    pub fn names_parent(&self) -> bool {
        self.child_variables().any(|name| name == ChildMap::PARENT)
    }

    fn child_variables(&self) -> impl Iterator<Item = &str> {
        self.child_maps.iter().flat_map(|rows| &rows.map).flat_map(|(_, formula)| formula.variables())
    }

    /// The names under `destination_id_field` that `map` does not use. These go into the payload as they are.
    pub fn added_fields(&self) -> impl Iterator<Item = &String> {
        let is_used = |name: &str| {
            let uses = |(field, formula): &(Path, Formula)| {
                field.as_str() == name || formula.variables().any(|used| used == name)
            };
            let is_each =
                |rows: &ChildMap| rows.each.iter().flat_map(Formula::variables).any(|used| used == name);
            let in_parent = format!("{}.{name}", ChildMap::PARENT);
            let names_in_parent = |(_, formula): &(Path, Formula)| {
                formula.as_field().is_some_and(|path| path.as_str() == in_parent)
            };
            self.map.iter().flatten().any(uses)
                || self.child_variables().any(|used| used == name)
                || self.child_maps.iter().any(|rows| is_each(rows) || rows.map.iter().any(names_in_parent))
        };
        let named =
            self.cross_references.iter().filter_map(|reference| reference.destination_id_field.as_ref());
        named.filter(move |name| !is_used(name))
    }

    /// The type of the things that it creates in the destination, unless it only updates.
    pub fn creates(&self) -> Option<&Text> {
        self.subject().filter(|subject| subject.filter.allows_create()).map(|subject| &subject.domain)
    }
}
