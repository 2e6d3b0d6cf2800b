//! Compares a flow's planned creates with the rows that its destination has.

use std::{collections::HashMap, io, ops::ControlFlow};

use crosstie_connect::{Connector, Fault};
use crosstie_engine::flow::{ResemblanceSearch, Signature};
use crosstie_hub::{FlowStore, MASK};

use super::{Lookalike, ShownRow, Spool, connector::PretendedWrites, rows::RowViewer};

/// This many creates are in memory at once. The destination's rows are gone through once for each such set.
const CREATES_AT_ONCE: usize = 50_000;

pub(super) type SignedRow = (ShownRow, Signature);

/// Reads all the rows that the plan leaves in the destination, with these of their fields.
pub(super) fn existing_rows(
    store: &FlowStore,
    connector: &dyn Connector,
    fields: &[String],
    pretended: &PretendedWrites,
) -> io::Result<Result<Spool<SignedRow>, Fault>> {
    let (viewer, mut rows, mut kept) = (RowViewer::new(store), Spool::default(), Ok(()));
    let hides_ids = viewer.hides_ids(connector.id_parts());
    let read = connector.read(None, &mut |row| {
        let id = store.flow().destination().id.id(&row).unwrap_or_default();
        if !pretended.is_deleted(id) {
            let (id, row) = (if hides_ids { MASK } else { id }.into(), viewer.narrowed(&row, fields));
            kept = rows.push(&(ShownRow { id, fields: viewer.masked(&row) }, viewer.signature(&row)));
        }
        if kept.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    kept?;
    Ok(read.and_then(|summary| summary.cut_short.map_or(Ok(rows), |cause| Err(Fault::Refused(cause)))))
}

pub(super) fn find(
    store: &FlowStore,
    creates: &Spool<SignedRow>,
    existing: &Spool<SignedRow>,
    found: &mut Spool<Lookalike>,
) -> io::Result<()> {
    if existing.is_empty() {
        return Ok(());
    }
    creates.for_each_set(CREATES_AT_ONCE, |creates| {
        let (flow, connection) = (store.name(), &store.flow().destination().connection.name);
        most_alike(&creates, existing)?.into_iter().zip(creates).try_for_each(|(existing, (create, _))| {
            match existing {
                Some(existing) => found.push(&Lookalike {
                    flow: flow.into(),
                    connection: connection.to_string(),
                    create,
                    existing,
                }),
                None => Ok(()),
            }
        })
    })
}

/// The first pass finds the rows' places, and the second fetches those rows.
fn most_alike(creates: &[SignedRow], existing: &Spool<SignedRow>) -> io::Result<Vec<Option<ShownRow>>> {
    let (mut search, mut places) =
        (ResemblanceSearch::new(creates.iter().map(|create| &create.1).collect()), 0_u64..);
    existing.for_each(|(_, signature)| {
        search.offer(&places.next(), &signature);
        Ok(())
    })?;
    let best = search.finish();
    let mut rows: HashMap<_, _> = best.iter().flatten().map(|&place| (place, None)).collect();
    if !rows.is_empty() {
        let mut places = 0_u64..;
        existing.for_each(|(row, _)| {
            rows.entry(places.next()).and_modify(|wanted| *wanted = Some(row));
            Ok(())
        })?;
    }
    Ok(best.into_iter().map(|place| rows[&place?].clone()).collect())
}
