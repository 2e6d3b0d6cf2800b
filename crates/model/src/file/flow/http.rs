//! Reads the calls of an HTTP endpoint.

use std::time::Duration;

use super::{connection::header_name, endpoint::Role, values::json, vocabulary};
use crate::{
    file::{
        reader::{Options, Reader, YamlValue},
        tree::Content,
    },
    flow::{
        Batch, BodyTemplate, Call, Endpoint, HttpChildren, HttpEndpoint, Method, PageKind, Paging, Query,
        Signature, UrlTemplate, Webhook,
    },
};

const MAX_PAGES: usize = 100_000;
const MAX_BATCH_SIZE: usize = 1000;

/// If a look-up has a longer `lag` than the endpoint, `lag` is raised to that.
pub(super) fn read(reader: &mut Reader, options: &Options, role: Role, lag: &mut Duration) -> HttpEndpoint {
    let upsert = reader.optional(options, "upsert", call);
    if upsert.is_some() {
        reader.forbid(options, &["create", "update"], "beside upsert");
    }
    let merge = reader.optional(options, "merge", call);
    if options.get("find").is_some() {
        reader.forbid(options, &["list"], "beside find");
    }
    let look_ups = match options.get("find") {
        Some(yaml) if matches!(yaml.node.content, Content::List(_)) => reader.list(yaml).unwrap_or_default(),
        one => Vec::from_iter(one.cloned()),
    };
    let mut endpoint = HttpEndpoint {
        read: query(reader, options),
        upserts: upsert.is_some(),
        create: upsert.clone().or_else(|| reader.optional(options, "create", call)),
        update: upsert.or_else(|| reader.optional(options, "update", call)),
        delete: reader.optional(options, "delete", call),
        find: look_ups.iter().filter_map(|yaml| find(reader, yaml, lag)).collect(),
        has_find_by_key: false,
        has_find_by_values: false,
        list: reader.optional(options, "list", |reader, yaml| look_up(reader, yaml, lag)),
        merges: merge.is_some(),
        has_partial_updates: reader.flag(options, "partial_updates").unwrap_or(false),
        reread: merge.or_else(|| reader.optional(options, "reread", call)),
        etag: reader.optional(options, "etag", Reader::path),
        id_header: reader.optional(options, "id_header", header_name),
        envelope: reader.optional(options, "envelope", Reader::string),
        webhook: None,
    };
    endpoint.has_find_by_key = endpoint.find.iter().any(|find| find.call.asks_for("key"));
    endpoint.has_find_by_values = endpoint.find.iter().any(|find| !find.call.asks_for("key"));
    if let Some((webhook, url)) =
        reader.optional(options, "webhook", |reader, yaml| webhook(reader, yaml, role))
    {
        endpoint.webhook = Some(webhook);
        if role == Role::Destination || role == Role::Mirror {
            reader.forbid(
                options,
                &["create", "update", "upsert", "delete", "find", "merge"],
                "beside a webhook that is sent",
            );
            let post = Some(plain(Method::Post, url));
            (endpoint.create, endpoint.update, endpoint.delete) = (post.clone(), post.clone(), post);
        }
    }
    endpoint
}

/// Reads the calls of a `rows`.
pub(super) fn children(
    reader: &mut Reader,
    given @ (yaml, options): (&YamlValue, &Options),
    (parent, parent_calls): (&Endpoint, &HttpEndpoint),
) -> Option<HttpChildren> {
    reader.one_of(given, &["at", "get", "post"])?;
    let mut lag = reader.optional(options, "lag", Reader::duration).unwrap_or(parent.lag);
    let mut calls = read(reader, options, Role::Contributor, &mut lag);
    calls.has_partial_updates |= parent_calls.has_partial_updates && options.get("partial_updates").is_none();
    let has_parent = options.get("parent").is_some();
    let names_parent =
        |call: &Call| call.holes().iter().any(|hole| !["page", "payload"].contains(&hole.as_str()));
    match &calls.read {
        None if calls.create.is_some() && parent_calls.reread.is_none() => reader.error(
            yaml,
            "the children are within their parent, which cannot be read before they are written",
            "Give the flow reread: GET /path/{id}, or give rows a get in place of at.",
        ),
        Some(list) if !names_parent(&list.call) && !has_parent => reader.error(
            yaml,
            "nothing says whose children these are",
            "Put {parent} in the call, or add parent, the child's field that holds its parent's ID.",
        ),
        Some(list) if !names_parent(&list.call) && calls.create.is_some() => reader.warn(
            yaml,
            "the children of all parents are listed again for every few writes",
            "Put {parent} in the call, if the system can list the children of one.",
        ),
        _ => {}
    }
    if let Some((create, yaml)) = calls.create.as_ref().zip(options.get("create")) {
        if create.asks_for("id") {
            reader.error(yaml, "a new child has no {id} yet", "Write {parent} for its parent's ID.");
        } else if !has_parent && !create.asks_for(HttpChildren::PARENT) {
            let remedy =
                "Put {parent} in the call, or add parent, the child's field that holds its parent's ID.";
            reader.error(yaml, "a new child would not say whose it is", remedy);
        }
    }
    Some(HttpChildren {
        at: reader.optional(options, "at", Reader::path),
        calls,
        lag,
        are_deleted_with_parent: reader.flag(options, "deleted_with_parent").unwrap_or(false),
    })
}

fn plain(method: Method, url: UrlTemplate) -> Call {
    Call { method, url, body: None, answer: None, error: None, batch: None }
}

fn body(_: &mut Reader, yaml: &YamlValue) -> Option<BodyTemplate> {
    Some(BodyTemplate(json(yaml.node)))
}

fn call(reader: &mut Reader, yaml: &YamlValue) -> Option<Call> {
    if yaml.node.scalar().is_some() {
        return request_line(reader, yaml);
    }
    let options = reader.options(yaml, &vocabulary::CALL)?;
    let call = Call {
        body: reader.optional(&options, "body", body),
        answer: reader.optional(&options, "answer", Reader::path),
        error: reader.optional(&options, "error", Reader::path),
        batch: reader.optional(&options, "batch", batch),
        ..reader.required((yaml, &options), ("call", "POST /customers"), request_line)?
    };
    if call.batch.is_some() && call.url.holes().next().is_some() {
        reader.error(
            yaml,
            "a batch has many items, so its URL cannot name one's values",
            "Move them to its body.",
        );
    }
    Some(call)
}

fn request_line(reader: &mut Reader, yaml: &YamlValue) -> Option<Call> {
    let parts = reader.text(yaml)?.trim().split_once(' ').and_then(|(word, path)| {
        let (_, method) = vocabulary::METHODS.iter().find(|(known, _)| known.eq_ignore_ascii_case(word))?;
        Some((*method, path.trim_start()))
    });
    let Some((method, path)) = parts else {
        return reader.fail(yaml, "this is not a method and a path", "Write it like PATCH /customers/{id}.");
    };
    Some(plain(method, reader.url(yaml, path)?))
}

fn batch(reader: &mut Reader, yaml: &YamlValue) -> Option<Batch> {
    let options = reader.options(yaml, &vocabulary::BATCH)?;
    let body = reader.optional(&options, "body", body);
    if body.as_ref().is_some_and(|body| body.holes().iter().all(|hole| hole.as_str() != "items")) {
        reader.error(yaml, "the batch's body has no place for its items", "Put \"{items}\" in it.");
    }
    Some(Batch {
        body,
        results: reader.optional(&options, "results", Reader::path),
        match_by: reader.optional(&options, "match_by", Reader::path),
        is_atomic: reader.flag(&options, "atomic").unwrap_or(false),
        size: reader.required((yaml, &options), ("size", "100"), Reader::count)?.min(MAX_BATCH_SIZE),
    })
}

fn query(reader: &mut Reader, options: &Options) -> Option<Query> {
    let (method, yaml) = match (options.get("get"), options.get("post")) {
        (Some(yaml), _) => {
            reader.forbid(options, &["post", "body"], "beside get");
            (Method::Get, yaml)
        }
        (None, Some(yaml)) => (Method::Post, yaml),
        (None, None) => {
            reader.forbid(options, &["body", "items", "total", "page"], "without get or post");
            return None;
        }
    };
    let text = reader.text(yaml)?;
    let call =
        Call { body: reader.optional(options, "body", body), ..plain(method, reader.url(yaml, text)?) };
    let page = reader.optional(options, "page", |reader, yaml| paging(reader, yaml, &call));
    let total = reader.optional(options, "total", Reader::path);
    Some(Query { call, items: reader.optional(options, "items", Reader::path), total, page })
}

fn look_up(reader: &mut Reader, yaml: &YamlValue, lag: &mut Duration) -> Option<Query> {
    let options = reader.options(yaml, &vocabulary::LOOK_UP)?;
    reader.one_of((yaml, &options), &["get", "post"])?;
    *lag = reader.optional(&options, "lag", Reader::duration).unwrap_or_default().max(*lag);
    query(reader, &options)
}

fn find(reader: &mut Reader, yaml: &YamlValue, lag: &mut Duration) -> Option<Query> {
    let query = look_up(reader, yaml, lag)?;
    if query.call.holes().iter().all(|hole| hole.as_str() == "page") {
        let remedy = "Put {key} or an item's {field} in it, or use list.";
        reader.error(yaml, "this look-up would find the same for every item", remedy);
    }
    Some(query)
}

fn paging(reader: &mut Reader, yaml: &YamlValue, call: &Call) -> Option<Paging> {
    if yaml.node.scalar().is_some() {
        let kind = reader.word(yaml, "paging", &[("link_header", ())]).map(|()| PageKind::LinkHeader)?;
        return Some(Paging { kind, param: None, more: None, max_pages: MAX_PAGES });
    }
    let options = reader.options(yaml, &vocabulary::PAGE)?;
    let kinds = ["next_url", "link_header", "cursor", "offset", "number"];
    let (kind, param) = match reader.one_of((yaml, &options), &kinds)? {
        ("next_url", yaml) => (PageKind::NextUrl(reader.path(yaml)?), None),
        ("link_header", _) => (reader.flag(&options, "link_header")?.then_some(PageKind::LinkHeader)?, None),
        ("cursor", cursor) => {
            let param = (!call.asks_for("page"))
                .then(|| reader.required((yaml, &options), ("param", "after"), Reader::string));
            let first = options.get("first").map(|yaml| json(yaml.node));
            (PageKind::Cursor { next: reader.path(cursor)?, first }, param.flatten())
        }
        ("offset", yaml) => (PageKind::Offset, reader.string(yaml)),
        (_, yaml) => {
            let first = reader.optional(&options, "first", |reader, yaml| {
                json(yaml.node)
                    .as_u64()
                    .or_else(|| reader.fail(yaml, "this is not a page's number", "Write 0 or 1."))
            });
            (PageKind::Number { first: first.unwrap_or(1) }, reader.string(yaml))
        }
    };
    Some(Paging {
        kind,
        param: param.filter(|_| !call.asks_for("page")),
        more: reader.optional(&options, "more", Reader::path),
        max_pages: reader.optional(&options, "most", Reader::count).unwrap_or(MAX_PAGES),
    })
}

/// Also returns the path to which an outbound webhook is sent.
fn webhook(reader: &mut Reader, yaml: &YamlValue, role: Role) -> Option<(Webhook, UrlTemplate)> {
    let options = reader.options(yaml, &vocabulary::WEBHOOK)?;
    match role {
        Role::Destination | Role::Mirror => {
            reader.forbid(&options, &["header", "items"], "for a webhook that is sent")
        }
        _ => reader.forbid(&options, &["path"], "for a webhook that is taken in"),
    }
    let url = reader.optional(&options, "path", |reader, yaml| {
        let text = reader.text(yaml)?;
        reader.url(yaml, text)
    });
    let webhook = Webhook {
        signature: reader
            .optional(&options, "header", header_name)
            .map_or(Signature::StandardWebhooks, Signature::Header),
        items: reader.optional(&options, "items", Reader::path),
        secret: reader.required((yaml, &options), ("secret", "\"${WEBHOOK_SECRET}\""), Reader::secret)?,
    };
    Some((webhook, url.unwrap_or(UrlTemplate(Vec::new()))))
}
