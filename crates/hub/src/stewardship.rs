//! A steward's actions on records and conflicts. Each is one commit, with all that it sets off.

use crosstie_engine::{ActionError, Engine, EntityKey, Facts, Life, Need, Record};
use crosstie_model::{ConflictId, RawEntity, RecordId};
use crosstie_store::{Deed, Patience, Transaction};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::{
    Deployed, Error, Repo, Result,
    quarantine::field_names,
    records::{entity_key, versions},
    repo::{exact_record, lock_group, record_named},
    view::{Lens, LinkView, RecordView},
};

#[derive(Clone, Debug, PartialEq)]
pub enum RecordAction {
    /// Sets these fields. Null clears one.
    Edit(RawEntity),
    EndDate,
    Restore,
    Purge,
    Unlink(LinkView),
    /// Takes in the record with this ID, provided that it is at this version.
    Merge {
        from: String,
        version: Option<u32>,
    },
    /// Moves these links to a new record.
    Split(Vec<LinkView>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ConflictAction {
    /// Gives the record the value that was replaced.
    PutBack,
    /// Leaves the record as it is.
    Dismiss,
}

impl RecordAction {
    /// Returns the record to show: this one, or for a split the new one.
    pub(crate) fn run(
        &self,
        engine: &mut Engine,
        deployed: &Deployed,
        lens: Lens,
        id: RecordId,
    ) -> Result<RecordId> {
        let done = match self {
            Self::Edit(edits) => engine.edit(id, edits),
            Self::EndDate => engine.end_date(id),
            Self::Restore => engine.restore(id),
            Self::Unlink(link) => engine.unlink(id, &key_of(deployed, lens, link)?),
            Self::Merge { from, .. } => {
                engine.merge(id, from.parse().map_err(|_| Error::missing("record", from))?)
            }
            Self::Split(links) => {
                let keys =
                    links.iter().map(|link| key_of(deployed, lens, link)).collect::<Result<Vec<_>>>()?;
                return Ok(engine.split(id, &keys)?);
            }
            Self::Purge => return Err(Error::Invalid("a purge has no preview".into())),
        };
        done.map(|()| id).map_err(|error| match error {
            ActionError::BreaksRule(problem) => Error::Invalid(lens.message(&problem)),
            other => other.into(),
        })
    }
}

impl Repo {
    /// Returns the record as it is afterwards, or for a split the new one. With a `version`, nothing is done
    /// unless the record is still at that.
    pub fn act_on_record(
        &self,
        domain: &str,
        id: &str,
        action: &RecordAction,
        version: Option<u32>,
    ) -> Result<RecordView> {
        self.check(Need::Steward)?;
        let flows = (*action == RecordAction::Purge).then(|| self.hold_flows(domain)).transpose()?;
        let (mut tx, deployed) = self.writing(Need::Steward)?;
        let lens @ Lens { model, domain, .. } = self.lens(&deployed.model, deployed.domain(domain)?);
        lock_group(&mut tx, domain, Patience::Wait)?;
        // These find what refers to a record by the index, which is behind while a cascade is unfinished.
        let moves_references =
            !matches!(action, RecordAction::Edit(_) | RecordAction::EndDate | RecordAction::Unlink(_));
        if moves_references {
            self.finish_cascades(&mut tx, model, domain)?;
        }
        let id = self.ready_for(&mut tx, lens, id, action, version)?;
        let (shown, erased) = match action {
            RecordAction::Purge => (id, self.purge(&mut tx, lens, id, flows.as_ref())?),
            _ => (
                self.decide(&mut tx, model, domain, |engine| action.run(engine, &deployed, lens, id))?,
                Vec::new(),
            ),
        };
        let deed = |name| Deed::new(name).within(domain).to([id]);
        let deed = match action {
            RecordAction::Edit(edits) => deed("edit").with(field_names(domain, edits)),
            RecordAction::EndDate => deed("end_date"),
            RecordAction::Restore => deed("restore"),
            RecordAction::Purge => deed("purge").with(listed(&erased)),
            RecordAction::Unlink(link) => deed("unlink").with(listed(std::slice::from_ref(link))),
            RecordAction::Merge { from, .. } => deed("merge").to([from]),
            RecordAction::Split(links) => deed("split").to([shown]).with(listed(links)),
        };
        if moves_references {
            self.finish_cascades(&mut tx, model, domain)?;
        }
        let view = RecordView::of(lens, &exact_record(&mut tx, domain, &shown.to_string())?);
        self.commit_deed(tx, deed)?;
        if *action == RecordAction::Purge {
            self.forget_old_pages();
        }
        Ok(view)
    }

    /// The ID of the record to act on, once the caller's rights and the versions have been checked.
    pub(crate) fn ready_for(
        &self,
        tx: &mut Transaction<'_>,
        lens: Lens,
        name: &str,
        action: &RecordAction,
        version: Option<u32>,
    ) -> Result<RecordId> {
        let id = current(tx, lens, name, version)?.id;
        match action {
            RecordAction::Edit(edits) => self.check_may_write(lens.domain, std::slice::from_ref(edits))?,
            RecordAction::Merge { from, version } => drop(current(tx, lens, from, *version)?),
            _ => {}
        }
        Ok(id)
    }

    /// Either way the conflict leaves the list. Returns its record.
    pub fn settle_conflict(&self, domain: &str, name: &str, action: ConflictAction) -> Result<RecordView> {
        let (mut tx, deployed) = self.writing(Need::Steward)?;
        let lens @ Lens { model, domain, .. } = self.lens(&deployed.model, deployed.domain(domain)?);
        lock_group(&mut tx, domain, Patience::Wait)?;
        let given_out = 1..=tx.ledger(domain.id)?.serials.conflicts;
        let id = name
            .parse()
            .ok()
            .filter(|id: &ConflictId| id.domain() == domain.id && given_out.contains(&id.serial()));
        let id = id.ok_or_else(|| Error::missing("conflict", name))?;
        let conflict = tx
            .conflict(id)?
            .ok_or_else(|| Error::WrongState(format!("conflict {id} has been settled already")))?;
        let verb = self.decide(&mut tx, model, domain, |engine| {
            Ok(match action {
                ConflictAction::PutBack => engine.put_back(&conflict).map(|()| "put_back_conflict")?,
                ConflictAction::Dismiss => engine.dismiss(&conflict).map(|()| "dismiss_conflict")?,
            })
        })?;
        let record = record_named(&mut tx, domain, &conflict.record.to_string())?;
        let field = domain.field(conflict.field).map(|field| field.name.clone()).unwrap_or_default();
        self.commit_deed(tx, Deed::new(verb).within(domain).to([id]).to([record.id]).with(field))?;
        Ok(RecordView::of(lens, &record))
    }
}

/// The record with just this ID. An action on the ID of a merged one is refused, not passed to the survivor.
fn current(tx: &mut Transaction<'_>, lens: Lens, name: &str, expected: Option<u32>) -> Result<Record> {
    let record = exact_record(tx, lens.domain, name)?;
    let stands = matches!(record.life, Life::Live | Life::EndDated);
    let Some(expected) = expected.filter(|&expected| stands && expected != record.version) else {
        return Ok(record);
    };
    let (id, now) = (record.id, record.version);
    let then =
        versions(tx, &record, expected.saturating_sub(1), 1)?.pop().filter(|then| then.number == expected);
    let changes = then.iter().flat_map(|then| {
        let fields =
            lens.domain.fields.iter().filter(|field| then.fields.value(field.id) != record.value(field.id));
        let life = (then.life != record.life)
            .then(|| format!("it was {}", if record.is_live() { "restored" } else { "end-dated" }));
        fields.map(|field| format!("`{}` changed", field.name)).chain(life)
    });
    let changes: String = changes.map(|change| format!("; {change}")).collect();
    let expected = if expected == 0 { "the one that was named".into() } else { expected.to_string() };
    let by = record.stamp.source.map_or("the hub", |source| lens.model.source_name(source));
    Err(Error::Outdated(format!(
        "record {id} is at version {now}, not {expected}{changes}; the last change was at {} by {by}. Read it again",
        record.stamp.at
    )))
}

fn key_of(deployed: &Deployed, lens: Lens, link: &LinkView) -> Result<EntityKey> {
    let (domain, source) = deployed.contributor(&lens.domain.name, &link.source)?;
    Ok(entity_key(domain, source, &link.entity_id))
}

fn listed(links: &[LinkView]) -> String {
    links.iter().map(|link| format!("{}/{}", link.source, link.entity_id)).collect::<Vec<_>>().join(", ")
}
