//! A record may be deleted before one of its systems has been read, as happens to a new or restored hub.
//! That system's copy has no link, so it gets no delete. Taken for a new row, it would bring the thing back.

use crosstie_model::{Domain, Fields, RecordId, SourceId};

use crate::{
    Cause, Engine, EntityKey, Fault, Life, Problem, Record,
    inbound::{Arrival, find::Found},
    index::sorted_set,
    matching::{Search, learned::profile},
};

impl Record {
    /// Whether its values are filed for matching.
    pub(crate) fn is_matchable(&self) -> bool {
        self.is_live() || self.life == Life::EndDated && !self.unread_at_end.is_empty()
    }
}

impl<'a> Engine<'a> {
    /// Ends the record, and notes the sources that may hold a copy which the hub has yet to read.
    pub(crate) fn end_record(&mut self, domain: &Domain, record: &mut Record, by: SourceId) {
        record.end_date(by);
        let listed = domain.sources.iter().filter(|source| self.model.lists(domain, source));
        for source in listed.filter(|_| domain.has_match_rules()) {
            let ledger = self.set.ledger(domain.id);
            if source.id != by && !ledger.source(source.id).is_read && record.is_open_to(source) {
                ledger.sources.entry(source.id).or_default().has_missed_deletes = true;
                record.unread_at_end.push(source.id);
            }
        }
    }

    /// For an entity that matches no live record.
    pub(in crate::inbound) fn find_missed_delete(
        &mut self,
        arrival: &Arrival<'a, '_>,
        key: &EntityKey,
        values: &Fields,
    ) -> Result<Result<Found, Problem>, Fault> {
        let (domain, source) = (arrival.domain, arrival.source);
        if !self.set.ledger(domain.id).source(source.id).has_missed_deletes {
            return Ok(Ok(Found::Nothing));
        }
        let mut ids = Vec::new();
        for match_key in self.match_keys(domain, source.id, values, Search::AsItIs) {
            ids.extend(self.set.filed(match_key)?.into_iter().map(RecordId));
        }
        if let Some(rule) = &domain.learned {
            ids.extend(self.shortlist(domain, rule, &profile(rule, values))?.iter().map(|record| record.id));
        }
        for id in sorted_set(ids) {
            let record = self.set.record(id)?;
            let matches = || {
                domain.rules.iter().any(|rule| self.holds_between(&rule.condition, values, &*record))
                    || Self::may_be_by_score(domain, values, &record)
            };
            if record.unread_at_end.contains(&source.id)
                && !record.is_apart_from(source.id, &key.key)
                && matches()
            {
                let name = &source.name;
                let message = format!(
                    "It matches record {id}, which was end-dated before {name} had been read. Delete the entity \
                     in {name}, or restore the record. If it is another thing, create a record for it."
                );
                return Ok(Err(Problem::new(Cause::RecordEndDated, message).naming(vec![id])));
            }
        }
        Ok(Ok(Found::Nothing))
    }
}
