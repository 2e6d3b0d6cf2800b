//! An endpoint: what a flow reads or writes within one connection. `capabilities.rs` says what each kind can
//! do.

use std::time::Duration;

use serde_json::Value as Json;

use super::{BodyTemplate, ChangeTime, ChildRows, Connection, Path, Setting, UrlTemplate};
use crate::{ExpressionError, Formula, locale::DecimalSeparator};

/// One table, API collection or set of files.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub connection: Connection,
    /// The field that holds an item's ID. If there are `id_parts`, the connector adds it.
    pub id: Path,
    /// The fields that make up the ID, where that is no field of its own.
    pub id_parts: Vec<Path>,
    /// Whether the model gives `id`, rather than leaving it to the default.
    pub has_explicit_id: bool,
    /// The field in which a row keeps the other side's ID, which is called its key.
    pub key_field: Option<Path>,
    pub modified: Option<ChangeTime>,
    /// A field that a row lacks is empty, rather than unknown.
    pub omits_empty: bool,
    pub deleted: Option<Formula>,
    /// Gives the survivor's ID for a row that has been merged into another, and null or blank for any other row.
    pub merged_into: Option<Formula>,
    /// `missing: delete`: a row that a complete read does not show has been deleted.
    pub deletes_missing: bool,
    pub since: Option<Since>,
    pub deletions: Option<Box<Deletions>>,
    pub reconcile_every: Option<Duration>,
    /// The update that is sent in place of a delete.
    pub deactivate: Option<Json>,
    pub reactivate: Option<Json>,
    /// Values for a new row, where its payload has none.
    pub on_create: Vec<(Path, Json)>,
    /// These are declared among the flow's `fields` or `map`.
    pub children: Vec<ChildRows>,
    /// Repeating a create makes nothing new.
    pub idempotent: bool,
    /// How long a new row may stay out of the system's lists and searches.
    pub lag: Duration,
    pub kind: EndpointKind,
}

/// A read of what has been deleted. Its endpoint has an `id`, and perhaps a `since`.
#[derive(Clone, Debug)]
pub struct Deletions(pub Endpoint);

#[derive(Clone, Debug)]
pub struct Since {
    pub field: ChangeTime,
    /// The query parameter that carries the time, where the call has no `{since}`.
    pub param: Option<String>,
    pub overlap: Duration,
    /// Where a complete read starts.
    pub start: Option<Json>,
    /// Without it, the time is sent in the format in which the system wrote it.
    pub format: Option<TimeFormat>,
    /// Makes what an HTTP read sends from the variable `since`, which is the time in that format.
    pub send: Option<Formula>,
    /// The list is sorted by `field`.
    pub is_oldest_first: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TimeFormat {
    /// A count since 1970, in units of this many microseconds.
    Count(i64),
    /// A pattern for `strftime`, applied in the source's time zone.
    Pattern(String),
    Rfc3339,
}

#[derive(Clone, Debug)]
pub enum EndpointKind {
    Http(Box<HttpEndpoint>),
    Sql(SqlEndpoint),
    Files(FileEndpoint),
}

#[derive(Clone, Debug, Default)]
pub struct HttpEndpoint {
    pub read: Option<Query>,
    pub create: Option<Call>,
    pub update: Option<Call>,
    pub delete: Option<Call>,
    /// Both `create` and `update` are the one call that does either.
    pub upserts: bool,
    /// The look-ups before a create, which are tried in turn.
    pub find: Vec<Query>,
    /// Some call in `find` has `{key}`.
    pub(crate) has_find_by_key: bool,
    /// Some call in `find` has no `{key}`.
    pub(crate) has_find_by_values: bool,
    /// Lists all rows, to find them by their keys. It stands in place of `find`.
    pub list: Option<Query>,
    /// Reads one record.
    pub reread: Option<Call>,
    /// An update is laid over what `reread` gives.
    pub merges: bool,
    /// A PUT or an upsert leaves alone the fields that it does not carry.
    pub has_partial_updates: bool,
    /// A record's field that holds its ETag, where no header does.
    pub etag: Option<Path>,
    pub id_header: Option<String>,
    pub envelope: Option<String>,
    pub webhook: Option<Webhook>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Get,
    Post,
    Put,
    Patch,
    Delete,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    pub url: UrlTemplate,
    pub body: Option<BodyTemplate>,
    /// Where the answer has the record.
    pub answer: Option<Path>,
    /// Where the answer reports a refusal.
    pub error: Option<Path>,
    pub batch: Option<Batch>,
}

#[derive(Clone, Debug)]
pub struct Batch {
    pub size: usize,
    /// The body, with `{items}` in it. Without one, the body is the list of items.
    pub body: Option<BodyTemplate>,
    /// Where the answer has its list of results. Without it, the whole answer is that list.
    pub results: Option<Path>,
    /// A field that each result has in common with what was sent, where results come in any order.
    pub match_by: Option<Path>,
    /// The server keeps nothing of a batch that it refuses.
    pub is_atomic: bool,
}

/// A call that answers with a list of items.
#[derive(Clone, Debug)]
pub struct Query {
    pub call: Call,
    pub items: Option<Path>,
    /// Where an answer says how many items all the pages have together.
    pub total: Option<Path>,
    pub page: Option<Paging>,
}

#[derive(Clone, Debug)]
pub struct Paging {
    pub kind: PageKind,
    /// The query parameter that takes the cursor or number, where the call has no `{page}`.
    pub param: Option<String>,
    /// Where an answer says whether there is another page.
    pub more: Option<Path>,
    pub max_pages: usize,
}

#[derive(Clone, Debug)]
pub enum PageKind {
    NextUrl(Path),
    LinkHeader,
    Cursor { next: Path, first: Option<Json> },
    Offset,
    Number { first: u64 },
}

#[derive(Clone, Debug)]
pub struct Webhook {
    pub secret: Setting,
    pub signature: Signature,
    /// Where an inbound body has its items.
    pub items: Option<Path>,
}

#[derive(Clone, Debug)]
pub enum Signature {
    StandardWebhooks,
    /// HMAC-SHA256 of the body, in this header.
    Header(String),
}

#[derive(Clone, Debug)]
pub struct SqlEndpoint {
    pub table: Option<String>,
    pub query: Option<String>,
    /// The columns by which a row is looked for before a create. They are tried in turn, after `key_field`.
    pub find: Vec<String>,
    /// The flow makes the table, and adds a column for each new field.
    pub creates_table: bool,
    pub new_id: Option<NewId>,
    /// The binary columns whose values travel as base64, whatever the database's own spelling.
    pub base64: Vec<String>,
    /// The JSON columns whose values travel as JSON text, even if they are no objects or lists.
    pub json_text: Vec<String>,
}

/// How a flow makes the ID of a new row, where the database makes none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NewId {
    /// One more than the highest in the table.
    Next,
    Uuid,
}

#[derive(Clone, Debug)]
pub struct FileEndpoint {
    /// The file's name. A flow that only reads may give a glob.
    pub file: String,
    pub delimiter: Option<String>,
    pub encoding: Option<String>,
    pub sheet: Option<String>,
    pub nulls: Vec<String>,
    /// `repeats: last`: of several rows with one ID the last counts, as in a log of changes.
    pub last_repeat_wins: bool,
    /// It overrides the source's own separator.
    pub decimal_separator: Option<DecimalSeparator>,
    /// Text that a spreadsheet would run is written as it is.
    pub raw: bool,
    /// This depends on the whole flow, so it is filled in after that has been read.
    pub columns: crate::ColumnUse,
}

impl Method {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get => "GET",
            Self::Post => "POST",
            Self::Put => "PUT",
            Self::Patch => "PATCH",
            Self::Delete => "DELETE",
        }
    }
}

impl Call {
    /// Every `{name}` in its URL and its body.
    pub fn holes(&self) -> Vec<Path> {
        self.url.holes().cloned().chain(self.body.iter().flat_map(BodyTemplate::holes)).collect()
    }

    pub fn asks_for(&self, name: &str) -> bool {
        self.holes().iter().any(|hole| hole.as_str() == name)
    }
}

impl Paging {
    /// Whether pages are counted from the start of the list, so that adding or deleting a row shifts all the
    /// later ones.
    pub fn can_shift(&self) -> bool {
        matches!(self.kind, PageKind::Offset | PageKind::Number { .. })
    }
}

impl HttpEndpoint {
    /// Many servers make the record that a PUT names, if they lack it.
    #[inline]
    pub(super) fn update_may_create(&self) -> bool {
        self.update.as_ref().is_some_and(|update| self.upserts || update.method == Method::Put)
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        let queries = self.read.iter().chain(&self.find).chain(&self.list).map(|query| &query.call);
        queries.chain([&self.create, &self.update, &self.delete, &self.reread].into_iter().flatten())
    }
}

impl Endpoint {
    pub fn children_named(&self, name: &str) -> Option<&ChildRows> {
        self.children.iter().find(|children| children.name == name)
    }

    /// Whether a read by `since` could miss a change, because it was made to a child alone.
    pub fn has_unstamped_children(&self) -> bool {
        self.children.iter().any(|children| !children.read.is_empty() && !children.touches_parent)
    }

    /// Returns `names` and the fields that the endpoint's own settings read, each once. Child rows are no field.
    pub fn fields_read<'n>(&'n self, names: impl Iterator<Item = &'n str>) -> Vec<String> {
        let names = names.filter(|name| self.children_named(name).is_none());
        let expanded = |name: &'n str| match self.id_parts.is_empty() || name != self.id.as_str() {
            true => vec![name],
            false => self.id_parts.iter().map(Path::root).collect(),
        };
        distinct(names.flat_map(expanded).chain(self.formulas().flat_map(Formula::variables)))
    }

    /// What the endpoint's own settings compute from a row.
    fn formulas(&self) -> impl Iterator<Item = &Formula> {
        let times = self.modified.iter().chain(self.since.as_ref().map(|since| &since.field));
        times.map(ChangeTime::formula).chain(&self.deleted).chain(&self.merged_into)
    }

    /// Whether one of these formulas, or of the endpoint's own, uses the whole `item` and so may read any
    /// field.
    pub fn reads_any_field<'f>(&'f self, formulas: impl Iterator<Item = &'f Formula>) -> bool {
        formulas.chain(self.formulas()).any(Formula::names_whole_item)
    }

    /// Returns `names` and the fields that the endpoint's own settings write, each once. Child rows are no field.
    pub fn fields_written<'n>(&'n self, names: impl Iterator<Item = &'n str>) -> Vec<String> {
        let deactivated = self
            .deactivate
            .iter()
            .chain(&self.reactivate)
            .filter_map(Json::as_object)
            .flat_map(|fields| fields.keys());
        let names = names.filter(|name| self.children_named(name).is_none());
        let constants = self.on_create.iter().map(|(field, _)| field.root());
        distinct(names.chain(deactivated.map(String::as_str)).chain(constants))
    }

    /// Whether the row counts as deleted. One that has none of the fields which `deleted` names does not,
    /// even if the expression would hold for nulls, as `status != "active"` does.
    pub fn is_deleted(&self, item: &Json) -> Result<bool, ExpressionError> {
        // A file that is a log of changes marks a delete in `_op`, and leaves its other cells empty. Taken
        // for an update, that row would clear every field of its record.
        if self.deleted.is_none() && self.capabilities().op_column_marks_deletes {
            return Ok(item["_op"].as_str().is_some_and(|op| op.trim().eq_ignore_ascii_case("delete")));
        }
        self.deleted
            .as_ref()
            .filter(|deleted| deleted.applies_to(item))
            .map_or(Ok(false), |deleted| deleted.holds(item))
    }
}

fn distinct<'n>(names: impl Iterator<Item = &'n str>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    names.filter(|name| seen.insert(*name)).map(String::from).collect()
}
