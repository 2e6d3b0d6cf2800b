//! What the steward does to records and conflicts, sometimes from a screen that is out of date.

use std::fmt;

use crosstie_hub::{
    ConflictAction, ConflictCause, ErrorKind, Paging, RecordAction, Repo, RequestAction, view::RecordView,
};
use crosstie_model::RawEntity;
use fastrand::Rng;
use serde_json::{Map, Value as Json, json};

use super::{HubSnapshot, Stewards};
use crate::{
    CheckResult,
    setup::{Field, Kind},
    truth::{Author, Edit, EditStatus, Thing, Value, as_list, item_of, untidied},
    world::World,
};

pub(super) fn setting(field: Field, value: Json) -> RawEntity {
    Map::from_iter([(field.name().into(), value)]).into()
}

impl World<'_, Stewards> {
    /// Tries one action. Returns what the hub shows afterwards, if that has changed. It is a failure if the hub
    /// refuses the action and changes something anyway.
    pub(super) fn attempt<T>(
        &mut self,
        (verb, what): (&str, fmt::Arguments<'_>),
        before: &HubSnapshot,
        act: impl FnOnce(&Repo) -> crosstie_hub::Result<T>,
    ) -> CheckResult<Option<HubSnapshot>> {
        self.tick();
        let answer = self.node.call(|repo| match act(repo) {
            Err(error)
                if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Outdated | ErrorKind::Invalid) =>
            {
                Ok(Some(error))
            }
            answer => answer.map(|_| None),
        })?;
        let after = self.hub_snapshot()?;
        let has_changed = !after.is_same_as(before);
        let end = match &answer {
            Some(None) => "done".into(),
            Some(Some(refusal)) => format!("refused: {refusal}"),
            None => format!("the hub crashes {} the commit", if has_changed { "after" } else { "before" }),
        };
        self.trace.push(format!("steward: {verb} {what}: {end}"));
        match answer.flatten() {
            Some(refusal) if has_changed => {
                return Err(format!("the hub changed something, and said: {refusal}"));
            }
            Some(refusal) => self.tally.count(&format!("steward: refused as {}", refusal.code()), 1),
            None => self.tally.count(&format!("steward: {verb}"), has_changed.into()),
        }
        Ok(has_changed.then_some(after))
    }

    /// What the hub shows now, and what the steward is looking at.
    pub(super) fn look(&mut self, rng: &mut Rng) -> CheckResult<(HubSnapshot, HubSnapshot)> {
        let present = self.hub_snapshot()?;
        let earlier = std::mem::replace(&mut self.rules.earlier, present.clone());
        let screen = if rng.u8(..5) == 0 { earlier } else { present.clone() };
        Ok((present, screen))
    }

    pub(super) fn act_on_record(&mut self, kind: Kind, rng: &mut Rng) -> CheckResult {
        let (present, screen) = self.look(rng)?;
        let records: Vec<_> = screen.records.iter().filter(|(thing, _)| thing.kind == kind).collect();
        let Some(&(thing, ref record)) = rng.choice(records) else { return Ok(()) };
        let (field, mut read) = (Field::ALL[rng.usize(..4)], vec![record]);
        let mut value = Json::Null;
        let (verb, action, detail) = match rng.u8(..12) {
            _ if record.end_dated => ("restore", RecordAction::Restore, Json::Null),
            0..3 => {
                value = self.draw_golden(kind, field, &screen, rng);
                if self.setup.systems[0].has_lists && field.may_be_list() {
                    value = as_list(field, value);
                }
                ("edit", RecordAction::Edit(setting(field, value.clone())), json!({field.name(): value}))
            }
            3..5 => ("end-date", RecordAction::EndDate, Json::Null),
            5..9 => {
                let others: Vec<_> =
                    screen.live(kind).into_iter().filter(|other| other.id != record.id).collect();
                let Some(other) = rng.choice(others) else { return Ok(()) };
                read.push(other);
                (
                    "merge",
                    RecordAction::Merge { from: other.id.clone(), version: Some(other.version) },
                    json!(other.id),
                )
            }
            _ if record.links.len() < 2 => return Ok(()),
            _ => {
                let mut links = record.links.clone();
                rng.shuffle(&mut links);
                links.truncate(rng.usize(1..links.len()));
                let moved = json!(Vec::from_iter(links.iter().map(|link| &link.entity_id)));
                ("split", RecordAction::Split(links), moved)
            }
        };
        let act = |repo: &Repo| repo.stewardship(kind.name()).act(&record.id, &action, Some(record.version));
        let Some(after) = self.attempt((verb, format_args!("{} {detail}", record.id)), &present, act)? else {
            return Ok(());
        };
        if read.iter().any(|read| present.record(&read.id).is_none_or(|now| now.version != read.version)) {
            return Err(format!("the hub let a steward {verb} {} by an outdated version", record.id));
        }
        if after.record(&record.id).is_none_or(|now| !is_done(&action, now, &after)) {
            return Err(format!("the steward's {verb} of {} did not do what it says", record.id));
        }
        match action {
            RecordAction::Edit(_) => {
                let (over, value) =
                    (self.golden(kind, record, field)?, self.parse_value(kind, field, &value)?);
                self.note_steward_edit(thing, field, over, value);
            }
            RecordAction::Split(moved) => {
                let made = after.records.iter().filter(|(_, record)| record.links.contains(&moved[0]));
                self.rules.split.extend(made.map(|(made, _)| *made));
            }
            RecordAction::EndDate => self.rules.ended.push(thing),
            _ => {}
        }
        Ok(())
    }

    fn draw_golden(&self, kind: Kind, field: Field, screen: &HubSnapshot, rng: &mut Rng) -> Json {
        match field.target(kind) {
            _ if rng.u8(..5) == 0 => Json::Null,
            Some(target) => json!(rng.choice(screen.live(target)).map(|record| json!({"record": record.id}))),
            None => json!(Value::Text(self.tick()).to_string()),
        }
    }

    pub(super) fn note_steward_edit(&mut self, thing: Thing, field: Field, over: Value, value: Value) {
        if value != over {
            let (author, status, at) = (Author::Steward, EditStatus::MustSurvive, self.tick());
            self.truth.edits.push(Edit { thing, field, over, value, author, status, at });
        }
    }

    /// Has disputed references sent again, and returns whether there were any. If a user empties a reference and
    /// its target is then deleted, it looks as if the system never takes the write, so the hub opens a dispute.
    pub(super) fn resend_emptied_references(&mut self) -> CheckResult<bool> {
        let mut acted = false;
        for kind in Kind::ALL {
            for dispute in
                self.node.call_until_done(|repo| repo.records(kind.name()).disputes(&Paging::all()))?.items
            {
                let is_reference =
                    [Field::Parent, Field::Partner].iter().any(|field| dispute.field == field.name());
                if is_reference && item_of(&dispute.kept).is_null() {
                    self.node.call_until_done(|repo| {
                        repo.channel(kind.name(), &dispute.source)
                            .act_on_request(&dispute.record, RequestAction::Resend)
                    })?;
                    self.tally.count("steward: resend an emptied reference", 1);
                    acted = true;
                }
            }
        }
        Ok(acted)
    }

    pub(super) fn settle_conflict(&mut self, rng: &mut Rng) -> CheckResult {
        let (present, screen) = self.look(rng)?;
        let Some(&(kind, ref conflict)) = rng.choice(&screen.conflicts) else { return Ok(()) };
        let (verb, action) = match rng.u8(..3) {
            // Nobody types in capitals, so this is a tidied value, which the steward does not put back.
            _ if untidied(&conflict.replaced.value) != conflict.replaced.value => {
                ("dismiss", ConflictAction::Dismiss)
            }
            0 => ("dismiss", ConflictAction::Dismiss),
            _ => ("put back", ConflictAction::PutBack),
        };
        let record = self.survivor(kind, &conflict.record)?;
        let act = |repo: &Repo| repo.stewardship(kind.name()).settle_conflict(&conflict.id, action);
        if self.attempt((verb, format_args!("{}", json!(conflict))), &present, act)?.is_some()
            && let Some(loser @ (thing, field, value)) = self.loser_of(kind, conflict)?
        {
            self.rules.settled.push(loser);
            if action == ConflictAction::PutBack {
                // The steward replaces the value that the conflict shows as kept. A later value that the record has
                // by now was not seen, and must not be lost.
                let (over, was) = (
                    self.parse_value(kind, field, &conflict.kept.value)?,
                    self.golden(kind, &record, field)?,
                );
                let over = if conflict.cause == Some(ConflictCause::Deleted) { was } else { over };
                if was != value {
                    self.note_steward_edit(thing, field, over, value);
                }
            }
        }
        Ok(())
    }
}

fn is_done(action: &RecordAction, record: &RecordView, after: &HubSnapshot) -> bool {
    match action {
        RecordAction::EndDate => record.end_dated,
        RecordAction::Merge { from, .. } => after.record(from).is_none(),
        RecordAction::Split(moved) => {
            let has_them = |other: &RecordView| moved.iter().all(|link| other.links.contains(link));
            after.records.iter().any(|(_, other)| other.id != record.id && has_them(other))
        }
        _ => !record.end_dated,
    }
}
