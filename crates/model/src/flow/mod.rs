//! Connections and flows once they have been checked. The flow runner and the connectors work from these.

mod capabilities;
mod change_time;
mod connection;
mod endpoint;
mod key;
mod path;
mod schedule;
mod template;

use std::time::Duration;

pub use capabilities::Capabilities;
pub use change_time::ChangeTime;
pub use connection::{
    Auth, BodyEncoding, ClientAuth, Connection, ConnectionKind, Http, Jwt, JwtAlgorithm, JwtUse, OAuth1,
    OAuth1Algorithm, OAuth2, QuoteEscape,
};
pub use endpoint::{
    Batch, Call, Deletions, Endpoint, EndpointKind, FileEndpoint, HttpEndpoint, Method, PageKind, Paging,
    Query, Signature, Since, SqlEndpoint, TimeFormat, Webhook,
};
pub use key::{join_key, split_key};
pub use path::{Path, exact_id_in, id_in};
pub use schedule::Schedule;
pub use template::{BodyTemplate, Setting, TemplatePart, UrlTemplate};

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
}

/// Carries items from one system to another.
#[derive(Clone, Debug)]
pub struct DirectFlow {
    pub from: Endpoint,
    pub to: Endpoint,
    pub when: Option<Formula>,
    /// The fields to send. Without it, the item is sent as it is.
    pub map: Option<Vec<(Path, Formula)>>,
    /// The first is the subject, which is about the item itself and decides between a create and an update.
    pub cross_references: Vec<CrossReference>,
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

    /// The names under `destination_id_field` that `map` does not use. These go into the payload as they are.
    pub fn added_fields(&self) -> impl Iterator<Item = &String> {
        let is_used = |name: &str| {
            let uses = |(field, formula): &(Path, Formula)| {
                field.as_str() == name || formula.variables().any(|used| used == name)
            };
            self.map.iter().flatten().any(uses)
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
