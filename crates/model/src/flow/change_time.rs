//! Where a row has the time of its last change.

use std::fmt;

use serde_json::Value as Json;

use super::{Path, id_in};
use crate::{Formula, Locale, Moment};

/// The `modified` of an endpoint, or the `field` of its `since`. It is one field, or an expression of the row.
#[derive(Clone, Debug)]
pub struct ChangeTime(pub(crate) Formula);

impl From<Path> for ChangeTime {
    fn from(field: Path) -> Self {
        Self(Formula::field(field))
    }
}

impl ChangeTime {
    pub fn formula(&self) -> &Formula {
        &self.0
    }

    pub fn as_field(&self) -> Option<&Path> {
        self.0.as_field()
    }

    /// The time in the system's own spelling. None if the row has none, or the expression fails on it.
    pub fn value(&self, row: &Json) -> Option<Json> {
        self.0.evaluate_if_present(row).ok().flatten()
    }

    /// None if the row has no time. The error says why what it has cannot be read as one.
    pub fn moment(&self, row: &Json, locale: &Locale) -> Result<Option<Moment>, String> {
        let value = self.0.evaluate_if_present(row).map_err(|error| error.0)?;
        let text = value.as_ref().and_then(id_in);
        text.map(|text| locale.moment(text).ok_or_else(|| format!("`{self}` is not a time"))).transpose()
    }
}

impl fmt::Display for ChangeTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.text())
    }
}
