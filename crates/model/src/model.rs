//! A model that has been checked and numbered. The engine works from this.

use std::{collections::BTreeSet, time::Duration};

use serde_json::Value as Json;

use crate::{
    Approval, DomainAlias, DomainId, Expression, ExpressionError, FieldAlias, FieldId, LearnedRule, Locale,
    Numbering, Pattern, Placeholders, Projection, QualityRule, Retention, ScoreThresholds, SourceId,
    Subscription, Tag, Text, Value,
    flow::{Connection, Flow, HubFlow},
};

#[derive(Clone, Debug, Default)]
pub struct Model {
    /// These are in the order of the model file.
    pub domains: Vec<Domain>,
    pub connections: Vec<Connection>,
    /// These are in the order of the model file.
    pub flows: Vec<Flow>,
    /// These are in the order of the model file.
    pub subscriptions: Vec<Subscription>,
    pub retention: Retention,
    pub warnings: Vec<String>,
    pub(crate) numbering: Numbering,
}

impl Model {
    /// What a repository has before its first model is deployed.
    pub fn empty() -> Self {
        Self::default()
    }

    /// Pass this to `Model::parse` to read the next version of the model, or this one again.
    pub fn numbering(&self) -> &Numbering {
        &self.numbering
    }

    pub fn domain(&self, id: DomainId) -> Option<&Domain> {
        self.domains.iter().find(|domain| domain.id == id)
    }

    pub fn domain_named(&self, name: &str) -> Option<&Domain> {
        self.domains.iter().find(|domain| domain.name.as_str() == name)
    }

    pub fn flow_named(&self, name: &str) -> Option<&Flow> {
        self.flows.iter().find(|flow| flow.name.as_str() == name)
    }

    /// The hub flows that keep this source in step with this domain.
    pub fn hub_flows(&self, domain: &Domain, source: &Source) -> impl Iterator<Item = &HubFlow> {
        let flows = self.flows.iter().filter_map(Flow::as_hub);
        flows.filter(|flow| flow.domain == domain.name && flow.with.connection.name == source.name)
    }

    pub fn has_flow(&self, domain: &Domain, source: SourceId, fits: impl Fn(&HubFlow) -> bool) -> bool {
        domain.source(source).is_some_and(|source| self.hub_flows(domain, source).any(fits))
    }

    /// The domain's sources that a hub flow reads, in the order in which the domain lists them.
    pub fn sources_read<'d>(&self, domain: &'d Domain) -> impl Iterator<Item = &'d Source> {
        domain.sources.iter().filter(|source| self.hub_flows(domain, source).any(|flow| flow.reads))
    }

    /// Whether a hub flow lists the source's entities of this domain.
    pub fn lists(&self, domain: &Domain, source: &Source) -> bool {
        self.hub_flows(domain, source).any(|flow| flow.reads && flow.with.capabilities().is_readable)
    }

    pub fn subscription_named(&self, name: &str) -> Option<&Subscription> {
        self.subscriptions.iter().find(|subscription| subscription.name.as_str() == name)
    }

    /// The name of a source, even one that has since been removed: history still mentions it.
    pub fn source_name(&self, id: SourceId) -> &str {
        match id {
            SourceId::STEWARD => "_steward",
            _ => self.numbering.source_name(id).unwrap_or("(unknown source)"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Domain {
    pub id: DomainId,
    pub name: Text,
    /// These are in the order of the model file.
    pub fields: Vec<Field>,
    pub kind: DomainKind,
    /// Whether it has ever had a masked field. Quarantine may still hold the values of one that has since
    /// been removed.
    pub has_had_masks: bool,
    pub rules: Vec<MatchRule>,
    pub placeholders: Placeholders,
    /// This is tried if none of `rules` finds a record.
    pub learned: Option<LearnedRule>,
    pub thresholds: ScoreThresholds,
    /// These are applied in order.
    pub quality: Vec<QualityRule>,
    pub tags: Vec<Tag>,
    /// These are in the order of the model file.
    pub sources: Vec<Source>,
    /// Whose value stays when two cross. It may be empty.
    pub prefer: Ranking,
    /// This is always one of `sources`, and one that contributes.
    pub default_source: Option<SourceId>,
    /// The domains that have a reference to this one, itself perhaps among them.
    pub referrers: Vec<DomainId>,
    /// The referrers, their own referrers, and so on.
    pub descendants: Vec<DomainId>,
    /// This domain, and all that references join to it in either direction. It is sorted. One writer at a
    /// time works on a group.
    pub group: Vec<DomainId>,
    /// Whether following references can lead from this domain back to it.
    pub in_cycle: bool,
    pub alias: DomainAlias,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DomainKind {
    /// The hub masters its records, such as customers.
    Entity,
    /// The hub masters its records, each of which joins two others. Its first two fields are those ends.
    Relationship,
    /// It has no fields, and its records only pair the IDs that direct flows carry between systems. It is the
    /// `type` of a cross-reference, and need not be declared under `domains`.
    CrossReference,
}

impl Domain {
    pub(crate) fn without_fields(id: DomainId, name: &str) -> Self {
        let (fields, rules, quality, tags, sources, referrers, descendants, group) = Default::default();
        Self {
            id,
            name: name.into(),
            fields,
            kind: DomainKind::CrossReference,
            has_had_masks: false,
            rules,
            placeholders: Placeholders::default(),
            learned: None,
            thresholds: ScoreThresholds::default(),
            quality,
            tags,
            sources,
            prefer: Ranking::default(),
            default_source: None,
            referrers,
            descendants,
            group,
            in_cycle: false,
            alias: DomainAlias::default(),
        }
    }

    /// Tells each list which sources do not keep its order. Call it after all that may add to their `unordered`.
    pub(crate) fn note_unordered_lists(&mut self) {
        for field in self.fields.iter_mut().filter(|field| field.list) {
            let sources = self.sources.iter().filter(|source| source.unordered.contains(&field.id));
            field.unordered_in = sources.map(|source| source.id).collect();
        }
    }

    pub fn is_relationship(&self) -> bool {
        self.kind == DomainKind::Relationship
    }

    pub fn is_cross_reference(&self) -> bool {
        self.kind == DomainKind::CrossReference
    }

    /// A relationship's start and end.
    pub fn ends(&self) -> Option<[(&Field, &ReferenceType); 2]> {
        let end = |index: usize| match self.fields.get(index).filter(|_| self.is_relationship())? {
            field @ Field { kind: FieldType::Reference(reference), .. } => Some((field, reference)),
            _ => None,
        };
        Some([end(0)?, end(1)?])
    }

    pub fn field(&self, id: FieldId) -> Option<&Field> {
        self.fields.iter().find(|field| field.id == id)
    }

    pub fn field_named(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name.as_str() == name)
    }

    pub fn source(&self, id: SourceId) -> Option<&Source> {
        self.sources.iter().find(|source| source.id == id)
    }

    /// Whether this source of the domain is a subscription.
    pub fn is_fed_by_subscription(&self, source: SourceId) -> bool {
        self.source(source).is_some_and(|source| source.is_subscription)
    }

    pub fn source_named(&self, name: &str) -> Option<&Source> {
        self.sources.iter().find(|source| source.name.as_str() == name)
    }
}

#[derive(Clone, Debug)]
pub struct Field {
    /// A group's members have no numbers of their own. They are found by name, and carry that of their
    /// top-level field.
    pub id: FieldId,
    pub name: Text,
    pub kind: FieldType,
    pub list: bool,
    pub required: bool,
    pub ranking: Option<Ranking>,
    /// Whose value stays when two cross. It goes before the domain's, and may be empty.
    pub prefer: Ranking,
    /// The sources that have this list in their `unordered`. It follows from theirs, once the whole model is read.
    pub unordered_in: Vec<SourceId>,
    /// The sources whose flows cannot store every value as it is, because of codes, a default or unmapped members.
    pub projections: Vec<(SourceId, Projection)>,
    /// Its values are shown only to those who have the right. A group is masked whole.
    pub masked: bool,
    pub alias: Box<FieldAlias>,
}

#[derive(Clone, Debug)]
pub enum FieldType {
    Text { max_length: Option<usize>, pattern: Option<Pattern> },
    Integer,
    Decimal,
    Boolean,
    Date,
    DateTime,
    Time,
    Enum { values: Vec<Text> },
    Reference(ReferenceType),
    Group { members: Vec<Field>, key: Vec<Text> },
}

impl FieldType {
    /// What the model file calls it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Text { .. } => "text",
            Self::Integer => "integer",
            Self::Decimal => "decimal",
            Self::Boolean => "boolean",
            Self::Date => "date",
            Self::DateTime => "datetime",
            Self::Time => "time",
            Self::Enum { .. } => "enum",
            Self::Reference(_) => "reference",
            Self::Group { .. } => "group",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReferenceType {
    pub to: Text,
    /// This is `None` while the model has no domain of that name.
    pub target: Option<DomainId>,
    pub required: bool,
    pub enforce_incoming: bool,
    /// This is also true if the field is required.
    pub enforce_outgoing: bool,
}

impl Field {
    /// Makes one that has the default of every option.
    pub fn plain(id: FieldId, name: &str, kind: FieldType) -> Self {
        Self {
            id,
            name: name.into(),
            kind,
            list: false,
            required: false,
            ranking: None,
            prefer: Ranking::default(),
            unordered_in: Vec::new(),
            projections: Vec::new(),
            masked: false,
            alias: Box::default(),
        }
    }

    /// Whether the field is a reference, or has one among its members at any depth.
    pub fn has_references(&self) -> bool {
        match &self.kind {
            FieldType::Reference(_) => true,
            FieldType::Group { members, .. } => members.iter().any(Self::has_references),
            _ => false,
        }
    }

    /// A group's members, in the order of the file. Other types have none.
    pub fn members(&self) -> &[Field] {
        match &self.kind {
            FieldType::Group { members, .. } => members,
            _ => &[],
        }
    }

    pub fn member(&self, name: &str) -> Option<&Field> {
        self.members().iter().find(|member| member.name.as_str() == name)
    }

    /// The members that identify an item, if this is a keyed list.
    pub fn key(&self) -> &[Text] {
        match &self.kind {
            FieldType::Group { key, .. } => key,
            _ => &[],
        }
    }

    pub fn is_unordered_in(&self, source: SourceId) -> bool {
        self.unordered_in.contains(&source)
    }

    /// Whether this is a list whose items are told apart by what they are, and not by where they stand. Edits to
    /// different items are then merged.
    pub fn merges_items(&self) -> bool {
        !self.key().is_empty() || !self.unordered_in.is_empty()
    }

    /// Like `Value::to_plain_json`, but a group lists every member in model order, the empty ones as
    /// null. A destination that merges objects would otherwise keep a member that was cleared.
    pub fn to_request_json(&self, value: &Value) -> Json {
        match value {
            Value::List(items) => items.iter().map(|item| self.to_request_json(item)).collect(),
            Value::Group(_) => (self.members().iter())
                .map(|member| (member.name.to_string(), member.to_request_json(value.member(&member.name))))
                .collect(),
            other => other.to_plain_json(),
        }
    }
}

/// Sources, most trusted first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranking(pub Vec<SourceId>);

impl Ranking {
    /// A lower rank is more trusted. Sources that are not listed share the last rank, and a steward shares
    /// the first.
    pub fn rank(&self, source: SourceId) -> usize {
        self.0
            .iter()
            .position(|&ranked| [ranked, SourceId::STEWARD].contains(&source))
            .unwrap_or(self.0.len())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct MatchRule {
    pub condition: Condition,
    /// If the entity and the record differ in one of these fields, a steward must confirm the match.
    pub confirm: Vec<FieldPath>,
    /// The rule in plain words, such as "last_name and account".
    pub description: String,
}

/// A test of an arriving entity against a record.
#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    /// The entity's `field` has an item equal to one of the record's `against`.
    Same {
        field: FieldPath,
        against: FieldPath,
        case_sensitive: bool,
    },
    Similar {
        field: FieldPath,
        against: FieldPath,
        method: Similarity,
        at_least: f64,
    },
    /// The entity and the record both hold this value.
    Equals {
        field: FieldPath,
        value: Value,
    },
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Not(Box<Condition>),
}

/// A field, or a member of a group within it: `address.city`. It never ends at a group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldPath {
    pub field: FieldId,
    pub members: Vec<Text>,
    /// Whether there is a list on the way, so that the path may have several values.
    pub many: bool,
    /// This is set if the path ends at a reference.
    pub reference: Option<ReferenceType>,
    /// The texts that count as empty in the field's domain.
    pub placeholders: Placeholders,
}

impl FieldPath {
    pub(crate) fn to(field: &Field, placeholders: &Placeholders) -> Self {
        let placeholders = placeholders.clone();
        Self { field: field.id, members: Vec::new(), many: field.list, reference: None, placeholders }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Similarity {
    JaroWinkler,
    Levenshtein,
    Bigram,
    Trigram,
    Soundex,
}

/// A source, as it is attached to one domain.
#[derive(Clone, Debug)]
pub struct Source {
    pub id: SourceId,
    pub name: Text,
    pub contributes: bool,
    pub multiple_links: bool,
    pub on_delete: OnDelete,
    /// Fields that are dropped from its entities.
    pub ignore: Vec<FieldId>,
    /// Names in `ignore` that the domain has no field for. They are dropped too.
    pub ignore_unknown: Vec<Text>,
    /// The lists whose order it does not keep, such as those that it has as rows of another table.
    pub unordered: BTreeSet<FieldId>,
    pub id_key: Option<Expression>,
    pub locale: Locale,
    pub channel: Option<Channel>,
    pub approval: Approval,
    /// Its entities are a publisher's records.
    pub is_subscription: bool,
}

impl Source {
    /// Whether it has a channel that carries this field.
    pub fn is_sent(&self, field: FieldId) -> bool {
        self.channel.as_ref().is_some_and(|channel| !channel.exclude.contains(&field))
    }

    /// Whether the source keeps its rows of end-dated records, because it is never sent a delete.
    pub fn keeps_rows(&self) -> bool {
        self.channel.as_ref().is_none_or(|channel| !channel.deletes)
    }

    /// Makes one that has the default of every option.
    pub(crate) fn plain(id: SourceId, name: &str) -> Self {
        let (ignore, ignore_unknown, id_key, locale, channel, approval) = Default::default();
        Self {
            id,
            name: name.into(),
            contributes: true,
            multiple_links: false,
            on_delete: OnDelete::EndDate,
            ignore,
            ignore_unknown,
            unordered: BTreeSet::new(),
            id_key,
            locale,
            channel,
            approval,
            is_subscription: false,
        }
    }

    pub(crate) fn of_subscription(id: SourceId, name: &str) -> Self {
        Self { on_delete: OnDelete::Unlink, is_subscription: true, ..Self::plain(id, name) }
    }

    /// The form in which this source's entity IDs are compared.
    pub fn key_of(&self, entity_id: &str) -> Result<Text, ExpressionError> {
        let id = entity_id.trim();
        self.id_key.as_ref().map_or_else(|| Ok(id.into()), |expression| expression.key(id))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnDelete {
    EndDate,
    Unlink,
}

#[derive(Clone, Debug)]
pub struct Channel {
    pub format: ChannelFormat,
    pub exclude: Vec<FieldId>,
    pub when: Option<Expression>,
    pub creates: bool,
    pub deletes: bool,
    /// Whether it can bring a deleted entity back under its old ID. If not, it is sent a create.
    pub restores: bool,
    /// How long a failed request waits the first time. Each further failure doubles it.
    pub retry_after: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChannelFormat {
    Changed,
    Full,
}
