//! The keys and words of connections and flows. `file/vocabulary.rs` says how to add one.

use crate::{
    file::{
        keys::{ManualPage, Scope, Section, Shape, TEXTS, key, words},
        vocabulary::SEPARATORS,
    },
    flow::{
        BodyEncoding, ClientAuth, Filter, JwtAlgorithm, JwtUse, Method, NewId, OAuth1Algorithm, QuoteEscape,
    },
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

pub const NEW_IDS: &[(&str, NewId)] = &[("next", NewId::Next), ("uuid", NewId::Uuid)];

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

pub const HUB_FLOW: Scope = Scope { name: "hub", phrase: "a hub flow" };
pub const DIRECT_FLOW: Scope = Scope { name: "direct", phrase: "a direct flow" };
pub const HTTP_ENDPOINT: Scope = Scope { name: "http", phrase: "an `http` connection" };
pub const SQL_ENDPOINT: Scope = Scope { name: "sql", phrase: "a `sql` connection" };
pub const FILE_ENDPOINT: Scope = Scope { name: "files", phrase: "a `files` connection" };

const FLOWS: ManualPage = ManualPage { title: "Flows", path: "guides/flows.md" };
const HUB_FLOWS: ManualPage = ManualPage { title: "Hub flows", path: "guides/hub-flows.md" };
const DIRECT_FLOWS: ManualPage = ManualPage { title: "Direct flows", path: "guides/direct-flows.md" };
const HTTP_CONNECTIONS: ManualPage = ManualPage { title: "HTTP connections", path: "reference/http.md" };
const TABLES: ManualPage = ManualPage { title: "SQL and file connections", path: "reference/tables.md" };
const CHILD_ROWS: ManualPage = ManualPage { title: "Child rows", path: "guides/child-rows.md" };
const CODES: ManualPage = ManualPage { title: "Codes and defaults", path: "guides/codes.md" };
const DELETES: ManualPage = ManualPage { title: "Deletes", path: "concepts/deletes.md" };
const CREATES: ManualPage = ManualPage { title: "Creates", path: "concepts/creates.md" };

pub static CONNECTION: Section = Section {
    name: "connection",
    title: "Connection",
    about: "A connection says how to reach one system. Give exactly one of these keys.",
    short_form: None,
    manual: &[FLOWS],
    keys: &[
        key("http", Shape::Section(&HTTP), "The system has a JSON API."),
        key("sql", Shape::Section(&SQL), "The system is a SQLite, PostgreSQL or MySQL database."),
        key("files", Shape::Section(&FILES), "The system is a folder of files."),
    ],
};

pub static HTTP: Section = Section {
    name: "http",
    title: "HTTP connection",
    about: "These settings hold for every call to the system, in every flow.",
    short_form: None,
    manual: &[HTTP_CONNECTIONS],
    keys: &[
        key("base_url", Shape::Setting, "The path of each call is added to this URL.").required(),
        key("auth", Shape::Section(&AUTH), "This says how Crosstie signs in to the system."),
        key(
            "headers",
            Shape::MapOf(&Shape::Scalar("a setting")),
            "These headers are sent with every call. One whose name suggests a credential, such as \
             `Authorization`, must be a secret.",
        ),
        key("timeout", Shape::Duration, "A call is given up if its answer has not ended within this time.")
            .default("`30s`"),
        key("concurrency", Shape::Count, "A flow makes this many calls at once, up to 64.").default("`1`"),
        key(
            "rate",
            Shape::Text,
            "All flows together make no more calls than this, such as `2/s` or `100/10s`.",
        ),
        key(
            "daily_calls",
            Shape::Count,
            "All flows together make no more calls than this in a day, counted in UTC.",
        ),
        key(
            "attempts",
            Shape::Count,
            "A call that is safe to repeat is tried this many times in all before it fails.",
        )
        .default("`5`"),
        key("response_bytes", Shape::Count, "A call fails if its answer has more bytes than this.")
            .default("`67108864` (64 MiB)"),
        key(
            "gone",
            Shape::Expression,
            "A 404 or 410 says that a row is gone only if this holds for its `status` and `body`. Give it for a \
             system that says so with a web page.",
        )
        .default("any such answer that is neither a web page nor about the route"),
        key(
            "throttled",
            Shape::Expression,
            "Some systems ask for fewer calls without using the status 429. This expression of `status` and \
             `body` recognises such an answer.",
        ),
        key(
            "error",
            Shape::Path,
            "Some systems report a failure with a 2xx status. An answer that has anything at this path is \
             not taken for a success.",
        ),
        key(
            "encoding",
            Shape::Word(|| words(ENCODINGS)),
            "Bodies are sent as JSON, or as a form with names such as `address[city]`.",
        )
        .default("`json`"),
        key(
            "clear_with",
            Shape::Text,
            "This text is sent in place of null, for a system that needs it to clear a field.",
        ),
        key(
            "quote_escape",
            Shape::Word(|| words(QUOTE_ESCAPES)),
            "This says how to escape a `'` in a value that stands between quotes in a URL, as in `name eq \
             '{name}'`. Without it, such a value fails.",
        ),
    ],
};

pub static SQL: Section = Section {
    name: "sql",
    title: "SQL connection",
    about: "Flows on this connection read and write tables.",
    short_form: None,
    manual: &[TABLES],
    keys: &[
        key(
            "url",
            Shape::Setting,
            "This is `sqlite:FILE`, `postgres://…` or `mysql://…`. A password in it must be written as \
             `${NAME}`.",
        )
        .required(),
        key(
            "timeout",
            Shape::Duration,
            "Crosstie waits this long for a lock, and two seconds longer for the server to answer.",
        )
        .default("`30s`"),
    ],
};

pub static FILES: Section = Section {
    name: "files",
    title: "File connection",
    about: "Flows on this connection read and write files, such as CSV.",
    short_form: None,
    manual: &[TABLES],
    keys: &[key("folder", Shape::Setting, "The files are in this folder.").default("the model file's folder")],
};

pub static AUTH: Section = Section {
    name: "auth",
    title: "Authentication",
    about: "Give exactly one of these keys.",
    short_form: None,
    manual: &[HTTP_CONNECTIONS],
    keys: &[
        key("bearer", Shape::Secret, "This token is sent as `Authorization: Bearer TOKEN`."),
        key("basic", Shape::Section(&BASIC), "A user and a password are sent with every call."),
        key("header", Shape::Section(&HEADER), "An API key is sent in a header that you name."),
        key(
            "oauth2",
            Shape::Section(&OAUTH2),
            "Crosstie gets access tokens from the system, and renews them.",
        ),
        key("oauth1", Shape::Section(&OAUTH1), "Each call is signed by OAuth 1.0a."),
    ],
};

pub static BASIC: Section = Section {
    name: "basic",
    title: "Basic authentication",
    about: "This is HTTP's basic authentication.",
    short_form: None,
    manual: &[HTTP_CONNECTIONS],
    keys: &[
        key(
            "user",
            Shape::Setting,
            "This is the user's name, or the API key for a system that takes it here.",
        )
        .required(),
        key(
            "password",
            Shape::Secret,
            "This is the user's password. It may be plain text if `user` comes from the environment.",
        )
        .default("empty"),
    ],
};

pub static HEADER: Section = Section {
    name: "header",
    title: "Header authentication",
    about: "An API key is sent in a header of every call.",
    short_form: None,
    manual: &[HTTP_CONNECTIONS],
    keys: &[
        key("name", Shape::Text, "This is the header's name, such as `X-Api-Key`.").required(),
        key("value", Shape::Secret, "This is the API key.").required(),
    ],
};

pub static OAUTH2: Section = Section {
    name: "oauth2",
    title: "OAuth 2",
    about: "Crosstie asks for an access token with a `refresh_token` or a `jwt`. With neither, it uses the \
            client credentials grant.",
    short_form: None,
    manual: &[HTTP_CONNECTIONS],
    keys: &[
        key("token_url", Shape::Setting, "Access tokens are requested from this URL.").required(),
        key(
            "client_id",
            Shape::Setting,
            "This is the ID that the system gave your application. It is required unless there is a `jwt`.",
        ),
        key("client_secret", Shape::Secret, "This is the secret that goes with the client ID."),
        key(
            "client_auth",
            Shape::Word(|| words(CLIENT_AUTHS)),
            "The client's ID and secret are sent in the body of the token request, or by basic \
             authentication.",
        )
        .default("`body`"),
        key("scope", Shape::Setting, "These are the permissions to ask for, as the system names them."),
        key(
            "refresh_token",
            Shape::Secret,
            "This is the first refresh token. Any later one is stored encrypted, so `CROSSTIE_SECRET_KEY` \
             must be set.",
        ),
        key(
            "header",
            Shape::Text,
            "The bare access token is sent in this header, and not in `Authorization`.",
        ),
        key("jwt", Shape::Section(&JWT), "Crosstie signs a JWT and sends it with each request for a token."),
    ],
};

pub static JWT: Section = Section {
    name: "jwt",
    title: "JWT",
    about: "This describes the signed assertion of RFC 7523.",
    short_form: None,
    manual: &[HTTP_CONNECTIONS],
    keys: &[
        key("key", Shape::Secret, "The JWT is signed with this private key, in PEM.").required(),
        key(
            "key_id",
            Shape::Setting,
            "This is sent as `kid` in the JWT's header, to tell the system which key was used.",
        ),
        key("algorithm", Shape::Word(|| words(JWT_ALGORITHMS)), "The JWT is signed by this algorithm.")
            .default("`RS256`"),
        key(
            "use",
            Shape::Word(|| words(JWT_USES)),
            "With `grant`, the JWT is exchanged for the access token. With `client_assertion`, it stands in \
             for the client's secret.",
        )
        .default("`grant`"),
        key(
            "claims",
            Shape::MapOf(&Shape::Scalar("a setting")),
            "These are the JWT's claims, such as `iss`, `sub` and `aud`. Crosstie adds `iat`, `exp` and \
             `jti`.",
        )
        .required(),
    ],
};

pub static OAUTH1: Section = Section {
    name: "oauth1",
    title: "OAuth 1",
    about: "This is OAuth 1.0a, with a token that the system has already granted.",
    short_form: None,
    manual: &[HTTP_CONNECTIONS],
    keys: &[
        key("consumer_key", Shape::Setting, "This is the key that the system gave your application.")
            .required(),
        key("consumer_secret", Shape::Secret, "This is the secret that goes with the consumer key.")
            .required(),
        key("token", Shape::Setting, "This is the token that the system has granted.").required(),
        key("token_secret", Shape::Secret, "This is the secret that goes with the token.").required(),
        key("realm", Shape::Setting, "This is sent as the realm, for a system that asks for one."),
        key("algorithm", Shape::Word(|| words(OAUTH1_ALGORITHMS)), "Calls are signed by this algorithm.")
            .default("`HMAC-SHA256`"),
    ],
};

pub static FLOW: Section = Section {
    name: "flow",
    title: "Flow",
    about: "A hub flow keeps one system in step with a domain, and has `domain` and `with`. A direct flow \
            carries items, such as orders, from one system to another, and has `from` and `to`. `crosstie \
            sync` runs a flow whether or not it has a schedule.",
    short_form: None,
    manual: &[FLOWS, HUB_FLOWS, DIRECT_FLOWS],
    keys: &[
        key("every", Shape::Duration, "`crosstie serve` runs the flow at this interval."),
        key(
            "cron",
            Shape::Text,
            "`crosstie serve` runs the flow at the times of this cron pattern, such as `\"0 6 * * *\"`. \
             Give either this or `every`.",
        ),
        key("timezone", Shape::Text, "The times of `cron` are in this IANA zone.").default("`UTC`"),
        key(
            "retry_every",
            Shape::Duration,
            "`crosstie serve` looks at the flow's deferred items again at this interval.",
        )
        .default("`60s`"),
        key(
            "domain",
            Shape::Text,
            "This is the domain to keep in step. The connection must be one of its sources.",
        )
        .required()
        .only_for(HUB_FLOW),
        key(
            "with",
            Shape::Section(&ENDPOINT),
            "This is the table, API collection or file to keep in step with the domain.",
        )
        .required()
        .only_for(HUB_FLOW),
        key(
            "fields",
            Shape::MapOf(&Shape::Section(&MAPPING)),
            "Only these fields of the domain are kept in step. Each says what the system calls it. `\"*\": same` \
             adds the fields that are not listed, under their own names.",
        )
        .default("every field, under its own name")
        .only_for(HUB_FLOW),
        key("from", Shape::Section(&ENDPOINT), "Items are read from here.").required().only_for(DIRECT_FLOW),
        key("to", Shape::Section(&ENDPOINT), "Items are written to here.").required().only_for(DIRECT_FLOW),
        key("when", Shape::Expression, "An item is discarded unless this holds for its fields.")
            .only_for(DIRECT_FLOW),
        key(
            "map",
            Shape::MapOf(&Shape::Section(&CHILD_MAP)),
            "These are the fields to send, each with an expression of the item's fields, or with the child rows \
             to make.",
        )
        .default("to send the item as it is")
        .only_for(DIRECT_FLOW),
        key(
            "cross_references",
            Shape::ListOf(&Shape::Section(&CROSS_REFERENCE)),
            "These pair the item's IDs with those of the destination, so that nothing is created twice. \
             Only a flow to files or to a webhook may have none.",
        )
        .only_for(DIRECT_FLOW),
    ],
};

pub static MAPPING: Section = Section {
    name: "mapping",
    title: "Field mapping",
    about: "A mapping says how one of the domain's fields is read from the system's rows, and written to \
            them.",
    short_form: Some("Text alone, as in `email: mail`, is short for `{field: mail}`."),
    manual: &[HUB_FLOWS, CODES, CHILD_ROWS],
    keys: &[
        key("field", Shape::Any("a field, or a list of fields"), "This is the system's name for the field. For a reference to a row whose key has several parts, list a field for each part.")
            .default("the name that the hub has for it"),
        key(
            "in",
            Shape::Expression,
            "This expression of the system's row gives the hub's value. With neither `field` nor `out` \
             beside it, the field is never written.",
        )
        .default("the value of `field`"),
        key(
            "out",
            Shape::Any("an expression, or a map from each of the system's fields to one"),
            "This gives the value to write. It may use only the hub's field that is being mapped, because \
             an update carries only what has changed.",
        )
        .default("the hub's value as it is"),
        key(
            "values",
            Shape::MapOf(&Shape::Any("a code, or a list of codes")),
            "This gives the system's code for each of the hub's values, and is used both ways. Of several codes, \
             the first is written.",
        ),
        key(
            "default",
            Shape::Any("a value, as the system writes it, or for a list `[]`"),
            "This is written where the field is empty, and reads back as empty.",
        ),
        key(
            "rows",
            Shape::Section(&ROWS),
            "The field lives in these child rows. A list is all of them, and any other field is the first. The \
             mapping's other keys are then about a child row.",
        ),
        key(
            "fields",
            Shape::MapOf(&Shape::Section(&MAPPING)),
            "For a group in `rows`, these are the members that a child row has.",
        )
        .default("every member, under its own name"),
    ],
};

pub static CHILD_MAP: Section = Section {
    name: "child_map",
    title: "Entry of a map",
    about: "An entry of a direct flow's `map` gives one field, or makes the item's child rows.",
    short_form: Some("Text alone, as in `total: net + tax`, is an expression that gives the field."),
    manual: &[DIRECT_FLOWS, CHILD_ROWS],
    keys: &[
        key("rows", Shape::Section(&ROWS), "The child rows are written here.").required(),
        key("each", Shape::Expression, "This gives a list, and each of its elements makes a row.")
            .default("one row, made from the item"),
        key(
            "map",
            Shape::MapOf(&Shape::Scalar("an expression")),
            "These are a row's fields, each with an expression of the element's fields. `parent` is the item, \
             and `value` is an element that has no fields.",
        )
        .required(),
    ],
};

pub static ROWS: Section = Section {
    name: "rows",
    title: "Child rows",
    about: "Child rows are the rows of another table or endpoint that belong to an item, such as an order's \
            lines. Over HTTP, give one of `at`, `get` and `post`.",
    short_form: None,
    manual: &[CHILD_ROWS],
    keys: &[
        key("table", Shape::Text, "This table or view has the children.").required().only_for(SQL_ENDPOINT),
        key(
            "parent",
            Shape::Any("a field, or a list with one for each part of the parent's ID"),
            "A child has its parent's ID here. A `sql` connection requires it.",
        ),
        key("id", Shape::Text, "This field holds a child's own ID.").default("the table's primary key, or `id`"),
        key(
            "where",
            Shape::Any("a map from fields to values"),
            "Only the children with these values count, and a new child gets them.",
        ),
        key("on_create", Shape::Any("a map from fields to values"), "A new child also gets these values."),
        key(
            "key",
            Shape::Any("a field, or a list of them"),
            "In a direct flow, a child that agrees with an element in these fields is updated, and not replaced.",
        ),
        key(
            "touches_parent",
            Shape::Flag,
            "Adding, changing or deleting a child always changes the parent's `since` field too, so a read need \
             not look at the children of other parents.",
        )
        .default("`false`"),
        key("new_id", Shape::Word(|| words(NEW_IDS)), "Where the database makes no IDs, a new child gets the next number or a random UUID.")
            .only_for(SQL_ENDPOINT),
        key("base64", Shape::ListOf(&Shape::Text), "These binary columns of a child are read and written as base64.")
            .only_for(SQL_ENDPOINT),
        key("at", Shape::Path, "The parent's item has its children here.").only_for(HTTP_ENDPOINT),
        key("get", Shape::Text, "A GET of this path lists the children.").only_for(HTTP_ENDPOINT),
        key("post", Shape::Text, "A POST to this path lists the children.").only_for(HTTP_ENDPOINT),
        key("body", Shape::Any("any JSON"), "This is the body of `post`.").only_for(HTTP_ENDPOINT),
        key("items", Shape::Path, "An answer has its list of children here.")
            .default("the whole answer")
            .only_for(HTTP_ENDPOINT),
        key("page", Shape::Section(&PAGE), "This says how to get the next page.").only_for(HTTP_ENDPOINT),
        key("total", Shape::Path, "An answer says here how many children all its pages have.").only_for(HTTP_ENDPOINT),
        key(
            "create",
            Shape::Section(&CALL),
            "This call creates a child. In a child's calls, `{parent}` is its parent's ID.",
        )
        .only_for(HTTP_ENDPOINT),
        key("update", Shape::Section(&CALL), "This call updates a child.").only_for(HTTP_ENDPOINT),
        key("delete", Shape::Section(&CALL), "This call deletes a child.").only_for(HTTP_ENDPOINT),
        key(
            "deleted_with_parent",
            Shape::Flag,
            "The system deletes the children with their parent. The flow then does not delete them first, so a \
             parent whose delete is refused keeps them.",
        )
        .default("`false`")
        .only_for(HTTP_ENDPOINT),
        key("partial_updates", Shape::Flag, "A PUT of a child leaves alone the fields that it is not sent.")
            .default("that of the parent's endpoint")
            .only_for(HTTP_ENDPOINT),
        key("envelope", Shape::Text, "The system wraps a child's fields in this key.").only_for(HTTP_ENDPOINT),
        key("lag", Shape::Duration, "A write to a child may stay out of the system's answers for this long.")
            .default("that of the parent's endpoint")
            .only_for(HTTP_ENDPOINT),
    ],
};

pub static CROSS_REFERENCE: Section = Section {
    name: "cross_reference",
    title: "Cross-reference",
    about: "A cross-reference pairs an ID in the flow's source with an ID in its destination. One of a \
            flow's cross-references is its subject, which is about the item itself: the item is updated if \
            that pair exists, and created if not.",
    short_form: None,
    manual: &[DIRECT_FLOWS],
    keys: &[
        key(
            "type",
            Shape::Text,
            "This names what the IDs identify, such as `order`. Flows with the same type share their pairs. \
             If it is a domain with fields, the flow can only check the hub's links.",
        )
        .required(),
        key(
            "source_field",
            Shape::Path,
            "The item has the source's ID here. With `[*]`, each element of a list is checked.",
        )
        .default("the `id` of `from`"),
        key("destination_field", Shape::Text, "The answer to a create has the new ID in this field.")
            .default("the `id` of `to`"),
        key(
            "filter",
            Shape::Word(|| words(FILTERS)),
            "`none` lets every item pass. `not_exist_only` discards an item whose pair exists, and \
             `exist_only` one whose pair does not, unless its create is on the way. `exist_only_but_defer` \
             keeps the item waiting until its pair exists.",
        )
        .default("`none`"),
        key("subject", Shape::Flag, "This cross-reference is the flow's subject.")
            .default("the first with `created_by_this_flow: true`, or else the first"),
        key(
            "created_by_this_flow",
            Shape::Flag,
            "The pair is stored once the destination has taken the item.",
        )
        .default("`true` for a subject whose filter allows a create, or else `false`"),
        key(
            "destination_id_field",
            Shape::Text,
            "The destination's ID is added to the item under this name, as when an order needs the ERP's \
             customer number.",
        ),
    ],
};

pub static ENDPOINT: Section = Section {
    name: "endpoint",
    title: "Endpoint",
    about: "An endpoint is one table, API collection or set of files in a system. Keys about writing are \
            refused in `from`, and keys about reading in `to`.",
    short_form: None,
    manual: &[HUB_FLOWS, DIRECT_FLOWS, DELETES, CREATES, HTTP_CONNECTIONS, TABLES],
    keys: &[
        key(
            "connection",
            Shape::Text,
            "This is the name of the connection that reaches the system. Leave it out in `deletions`.",
        )
        .required(),
        key(
            "id",
            Shape::Any("a field, or a list of fields"),
            "This field of a row holds the system's own ID for it. A list names the parts of a key.",
        )
        .default("`id`, or the primary key of a table that has no such column"),
        key(
            "key_field",
            Shape::Text,
            "Each create stores the other side's ID in this field, so that the row can be found if the \
             answer is lost. A hub flow whose source only receives uses `id` for it, unless it writes files \
             or webhooks.",
        ),
        key(
            "modified",
            Shape::Text,
            "This field, or this expression of the row, gives the time at which a row last changed. It tells \
             an old version of a row from a new one.",
        ),
        key(
            "omits_empty",
            Shape::Flag,
            "In a hub flow, a field that a row lacks is taken to be empty. Otherwise the hub's value is \
             left alone.",
        )
        .default("`false`"),
        key(
            "deleted",
            Shape::Expression,
            "A row for which this holds counts as deleted, as with `status == \"archived\"`.",
        ),
        key(
            "merged_into",
            Shape::Expression,
            "In a hub flow, this gives the ID of the row that a row has been merged into, and null for any \
             other row.",
        ),
        key(
            "missing",
            Shape::Word(|| words(MISSING)),
            "In a hub flow, `delete` means that a row which a complete read no longer shows has been \
             deleted.",
        )
        .default("`ignore`"),
        key(
            "since",
            Shape::Section(&SINCE),
            "Most runs then read only the rows that have changed since the last run.",
        ),
        key(
            "deletions",
            Shape::Section(&ENDPOINT),
            "In a hub flow, this is a second read, of the IDs that the system has deleted.",
        ),
        key(
            "reconcile_every",
            Shape::Duration,
            "A flow with `since` reads everything again at this interval.",
        )
        .default("`1d` for a hub flow, and never for a direct one"),
        key(
            "deactivate",
            Shape::Any("a map from fields to values"),
            "In place of a delete, the row is updated with these values, such as `{active: false}`.",
        ),
        key(
            "reactivate",
            Shape::Any("a map from fields to values"),
            "When a deactivated record is restored, its row is updated with these values.",
        ),
        key(
            "on_create",
            Shape::Any("a map from fields to values"),
            "A new row also gets these values, such as `{company: 1}`. They are never written again.",
        ),
        key(
            "idempotent",
            Shape::Flag,
            "The system honours the `Idempotency-Key` header, so a create whose answer is lost is safe to \
             send again.",
        )
        .default("`false`")
        .only_for(HTTP_ENDPOINT),
        key(
            "lag",
            Shape::Duration,
            "A new row may stay out of the system's lists and searches for this long. Files do not take \
             this key.",
        )
        .default("`0s`"),
        key(
            "find",
            Shape::Any("for HTTP, a [Look-up](#look-up) or a list of them; for SQL, a list of columns"),
            "Before a create, the flow looks for an existing row in each of these ways in turn. Files do \
             not take this key.",
        ),
        key(
            "table",
            Shape::Text,
            "This is the table or view to read and write, perhaps as `schema.table`. It is required unless \
             the flow only reads a `query`.",
        )
        .only_for(SQL_ENDPOINT),
        key(
            "create_table",
            Shape::Flag,
            "A hub flow whose source only receives makes its table, and adds a column for each new field.",
        )
        .default("`false`")
        .only_for(SQL_ENDPOINT),
        key(
            "new_id",
            Shape::Word(|| words(NEW_IDS)),
            "Where the database makes no IDs, a new row gets the next number or a random UUID.",
        )
        .only_for(SQL_ENDPOINT),
        key(
            "base64",
            Shape::ListOf(&Shape::Text),
            "These binary columns are read and written as base64, in every kind of database.",
        )
        .only_for(SQL_ENDPOINT),
        key(
            "json_text",
            Shape::ListOf(&Shape::Text),
            "These JSON columns are read and written as JSON text, so a string keeps its quotes.",
        )
        .only_for(SQL_ENDPOINT),
        key("query", Shape::Text, "This `SELECT` is read in place of the table.").only_for(SQL_ENDPOINT),
        key(
            "get",
            Shape::Text,
            "A GET of this path lists the items, as with `/customers`. A flow that reads needs this, `post` \
             or `webhook`.",
        )
        .only_for(HTTP_ENDPOINT),
        key(
            "post",
            Shape::Text,
            "A POST to this path lists the items, for a system that has a search in place of a list.",
        )
        .only_for(HTTP_ENDPOINT),
        key("body", Shape::Any("any JSON"), "This is the body of `post`. It may use `{since}` and `{page}`.")
            .only_for(HTTP_ENDPOINT),
        key("items", Shape::Path, "An answer has its list of items here.")
            .default("the whole answer")
            .only_for(HTTP_ENDPOINT),
        key(
            "total",
            Shape::Path,
            "An answer says here how many items all the pages have together. A read that brings fewer \
             deletes nothing.",
        )
        .only_for(HTTP_ENDPOINT),
        key(
            "page",
            Shape::Section(&PAGE),
            "This says how to get the next page. Without it, only one is read.",
        )
        .only_for(HTTP_ENDPOINT),
        key("create", Shape::Section(&CALL), "This call creates a row, as with `POST /customers`.")
            .only_for(HTTP_ENDPOINT),
        key("update", Shape::Section(&CALL), "This call updates a row, as with `PATCH /customers/{id}`.")
            .only_for(HTTP_ENDPOINT),
        key(
            "upsert",
            Shape::Section(&CALL),
            "This one call both creates and updates. Give it in place of `create` and `update`.",
        )
        .only_for(HTTP_ENDPOINT),
        key("delete", Shape::Section(&CALL), "This call deletes a row, as with `DELETE /customers/{id}`.")
            .only_for(HTTP_ENDPOINT),
        key(
            "list",
            Shape::Section(&LOOK_UP),
            "For a system that has no search, this lists all rows, and the flow finds a row by its \
             `key_field` among them. Give it in place of `find`.",
        )
        .only_for(HTTP_ENDPOINT),
        key(
            "merge",
            Shape::Section(&CALL),
            "This call reads one row before each update, and the changes are laid over it. Use it where \
             an update replaces the whole row. It serves as `reread` too.",
        )
        .only_for(HTTP_ENDPOINT),
        key(
            "partial_updates",
            Shape::Flag,
            "The system's PUT or upsert leaves alone the fields that it is not sent, so no `merge` is \
             needed.",
        )
        .default("`false`")
        .only_for(HTTP_ENDPOINT),
        key(
            "reread",
            Shape::Section(&CALL),
            "This call reads one row, as with `GET /customers/{id}`. A hub flow makes it before it \
             changes a row, and before it takes a row for deleted.",
        )
        .only_for(HTTP_ENDPOINT),
        key(
            "etag",
            Shape::Path,
            "A row has its ETag here. A write carries it, and so fails if someone else has changed the \
             row meanwhile.",
        )
        .default("the `ETag` header")
        .only_for(HTTP_ENDPOINT),
        key(
            "id_header",
            Shape::Text,
            "The answer to a create has the new ID in this header, such as `Location`.",
        )
        .only_for(HTTP_ENDPOINT),
        key(
            "envelope",
            Shape::Text,
            "The system wraps a row's fields in this key, as in `{\"customer\": {…}}`, both ways.",
        )
        .only_for(HTTP_ENDPOINT),
        key(
            "webhook",
            Shape::Section(&WEBHOOK),
            "Where the flow reads, it takes in the system's webhooks. Where it only writes, it sends each \
             change as a webhook.",
        )
        .only_for(HTTP_ENDPOINT),
        key(
            "file",
            Shape::Text,
            "This is the file's name. A flow that only reads may give a glob, such as `prices-*.csv`.",
        )
        .required()
        .only_for(FILE_ENDPOINT),
        key("delimiter", Shape::Text, "This character separates the cells of a row. Write `tab` for a tab.")
            .default("detected when reading, and by the file's extension when writing")
            .only_for(FILE_ENDPOINT),
        key(
            "encoding",
            Shape::Text,
            "The files are read in this encoding, such as `windows-1252`. A file that is written is always \
             UTF-8.",
        )
        .default("UTF-8")
        .only_for(FILE_ENDPOINT),
        key("sheet", Shape::Text, "This sheet of a workbook is read.")
            .default("the first visible sheet")
            .only_for(FILE_ENDPOINT),
        key("nulls", TEXTS, "A cell that holds one of these texts, such as `NULL`, is read as empty.")
            .only_for(FILE_ENDPOINT),
        key(
            "repeats",
            Shape::Word(|| words(REPEATS)),
            "This says which row counts when a file has an ID twice. With `first`, a later row that differs \
             is reported. Use `last` for a log of changes.",
        )
        .default("`first`")
        .only_for(FILE_ENDPOINT),
        key(
            "decimal_separator",
            Shape::Word(|| words(SEPARATORS)),
            "The files have this mark before the decimals of a number.",
        )
        .default("that of the source")
        .only_for(FILE_ENDPOINT),
        key(
            "raw",
            Shape::Flag,
            "Text such as `=1+1` is written as it is. Otherwise it gets a leading `'`, so that a \
             spreadsheet does not run it.",
        )
        .default("`false`")
        .only_for(FILE_ENDPOINT),
    ],
};

pub static SINCE: Section = Section {
    name: "since",
    title: "Incremental read",
    about: "An incremental read starts at the latest time of change that the flow has seen. Files cannot be \
            read in this way.",
    short_form: None,
    manual: &[FLOWS],
    keys: &[
        key("field", Shape::Text, "This field, or this expression of the row, gives the time at which a row last changed.").required(),
        key(
            "param",
            Shape::Text,
            "An HTTP read sends the time in this query parameter. It is required unless the call has \
             `{since}` in its path or body.",
        ),
        key(
            "overlap",
            Shape::Duration,
            "Each read starts this much earlier, to catch rows that were saved late.",
        )
        .default("`60s`"),
        key(
            "format",
            Shape::Text,
            "The time is sent as `rfc3339`, as `seconds` or `milliseconds` since 1970, or by a strftime \
             pattern such as `\"%Y-%m-%d %H:%M:%S\"`.",
        )
        .default("the format in which the system wrote the time"),
        key(
            "send",
            Shape::Expression,
            "An HTTP read sends the value of this expression. Its variable `since` is the time, in that format.",
        )
        .default("`since`"),
        key(
            "start",
            Shape::Scalar("a time, as the system writes it"),
            "A complete read starts from this time. It is required if the call has `{since}`.",
        ),
        key(
            "oldest_first",
            Shape::Flag,
            "The list is sorted by `field`. A read that a quota has interrupted can then go on by time, if \
             its page has expired.",
        )
        .default("`false`"),
    ],
};

pub static CALL: Section = Section {
    name: "call",
    title: "Call",
    about: "In a call's path and body, `{id}` is the system's ID for the row, `{key}` is the other \
            side's ID, and any other `{name}` is a field of the item.",
    short_form: Some("Text alone, as in `POST /customers`, is short for `{call: POST /customers}`."),
    manual: &[HTTP_CONNECTIONS],
    keys: &[
        key("call", Shape::Text, "This is the method and the path, as in `PATCH /customers/{id}`.")
            .required(),
        key(
            "body",
            Shape::Any("any JSON"),
            "This is what is sent. `\"{payload}\"` in it stands for the fields that are written.",
        )
        .default("the fields that are written"),
        key("answer", Shape::Path, "The answer has the row here.").default("the whole answer"),
        key("error", Shape::Path, "An answer that has anything at this path is a refusal."),
        key("batch", Shape::Section(&BATCH), "Several items are sent in one call."),
    ],
};

pub static BATCH: Section = Section {
    name: "batch",
    title: "Batch",
    about: "In a batch, the call's `body`, `answer` and `error` are about each item and its result.",
    short_form: None,
    manual: &[HTTP_CONNECTIONS],
    keys: &[
        key("size", Shape::Count, "One call carries at most this many items, and never more than 1,000.")
            .required(),
        key(
            "body",
            Shape::Any("any JSON"),
            "This is what is sent. `\"{items}\"` in it stands for the list of items.",
        )
        .default("the list of items"),
        key("results", Shape::Path, "The answer has its list of results here, one for each item.")
            .default("the whole answer"),
        key(
            "match_by",
            Shape::Path,
            "Each result has the same value here as its item. Give this if the results may come in another \
             order than the items.",
        ),
        key(
            "atomic",
            Shape::Flag,
            "The system keeps nothing of a batch that it refuses, so its creates are safe to send again one \
             by one.",
        )
        .default("`false`"),
    ],
};

pub static LOOK_UP: Section = Section {
    name: "look_up",
    title: "Look-up",
    about: "A look-up finds the row that a create would duplicate. It stands under an endpoint's `find` or \
            `list`. Give either `get` or `post`. Under `find`, the path or the body must use `{key}`, which \
            is the other side's ID, or a `{name}` from the item.",
    short_form: None,
    manual: &[CREATES, HTTP_CONNECTIONS],
    keys: &[
        key("get", Shape::Text, "The look-up is a GET of this path, such as `/customers?email={email}`."),
        key("post", Shape::Text, "The look-up is a POST to this path."),
        key("body", Shape::Any("any JSON"), "This is the body of `post`."),
        key("items", Shape::Path, "The answer has what was found here.").default("the whole answer"),
        key("total", Shape::Path, "The answer says here how many were found in all."),
        key(
            "page",
            Shape::Section(&PAGE),
            "This says how to get the next page. Without it, only one is read.",
        ),
        key("lag", Shape::Duration, "A new row may stay out of this look-up's results for this long.")
            .default("`0s`"),
    ],
};

pub static PAGE: Section = Section {
    name: "page",
    title: "Paging",
    about: "Give exactly one of `next_url`, `link_header`, `cursor`, `offset` and `number`.",
    short_form: Some("The word `link_header` alone is short for `{link_header: true}`."),
    manual: &[HTTP_CONNECTIONS],
    keys: &[
        key("next_url", Shape::Path, "An answer has the URL of the next page here."),
        key("link_header", Shape::Flag, "The `Link` header has the URL of the next page."),
        key("cursor", Shape::Path, "An answer has the cursor for the next page here."),
        key(
            "param",
            Shape::Text,
            "The cursor is sent in this query parameter. `cursor` needs it, unless the call has `{page}` in \
             its path or body.",
        ),
        key(
            "offset",
            Shape::Text,
            "The number of items read so far is sent in this query parameter, until a page is empty.",
        ),
        key(
            "number",
            Shape::Text,
            "The page's number is sent in this query parameter, until a page is empty.",
        ),
        key(
            "first",
            Shape::Scalar("a number, or a cursor"),
            "The first page is asked for with this number or cursor.",
        )
        .default("`1` with `number`, and nothing with `cursor`"),
        key(
            "more",
            Shape::Path,
            "An answer says here, with `true` or `false`, whether there is another page.",
        ),
        key("most", Shape::Count, "A read fails if it has not ended after this many pages.")
            .default("`100000`"),
    ],
};

pub static WEBHOOK: Section = Section {
    name: "webhook",
    title: "Webhook",
    about: "`crosstie serve` takes a flow's webhooks in at `POST /hooks/{repo}/{flow}`. Webhooks are signed \
            both ways, by the Standard Webhooks specification unless `header` says otherwise.",
    short_form: None,
    manual: &[HTTP_CONNECTIONS],
    keys: &[
        key("secret", Shape::Secret, "Webhooks are signed with this secret.").required(),
        key(
            "header",
            Shape::Text,
            "A webhook that is taken in has the HMAC-SHA256 of its body in this header.",
        ),
        key("items", Shape::Path, "A webhook that is taken in has its item, or its list of items, here.")
            .default("the whole body"),
        key("path", Shape::Text, "A webhook that is sent goes to `base_url` with this path added."),
    ],
};
