//! Deliveries and waiting requests, with the words that say why a request waits.

use crosstie_engine::{
    Delivery, Hold, Op, Progress, Queue, Record, Replica, Request, RequestRow, RequestStatus,
};
use crosstie_model::{DeliveryId, Domain, Moment, Reference};
use serde::Serialize;
use utoipa::ToSchema;

use super::{JsonFields, plain_fields, shown};
use crate::{access::Masker, delivery::RequestCursor, error::quoted};

#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct DeliveryView {
    /// Null when there are no requests.
    pub delivery: Option<String>,
    pub requests: Vec<RequestView>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct RequestView {
    /// For use as an idempotency key: the same while the request is, and never used again once it has succeeded.
    pub key: String,
    pub op: Op,
    pub record: String,
    /// Null for a create, but for a source that only receives.
    pub entity_id: Option<String>,
    /// References are the destination's own IDs.
    #[schema(value_type = Object)]
    pub fields: JsonFields,
    #[serde(skip)]
    pub changed_at: Moment,
    /// For a delete on a full channel, what the record held.
    #[serde(skip)]
    pub last_fields: JsonFields,
}

/// A request that its source has taken.
#[derive(Clone, Debug)]
pub struct DeliveredRequest {
    pub delivery: DeliveryId,
    /// Its index in that delivery.
    pub place: usize,
    pub op: Op,
    pub record: String,
    pub acknowledged_at: Moment,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct WaitingRequest {
    pub op: Op,
    pub record: String,
    pub entity_id: Option<String>,
    pub state: Queue,
    /// For a held request, the kind of hold. For a failed one, the destination's error.
    pub reason: Option<String>,
    /// The reference that holds it.
    pub field: Option<String>,
    /// What it waits for, in plain words.
    pub message: String,
    pub failures: u32,
    pub retry_at: Option<String>,
    #[serde(skip)]
    pub changed_at: Moment,
    /// For the page that starts after it.
    #[serde(skip)]
    pub cursor: String,
}

impl DeliveryView {
    pub(crate) fn of(domain: &Domain, delivery: &Delivery) -> Self {
        let show = |request: &Request| RequestView {
            key: request.key.to_string(),
            op: request.op,
            record: request.record.to_string(),
            entity_id: shown(request.entity_id.as_ref()),
            fields: plain_fields(domain, &request.fields),
            changed_at: request.changed_at.unwrap_or(delivery.fetched_at),
            last_fields: plain_fields(domain, &request.last_fields),
        };
        Self {
            delivery: Some(delivery.id.to_string()),
            requests: delivery.requests.iter().filter(|request| !request.is_erased).map(show).collect(),
        }
    }
}

impl WaitingRequest {
    /// None if this replica has no request.
    pub(crate) fn of_replica(masker: Masker, record: &Record, replica: &Replica) -> Option<Self> {
        Self::of(masker, &record.request_rows().find(|row| row.replica == replica.number)?, record)
    }

    pub(crate) fn of(masker: Masker, row: &RequestRow, record: &Record) -> Option<Self> {
        let replica = record.replicas.iter().find(|replica| replica.number == row.replica)?;
        let status = replica.outbox.status.as_ref().filter(|_| row.queue != Queue::AwaitingLink);
        let hold = status.and(replica.outbox.hold());
        let failure = replica.outbox.failure.as_ref().filter(|_| row.queue == Queue::Failed);
        Some(Self {
            op: status.map_or(Op::Create, |status| status.op),
            record: record.id.to_string(),
            entity_id: shown(replica.link().map(|link| &link.identity.id)),
            state: row.queue,
            changed_at: record.stamp.at,
            cursor: RequestCursor::of(row).to_string(),
            reason: shown(hold.map(Hold::code).or(failure.map(|failure| masker.free_text(&failure.error)))),
            field: match hold {
                Some(Hold::ReferenceUnlinked(field, _) | Hold::ReferenceDeleted(field, _)) => {
                    shown(masker.domain.field(*field).map(|field| &field.name))
                }
                _ => None,
            },
            message: status.map_or_else(
                || {
                    "The create was acknowledged without an ID. It links when the source sends the entity."
                        .into()
                },
                |status| describe_progress(masker, replica, status),
            ),
            failures: replica.outbox.failure.as_ref().map_or(0, |failure| failure.attempts),
            retry_at: shown(failure.and_then(|failure| failure.retry_at)),
        })
    }
}

pub(crate) fn describe_progress(masker: Masker, replica: &Replica, status: &RequestStatus) -> String {
    let op = status.op;
    match &status.progress {
        Progress::Ready => format!("Its {op} is ready to be fetched."),
        Progress::InFlight => format!("Its {op} has been fetched, and is not yet acknowledged."),
        Progress::Held(hold) => format!("Its {op} is held {}.", describe_hold(masker, replica, hold)),
        Progress::Failed(retry_at) => {
            let error = replica
                .outbox
                .failure
                .as_ref()
                .map(|failure| quoted(masker.free_text(&failure.error)))
                .unwrap_or_default();
            let next = retry_at.map_or("when a steward retries it or the record changes".into(), |at| {
                format!("at {}", at.to_the_second())
            });
            format!("Its {op} failed ({error}), and goes again {next}.")
        }
    }
}

fn describe_hold(masker @ Masker { model, domain, .. }: Masker, replica: &Replica, hold: &Hold) -> String {
    let to = model.source_name(replica.source);
    match hold {
        Hold::ReferenceUnlinked(field, reference) => {
            let (field, is_hidden) =
                domain.field(*field).map_or(("", false), |field| (&field.name, masker.hides(field)));
            match reference {
                _ if is_hidden => format!("until {to} has an ID for what `{field}` refers to"),
                Reference::Record(id) => {
                    format!("until {to} has an ID for record {id}, which `{field}` refers to")
                }
                Reference::Pending { source, id } => {
                    format!(
                        "until {} has a live entity `{}`, which `{field}` refers to",
                        model.source_name(*source),
                        quoted(id)
                    )
                }
                Reference::Foreign(id) => {
                    format!("until `{}` is known, which `{field}` refers to", quoted(id))
                }
            }
        }
        Hold::ReferenceDeleted(field, _) => format!(
            "because what `{}` refers to has been deleted. Restore that, change the field, or release the request",
            domain.field(*field).map_or("", |field| &field.name)
        ),
        Hold::RequiredBy(child) => format!(
            "because live records require it, such as {child}, or have yet to be moved in {to}. Delete or move \
             those, restore this one, or release the request"
        ),
        Hold::AwaitingLink => format!("until {to} sends the entity that it made of the create"),
        Hold::QuarantinedMatch(entry) => {
            format!("because {to} may have it already, in quarantine entry {entry}")
        }
        Hold::EntityInDoubt(entry) => {
            format!("because its entity in {to} may be another record, and waits in quarantine entry {entry}")
        }
        Hold::PossibleEcho(delivery) => {
            format!("until delivery {delivery} is acknowledged, of which it may be an echo")
        }
        Hold::ConditionFailed(cause) => {
            format!("because the channel's `when` cannot be evaluated: {}", masker.free_text(cause))
        }
    }
}
