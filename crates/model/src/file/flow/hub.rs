//! Reads a hub flow.

use super::{
    Connections, children,
    endpoint::{self, RequiredWrites, Role},
    mapping, vocabulary,
};
use crate::{
    Domain, Projection,
    file::reader::{Options, Reader, YamlValue},
    flow::{FieldMapping, HubFlow},
    names::quoted,
};

pub(super) fn read(
    reader: &mut Reader,
    given @ (_, options): (&YamlValue, &Options),
    connections: &Connections,
    domains: &mut [Domain],
) -> Option<HubFlow> {
    reader.forbid(options, &vocabulary::FLOW.names_outside(vocabulary::HUB_FLOW), "in a hub flow");
    let named = reader.need(given.0, options, "domain", "customers")?;
    let yaml = reader.need(given.0, options, "with", "{connection: erp, table: customer}")?;
    let (name, connection) = (reader.text(named)?, endpoint::connection_of(reader, yaml, connections)?);
    let Some(index) = domains.iter().position(|domain| domain.name.as_str() == name) else {
        reader.unknown(named, "domain", name, domains.iter().map(|domain| domain.name.as_str()));
        return None;
    };
    let domain = &mut domains[index];
    let Some(source) = domain.source_named(&connection.name) else {
        let remedy = format!("Add {}: {{channel: changed}} to its sources.", connection.name);
        return reader.fail(
            yaml,
            format!("{} is not a source of {}", quoted(&connection.name), quoted(name)),
            remedy,
        );
    };
    let (reads, channel) = (source.contributes, source.channel.as_ref());
    let mut with =
        endpoint::read(reader, yaml, connection, if reads { Role::Contributor } else { Role::Mirror })?;
    let required = channel.map_or_else(RequiredWrites::default, |channel| RequiredWrites {
        creates: channel.creates,
        updates: true,
        deletes: channel.deletes,
    });
    if reads {
        endpoint::warn_without_reread(reader, yaml, &with, required);
    }
    let mut without_key_field = None;
    let has_parts = !with.id_parts.is_empty();
    if !reads && with.key_field.is_none() && !with.capabilities().uses_senders_ids && !has_parts {
        without_key_field = (!with.has_explicit_id).then(|| with.clone());
        with.key_field = Some(with.id.clone());
    }
    let is_found_again = match reads {
        true => with.key_field.is_some() || domain.has_match_rules() || has_parts,
        false => has_parts && with.capabilities().reread_matches_list,
    };
    if required.creates && !is_found_again && !with.capabilities().has_look_up && !with.idempotent {
        let (message, remedy) = match reads {
            true => {
                ("with neither a key_field nor a match rule", "Add key_field, or a match rule to the domain.")
            }
            false => ("with no look-up", "Add key_field and find."),
        };
        reader.warn(yaml, format!("{message}, a create whose answer is lost may need a person"), remedy);
    }
    if reads && required.deletes && with.deactivate.is_some() && with.deleted.is_none() {
        reader.warn(
            yaml,
            "a deactivated record will be read as a live one",
            "Add deleted, an expression that holds for it.",
        );
    }
    let (fields, declared) =
        mapping::read_all(reader, options.get("fields"), &domain.fields, (&with, reads))?;
    let mut flow =
        HubFlow { domain: name.into(), with, without_key_field, fields, reads, writes: channel.is_some() };
    exclude_unmapped_fields(&mut flow, domain);
    flow.with.children = children::of_hub_flow(reader, declared, &flow, domain);
    // A flow that writes nothing but child rows never updates their parent.
    let writes_own = |mapping: &FieldMapping| mapping.rows.is_none() && !mapping.outbound.is_empty();
    let updates =
        required.updates && (!flow.with.writes_children_apart() || flow.fields.iter().any(writes_own));
    let remedy = "Add delete or deactivate, or give the source deletes: false.";
    endpoint::check_required_writes(reader, yaml, &flow.with, RequiredWrites { updates, ..required }, remedy);
    note_what_is_stored(&flow, domain);
    // No connector can bring a deleted row back. So a restored record is created again, unless its row was
    // only deactivated.
    let own = domain.sources.iter_mut().filter(|source| source.name == flow.with.connection.name);
    own.filter_map(|source| source.channel.as_mut())
        .for_each(|channel| channel.restores = flow.with.deactivate.is_some());
    Some(flow)
}

/// Tells the domain what the flow's system cannot keep: the order of child rows, and whatever a [`Projection`] leaves
/// out.
fn note_what_is_stored(flow: &HubFlow, Domain { fields, sources, .. }: &mut Domain) {
    let Some(source) = sources.iter_mut().find(|source| source.name == flow.with.connection.name) else {
        return;
    };
    for mapping in
        flow.fields.iter().filter(|mapping| mapping.inbound.is_some() || !mapping.outbound.is_empty())
    {
        let Some(field) = fields.iter_mut().find(|field| field.name == mapping.field) else { continue };
        source.unordered.extend((field.list && mapping.rows.is_some()).then_some(field.id));
        let projection = Projection::of_mapping(field, mapping, &source.locale);
        field.projections.extend(projection.map(|projection| (source.id, projection)));
    }
}

/// Keeps the flow's mappings and the source's channel in agreement.
///
/// A field that the flow never writes is excluded from the channel. Otherwise the hub would believe that it
/// had delivered a new value, and the next read would bring the old one back as an edit.
fn exclude_unmapped_fields(flow: &mut HubFlow, domain: &mut Domain) {
    let Some(source) = domain.sources.iter_mut().find(|source| source.name == flow.with.connection.name)
    else {
        return;
    };
    for field in &domain.fields {
        let mut mapping = flow.fields.iter_mut().find(|mapping| mapping.field == field.name);
        if let Some(mapping) = &mut mapping {
            if source.ignore.contains(&field.id) || !flow.reads {
                mapping.inbound = None;
            }
            if source.channel.as_ref().is_none_or(|channel| channel.exclude.contains(&field.id)) {
                mapping.outbound.clear();
            }
        }
        if let Some(channel) = &mut source.channel
            && mapping.is_none_or(|mapping| mapping.outbound.is_empty())
            && let Err(index) = channel.exclude.binary_search(&field.id)
        {
            channel.exclude.insert(index, field.id);
        }
    }
}
