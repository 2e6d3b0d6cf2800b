//! Reads a direct flow, and attaches its connections to the domains of its cross-references.

use super::{
    Connections,
    children::{self, DeclaredRows},
    endpoint::{self, RequiredWrites, Role, their_field},
    vocabulary,
};
use crate::{
    Domain, Formula, Source,
    file::{
        reader::{Entry, Options, Reader, YamlValue},
        tree::Content,
    },
    flow::{ChildExtent, ChildMap, CrossReference, DirectFlow, Endpoint, Filter, Path},
    is_valid_name,
    names::quoted,
    numbering::Renumbering,
};

/// A cross-reference as the file declares it, before it is known which of the flow's cross-references is the
/// subject.
struct DeclaredReference<'t> {
    yaml: YamlValue<'t>,
    reference: CrossReference,
    is_marked: bool,
    created: Option<bool>,
}

pub(super) fn read(
    reader: &mut Reader,
    (owner, options): (&YamlValue, &Options),
    connections: &Connections,
    (domains, numbers): (&mut [Domain], &mut Renumbering),
) -> Option<DirectFlow> {
    reader.forbid(
        options,
        &vocabulary::FLOW.names_outside(vocabulary::DIRECT_FLOW),
        "in a direct flow, which has map",
    );
    let mut side = |name, role| {
        let yaml = reader.need(owner, options, name, "{connection: shop, table: orders}")?;
        let connection = endpoint::connection_of(reader, yaml, connections)?;
        Some((yaml, endpoint::read(reader, yaml, connection, role)?))
    };
    let (from, to) = (side("from", Role::Origin), side("to", Role::Destination));
    let ((_, from), (to_yaml, mut to)) = (from?, to?);
    let listed = reader.optional(options, "cross_references", Reader::list).unwrap_or_default();
    let declared = listed.iter().map(|yaml| cross_reference(reader, yaml, &from, &to)).collect::<Vec<_>>();
    let mut declared = declared.into_iter().collect::<Option<Vec<_>>>()?;
    put_subject_first(reader, &mut declared);
    for (index, DeclaredReference { yaml, reference, created, .. }) in declared.iter_mut().enumerate() {
        let can_create = index == 0 && reference.filter.allows_create();
        reference.created_by_this_flow = created.unwrap_or(can_create);
        if can_create && !reference.created_by_this_flow {
            let message = "with created_by_this_flow: false, every run would create each item again";
            reader.error(yaml, message, "Remove it, or use the filter exist_only.");
        }
        if reference.source_field.is_many() && (index == 0 || reference.created_by_this_flow) {
            let remedy = "Add a cross-reference for the item itself, and only check this one.";
            reader.error(yaml, "a path with [*] has several IDs, and one is needed here", remedy);
        }
        let changes_records = reference.created_by_this_flow || index == 0 && from.deleted.is_some();
        if let Some(domain) = domains.iter_mut().find(|domain| domain.name == reference.domain) {
            attach(reader, yaml, (domain, numbers), [&from, &to], changes_records);
        }
    }
    let cross_references: Vec<_> = declared.into_iter().map(|declared| declared.reference).collect();
    let subject = cross_references.first();
    match subject {
        Some(subject) if !to.has_explicit_id => to.id = subject.destination_field.clone(),
        None if !to.capabilities().uses_senders_ids => {
            let remedy = "Add cross_references: [{type: order}], with a name for what is sent.";
            reader.error(owner, "with no cross-reference, every run would create each item again", remedy);
        }
        _ => {}
    }
    let required = RequiredWrites {
        creates: subject.is_none_or(|subject| subject.filter.allows_create()),
        updates: subject.is_some_and(|subject| subject.filter != Filter::NotExistOnly),
        deletes: from.deleted.is_some(),
    };
    endpoint::check_required_writes(reader, to_yaml, &to, required, "Add delete or deactivate.");
    let (mut child_maps, mut declared) = (Vec::new(), Vec::new());
    let map = reader.optional(options, "map", Reader::entries).map(|entries| {
        let (of_rows, plain): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| matches!(entry.value.node.content, Content::Map(_)));
        child_maps.extend(of_rows.iter().filter_map(|entry| child_map(reader, entry, &mut declared, &to)));
        formulas(reader, &plain, &to)
    });
    to.children = declared.into_iter().map(|rows| rows.checked(reader)).collect();
    if subject.is_none() && to.writes_children_apart() && to.capabilities().uses_senders_ids {
        let remedy = "Add cross_references: [{type: order}], with a name for what is sent.";
        reader.error(owner, "child rows need their parent's ID, which only a cross-reference keeps", remedy);
    }
    Some(DirectFlow {
        from,
        to,
        when: reader.optional(options, "when", Reader::formula),
        map,
        child_maps,
        cross_references,
    })
}

fn formulas(reader: &mut Reader, entries: &[Entry], to: &Endpoint) -> Vec<(Path, Formula)> {
    let is_nested = to.connection.kind.has_nested_fields();
    let read =
        |entry: &Entry| Some((their_field(reader, &entry.key, is_nested)?, reader.formula(&entry.value)?));
    entries.iter().filter_map(read).collect()
}

fn child_map<'t>(
    reader: &mut Reader,
    entry: &Entry<'t>,
    declared: &mut Vec<DeclaredRows<'t>>,
    to: &Endpoint,
) -> Option<ChildMap> {
    let options = reader.options(&entry.value, &vocabulary::CHILD_MAP)?;
    let yaml = reader.need(&entry.value, &options, "rows", "{table: order_line, parent: order_id}")?;
    let entries = reader.required((&entry.value, &options), ("map", "{sku: sku}"), Reader::entries)?;
    let (map, each) = (formulas(reader, &entries, to), reader.optional(&options, "each", Reader::formula));
    let of_rows = reader.options(yaml, &vocabulary::ROWS)?;
    let key = children::their_fields(reader, &of_rows, "key", to.connection.kind.has_nested_fields());
    if let Some(part) = key.iter().find(|&part| map.iter().all(|(field, _)| field != part)) {
        reader.error(yaml, format!("`{part}` is in key, and map does not write it"), "Add it to map.");
    }
    let extent = if options.get("each").is_some() { ChildExtent::All { key } } else { ChildExtent::First };
    let name = children::add(reader, declared, (yaml, &of_rows), (entry.name, extent), to)?;
    let rows = &mut declared.iter_mut().find(|one| one.rows.name == name)?.rows;
    rows.written.extend(map.iter().map(|(field, _)| field.clone()));
    Some(ChildMap { children: name, each, map })
}

fn cross_reference<'t>(
    reader: &mut Reader,
    yaml: &YamlValue<'t>,
    from: &Endpoint,
    to: &Endpoint,
) -> Option<DeclaredReference<'t>> {
    let options = reader.options(yaml, &vocabulary::CROSS_REFERENCE)?;
    let domain = reader.required((yaml, &options), ("type", "order"), Reader::text)?;
    if !is_valid_name(domain) {
        let remedy = "Use up to 64 ASCII letters, digits, _ and -, and do not start with _.";
        return reader.fail(yaml, format!("{} is not a valid name for a type", quoted(domain)), remedy);
    }
    if from.connection.name == to.connection.name {
        let remedy = "Declare the connection a second time, under another name.";
        return reader.fail(
            yaml,
            "a cross-reference is between two connections, and this flow has one",
            remedy,
        );
    }
    let answered = |reader: &mut Reader, yaml: &YamlValue| {
        their_field(reader, yaml, to.connection.kind.has_nested_fields())
    };
    let reference = CrossReference {
        domain: domain.into(),
        source_field: reader
            .optional(&options, "source_field", Reader::path)
            .unwrap_or_else(|| from.id.clone()),
        destination_field: reader
            .optional(&options, "destination_field", answered)
            .unwrap_or_else(|| Path::clone(&to.id)),
        filter: reader.choice(&options, "filter", vocabulary::FILTERS).unwrap_or(Filter::None),
        created_by_this_flow: false,
        destination_id_field: reader.optional(&options, "destination_id_field", Reader::string),
    };
    let is_marked = reader.flag(&options, "subject").unwrap_or(false);
    Some(DeclaredReference {
        yaml: yaml.clone(),
        reference,
        is_marked,
        created: reader.flag(&options, "created_by_this_flow"),
    })
}

fn put_subject_first(reader: &mut Reader, declared: &mut [DeclaredReference]) {
    if let Some(second) = declared.iter().filter(|one| one.is_marked).nth(1) {
        reader.error(&second.yaml, "a flow has one subject", "Remove subject: true from one of them.");
    }
    let marked = declared.iter().position(|one| one.is_marked);
    if let Some(index) = marked.or_else(|| declared.iter().position(|one| one.created == Some(true))) {
        declared[..=index].rotate_right(1);
    }
}

/// Makes both connections sources of a cross-reference type. A domain with fields must have them as sources
/// already.
fn attach(
    reader: &mut Reader,
    yaml: &YamlValue,
    (domain, numbers): (&mut Domain, &mut Renumbering),
    sides: [&Endpoint; 2],
    changes_records: bool,
) {
    let (name, is_mastered) = (quoted(&domain.name), !domain.is_cross_reference());
    if is_mastered && changes_records {
        let message = format!("{name} has fields, so only hub flows create and delete its records");
        reader.error(
            yaml,
            message,
            "Use a hub flow, or only check it: filter: exist_only, without created_by_this_flow or deleted.",
        );
    }
    for source in sides.map(|side| &side.connection.name) {
        if domain.source_named(source).is_some() {
            continue;
        }
        match numbers.source(source).filter(|_| !is_mastered) {
            Some(id) => domain.sources.push(Source { multiple_links: true, ..Source::plain(id, source) }),
            None => reader.error(
                yaml,
                format!("{} is not a source of {name}", quoted(source)),
                "Add it to that domain's sources.",
            ),
        }
    }
}
