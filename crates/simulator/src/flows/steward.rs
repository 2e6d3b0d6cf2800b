//! A steward who knows the truth, and acts only on what the hub has reported.

use crosstie_hub::{
    Cause, ConflictAction, ConflictCause, EntryAction, ErrorKind, ItemState, MessageAction, Paging,
    RecordAction, Repo, RequestAction,
    view::{EntryView, LinkView, MessageView, RecordView},
};
use crosstie_model::RawEntity;

use super::{
    FlowWorld, Misbehaviour,
    child_rows::texts_in,
    plan::{CreateRecovery, Table, TableKind},
    reports::{HubReport, ReportDetail},
    systems::{LinkState, TableRow, Writer},
    truth::{TaggedThing, ThingState},
};
use crate::CheckResult;

/// Some reports outlast every remedy. The steward tries each remedy this often, and then leaves them open.
const MAX_TRIES: usize = 3;

impl FlowWorld<'_> {
    /// Has the steward go through every report, and returns whether anything was done.
    pub(super) fn call_steward(&mut self) -> CheckResult<bool> {
        let before = self.remedies.len();
        self.repair_lists();
        self.put_back_returned_parents()?;
        for report in self.reports()?.iter().filter(|report| report.needs_a_person()) {
            self.systems.get().trace.push(format!("the steward sees {report}"));
            self.unlock(report);
            match &report.detail {
                ReportDetail::Entry(entry) => self.settle_entry(report.table, entry)?,
                ReportDetail::Message(message) if message.state == ItemState::InDoubt => {
                    self.settle_doubt(report.table, message)?;
                }
                ReportDetail::Message(message) if let Some(id) = message.key.strip_prefix("absent:") => {
                    report.things.iter().try_for_each(|&thing| self.create_again(report.table, id, thing))?;
                }
                ReportDetail::Message(message) => self.retry(report.table, message)?,
                ReportDetail::Blocked(message) => self.release(report.table, &message.key)?,
                ReportDetail::Dispute(dispute) => {
                    // The dispute shows what the system kept, so the steward knows what a resend replaces.
                    self.listed.edits.extend(self.systems.get().truth.edit_in(&dispute.kept));
                    self.resend(report.table, &dispute.record)?;
                }
            }
            for &thing in &report.things {
                self.end_if_deleted(report.table.kind, thing)?;
            }
        }
        Ok(self.remedies.len() > before)
    }

    /// Tries one remedy, and returns whether the hub took it. It may refuse, since an earlier remedy can have
    /// settled the matter.
    fn attempt<T>(
        &mut self,
        (verb, object): (&str, String),
        act: impl FnOnce(&Repo) -> crosstie_hub::Result<T>,
    ) -> CheckResult<bool> {
        let remedy = format!("{verb}: {object}");
        if self.remedies.iter().filter(|&tried| *tried == remedy).count() == MAX_TRIES {
            return Ok(false);
        }
        let refusal = act(&self.node.repo).err();
        let mut systems = self.systems.get();
        systems.trace.push(format!("    {remedy}"));
        match &refusal {
            None => systems.tally.count(&format!("steward: {verb}"), 1),
            Some(error) if error.kind() == ErrorKind::Internal => {
                return Err(format!("the hub answered: {error}"));
            }
            Some(error) => systems.trace.push(format!("      which is refused: {error}")),
        }
        self.remedies.push(remedy);
        Ok(refusal.is_none())
    }

    fn note_remedy(&mut self, table: Table, verb: &str) {
        self.systems.get().count_and_log(
            table,
            &format!("steward: {verb}"),
            format!("the steward goes to {verb}"),
        );
        self.remedies.push(verb.into());
    }

    fn repair_lists(&mut self) {
        for table in self.failed_flows.clone() {
            if self.systems.get().list_faults.remove(&table).is_some() {
                self.note_remedy(table, "mend a list");
            }
        }
    }

    /// Settles the conflicts that arise when a contact's account was deleted, and came back under its old ID as a
    /// new record.
    fn put_back_returned_parents(&mut self) -> CheckResult {
        if !self.plan.kinds.contains(&TableKind::Accounts) {
            return Ok(());
        }
        let contacts = TableKind::Contacts.name();
        for conflict in
            self.node.call_until_done(|repo| repo.records(contacts).conflicts(&Paging::all()))?.items
        {
            let [kept, replaced] = [&conflict.kept, &conflict.replaced]
                .map(|side| side.value["record"].as_str().unwrap_or_default());
            let account = self
                .thing_of_record(TableKind::Accounts, kept)
                .filter(|_| conflict.cause == Some(ConflictCause::IdReused));
            if let Some(account) = account
                && self.live_record(TableKind::Accounts, account)?.is_some_and(|live| live == replaced)
            {
                let put_back = |repo: &Repo| {
                    repo.stewardship(contacts).settle_conflict(&conflict.id, ConflictAction::PutBack)
                };
                self.attempt(("put back a parent", conflict.id.clone()), put_back)?;
            }
        }
        Ok(())
    }

    fn unlock(&mut self, report: &HubReport) {
        let is_its =
            |row: &TableRow| row.is_locked && row.table == report.table && report.things.contains(&row.thing);
        let locked = self.systems.get().rows.iter().position(is_its);
        if let Some(at) = locked {
            self.systems.get().rows[at].is_locked = false;
            self.note_remedy(report.table, "unlock a row");
        }
    }

    fn live_record(&self, kind: TableKind, thing: TaggedThing) -> CheckResult<Option<String>> {
        let is_its =
            |record: &RecordView| record.fields.get("tag").is_some_and(|tag| *tag == thing.to_string());
        Ok(self.live_records(kind)?.into_iter().find(is_its).map(|record| record.id))
    }

    fn settle_entry(&mut self, table: Table, entry: &EntryView) -> CheckResult {
        if matches!(entry.cause, Cause::ReferenceUnknown | Cause::MatchReferenceUnknown) {
            return Ok(());
        }
        let id = entry.entity_id.as_deref().unwrap_or_default();
        let systems = self.systems.get();
        let row = systems.find(table, id).filter(|&at| systems.rows[at].is_live());
        let row = row.map(|at| (at, systems.rows[at].link, systems.rows[at].thing));
        let is_deleted = row.is_some_and(|(_, _, thing)| systems.truth[thing].state == ThingState::Deleted);
        if row.is_none() || is_deleted {
            let shown = ["a", "b", "c", "notes"].into_iter().flat_map(|field| texts_in(&entry.entity[field]));
            self.listed.edits.extend(shown.filter_map(|text| systems.truth.edit_in(text)));
            let last_parent = |&thing: &TaggedThing| {
                let shown =
                    table.parent().and_then(|parents| systems.row_named(parents, &entry.entity["parent"]));
                shown.is_some_and(|parent| Some(parent.thing) == systems.truth[thing].last_parent)
            };
            self.listed.parents.extend(systems.truth.thing_tagged(&entry.entity["tag"]).filter(last_parent));
        }
        if let Some((_, _, thing)) = row
            && let facts = &systems.truth[thing]
            && (entry.cause, facts.state) == (Cause::RecordEndDated, ThingState::Reactivated)
            && self.plan.misbehaviours == [(Misbehaviour::SoftDelete, table.system)]
            && facts.last_edits.is_empty()
            && facts.last_parent.is_none()
        {
            return Err(format!(
                "a reactivation needs a person, though nothing else has happened to {thing}"
            ));
        }
        let holders = systems.holders.get(&(table, id.into()));
        let should_live =
            holders.into_iter().flatten().any(|&thing| systems.truth[thing].state == ThingState::Live);
        drop(systems);
        let (verb, action) = match row {
            None if entry.cause == Cause::ApprovalRequired
                && entry.message.contains("may have deleted it with that") =>
            {
                if should_live {
                    ("reject", EntryAction::Reject)
                } else {
                    ("approve", EntryAction::Approve)
                }
            }
            None if entry.entity["_op"] == "delete" && entry.cause != Cause::IdReused => {
                ("resubmit", EntryAction::Resubmit(RawEntity::default()))
            }
            None => ("delete an entry", EntryAction::Delete),
            Some((at, LinkState::Twin, _)) => {
                self.note_remedy(table, "merge a twin in its system");
                self.systems.get().merge(at, false);
                return Ok(());
            }
            Some((at, ..)) if is_deleted => {
                self.note_remedy(table, "delete a row in its system");
                self.systems.get().delete(at, Writer::User);
                return Ok(());
            }
            Some((_, _, thing)) => match self.live_record(table.kind, thing)? {
                Some(record) if self.linked_record(table, id, thing).is_none_or(|own| own.end_dated) => {
                    ("link", EntryAction::Link(record))
                }
                Some(_) => ("resubmit", EntryAction::Resubmit(RawEntity::default())),
                None if self.linked_record(table, id, thing).is_some() => ("restore", EntryAction::Restore),
                None => ("create", EntryAction::Create),
            },
        };
        let object = format!("{id} of {table}, as {action:?}");
        self.attempt((verb, object), |repo| repo.quarantine().act(&entry.id, &action)).map(drop)
    }

    /// Looks in the destination for a create that nothing else can settle, or whose repeat was refused.
    fn settle_doubt(&mut self, table: Table, doubt: &MessageView) -> CheckResult {
        let is_refused = doubt.reason.as_ref().is_some_and(|reason| reason.contains("no such parent"));
        let has_means =
            self.plan.profiles[table.system].create_recovery != CreateRecovery::Nothing && !is_refused;
        if has_means && self.plan.misbehaviours.is_empty() {
            return Err(format!("{table} needs a person, though it has the means: {:?}", doubt.reason));
        }
        let systems = self.systems.get();
        let thing = doubt.sent.as_ref().and_then(|sent| systems.truth.thing_tagged(&sent["tag"]));
        let found =
            thing.and_then(|thing| systems.live_rows_of(table, thing).next()).map(|row| row.id().into());
        drop(systems);
        let object = format!("{} of {table}, as {found:?}", doubt.key);
        let is_named = found.is_some();
        if !self.act_on_message(("settle a create", object), table, doubt, MessageAction::Settle(found))?
            && is_named
        {
            // The hub knows that row to be a later record's, so this create made none.
            let object = format!("{} of {table}, as not made", doubt.key);
            self.act_on_message(("settle a create", object), table, doubt, MessageAction::Settle(None))?;
        }
        Ok(())
    }

    fn retry(&mut self, table: Table, message: &MessageView) -> CheckResult {
        let object = format!("{} of {table}", message.key);
        self.act_on_message(("retry", object), table, message, MessageAction::Retry).map(drop)
    }

    fn act_on_message(
        &mut self,
        remedy: (&str, String),
        table: Table,
        message: &MessageView,
        action: MessageAction,
    ) -> CheckResult<bool> {
        let (flow, keys) = (self.revision.flow(table), std::slice::from_ref(&message.key));
        self.attempt(remedy, |repo| repo.flows().act_on_messages(&flow, keys, &action))
    }

    /// Has a row created again, if its link names a row that the system lost or never kept, and the thing has no
    /// other row there.
    fn create_again(&mut self, table: Table, id: &str, thing: TaggedThing) -> CheckResult {
        let systems = self.systems.get();
        let is_lacking = systems.truth[thing].state != ThingState::Deleted
            && systems.live_rows_of(table, thing).next().is_none();
        drop(systems);
        let Some(record) = self.linked_record(table, id, thing).filter(|_| is_lacking) else { return Ok(()) };
        let action = RecordAction::Unlink(LinkView { source: table.source().into(), entity_id: id.into() });
        let unlink = |repo: &Repo| repo.stewardship(table.kind.name()).act(&record.id, &action, None);
        if self.attempt(("unlink", format!("{id} of {table}")), unlink)? {
            self.resend(table, &record.id)?;
        }
        Ok(())
    }

    fn release(&mut self, table: Table, record: &str) -> CheckResult {
        let release = |repo: &Repo| {
            repo.channel(table.kind.name(), table.source()).act_on_request(record, RequestAction::Release)
        };
        self.attempt(("release", format!("{record} to {table}")), release).map(drop)
    }

    fn resend(&mut self, table: Table, record: &str) -> CheckResult {
        let resend = |repo: &Repo| {
            repo.channel(table.kind.name(), table.source()).act_on_request(record, RequestAction::Resend)
        };
        self.attempt(("resend", format!("{record} to {table}")), resend).map(drop)
    }

    /// End-dates the record of a thing that a user did delete, where the hub had too little evidence to believe the
    /// row's absence.
    fn end_if_deleted(&mut self, kind: TableKind, thing: TaggedThing) -> CheckResult {
        if kind == TableKind::Orders || self.systems.get().truth[thing].state != ThingState::Deleted {
            return Ok(());
        }
        let Some(record) = self.live_record(kind, thing)? else { return Ok(()) };
        // The record is on the steward's screen, with any edit that crossed the delete.
        self.listed.edits.extend(self.systems.get().truth[thing].last_edits.values());
        let end = |repo: &Repo| repo.stewardship(kind.name()).act(&record, &RecordAction::EndDate, None);
        self.attempt(("end-date", format!("{record} ({thing})")), end).map(drop)
    }
}
