//! The requests that a record is due, with the values that they would carry if they were fetched now.

use crosstie_engine::{Engine, Record};
use crosstie_model::Model;

use super::Records;
use crate::{Repo, Result, storage::surviving_record, view::DueRequest};

impl Records<'_> {
    /// What each destination has yet to be sent of this record.
    pub fn due_requests(&self, id: &str) -> Result<Vec<DueRequest>> {
        let (mut tx, deployed) = self.read()?;
        let domain = deployed.domain(self.domain)?;
        let record = surviving_record(&mut tx, domain, id)?;
        due_requests_of(self.repo, &mut tx.engine(domain)?, &deployed.model, &record)
    }
}

pub(crate) fn due_requests_of(
    repo: &Repo,
    engine: &mut Engine,
    model: &Model,
    record: &Record,
) -> Result<Vec<DueRequest>> {
    let mut requests = Vec::new();
    let Some(masker) = model.domain(record.id.domain()).map(|domain| repo.masker(model, domain)) else {
        return Ok(requests);
    };
    for replica in &record.replicas {
        let fields = engine.fields_due(record, replica)?;
        requests.extend(fields.and_then(|fields| DueRequest::of(masker, record, replica, &fields)));
    }
    Ok(requests)
}
