//! What differs between two versions of a model, and what each difference asks of the stored data.
//!
//! The structs of the model are taken apart here without `..`, so a new option does not compile until someone has said
//! what changing it costs.

mod wording;

use serde::Serialize;

use crate::{Channel, Domain, DomainId, Field, FieldType, Model, ReferenceType, Source, Text};

/// How much of a domain's stored data a change outdates. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Impact {
    /// The setting is read each time that it is used, and nothing stored depends on it.
    None,
    /// What waits has to be looked at again: requests, pending references and quarantine entries.
    Requests,
    /// The match keys and the search index have to be built again.
    Indexes,
    /// Every record has to be rewritten. This is also the level for a change in how entities are read, since each link
    /// keeps a digest by which an entity that is sent again is skipped.
    Records,
}

/// A key of the model file whose value has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChangedKey {
    pub name: &'static str,
    pub impact: Impact,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ModelChange {
    Domain {
        id: DomainId,
        name: Text,
        change: DomainChange,
    },
    /// A connection, a flow or a subscription, as `kind` says. What they keep is not among a domain's records.
    Definition {
        kind: &'static str,
        name: Text,
        edit: Edit,
    },
    Retention,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    Add,
    Change,
    Remove,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DomainChange {
    Added,
    Removed,
    Keys(Vec<ChangedKey>),
    /// The descriptions of the new rules.
    MatchRules(Vec<String>),
    /// The edition of the new one, if there is one.
    LearnedMatcher(Option<String>),
    /// `path` starts with the domain's name, and goes on with dots to a field or a member.
    Field {
        path: String,
        change: FieldChange,
    },
    /// The fields of the domain, or the members of a group in it.
    FieldsReordered {
        path: String,
    },
    SourceAttached {
        source: Text,
        has_channel: bool,
    },
    SourceKeys {
        source: Text,
        keys: Vec<ChangedKey>,
    },
    SourceDetached {
        source: Text,
    },
    SourcesReordered,
    DefaultSource(Option<Text>),
    DataHubNames,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FieldChange {
    Added {
        type_name: String,
    },
    Removed,
    Type {
        from: String,
        to: String,
    },
    Required(bool),
    Masked(bool),
    Ranking,
    Keys(Vec<ChangedKey>),
    /// The domain that it refers to has come or gone.
    Target {
        domain: Text,
        exists: bool,
    },
}

/// Two versions of a model, of which the later was parsed with the numbering of the earlier.
pub struct ModelDiff<'m> {
    pub earlier: &'m Model,
    pub later: &'m Model,
    /// There are none if only comments, layout, spelled-out defaults or an order that decides nothing differ.
    pub changes: Vec<ModelChange>,
}

impl<'m> ModelDiff<'m> {
    pub fn between(earlier: &'m Model, later: &'m Model) -> Self {
        let mut changes = Vec::new();
        let mut note = |domain: &Domain, found: Vec<DomainChange>| {
            let within = |change| ModelChange::Domain { id: domain.id, name: domain.name.clone(), change };
            changes.extend(found.into_iter().map(within));
        };
        for new in &later.domains {
            match earlier.domain_named(&new.name) {
                Some(old) => {
                    note(new, domain_changes(old, new));
                    note(new, Vec::from_iter(reordered_sources(later, old, new)));
                }
                None => note(
                    new,
                    [DomainChange::Added].into_iter().chain(new.sources.iter().map(attachment)).collect(),
                ),
            }
        }
        for old in earlier.domains.iter().filter(|old| later.domain_named(&old.name).is_none()) {
            note(old, vec![DomainChange::Removed]);
        }
        let models = [earlier, later];
        changes.extend(redefinitions(
            "connection",
            models.map(|model| model.connections.iter().map(|one| (&one.name, &one.definition)).collect()),
        ));
        changes.extend(redefinitions(
            "flow",
            models.map(|model| model.flows.iter().map(|one| (&one.name, &one.definition)).collect()),
        ));
        changes.extend(redefinitions(
            "subscription",
            models.map(|model| model.subscriptions.iter().map(|one| (&one.name, &one.definition)).collect()),
        ));
        changes.extend((later.retention != earlier.retention).then_some(ModelChange::Retention));
        Self { earlier, later, changes }
    }

    /// The greatest among the domain's own changes.
    pub fn impact_on(&self, domain: DomainId) -> Impact {
        let impacts = self.changes.iter().filter_map(|change| match change {
            ModelChange::Domain { id, change, .. } if *id == domain => Some(change.impact()),
            _ => None,
        });
        impacts.max().unwrap_or(Impact::None)
    }

    /// The domains that both versions have, each as it was and as it will be.
    pub fn kept_domains(&self) -> impl Iterator<Item = (&'m Domain, &'m Domain)> {
        self.later.domains.iter().filter_map(|new| Some((self.earlier.domain(new.id)?, new)))
    }
}

impl DomainChange {
    pub fn impact(&self) -> Impact {
        match self {
            Self::DataHubNames | Self::SourcesReordered => Impact::None,
            Self::Keys(keys)
            | Self::SourceKeys { keys, .. }
            | Self::Field { change: FieldChange::Keys(keys), .. } => {
                keys.iter().map(|key| key.impact).max().unwrap_or(Impact::None)
            }
            // The words of masked fields are filed apart.
            Self::MatchRules(_)
            | Self::LearnedMatcher(_)
            | Self::Field { change: FieldChange::Masked(_), .. } => Impact::Indexes,
            Self::Added
            | Self::Removed
            | Self::Field { .. }
            | Self::FieldsReordered { .. }
            | Self::SourceAttached { .. }
            | Self::SourceDetached { .. }
            | Self::DefaultSource(_) => Impact::Records,
        }
    }
}

fn redefinitions(kind: &'static str, [old, new]: [Vec<(&Text, &String)>; 2]) -> Vec<ModelChange> {
    let has = |list: &[(&Text, &String)], name: &Text| list.iter().any(|(known, _)| *known == name);
    let changed = new.iter().filter(|one| !old.contains(one));
    let changed = changed.map(|&(name, _)| (if has(&old, name) { Edit::Change } else { Edit::Add }, name));
    let removed = old.iter().filter(|(name, _)| !has(&new, name)).map(|&(name, _)| (Edit::Remove, name));
    changed
        .chain(removed)
        .map(|(edit, name)| ModelChange::Definition { kind, name: name.clone(), edit })
        .collect()
}

/// Takes each key's name, whether it has changed, and the impact if it has. None if no key has.
fn changed_keys(keys: impl IntoIterator<Item = (&'static str, bool, Impact)>) -> Option<Vec<ChangedKey>> {
    let changed = keys
        .into_iter()
        .filter(|&(_, differs, _)| differs)
        .map(|(name, _, impact)| ChangedKey { name, impact });
    Some(changed.collect::<Vec<_>>()).filter(|keys| !keys.is_empty())
}

fn domain_changes(old: &Domain, new: &Domain) -> Vec<DomainChange> {
    let Domain {
        name,
        fields,
        kind: _,
        rules,
        placeholders,
        learned,
        thresholds,
        quality,
        tags,
        sources,
        prefer,
        default_source,
        // These follow from other settings, here or in other domains.
        id: _,
        has_had_masks: _,
        referrers: _,
        descendants: _,
        group: _,
        in_cycle: _,
        // This is compared together with those of the fields.
        alias: _,
    } = new;
    let mut changes = Vec::new();
    field_changes(name, &old.fields, fields, &mut changes);
    let [old_rules, rules] = [&old.rules, rules]
        .map(|rules| rules.iter().map(|rule| rule.description.clone()).collect::<Vec<_>>());
    changes.extend((rules != old_rules).then_some(DomainChange::MatchRules(rules)));
    let [old_edition, edition] =
        [&old.learned, learned].map(|rule| rule.as_ref().map(|rule| rule.edition.to_string()));
    changes.extend((edition != old_edition).then_some(DomainChange::LearnedMatcher(edition)));
    let keys = changed_keys([
        ("relationship", new.is_relationship() != old.is_relationship(), Impact::Records),
        ("placeholders", *placeholders != old.placeholders, Impact::Indexes),
        ("learned", *thresholds != old.thresholds, Impact::Requests),
        ("quality", *quality != old.quality, Impact::Records),
        ("prefer", *prefer != old.prefer, Impact::None),
        ("tags", *tags != old.tags, Impact::None),
    ]);
    changes.extend(keys.map(DomainChange::Keys));
    for source in sources {
        changes.extend(match old.source_named(&source.name) {
            Some(old) => source_keys(old, source)
                .map(|keys| DomainChange::SourceKeys { source: source.name.clone(), keys }),
            None => Some(attachment(source)),
        });
    }
    let detached = old.sources.iter().filter(|old| new.source_named(&old.name).is_none());
    changes.extend(detached.map(|old| DomainChange::SourceDetached { source: old.name.clone() }));
    if *default_source != old.default_source {
        changes.push(DomainChange::DefaultSource(
            default_source.and_then(|id| Some(new.source(id)?.name.clone())),
        ));
    }
    changes.extend((!new.has_the_aliases_of(old)).then_some(DomainChange::DataHubNames));
    changes
}

/// The order of sources matters only among those that flows read, where it decides whose value wins.
fn reordered_sources(model: &Model, old: &Domain, new: &Domain) -> Option<DomainChange> {
    let places =
        model.sources_read(new).filter_map(|source| old.sources.iter().position(|old| old.id == source.id));
    (!places.is_sorted()).then_some(DomainChange::SourcesReordered)
}

fn attachment(source: &Source) -> DomainChange {
    DomainChange::SourceAttached { source: source.name.clone(), has_channel: source.channel.is_some() }
}

fn field_changes(owner: &str, earlier: &[Field], later: &[Field], changes: &mut Vec<DomainChange>) {
    let among = |field: &Field, others: &[Field]| others.iter().any(|other| other.name == field.name);
    let at = |field: &Field, change| DomainChange::Field { path: format!("{owner}.{}", field.name), change };
    for new in later {
        let Some(old) = earlier.iter().find(|old| old.name == new.name) else {
            changes.push(at(new, FieldChange::Added { type_name: type_in_words(new) }));
            continue;
        };
        changes.extend(changes_of_field(old, new).map(|change| at(new, change)));
        if let (FieldType::Group { members: old, .. }, FieldType::Group { members, .. }) =
            (&old.kind, &new.kind)
        {
            field_changes(&format!("{owner}.{}", new.name), old, members, changes);
        }
    }
    changes.extend(earlier.iter().filter(|old| !among(old, later)).map(|old| at(old, FieldChange::Removed)));
    let kept = later.iter().filter(|new| among(new, earlier)).map(|new| &new.name);
    if kept.ne(earlier.iter().filter(|old| among(old, later)).map(|old| &old.name)) {
        changes.push(DomainChange::FieldsReordered { path: owner.into() });
    }
}

fn changes_of_field(old: &Field, new: &Field) -> impl Iterator<Item = FieldChange> {
    // `list` is part of the type in words, and `unordered_in` is compared with the sources.
    let Field {
        kind,
        required,
        masked,
        ranking,
        prefer,
        projections,
        unordered_in: _,
        list: _,
        id: _,
        name: _,
        alias: _,
    } = new;
    let (from, to) = (type_in_words(old), type_in_words(new));
    let target = match (&old.kind, kind) {
        (FieldType::Reference(old), FieldType::Reference(new))
            if new.to == old.to && new.target != old.target =>
        {
            Some(FieldChange::Target { domain: new.to.clone(), exists: new.target.is_some() })
        }
        _ => None,
    };
    let changes = [
        (from != to).then_some(FieldChange::Type { from, to }),
        (*required != old.required).then_some(FieldChange::Required(*required)),
        (*masked != old.masked).then_some(FieldChange::Masked(*masked)),
        (*ranking != old.ranking).then_some(FieldChange::Ranking),
        changed_keys([
            ("prefer", *prefer != old.prefer, Impact::None),
            ("what flows can store of it", *projections != old.projections, Impact::Requests),
        ])
        .map(FieldChange::Keys),
        type_keys(&old.kind, kind).map(FieldChange::Keys),
        target,
    ];
    changes.into_iter().flatten()
}

fn type_in_words(field: &Field) -> String {
    let list = if field.list { "list of " } else { "" };
    match &field.kind {
        FieldType::Reference(reference) => format!("{list}reference to {}", reference.to),
        kind => format!("{list}{}", kind.name()),
    }
}

/// The keys that only one type has. None too if the type itself has changed.
fn type_keys(old: &FieldType, new: &FieldType) -> Option<Vec<ChangedKey>> {
    match (old, new) {
        (
            FieldType::Text { max_length: old_length, pattern: old_pattern },
            FieldType::Text { max_length, pattern },
        ) => changed_keys([
            ("max_length", max_length != old_length, Impact::Records),
            ("pattern", pattern != old_pattern, Impact::Records),
        ]),
        (FieldType::Enum { values: old }, FieldType::Enum { values }) => {
            changed_keys([("values", values != old, Impact::Records)])
        }
        (FieldType::Reference(old), FieldType::Reference(new)) => {
            let ReferenceType { enforce_incoming, enforce_outgoing, to: _, target: _, required: _ } = new;
            changed_keys([
                ("enforce_incoming", *enforce_incoming != old.enforce_incoming, Impact::Records),
                ("enforce_outgoing", *enforce_outgoing != old.enforce_outgoing, Impact::Requests),
            ])
        }
        (FieldType::Group { key: old, members: _ }, FieldType::Group { key, members: _ }) => {
            changed_keys([("key", key != old, Impact::Records)])
        }
        _ => None,
    }
}

fn source_keys(old: &Source, new: &Source) -> Option<Vec<ChangedKey>> {
    let Source {
        channel,
        contributes,
        multiple_links,
        on_delete,
        ignore,
        ignore_unknown,
        unordered,
        approval,
        id_key,
        locale,
        id: _,
        name: _,
        is_subscription: _,
    } = new;
    let [old_format, format] =
        [&old.channel, channel].map(|channel| channel.as_ref().map(|channel| channel.format));
    // A record keeps what it knows of a deleted copy only while there is a channel that needs it.
    let channel_impact =
        if old_format.is_some() && format.is_some() { Impact::Requests } else { Impact::Records };
    let mut keys = vec![
        ("channel", format != old_format, channel_impact),
        ("contributes", *contributes != old.contributes, Impact::Records),
        ("multiple_links", *multiple_links != old.multiple_links, Impact::Requests),
        ("on_delete", *on_delete != old.on_delete, Impact::Requests),
        ("ignore", *ignore != old.ignore || *ignore_unknown != old.ignore_unknown, Impact::Records),
        ("unordered", *unordered != old.unordered, Impact::Records),
        ("approval", *approval != old.approval, Impact::Requests),
        ("id_key", *id_key != old.id_key, Impact::Records),
        ("timezone", locale.timezone.iana_name() != old.locale.timezone.iana_name(), Impact::Records),
        ("date_format", locale.date_format != old.locale.date_format, Impact::Records),
        ("decimal_separator", locale.decimal_separator != old.locale.decimal_separator, Impact::Records),
    ];
    if let (Some(old), Some(new)) = (&old.channel, channel) {
        let Channel { exclude, when, creates, deletes, restores, retry_after, format: _ } = new;
        keys.extend([
            ("exclude", *exclude != old.exclude, Impact::Requests),
            ("when", *when != old.when, Impact::Requests),
            ("creates", *creates != old.creates, Impact::Requests),
            // These two also say which deleted copies a record still has to remember.
            ("deletes", *deletes != old.deletes, Impact::Records),
            ("restores", *restores != old.restores, Impact::Records),
            ("retry_after", *retry_after != old.retry_after, Impact::None),
        ]);
    }
    changed_keys(keys)
}
