//! The sections in the side bar. Each page belongs to one.

use crosstie_hub::Need;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Section {
    Overview,
    Records,
    Quarantine,
    Waiting,
    Flows,
    CrossReferences,
    Load,
    Batches,
    Model,
    Sources,
    Tokens,
    Audit,
}

pub(crate) const DAILY: [Section; 8] = {
    use Section::*;
    [Overview, Records, Quarantine, Waiting, Flows, CrossReferences, Load, Batches]
};
pub(crate) const ADMIN: [Section; 4] = [Section::Model, Section::Sources, Section::Tokens, Section::Audit];

impl Section {
    /// Its label, the path of its first page, and the right that a caller needs to see it.
    pub fn details(self) -> (&'static str, &'static str, Need<'static>) {
        match self {
            Self::Overview => ("Overview", "overview", Need::Overview),
            Self::Records => ("Records", "records", Need::Overview),
            Self::Quarantine => ("Quarantine", "quarantine", Need::Overview),
            Self::Waiting => ("Waiting", "waiting", Need::Overview),
            Self::Flows => ("Flows", "flows", Need::ReadAll),
            Self::CrossReferences => ("Cross-references", "cross-references", Need::Overview),
            Self::Load => ("Load a file", "load", Need::Steward),
            Self::Batches => ("Batches", "batches", Need::Overview),
            Self::Model => ("Model", "model", Need::Steward),
            Self::Sources => ("Sources", "sources", Need::Overview),
            Self::Tokens => ("Tokens", "tokens", Need::Admin),
            Self::Audit => ("Audit log", "audit", Need::Admin),
        }
    }
}
