//! A hub flow, which keeps one system in step with one domain. `read` brings the system's rows in, and `deliver`
//! takes its channel's requests out.
//!
//! A delivery is stored when it is fetched, so after a crash the next run knows which writes may have been made. A
//! create in doubt is acknowledged without an ID. The hub then never sends it again by itself, but still recognises
//! its echo, and `doubts` settles it.

mod absences;
mod acknowledge;
mod children;
pub(crate) mod cycles;
mod deliver;
mod doubts;
mod duplicates;
mod findings;
mod intake;
mod kept_rows;
mod key_edits;
mod last_ids;
mod lost_children;
mod mirror;
mod moved_rows;
mod pass_end;
mod prepare;
mod probe;
mod read;
mod read_back;
mod unconfirmed;
mod unreadable;
mod waiting_creates;
mod waiting_lists;

use std::collections::HashSet;

use crosstie_connect::{AllowedChanges, Connector, Fault, Needs, TablePlan};
use crosstie_engine::flow::{DoubtedKeys, ForeignRows, Mapper, UnreadableRows, WaitingCreate, WriteAttempts};
use crosstie_hub::FlowStore;
use crosstie_model::{
    Formula, Moment, RecordId,
    flow::{FieldMapping, HubFlow, Path},
};

pub(crate) use self::deliver::merge_json;
use crate::{destination::Destination, job::RunResult, runner::OpenConnector};

/// A hub flow's connectors, and what it has learnt so far in this run.
pub(crate) struct HubFlowRun<'f> {
    mapper: Mapper<'f>,
    destination: Destination<'f>,
    fields_read: Vec<String>,
    /// The connector for the flow's log of deletions, if it has one.
    deletions: Option<Box<dyn Connector>>,
    /// The records that are sent nothing more in this run: those whose request has failed, and those in
    /// `held_back`.
    skipped_records: HashSet<RecordId>,
    /// The records whose creates were in doubt during a read that may have left their rows out. A write to such a
    /// row could overwrite an edit that has not been read.
    held_back: HashSet<RecordId>,
    attempts: WriteAttempts,
    duplicates: duplicates::Duplicates,
    /// The read left rows out, and any of them may be what a create would duplicate.
    has_unread_rows: bool,
    /// When this run's last read ended, if it took in all that had changed.
    read_at: Option<Moment>,
    /// This run's read was incremental.
    has_read_only_changes: bool,
    /// The creates that had to wait for an old row, the last time that creates were delivered. None if they have
    /// not been.
    waits: Option<Vec<WaitingCreate>>,
    unreadable: UnreadableRows,
    children: Vec<children::ChildFlow>,
    /// After this time, the child flows must be read again before more rows are deleted.
    deletes_until: Option<Moment>,
    foreign: ForeignRows,
    /// The rows that have one of these keys in their IDs are left alone.
    doubted_keys: DoubtedKeys,
}

impl<'f> HubFlowRun<'f> {
    pub fn open(store: &'f FlowStore, flow: &'f HubFlow, open: &mut OpenConnector) -> RunResult<Self> {
        // `crosstie plan` refuses such a flow, but an earlier release may have deployed one.
        if let Some(overlap) = flow.overlapping_outputs() {
            return Err(Fault::Misconfigured(overlap).into());
        }
        let ((domain, source), with) = (store.channel()?, &flow.with);
        let inbound = || flow.fields.iter().filter_map(|mapping| mapping.inbound.as_ref());
        let lists = flow
            .fields
            .iter()
            .filter(|mapping| domain.field_named(&mapping.field).is_some_and(|field| field.list));
        let list_column = |mapping: &FieldMapping| match &mapping.inbound {
            Some(inbound) => inbound.as_field().map(ToString::to_string),
            None => mapping
                .outbound
                .iter()
                .find(|(_, out)| out.as_field().is_some())
                .map(|(theirs, _)| theirs.to_string()),
        };
        let outbound =
            flow.fields.iter().flat_map(|mapping| &mapping.outbound).map(|(theirs, _)| theirs.root());
        let needs = Needs {
            read: flow.reads.then(|| {
                with.fields_read([with.id.root()].into_iter().chain(inbound().flat_map(Formula::variables)))
            }),
            written: flow.writes.then(|| with.fields_written(outbound)),
            names_every_field: !with.reads_any_field(inbound()),
            lists: lists.filter_map(list_column).collect(),
            one_row_per_id: true,
            locale: source.locale.clone(),
            table_plan: TablePlan::of(flow, domain),
        };
        let fields_read = needs.read.clone().unwrap_or_default();
        let deletions = with.deletions.as_ref().map(|deletions| {
            let read = Some(deletions.0.fields_read([deletions.0.id.root()].into_iter()));
            // A table of deletions may list an ID more than once.
            let one_row_per_id = !deletions.0.capabilities().refuses_repeated_ids;
            let names_every_field = !deletions.0.reads_any_field(std::iter::empty());
            open(
                store,
                &deletions.0,
                Needs { read, written: None, names_every_field, one_row_per_id, ..needs.clone() },
            )
        });
        let (deletions, mut connector) = (deletions.transpose()?, open(store, with, needs.clone())?);
        if connector.lacks_table() {
            // Somebody may have dropped the table. The records are asked for first, so that a crash cannot leave a new
            // table empty.
            store.resend_mirrored()?;
            let table_plan = needs
                .table_plan
                .clone()
                .map(|plan| TablePlan { allowed: AllowedChanges::CreateTable, ..plan });
            connector = open(store, with, Needs { table_plan, ..needs.clone() })?;
        }
        let is_written = |part: &Path| needs.written.iter().flatten().any(|name| name == part.as_str());
        let is_key_of_fields = connector.id_parts().len() > 1 || connector.id_parts().iter().any(is_written);
        let without_key_field = flow.without_key_field.as_ref().filter(|_| is_key_of_fields);
        if let Some(endpoint) = without_key_field {
            connector = open(store, endpoint, needs)?;
        }
        deletions.iter().chain([&connector]).try_for_each(|connector| connector.check())?;
        let (skipped_records, held_back, attempts, waits, unreadable, children, foreign) = Default::default();
        let mapper = Mapper { flow, domain, source };
        Ok(Self {
            mapper,
            destination: Destination {
                endpoint: without_key_field.unwrap_or(with),
                connector,
                is_mirror: !flow.reads,
                defaults: mapper.defaults(),
            },
            fields_read,
            deletions,
            skipped_records,
            held_back,
            attempts,
            duplicates: Default::default(),
            has_unread_rows: false,
            read_at: None,
            has_read_only_changes: false,
            waits,
            unreadable,
            children,
            deletes_until: None,
            foreign,
            doubted_keys: DoubtedKeys::default(),
        })
    }

    pub fn read_at(&self) -> Option<Moment> {
        self.read_at
    }

    /// Whether following references can lead from the flow's domain back to it.
    pub fn is_in_cycle(&self) -> bool {
        self.mapper.domain.in_cycle
    }

    /// Lets the requests that were refused as duplicates be tried again together, if that may help. Returns whether it
    /// does.
    pub fn retry_duplicates(&mut self) -> bool {
        let records = self.duplicates.take_for_retry();
        records.iter().for_each(|record| _ = self.skipped_records.remove(record));
        !records.is_empty()
    }

    /// Lets the requests that have failed be tried once more.
    pub fn allow_retries(&mut self) {
        self.skipped_records.clone_from(&self.held_back);
    }
}
