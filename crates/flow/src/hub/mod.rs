//! A hub flow: `read` brings a system's rows in, and `deliver` takes its channel's requests out.
//!
//! A fetched delivery is the stored intent to write. A create in doubt is acknowledged without an ID, so that
//! the hub never sends it again by itself and still knows its echo, and `doubts` sees it through.

mod absences;
mod children;
mod deliver;
mod doubts;
mod findings;
mod intake;
mod kept_rows;
mod looks;
mod mirror;
mod read;
mod read_back;
mod unconfirmed;
mod unreadable;
mod waits;

use std::collections::HashSet;

use crosstie_connect::{Connector, Fault, Needs};
use crosstie_engine::flow::{Attempts, Mapper, Wait};
use crosstie_hub::FlowBook;
use crosstie_model::{
    Formula, Moment, RecordId,
    flow::{FieldMapping, HubFlow},
};

use crate::{courier::Courier, job::Halting, runner::Open};

pub(crate) struct Mastered<'f> {
    mapper: Mapper<'f>,
    courier: Courier<'f>,
    fields_read: Vec<String>,
    deletions: Option<Box<dyn Connector>>,
    /// The records that are sent nothing more in this run: those whose request has failed, and the `held_back`.
    passed: HashSet<RecordId>,
    /// The records whose creates were in doubt during a read that may have left their rows out.
    held_back: HashSet<RecordId>,
    attempts: Attempts,
    /// The read left rows out, and any of them may be what a create would duplicate.
    has_unread_rows: bool,
    /// When this run's last read ended, if it took in all that had changed.
    read_at: Option<Moment>,
    /// The read was incremental.
    has_read_only_changes: bool,
    /// The creates that were passed over, the last time that they had their turn.
    waits: Option<Vec<Wait>>,
    unreadable: unreadable::UnreadableRows,
    children: Vec<children::Children>,
    deletes_until: Option<Moment>,
    foreign: mirror::ForeignRows,
}

impl<'f> Mastered<'f> {
    pub fn open(book: &'f FlowBook, flow: &'f HubFlow, open: &mut Open) -> Halting<Self> {
        // `plan` refuses such a flow, but an earlier release may have deployed one.
        if let Some(overlap) = flow.overlapping_outputs() {
            return Err(Fault::Misconfigured(overlap).into());
        }
        let ((domain, source), with) = (book.channel()?, &flow.with);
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
        };
        let fields_read = needs.read.clone().unwrap_or_default();
        let deletions = with.deletions.as_ref().map(|deletions| {
            let read = Some(deletions.0.fields_read([deletions.0.id.root()].into_iter()));
            // A table of deletions may list an ID more than once.
            let one_row_per_id = !deletions.0.capabilities().refuses_repeated_ids;
            let names_every_field = !deletions.0.reads_any_field(std::iter::empty());
            open(
                book,
                &deletions.0,
                Needs { read, written: None, names_every_field, one_row_per_id, ..needs.clone() },
            )
        });
        let (deletions, connector) = (deletions.transpose()?, open(book, with, needs)?);
        deletions.iter().chain([&connector]).try_for_each(|connector| connector.check())?;
        let (passed, held_back, attempts, waits, unreadable, children, foreign) = Default::default();
        let mapper = Mapper { flow, domain, source };
        Ok(Self {
            mapper,
            courier: Courier { endpoint: with, connector, defaults: mapper.defaults() },
            fields_read,
            deletions,
            passed,
            held_back,
            attempts,
            has_unread_rows: false,
            read_at: None,
            has_read_only_changes: false,
            waits,
            unreadable,
            children,
            deletes_until: None,
            foreign,
        })
    }

    pub fn read_at(&self) -> Option<Moment> {
        self.read_at
    }

    pub fn is_in_cycle(&self) -> bool {
        self.mapper.domain.in_cycle
    }

    /// Lets the requests that have failed be tried once more.
    pub fn forgive(&mut self) {
        self.passed.clone_from(&self.held_back);
    }
}
