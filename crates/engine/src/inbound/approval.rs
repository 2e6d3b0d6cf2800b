//! The changes that a source may not make without a steward.

use crosstie_model::{ApprovalRule, BEFORE, Value};

use super::IncomingEntity;
use crate::{
    Cause, Problem, Record,
    quality::{by_name, unevaluable},
};

impl IncomingEntity<'_, '_> {
    pub(super) fn lacks_approval_to_create(&self, record: &Record) -> Option<Problem> {
        self.lacks_approval(&self.source.approval.create, "a new record", record, None)
    }

    pub(super) fn lacks_approval_to_update(&self, before: &Record, after: &Record) -> Option<Problem> {
        let problem = self.lacks_approval(&self.source.approval.update, "an update", after, Some(before));
        problem.map(|problem| problem.naming(vec![before.id]))
    }

    pub(super) fn lacks_approval_to_delete(&self, record: &Record) -> Option<Problem> {
        let problem = self.lacks_approval(&self.source.approval.delete, "a delete", record, None);
        problem.map(|problem| problem.naming(vec![record.id]))
    }

    fn lacks_approval(
        &self,
        gate: &ApprovalRule,
        change: &str,
        record: &Record,
        before: Option<&Record>,
    ) -> Option<Problem> {
        let reason = match gate {
            _ if self.decision.is_approved => return None,
            ApprovalRule::Never => return None,
            ApprovalRule::Always => String::new(),
            ApprovalRule::When(condition) => {
                let members = before.iter().flat_map(|before| {
                    self.domain
                        .fields
                        .iter()
                        .map(|field| (field.name.clone(), before.value(field.id).clone()))
                });
                // The group is built directly, so that a record with no values still has members, all null.
                let before = Value::Group(members.collect());
                let field = by_name(self.domain, |field| record.value(field));
                match condition.holds(|name| if name == BEFORE { &before } else { field(name) }) {
                    Ok(false) => return None,
                    Ok(true) => format!(" where `{}`", condition.text()),
                    Err(error) => {
                        let what = format!("Whether {change} needs approval");
                        return Some(unevaluable(Cause::ApprovalRequired, &what, condition, &error));
                    }
                }
            }
        };
        let message =
            format!("{} needs approval for {change}{reason}. Approve it, or reject it.", self.source.name);
        Some(Problem::new(Cause::ApprovalRequired, message))
    }
}
