//! Reads one domain.

use super::{
    alias, check_name,
    field::{self, DeclaredFields},
    governance, learned, named,
    reader::{Entry, Options, Reader, YamlValue},
    rule, source, vocabulary,
};
use crate::{
    Domain, DomainKind, FieldId, Placeholders, Ranking, Source, SourceId, names::quoted,
    numbering::Renumbering,
};

/// `subscriptions` names those that import into this domain. Each becomes one of its sources, whether or not
/// `sources` lists it.
pub(super) fn read(
    reader: &mut Reader,
    numbers: &mut Renumbering,
    entry: &Entry,
    subscriptions: &[&str],
) -> Option<Domain> {
    let options = reader.options(&entry.value, &vocabulary::DOMAIN)?;
    let mut declared = fields(reader, numbers, entry.name, &options);
    let listed = |yaml| Placeholders::new(reader.texts(yaml).into_iter().map(|(text, _)| text));
    let placeholders = options.get("placeholders").map(listed).unwrap_or_default();
    let rules = options.get("match").and_then(|yaml| reader.list(yaml)).unwrap_or_default();
    let rules = rules.iter().filter_map(|yaml| rule::read(reader, &declared, &placeholders, yaml)).collect();
    let mut sources = sources(reader, numbers, &declared, &options, subscriptions);
    for &name in subscriptions {
        if sources.iter().all(|source| source.name.as_str() != name) {
            sources.extend(
                source_number(reader, numbers, name, &entry.key).map(|id| Source::of_subscription(id, name)),
            );
        }
    }
    rank(reader, &mut declared, &sources, &options);
    prefer_in_fields(reader, &mut declared, &sources, &options);
    let kind = match options.get("relationship") {
        Some(_) => DomainKind::Relationship,
        None if declared.fields.is_empty() => DomainKind::CrossReference,
        None => DomainKind::Entity,
    };
    Some(Domain {
        alias: alias::of_domain(reader, &declared, &options),
        quality: governance::quality(reader, &declared, &options),
        tags: governance::tags(reader, &declared, &options),
        has_had_masks: numbers.note_masks(entry.name, declared.fields.iter().any(|field| field.masked)),
        fields: declared.fields,
        kind,
        rules,
        placeholders,
        thresholds: learned::thresholds(reader, &options),
        prefer: options.get("prefer").map(|yaml| preferred(reader, &sources, yaml)).unwrap_or_default(),
        default_source: options.get("default_source").and_then(|yaml| default_source(reader, &sources, yaml)),
        sources,
        ..Domain::without_fields(numbers.domain(entry.name)?, entry.name)
    })
}

fn fields(reader: &mut Reader, numbers: &mut Renumbering, domain: &str, options: &Options) -> DeclaredFields {
    let mut declared = DeclaredFields::default();
    if let Some(yaml) = options.get("relationship") {
        let ends = reader.options(yaml, &vocabulary::RELATIONSHIP);
        for name in ["start", "end"] {
            let field = ends.as_ref().and_then(|ends| {
                let to = reader.need(yaml, ends, name, "accounts")?;
                let id = field_number(reader, numbers, domain, name, to)?;
                field::end(reader, numbers, id, name, to)
            });
            declared.add(name, field);
        }
    }
    for entry in named(reader, options.get("fields")) {
        field::check_name(reader, &entry);
        if options.get("relationship").is_some() && matches!(entry.name, "start" | "end") {
            let message = format!("the relationship already gives the field {}", quoted(entry.name));
            reader.error(&entry.key, message, "Rename this one.");
            continue;
        }
        let id = field_number(reader, numbers, domain, entry.name, &entry.key);
        let field = id.and_then(|id| field::read(reader, numbers, id, &entry));
        alias::check_element(reader, &declared, field.as_ref(), &entry);
        declared.add(entry.name, field);
    }
    declared
}

fn field_number(
    reader: &mut Reader,
    numbers: &mut Renumbering,
    domain: &str,
    name: &str,
    yaml: &YamlValue,
) -> Option<FieldId> {
    numbers.field(domain, name).or_else(|| {
        reader.fail(
            yaml,
            "the domain has had as many fields as it ever can",
            "Move its data to a new domain.",
        )
    })
}

fn sources(
    reader: &mut Reader,
    numbers: &mut Renumbering,
    declared: &DeclaredFields,
    options: &Options,
    subscriptions: &[&str],
) -> Vec<Source> {
    let sources = named(reader, options.get("sources")).into_iter().filter_map(|entry| {
        check_name(reader, &entry, "source");
        let id = source_number(reader, numbers, entry.name, &entry.key)?;
        Some(source::read(reader, declared, id, &entry, subscriptions.contains(&entry.name)))
    });
    sources.collect()
}

fn source_number(
    reader: &mut Reader,
    numbers: &mut Renumbering,
    name: &str,
    yaml: &YamlValue,
) -> Option<SourceId> {
    numbers.source(name).or_else(|| {
        reader.fail(yaml, "the repository has had as many sources as it ever can", "Use an earlier name.")
    })
}

fn find_source<'s>(
    reader: &mut Reader,
    sources: &'s [Source],
    name: &str,
    yaml: &YamlValue,
) -> Option<&'s Source> {
    let found = sources.iter().find(|source| source.name.as_str() == name);
    if found.is_none() {
        reader.unknown(yaml, "source", name, sources.iter().map(|source| source.name.as_str()));
    }
    found
}

fn default_source(reader: &mut Reader, sources: &[Source], yaml: &YamlValue) -> Option<SourceId> {
    let name = reader.text(yaml)?;
    let source = find_source(reader, sources, name, yaml)?;
    if !source.contributes {
        let message = format!("{} does not contribute, so it has no IDs of its own", quoted(name));
        return reader.fail(yaml, message, "Name a source that contributes.");
    }
    Some(source.id)
}

fn preferred(reader: &mut Reader, sources: &[Source], yaml: &YamlValue) -> Ranking {
    let ids = reader.texts(yaml).into_iter().filter_map(|(name, yaml)| {
        match find_source(reader, sources, name, &yaml)? {
            source if source.contributes => Some(source.id),
            _ => {
                let message = format!("{} does not contribute, so it has no values to prefer", quoted(name));
                reader.fail(&yaml, message, "Remove it from the list.")
            }
        }
    });
    Ranking(ids.collect())
}

/// A field's `prefer` names sources, which are read after the fields. So it is read here, and not with the rest of
/// the field.
fn prefer_in_fields(
    reader: &mut Reader,
    declared: &mut DeclaredFields,
    sources: &[Source],
    options: &Options,
) {
    let Some(fields) = options.get("fields") else { return };
    // Whatever else is wrong here has been reported already.
    let mut quiet = Reader::default();
    for entry in quiet.entries(fields).unwrap_or_default() {
        let keys = quiet.entries(&entry.value).unwrap_or_default();
        let prefer = keys.iter().find(|key| key.name == "prefer" && !key.value.node.is_null());
        let field = declared.fields.iter_mut().find(|field| field.name.as_str() == entry.name);
        if let Some((field, prefer)) = field.zip(prefer) {
            field.prefer = preferred(reader, sources, &prefer.value);
        }
    }
}

fn rank(reader: &mut Reader, declared: &mut DeclaredFields, sources: &[Source], options: &Options) {
    let mut by_field = Vec::new();
    let mut for_the_rest = None;
    for entry in named(reader, options.get("rankings")) {
        let names = reader.texts(&entry.value);
        let ranked =
            names.iter().filter_map(|(name, yaml)| Some(find_source(reader, sources, name, yaml)?.id));
        // A field with an empty ranking is unranked, even if "*" ranks the others.
        let ranking = Some(Ranking(ranked.collect())).filter(|ranking| !ranking.0.is_empty());
        if entry.name == "*" {
            for_the_rest = ranking;
        } else if let Some(field) = declared.find(reader, entry.name, &entry.key) {
            by_field.push((field.id, ranking));
        }
    }
    for field in &mut declared.fields {
        let own = by_field.iter().find(|(id, _)| *id == field.id);
        field.ranking = own.map_or(&for_the_rest, |(_, ranking)| ranking).clone();
    }
}
