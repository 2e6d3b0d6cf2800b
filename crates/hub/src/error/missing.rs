//! The cases of `not_found`.

use std::fmt;

use crosstie_model::{Moment, RecordId, Text, nearest};
use serde::Serialize;

use super::UserText;

#[derive(Debug, Serialize, thiserror::Error)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum Missing {
    #[error("{0}")]
    UnknownName(UnknownName),
    #[error("there is no {kind} `{id}` here. Check the ID, and its repository and domain")]
    UnknownId { kind: &'static str, id: UserText },
    /// For a batch or a transaction, which are pruned.
    #[error(
        "there is no {kind} `{id}` here. Check the ID, and its repository and domain. It may be past its retention"
    )]
    NotInJournal { kind: &'static str, id: UserText },
    #[error("record {record} has been purged")]
    Purged { record: RecordId },
    #[error("record {record} was made after {time}")]
    NotYetCreated { record: RecordId, time: Moment },
    #[error(
        "`{domain}` has no entity `{id}` of `{sender}`. IDs are compared exactly; if it was just sent, \
         its batch may be queued"
    )]
    UnknownEntity {
        domain: Text,
        #[serde(rename = "source")]
        sender: Text,
        id: UserText,
    },
    #[error("`{sender}` has no entity `{id}` with a record. It may be waiting in quarantine")]
    EntityNotLinked {
        #[serde(rename = "source")]
        sender: Text,
        id: UserText,
    },
    #[error("`{to}` has no ID for {domain} `{id}` of `{from}`")]
    NoCrossReference { domain: Text, from: Text, to: Text, id: UserText },
    #[error("no item `{key}` waits in `{flow}`. List them to see their keys")]
    UnknownItem { flow: UserText, key: UserText },
    #[error("no flow takes webhooks here. Check the repository and the flow in the URL")]
    NoWebhook,
    #[error("the publisher's `{domain}` has no record `{record}`. Give its own ID for it")]
    NotPublished { domain: Text, record: UserText },
    #[error("there is no token `{name}`. List them to see their names")]
    UnknownToken { name: UserText },
}

/// A name that is not among the known ones.
#[derive(Debug, Serialize)]
pub struct UnknownName {
    #[serde(flatten)]
    pub kind: NameKind,
    pub name: UserText,
    pub known: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum NameKind {
    Domain,
    /// A source of this domain, or of any.
    Source {
        domain: Option<Text>,
    },
    /// A field of this domain, or a member of one of its groups.
    Field {
        domain: Text,
    },
    Tag,
    MatcherInput,
    StagingArea,
    Flow,
    Subscription,
    ImportedDomain,
    PublishedDomain,
    EventType,
}

impl UnknownName {
    pub(crate) fn new<'a>(kind: NameKind, name: &str, known: impl Iterator<Item = &'a str>) -> Self {
        Self { kind, name: name.into(), known: known.map(String::from).collect() }
    }
}

impl fmt::Display for UnknownName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lack = match &self.kind {
            NameKind::Domain => "the model has no domain",
            NameKind::Source { domain: Some(domain) } => &format!("`{domain}` has no source"),
            NameKind::Source { domain: None } => "the model has no source",
            NameKind::Field { domain } => &format!("`{domain}` has no field"),
            NameKind::Tag => "the domain has no tag",
            NameKind::MatcherInput => "there is nothing to ignore by the name",
            NameKind::StagingArea => "the source has no staging area",
            NameKind::Flow => "the model has no flow",
            NameKind::Subscription => "the model has no subscription",
            NameKind::ImportedDomain => "the subscription imports no domain",
            NameKind::PublishedDomain => "there is no domain",
            NameKind::EventType => "there is no type",
        };
        write!(f, "{lack} `{}`. ", self.name)?;
        match nearest(self.name.as_str(), self.known.iter().map(String::as_str)) {
            Some(meant) => write!(f, "Did you mean `{meant}`?"),
            None if self.known.is_empty() => f.write_str("There are none"),
            None => write!(f, "There are: {}", self.known.join(", ")),
        }
    }
}
