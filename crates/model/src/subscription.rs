//! Subscriptions, by which a repository imports records from another, its publisher.

use std::fmt;

use minicbor::{Decode, Encode};

use crate::{DomainId, FieldId, FileLocation, SourceId, Text, flow::Setting};

#[derive(Clone, Debug)]
pub struct Subscription {
    pub name: Text,
    /// The source that the subscription is, in each domain that it imports into.
    pub source: SourceId,
    pub publisher: Text,
    /// This is `None` if the publisher is in the same hub.
    pub remote: Option<RemoteHub>,
    /// Whether it follows the publisher's feed. If not, it acts only on the events that are posted to it.
    pub follows: bool,
    pub ignored: Vec<EventType>,
    /// The imports of entities come before those of relationships.
    pub imports: Vec<Import>,
    pub location: FileLocation,
    /// Its part of the model file in a canonical form, by which a change to it is noticed.
    pub definition: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RemoteHub {
    pub url: Setting,
    pub token: Setting,
}

/// One of the publisher's domains, and what becomes of its records.
#[derive(Clone, Debug)]
pub struct Import {
    pub from: Text,
    pub into: DomainId,
    pub kind: ImportKind,
    /// An expression of the publisher's fields. It stays text here, because only the publisher can check the
    /// names in it.
    pub filter: Option<(String, FileLocation)>,
    /// The fields to fill. A relationship's two ends are not among them.
    pub fields: Vec<ImportedField>,
    pub location: FileLocation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImportKind {
    Entities(ImportAction),
    Relationships(Strategy),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImportAction {
    Copy,
    Match,
    Review,
    Manual,
}

/// Which ends must be subscribed for a relationship to be imported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    BothEnds,
    Start,
    End,
    All,
}

#[derive(Clone, Debug)]
pub struct ImportedField {
    pub field: FieldId,
    pub from: Text,
    /// Where `map` names the field. Without a `map`, a field is taken from the publisher's field of the same
    /// name, if there is one.
    pub named_at: Option<FileLocation>,
    /// Whether it may take a value that the publisher masks. That needs a field which is masked too, or which
    /// `map` names.
    pub takes_masked: bool,
    /// For a group, the paths of the members that it takes.
    pub members: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Created,
    Modified,
    Deleted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum EventType {
    #[n(0)]
    EntityCreated,
    #[n(1)]
    EntityModified,
    #[n(2)]
    EntityDeleted,
    #[n(3)]
    RelationshipCreated,
    #[n(4)]
    RelationshipModified,
    #[n(5)]
    RelationshipDeleted,
}

impl EventType {
    pub const NAMED: &[(&str, Self)] = &[
        ("entity_created", Self::EntityCreated),
        ("entity_modified", Self::EntityModified),
        ("entity_deleted", Self::EntityDeleted),
        ("relationship_created", Self::RelationshipCreated),
        ("relationship_modified", Self::RelationshipModified),
        ("relationship_deleted", Self::RelationshipDeleted),
    ];

    pub fn of(is_relationship: bool, change: ChangeKind) -> Self {
        match (is_relationship, change) {
            (false, ChangeKind::Created) => Self::EntityCreated,
            (false, ChangeKind::Modified) => Self::EntityModified,
            (false, ChangeKind::Deleted) => Self::EntityDeleted,
            (true, ChangeKind::Created) => Self::RelationshipCreated,
            (true, ChangeKind::Modified) => Self::RelationshipModified,
            (true, ChangeKind::Deleted) => Self::RelationshipDeleted,
        }
    }

    /// Finds a type by its name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        Self::NAMED.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, kind)| *kind)
    }

    pub fn is_of_relationship(self) -> bool {
        matches!(self, Self::RelationshipCreated | Self::RelationshipModified | Self::RelationshipDeleted)
    }
}

impl fmt::Display for EventType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMED[*self as usize].0)
    }
}

impl Import {
    pub fn is_of_relationships(&self) -> bool {
        matches!(self.kind, ImportKind::Relationships(_))
    }

    /// Whether its records come in only once the subscriber has one that matches.
    pub fn awaits_matches(&self) -> bool {
        matches!(self.kind, ImportKind::Entities(ImportAction::Match | ImportAction::Review))
    }
}

impl Subscription {
    pub fn import_from(&self, domain: &str) -> Option<&Import> {
        self.imports.iter().find(|import| import.from.as_str() == domain)
    }

    pub fn has_relationships(&self) -> bool {
        self.imports.iter().any(Import::is_of_relationships)
    }

    /// Whether both ask the publisher for the same things. The definitions alone do not show that, because an
    /// import without a `map` asks for whichever fields its domain has.
    pub fn asks_the_same_as(&self, other: &Self) -> bool {
        fn taken(of: &Subscription) -> impl Iterator<Item = (&Text, bool, &[String])> {
            of.imports
                .iter()
                .flat_map(|import| &import.fields)
                .map(|one| (&one.from, one.takes_masked, &one.members[..]))
        }
        self.definition == other.definition && taken(self).eq(taken(other))
    }
}
