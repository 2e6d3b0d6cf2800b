//! Reads connections and flows.

mod children;
mod connection;
mod direct;
mod endpoint;
mod http;
mod hub;
mod mapping;
pub(super) mod vocabulary;

use std::time::Duration;

pub(super) use connection::web_address;
use croner::Cron;
use jiff::tz::TimeZone;

use super::{
    check_name, named,
    reader::{Entry, Options, Reader, YamlValue},
    source::timezone,
    values,
};
use crate::{
    Domain, Text,
    flow::{Connection, Filter, Flow, FlowKind, HubFlow, Schedule},
    is_valid_name,
    names::quoted,
    numbering::Renumbering,
};

const DEFAULT_RETRY: Duration = Duration::from_secs(60);

/// Each declared name, with its connection. That is `None` if it had an error, so that flows which use it add
/// no second error.
struct Connections<'t>(Vec<(&'t str, Option<Connection>)>);

impl Connections<'_> {
    fn find(&self, reader: &mut Reader, yaml: &YamlValue) -> Option<&Connection> {
        let name = reader.text(yaml)?;
        let found = self.0.iter().find(|(known, _)| *known == name);
        if found.is_none() {
            reader.unknown(yaml, "connection", name, self.0.iter().map(|(known, _)| *known));
        }
        found?.1.as_ref()
    }
}

/// The types of all cross-references, which must become domains before the flows are read. Any error in them
/// is reported then.
pub(super) fn types(model: &Options) -> Vec<String> {
    let flows = model.get("flows").map(|yaml| values::json(yaml.node)).unwrap_or_default();
    let flows = flows.as_object().into_iter().flat_map(|flows| flows.values());
    let references = flows.filter_map(|flow| flow["cross_references"].as_array()).flatten();
    let types = references.filter_map(|reference| crate::flow::id_in(&reference["type"]));
    types.filter(|name| is_valid_name(name)).map(String::from).collect()
}

pub(super) fn read(
    reader: &mut Reader,
    model: &Options,
    domains: &mut [Domain],
    numbers: &mut Renumbering,
) -> (Vec<Connection>, Vec<Flow>) {
    let mut connections = Connections(Vec::new());
    for entry in named(reader, model.get("connections")) {
        check_name(reader, &entry, "connection");
        connections.0.push((entry.name, connection::read(reader, &entry)));
    }
    let mut flows: Vec<Flow> = Vec::new();
    for entry in named(reader, model.get("flows")) {
        check_name(reader, &entry, "flow");
        let Some(flow) = flow(reader, &entry, &connections, domains, numbers) else { continue };
        let channel = |hub: &HubFlow| (hub.domain.clone(), hub.with.connection.name.clone());
        if let Some(own) = flow.as_hub().map(channel)
            && let Some(other) =
                flows.iter().find(|other| other.as_hub().is_some_and(|hub| channel(hub) == own))
        {
            let message = format!("{} already keeps {} in step with {}", quoted(&other.name), own.1, own.0);
            reader.error(&entry.key, message, "Declare the connection a second time, as another source.");
        }
        if let Some(other) = flows.iter().find(|other| update_each_other(&flow, other)) {
            let message = format!(
                "this and {} update the same things in opposite directions, so an echo can undo an edit",
                quoted(&other.name)
            );
            reader.warn(&entry.key, message, "Use hub flows for what both sides edit.");
        }
        flows.push(flow);
    }
    (connections.0.into_iter().filter_map(|(_, connection)| connection).collect(), flows)
}

fn flow(
    reader: &mut Reader,
    entry: &Entry,
    connections: &Connections,
    domains: &mut [Domain],
    numbers: &mut Renumbering,
) -> Option<Flow> {
    let options = reader.options(&entry.value, &vocabulary::FLOW)?;
    let schedule = schedule(reader, &options);
    let retry_every = reader.optional(&options, "retry_every", Reader::interval).unwrap_or(DEFAULT_RETRY);
    let given = (&entry.key, &options);
    let kind = match options.get("domain").or(options.get("with")) {
        Some(_) => FlowKind::Hub(Box::new(hub::read(reader, given, connections, domains)?)),
        None => FlowKind::Direct(Box::new(direct::read(reader, given, connections, (domains, numbers))?)),
    };
    Some(Flow {
        name: entry.name.into(),
        schedule,
        retry_every,
        kind,
        definition: values::definition(&entry.value),
    })
}

fn update_each_other(one: &Flow, other: &Flow) -> bool {
    fn updates(flow: &Flow) -> Option<(&Text, [&Text; 2])> {
        let flow = flow.as_direct()?;
        let subject = flow.subject().filter(|subject| subject.filter != Filter::NotExistOnly)?;
        Some((&subject.domain, [&flow.from.connection.name, &flow.to.connection.name]))
    }
    updates(one).is_some_and(|(domain, [from, to])| updates(other) == Some((domain, [to, from])))
}

fn schedule(reader: &mut Reader, options: &Options) -> Option<Schedule> {
    let Some(yaml) = options.get("cron") else {
        reader.forbid(options, &["timezone"], "without cron");
        return reader.optional(options, "every", Reader::interval).map(Schedule::Every);
    };
    reader.forbid(options, &["every"], "beside cron");
    let zone = reader.optional(options, "timezone", timezone).unwrap_or(TimeZone::UTC);
    match reader.text(yaml)?.parse::<Cron>() {
        Ok(cron) => Some(Schedule::Cron(Box::new(cron), zone)),
        Err(error) => {
            reader.fail(yaml, format!("not a cron pattern: {error}"), "Write it like \"0 6 * * MON-FRI\".")
        }
    }
}
