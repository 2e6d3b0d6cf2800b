//! What the hub knows a flow's rows to hold, for a dry run that cannot ask the system.

use crosstie_engine::Record;
use crosstie_model::Text;
use serde_json::Value as Json;

use super::store::FlowStore;
use crate::{Result, identity_of, storage::survivors, view::plain_fields};

impl FlowStore {
    /// The view of each row, in the form of a request's fields. A row is given by its record's ID and its own.
    pub fn views(&self, rows: &[(&Text, &Text)]) -> Result<Vec<Option<Json>>> {
        let (domain, source) = self.channel()?;
        let records =
            survivors(&mut self.read()?, rows.iter().map(|(record, _)| record.parse().ok()).collect())?;
        let view = |(record, (_, id)): (Option<Record>, &(&Text, &Text))| {
            let (record, key) = (record?, identity_of(source, id).key);
            let mut own = record.replicas.iter().filter(|replica| replica.source == source.id);
            let replica = own.find(|replica| {
                replica.link().map_or(replica.is_mirror(), |link| link.identity.key == key)
            })?;
            Some(plain_fields(domain, replica.view()).into())
        };
        Ok(records.into_iter().zip(rows).map(view).collect())
    }
}
