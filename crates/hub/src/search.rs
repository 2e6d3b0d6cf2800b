//! Finds records by their words, by an expression or by a tag.

use crosstie_engine::{Facts, Life, Need, Probe, Record, Space, Stem, WordPage, Words, by_name};
use crosstie_model::{Expression, FieldType, RecordId};
use crosstie_store::Transaction;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::{
    Error, Page, Paging, Repo, Result,
    gathering::{FEW_ROWS, Gathering},
    records::{linked, records_under},
    repo::record_named,
    view::{Lens, RecordView},
};

const LONGEST_SEARCH: usize = 1000;
/// So few records are read sooner than another word's pages.
const FEW: usize = 4;
const MOST_STEMS: usize = 6;
/// The first look takes in one block, so that a common word is answered from there, and each next one more.
const MOST_BLOCKS_AT_ONCE: usize = 64;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RecordQuery {
    /// Lists the end-dated records instead of the live ones.
    #[serde(default)]
    #[param(required = false)]
    pub end_dated: bool,
    /// Words, each of which must start a word of the record; or a record's or an entity's whole ID.
    pub q: Option<String>,
    /// A CEL expression of the fields, such as `city == "Lima" && age > 30`.
    pub filter: Option<String>,
    pub tag: Option<String>,
}

impl RecordQuery {
    pub(crate) fn life(&self) -> Life {
        if self.end_dated { Life::EndDated } else { Life::Live }
    }

    pub fn is_narrowed(&self) -> bool {
        given(&self.q).or(given(&self.filter)).is_some() || self.tag.is_some()
    }
}

fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

struct Search<'s> {
    lens: Lens<'s>,
    life: Life,
    /// None if any record will do.
    words: Option<Words>,
    /// The records that the search text is an ID of.
    named: Vec<RecordId>,
    conditions: Vec<Expression>,
    found: Gathering<RecordId, Record>,
}

impl Repo {
    /// Oldest first. A page may be short, or empty, and still have a `next`.
    pub fn records(&self, domain: &str, query: &RecordQuery, paging: &Paging) -> Result<Page<RecordView>> {
        let (mut tx, deployed) = self.reading(Need::Read { domain })?;
        let lens = self.lens(&deployed.model, deployed.domain(domain)?);
        let after = paging.after(|id: &RecordId| id.domain() == lens.domain.id)?;
        let found = self.search(&mut tx, lens, query, after, self.gathering(paging)?)?;
        Ok(found.map(|record| RecordView::of(lens, &record)))
    }

    pub(crate) fn search(
        &self,
        tx: &mut Transaction<'_>,
        lens: Lens,
        query: &RecordQuery,
        after: Option<RecordId>,
        found: Gathering<RecordId, Record>,
    ) -> Result<Page<Record>> {
        let conditions = self.conditions(lens, query)?;
        let mut search =
            Search { lens, life: query.life(), words: None, named: Vec::new(), conditions, found };
        if let Some(text) = given(&query.q) {
            search.look_for(tx, text)?;
        }
        search.run(tx, after.unwrap_or(RecordId::floor(lens.domain.id)))?;
        Ok(search.found.into_page())
    }

    fn conditions(&self, lens: Lens, query: &RecordQuery) -> Result<Vec<Expression>> {
        let mut conditions = Vec::new();
        if let Some(text) = given(&query.filter) {
            let invalid = |error| Error::Invalid(format!("`filter` cannot be used: {error}"));
            conditions.push(Expression::over(lens.domain, text).map_err(invalid)?);
        }
        if let Some(name) = &query.tag {
            let tags = &lens.domain.tags;
            let unknown =
                || Error::unknown("the domain has no tag", name, tags.iter().map(|tag| tag.name.as_str()));
            conditions.push(
                tags.iter().find(|tag| tag.name.as_str() == name).ok_or_else(unknown)?.condition.clone(),
            );
        }
        match conditions.iter().flat_map(Expression::fields).find(|field| lens.hides(field)) {
            Some(hidden) => Err(self.masked(&hidden.name)),
            None => Ok(conditions),
        }
    }
}

impl Search<'_> {
    fn look_for(&mut self, tx: &mut Transaction<'_>, text: &str) -> Result<()> {
        if text.len() > LONGEST_SEARCH {
            return Err(Error::Invalid(format!(
                "`q` is past the limit of {LONGEST_SEARCH} bytes. Give fewer words"
            )));
        }
        self.words.insert(Words::default()).add(text);
        let domain = self.lens.domain;
        for source in domain.sources.iter().filter(|source| source.contributes) {
            self.named.extend(linked(tx, domain, source, text)?.map(|record| record.id));
        }
        match record_named(tx, domain, text) {
            Err(Error::NotFound(_)) => {}
            record => self.named.push(record?.id),
        }
        Ok(())
    }

    /// Every way gives the same answer, since each record that it brings is tested in full.
    fn run(&mut self, tx: &mut Transaction<'_>, mut after: RecordId) -> Result<()> {
        let (mut required, mut target) = (self.words.clone().unwrap_or_default(), None);
        for hint in self.conditions.iter().flat_map(Expression::index_hints) {
            match hint.field.kind {
                FieldType::Reference(_) if !hint.is_prefix => {
                    target = target.or(hint.text.parse::<RecordId>().ok())
                }
                _ if hint.field.has_references() => {}
                _ => required.add(&hint.text),
            }
        }
        let stems = required.stems();
        if target.is_none() && (!stems.is_empty() || self.words.as_ref().is_some_and(Words::is_empty)) {
            return self.run_on_words(tx, stems, after);
        }
        while self.found.has_room() {
            let (domain, stride) = (self.lens.domain.id, self.found.stretch());
            let records = match target {
                Some(id) => records_under(
                    tx,
                    Probe { key: Space::Referrers.key(domain, id.0), after: after.0 },
                    stride.rows.min(FEW_ROWS),
                )?,
                None => tx.records_after(after, stride)?,
            };
            let Some(last) = records.last() else { break };
            after = last.id;
            self.test(records)?;
        }
        Ok(())
    }

    fn run_on_words(
        &mut self,
        tx: &mut Transaction<'_>,
        mut stems: Vec<Stem>,
        after: RecordId,
    ) -> Result<()> {
        let domain = self.lens.domain.id;
        let mut all = blocks_in_use(tx, domain)?;
        all.retain(|&block| block >= WordPage::block_of(after));
        let (mut unread, mut width) = (&all[..], 1);
        stems.truncate(MOST_STEMS);
        while !unread.is_empty() && self.found.has_room() {
            let (blocks, later) = unread.split_at(unread.len().min(width));
            let mut ids = candidates(self.lens, tx, &mut stems, blocks.into())?;
            ids.extend(self.named.iter().filter(|&&id| blocks.contains(&WordPage::block_of(id))));
            ids.retain(|&id| id > after);
            ids.sort_unstable();
            ids.dedup();
            let mut rest = &ids[..];
            while !rest.is_empty() && self.found.has_room() {
                let (next, later) = rest.split_at(rest.len().min(self.found.stride()).min(FEW_ROWS));
                self.test(tx.records(next)?.into_iter().flatten().collect())?;
                rest = later;
            }
            (unread, width) = (later, MOST_BLOCKS_AT_ONCE.min(width * 4));
        }
        Ok(())
    }

    fn test(&mut self, records: Vec<Record>) -> Result<()> {
        for record in records {
            let is_wanted = self.found.has_room() && self.wants(&record)?;
            self.found.offer_row(record, |record| is_wanted.then_some(record));
        }
        Ok(())
    }

    fn wants(&self, record: &Record) -> Result<bool> {
        let has_words = |words: &Words| {
            self.named.contains(&record.id)
                || !words.is_empty() && words.are_in(record, self.lens.visible_fields())
        };
        let mut is_wanted = record.life == self.life && self.words.as_ref().is_none_or(has_words);
        for condition in &self.conditions {
            let failed =
                |error| Error::Invalid(format!("on record {}, {error}. Correct the filter", record.id));
            is_wanted = is_wanted
                && condition
                    .selects(by_name(self.lens.domain, |field| record.value(field)))
                    .map_err(failed)?;
        }
        Ok(is_wanted)
    }
}

/// The blocks of the search index that may have records, ascending.
pub(crate) fn blocks_in_use(tx: &mut Transaction<'_>, domain: crosstie_model::DomainId) -> Result<Vec<u32>> {
    let block_of = |serial: &u64| WordPage::block_of(RecordId::new(domain, *serial));
    let ledger = tx.ledger(domain)?;
    Ok(ledger.record_serials().flat_map(|run| block_of(run.start())..=block_of(run.end())).collect())
}

/// Those that may have every stem. The one that proves rarest is moved to the front, for the next blocks.
pub(crate) fn candidates(
    lens: Lens,
    tx: &mut Transaction<'_>,
    stems: &mut [Stem],
    mut blocks: Vec<u32>,
) -> Result<Vec<RecordId>> {
    let mut ids = Vec::new();
    for place in 0..stems.len() {
        let mut hits = tx.records_with(lens.domain.id, &stems[place], &blocks)?;
        if lens.visible_fields().any(|field| field.masked) {
            hits.extend(tx.records_with(lens.domain.id, &stems[place].masked(), &blocks)?);
            hits.sort_unstable();
        }
        if hits.len() < ids.len() {
            stems[..=place].rotate_right(1);
        }
        ids = if place == 0 {
            hits
        } else {
            ids.into_iter().filter(|id| hits.binary_search(id).is_ok()).collect()
        };
        if ids.len() <= FEW {
            break;
        }
        blocks = ids.iter().copied().map(WordPage::block_of).collect();
        blocks.dedup();
    }
    Ok(ids)
}
