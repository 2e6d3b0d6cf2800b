//! Hands requests out, and takes acknowledgements.

use std::collections::HashMap;

use crosstie_engine::{
    Delivery, Facts, FetchFilter, Identity, Need, Op, Queue, Receipt, Request, RequestRow, SourceState,
    Written,
};
use crosstie_model::{DeliveryId, Domain, Raw, Source};
use crosstie_store::{Patience, Transaction};
use serde::Deserialize;
use serde_json::{Map, Value as Json};
use utoipa::ToSchema;

use crate::{Deployed, Error, Repo, Result, error::quoted, repo::lock_group, view::DeliveryView};

const LARGEST_DELIVERY: usize = 10_000;

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Acknowledgement {
    pub delivery: String,
    /// A request that is not named here succeeded.
    #[serde(default)]
    pub results: Vec<RequestResult>,
}

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RequestResult {
    pub key: String,
    /// The ID that the destination gave a new entity, as a string or a number.
    pub entity_id: Option<Json>,
    /// The time of the write by the destination's clock, in RFC 3339.
    pub at: Option<String>,
    /// The fields as the destination kept them.
    #[schema(value_type = Option<Object>)]
    pub stored: Option<Map<String, Json>>,
    /// Why nothing was written.
    pub error: Option<String>,
}

/// What a fetch would find.
enum Due {
    Nothing,
    Again(Delivery),
    Requests(Vec<RequestRow>),
}

pub(crate) fn channel_of<'d>(
    deployed: &'d Deployed,
    domain: &str,
    name: &str,
) -> Result<(&'d Domain, &'d Source)> {
    let (domain, source) = deployed.source(domain, name)?;
    if source.channel.is_some() { Ok((domain, source)) } else { Err(Error::NoChannel(name.into())) }
}

impl Repo {
    /// The delivery in flight, or else a new one of the oldest requests that are due.
    pub fn fetch(&self, domain: &str, source: &str, limit: usize) -> Result<DeliveryView> {
        if !(1..=LARGEST_DELIVERY).contains(&limit) {
            return Err(Error::Invalid(format!(
                "`limit` is {limit}. Ask for 1 to {LARGEST_DELIVERY} requests"
            )));
        }
        loop {
            // Most polls find nothing, and should not queue behind a writer to learn that.
            let (mut tx, deployed) = self.reading(Need::Receive { source })?;
            let (of, to) = channel_of(&deployed, domain, source)?;
            match self.due(&mut tx, of, to, 1)? {
                Due::Nothing => return Ok(DeliveryView::default()),
                Due::Again(delivery) => return Ok(DeliveryView::of(of, &delivery)),
                Due::Requests(_) => drop(tx),
            }
            let (mut tx, deployed) = self.writing(Need::Receive { source })?;
            let (of, to) = channel_of(&deployed, domain, source)?;
            lock_group(&mut tx, of, Patience::Wait)?;
            let Due::Requests(mut rows) = self.due(&mut tx, of, to, limit)? else { continue };
            let mut engine = self.engine(&mut tx, &deployed.model, of)?;
            rows.truncate(engine.room_for(&rows)?);
            let delivery = engine.fetch(of, to, &rows, limit, FetchFilter::default())?;
            let changes = engine.finish()?;
            tx.apply(&changes)?;
            self.hub.commit(tx)?;
            // Requests that proved to be no longer due have left the queue, and there may be more behind them.
            if delivery.is_some() || changes.requests_removed.is_empty() {
                return Ok(delivery.map(|delivery| DeliveryView::of(of, &delivery)).unwrap_or_default());
            }
        }
    }

    fn due(&self, tx: &mut Transaction<'_>, domain: &Domain, source: &Source, limit: usize) -> Result<Due> {
        let ledger = tx.ledger(domain.id)?.source(source.id);
        if ledger.state != SourceState::Active {
            return Ok(Due::Nothing);
        }
        if let Some(delivery) =
            ledger.in_flight.map(|flight| tx.delivery(flight.delivery)).transpose()?.flatten()
        {
            return Ok(Due::Again(delivery));
        }
        let now = self.hub.now();
        let mut rows = tx.requests(domain.id, source.id, Queue::Failed, limit)?;
        rows.retain(|row| row.rank <= now.0);
        rows.extend(tx.requests(domain.id, source.id, Queue::Ready, limit)?);
        Ok(if rows.is_empty() { Due::Nothing } else { Due::Requests(rows) })
    }

    /// Doing so a second time changes nothing.
    pub fn acknowledge(&self, domain: &str, source: &str, acknowledgement: Acknowledgement) -> Result<()> {
        self.acknowledge_if_in_flight(domain, source, acknowledgement).map(drop)
    }

    /// Says whether this was the first time.
    pub fn acknowledge_if_in_flight(
        &self,
        domain: &str,
        source: &str,
        acknowledgement: Acknowledgement,
    ) -> Result<bool> {
        let (mut tx, deployed) = self.writing(Need::Receive { source })?;
        let (domain, source) = deployed.source(domain, source)?;
        lock_group(&mut tx, domain, Patience::Wait)?;
        let id = acknowledgement.delivery.parse().ok().filter(|id: &DeliveryId| id.domain() == domain.id);
        let delivery = (id.map(|id| tx.delivery(id)).transpose()?.flatten())
            .filter(|delivery| delivery.source == source.id)
            .ok_or_else(|| Error::missing("delivery", &acknowledgement.delivery))?;
        if tx
            .ledger(domain.id)?
            .source(source.id)
            .in_flight
            .is_none_or(|flight| flight.delivery != delivery.id)
        {
            return Ok(false);
        }
        let receipts = self.receipts(source, &delivery, acknowledgement.results)?;
        self.decide(&mut tx, &deployed.model, domain, |engine| {
            Ok(engine.acknowledge(domain, source, delivery, &receipts)?)
        })?;
        self.hub.commit(tx).map(|()| true)
    }

    fn receipts(
        &self,
        source: &Source,
        delivery: &Delivery,
        results: Vec<RequestResult>,
    ) -> Result<Vec<Receipt>> {
        let mut unnamed: HashMap<_, _> =
            delivery.requests.iter().map(|request| request.key.to_string()).zip(0..).collect();
        let mut receipts = vec![Receipt::Written(Written::default()); delivery.requests.len()];
        for (number, result) in results.into_iter().enumerate() {
            let invalid = |cause: String| {
                Error::Invalid(format!("results[{number}]: {cause}. Nothing was acknowledged"))
            };
            let place: usize = unnamed.remove(&result.key).ok_or_else(|| {
                invalid(format!(
                    "the key `{}` is not in this delivery, or is named twice",
                    quoted(&result.key)
                ))
            })?;
            receipts[place] = self.receipt(source, &delivery.requests[place], result).map_err(invalid)?;
        }
        Ok(receipts)
    }

    fn receipt(&self, source: &Source, request: &Request, result: RequestResult) -> Result<Receipt, String> {
        if let Some(error) = result.error {
            return match result.entity_id.filter(|_| request.entity_id.is_none()) {
                Some(_) => {
                    Err("a create that failed made no entity. Send `entity_id` or `error`, not both".into())
                }
                None => Ok(Receipt::Failed(error.chars().take(2000).collect::<String>().into())),
            };
        }
        let identity = result.entity_id.map(|id| self.identity(source, id)).transpose()?;
        if let (Some(named), Some(known)) = (&identity, &request.entity_id)
            && source.contributes
            && request.op != Op::Restore
            && source.key_of(known).is_ok_and(|key| key != named.key)
        {
            let (named, known) = (quoted(&named.id), quoted(known));
            return Err(format!(
                "the request was for `{known}`, not `{named}`. Only a create or a restore takes a new `entity_id`"
            ));
        }
        let time = |at: String| {
            at.parse().map_err(|_| format!("`at` is `{}`. Send an RFC 3339 time with its zone", quoted(&at)))
        };
        Ok(Receipt::Written(Written {
            identity: identity
                .filter(|_| matches!(request.op, Op::Create | Op::Restore) && source.contributes),
            at: result.at.map(time).transpose()?,
            stored: result.stored.unwrap_or_default().into(),
            ..Written::default()
        }))
    }

    pub(crate) fn identity(&self, source: &Source, id: Json) -> Result<Identity, String> {
        let raw = Raw::from(id);
        let id = raw.as_id().ok_or("`entity_id` is blank, or is neither a string nor a number")?;
        let limit = self.hub.limits().id_bytes;
        if id.len() > limit {
            return Err(format!("`entity_id` is past the limit of {limit} bytes per entity ID"));
        }
        let key = source
            .key_of(id)
            .map_err(|error| format!("the source's `id_key` cannot read `entity_id` ({error})"))?;
        Ok(Identity { id: id.into(), key })
    }
}
