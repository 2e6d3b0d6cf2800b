//! What one step of a run has to store, which is written in one commit.

use std::{collections::BTreeMap, time::Duration};

use crosstie_engine::{
    Delivery, Engine, Need, Receipt, RequestAction, SourceEntity,
    flow::{FlowState, Memo, Message, Run},
};
use crosstie_model::{Domain, RawEntity, RecordId, Source, Text, flow::FlowKind};
use crosstie_store::Webhook;

use super::{direct::Sides, key_changes::follow_key_changes, store::FlowStore};
use crate::{
    Deployed, Result, WrongState,
    delivery::{AnsweredDelivery, acknowledge_delivery, free_reused_ids},
    identity_of,
    storage::RepoTransaction,
};

/// What one step of a run stores, all of it or none.
#[derive(Default)]
pub struct FlowChanges {
    /// None removes a message.
    pub messages: BTreeMap<Text, Option<Message>>,
    pub memos: BTreeMap<Text, Memo>,
    /// For a direct flow: the index of one of its cross-references, an ID of the source, and the destination's ID for
    /// the same thing. The last is None once the destination's row has been deleted.
    pub pairs: Vec<(usize, Text, Option<Text>)>,
    /// The old and the new ID of each of the destination's rows whose key has changed.
    pub key_changes: Vec<(Text, Text)>,
    /// For a hub flow: a delivery, with a receipt for each of its requests.
    pub acknowledged: Option<(Delivery, Vec<Receipt>)>,
    /// The indexes in that delivery of the updates that got no answer and may still be made, each with how long that
    /// may take to show.
    pub unanswered: Vec<(usize, Duration)>,
    /// The records of that delivery that are to be sent again, with all their values.
    pub resent: Vec<RecordId>,
    /// For a hub flow: the entity, if any, that a create in doubt made.
    pub settled: Vec<(RecordId, Option<Text>)>,
    /// Those of the settled rows that showed a key: each row's ID, and the record that its key names.
    pub keyed: Vec<(Text, RecordId)>,
    /// For a hub flow: what an adopted row held in the fields that its record's create then overwrote.
    pub overwritten: Vec<(RecordId, RawEntity)>,
    /// The webhooks that the step has read, which leave the flow's inbox.
    pub taken: Vec<Webhook>,
    pub runs: Vec<Run>,
}

impl FlowChanges {
    pub fn keep(&mut self, message: Message) {
        self.messages.insert(message.key.clone(), Some(message));
    }

    pub fn remove(&mut self, key: &Text) {
        self.messages.insert(key.clone(), None);
    }

    /// Ends the doubt about a create, which made the row `made` or none. Whatever is still to be sent then follows as
    /// usual.
    pub fn settle(&mut self, store: &FlowStore, mut message: Message, made: Option<Text>) {
        let key = message.key.clone();
        match &store.flow().kind {
            FlowKind::Hub(flow) => {
                made.iter().filter(|_| !flow.reads).for_each(|id| self.note_mirrored_row(&key, id, None));
                self.settled.extend(key.parse().ok().map(|record| (record, made)));
                self.remove(&key);
            }
            FlowKind::Direct(flow) => {
                if let Some(memo) = message.settle_direct_create(made) {
                    self.pairs.extend(flow.subject().map(|_| (0, key.clone(), Some(memo.id.clone()))));
                    self.memos.insert(key, memo);
                }
                self.keep(message);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        let lists =
            [self.messages.len(), self.memos.len(), self.pairs.len(), self.settled.len(), self.taken.len()];
        lists == [0; 5] && self.runs.is_empty() && self.key_changes.is_empty() && self.acknowledged.is_none()
    }
}

impl FlowStore {
    /// Commits nothing if there are no changes and no state.
    pub fn commit(&self, changes: FlowChanges, state: Option<&FlowState>) -> Result<()> {
        if changes.is_empty() && state.is_none() {
            return Ok(());
        }
        self.write_changes(changes, state)?.commit()
    }

    pub(super) fn write_changes(
        &self,
        changes: FlowChanges,
        state: Option<&FlowState>,
    ) -> Result<RepoTransaction<'_>> {
        // A deployment during the run does not undo the writes that the destination has taken, so they are recorded
        // under whichever model is deployed now.
        let (mut tx, deployed) = self.repo.write_ungrouped(Need::Steward)?;
        if deployed.model.flow_named(self.name()).is_none() {
            return Err(WrongState::FlowRemoved.into());
        }
        match &self.flow().kind {
            FlowKind::Direct(_) => self.write_pairs(&mut tx, &deployed, &changes)?,
            FlowKind::Hub(_)
                if changes.acknowledged.is_none()
                    && changes.settled.is_empty()
                    && changes.key_changes.is_empty() => {}
            FlowKind::Hub(flow) => {
                let channel = deployed.source(&flow.domain, &flow.with.connection.name)?;
                let answered = changes.acknowledged.map(|(delivery, receipts)| AnsweredDelivery {
                    delivery,
                    receipts,
                    unanswered: changes.unanswered,
                });
                tx.lock_group(channel.0)?;
                follow_key_changes(&mut tx, channel, &changes.key_changes, answered.is_none())?;
                tx.decide(channel.0, |engine| {
                    apply_answers(engine, channel, answered, &changes.settled)?;
                    let resend = |&record| {
                        engine.act_on_request(channel.0, channel.1, record, RequestAction::Resend).map(drop)
                    };
                    Ok(changes.resent.iter().try_for_each(resend)?)
                })?;
                if !changes.overwritten.is_empty() || !changes.keyed.is_empty() {
                    let (domain, source) = channel;
                    tx.decide(domain, |engine| {
                        for (id, key) in &changes.keyed {
                            engine.note_made_row(
                                domain,
                                SourceEntity { source, identity: &identity_of(source, id) },
                                *key,
                            )?;
                        }
                        let list = |(record, held): &(_, _)| {
                            engine.list_replaced_values(domain, (source, source.id), *record, held)
                        };
                        Ok(changes.overwritten.iter().try_for_each(list)?)
                    })?;
                }
            }
        }
        tx.put_messages(self.id, changes.messages.iter())?;
        tx.put_memos(self.id, changes.memos.iter())?;
        tx.remove_webhooks(self.id, &changes.taken)?;
        changes.runs.iter().try_for_each(|run| tx.put_run(self.id, run))?;
        state.into_iter().try_for_each(|state| tx.put_flow_state(self.id, state))?;
        Ok(tx)
    }

    fn write_pairs(
        &self,
        tx: &mut RepoTransaction<'_>,
        deployed: &Deployed,
        FlowChanges { pairs, key_changes, .. }: &FlowChanges,
    ) -> Result<()> {
        let mut touched = self.sides(deployed)?.into_iter().enumerate().collect::<Vec<_>>();
        touched.retain(|(index, _)| {
            pairs.iter().any(|pair| pair.0 == *index) || *index == 0 && !key_changes.is_empty()
        });
        touched.sort_by_key(|(_, sides)| sides.domain.id);
        tx.lock_groups(touched.iter().map(|(_, sides)| sides.domain))?;
        for (index, Sides { domain, from, to }) in touched {
            if index == 0 {
                follow_key_changes(tx, (domain, to), key_changes, false)?;
            }
            let identities: Vec<_> = (pairs.iter().filter(|pair| pair.0 == index))
                .map(|(_, ours, theirs)| {
                    (identity_of(from, ours), theirs.as_ref().map(|id| identity_of(to, id)))
                })
                .collect();
            let entities: Vec<_> = (identities.iter())
                .map(|(ours, theirs)| {
                    (
                        SourceEntity { source: from, identity: ours },
                        theirs.as_ref().map(|identity| SourceEntity { source: to, identity }),
                    )
                })
                .collect();
            tx.decide(domain, |engine| {
                engine.prefetch_for_pairing(
                    domain,
                    entities.iter().flat_map(|&(ours, theirs)| theirs.into_iter().chain([ours])),
                )?;
                for &(ours, theirs) in &entities {
                    match theirs {
                        Some(theirs) => {
                            engine.pair(domain, ours, theirs)?.map_err(|refused| WrongState::CannotPair {
                                from_id: (&ours.identity.id).into(),
                                id: (&theirs.identity.id).into(),
                                cause: refused.0,
                            })?
                        }
                        None => engine.end_pair(domain, ours, to)?,
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

/// Tells the engine what a hub flow's destination made of a delivery, and of the creates that were in doubt.
fn apply_answers(
    engine: &mut Engine<'_>,
    channel @ (domain, source): (&Domain, &Source),
    answered: Option<AnsweredDelivery>,
    settled: &[(RecordId, Option<Text>)],
) -> Result<()> {
    let settled: Vec<_> =
        settled.iter().map(|(record, id)| (*record, id.as_ref().map(|id| identity_of(source, id)))).collect();
    free_reused_ids(engine, channel, settled.iter().filter_map(|(_, made)| made.as_ref()))?;
    if let Some(answered) = answered {
        if engine.delivery_in_flight(domain, source) != Some(answered.delivery.id) {
            return Err(WrongState::ChannelShared { destination: source.name.clone() }.into());
        }
        acknowledge_delivery(engine, channel, answered)?;
    }
    Ok(settled
        .iter()
        .try_for_each(|(record, made)| engine.settle_create(domain, source, *record, made.as_ref()))?)
}
