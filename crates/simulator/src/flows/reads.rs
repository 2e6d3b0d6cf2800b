//! How the simulated systems answer a read, a look-up and a reread.

use crosstie_connect::{Fault, ReadSummary};
use crosstie_model::Moment;
use serde_json::{Value as Json, json};

use super::{
    plan::{CreateRecovery, Role, Table, TruncationSign},
    systems::{ListFault, Serial, SimulatedSystems, TableRow, brief},
};

const PAGE_SIZE: usize = 2;

/// One read of a list, and how far it has come.
pub struct ListRead {
    table: Table,
    since: Option<Moment>,
    given: usize,
    /// The last row that the read has reached, even if a fault showed another row in its place.
    reached: Option<Serial>,
    /// A resumed read goes on after `reached` even if it pages by offset, as the real connector makes sure that it
    /// does.
    is_resumed: bool,
    pub summary: ReadSummary,
}

impl ListRead {
    pub fn new(table: Table, since: Option<&Json>) -> Self {
        Self {
            table,
            since: since.and_then(moment),
            given: 0,
            reached: None,
            is_resumed: false,
            summary: ReadSummary::default(),
        }
    }

    pub fn bookmark(&self) -> Option<Json> {
        Some(json!({"since": self.since.map(|since| since.to_string()), "reached": self.reached?.0}))
    }

    pub fn resumed(table: Table, bookmark: &Json) -> Self {
        let reached = bookmark["reached"].as_u64().map(|serial| Serial(serial as u32));
        Self { reached, is_resumed: true, ..Self::new(table, bookmark.get("since")) }
    }
}

fn moment(value: &Json) -> Option<Moment> {
    value.as_str()?.parse().ok()
}

impl SimulatedSystems {
    /// The next page of a read. It is empty once the list has ended.
    pub fn next_page(&mut self, listing: &mut ListRead) -> Result<Vec<Json>, Fault> {
        let (table, profile) = (listing.table, self.profile(listing.table));
        self.before_call(table, "read")?;
        let is_listed = |row: &TableRow| {
            row.table == table && !row.is_archived && moment(&row.fields["changed"]) >= listing.since
        };
        let mut indexes: Vec<_> = (0..self.rows.len()).filter(|&at| is_listed(&self.rows[at])).collect();
        let (first, total, fault) =
            (indexes.first().copied(), indexes.len(), self.list_faults.get(&table).copied());
        let last = indexes.last().copied();
        match fault {
            Some(ListFault::EndsAfter(most)) => indexes.truncate(most),
            Some(ListFault::Skips(serial)) => indexes.retain(|&at| self.rows[at].serial != serial),
            _ => {}
        }
        match profile.truncation_sign {
            TruncationSign::Total => _ = listing.summary.total.get_or_insert(total as u64),
            TruncationSign::FullPage if matches!(fault, Some(ListFault::EndsAfter(most)) if most < total) => {
                listing.summary.cut_short = Some("its last page is full, and has no paging key".into());
            }
            _ => {}
        }
        let start = match profile.pages_by_offset && !listing.is_resumed {
            true => listing.given,
            false => indexes.iter().filter(|&&at| Some(self.rows[at].serial) <= listing.reached).count(),
        };
        let mut page = Vec::new();
        for at in indexes.into_iter().skip(start).take(PAGE_SIZE) {
            let serial = self.rows[at].serial;
            let other = if first == Some(at) { last } else { first };
            let shown = other.filter(|_| fault == Some(ListFault::Replaces(serial))).unwrap_or(at);
            (listing.given, listing.reached) = (listing.given + 1, Some(serial));
            page.push(self.rows[shown].read());
        }
        self.log_page(listing, &page);
        Ok(page)
    }

    fn log_page(&mut self, listing: &ListRead, page: &[Json]) {
        let read = listing.since.map_or("a complete read".into(), |since| format!("a read since {since}"));
        if page.is_empty() {
            let total = listing.summary.total.map(|total| format!(" of {total}")).unwrap_or_default();
            let cut = if listing.summary.cut_short.is_some() { ", cut short" } else { "" };
            self.log(listing.table, format!("{read} ends after {}{total}{cut}", listing.given));
        }
        page.iter().for_each(|row| self.log(listing.table, format!("read {}", brief(row))));
    }

    pub fn look_up(&mut self, table: Table, key: &str) -> Result<Option<Vec<Json>>, Fault> {
        self.before_call(table, "look-up")?;
        let (profile, now) = (self.profile(table), self.tick());
        let CreateRecovery::LookUp(lag) = profile.create_recovery else { return Ok(None) };
        let key_field = if profile.role == Role::ReceivesWithRecordIds { "id" } else { "key" };
        let found: Vec<_> = self
            .rows_in(table)
            .filter(|row| row.fields[key_field] == key && row.made_at + lag <= now)
            .collect();
        let ids: Vec<_> = found.iter().map(|row| row.id()).collect();
        let (what, found) = (
            format!("a look-up of {key} finds {ids:?}"),
            found.iter().map(|row| row.fields.clone()).collect(),
        );
        self.log(table, what);
        Ok(Some(found))
    }

    pub fn reread(&mut self, table: Table, id: &str) -> Result<Option<Json>, Fault> {
        if !self.profile(table).rereads {
            self.break_promise(format!("{table} is asked for a row by its ID, and has no `reread`"));
        }
        self.before_call(table, "reread")?;
        let fields = self.find(table, id).map(|at| self.rows[at].read());
        self.log(table, format!("a reread of {id} finds {}", brief(fields.as_ref().unwrap_or(&Json::Null))));
        Ok(fields)
    }
}
