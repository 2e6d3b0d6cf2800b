//! What each kind of endpoint can do, and in which ways it may mislead.
//!
//! Flows and the engine never ask whether an endpoint is HTTP, SQL or files. They ask for one of these
//! facts. Every match here names each kind, and [`Capabilities`] has no default, so a new kind does not
//! compile until it has answered every question.

use serde_json::{Value as Json, json};

use super::{Call, ConnectionKind, Endpoint, EndpointKind, HttpEndpoint, Path, SqlEndpoint, Webhook};

/// The facts about an endpoint that decide how a flow may use it, and what its answers prove.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    // Reading a list.
    /// It can be asked for its items. A system that only sends webhooks cannot.
    pub is_readable: bool,
    /// A read says how many items there are in all.
    pub states_total: bool,
    /// One read may show a row twice, as when pages shift under it.
    pub list_may_repeat_rows: bool,
    /// A list may be behind the rows themselves, as a search index is.
    pub list_may_lag: bool,
    /// Each read gives old versions of an item again beside the new, as yesterday's file is read beside today's.
    pub keeps_old_versions: bool,
    /// When a flow needs one row for each ID, an ID with two rows stops it.
    pub refuses_repeated_ids: bool,
    /// Unless the model gives `deleted`, a row whose `_op` is `delete` is a deleted one.
    pub op_column_marks_deletes: bool,
    /// Values come from typed columns, so a column may give a boolean for an integer field, or JSON for a
    /// text field.
    pub has_typed_columns: bool,

    // Reading one row.
    /// One row can be read by its ID.
    pub can_reread: bool,
    /// A row can always be read by its ID, and then has the same filter and the same fields as in a list.
    pub reread_matches_list: bool,
    /// A wrong setting, such as a mistyped URL, can make a read by ID answer with another row.
    pub reread_may_give_wrong_row: bool,

    // Looking for a row before it is created.
    /// It has some way to look for a row that a create would duplicate.
    pub has_look_up: bool,
    /// A row can be looked for by its key alone, which is the other side's ID.
    pub finds_by_key: bool,
    /// It has a call that looks for one row by its key.
    pub has_call_for_key: bool,
    /// It has a call that looks for one row by its values.
    pub has_call_for_values: bool,
    /// The look-up only compares the key's column, which may take `a1` and `A1` for equal.
    pub finds_only_by_key_column: bool,

    // Writing.
    /// As a destination, it makes no IDs of its own, and knows each item by the ID that its sender gave it.
    pub uses_senders_ids: bool,
    /// A create makes nothing new even if it is repeated by a hub that was restored from a backup.
    pub can_repeat_forgotten_create: bool,
    /// A create may update a row that exists, and answer with that row's ID.
    pub create_may_return_existing: bool,
    /// An update of a row that is gone may make that row again, as a PUT often does.
    pub update_may_create: bool,
    /// An update may erase the fields that it does not carry.
    pub update_may_erase_fields: bool,
    /// Deleting a row may delete the rows that refer to it.
    pub may_cascade: bool,

    // What the answer to a write proves.
    /// If the answer shows a row, that was read back from the system, and is no mere echo of the request.
    pub answer_is_read_back: bool,
    /// If an update succeeds and its answer shows no row, the row has left what the flow reads.
    pub empty_answer_means_missing: bool,
    /// A write that was answered with an error may have been made all the same.
    pub failed_write_may_be_made: bool,
    /// A write may still be carried out after the process that sent it has been killed.
    pub write_may_outlive_sender: bool,
}

impl Endpoint {
    /// This allocates nothing, so it may be asked for each row.
    #[inline]
    pub fn capabilities(&self) -> Capabilities {
        match &self.kind {
            EndpointKind::Http(http) => self.of_http(http),
            EndpointKind::Sql(sql) => self.of_sql(sql),
            EndpointKind::Files(_) => OF_FILES,
        }
    }

    #[inline]
    fn of_http(&self, http: &HttpEndpoint) -> Capabilities {
        Capabilities {
            is_readable: http.read.is_some(),
            states_total: http.read.as_ref().is_some_and(|read| read.total.is_some()),
            list_may_repeat_rows: true,
            list_may_lag: true,
            keeps_old_versions: false,
            refuses_repeated_ids: false,
            op_column_marks_deletes: false,
            has_typed_columns: false,

            can_reread: http.reread.is_some(),
            reread_matches_list: false,
            reread_may_give_wrong_row: true,

            has_look_up: !http.find.is_empty() || http.list.is_some(),
            finds_by_key: http.has_find_by_key || http.list.is_some() && self.key_field.is_some(),
            has_call_for_key: http.has_find_by_key,
            has_call_for_values: http.has_find_by_values,
            finds_only_by_key_column: false,

            uses_senders_ids: http.webhook.is_some(),
            can_repeat_forgotten_create: http.webhook.is_some() || self.idempotent && http.upserts,
            create_may_return_existing: true,
            update_may_create: http.update_may_create(),
            update_may_erase_fields: http.update_may_create() && !http.merges && !http.has_partial_updates,
            may_cascade: true,

            answer_is_read_back: false,
            empty_answer_means_missing: false,
            failed_write_may_be_made: true,
            write_may_outlive_sender: true,
        }
    }

    #[inline]
    fn of_sql(&self, sql: &SqlEndpoint) -> Capabilities {
        Capabilities {
            is_readable: true,
            states_total: false,
            list_may_repeat_rows: false,
            list_may_lag: false,
            keeps_old_versions: false,
            refuses_repeated_ids: true,
            op_column_marks_deletes: false,
            has_typed_columns: true,

            can_reread: true,
            reread_matches_list: true,
            reread_may_give_wrong_row: false,

            has_look_up: self.key_field.is_some() || !sql.find.is_empty(),
            finds_by_key: self.key_field.is_some(),
            has_call_for_key: false,
            has_call_for_values: false,
            finds_only_by_key_column: sql.find.is_empty(),

            uses_senders_ids: false,
            can_repeat_forgotten_create: false,
            create_may_return_existing: false,
            update_may_create: false,
            update_may_erase_fields: false,
            may_cascade: true,

            answer_is_read_back: true,
            empty_answer_means_missing: true,
            failed_write_may_be_made: false,
            write_may_outlive_sender: false,
        }
    }
}

const OF_FILES: Capabilities = Capabilities {
    is_readable: true,
    states_total: false,
    list_may_repeat_rows: false,
    list_may_lag: false,
    keeps_old_versions: true,
    refuses_repeated_ids: false,
    op_column_marks_deletes: true,
    has_typed_columns: false,

    can_reread: true,
    reread_matches_list: true,
    reread_may_give_wrong_row: false,

    has_look_up: false,
    finds_by_key: false,
    has_call_for_key: false,
    has_call_for_values: false,
    finds_only_by_key_column: false,

    uses_senders_ids: true,
    can_repeat_forgotten_create: true,
    create_may_return_existing: false,
    update_may_create: false,
    update_may_erase_fields: false,
    may_cascade: false,

    answer_is_read_back: true,
    empty_answer_means_missing: false,
    failed_write_may_be_made: false,
    write_may_outlive_sender: false,
};

// The remaining questions have more than yes or no for an answer, or are asked before there is an endpoint.

impl ConnectionKind {
    /// Whether `address.city` names a nested field. In a table or a file it is one column's name.
    pub(crate) fn has_nested_fields(&self) -> bool {
        match self {
            Self::Http(_) => true,
            Self::Sql { .. } | Self::Files { .. } => false,
        }
    }
}

impl Endpoint {
    pub fn webhook(&self) -> Option<&Webhook> {
        match &self.kind {
            EndpointKind::Http(http) => http.webhook.as_ref(),
            EndpointKind::Sql(_) | EndpointKind::Files(_) => None,
        }
    }

    /// Every `{name}` in its calls. A flow must read the item's fields that these name.
    pub fn holes(&self) -> Vec<Path> {
        match &self.kind {
            EndpointKind::Http(http) => http.calls().flat_map(Call::holes).collect(),
            EndpointKind::Sql(_) | EndpointKind::Files(_) => Vec::new(),
        }
    }

    /// Whether it reads, with no query in between, a table of the same name as the one that `writer` writes to.
    pub fn reads_table_of(&self, writer: &Self) -> bool {
        match &self.kind {
            EndpointKind::Sql(read) => {
                read.query.is_none()
                    && matches!(&writer.kind, EndpointKind::Sql(written) if read.table == written.table)
            }
            EndpointKind::Http(_) | EndpointKind::Files(_) => false,
        }
    }

    /// The settings that say which rows its IDs name. A digest of this is stored, so its form must not change.
    pub fn address(&self) -> Json {
        let rows = match &self.kind {
            EndpointKind::Http(http) => json!(http.read.as_ref().map(|read| read.call.url.to_string())),
            EndpointKind::Sql(sql) => json!([sql.table, sql.query]),
            EndpointKind::Files(files) => json!([files.file, files.sheet]),
        };
        let system = match &self.connection.kind {
            ConnectionKind::Http(http) => &http.base_url,
            ConnectionKind::Sql { url, .. } => url,
            ConnectionKind::Files { folder } => folder,
        };
        json!([system.to_string(), rows, self.id.as_str()])
    }
}
