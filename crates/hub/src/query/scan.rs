//! Reads the records that a query may match, a few at a time and in the order of their IDs, by an index if there is
//! one.

use std::collections::VecDeque;

use crosstie_engine::{Facts, Probe, Record, Space, Stem, WordPage};
use crosstie_model::{DomainId, RecordId};
use crosstie_store::Limit;

use crate::{
    Result,
    access::Masker,
    paging::FEW_ROWS,
    storage::{RepoTransaction, records_under},
};

/// With this few candidates left, reading their records is cheaper than reading the index for another word.
const FEW_CANDIDATES: usize = 4;
const MAX_STEMS: usize = 6;
/// The first look at the search index takes in one block, so that a common word is answered from there. Each further
/// look takes in four times as many, up to this.
const MAX_BLOCKS_AT_ONCE: usize = 64;

/// Where the records that can match are to be found.
pub(super) enum Index {
    /// Every record has to be read.
    None,
    Ids(Vec<RecordId>),
    /// Among the records that refer to this one.
    Referrers(RecordId),
    /// Among the records that have all these stems, and those that are `named`.
    Words {
        stems: Vec<Stem>,
        named: Vec<RecordId>,
    },
}

pub(super) struct Scan<'m> {
    masker: Masker<'m>,
    /// The last record that was read.
    reached: RecordId,
    mode: ScanMode,
}

enum ScanMode {
    Ascending,
    Descending,
    Referrers(RecordId),
    /// When the IDs run out, the search index gives more.
    Ids(VecDeque<RecordId>, Option<WordBlocks>),
}

/// What is left to read of the search index.
struct WordBlocks {
    stems: Vec<Stem>,
    named: Vec<RecordId>,
    unread: VecDeque<u32>,
    width: usize,
}

impl<'m> Scan<'m> {
    pub fn ascending(
        tx: &mut RepoTransaction<'_>,
        masker: Masker<'m>,
        index: Index,
        after: Option<RecordId>,
    ) -> Result<Self> {
        let after = after.unwrap_or(RecordId::floor(masker.domain.id));
        let mode = match index {
            Index::None => ScanMode::Ascending,
            Index::Referrers(target) => ScanMode::Referrers(target),
            Index::Ids(ids) => ScanMode::Ids(sorted_above(ids, after), None),
            Index::Words { mut stems, named } => {
                stems.truncate(MAX_STEMS);
                let mut unread = VecDeque::from(blocks_in_use(tx, masker.domain.id)?);
                unread.retain(|&block| block >= WordPage::block_of(after));
                ScanMode::Ids(VecDeque::new(), Some(WordBlocks { stems, named, unread, width: 1 }))
            }
        };
        Ok(Self { masker, reached: after, mode })
    }

    /// No index is read backwards, so this goes through every record.
    pub fn descending(masker: Masker<'m>, before: Option<RecordId>) -> Self {
        Self {
            masker,
            reached: before.unwrap_or(RecordId::ceiling(masker.domain.id)),
            mode: ScanMode::Descending,
        }
    }

    /// None at the end.
    pub fn next(&mut self, tx: &mut RepoTransaction<'_>, limit: Limit) -> Result<Option<Vec<Record>>> {
        let (domain, few) = (self.masker.domain.id, limit.rows.min(FEW_ROWS));
        let records = match &mut self.mode {
            ScanMode::Ascending => tx.records_after(self.reached, limit)?,
            ScanMode::Descending => tx.records_before(self.reached, RecordId::floor(domain), limit)?,
            ScanMode::Referrers(target) => records_under(
                tx,
                Probe { key: Space::Referrers.key(domain, target.0), after: self.reached.0 },
                few,
            )?,
            ScanMode::Ids(ids, blocks) => {
                while let Some(blocks) =
                    blocks.as_mut().filter(|blocks| ids.is_empty() && !blocks.unread.is_empty())
                {
                    *ids = sorted_above(blocks.next_ids(tx, self.masker)?, self.reached);
                }
                let next: Vec<_> = ids.drain(..few.min(ids.len())).collect();
                return Ok(
                    Some(tx.records(&next)?.into_iter().flatten().collect()).filter(|_| !next.is_empty())
                );
            }
        };
        let Some(last) = records.last() else { return Ok(None) };
        self.reached = last.id;
        Ok(Some(records))
    }
}

impl WordBlocks {
    fn next_ids(&mut self, tx: &mut RepoTransaction<'_>, masker: Masker) -> Result<Vec<RecordId>> {
        let blocks: Vec<_> = self.unread.drain(..self.width.min(self.unread.len())).collect();
        self.width = MAX_BLOCKS_AT_ONCE.min(self.width * 4);
        let mut ids: Vec<_> =
            self.named.iter().copied().filter(|&id| blocks.contains(&WordPage::block_of(id))).collect();
        ids.extend(candidates(masker, tx, &mut self.stems, blocks)?);
        Ok(ids)
    }
}

fn sorted_above(mut ids: Vec<RecordId>, after: RecordId) -> VecDeque<RecordId> {
    ids.retain(|&id| id > after);
    ids.sort_unstable();
    ids.dedup();
    ids.into()
}

/// The blocks of the search index that may have records, ascending.
fn blocks_in_use(tx: &mut RepoTransaction<'_>, domain: DomainId) -> Result<Vec<u32>> {
    let block_of = |serial: &u64| WordPage::block_of(RecordId::new(domain, *serial));
    let ledger = tx.ledger(domain)?;
    Ok(ledger.record_serials().flat_map(|run| block_of(run.start())..=block_of(run.end())).collect())
}

/// The records of these blocks that may have every stem. The stem that proves rarest is moved to the front, so that it
/// is tried first in the next blocks.
fn candidates(
    masker: Masker,
    tx: &mut RepoTransaction<'_>,
    stems: &mut [Stem],
    mut blocks: Vec<u32>,
) -> Result<Vec<RecordId>> {
    let mut ids = Vec::new();
    for index in 0..stems.len() {
        let mut hits = tx.records_with(masker.domain.id, &stems[index], &blocks)?;
        if masker.visible_fields().any(|field| field.masked) {
            hits.extend(tx.records_with(masker.domain.id, &stems[index].masked(), &blocks)?);
            hits.sort_unstable();
        }
        if hits.len() < ids.len() {
            stems[..=index].rotate_right(1);
        }
        ids = if index == 0 {
            hits
        } else {
            ids.into_iter().filter(|id| hits.binary_search(id).is_ok()).collect()
        };
        if ids.len() <= FEW_CANDIDATES {
            break;
        }
        blocks = ids.iter().copied().map(WordPage::block_of).collect();
        blocks.dedup();
    }
    Ok(ids)
}
