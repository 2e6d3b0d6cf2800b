//! A child that moves to another parent must arrive there before its old parent is deleted, or the system may delete
//! it too. Each domain has a flow of its own, so the parent's flow looks at what the children's has yet to send.

use std::collections::HashMap;

use crosstie_engine::{Facts, Queue, Tally, dependants};
use crosstie_model::RecordId;
use crosstie_store::Transaction;

use super::FlowBook;
use crate::{Result, paging::STRIDE};

/// The parents whose rows still have a child that requires them, and has moved on.
#[derive(Default)]
pub(super) struct FormerParents {
    /// Each with one such child.
    pub children: HashMap<RecordId, RecordId>,
    /// The parents' tickets and held deletes at the time. These change whenever another delete becomes ready.
    found_at: Option<(u64, u64)>,
}

impl FlowBook {
    /// No row is filed by what a copy refers to, so this goes through the children's requests.
    pub(super) fn find_former_parents(
        &self,
        tx: &mut Transaction<'_>,
        known: &mut FormerParents,
    ) -> Result<()> {
        let (parents, source) = self.channel()?;
        let ledger = tx.ledger(parents.id)?;
        let now = Some((ledger.serials.tickets, ledger.count(Tally::Blocked(source.id))));
        if known.found_at == now || ledger.count(Tally::EndDated) == 0 {
            return Ok(());
        }
        *known = FormerParents { found_at: now, ..FormerParents::default() };
        for children in dependants(self.model(), parents) {
            for queue in [Queue::Ready, Queue::Held, Queue::InFlight, Queue::Failed] {
                let mut rows = tx.requests(children.id, source.id, queue, STRIDE)?;
                while let Some(&last) = rows.last() {
                    let ids: Vec<_> = rows.iter().map(|row| row.record).collect();
                    let mut engine = self.repo.engine(tx, self.model(), children)?;
                    known.children.extend(engine.parents_still_required(source, &ids)?);
                    drop(engine);
                    rows = tx.requests_after(last, STRIDE)?;
                }
            }
        }
        Ok(())
    }
}
