//! Works out how a flow uses the columns of a file.
//!
//! A file's cells have no types, so the file connector must be told which columns hold IDs and which hold
//! numbers.

use crate::{
    Domain, Expression, FieldType, Formula, Model, Text,
    flow::{DirectFlow, Endpoint, EndpointKind, FlowKind, HubFlow, Path},
};

#[derive(Clone, Debug, Default)]
pub struct ColumnUse {
    /// The columns that identify a row. Two rows that agree in all of them are about the same thing.
    pub key: Vec<Path>,
    /// The source's `id_key`, which gives the form in which its IDs are compared.
    pub id_key: Option<Expression>,
    pub numbers: NumberColumns,
    /// The flow may read columns that it does not name, because it has no `map` or uses the whole `item`.
    pub reads_any_column: bool,
}

/// The columns that hold numbers. In these, `1.200` must not be guessed to be either 1.2 or 1200.
#[derive(Clone, Debug)]
pub enum NumberColumns {
    Named(Vec<String>),
    /// A direct flow with no `map` passes on every column. Only those that hold IDs are surely text.
    AllBut(Vec<String>),
}

impl Default for NumberColumns {
    fn default() -> Self {
        Self::Named(Vec::new())
    }
}

impl NumberColumns {
    pub fn has(&self, column: &str) -> bool {
        match self {
            Self::Named(names) => names.iter().any(|name| name == column),
            Self::AllBut(names) => names.iter().all(|name| name != column),
        }
    }
}

impl Model {
    pub(crate) fn fill_in_column_uses(&mut self) {
        let note = |endpoint: &mut Endpoint, columns| {
            if let EndpointKind::Files(file) = &mut endpoint.kind {
                file.columns = columns;
            }
        };
        for flow in &mut self.flows {
            match &mut flow.kind {
                FlowKind::Hub(flow) => {
                    let domain = self.domains.iter().find(|domain| domain.name == flow.domain);
                    let columns = domain.map(|domain| of_hub_flow(flow, domain)).unwrap_or_default();
                    note(&mut flow.with, columns);
                }
                FlowKind::Direct(flow) => {
                    let columns = of_direct_flow(flow);
                    note(&mut flow.from, columns);
                }
            }
        }
    }
}

fn of_hub_flow(flow: &HubFlow, domain: &Domain) -> ColumnUse {
    let mut numbers = Vec::new();
    for mapping in &flow.fields {
        numbers.extend(mapping.inbound.iter().flat_map(Formula::number_variables));
        let kind = domain.field_named(&mapping.field).map(|field| &field.kind);
        if matches!(kind, Some(FieldType::Integer | FieldType::Decimal)) && mapping.codes.is_none() {
            numbers.extend(mapping.inbound.iter().flat_map(Formula::copied_variables));
            numbers.extend(mapping.outbound.iter().map(|(column, _)| column.root().to_owned()));
        }
    }
    numbers.retain(|column| flow.with.id_fields().iter().all(|part| column != part.root()));
    ColumnUse {
        key: vec![flow.with.id.clone()],
        id_key: domain.source_named(&flow.with.connection.name).and_then(|source| source.id_key.clone()),
        numbers: NumberColumns::Named(numbers),
        reads_any_column: flow
            .fields
            .iter()
            .flat_map(|mapping| &mapping.inbound)
            .any(Formula::names_whole_item),
    }
}

fn of_direct_flow(flow: &DirectFlow) -> ColumnUse {
    let references = flow.cross_references.iter().map(|reference| &reference.source_field);
    let ids: Vec<_> = references.chain(flow.from.id_fields()).map(|path| path.root().to_owned()).collect();
    let numbers = match &flow.map {
        None => NumberColumns::AllBut(ids),
        Some(map) => {
            let formulas = || map.iter().map(|(_, formula)| formula);
            let calculated = formulas().chain(&flow.when).flat_map(Formula::number_variables);
            let columns = calculated.chain(formulas().flat_map(Formula::copied_variables));
            NumberColumns::Named(columns.filter(|column| !ids.contains(column)).collect())
        }
    };
    let reads_any_column =
        flow.map.is_none() || flow.names_parent() || flow.formulas().any(Formula::names_whole_item);
    ColumnUse {
        key: flow.key_fields().into_iter().cloned().collect(),
        id_key: None,
        numbers,
        reads_any_column,
    }
}

impl DirectFlow {
    /// The fields that tell one item from another.
    fn key_fields(&self) -> Vec<&Path> {
        let Some(subject) = self.subject() else { return vec![&self.from.id] };
        let mut fields = vec![&subject.source_field];
        // A flow that only updates may have several items for one subject. Two shipments that update the same
        // order are different items, and their other IDs tell them apart.
        if self.creates().is_none() {
            let recorded = self.cross_references[1..].iter().filter(|other| other.created_by_this_flow);
            fields.extend(recorded.map(|other| &other.source_field));
            fields.extend(self.from.has_explicit_id.then_some(&self.from.id));
        }
        fields
    }
}

impl HubFlow {
    /// An error message if two fields write to the same place in a row.
    ///
    /// The later would erase the earlier. They cannot be combined either, because an update carries only the
    /// fields that changed.
    pub fn overlapping_outputs(&self) -> Option<String> {
        let outputs: Vec<_> = (self.fields.iter().filter(|mapping| mapping.rows.is_none()))
            .flat_map(|mapping| mapping.outbound.iter().map(move |(path, out)| (&mapping.field, path, out)))
            .collect();
        let is_shared_part = |path: &Path| {
            self.fields.iter().flat_map(|mapping| &mapping.reference_parts).any(|part| part.field == *path)
        };
        let is_plain = |field: &&Text| {
            self.fields.iter().any(|one| one.field == **field && one.reference_parts.is_empty())
        };
        let overlap = |one: &Path, other: &Path| {
            // Write both into an empty payload, and see whether the first value has survived.
            let mut payload = serde_json::json!({});
            one.set(&mut payload, 1.into());
            other.set(&mut payload, 2.into());
            one.get(&payload).is_none_or(|kept| kept != 1)
        };
        outputs.iter().enumerate().find_map(|(index, (field, path, out))| {
            let (other, ..) = outputs[..index].iter().find(|(other, earlier, earlier_out)| {
                let is_same_constant = earlier == path && out.is_same_constant(earlier_out);
                let is_shared =
                    earlier == path && is_shared_part(path) && !(is_plain(field) && is_plain(other));
                other != field && overlap(earlier, path) && !is_same_constant && !is_shared
            })?;
            Some(format!(
                "the fields `{other}` and `{field}` both write `{path}`, so one would erase the other. \
                 Give each a key of its own, or make them members of one group with one `out`"
            ))
        })
    }
}
