//! A steward's actions on records and conflicts. Each is one commit, with all that it sets off.

use crosstie_engine::{ActionError, Engine, EntityKey, Facts, Life, Need, Record};
use crosstie_model::{ConflictId, RawEntity, RecordId};
use crosstie_store::AuditEntry;
use serde::Deserialize;
use utoipa::ToSchema;

use super::{Stewardship, purge::purge};
use crate::{
    Deployed, Error, Invalid, Outdated, Result, WrongState,
    access::Masker,
    flow::HeldFlows,
    quarantine::field_names,
    storage::{RepoTransaction, entity_key, exact_record, surviving_record, versions},
    view::{LinkView, RecordView},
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
        masker: Masker,
        id: RecordId,
    ) -> Result<RecordId> {
        let done = match self {
            Self::Edit(edits) => engine.edit(id, edits),
            Self::EndDate => engine.end_date(id),
            Self::Restore => engine.restore(id),
            Self::Unlink(link) => engine.unlink(id, &key_of(deployed, masker, link)?),
            Self::Merge { from, .. } => {
                engine.merge(id, from.parse().map_err(|_| Error::unknown_id("record", from))?)
            }
            Self::Split(links) => {
                let keys =
                    links.iter().map(|link| key_of(deployed, masker, link)).collect::<Result<Vec<_>>>()?;
                return Ok(engine.split(id, &keys)?);
            }
            Self::Purge => return Err(Invalid::NoPreview.into()),
        };
        done.map(|()| id).map_err(|error| match error {
            ActionError::BreaksRule(problem) => {
                Invalid::QualityRule { message: masker.message(&problem) }.into()
            }
            other => other.into(),
        })
    }
}

impl Stewardship<'_> {
    /// Returns the record as it is afterwards, or for a split the new one. With a `version`, nothing is done
    /// unless the record is still at that.
    pub fn act(&self, id: &str, action: &RecordAction, version: Option<u32>) -> Result<RecordView> {
        self.repo.check(Need::Steward)?;
        let flows =
            (*action == RecordAction::Purge).then(|| HeldFlows::take(self.repo, self.domain)).transpose()?;
        let (mut tx, deployed) = self.repo.write(Need::Steward, self.domain)?;
        let masker @ Masker { domain, .. } = self.repo.masker(&deployed.model, deployed.domain(self.domain)?);
        // These actions use the index to find what refers to a record, and the index is behind while a cascade is
        // unfinished.
        let moves_references =
            !matches!(action, RecordAction::Edit(_) | RecordAction::EndDate | RecordAction::Unlink(_));
        if moves_references {
            tx.finish_cascades(domain)?;
        }
        let id = self.check_action(&mut tx, masker, id, action, version)?;
        let (shown, erased) = match action {
            RecordAction::Purge => (id, purge(&mut tx, masker, id, flows.as_ref())?),
            _ => (tx.decide(domain, |engine| action.run(engine, &deployed, masker, id))?, Vec::new()),
        };
        let entry = |name| AuditEntry::new(name).within(domain).to([id]);
        let entry = match action {
            RecordAction::Edit(edits) => entry("edit").with(field_names(domain, edits)),
            RecordAction::EndDate => entry("end_date"),
            RecordAction::Restore => entry("restore"),
            RecordAction::Purge => entry("purge").with(listed(&erased)),
            RecordAction::Unlink(link) => entry("unlink").with(listed(std::slice::from_ref(link))),
            RecordAction::Merge { from, .. } => entry("merge").to([from]),
            RecordAction::Split(links) => entry("split").to([shown]).with(listed(links)),
        };
        if moves_references {
            tx.finish_cascades(domain)?;
        }
        let view = RecordView::of(masker, &exact_record(&mut tx, domain, &shown.to_string())?);
        tx.commit_audited(entry)?;
        if *action == RecordAction::Purge {
            self.truncate_write_log();
        }
        Ok(view)
    }

    /// The ID of the record to act on, once the caller's rights and the versions have been checked.
    pub(crate) fn check_action(
        &self,
        tx: &mut RepoTransaction<'_>,
        masker: Masker,
        name: &str,
        action: &RecordAction,
        version: Option<u32>,
    ) -> Result<RecordId> {
        let id = record_at_version(tx, masker, name, version)?.id;
        match action {
            RecordAction::Edit(edits) => {
                self.repo.check_may_write(masker.domain, std::slice::from_ref(edits))?
            }
            RecordAction::Merge { from, version } => drop(record_at_version(tx, masker, from, *version)?),
            _ => {}
        }
        Ok(id)
    }

    /// Either way the conflict leaves the list. Returns its record.
    pub fn settle_conflict(&self, name: &str, action: ConflictAction) -> Result<RecordView> {
        let (mut tx, deployed) = self.repo.write(Need::Steward, self.domain)?;
        let masker @ Masker { domain, .. } = self.repo.masker(&deployed.model, deployed.domain(self.domain)?);
        let given_out = 1..=tx.ledger(domain.id)?.serials.conflicts;
        let id = name
            .parse()
            .ok()
            .filter(|id: &ConflictId| id.domain() == domain.id && given_out.contains(&id.serial()));
        let id = id.ok_or_else(|| Error::unknown_id("conflict", name))?;
        let conflict = tx.conflict(id)?.ok_or(WrongState::ConflictSettled { conflict: id })?;
        let verb = tx.decide(domain, |engine| {
            Ok(match action {
                ConflictAction::PutBack => engine.put_back(&conflict).map(|()| "put_back_conflict")?,
                ConflictAction::Dismiss => engine.dismiss(&conflict).map(|()| "dismiss_conflict")?,
            })
        })?;
        let record = surviving_record(&mut tx, domain, &conflict.record.to_string())?;
        let field = domain.field(conflict.field).map(|field| field.name.clone()).unwrap_or_default();
        tx.commit_audited(AuditEntry::new(verb).within(domain).to([id]).to([record.id]).with(field))?;
        Ok(RecordView::of(masker, &record))
    }
}

/// The record with exactly this ID, provided that it is at the expected version. The ID of a merged record does not
/// lead to its survivor, since the steward has not seen that one.
fn record_at_version(
    tx: &mut RepoTransaction<'_>,
    masker: Masker,
    name: &str,
    expected: Option<u32>,
) -> Result<Record> {
    let record = exact_record(tx, masker.domain, name)?;
    let stands = matches!(record.life, Life::Live | Life::EndDated);
    let Some(expected) = expected.filter(|&expected| stands && expected != record.version) else {
        return Ok(record);
    };
    let (id, now) = (record.id, record.version);
    let then =
        versions(tx, &record, expected.saturating_sub(1), 1)?.pop().filter(|then| then.number == expected);
    let changes = then.iter().flat_map(|then| {
        let fields =
            masker.domain.fields.iter().filter(|field| then.fields.value(field.id) != record.value(field.id));
        let life = (then.life != record.life)
            .then(|| format!("it was {}", if record.is_live() { "restored" } else { "end-dated" }));
        fields.map(|field| format!("`{}` changed", field.name)).chain(life)
    });
    let changed_by = record.stamp.source.map_or("the hub", |source| masker.model.source_name(source)).into();
    let (changes, expected) = (changes.collect(), Some(expected).filter(|&expected| expected > 0));
    Err(Outdated::RecordVersion {
        record: id,
        version: now,
        expected,
        changes,
        changed_at: record.stamp.at,
        changed_by,
    }
    .into())
}

fn key_of(deployed: &Deployed, masker: Masker, link: &LinkView) -> Result<EntityKey> {
    let (domain, source) = deployed.contributor(&masker.domain.name, &link.source)?;
    Ok(entity_key(domain, source, &link.entity_id))
}

fn listed(links: &[LinkView]) -> String {
    links.iter().map(|link| format!("{}/{}", link.source, link.entity_id)).collect::<Vec<_>>().join(", ")
}
