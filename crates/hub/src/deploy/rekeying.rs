//! Files a source's tombstones under a new `id_key`. Its links and entries are carried over with their records.

use std::collections::BTreeMap;

use crosstie_engine::{Changes, EntityKey, Facts, Tombstone, rekeyed_tombstone};
use crosstie_model::{Domain, Source};

use crate::{
    Result,
    storage::{ROWS_AT_ONCE, RepoTransaction},
};

#[derive(Default)]
pub(super) struct Rekeying {
    /// None removes a tombstone from under its old key.
    moves: BTreeMap<EntityKey, Option<Tombstone>>,
    /// How many tombstones cannot be carried over.
    pub lost: u64,
}

impl Rekeying {
    /// Only a tombstone's key is stored, and a new key needs the ID. The key is the ID only if the source had no
    /// `id_key` and the key was short enough not to be hashed. The other tombstones are lost.
    pub fn plan(tx: &mut RepoTransaction<'_>, domain: &Domain, old: &Source, new: &Source) -> Result<Self> {
        let (mut plan, all) = (Self::default(), tx.tombstone_count(domain.id, old.id)?);
        let (mut after, mut kept) = (String::new(), 0);
        let entity = |key| EntityKey { domain: domain.id, source: old.id, key };
        while old.id_key.is_none() {
            let page = tx.tombstones_after(domain.id, old.id, &after, ROWS_AT_ONCE)?;
            let Some((last, _)) = page.last() else { break };
            after = last.to_string();
            let rekeyed: Vec<_> = page.iter().map(|(id, one)| rekeyed_tombstone(new, id, one)).collect();
            let keys: Vec<_> = rekeyed.iter().map(|(key, _)| entity(key.clone())).collect();
            for (((id, _), (key, tombstone)), there) in page.iter().zip(rekeyed).zip(tx.tombstones(&keys)?) {
                // `C1` and `c1` have both been deleted, and are now one entity with room for one tombstone.
                let is_taken = there.is_some() && key != *id
                    || plan.moves.get(&entity(key.clone())).is_some_and(Option::is_some);
                if !is_taken {
                    plan.moves.entry(entity(id.clone())).or_insert(None);
                    plan.moves.insert(entity(key), Some(tombstone));
                    kept += 1;
                }
            }
        }
        Ok(Self { lost: all - kept, ..plan })
    }

    pub fn apply(self, tx: &mut RepoTransaction<'_>, domain: &Domain) -> Result<()> {
        tx.apply(domain, &Changes { tombstones: self.moves.into_iter().collect(), ..Changes::default() })
    }
}
