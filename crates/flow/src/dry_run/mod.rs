//! A dry run: a whole sync on a copy of the hub, with the real systems' reads and none of their writes.
//!
//! `connector` stands in for each destination, and notes the writes. Once the run is over, what would fail and what
//! would be listed as a conflict is read from the copy, just as a steward would find it after a real run.

mod connector;
mod lookalikes;
mod made_up;
mod plan;
mod rows;
mod spool;

use std::{
    collections::{HashMap, HashSet},
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use connector::{DryRunConnector, FORESEEN, Notes, PretendedWrites};
use crosstie_connect::{AllowedChanges, Connector, Needs};
use crosstie_hub::{
    ConflictMark, Error, FlowStore, ItemState, MASK, Paging, Repo, Result,
    view::{ConflictView, LinkView, SideView},
};
use crosstie_model::{DomainId, RecordId, flow::Endpoint};
use made_up::MadeUpIds;
pub use plan::{
    FieldChange, FieldCounts, Lookalike, PlannedConflict, PlannedFailure, PlannedWrite, ShownRow,
    SourcedValue, SyncPlan, WriteCounts,
};
use rows::RowViewer;
pub use spool::Spool;

use crate::{
    Report,
    runner::OpenConnector,
    sync::{LeasePolicy, SyncRun},
};

const ITEMS_AT_ONCE: usize = 500;
const WITHHELD: &str = "(hidden, since it may quote a masked field)";

/// `run` must be on a scratch copy of the hub.
pub(crate) fn plan(run: &SyncRun, flows: &[String], open: &mut OpenConnector) -> Result<(Report, SyncPlan)> {
    let (notes, mut needs_by_flow) = (Arc::new(Mutex::new(Notes::default())), HashMap::new());
    let (conflict_mark, mut masked_ids) = (run.repo.conflict_mark()?, HashSet::new());
    let mut open_unchanged = |store: &FlowStore, endpoint: &Endpoint, mut needs: Needs| {
        needs.table_plan.iter_mut().for_each(|plan| plan.allowed = AllowedChanges::None);
        open(store, endpoint, needs)
    };
    let mut pretend = |store: &FlowStore, endpoint: &Endpoint, needs: Needs| {
        let real = open_unchanged(store, endpoint, needs.clone())?;
        if let Some((domain, source)) =
            store.channel().ok().filter(|_| RowViewer::new(store).hides_ids(real.id_parts()))
        {
            masked_ids.insert((domain.id, source.name.to_string()));
        }
        let Some(written) = needs.written.clone() else { return Ok(real) };
        needs_by_flow.insert(store.name().to_owned(), needs);
        Ok(Box::new(DryRunConnector::new(real, store, written, notes.clone())) as Box<dyn Connector>)
    };
    let mut report = run.run(flows, LeasePolicy::Wait, &mut pretend)?;
    let Notes { mut plan, mut destinations, made_up, .. } = std::mem::take(&mut *locked(&notes));
    let (stores, names) =
        (run.repo.flows().stores()?, RowNames { repo: run.repo, made_up, masked: masked_ids });
    for (name, view) in &mut report.flows {
        let Some(store) = stores.iter().find(|store| store.name() == name.as_str()) else { continue };
        let viewer = RowViewer::new(store);
        plan.remarks.extend(
            view.error.iter().chain(&view.warnings).map(|text| format!("{name}: {}", shown(&viewer, text))),
        );
        // What stops a flow before its first row is about its settings, unless it names an ID.
        let is_about_settings = view.counts == Default::default() && names.masked.is_empty();
        let error = view.error.iter_mut().filter(|_| !is_about_settings);
        for text in error.chain(&mut view.warnings).chain(&mut view.failures) {
            *text = shown(&viewer, text);
        }
        add_failures(&mut plan, store, &viewer, &names)?;
        if let Some((pretended, needs)) = destinations.remove(&*name).zip(needs_by_flow.remove(&*name)) {
            add_lookalikes(&mut plan, store, (&pretended, needs), &mut open_unchanged).map_err(unkept)?;
            let (flow, connection) = (name.clone(), store.flow().destination().connection.name.to_string());
            let counts = WriteCounts { flow, connection, ..pretended.counts };
            plan.counts.extend((counts.creates + counts.updates + counts.deletes > 0).then_some(counts));
        }
    }
    plan.counts.sort_by(|a, b| (&a.connection, &a.flow).cmp(&(&b.connection, &b.flow)));
    add_conflicts(&mut plan, &conflict_mark, &names)?;
    Ok((report, plan))
}

fn add_failures(plan: &mut SyncPlan, store: &FlowStore, viewer: &RowViewer, names: &RowNames) -> Result<()> {
    for state in [ItemState::InDoubt, ItemState::Failed] {
        let mut paging = Paging { limit: Some(ITEMS_AT_ONCE), cursor: None };
        loop {
            let page = store.repo().flows().messages(store.name(), Some(state), &paging)?;
            let keys =
                page.items.iter().map(|item| item.key.as_str()).filter(|_| store.flow().as_hub().is_some());
            let rows = names.of(keys)?;
            for item in page.items {
                let (reason, rows) = (
                    shown(viewer, &item.reason.unwrap_or_default()),
                    rows.get(&item.key).cloned().unwrap_or_default(),
                );
                plan.failures
                    .push(&PlannedFailure { flow: store.name().into(), key: item.key, rows, reason })
                    .map_err(unkept)?;
            }
            paging.cursor = page.next;
            if paging.cursor.is_none() {
                break;
            }
        }
    }
    Ok(())
}

fn add_lookalikes(
    plan: &mut SyncPlan,
    store: &FlowStore,
    (pretended, needs): (&PretendedWrites, Needs),
    open: &mut OpenConnector,
) -> io::Result<()> {
    let endpoint = store.flow().destination();
    if pretended.creates.is_empty() || !endpoint.capabilities().is_readable {
        return Ok(());
    }
    // A direct flow without `map` writes whatever fields its items have.
    let mut fields = needs.written.clone().unwrap_or_default();
    pretended.creates.for_each(|(create, _)| {
        for name in create.fields.as_object().into_iter().flat_map(|members| members.keys()) {
            fields.extend((!fields.contains(name)).then(|| name.clone()));
        }
        Ok(())
    })?;
    let read =
        Some(needs.read.clone().unwrap_or_else(|| endpoint.fields_read([endpoint.id.root()].into_iter())));
    let existing = match open(store, endpoint, Needs { read, one_row_per_id: false, ..needs }) {
        Ok(connector) if connector.lacks_table() => return Ok(()),
        Ok(connector) => lookalikes::existing_rows(store, &*connector, &fields, pretended)?,
        Err(fault) => Err(fault),
    };
    match existing {
        Ok(existing) => lookalikes::find(store, &pretended.creates, &existing, &mut plan.lookalikes)?,
        Err(fault) => {
            let (flow, cause) = (store.name(), shown(&RowViewer::new(store), &fault.to_string()));
            plan.unchecked
                .push(format!("{flow}: its creates were not compared with the rows that are there: {cause}"));
        }
    }
    Ok(())
}

fn add_conflicts(plan: &mut SyncPlan, since: &ConflictMark, names: &RowNames) -> Result<()> {
    let (deployed, mut unlinked, mut kept) = (names.repo.model()?, Spool::default(), Ok(()));
    names.repo.for_each_conflict_since(
        since,
        |domain, ConflictView { record, field, kept: won, replaced, message, .. }| {
            let field = field.unwrap_or_default();
            let is_shown = deployed
                .domain(domain)
                .is_ok_and(|domain| domain.field_named(&field).is_some_and(|field| !field.masked));
            let [won, replaced] = [won, replaced].map(|SideView { source, value }| SourcedValue {
                source,
                value: if is_shown || value.is_null() { value } else { MASK.into() },
            });
            let conflict = PlannedConflict {
                domain: domain.into(),
                rows: Vec::new(),
                field,
                kept: won,
                replaced,
                message,
            };
            if kept.is_ok() {
                kept = unlinked.push(&(record, conflict));
            }
        },
    )?;
    let mut add = |set: Vec<(String, PlannedConflict)>| {
        let rows = names.of(set.iter().map(|(record, _)| record.as_str())).map_err(io::Error::other)?;
        set.into_iter().try_for_each(|(record, conflict)| {
            plan.conflicts
                .push(&PlannedConflict { rows: rows.get(&record).cloned().unwrap_or_default(), ..conflict })
        })
    };
    kept.and_then(|()| unlinked.for_each_set(ITEMS_AT_ONCE, &mut add)).map_err(unkept)
}

/// Names a record by its rows. Its own ID would mean nothing to a reader, since it may exist only in the dry run.
struct RowNames<'r> {
    repo: &'r Repo,
    made_up: MadeUpIds,
    /// The sources whose IDs are the values of masked fields, each with its domain.
    masked: HashSet<(DomainId, String)>,
}

impl RowNames<'_> {
    /// For each record, the rows that it is linked to and that really exist, such as `crm/17`.
    fn of<'i>(&self, records: impl Iterator<Item = &'i str>) -> Result<HashMap<String, Vec<String>>> {
        let ids = Vec::from_iter(records.filter_map(|record| record.parse::<RecordId>().ok()));
        let rows = self.repo.records_by_id(&ids)?.into_iter().map(|(record, view)| {
            let is_real = |link: &LinkView| self.made_up.id_in_words(&link.entity_id) == link.entity_id;
            let name = |LinkView { source, entity_id }| {
                let is_masked = self.masked.contains(&(record.domain(), source.clone()));
                format!("{source}/{}", if is_masked { MASK } else { &entity_id })
            };
            (record.to_string(), view.links.into_iter().filter(is_real).map(name).collect())
        });
        Ok(rows.collect())
    }
}

/// Other systems' errors may quote any value.
fn shown(viewer: &RowViewer, text: &str) -> String {
    if viewer.has_masks() && !text.starts_with(FORESEEN) { WITHHELD } else { text }.into()
}

fn unkept(error: io::Error) -> Error {
    Error::Internal(format!(
        "the plan cannot be kept in a temporary file: {error}. Free some space, or set TMPDIR"
    ))
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
