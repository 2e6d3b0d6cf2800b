//! Fetching and acknowledging, for a client that polls its channel through an API.

use std::collections::HashMap;

use crosstie_engine::{Delivery, Facts, Need, Op, Receipt, Request, Written};
use crosstie_model::{DeliveryId, Source};
use crosstie_store::StoreError;
use serde::Deserialize;
use serde_json::{Map, Value as Json};
use utoipa::ToSchema;

use super::{
    Channel,
    exchange::{
        AnsweredDelivery, ChannelState, Fetched, RequestSelection, acknowledge_delivery, channel_state,
        due_rows, fetch_delivery,
    },
};
use crate::{
    BadResult, Error, Invalid, Result,
    storage::{RepoTransaction, new_identity},
    view::DeliveryView,
};

const MAX_DELIVERY: usize = 10_000;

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

impl Channel<'_> {
    /// The delivery in flight, or else a new one of the oldest requests that are due.
    pub fn fetch(&self, limit: usize) -> Result<DeliveryView> {
        let Self { repo, domain, source } = *self;
        if !(1..=MAX_DELIVERY).contains(&limit) {
            return Err(Invalid::BadLimit { limit, most: MAX_DELIVERY }.into());
        }
        loop {
            // Most polls find nothing, and should not queue behind a writer to learn that.
            let (mut tx, deployed) = repo.read(Need::Receive { source })?;
            let channel = deployed.destination(domain, source)?;
            match channel_state(&mut tx, channel)? {
                ChannelState::InFlight(id) => {
                    return Ok(DeliveryView::of(channel.0, &stored_delivery(&mut tx, id)?));
                }
                ChannelState::Open if !due_rows(&mut tx, channel, 1)?.is_empty() => drop(tx),
                ChannelState::Open | ChannelState::Stopped => return Ok(DeliveryView::default()),
            }
            let (tx, deployed) = repo.write(Need::Receive { source }, domain)?;
            let channel = deployed.destination(domain, source)?;
            match fetch_delivery(tx, channel, RequestSelection::Due, limit)? {
                Fetched::Delivery(delivery) => return Ok(DeliveryView::of(channel.0, &delivery)),
                // Another fetch came first, or the requests proved to be no longer due and there may be more behind
                // them.
                Fetched::Nothing => {}
                Fetched::End | Fetched::NeedsCompleteRead => return Ok(DeliveryView::default()),
            }
        }
    }

    /// Returns whether the delivery was in flight. Acknowledging it a second time changes nothing.
    pub fn acknowledge(&self, acknowledgement: Acknowledgement) -> Result<bool> {
        let Self { repo, domain, source } = *self;
        let (mut tx, deployed) = repo.write(Need::Receive { source }, domain)?;
        let (domain, source) = deployed.source(domain, source)?;
        let id = acknowledgement.delivery.parse().ok().filter(|id: &DeliveryId| id.domain() == domain.id);
        let delivery = (id.map(|id| tx.delivery(id)).transpose()?.flatten())
            .filter(|delivery| delivery.source == source.id)
            .ok_or_else(|| Error::unknown_id("delivery", &acknowledgement.delivery))?;
        let is_first = tx.decide(domain, |engine| {
            if engine.delivery_in_flight(domain, source) != Some(delivery.id) {
                return Ok(false);
            }
            let receipts = self.receipts(source, &delivery, acknowledgement.results)?;
            acknowledge_delivery(
                engine,
                (domain, source),
                AnsweredDelivery { delivery, receipts, unanswered: Vec::new() },
            )
            .map(|()| true)
        })?;
        if is_first {
            tx.commit()?;
        }
        Ok(is_first)
    }

    /// One for each request of the delivery, in its order.
    fn receipts(
        &self,
        source: &Source,
        delivery: &Delivery,
        results: Vec<RequestResult>,
    ) -> Result<Vec<Receipt>> {
        let mut unnamed: HashMap<_, _> =
            delivery.requests.iter().map(|request| request.key.to_string()).zip(0..).collect();
        let mut receipts = vec![Receipt::Written(Written::default()); delivery.requests.len()];
        for (index, result) in results.into_iter().enumerate() {
            let invalid = |problem| Invalid::BadResult { index, problem };
            let position: usize = unnamed
                .remove(&result.key)
                .ok_or_else(|| invalid(BadResult::UnknownKey { key: (&result.key).into() }))?;
            receipts[position] =
                self.receipt(source, &delivery.requests[position], result).map_err(invalid)?;
        }
        Ok(receipts)
    }

    fn receipt(
        &self,
        source: &Source,
        request: &Request,
        result: RequestResult,
    ) -> Result<Receipt, BadResult> {
        if let Some(error) = result.error {
            return match result.entity_id.filter(|_| request.entity_id.is_none()) {
                Some(_) => Err(BadResult::IdAndError),
                None => Ok(Receipt::Failed(error.chars().take(2000).collect::<String>().into())),
            };
        }
        let identity =
            result.entity_id.map(|id| new_identity(source, "entity_id", &id.into(), self.repo.hub.limits()));
        let identity = identity.transpose().map_err(|cause| BadResult::BadId { cause: cause.into() })?;
        if let (Some(given), Some(expected)) = (&identity, &request.entity_id)
            && source.contributes
            && request.op != Op::Restore
            && source.key_of(expected).is_ok_and(|key| key != given.key)
        {
            return Err(BadResult::OtherEntity { expected: expected.into(), given: (&given.id).into() });
        }
        let time = |at: String| at.parse().map_err(|_| BadResult::BadTime { text: (&at).into() });
        Ok(Receipt::Written(Written {
            identity: identity
                .filter(|_| matches!(request.op, Op::Create | Op::Restore) && source.contributes),
            at: result.at.map(time).transpose()?,
            stored: result.stored.unwrap_or_default().into(),
            ..Written::default()
        }))
    }
}

fn stored_delivery(tx: &mut RepoTransaction<'_>, id: DeliveryId) -> Result<Delivery> {
    tx.delivery(id)?
        .ok_or_else(|| StoreError::Damaged(format!("delivery {id} is in flight, and is missing")).into())
}
