//! The pages of the search index.

use crosstie_engine::{Posting, Stem, WordPage};
use crosstie_model::{DomainId, RecordId};

use super::keys;
use crate::{
    Result, Transaction,
    cell::{Row, row},
    schema::WORD,
};

/// Big-endian, so that marks sort as their bytes do.
type Mark = [u8; 8];

/// Bounds the memory that a commit takes when it touches records all over a domain.
const PAGES_AT_ONCE: usize = 2000;

fn key(page: WordPage) -> Row {
    row![keys::spaces(page.domain).start | i64::from(page.shelf), page.block]
}

/// The marks that these sorted postings put on one page.
fn marks_on(page: WordPage, postings: &[Posting]) -> Vec<Mark> {
    let from = &postings[postings.partition_point(|posting| posting.page < page)..];
    from.iter().take_while(|posting| posting.page == page).map(|posting| posting.mark.to_be_bytes()).collect()
}

fn pages_of(postings: &[Posting]) -> impl Iterator<Item = WordPage> {
    postings.chunk_by(|a, b| a.page == b.page).map(|run| run[0].page)
}

impl Transaction<'_> {
    /// A page that is not stored is empty.
    fn word_pages(&mut self, pages: &[WordPage]) -> Result<Vec<Vec<u8>>> {
        let found = self.get(WORD, pages.iter().copied().map(key), |cells| cells.blob())?;
        Ok(found.into_iter().map(Option::unwrap_or_default).collect())
    }

    /// Both lists are sorted.
    pub fn update_word_index(&mut self, removed: &[Posting], added: &[Posting]) -> Result<()> {
        let mut pages: Vec<_> = pages_of(removed).chain(pages_of(added)).collect();
        pages.sort_unstable();
        pages.dedup();
        for pages in pages.chunks(PAGES_AT_ONCE) {
            let (mut emptied, mut written) = (Vec::new(), Vec::new());
            for (&page, stored) in pages.iter().zip(self.word_pages(pages)?) {
                let (gone, mut marks) = (marks_on(page, removed), marks_on(page, added));
                marks.extend(stored.as_chunks().0.iter().filter(|mark| gone.binary_search(mark).is_err()));
                // This sort merges two runs in one pass.
                marks.sort_by_key(|&mark| u64::from_be_bytes(mark));
                let mut row = key(page);
                if marks.is_empty() {
                    emptied.push(row);
                } else {
                    row.push(marks.into_flattened().into());
                    written.push(row);
                }
            }
            self.remove(WORD, emptied)?;
            self.put(WORD, written)?;
        }
        Ok(())
    }

    /// The records of these blocks that may have a word with the stem, ascending.
    pub fn records_with(&mut self, domain: DomainId, stem: &Stem, blocks: &[u32]) -> Result<Vec<RecordId>> {
        let pages: Vec<_> =
            blocks.iter().map(|&block| WordPage { domain, shelf: stem.shelf, block }).collect();
        let mut records = Vec::new();
        for (page, stored) in pages.iter().zip(self.word_pages(&pages)?) {
            let marks: &[Mark] = stored.as_chunks().0;
            let from =
                &marks[marks.partition_point(|&mark| u64::from_be_bytes(mark) < *stem.marks.start())..];
            let hits =
                from.iter().copied().map(u64::from_be_bytes).take_while(|mark| stem.marks.contains(mark));
            records.extend(hits.map(|mark| page.record_at(mark)));
        }
        records.sort_unstable();
        records.dedup();
        Ok(records)
    }

    /// Those of the postings that the search index lacks.
    pub fn missing_words(&mut self, postings: &[Posting]) -> Result<Vec<Posting>> {
        let mut postings = postings.to_vec();
        postings.sort_unstable();
        let pages: Vec<_> = pages_of(&postings).collect();
        let stored = self.word_pages(&pages)?;
        postings.retain(|posting| {
            let marks: &[Mark] = stored[pages.partition_point(|&page| page < posting.page)].as_chunks().0;
            marks.binary_search(&posting.mark.to_be_bytes()).is_err()
        });
        Ok(postings)
    }

    pub(super) fn word_count(&mut self, domain: DomainId) -> Result<u64> {
        let sql = "SELECT coalesce(sum(length(marks)), 0) FROM word WHERE shelf >= ?1 AND shelf < ?2";
        let shelves = keys::spaces(domain);
        let bytes: Option<u64> =
            self.select(sql, &row![shelves.start, shelves.end], |cells| cells.int())?.pop();
        Ok(bytes.unwrap_or(0) / size_of::<Mark>() as u64)
    }
}
