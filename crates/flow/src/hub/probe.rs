//! Makes the calls of a [`Probe`], to see what some of a system's rows hold now.

use std::{collections::HashMap, ops::ControlFlow};

use crosstie_connect::{Connector, Fault, Write};
use crosstie_engine::flow::{Listing, Probe, ProbeResult};
use crosstie_model::{Text, flow::Endpoint};
use serde_json::Value as Json;

/// Gets the rows that these updates and deletes were for.
pub(super) fn probe_rows(
    probe: Probe,
    endpoint: &Endpoint,
    connector: &dyn Connector,
    writes: &[&Write],
) -> Vec<Result<ProbeResult, Fault>> {
    let is_wanted = |row: &Json, write: &Write| probe.is_wanted_row(endpoint, row, id_of(write), &write.key);
    let look_up = |sought: &[&Write]| {
        let wanted = |rows: Vec<Json>, write| rows.into_iter().find(|row| is_wanted(row, write)).into();
        let found = connector.find(sought).into_iter().zip(writes);
        found
            .map(|(rows, write)| Ok(rows?.map_or(ProbeResult::NotSearched, |rows| wanted(rows, write))))
            .collect()
    };
    match probe {
        _ if writes.is_empty() => Vec::new(),
        Probe::ById => {
            let rows = connector.get(writes).into_iter().zip(writes);
            rows.map(|(row, write)| Ok(row?.map(|row| row.fields).filter(|row| is_wanted(row, write)).into()))
                .collect()
        }
        Probe::ByKey => {
            let by_key: Vec<_> = writes.iter().map(|write| write.by_key()).collect();
            look_up(&by_key.iter().collect::<Vec<_>>())
        }
        Probe::InList => in_list(endpoint, connector, writes),
        Probe::ByValues => look_up(writes),
    }
}

fn in_list(
    endpoint: &Endpoint,
    connector: &dyn Connector,
    writes: &[&Write],
) -> Vec<Result<ProbeResult, Fault>> {
    let mut rows: HashMap<_, Option<Json>> = writes.iter().map(|write| (id_of(write).into(), None)).collect();
    let mut is_whole = fill(endpoint, connector, &mut rows);
    // Pages shift if a row is deleted between two of them, so a row counts as missing only if a second read lacks
    // it too.
    if is_whole.is_ok() && !connector.reads_one_snapshot() && rows.values().any(Option::is_none) {
        is_whole = fill(endpoint, connector, &mut rows);
    }
    let row_of = |write: &&Write| match &rows[id_of(write)] {
        None => is_whole.clone().map(|()| ProbeResult::NotFound),
        Some(row) => Ok(ProbeResult::Row(row.clone())),
    };
    writes.iter().map(row_of).collect()
}

/// Reads the list, and gives each of these IDs its row. It fails if the list may have left some out.
fn fill(
    endpoint: &Endpoint,
    connector: &dyn Connector,
    rows: &mut HashMap<Text, Option<Json>>,
) -> Result<(), Fault> {
    let mut listing = Listing::default();
    let read = connector.read(None, &mut |row| {
        match endpoint.id.id(&row).map(Text::from) {
            Some(id) => {
                listing.note(&id, None);
                rows.entry(id).and_modify(|slot| *slot = Some(row));
            }
            None => listing.note_unidentified(),
        }
        ControlFlow::Continue(())
    })?;
    let gap = listing.gap(read.total, read.cut_short.as_deref(), read.is_unsure);
    let gap = gap.filter(|gap| gap.may_hide_row(read.total.is_some()));
    gap.map_or(Ok(()), |gap| Err(Fault::Refused(format!("the list is not whole: {gap}"))))
}

fn id_of(write: &Write) -> &str {
    write.id().map_or("", |id| id.trim())
}
