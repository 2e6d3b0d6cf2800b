//! Restores a row in a system that allows no change to a deactivated one, not even in the call that reactivates it.

use serde_json::Value as Json;

use super::{HttpConnector, answer::in_doubt, write::WriteResult};
use crate::{Change, Fault, Write};

impl HttpConnector {
    /// Makes the writes. An update that reactivates its row, and is refused, is tried again in two steps.
    pub(super) fn write_or_reactivate_first(&self, writes: &[&Write]) -> Vec<WriteResult> {
        let mut results = self.write_all(writes);
        for (write, result) in writes.iter().zip(&mut results) {
            if let (Err(Fault::Refused(_)), Some(reactivation)) = (&result, self.reactivation_in(write))
                && let Some(second_try) = self.in_two_steps(write, reactivation)
            {
                *result = second_try;
            }
        }
        results
    }

    /// The endpoint's `reactivate`, if the write has that and more, and it can be sent alone without erasing anything.
    fn reactivation_in(&self, write: &Write) -> Option<&Json> {
        let reactivation = self.endpoint.reactivate.as_ref()?;
        // An ordinary update may have the same values, if the flow also maps that field.
        let is_deactivated =
            write.as_read.as_ref().is_some_and(|row| self.endpoint.is_deleted(&row.fields) == Ok(true));
        let is_separable = matches!(write.change, Change::Update(_))
            && is_deactivated
            && !self.endpoint.capabilities().update_may_erase_fields
            && write.payload != *reactivation
            && contains(&write.payload, reactivation);
        is_separable.then_some(reactivation)
    }

    /// None if the row cannot even be reactivated, so that the first refusal stands.
    fn in_two_steps(&self, write: &Write, reactivation: &Json) -> Option<WriteResult> {
        let send = |step: &str, payload: &Json, as_read| {
            let idempotency_key = format!("{}-{step}", write.idempotency_key).into();
            let step = Write { idempotency_key, payload: payload.clone(), as_read, ..write.clone() };
            self.write_all(&[&step]).remove(0)
        };
        match send("reactivate", reactivation, write.as_read.clone()) {
            Ok(_) => {}
            Err(Fault::Refused(_)) => return None,
            Err(fault) => return Some(Err(fault)),
        }
        Some(send("update", &write.payload, None).map_err(|fault| {
            match (&fault, &self.endpoint.deactivate) {
                (Fault::Unanswered(..), _) => fault,
                // It was the values that were refused. The row must not stay active with its old ones.
                (Fault::Refused(_), Some(deactivation)) if send("undo", deactivation, None).is_ok() => fault,
                _ => in_doubt(format!("it was reactivated, and its values were not written: {fault}")),
            }
        }))
    }
}

fn contains(whole: &Json, part: &Json) -> bool {
    match part {
        Json::Object(members) => {
            members.iter().all(|(name, part)| whole.get(name).is_some_and(|whole| contains(whole, part)))
        }
        _ => whole == part,
    }
}
