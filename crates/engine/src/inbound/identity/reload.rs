//! A table that is reloaded with a newcomer on top has `1 Aaron, 2 Ada, 3 Bo` where it had `1 Ada, 2 Bo`.
//! Taken one at a time, each row is an edit that matches nobody, because the row before has just
//! overwritten the record that it would match. So the rows of one batch are first judged together.
//!
//! Ada's new row may also come many batches after Aaron's. So in a load, a row like Aaron's waits for the end.
//! By then her row is in quarantine as a duplicate of her record, which shows that Aaron's is no edit of it.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use crosstie_model::{Domain, RawEntity, RecordId, Source, Text};

use super::{is_match_key, lacks_match_keys};
use crate::{
    Cause, Engine, EngineError, Entity, EntityKey, Entry, Ledger, Record, Tally, Via,
    inbound::identity::change::matches_itself,
    inbound::{IncomingEntity, Intent},
};

/// This many rows that have each other's values show a reload. Every changed match key is then in question.
const CROSSINGS_OF_A_RELOAD: usize = 3;

/// The entities that wait for the end of a load, by their keys.
pub struct HeldBack {
    start: LoadStart,
    /// Encoded, since they may be a whole table.
    entities: BTreeMap<(ReleaseOrder, Text), Box<[u8]>>,
}

/// The order in which they are released.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ReleaseOrder {
    /// A linked row that may be another thing.
    Suspect,
    /// A new row with no match key. It can be known only by the values of a row that has lost its link.
    Unmatchable,
}

/// Where quarantine stood when a load began, so that its own entries can be told from older ones.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LoadStart {
    last_entry: u64,
    reused_ids: u64,
    rollback_signs: u64,
}

impl HeldBack {
    pub fn new(ledger: &Ledger, source: &Source) -> Self {
        let reused_ids = ledger.count(Tally::Quarantined(source.id, Cause::IdReused));
        let (last_entry, rollback_signs) = (ledger.serials.entries, ledger.source(source.id).rollback_signs);
        Self { start: LoadStart { last_entry, reused_ids, rollback_signs }, entities: BTreeMap::new() }
    }

    /// Returns up to `most` of the entities. They are not held back a second time.
    pub fn release(&mut self, domain: &Domain, source: &Source, most: usize) -> Option<Vec<Entity>> {
        let keys: Vec<_> = self.entities.keys().take(most).map(|(_, key)| key.clone()).collect();
        let released: Vec<_> = keys.iter().filter_map(|key| self.take(domain, source, key)).collect();
        Some(released).filter(|released| !released.is_empty())
    }

    fn keep(&mut self, order: ReleaseOrder, key: Text, entity: &Entity) {
        let bytes = minicbor::to_vec(&entity.raw).expect("writing to memory cannot fail");
        self.entities.insert((order, key), bytes.into());
    }

    fn take(&mut self, domain: &Domain, source: &Source, key: &Text) -> Option<Entity> {
        let mut orders = [ReleaseOrder::Suspect, ReleaseOrder::Unmatchable].into_iter();
        let bytes = orders.find_map(|order| self.entities.remove(&(order, key.clone())))?;
        let raw = minicbor::decode(&bytes).expect("`keep` encoded it");
        Some(Entity { held_since: Some(self.start), ..Entity::read(domain, source, raw) })
    }
}

/// An entity whose match key has changed, and that no rule or key shows to be the same thing still.
struct Suspect {
    /// Its index in the batch.
    at: usize,
    /// The rest of its values do not vouch for it. So it counts as shifted as soon as one other row matches its old
    /// record, or it matches another's.
    is_weak: bool,
    /// The source's other records that it matches now.
    others: Vec<RecordId>,
    is_shifted: bool,
    /// It keeps values that those records do not have, and each of them gives up its match key in the same way. So
    /// the rows have only traded a unique value.
    is_swap: bool,
}

impl<'a> Engine<'a> {
    /// Marks the entities whose match keys have moved to or from another ID, before any is applied.
    pub(in crate::inbound) fn mark_shifted_ids(
        &mut self,
        batch: &mut [IncomingEntity<'a, '_>],
    ) -> Result<(), EngineError> {
        for suspect in self.suspects(batch)? {
            batch[suspect.at].shifted = suspect.is_shifted.then_some(suspect.others);
            batch[suspect.at].is_swap = suspect.is_swap;
        }
        Ok(())
    }

    /// Returns the entities of a load's next part that can be taken now.
    pub fn hold_back(
        &mut self,
        domain: &'a Domain,
        source: &'a Source,
        entities: Vec<Entity>,
        held: &mut HeldBack,
    ) -> Result<Vec<Entity>, EngineError> {
        let undecided = self.undecided_rows(domain, source, &entities, held.start)?;
        if undecided.is_empty() && held.entities.is_empty() {
            return Ok(entities);
        }
        let mut taken = Vec::with_capacity(entities.len());
        for (at, entity) in entities.into_iter().enumerate() {
            let key = entity.identity.as_ref().map(|identity| identity.key.clone()).unwrap_or_default();
            // In a log of changes, an entity's versions must stay in their order.
            if let Some(earlier) = held.take(domain, source, &key) {
                taken.extend([earlier, entity]);
            } else if let Some(&order) = undecided.get(&at).filter(|_| entity.held_since.is_none()) {
                held.keep(order, key, &entity);
            } else {
                taken.push(entity);
            }
        }
        Ok(taken)
    }

    /// The rows to hold back, by their indexes. They are the suspects that their own batch neither clears nor shows
    /// to be shifted. If match keys have changed, they also include a flow's new and changed rows that have no
    /// match key.
    fn undecided_rows(
        &mut self,
        domain: &'a Domain,
        source: &'a Source,
        entities: &[Entity],
        start: LoadStart,
    ) -> Result<HashMap<usize, ReleaseOrder>, EngineError> {
        if !domain.has_match_rules() {
            return Ok(HashMap::new());
        }
        let key_of = |entity: &Entity| {
            Some(EntityKey {
                domain: domain.id,
                source: source.id,
                key: entity.identity.as_ref()?.key.clone(),
            })
        };
        self.set.prefetch_links(entities.iter().filter_map(key_of))?;
        let is_changed = |entity: &Entity| {
            let link = key_of(entity).and_then(|key| self.set.known_link(&key));
            link.is_some_and(|link| link.digest != Some(entity.digest))
        };
        let has_changes = entities.iter().any(is_changed);
        let is_in_doubt = self.ids_doubted_since(domain, source, start) > 0;
        if !has_changes && !is_in_doubt {
            return Ok(HashMap::new());
        }
        let batch: Vec<_> =
            entities.iter().map(|entity| IncomingEntity::hypothetical(domain, source, entity)).collect();
        self.prefetch_for(&batch)?;
        let is_undecided = |one: &Suspect| {
            // The other half of a swap may come in a later part of the load.
            !one.is_shifted && !one.is_swap && one.is_weak == one.others.is_empty()
        };
        let (suspects, mut orders) = (self.suspects(&batch)?, HashMap::new());
        let linked =
            |engine: &Self, key: &EntityKey| engine.set.known_record(engine.set.known_link(key)?.record);
        let changes_match_key = |incoming: &IncomingEntity| {
            incoming.key().is_some_and(|key| {
                linked(self, &key).is_some_and(|own| incoming.changes_match_key(&key, &own))
            })
        };
        let may_be_reload = is_in_doubt || batch.iter().any(changes_match_key);
        for (at, incoming) in batch.iter().enumerate().filter(|_| may_be_reload) {
            let is_flows_upsert = incoming.entity.via.is_some() && incoming.entity.intent == Intent::Upsert;
            let Some(key) = incoming.key().filter(|_| is_flows_upsert) else { continue };
            let link = self.set.known_link(&key);
            if !link.is_some_and(|link| incoming.is_repeat_of(link))
                && lacks_match_keys(domain, &self.values_to_match(domain, source.id, &incoming.entity)?)
            {
                orders.insert(
                    at,
                    if link.is_some() { ReleaseOrder::Suspect } else { ReleaseOrder::Unmatchable },
                );
            }
        }
        orders.extend(
            suspects.into_iter().filter(is_undecided).map(|suspect| (suspect.at, ReleaseOrder::Suspect)),
        );
        Ok(orders)
    }

    fn ids_doubted_since(&mut self, domain: &Domain, source: &Source, start: LoadStart) -> u64 {
        self.set.ledger(domain.id).source(source.id).rollback_signs.saturating_sub(start.rollback_signs)
    }

    /// For an entity that was held back: whether several IDs of its load have seemed to be on other things.
    pub(super) fn is_in_reload(&mut self, incoming: &IncomingEntity) -> bool {
        let start = incoming.entity.held_since;
        start.is_some_and(|start| self.ids_doubted_since(incoming.domain, incoming.source, start) > 1)
    }

    /// Marks a new row that has no match key, if IDs have changed hands in its read. It may be an old row under a
    /// new ID, which was edited too and so cannot be found by its values.
    pub(in crate::inbound) fn mark_if_reloaded(
        &mut self,
        incoming: &mut IncomingEntity<'a, '_>,
    ) -> Result<(), EngineError> {
        let (domain, source) = (incoming.domain, incoming.source);
        if let (Some(start), Some(Via::List)) = (incoming.entity.held_since, incoming.entity.via)
            && self.ids_doubted_since(domain, source, start) > 0
            && lacks_match_keys(domain, &self.values_to_match(domain, source.id, &incoming.entity)?)
        {
            let mut raw = incoming.entity.raw.clone();
            Via::ListAfterReload.mark(&mut raw);
            incoming.reread(raw);
        }
        Ok(())
    }

    fn suspects(&mut self, batch: &[IncomingEntity<'a, '_>]) -> Result<Vec<Suspect>, EngineError> {
        let Some(first) = batch.first().filter(|first| !first.source.is_subscription) else {
            return Ok(Vec::new());
        };
        let (mut changed, mut unlinked, mut claims) = (Vec::new(), Vec::new(), Vec::new());
        for (at, incoming) in batch.iter().enumerate().filter(|(_, one)| one.entity.intent == Intent::Upsert)
        {
            let Some(key) = incoming.key() else { continue };
            let Some(link) = self.set.known_link(&key) else {
                unlinked.push((incoming, key));
                continue;
            };
            let Some(record) =
                self.set.known_record(link.record).filter(|record| incoming.changes_match_key(&key, record))
            else {
                continue;
            };
            let Some(index) = record.replica_index(key.source, &key.key) else { continue };
            let known_key = record.replicas[index].link().and_then(|link| link.row?.key);
            if (known_key.is_none() || known_key != incoming.row_key())
                && let Some(change) = self.change_in(incoming, &key, &record, index, false)?
                && change.replaced().any(|field| is_match_key(incoming.domain, field))
                && !matches_itself(self.model, incoming.domain, &record, &change)
            {
                let others = self.now_matching(incoming, &key, &record, &change)?;
                if let Some(start) = incoming.entity.held_since {
                    claims.extend(self.claims_in_load(&key, &record, start)?.first().map(|_| record.id));
                }
                // Someone who hands `sales@` over to a colleague keeps their name, so a row that keeps its other
                // values is not suspect. A row with nothing but match keys is suspect only in a flow's list, since
                // any other batch may be a log of such handovers.
                let is_weak = change.replaces_more_than_keys(incoming.domain)
                    || incoming.entity.via.is_some() && !change.keeps_the_rest(incoming.domain);
                let mut is_swap = incoming.entity.via.is_some() && !others.is_empty();
                for &other in &others {
                    is_swap &= change.is_unlike_in_the_rest(incoming.domain, &*self.set.record(other)?);
                }
                changed.push((record.id, Suspect { at, is_weak, others, is_shifted: false, is_swap }));
            }
        }
        let vacating: HashSet<_> = (changed.iter())
            .filter(|(_, one)| one.is_swap || !one.is_weak && one.others.is_empty())
            .map(|(record, _)| *record)
            .collect();
        for (_, suspect) in &mut changed {
            suspect.is_swap &= suspect.others.iter().all(|other| vacating.contains(other));
            claims.extend(suspect.others.iter().filter(|_| !suspect.is_swap));
        }
        let vacated: HashSet<_> = changed.iter().map(|(record, _)| *record).collect();
        for (incoming, key) in unlinked.into_iter().filter(|_| !vacated.is_empty()) {
            if let Err(problem) = self.find(incoming, &key)?
                && problem.cause == Cause::PossibleDuplicate
            {
                claims.extend(problem.candidates.iter().filter(|record| vacated.contains(record)));
            }
        }
        let (crossings, claimed) =
            (claims.len() + self.crossings_in_load(first), HashSet::<RecordId>::from_iter(claims));
        let with_verdict = |(record, suspect): (RecordId, Suspect)| {
            let has_crossed = suspect.is_weak && (!suspect.others.is_empty() || claimed.contains(&record));
            Suspect { is_shifted: has_crossed || crossings >= CROSSINGS_OF_A_RELOAD, ..suspect }
        };
        Ok(changed.into_iter().map(with_verdict).collect())
    }

    /// The other rows of a load that wait in quarantine, and match this record.
    fn claims_in_load(
        &mut self,
        key: &EntityKey,
        record: &Record,
        start: LoadStart,
    ) -> Result<Vec<Arc<Entry>>, EngineError> {
        let mut claims = self.entries_naming(record, key)?;
        claims.retain(|entry| entry.id.serial() > start.last_entry);
        Ok(claims)
    }

    /// A row that was held back has lost its link. The rows that waited only because it had that are tried again.
    pub(super) fn retry_claims(
        &mut self,
        key: &EntityKey,
        former: RecordId,
        start: LoadStart,
    ) -> Result<(), EngineError> {
        let record = self.set.record(former)?;
        for entry in self.claims_in_load(key, &record, start)? {
            if entry.problem.cause == Cause::PossibleDuplicate {
                self.resubmit(&entry, &RawEntity::default())?;
            }
        }
        Ok(())
    }

    /// For an entity that was held back: how many rows of its load have been quarantined as reused IDs.
    fn crossings_in_load(&mut self, incoming: &IncomingEntity) -> usize {
        let Some(start) = incoming.entity.held_since else { return 0 };
        let reused = self
            .set
            .ledger(incoming.domain.id)
            .count(Tally::Quarantined(incoming.source.id, Cause::IdReused));
        reused.saturating_sub(start.reused_ids) as usize
    }
}
