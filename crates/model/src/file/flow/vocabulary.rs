//! The keys and words of connections and flows.

use crate::{
    file::vocabulary::{Key, SEPARATORS, Shape, key, words},
    flow::{BodyEncoding, ClientAuth, Filter, JwtAlgorithm, JwtUse, Method, OAuth1Algorithm, QuoteEscape},
};

pub const FILTERS: &[(&str, Filter)] = &[
    ("none", Filter::None),
    ("not_exist_only", Filter::NotExistOnly),
    ("exist_only", Filter::ExistOnly),
    ("exist_only_but_defer", Filter::ExistOnlyButDefer),
    ("None", Filter::None),
    ("NotExistOnly", Filter::NotExistOnly),
    ("ExistOnly", Filter::ExistOnly),
    ("ExistOnlyButDefer", Filter::ExistOnlyButDefer),
];
pub const METHODS: &[(&str, Method)] = &[
    ("GET", Method::Get),
    ("POST", Method::Post),
    ("PUT", Method::Put),
    ("PATCH", Method::Patch),
    ("DELETE", Method::Delete),
];
pub const MISSING: &[(&str, bool)] = &[("ignore", false), ("delete", true)];
pub const REPEATS: &[(&str, bool)] = &[("first", false), ("last", true)];
pub const ENCODINGS: &[(&str, BodyEncoding)] = &[("json", BodyEncoding::Json), ("form", BodyEncoding::Form)];
pub const QUOTE_ESCAPES: &[(&str, QuoteEscape)] =
    &[("backslash", QuoteEscape::Backslash), ("double", QuoteEscape::Double)];
pub const CLIENT_AUTHS: &[(&str, ClientAuth)] = &[("body", ClientAuth::Body), ("basic", ClientAuth::Basic)];
pub const JWT_ALGORITHMS: &[(&str, JwtAlgorithm)] =
    &[("RS256", JwtAlgorithm::Rs256), ("PS256", JwtAlgorithm::Ps256), ("ES256", JwtAlgorithm::Es256)];
pub const JWT_USES: &[(&str, JwtUse)] =
    &[("grant", JwtUse::Grant), ("client_assertion", JwtUse::ClientAssertion)];
pub const OAUTH1_ALGORITHMS: &[(&str, OAuth1Algorithm)] =
    &[("HMAC-SHA256", OAuth1Algorithm::HmacSha256), ("HMAC-SHA1", OAuth1Algorithm::HmacSha1)];

/// The schema's definitions that are plain objects.
pub const OBJECTS: &[(&str, &[Key])] = &[
    ("connection", CONNECTION),
    ("http", HTTP),
    ("sql", SQL),
    ("files", FILES),
    ("auth", AUTH),
    ("basic", BASIC),
    ("header", HEADER),
    ("oauth2", OAUTH2),
    ("jwt", JWT),
    ("oauth1", OAUTH1),
    ("flow", FLOW),
    ("cross_reference", CROSS_REFERENCE),
    ("endpoint", ENDPOINT),
    ("since", SINCE),
    ("batch", BATCH),
    ("look_up", LOOK_UP),
    ("webhook", WEBHOOK),
];

/// Those that have a short form, as text.
pub const OBJECTS_OR_TEXT: &[(&str, &[Key])] = &[("mapping", MAPPING), ("call", CALL), ("page", PAGE)];

pub const CONNECTION: &[Key] = &[
    key("http", Shape::One("http"), "A JSON API."),
    key("sql", Shape::One("sql"), "A SQLite, PostgreSQL or MySQL database."),
    key("files", Shape::One("files"), "A folder of files."),
];

pub const HTTP: &[Key] = &[
    key("base_url", Shape::Text, "What every call's path is added to."),
    key("auth", Shape::One("auth"), "How calls prove who makes them."),
    key("headers", Shape::MapOf("scalar"), "Sent with every call."),
    key("timeout", Shape::Text, "How long one call may take. The default is 30s."),
    key("concurrency", Shape::Count, "How many calls a flow makes at once. The default is 1."),
    key("rate", Shape::Text, "The most calls that all flows together make in a time, such as 100/10s."),
    key("daily_calls", Shape::Count, "The most calls in a day (UTC), of all runs together."),
    key("attempts", Shape::Count, "How often a call that is safe to repeat is made. The default is 5."),
    key("response_bytes", Shape::Count, "The limit on an answer. The default is 64 MiB."),
    key("throttled", Shape::Text, "A CEL expression of status and body: an answer that means 429."),
    key("error", Shape::Text, "Where an answer with a 2xx status tells of a failure."),
    key("encoding", Shape::Word(|| words(ENCODINGS)), "How bodies are sent. The default is json."),
    key("clear_with", Shape::Text, "The text that is sent in place of null."),
    key("quote_escape", Shape::Word(|| words(QUOTE_ESCAPES)), "How a ' is written in '{value}' in a URL."),
];

pub const SQL: &[Key] = &[
    key("url", Shape::Text, "sqlite:FILE, postgres://… or mysql://…."),
    key(
        "timeout",
        Shape::Text,
        "How long to wait for a lock, or for the server to answer. The default is 30s.",
    ),
];

pub const FILES: &[Key] =
    &[key("folder", Shape::Text, "Where the files are. The default is the model's folder.")];

pub const AUTH: &[Key] = &[
    key("bearer", Shape::Text, "A token."),
    key("basic", Shape::One("basic"), "A user and a password."),
    key("header", Shape::One("header"), "A key in a header."),
    key("oauth2", Shape::One("oauth2"), "Client credentials, a signed JWT or a refresh token."),
    key("oauth1", Shape::One("oauth1"), "OAuth 1.0a, with a token that has been granted."),
];

pub const BASIC: &[Key] =
    &[key("user", Shape::Text, "The user."), key("password", Shape::Text, "The password.")];

pub const HEADER: &[Key] = &[key("name", Shape::Text, "The header."), key("value", Shape::Text, "The key.")];

pub const OAUTH2: &[Key] = &[
    key("token_url", Shape::Text, "Where access tokens are had."),
    key("client_id", Shape::Text, "The client."),
    key("client_secret", Shape::Text, "Its secret."),
    key("client_auth", Shape::Word(|| words(CLIENT_AUTHS)), "Where those two are sent. The default is body."),
    key("scope", Shape::Text, "What is asked for."),
    key("refresh_token", Shape::Text, "The first refresh token."),
    key("header", Shape::Text, "The header that takes the bare access token, in place of Authorization."),
    key("jwt", Shape::One("jwt"), "An assertion to sign."),
];

pub const JWT: &[Key] = &[
    key("key", Shape::Text, "The private key, in PEM."),
    key("key_id", Shape::Text, "The header kid."),
    key("algorithm", Shape::Word(|| words(JWT_ALGORITHMS)), "The default is RS256."),
    key("use", Shape::Word(|| words(JWT_USES)), "What the assertion stands for. The default is grant."),
    key("claims", Shape::MapOf("scalar"), "Such as iss, sub and aud. iat, exp and jti are added."),
];

pub const OAUTH1: &[Key] = &[
    key("consumer_key", Shape::Text, "The client."),
    key("consumer_secret", Shape::Text, "Its secret."),
    key("token", Shape::Text, "The token."),
    key("token_secret", Shape::Text, "Its secret."),
    key("realm", Shape::Text, "The realm, where the server wants one."),
    key("algorithm", Shape::Word(|| words(OAUTH1_ALGORITHMS)), "The default is HMAC-SHA256."),
];

pub const FLOW: &[Key] = &[
    key("every", Shape::Text, "How often `serve` runs it, such as 5m."),
    key("cron", Shape::Text, "When `serve` runs it, such as 0 6 * * *."),
    key("timezone", Shape::Text, "The IANA zone of cron. The default is UTC."),
    key("retry_every", Shape::Text, "How often `serve` looks again at deferred items. The default is 60s."),
    key("domain", Shape::Text, "For a hub flow: the domain."),
    key("with", Shape::One("endpoint"), "For a hub flow: what is kept in step with the domain."),
    key("fields", Shape::MapOf("mapping"), "For a hub flow: their name for each field that is kept in step."),
    key("from", Shape::One("endpoint"), "For a direct flow: where items come from."),
    key("to", Shape::One("endpoint"), "For a direct flow: where they go."),
    key("when", Shape::Text, "For a direct flow: a CEL expression. Other items are discarded."),
    key("map", Shape::MapOf("scalar"), "For a direct flow: a CEL expression for each field that is sent."),
    key("cross_references", Shape::ListOf("cross_reference"), "For a direct flow: the IDs that guard it."),
];

pub const MAPPING: &[Key] = &[
    key("field", Shape::Text, "Their field."),
    key("in", Shape::Text, "A CEL expression of their fields, which gives the hub's."),
    key("out", Shape::Any, "A CEL expression of the hub's field, or one for each of several of theirs."),
];

pub const CROSS_REFERENCE: &[Key] = &[
    key("type", Shape::Text, "What the IDs are of: a domain, declared or not."),
    key("source_field", Shape::Text, "The item's field that holds the source's ID. The default is id."),
    key("destination_field", Shape::Text, "The answer's field that holds the new ID. The default is id."),
    key("filter", Shape::Word(|| words(FILTERS)), "Which items pass. The default is none: all."),
    key("subject", Shape::Flag, "Whether this one decides between a create and an update."),
    key("created_by_this_flow", Shape::Flag, "Whether it is stored once the destination has the item."),
    key("destination_id_field", Shape::Text, "The name under which the destination's ID is added."),
];

pub const ENDPOINT: &[Key] = &[
    key("connection", Shape::Text, "The connection."),
    key("id", Shape::Text, "Their ID field. The default is id."),
    key("key_field", Shape::Text, "Their field that keeps the other side's ID."),
    key("modified", Shape::Text, "Their time of change."),
    key("omits_empty", Shape::Flag, "Whether a field that a row lacks is empty, rather than unknown."),
    key("deleted", Shape::Text, "A CEL expression that holds for a deleted item."),
    key(
        "merged_into",
        Shape::Text,
        "For a hub flow: a CEL expression that gives a merged row's survivor's ID.",
    ),
    key("missing", Shape::Word(|| words(MISSING)), "What absence from a complete read means."),
    key("since", Shape::One("since"), "Reads only what has changed."),
    key("deletions", Shape::One("endpoint"), "A read of what has been deleted."),
    key(
        "reconcile_every",
        Shape::Text,
        "How often a flow with since reads everything. For a hub flow the default is 1d.",
    ),
    key("deactivate", Shape::Any, "The fields to update in place of a delete."),
    key("reactivate", Shape::Any, "The fields that undo deactivate, when a record is restored."),
    key("idempotent", Shape::Flag, "Whether repeating a create, with its Idempotency-Key, is safe."),
    key("lag", Shape::Text, "How long a new record may stay unseen. The default is 0s."),
    key("find", Shape::Any, "Look-ups before a create: calls for HTTP, columns for SQL."),
    key("table", Shape::Text, "For SQL: the table."),
    key("query", Shape::Text, "For SQL: a SELECT to read instead."),
    key("get", Shape::Text, "For HTTP: the path that lists items."),
    key("post", Shape::Text, "For HTTP: the path that searches for them."),
    key("body", Shape::Any, "For HTTP: what post sends."),
    key("items", Shape::Text, "For HTTP: where an answer has its items."),
    key("total", Shape::Text, "For HTTP: where an answer says how many items there are in all."),
    key("page", Shape::One("page"), "For HTTP: how to get the next page."),
    key("create", Shape::One("call"), "For HTTP: such as POST /customers."),
    key("update", Shape::One("call"), "For HTTP: such as PATCH /customers/{id}."),
    key("upsert", Shape::One("call"), "For HTTP: one call in place of create and update."),
    key("delete", Shape::One("call"), "For HTTP: such as DELETE /customers/{id}."),
    key("list", Shape::One("look_up"), "For HTTP: reads every key once a run, in place of find."),
    key("merge", Shape::One("call"), "For HTTP: reads the record that an update is laid over."),
    key(
        "partial_updates",
        Shape::Flag,
        "For HTTP: a PUT or an upsert leaves alone the fields that it does not carry.",
    ),
    key(
        "reread",
        Shape::One("call"),
        "For HTTP: reads one record, before a flow changes it or takes it for deleted.",
    ),
    key("etag", Shape::Text, "For HTTP: the field that holds the ETag, where no header does."),
    key("id_header", Shape::Text, "For HTTP: the header that gives a new ID, such as Location."),
    key("envelope", Shape::Text, "For HTTP: the key that a record's fields are wrapped in."),
    key("webhook", Shape::One("webhook"), "For HTTP: signed webhooks, taken in or sent out."),
    key("file", Shape::Text, "For files: a name, or for reading a glob."),
    key("delimiter", Shape::Text, "For files: one character, or tab."),
    key("encoding", Shape::Text, "For files that are read: such as windows-1252."),
    key("sheet", Shape::Text, "For files: a workbook's sheet."),
    key("nulls", Shape::Texts, "For files: texts that stand for an empty value."),
    key(
        "repeats",
        Shape::Word(|| words(REPEATS)),
        "For files that are read: which row of a repeated ID stands. The default is first.",
    ),
    key(
        "decimal_separator",
        Shape::Word(|| words(SEPARATORS)),
        "For files: the mark before a number's decimals.",
    ),
    key("raw", Shape::Flag, "For files: write text that a spreadsheet would run as it is."),
];

pub const SINCE: &[Key] = &[
    key("field", Shape::Text, "The items' time of change."),
    key("param", Shape::Text, "For HTTP: the query parameter, where the call has no {since}."),
    key("overlap", Shape::Text, "How much is read again. The default is 60s."),
    key(
        "format",
        Shape::Text,
        "rfc3339, seconds, milliseconds or a strftime pattern. The default is as it was read.",
    ),
    key("start", Shape::Scalar, "Where a complete read starts."),
    key(
        "oldest_first",
        Shape::Flag,
        "The list is sorted by field, so a read whose page has expired can go on by time.",
    ),
];

pub const CALL: &[Key] = &[
    key("call", Shape::Text, "A method and a path."),
    key("body", Shape::Any, "What is sent, with {payload}, {id}, {key} or an item's {field} as values."),
    key("answer", Shape::Text, "Where the answer has the record."),
    key("error", Shape::Text, "Where it tells of a refusal."),
    key("batch", Shape::One("batch"), "Sends several items in one call."),
];

pub const BATCH: &[Key] = &[
    key("size", Shape::Count, "The most items in one call."),
    key("body", Shape::Any, "What is sent, with {items}."),
    key("results", Shape::Text, "Where the answer has a result for each item."),
    key("match_by", Shape::Text, "A field that a result shares with its item, if they come in any order."),
    key("atomic", Shape::Flag, "Whether the server keeps nothing of a batch that it refuses."),
];

pub const LOOK_UP: &[Key] = &[
    key("get", Shape::Text, "The path, with {key} or an item's {field}."),
    key("post", Shape::Text, "The path of a search."),
    key("body", Shape::Any, "What post sends."),
    key("items", Shape::Text, "Where the answer has what was found."),
    key("total", Shape::Text, "Where it says how many were found in all."),
    key("page", Shape::One("page"), "How to get the next page."),
    key("lag", Shape::Text, "How long a new record may stay unseen. The default is 0s."),
];

pub const PAGE: &[Key] = &[
    key("next_url", Shape::Text, "Where an answer has the next page's URL."),
    key("link_header", Shape::Flag, "The Link header has it."),
    key("cursor", Shape::Text, "Where an answer has the next cursor."),
    key("param", Shape::Text, "The query parameter for the cursor, where the call has no {page}."),
    key("offset", Shape::Text, "The query parameter for the number of items read so far."),
    key("number", Shape::Text, "The query parameter for the page's number."),
    key("first", Shape::Scalar, "The first page's number (the default is 1), or its cursor."),
    key("more", Shape::Text, "Where an answer says whether there is another page."),
    key("most", Shape::Count, "The limit on pages in one read. The default is 100000."),
];

pub const WEBHOOK: &[Key] = &[
    key("secret", Shape::Text, "What webhooks are signed with."),
    key(
        "header",
        Shape::Text,
        "Inbound: the header with the body's HMAC-SHA256. The default is Standard Webhooks.",
    ),
    key("items", Shape::Text, "Inbound: where the body has its item or items."),
    key("path", Shape::Text, "Outbound: what is added to base_url."),
];
