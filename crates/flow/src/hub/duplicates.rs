//! Remembers the requests that a unique index has refused, so that a run can try them again once its other writes
//! are made. One of those may have freed the value, and two rows that swap a value may have been in different sets.

use crosstie_model::RecordId;

#[derive(Default)]
pub(super) struct Duplicates {
    refused: Vec<RecordId>,
    /// How many deliveries the flow has sent since the last retry began.
    deliveries: usize,
    /// How many requests the last retry had.
    retried: Option<usize>,
}

impl Duplicates {
    pub fn note_delivery(&mut self) {
        self.deliveries += 1;
    }

    pub fn note_refusal(&mut self, record: RecordId) {
        self.refused.push(record);
    }

    /// How many requests are being tried again. They must fit in one delivery.
    pub fn retried(&self) -> Option<usize> {
        self.retried
    }

    /// The records to try again. There are none if they have all been tried together with nothing written since, or
    /// if the last retry helped none.
    pub fn take_for_retry(&mut self) -> Vec<RecordId> {
        let has_shrunk = self.retried.is_none_or(|retried| self.refused.len() < retried);
        if self.refused.is_empty() || self.deliveries < 2 || !has_shrunk {
            return Vec::new();
        }
        (self.deliveries, self.retried) = (0, Some(self.refused.len()));
        std::mem::take(&mut self.refused)
    }
}
