//! Reads the `datahub` key of domains and fields.

use super::{
    field::DeclaredFields,
    keys::Section,
    reader::{Entry, Options, Reader, YamlValue},
    vocabulary,
};
use crate::{Domain, DomainAlias, Field, FieldAlias, Text, TitlePart, names::quoted};

pub(super) fn of_domain(reader: &mut Reader, declared: &DeclaredFields, domain: &Options) -> DomainAlias {
    let (id, options) = identified(reader, domain, &vocabulary::DOMAIN_ALIAS);
    let parts = options.get("title").and_then(|yaml| reader.list(yaml)).unwrap_or_default();
    DomainAlias {
        id,
        element: name(reader, options.get("element")),
        title: parts.iter().filter_map(|yaml| title_part(reader, declared, yaml)).collect(),
    }
}

pub(super) fn of_field(reader: &mut Reader, field: &Options) -> FieldAlias {
    let (id, options) = identified(reader, field, &vocabulary::FIELD_ALIAS);
    let [element, item, collection] =
        ["element", "item", "collection"].map(|key| name(reader, options.get(key)));
    FieldAlias { id, element, item, collection }
}

/// Refuses a second field with the same XML element, since the two could not be told apart in an entity.
pub(super) fn check_element(
    reader: &mut Reader,
    siblings: &DeclaredFields,
    field: Option<&Field>,
    entry: &Entry,
) {
    let Some(field) = field else { return };
    if let Some(other) = siblings.fields.iter().find(|other| other.element() == field.element()) {
        let message = format!("{} has the element {} too", quoted(&other.name), quoted(field.element()));
        reader.error(&entry.key, message, "Give one of them another under datahub.");
    }
}

pub(super) fn check_universes(reader: &mut Reader, domains: &[Domain], entries: &[Entry]) {
    for (index, domain) in domains.iter().enumerate() {
        let other = domains[..index].iter().find(|other| other.universe_id() == domain.universe_id());
        if let Some((other, entry)) =
            other.zip(entries.iter().find(|entry| entry.name == domain.name.as_str()))
        {
            let message =
                format!("{} has the universe ID {} too", quoted(&other.name), quoted(domain.universe_id()));
            reader.error(&entry.key, message, "Give one of them another under datahub.");
        }
    }
}

/// Reads `datahub: ID` or `datahub: {id: ID, ...}`, and returns the ID with the other options.
fn identified<'t>(
    reader: &mut Reader,
    owner: &Options<'t>,
    section: &Section,
) -> (Option<Text>, Options<'t>) {
    match owner.get("datahub") {
        Some(yaml) if yaml.node.scalar().is_none() => {
            let options = reader.options(yaml, section).unwrap_or_default();
            (name(reader, options.get("id")), options)
        }
        id => (name(reader, id), Options::default()),
    }
}

fn name(reader: &mut Reader, yaml: Option<&YamlValue>) -> Option<Text> {
    match reader.text(yaml?)?.trim() {
        "" => reader.fail(yaml?, "this is blank", "Give a name, or remove the key."),
        name => Some(name.into()),
    }
}

fn title_part(reader: &mut Reader, declared: &DeclaredFields, yaml: &YamlValue) -> Option<TitlePart> {
    let Some(path) = yaml.node.scalar() else {
        let options = reader.options(yaml, &vocabulary::TITLE_PART)?;
        let text = reader.need(yaml, &options, "text", "\" - \"")?;
        return Some(TitlePart::Text(reader.text(text)?.into()));
    };
    let mut steps = path.split('.');
    let start = declared.find(reader, steps.next()?, yaml)?;
    match steps.try_fold(start, |group, name| group.member(name).filter(|_| !group.list)) {
        Some(end) if !end.list && end.members().is_empty() && !end.has_references() => {
            Some(TitlePart::Value(path.split('.').map(Text::from).collect()))
        }
        _ => reader.fail(
            yaml,
            format!("{} cannot be part of a title", quoted(path)),
            "Name a field or a member that holds one value, and is no reference.",
        ),
    }
}
