//! Reads subscriptions. What they say of the publisher's model is checked when they are deployed.

use super::{
    check_name,
    field::DeclaredFields,
    flow::web_address,
    keys::Section,
    named,
    reader::{Entry, Options, Reader, YamlValue, is_empty_or_false},
    source::report_compile_errors,
    values, vocabulary,
};
use crate::{
    Domain, EventType, Expression, Field, FieldType, Import, ImportAction, ImportKind, ImportedField,
    RemoteHub, Strategy, Subscription, Text, expression::CompileError, is_valid_name, names::quoted,
};

const ENDS: [&str; 2] = ["start", "end"];

/// Pairs each subscription's name with each domain that it imports into. This is needed before the domains
/// are read, so errors are left for `read` to report.
pub(super) fn attachments(model: &Options) -> Vec<(String, String)> {
    let all = model.get("subscriptions").map(|yaml| values::json(yaml.node)).unwrap_or_default();
    let mut attachments = Vec::new();
    for (name, subscription) in all.as_object().into_iter().flatten() {
        let imports = ["entities", "relationships"].map(|kind| subscription[kind].as_object());
        let targets = imports.into_iter().flatten().flat_map(|imports| imports.values());
        let targets = targets.filter_map(|import| crate::flow::id_in(&import["into"]));
        attachments.extend(targets.map(|domain| (name.clone(), String::from(domain))));
    }
    attachments
}

pub(super) fn read(reader: &mut Reader, model: &Options, domains: &[Domain]) -> Vec<Subscription> {
    let others =
        ["connections", "flows"].map(|kind| (kind, model.get(kind).map(|yaml| values::json(yaml.node))));
    let subscriptions = named(reader, model.get("subscriptions")).into_iter().filter_map(|entry| {
        check_name(reader, &entry, "subscription");
        for (kind, _) in others.iter().filter(|(_, all)| all.iter().any(|all| all.get(entry.name).is_some()))
        {
            let message = format!("one of the {kind} is called {} too", quoted(entry.name));
            reader.error(&entry.key, message, "Rename one of them.");
        }
        subscription(reader, &entry, domains)
    });
    subscriptions.collect()
}

fn subscription(reader: &mut Reader, entry: &Entry, domains: &[Domain]) -> Option<Subscription> {
    let options = reader.options(&entry.value, &vocabulary::SUBSCRIPTION)?;
    let publisher = reader.required((&entry.key, &options), ("publisher", "{repo: companies}"), publisher);
    let (follows, ignored) = (reader.flag(&options, "follow").unwrap_or(true), ignored(reader, &options));
    let entities = reader.need(&entry.key, &options, "entities", "{company: {into: accounts}}");
    if let Some(none) = entities.filter(|yaml| is_empty_or_false(yaml.node)) {
        reader.error(none, "there is nothing to import", "Add a domain, like company: {into: accounts}.");
    }
    let entities = named(reader, entities);
    let mut subscription =
        SubscriptionReader { name: entry.name, domains, imports: Vec::new(), has_no_errors: true };
    entities.iter().for_each(|one| subscription.add(reader, one, &vocabulary::ENTITY_IMPORT));
    for one in named(reader, options.get("relationships")) {
        subscription.add(reader, &one, &vocabulary::RELATIONSHIP_IMPORT);
    }
    let home =
        subscription.imports.first().and_then(|first| domains.iter().find(|domain| domain.id == first.into));
    let (publisher, remote) = publisher?;
    Some(Subscription {
        name: entry.name.into(),
        source: home?.source_named(entry.name)?.id,
        publisher,
        remote,
        follows,
        ignored,
        imports: subscription.imports,
        location: entry.key.location(),
        definition: values::definition(&entry.value),
    })
}

fn publisher(reader: &mut Reader, yaml: &YamlValue) -> Option<(Text, Option<RemoteHub>)> {
    let options = reader.options(yaml, &vocabulary::PUBLISHER)?;
    let repo =
        reader.required((yaml, &options), ("repo", "companies"), |reader, yaml| match reader.text(yaml)? {
            name if is_valid_name(name) => Some(name),
            name => reader.fail(
                yaml,
                format!("{} cannot name a repository", quoted(name)),
                "Give its name alone.",
            ),
        });
    let Some(url) = options.get("url") else {
        reader.forbid(&options, &["token"], "without url");
        return Some((repo?.into(), None));
    };
    let url = web_address(reader, url);
    let token = reader.required((yaml, &options), ("token", "\"${REGISTRY_TOKEN}\""), Reader::secret);
    Some((repo?.into(), Some(RemoteHub { url: url?, token: token? })))
}

fn ignored(reader: &mut Reader, options: &Options) -> Vec<EventType> {
    let mut ignored = Vec::new();
    for entry in named(reader, options.get("events")) {
        let kind = reader.word_in_any_case(&entry.key, "event type", EventType::NAMED);
        let is_active = reader.word_in_any_case(&entry.value, "setting", vocabulary::ACTIVATIONS);
        ignored.extend(kind.filter(|_| is_active == Some(false)));
    }
    ignored
}

/// Holds the imports of one subscription while they are read.
struct SubscriptionReader<'c> {
    name: &'c str,
    domains: &'c [Domain],
    imports: Vec<Import>,
    /// Only while this holds is a missing import reported. Otherwise it may be the one that could not be
    /// read.
    has_no_errors: bool,
}

impl<'c> SubscriptionReader<'c> {
    fn add(&mut self, reader: &mut Reader, entry: &Entry, section: &Section) {
        check_name(reader, entry, "domain");
        if self.imports.iter().any(|known| known.from.as_str() == entry.name) {
            let message = format!("{} is among the entities too", quoted(entry.name));
            reader.error(&entry.key, message, "Remove one of the two.");
        }
        let import = self.import(reader, entry, section);
        self.has_no_errors &= import.is_some();
        self.imports.extend(import);
    }

    fn import(&self, reader: &mut Reader, entry: &Entry, section: &Section) -> Option<Import> {
        let options = reader.options(&entry.value, section)?;
        let into = reader.need(&entry.key, &options, "into", "accounts")?;
        let name = reader.text(into)?;
        let Some(domain) = self.domains.iter().find(|domain| domain.name.as_str() == name) else {
            reader.unknown(into, "domain", name, self.domains.iter().map(|domain| domain.name.as_str()));
            return None;
        };
        let kind = match section.name == vocabulary::RELATIONSHIP_IMPORT.name {
            true => self.relationships(reader, &options, domain, into),
            false => entities(reader, &options, domain, into),
        };
        Some(Import {
            from: entry.name.into(),
            into: domain.id,
            filter: reader
                .optional(&options, "filter", |reader, yaml| Some((filter(reader, yaml)?, yaml.location()))),
            fields: self.mappings(reader, &options, domain),
            kind: kind?,
            location: entry.key.location(),
        })
    }

    fn relationships(
        &self,
        reader: &mut Reader,
        options: &Options,
        domain: &Domain,
        into: &YamlValue,
    ) -> Option<ImportKind> {
        let strategy = reader.optional(options, "strategy", |reader, yaml| {
            reader.word_in_any_case(yaml, "strategy", vocabulary::STRATEGIES)
        });
        if !domain.is_relationship() {
            let message = format!("{} is not a relationship domain", quoted(&domain.name));
            return reader.fail(into, message, "Give it relationship: {start: DOMAIN, end: DOMAIN}.");
        }
        let is_imported =
            |id| self.imports.iter().any(|one| !one.is_of_relationships() && Some(one.into) == id);
        let mut ends = domain.ends().into_iter().flatten().map(|(_, end)| end);
        if let Some(end) = ends.find(|end| self.has_no_errors && !is_imported(end.target)) {
            let message =
                format!("an end of {} is in {}, where no entities go", quoted(&domain.name), quoted(&end.to));
            reader.error(
                into,
                message,
                "Import that end's domain under entities, with action: manual if need be.",
            );
        }
        Some(ImportKind::Relationships(strategy.unwrap_or(Strategy::BothEnds)))
    }

    fn mappings(&self, reader: &mut Reader, options: &Options, domain: &Domain) -> Vec<ImportedField> {
        let is_end = |name: &str| domain.is_relationship() && ENDS.contains(&name);
        let Some(map) = options.get("map") else {
            let fields = domain
                .fields
                .iter()
                .filter(|field| !is_end(&field.name) && self.unimported_target(field).is_none());
            let by_name = |field: &Field| ImportedField {
                field: field.id,
                from: field.name.clone(),
                named_at: None,
                takes_masked: field.masked,
                members: member_paths(field),
            };
            return fields.map(by_name).collect();
        };
        let declared = DeclaredFields::of(domain);
        let mappings = named(reader, Some(map)).into_iter().filter_map(|entry| {
            let (field, from) = (declared.find(reader, entry.name, &entry.key)?, reader.text(&entry.value)?);
            if is_end(entry.name) && from != entry.name {
                return reader.fail(
                    &entry.key,
                    "a relationship's ends cannot be mapped",
                    "Remove this line.",
                );
            }
            if let Some(target) = self.unimported_target(field) {
                let message =
                    format!("this refers to {}, into which the subscription imports nothing", quoted(target));
                return reader.fail(&entry.key, message, "Import that domain too, or remove this line.");
            }
            let named_at = Some(entry.value.location());
            (!is_end(entry.name)).then(|| ImportedField {
                field: field.id,
                from: from.into(),
                named_at,
                takes_masked: true,
                members: member_paths(field),
            })
        });
        mappings.collect()
    }

    /// A domain that the field refers to, and into which this subscription imports nothing. The publisher's
    /// IDs would never resolve there.
    fn unimported_target<'f>(&self, field: &'f Field) -> Option<&'f Text> {
        let FieldType::Reference(reference) = &field.kind else {
            return field.members().iter().find_map(|member| self.unimported_target(member));
        };
        let target = self.domains.iter().find(|domain| Some(domain.id) == reference.target);
        let source = target.and_then(|domain| domain.source_named(self.name));
        source.is_none_or(|source| !source.is_subscription).then_some(&reference.to)
    }
}

fn member_paths(field: &Field) -> Vec<String> {
    let paths = field.members().iter().flat_map(|member| {
        let deeper = member_paths(member).into_iter().map(|path| format!("{}.{path}", member.name));
        deeper.chain([member.name.to_string()])
    });
    paths.collect()
}

fn entities(reader: &mut Reader, options: &Options, domain: &Domain, into: &YamlValue) -> Option<ImportKind> {
    let action = reader.choice(options, "action", vocabulary::ACTIONS).unwrap_or(ImportAction::Copy);
    if domain.is_relationship() {
        let message = format!("{} is a relationship domain", quoted(&domain.name));
        return reader.fail(into, message, "Move this under relationships.");
    }
    if matches!(action, ImportAction::Match | ImportAction::Review) && !domain.has_match_rules() {
        let message = format!("{} has no match rule, so nothing will match", quoted(&domain.name));
        reader.warn(into, message, "Add one, or use another action.");
    }
    Some(ImportKind::Entities(action))
}

fn filter(reader: &mut Reader, yaml: &YamlValue) -> Option<String> {
    let text = reader.text(yaml)?;
    let mut compile_errors = Expression::compile(text, &[]).err().unwrap_or_default();
    compile_errors.retain(|error| !matches!(error, CompileError::UnknownVariable(_)));
    report_compile_errors(reader, yaml, compile_errors, &DeclaredFields::default());
    Some(text.into())
}
