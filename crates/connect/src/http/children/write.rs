//! Writes parents together with their children. Each write starts from the children that exist, so one that is sent
//! again makes only the calls that are still needed.

use std::collections::HashMap;

use crosstie_model::{
    Text,
    flow::{Call, ChildChange, loose_form},
};
use serde_json::Value as Json;

use super::{ChildLists, ChildSet};
use crate::{
    Change, Fault, Write, Written,
    http::{
        HttpConnector,
        answer::in_doubt,
        webhook::digest,
        write::{WriteResult, laid_over, unread},
    },
};

/// How far the calls for one parent and its children have come.
#[derive(Default)]
struct Progress {
    has_written: bool,
    fault: Option<Fault>,
}

impl Progress {
    /// Returns whether the calls go on. They do after a refusal, so that a bad phone number does not keep back the
    /// email.
    fn note(&mut self, set: &ChildSet, result: Result<(), Fault>) -> bool {
        let fault = match result {
            Ok(()) => {
                self.has_written = true;
                return true;
            }
            // It is the child that is gone, and not the row that the write is for.
            Err(Fault::Gone(cause)) => Fault::Refused(cause),
            Err(fault) => fault,
        };
        let goes_on = matches!(fault, Fault::Refused(_));
        if self.fault.is_none() || !goes_on {
            self.fault = Some(fault.reworded(|cause| format!("for `{}`, {cause}", set.label())));
        }
        goes_on
    }

    /// A write that is made in part is in doubt, since only that fault tells the flow that the row may have changed.
    fn outcome(self) -> Result<bool, Fault> {
        match self.fault {
            None => Ok(self.has_written),
            Some(fault) if self.has_written => Err(made_in_part(fault)),
            Some(fault) => Err(fault),
        }
    }
}

fn made_in_part(fault: Fault) -> Fault {
    match fault {
        Fault::Unanswered(..) | Fault::Changed | Fault::Gone(_) => fault,
        other => in_doubt(format!("only a part of it was written: {other}")),
    }
}

impl HttpConnector {
    /// Deletes the children of the parents that are to go, then writes the parents, and then the children of those
    /// that were updated. A create makes only the parent.
    pub(in crate::http) fn write_with_children(&self, writes: &[&Write]) -> Vec<WriteResult> {
        let lists = self.child_lists();
        let cleared = self.in_parallel(writes, |write| match &write.change {
            Change::Delete(parent) => self.delete_children(write, parent, &lists),
            _ => Ok(false),
        });
        let own: Vec<_> = writes
            .iter()
            .zip(&cleared)
            .map(|(write, cleared)| self.own_part(write).filter(|_| cleared.is_ok()))
            .collect();
        let mut answers =
            self.write_or_reactivate_first(&own.iter().flatten().collect::<Vec<_>>()).into_iter();
        let result_of = |(own, cleared): (&Option<Write>, Result<bool, Fault>)| {
            let has_deleted = cleared?;
            let result = own.as_ref().and_then(|_| answers.next()).unwrap_or_else(|| Ok(Written::default()));
            result.map_err(|fault| if has_deleted { made_in_part(fault) } else { fault })
        };
        let mut results: Vec<_> = own.iter().zip(cleared).map(result_of).collect();

        let with_children = |(at, write): (usize, &&Write)| {
            let (Change::Update(parent), Ok(written)) = (&write.change, &results[at]) else { return None };
            // The update may have changed a part of the parent's key.
            let parent = self.endpoint.id_after(parent, &write.payload).unwrap_or_else(|| parent.clone());
            // An answer with another ID stops the flow, and the children would only add to the damage.
            let is_same_row = written.id.as_ref().is_none_or(|id| id.trim() == parent.trim());
            (is_same_row && self.endpoint.has_children_in(&write.payload)).then_some((at, parent))
        };
        let (updates, lists) =
            (Vec::from_iter(writes.iter().enumerate().filter_map(with_children)), self.child_lists());
        let outcomes = self.in_parallel(&updates, |(at, parent)| {
            let write = Write { change: Change::Update(parent.clone()), ..writes[*at].clone() };
            self.update_children(&write, parent, own[*at].is_some(), &lists)
        });
        for (&(at, _), outcome) in updates.iter().zip(outcomes) {
            if let Err(fault) = outcome {
                results[at] = Err(if own[at].is_some() { made_in_part(fault) } else { fault });
            }
        }
        results
    }

    /// The write without its children. None for an update that has nothing else.
    fn own_part(&self, write: &Write) -> Option<Write> {
        let mut own = write.clone();
        self.endpoint.take_children(&mut own.payload);
        let is_empty = own.payload.as_object().is_some_and(|fields| fields.is_empty());
        own.as_read.iter_mut().for_each(|row| _ = self.endpoint.take_children(&mut row.fields));
        (!is_empty || !matches!(own.change, Change::Update(_))).then_some(own)
    }

    /// Returns whether it has written anything.
    fn update_children(
        &self,
        write: &Write,
        parent: &Text,
        is_parent_written: bool,
        lists: &ChildLists,
    ) -> Result<bool, Fault> {
        let wanted = |set: &ChildSet| write.payload.get(&set.rows.name).and_then(Json::as_array);
        // The parent's own update may have changed its children, or given them new IDs.
        let as_read = write.as_read.as_ref().filter(|_| !is_parent_written).map(|row| row.fields.clone());
        let is_concerned = |set: &ChildSet| wanted(set).is_some();
        self.write_sets(write, (parent, as_read), &is_concerned, lists, &|set, existing| {
            set.rows.changes(existing, wanted(set).map_or(&[], Vec::as_slice), &|_, value| loose_form(value))
        })
    }

    /// A set with no `delete` is left to the server.
    fn delete_children(&self, write: &Write, parent: &Text, lists: &ChildLists) -> Result<bool, Fault> {
        let is_concerned = |set: &ChildSet| {
            set.rows.http().is_some_and(|http| http.calls.delete.is_some() && !http.are_deleted_with_parent)
        };
        let as_read = write.as_read.as_ref().map(|row| row.fields.clone());
        // The first goes last. If this is interrupted, a field that is the first child then still has its value.
        let all = |_: &ChildSet, existing: &[Json]| {
            (0..existing.len()).rev().map(|row| ChildChange::Delete { row }).collect()
        };
        match self.write_sets(write, (parent, as_read), &is_concerned, lists, &all) {
            Err(Fault::Gone(_)) => Ok(false),
            // The list of a parent that has been deleted already may be refused. Its own delete then settles that.
            Err(Fault::Refused(_)) if self.is_known_gone(write) => Ok(false),
            outcome => outcome,
        }
    }

    /// Reads all the sets that are concerned, and only then makes their changes.
    fn write_sets(
        &self,
        write: &Write,
        (parent, mut item): (&Text, Option<Json>),
        is_concerned: &dyn Fn(&ChildSet) -> bool,
        lists: &ChildLists,
        changes: &dyn Fn(&ChildSet, &[Json]) -> Vec<ChildChange>,
    ) -> Result<bool, Fault> {
        let sets = || self.children.iter().enumerate().filter(|(_, set)| is_concerned(set));
        // Many servers would take a child whose parent is gone, so that is read even if the children are not in it.
        if item.is_none() && self.calls.reread.is_some() && sets().next().is_some() {
            let row = self.unless_down(|| self.reread(write)).map_err(unread)?;
            item = Some(row.ok_or_else(|| Fault::Gone(format!("it has no record `{parent}`")))?.fields);
        }
        if item.as_ref().and_then(|item| self.endpoint.id.id(item)).is_some_and(|id| id != parent.trim()) {
            return Err(Fault::Refused(format!("reread answers for `{parent}` with another record")));
        }
        let like =
            item.iter().chain(write.as_read.iter().map(|row| &row.fields)).find_map(|item| self.own_id(item));
        let mut calls = Vec::new();
        for (index, set) in sets() {
            let existing = match item.as_ref().and_then(|item| item[&set.rows.name].as_array()) {
                Some(rows) => rows.clone(),
                None => self.unless_down(|| self.read_set(index, parent, item.as_ref(), lists)).map_err(
                    |fault| {
                        unread(fault)
                            .reworded(|cause| format!("its `{}` cannot be read: {cause}", set.label()))
                    },
                )?,
            };
            calls.push((set, set.writes_for(write, (parent, like), &existing, changes(set, &existing))?));
        }
        let mut progress = Progress::default();
        calls.iter().all(|(set, writes)| set.send(writes, &mut progress));
        progress.outcome()
    }
}

impl ChildSet {
    /// Fails if any of the changes cannot be made, so that none is.
    fn writes_for(
        &self,
        write: &Write,
        (parent, like): (&Text, Option<&Json>),
        existing: &[Json],
        changes: Vec<ChildChange>,
    ) -> Result<Vec<Write>, Fault> {
        let (calls, mut copies) = (&self.connector.calls, HashMap::<_, usize>::new());
        let mut count_copy = |row: &Json| {
            let values =
                self.rows.written.iter().map(|field| field.value(row).map(loose_form).unwrap_or_default());
            *copies.entry(Vec::from_iter(values)).and_modify(|count| *count += 1).or_default()
        };
        existing.iter().for_each(|row| _ = count_copy(row));
        let id_of = |row: usize, kind: &str, call: &Option<Call>| {
            let (label, id_field) = (self.label(), self.rows.id_field());
            let lacks = || format!("a row of `{label}` needs a call for its {kind}. Add {kind} to its rows");
            let call = call.as_ref().ok_or_else(|| Fault::Refused(lacks()))?;
            // A row of a join table may have no ID, and be named in the call by its values.
            let id = id_field.exact_id(&existing[row]).or((!call.asks_for("id")).then_some(""));
            id.map(Text::from).ok_or_else(|| {
                Fault::Refused(format!("a row of `{label}` has no ID in `{id_field}`. Check its id"))
            })
        };
        let write_for = |change| {
            let (change, payload, held) = match change {
                ChildChange::Delete { row } => {
                    (Change::Delete(id_of(row, "delete", &calls.delete)?), Json::Null, &existing[row])
                }
                ChildChange::Update { row, fields } => (
                    Change::Update(id_of(row, "update", &calls.update)?),
                    self.update_body(&existing[row], fields),
                    &existing[row],
                ),
                ChildChange::Create { fields } => {
                    (Change::Create, laid_over(fields, self.parent_fields(parent, like)), &Json::Null)
                }
            };
            // The second of two equal children has a key of its own, and keeps it if only that one is sent again.
            let copy = if change == Change::Create { count_copy(&payload) } else { 0 };
            let content = format!("{} {change:?} {payload} {copy}", self.rows.name);
            let values =
                if payload.is_null() { held.clone() } else { laid_over(held.clone(), payload.clone()) };
            Ok(Write {
                change,
                key: write.key.clone(),
                idempotency_key: digest([write.idempotency_key.as_str(), &content].into_iter()).into(),
                item: laid_over(values, self.holes_for(parent, like)),
                payload,
                as_read: None,
            })
        };
        changes.into_iter().map(write_for).collect()
    }

    /// A PUT may replace the whole child, so unless the model says otherwise it carries all that the child holds.
    fn update_body(&self, held: &Json, changed: Json) -> Json {
        let may_erase = self.connector.endpoint.capabilities().update_may_erase_fields;
        if may_erase { laid_over(held.clone(), changed) } else { changed }
    }

    /// Makes the calls one after another, so that new children are in the order of the list. Returns whether the
    /// parent's other calls may follow.
    fn send(&self, writes: &[Write], progress: &mut Progress) -> bool {
        let (connector, writes) = (&self.connector, Vec::from_iter(writes));
        let is_same_kind =
            |a: &&Write, b: &&Write| std::mem::discriminant(&a.change) == std::mem::discriminant(&b.change);
        let mut groups =
            writes.chunk_by(is_same_kind).flat_map(|run| run.chunks(connector.batch_size(run[0])));
        groups.all(|group| {
            let results = connector
                .unless_down(|| connector.write_group(group))
                .unwrap_or_else(|fault| vec![Err(fault)]);
            let mut goes_on = true;
            for result in results {
                goes_on &= progress.note(self, result.map(drop));
            }
            goes_on
        })
    }
}
