//! Reads and checks the model file.
//!
//! `tree` parses the YAML, and `reader` and `values` take typed values from it. `vocabulary` lists every key,
//! and the JSON Schema and the manual's page of keys are made from that. Each other module reads one part of
//! the file.

mod alias;
mod domain;
mod field;
mod flow;
mod governance;
mod key_reference;
mod keys;
mod learned;
mod reader;
mod rule;
mod schema;
mod source;
mod subscription;
mod tree;
mod values;
mod vocabulary;

pub use key_reference::key_reference;
pub(crate) use learned::written_matchers;
pub use schema::json_schema;

use self::reader::{Entry, Reader, YamlValue};
use crate::{
    Domain, DomainId, Model, ModelErrors, Numbering, graph, is_valid_name, names::quoted,
    numbering::Renumbering, problem::without_byte_order_mark,
};

/// Names are looked up by a linear scan, so one map may have no more of them than this.
const MAX_NAMES: usize = 2000;

impl Model {
    /// Reads YAML or JSON. Domains, fields and sources keep the numbers that they have in `previous`.
    /// `fresh_domain` is called once for each new domain, and must give an ID that is not in use.
    pub fn parse(
        text: &str,
        previous: &Numbering,
        fresh_domain: &mut dyn FnMut() -> DomainId,
    ) -> Result<Model, ModelErrors> {
        let root =
            tree::parse(without_byte_order_mark(text)).map_err(|problem| ModelErrors(vec![*problem]))?;
        let mut reader = Reader::default();
        let options = reader
            .options(&YamlValue { node: &root, path: String::new() }, &vocabulary::MODEL)
            .unwrap_or_default();
        let entries = named(&mut reader, options.get("domains"));

        // Every domain is numbered first, since a reference may name one further down.
        let mut numbers = Renumbering::after(previous);
        for entry in &entries {
            check_name(&mut reader, entry, "domain");
            numbers.add_domain(entry.name, fresh_domain);
        }
        let attachments = subscription::attachments(&options);
        let domains = entries.iter().filter_map(|entry| {
            let own = attachments.iter().filter(|(_, domain)| domain == entry.name);
            let subscriptions: Vec<_> = own.map(|(name, _)| name.as_str()).collect();
            domain::read(&mut reader, &mut numbers, entry, &subscriptions)
        });
        let mut domains: Vec<_> = domains.collect();
        alias::check_universes(&mut reader, &domains, &entries);
        learned::matchers(&mut reader, &options, &mut domains);
        let subscriptions = subscription::read(&mut reader, &options, &domains);
        for name in flow::types(&options) {
            if numbers.domain(&name).is_none() {
                domains.push(Domain::without_fields(numbers.add_domain(&name, fresh_domain), &name));
            }
        }
        let (connections, flows) = flow::read(&mut reader, &options, &mut domains, &mut numbers);
        let retention = governance::retention(&mut reader, &options);
        let warnings = reader.finish()?;
        graph::join(&mut domains);
        domains.iter_mut().for_each(Domain::note_unordered_lists);
        let mut model = Model {
            domains,
            connections,
            flows,
            subscriptions,
            retention,
            warnings,
            numbering: numbers.finish(),
        };
        model.fill_in_column_uses();
        Ok(model)
    }
}

/// The entries of a map of domains, fields or sources, if there is one.
fn named<'t>(reader: &mut Reader, yaml: Option<&YamlValue<'t>>) -> Vec<Entry<'t>> {
    let mut entries = yaml.and_then(|yaml| reader.entries(yaml)).unwrap_or_default();
    if let Some(extra) = entries.get(MAX_NAMES) {
        reader.error(&extra.key, format!("there are over {MAX_NAMES} entries here"), "Split them up.");
        entries.truncate(MAX_NAMES);
    }
    entries
}

fn check_name(reader: &mut Reader, entry: &Entry, what: &str) {
    if !is_valid_name(entry.name) {
        let remedy = "Use up to 64 ASCII letters, digits, _ and -, and do not start with _.";
        reader.error(&entry.key, format!("{} is not a valid name for a {what}", quoted(entry.name)), remedy);
    }
}
