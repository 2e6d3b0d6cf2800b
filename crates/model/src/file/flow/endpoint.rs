//! Reads a flow's `with`, `from` or `to`.

use std::time::Duration;

use super::{Connections, http, values::json, vocabulary};
use crate::{
    Formula, Locale, Moment,
    file::{
        reader::{Entry, Options, Reader, YamlValue},
        tree::Content,
        vocabulary::SEPARATORS,
    },
    flow::{
        ChangeTime, Connection, ConnectionKind, Deletions, Endpoint, EndpointKind, FileEndpoint,
        HttpEndpoint, Method, Path, Since, SqlEndpoint, TimeFormat, join_key,
    },
    names::quoted,
};

const DEFAULT_OVERLAP: Duration = Duration::from_secs(60);

const FOR_WRITING: &[&str] = &[
    "key_field",
    "deactivate",
    "reactivate",
    "on_create",
    "create_table",
    "new_id",
    "idempotent",
    "lag",
    "find",
    "create",
    "update",
    "upsert",
    "delete",
    "list",
    "merge",
    "partial_updates",
    "reread",
    "id_header",
    "etag",
    "raw",
];
const FOR_READING: &[&str] =
    &["deleted", "since", "reconcile_every", "query", "get", "post", "encoding", "sheet", "repeats"];
const FOR_HUB_FLOWS: &[&str] = &["merged_into", "omits_empty", "missing", "deletions"];

/// What an endpoint is to its flow, which decides the keys that it may have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// The `with` of a hub flow whose source contributes.
    Contributor,
    /// The `with` of a hub flow whose source only receives.
    Mirror,
    Origin,
    Destination,
    Deletions,
}

/// The kinds of write that a flow will make to its endpoint.
#[derive(Clone, Copy, Default)]
pub(super) struct RequiredWrites {
    pub creates: bool,
    pub updates: bool,
    pub deletes: bool,
}

pub(super) fn connection_of<'c>(
    reader: &mut Reader,
    yaml: &YamlValue,
    known: &'c Connections,
) -> Option<&'c Connection> {
    let options = reader.options(yaml, &vocabulary::ENDPOINT)?;
    let name = reader.need(yaml, &options, "connection", "shop")?;
    known.find(reader, name)
}

pub(super) fn read(
    reader: &mut Reader,
    yaml: &YamlValue,
    connection: &Connection,
    role: Role,
) -> Option<Endpoint> {
    let options = reader.options(yaml, &vocabulary::ENDPOINT)?;
    match role {
        Role::Contributor | Role::Mirror => {}
        Role::Origin => reader.forbid(&options, &[FOR_WRITING, FOR_HUB_FLOWS].concat(), "in from"),
        Role::Destination => {
            reader.forbid(&options, &[FOR_READING, FOR_HUB_FLOWS, &["modified"]].concat(), "in to")
        }
        Role::Deletions => {
            let foreign =
                [FOR_WRITING, FOR_HUB_FLOWS, &["connection", "webhook", "reconcile_every", "modified"]]
                    .concat();
            reader.forbid(&options, &foreign, "in deletions");
        }
    }
    let mut lag = reader.optional(&options, "lag", Reader::duration).unwrap_or_default();
    let kind = read_kind(reader, (yaml, &options), connection, role, &mut lag)?;
    let is_nested = connection.kind.has_nested_fields();
    let field = |reader: &mut Reader, yaml: &YamlValue| their_field(reader, yaml, is_nested);
    let deletions = (options.get("deletions").filter(|_| role == Role::Contributor))
        .and_then(|yaml| read(reader, yaml, connection, Role::Deletions));
    let mut id_parts = reader
        .optional(&options, "id", |reader, yaml| their_fields(reader, yaml, is_nested))
        .unwrap_or_default();
    let id = match id_parts.len() {
        0 | 1 => id_parts.pop().unwrap_or_else(|| Path::name(Endpoint::DEFAULT_ID)),
        _ => Path::name(&join_key(&Vec::from_iter(id_parts.iter().map(Path::as_str)))),
    };
    let mut endpoint = Endpoint {
        connection: connection.clone(),
        id,
        id_parts,
        has_explicit_id: options.get("id").is_some(),
        key_field: reader.optional(&options, "key_field", field),
        modified: reader.optional(&options, "modified", |reader, yaml| change_time(reader, yaml, is_nested)),
        omits_empty: reader.flag(&options, "omits_empty").unwrap_or(false),
        deleted: reader.optional(&options, "deleted", Reader::formula),
        merged_into: reader.optional(&options, "merged_into", Reader::formula),
        deletes_missing: reader.choice(&options, "missing", vocabulary::MISSING).unwrap_or(false),
        since: reader.optional(&options, "since", |reader, yaml| since(reader, yaml, &kind, is_nested)),
        deletions: deletions.map(|read| Box::new(Deletions(read))),
        reconcile_every: reader.optional(&options, "reconcile_every", Reader::interval),
        reactivate: reader.optional(&options, "reactivate", |reader, yaml| update(reader, yaml, is_nested)),
        deactivate: reader.optional(&options, "deactivate", |reader, yaml| update(reader, yaml, is_nested)),
        on_create: constants(reader, &options, "on_create", is_nested),
        children: Vec::new(),
        idempotent: reader.flag(&options, "idempotent").unwrap_or(false),
        lag,
        kind,
    };
    if let Some(log) =
        endpoint.deletions.as_mut().filter(|log| !log.0.has_explicit_id && !endpoint.id_parts.is_empty())
    {
        (log.0.id, log.0.id_parts) = (endpoint.id.clone(), endpoint.id_parts.clone());
    }
    if let (Some(yaml), Some(log)) = (options.get("deletions"), &endpoint.deletions)
        && endpoint.has_explicit_id
        && log.0.id_parts.len() > 1
        && log.0.id_parts.len() != endpoint.id_parts.len()
    {
        let remedy = "List the same parts as in the flow's id, in the same order.";
        reader.error(yaml, "its id has another number of parts than the flow's", remedy);
    }
    // A second create under the same ID makes nothing new. A webhook that is taken in says nothing of writes.
    let takes_webhooks_in = endpoint.webhook().is_some() && !matches!(role, Role::Destination | Role::Mirror);
    endpoint.idempotent |= endpoint.capabilities().uses_senders_ids && !takes_webhooks_in;
    match &endpoint.kind {
        EndpointKind::Http(http) => check_http(reader, (yaml, &options), &endpoint, http, role),
        EndpointKind::Sql(_) | EndpointKind::Files(_) => {}
    }
    Some(endpoint)
}

/// Reads `deactivate` or `reactivate`, which is the body of an update with fixed values.
fn update(reader: &mut Reader, yaml: &YamlValue, is_nested: bool) -> Option<serde_json::Value> {
    let mut body = serde_json::json!({});
    for entry in reader.entries(yaml)? {
        their_field(reader, &entry.key, is_nested)?.set(&mut body, json(entry.value.node));
    }
    Some(body)
}

/// Reads a map from the system's fields to fixed values, such as `on_create`.
pub(super) fn constants(
    reader: &mut Reader,
    options: &Options,
    name: &str,
    is_nested: bool,
) -> Vec<(Path, serde_json::Value)> {
    let entries = reader.optional(options, name, Reader::entries).unwrap_or_default();
    let read = |entry: &Entry| Some((their_field(reader, &entry.key, is_nested)?, json(entry.value.node)));
    entries.iter().filter_map(read).collect()
}

/// Reads the name of a field in the other system. Unless fields can be nested there, `a.b` is one column's
/// name.
pub(super) fn their_field(reader: &mut Reader, yaml: &YamlValue, is_nested: bool) -> Option<Path> {
    if !is_nested {
        return reader.text(yaml).map(Path::name);
    }
    let path = reader.path(yaml)?;
    if !path.is_writable() {
        return reader.fail(
            yaml,
            format!("{} is not one field", quoted(path.as_str())),
            "Write it like name or address.city.",
        );
    }
    Some(path)
}

/// Reads the name of one field, or the list of those that make up a key.
pub(super) fn their_fields(reader: &mut Reader, yaml: &YamlValue, is_nested: bool) -> Option<Vec<Path>> {
    if !matches!(yaml.node.content, Content::List(_)) {
        return their_field(reader, yaml, is_nested).map(|field| vec![field]);
    }
    if reader.list(yaml)?.is_empty() {
        return reader.fail(yaml, "a key has at least one part", "List its fields, like [list, sku].");
    }
    let fields: Vec<_> =
        reader.texts(yaml).iter().filter_map(|(_, part)| their_field(reader, part, is_nested)).collect();
    (!fields.is_empty()).then_some(fields)
}

fn read_kind(
    reader: &mut Reader,
    given @ (yaml, options): (&YamlValue, &Options),
    connection: &Connection,
    role: Role,
    lag: &mut Duration,
) -> Option<EndpointKind> {
    Some(match connection.kind {
        ConnectionKind::Http(_) => {
            reader.forbid(
                options,
                &vocabulary::ENDPOINT.names_outside(vocabulary::HTTP_ENDPOINT),
                "for an http connection",
            );
            EndpointKind::Http(Box::new(http::read(reader, options, role, lag)))
        }
        ConnectionKind::Sql { .. } => {
            reader.forbid(
                options,
                &vocabulary::ENDPOINT.names_outside(vocabulary::SQL_ENDPOINT),
                "for a sql connection",
            );
            if options.get("query").is_none() {
                reader.need(yaml, options, "table", "customer");
            }
            let sql = sql(reader, options);
            if let Some(yaml) =
                options.get("create_table").filter(|_| sql.creates_table && role != Role::Mirror)
            {
                let remedy =
                    "Use it in a hub flow whose source has contributes: false, or make the table yourself.";
                reader.error(
                    yaml,
                    "only a flow that just receives a domain's records can make its table",
                    remedy,
                );
            }
            EndpointKind::Sql(sql)
        }
        ConnectionKind::Files { .. } => {
            reader.forbid(
                options,
                &vocabulary::ENDPOINT.names_outside(vocabulary::FILE_ENDPOINT),
                "for files",
            );
            reader.forbid(options, &["since", "find", "lag"], "for files");
            let nulls = options.get("nulls").map(|yaml| reader.texts(yaml)).unwrap_or_default();
            EndpointKind::Files(FileEndpoint {
                delimiter: reader.optional(options, "delimiter", Reader::string),
                encoding: reader.optional(options, "encoding", Reader::string),
                sheet: reader.optional(options, "sheet", Reader::string),
                nulls: nulls.into_iter().map(|(null, _)| null.into()).collect(),
                last_repeat_wins: reader.choice(options, "repeats", vocabulary::REPEATS).unwrap_or(false),
                decimal_separator: reader.optional(options, "decimal_separator", |reader, yaml| {
                    reader.word(yaml, "separator", SEPARATORS)
                }),
                columns: Default::default(),
                raw: reader.flag(options, "raw").unwrap_or(false),
                file: reader.required(given, ("file", "orders.csv"), Reader::string)?,
            })
        }
    })
}

/// Reads the keys that describe a table. That of child rows has only some of them.
pub(super) fn sql(reader: &mut Reader, options: &Options) -> SqlEndpoint {
    let mut columns = |name| {
        let listed = options.get(name).map(|yaml| reader.texts(yaml)).unwrap_or_default();
        listed.into_iter().map(|(column, _)| column.into()).collect()
    };
    SqlEndpoint {
        find: columns("find"),
        base64: columns("base64"),
        json_text: columns("json_text"),
        table: reader.optional(options, "table", Reader::string),
        query: reader.optional(options, "query", Reader::string),
        creates_table: reader.flag(options, "create_table").unwrap_or(false),
        new_id: reader.choice(options, "new_id", vocabulary::NEW_IDS),
    }
}

fn since(reader: &mut Reader, yaml: &YamlValue, kind: &EndpointKind, is_nested: bool) -> Option<Since> {
    let options = reader.options(yaml, &vocabulary::SINCE)?;
    let call =
        if let EndpointKind::Http(http) = kind { http.read.as_ref().map(|read| &read.call) } else { None };
    match call {
        Some(call) if call.asks_for("since") => {
            _ = reader.need(yaml, &options, "start", "1970-01-01T00:00:00Z")
        }
        Some(_) => _ = reader.need(yaml, &options, "param", "updated_since"),
        None => reader.forbid(&options, &["param", "send"], "here"),
    }

    Some(Since {
        param: reader.optional(&options, "param", Reader::string),
        overlap: reader.optional(&options, "overlap", Reader::duration).unwrap_or(DEFAULT_OVERLAP),
        format: reader.optional(&options, "format", time_format),
        send: reader.optional(&options, "send", sent_since),
        is_oldest_first: reader.flag(&options, "oldest_first").unwrap_or(false),
        start: options.get("start").map(|yaml| json(yaml.node)),
        field: reader.required((yaml, &options), ("field", "updated_at"), |reader, yaml| {
            change_time(reader, yaml, is_nested)
        })?,
    })
}

/// Text with a call or a condition in it is an expression, and any other is a field's name.
fn change_time(reader: &mut Reader, yaml: &YamlValue, is_nested: bool) -> Option<ChangeTime> {
    let text = reader.text(yaml)?;
    // A column may be called `Changed (UTC)`, which is no valid expression.
    let is_column = || !is_nested && Formula::compile(text).is_err();
    if !text.contains(['(', '?'])
        || text.starts_with(['$', '[']) && Path::parse(text).is_some()
        || is_column()
    {
        return their_field(reader, yaml, is_nested).map(ChangeTime::from);
    }
    reader.formula(yaml).map(ChangeTime)
}

fn sent_since(reader: &mut Reader, yaml: &YamlValue) -> Option<Formula> {
    let formula = reader.formula(yaml)?;
    if let Some(other) = formula.variables().find(|name| *name != "since") {
        reader.error(yaml, format!("send cannot use {}", quoted(other)), "Its only variable is since.");
    }
    Some(formula)
}

fn time_format(reader: &mut Reader, yaml: &YamlValue) -> Option<TimeFormat> {
    match reader.text(yaml)? {
        "rfc3339" => Some(TimeFormat::Rfc3339),
        "seconds" => Some(TimeFormat::Count(1_000_000)),
        "milliseconds" => Some(TimeFormat::Count(1000)),
        pattern if pattern.contains('%') && Locale::default().formatted(Moment(0), pattern).is_some() => {
            Some(TimeFormat::Pattern(pattern.into()))
        }
        other => reader.fail(
            yaml,
            format!("{} is not a format of time", quoted(other)),
            "Write rfc3339, seconds, milliseconds or a pattern like \"%Y-%m-%d %H:%M:%S\".",
        ),
    }
}

fn check_http(
    reader: &mut Reader,
    (yaml, options): (&YamlValue, &Options),
    endpoint: &Endpoint,
    http: &HttpEndpoint,
    role: Role,
) {
    let is_read = !matches!(role, Role::Destination | Role::Mirror);
    let names_a_read = ["get", "post", "webhook"].iter().any(|name| options.get(name).is_some());
    if is_read && !names_a_read {
        reader.need(yaml, options, "get", "/customers");
    }
    if let Some(missing) = options.get("missing").filter(|_| endpoint.deletes_missing)
        && is_read
        && names_a_read
        && !endpoint.capabilities().is_readable
    {
        reader.error(missing, "webhooks show nothing as missing", "Add get, or remove this.");
    }

    let sought_by_key = http.list.is_some() || http.has_find_by_key;
    if http.list.is_some() {
        reader.need(yaml, options, "key_field", "CustomKey");
    }
    if let Some(key) = options
        .get("key_field")
        .filter(|_| role != Role::Contributor && !sought_by_key && !endpoint.idempotent)
    {
        reader.warn(key, "nothing looks a record up by this key", "Add find, with {key} in its path.");
    }
    let holes = http.read.iter().chain(&http.list).flat_map(|read| read.call.holes());
    for hole in
        holes.filter(|hole| hole.as_str() != "page" && (hole.as_str() != "since" || endpoint.since.is_none()))
    {
        reader.error(
            yaml,
            format!("a read has no value for {{{hole}}}"),
            "It can use {page}, and {since} beside since.",
        );
    }
    let can_find_at_once = endpoint.capabilities().has_look_up && endpoint.lag.is_zero();
    let batch = http.create.as_ref().and_then(|create| create.batch.as_ref());
    if batch.is_some_and(|batch| !batch.is_atomic && batch.size > 1)
        && !can_find_at_once
        && !endpoint.idempotent
    {
        reader.warn(
            yaml,
            "creates will be sent one at a time, since nothing could show at once what a refused batch had made",
            "Add find with no lag, or give the batch atomic: true if the server keeps nothing of one that it refuses.",
        );
    }
    if let Some(etag) = options.get("etag") {
        if http.reread.is_none() {
            reader.warn(
                etag,
                "nothing reads this ETag, so no write is conditional",
                "Add merge or reread: GET /path/{id}.",
            );
        } else if http.update.as_ref().is_some_and(|update| update.batch.is_some()) {
            reader.warn(
                etag,
                "a batch cannot carry each item's ETag, so updates are not conditional",
                "Remove the update's batch.",
            );
        }
    }
    if endpoint.capabilities().update_may_erase_fields {
        let message = "an upsert or PUT without merge may drop the fields that the destination has and the flow does not";
        reader.warn(
            yaml,
            message,
            "Add merge: GET /path/{id}, or partial_updates: true if the server leaves those fields alone.",
        );
    }
}

/// Warns of what can go wrong in a hub flow that reads a list, but cannot read one record by its ID.
pub(super) fn warn_without_reread(
    reader: &mut Reader,
    yaml: &YamlValue,
    endpoint: &Endpoint,
    required: RequiredWrites,
) {
    let http = match &endpoint.kind {
        EndpointKind::Http(http) if http.reread.is_none() => http,
        EndpointKind::Http(_) | EndpointKind::Sql(_) | EndpointKind::Files(_) => return,
    };
    let mut by_id = [&http.update, &http.delete].into_iter().flatten().map(|call| call.url.to_string());
    let listed = http
        .read
        .as_ref()
        .filter(|read| read.call.method == Method::Get)
        .map(|read| read.call.url.to_string());
    let path = by_id.find(|url| url.ends_with("/{id}") || url.ends_with("({id})")).unwrap_or_else(|| {
        format!(
            "{}/{{id}}",
            listed.as_deref().and_then(|url| url.split('?').next()).unwrap_or("/path").trim_end_matches('/')
        )
    });
    let remedy = format!("Add reread: GET {path}, or whichever call reads one record.");
    if required.updates && http.update.is_some() {
        let message = "without reread, an update overwrites any edit that was made there since the run's read, and that edit is lost";
        reader.warn(yaml, message, &remedy);
    }
    if endpoint.deletes_missing {
        let message = "without reread, missing: delete takes a row that the read leaves out, such as an archived \
                       or filtered one, for deleted, and deletes it in every other system";
        reader.warn(yaml, message, &remedy);
    }
}

/// Refuses an endpoint that cannot make a write that its flow will need.
pub(super) fn check_required_writes(
    reader: &mut Reader,
    yaml: &YamlValue,
    endpoint: &Endpoint,
    required: RequiredWrites,
    deletes_remedy: &str,
) {
    let mut lacks = |what: &str, remedy: &str| reader.error(yaml, format!("{what} is missing"), remedy);
    let deactivates = required.deletes && endpoint.deactivate.is_some();
    let writes = required.creates || required.updates || required.deletes;
    match &endpoint.kind {
        EndpointKind::Http(http) => {
            if required.creates && http.create.is_none() {
                lacks("\"create\"", "Add it, like create: POST /customers.");
            }
            if (required.updates || deactivates) && http.update.is_none() {
                lacks("\"update\"", "Add it, like update: PATCH /customers/{id}.");
            }
            if required.deletes && !deactivates && http.delete.is_none() {
                reader.warn(yaml, "there is no delete call, so each delete will fail", deletes_remedy);
            }
        }
        EndpointKind::Sql(sql) if writes && sql.table.is_none() && sql.query.is_some() => {
            lacks("\"table\"", "Name the table that is written to.");
        }
        EndpointKind::Files(files) if writes => {
            let is_one_file = !files.file.contains(['*', '?', '[']);
            let extension = files.file.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
            if !is_one_file
                || !["csv", "tsv", "jsonl", "ndjson"].contains(&extension.as_str())
                || files.encoding.is_some()
            {
                reader.error(
                    yaml,
                    "this file cannot be written",
                    "Name one .csv, .tsv or .jsonl file, in UTF-8.",
                );
            }
        }
        EndpointKind::Sql(_) | EndpointKind::Files(_) => {}
    }
}
