//! The kinds of finding: what a hub flow has noticed about a row and cannot resolve alone.
//!
//! A finding is stored as one of the flow's messages. Its key is a prefix for its kind, and then the ID of the row or
//! the record. The prefixes are stored, and stewards see them.

use crosstie_model::Text;

#[derive(Clone, Copy)]
pub enum FindingKind {
    /// A row that cannot be mapped.
    Unreadable,
    /// A link whose row a read lacks, with too little evidence for a delete.
    Absent,
    /// An ID in `deletions` whose row may still be there.
    Deletion,
    /// A row that the list showed in an old version, and that could not be asked for by its ID.
    Outdated,
    /// A row in a mirror that another hub made.
    Foreign,
    /// A record whose create waits, because it may duplicate the row of a deleted record.
    WaitingCreate,
    /// An ID that a mirror has answered a create with, though another record's row has it.
    Shared,
    /// A row that a mirror still has, though it answered its delete as a success.
    Kept,
    /// A record whose row in a mirror has not been seen to hold what it was sent.
    Unconfirmed,
    /// A field in which some rows have codes that the flow does not list. Its key has the field's name.
    UnknownCodes,
}

impl FindingKind {
    fn prefix(self) -> &'static str {
        match self {
            Self::Unreadable => "row:",
            Self::Absent => "absent:",
            Self::Deletion => "deletion:",
            Self::Outdated => "outdated:",
            Self::Foreign => "foreign:",
            Self::WaitingCreate => "create:",
            Self::Shared => "shared:",
            Self::Kept => "kept:",
            Self::Unconfirmed => "unconfirmed:",
            Self::UnknownCodes => "codes:",
        }
    }

    pub fn key(self, id: &str) -> Text {
        format!("{}{id}", self.prefix()).into()
    }

    pub fn has(self, key: &str) -> bool {
        key.starts_with(self.prefix())
    }

    pub fn id_in(self, key: &str) -> &str {
        key.strip_prefix(self.prefix()).unwrap_or(key)
    }
}
