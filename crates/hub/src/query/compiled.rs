//! A query, checked against the model and the caller's rights. It tests records, and knows which index can find them.

use std::ops::ControlFlow;

use crosstie_engine::{Life, Record, Words, by_name};
use crosstie_model::{Domain, Expression, ExpressionError, FieldType, RecordId, SearchBudget};

use super::{
    check::Check,
    criteria::{Join, RecordQuery},
    scan::{Index, Scan},
};
use crate::{
    Deployed, Error, Invalid, NameKind, Result, WrongState,
    access::Masker,
    paging::{FEW_ROWS, READ_LIMIT},
    storage::{RepoTransaction, linked, survivors},
};

/// A scan of a whole domain gives its expressions the budget of one page again after this many records.
const RECORDS_PER_BUDGET: usize = 5000;

pub(crate) struct CompiledQuery<'m> {
    pub masker: Masker<'m>,
    life: Life,
    search: Option<WordSearch>,
    /// The filter and the tag.
    expressions: Vec<Expression>,
    /// Sorted.
    ids: Option<Vec<RecordId>>,
    checks: Vec<Check<'m>>,
    join: Join,
}

struct WordSearch {
    words: Words,
    /// The records that the text is an ID of. They are selected whatever their words.
    named: Vec<RecordId>,
}

impl<'m> CompiledQuery<'m> {
    pub fn new(
        tx: &mut RepoTransaction<'_>,
        deployed: &'m Deployed,
        domain: &str,
        query: &RecordQuery,
    ) -> Result<Self> {
        let (repo, domain) = (tx.repo(), deployed.domain(domain)?);
        let masker = repo.masker(&deployed.model, domain);
        query.check_size()?;
        let mut expressions = Vec::new();
        if let Some(text) = query.expression() {
            expressions.push(
                Expression::over(domain, text)
                    .map_err(|error| Invalid::BadFilter { cause: error.to_string() })?,
            );
        }
        if let Some(name) = &query.tag {
            let unknown =
                || Error::unknown_name(NameKind::Tag, name, domain.tags.iter().map(|tag| tag.name.as_str()));
            expressions.push(
                domain
                    .tags
                    .iter()
                    .find(|tag| tag.name.as_str() == name)
                    .ok_or_else(unknown)?
                    .condition
                    .clone(),
            );
        }
        expressions.iter().try_for_each(|expression| repo.check_may_test(masker, expression))?;
        Ok(Self {
            masker,
            life: if query.end_dated { Life::EndDated } else { Life::Live },
            expressions,
            checks: query
                .criteria
                .iter()
                .map(|criterion| Check::new(tx, masker, criterion))
                .collect::<Result<_>>()?,
            join: query.join,
            search: query.words().map(|text| WordSearch::new(tx, domain, text)).transpose()?,
            ids: query.ids.as_deref().map(|ids| surviving_ids(tx, domain, ids)).transpose()?,
        })
    }

    pub fn matches(&self, record: &Record) -> Result<bool> {
        let domain = self.masker.domain;
        let is_found = |WordSearch { words, named }: &WordSearch| {
            named.contains(&record.id)
                || !words.is_empty() && words.are_in(record, self.masker.visible_fields())
        };
        let mut is_match = record.life == self.life
            && self.ids.as_ref().is_none_or(|ids| ids.binary_search(&record.id).is_ok())
            && self.search.as_ref().is_none_or(is_found)
            && self.join.holds(self.checks.iter().map(|check| check.holds(domain, record)));
        for expression in &self.expressions {
            let failed = |error: ExpressionError| Invalid::FilterFailed {
                record: record.id,
                cause: error.to_string(),
            };
            is_match = is_match
                && expression.selects(by_name(domain, |field| record.value(field))).map_err(failed)?;
        }
        Ok(is_match)
    }

    /// The cheapest way to all the records that can match. Each way gives the same answer, since every record that it
    /// brings is then tested in full.
    pub(super) fn index(&self) -> Index {
        if let Some(ids) = &self.ids {
            return Index::Ids(ids.clone());
        }
        let (mut words, mut target) =
            (self.search.as_ref().map(|search| search.words.clone()).unwrap_or_default(), None);
        for hint in self.expressions.iter().flat_map(Expression::index_hints) {
            match hint.field.kind {
                FieldType::Reference(_) if !hint.is_prefix => target = target.or(hint.text.parse().ok()),
                _ if hint.field.has_references() => {}
                _ => words.add(&hint.text),
            }
        }
        // Where any one of several criteria will do, none of them is required.
        for check in self.checks.iter().filter(|_| self.join == Join::All || self.checks.len() == 1) {
            target = target.or(check.required_target());
            check.add_required_words(&mut words);
        }
        let (stems, named) =
            (words.stems(), self.search.iter().flat_map(|search| search.named.clone()).collect());
        match (target, &self.search) {
            // A text with no word in it, such as `---`, can only be an ID.
            (_, Some(search)) if search.words.is_empty() => Index::Ids(named),
            (Some(target), _) => Index::Referrers(target),
            _ if stems.is_empty() => Index::None,
            _ => Index::Words { stems, named },
        }
    }

    /// Gives each matching record above an ID, ascending, however many there are, until `visit` has seen enough.
    pub fn each_match(
        &self,
        tx: &mut RepoTransaction<'_>,
        after: Option<RecordId>,
        mut visit: impl FnMut(&Record) -> ControlFlow<()>,
    ) -> Result<()> {
        let limits = &tx.repo().search_limits;
        let (mut scan, mut examined, mut budget) =
            (Scan::ascending(tx, self.masker, self.index(), after)?, 0, SearchBudget::start());
        while let Some(records) = scan.next(tx, READ_LIMIT)? {
            limits.check_is_awaited()?;
            for record in &records {
                examined += 1;
                if let Some(most) = limits.rows_per_sort().filter(|&most| examined > most) {
                    return Err(WrongState::TooManyToSort { most }.into());
                }
                if budget.is_spent() {
                    return Err(Invalid::FilterTooCostly.into());
                }
                if examined % RECORDS_PER_BUDGET == 0 {
                    budget = SearchBudget::start();
                }
                if self.matches(record)? && visit(record).is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

impl WordSearch {
    fn new(tx: &mut RepoTransaction<'_>, domain: &Domain, text: &str) -> Result<Self> {
        let (mut words, mut named) = (Words::default(), Vec::new());
        words.add(text);
        for source in domain.sources.iter().filter(|source| source.contributes) {
            named.extend(linked(tx, domain, source, text)?.map(|record| record.id));
        }
        named.extend(surviving_ids(tx, domain, &[text.into()])?);
        Ok(Self { words, named })
    }
}

/// Sorted, and without those that name nothing.
fn surviving_ids(tx: &mut RepoTransaction<'_>, domain: &Domain, ids: &[String]) -> Result<Vec<RecordId>> {
    let mut found = Vec::new();
    for some in ids.chunks(FEW_ROWS) {
        let parsed = some.iter().map(|id| id.parse().ok().filter(|id: &RecordId| id.domain() == domain.id));
        found.extend(survivors(tx, parsed.collect())?.into_iter().flatten().map(|record| record.id));
    }
    found.sort_unstable();
    Ok(found)
}
