//! Warns of a value that a match rule would find on very many records.

use crosstie_engine::{CommonValue, CommonValueCounter, Facts, Tally, convert_record};
use crosstie_model::{Domain, Model};

use crate::{
    Result,
    error::quoted,
    storage::{RepoTransaction, walk},
};

/// `earlier` is the domain as its records are stored.
pub(super) fn common_values(
    tx: &mut RepoTransaction<'_>,
    model: &Model,
    (earlier, later): (&Domain, &Domain),
) -> Result<Vec<String>> {
    let mut counter = CommonValueCounter::new(model, later);
    if counter.is_needed(tx.ledger(later.id)?.count(Tally::Live)) {
        walk(tx, later.id, |_, records, _| {
            records.iter().for_each(|record| counter.count(&convert_record(earlier, later, record).0));
            Ok(())
        })?;
    }
    let warning = |CommonValue { rule, values, example, records }| {
        let values = values.map(|values| format!("`{}`", quoted(&values.join(", "))));
        format!(
            "in `{}`, {records} records such as {example} share {} by the rule \"{rule}\", so an entity with it will wait \
             in quarantine. If it is only a filler, add it to the domain's placeholders.",
            later.name,
            values.as_deref().unwrap_or("a value"),
        )
    };
    Ok(counter.finish().into_iter().map(warning).collect())
}
