//! The audit log.

use crosstie_model::{Domain, Moment, Text};
use minicbor::{Decode, Encode};

use crate::{Result, Transaction, cell::row, codec::pack, schema::AUDIT, transaction::body};

/// Who did what, and when. It names fields and IDs, and never holds a value, so a purge leaves it alone.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct AuditEntry {
    #[n(0)]
    pub at: Moment,
    #[n(1)]
    pub actor: Text,
    #[n(2)]
    pub action: Text,
    #[n(3)]
    pub domain: Option<Text>,
    /// The IDs or names of what it was done to.
    #[n(4)]
    pub subjects: Vec<Text>,
    #[n(5)]
    pub detail: Option<Text>,
}

impl AuditEntry {
    /// Who and when are filled in at the commit.
    pub fn new(action: &str) -> Self {
        Self { action: action.into(), ..Self::default() }
    }

    pub fn within(self, domain: &Domain) -> Self {
        Self { domain: Some(domain.name.clone()), ..self }
    }

    pub fn to(mut self, subjects: impl IntoIterator<Item = impl ToString>) -> Self {
        self.subjects.extend(subjects.into_iter().map(|subject| subject.to_string().into()));
        self
    }

    pub fn with(self, detail: impl Into<Text>) -> Self {
        Self { detail: Some(detail.into()).filter(|detail| !detail.is_empty()), ..self }
    }
}

impl Transaction<'_> {
    /// `repo` is None for what concerns every repository.
    pub fn add_audit_entry(&mut self, repo: Option<&str>, entry: &AuditEntry) -> Result<()> {
        let id = self.session()?.next_id(AUDIT)?;
        self.add(AUDIT, [row![id, repo.unwrap_or_default(), pack(entry)]])
    }

    /// Newest first, each with its number.
    pub fn audit_entries_before(
        &mut self,
        repo: Option<&str>,
        number: i64,
        limit: usize,
    ) -> Result<Vec<(i64, AuditEntry)>> {
        let sql = "SELECT id, body FROM audit WHERE repo = ?1 AND id < ?2 ORDER BY id DESC LIMIT ?3";
        self.select(sql, &row![repo.unwrap_or_default(), number, limit], |cells| {
            Ok((cells.int()?, body(cells)?))
        })
    }
}
