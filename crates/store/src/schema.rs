//! The tables, and the numbered steps that make them.

use crate::{
    Result, StoreError,
    backend::{Access, Lock, LockWait, Session},
    cell::{Cells, row},
};

/// Step `n` takes a database from version `n` to `n + 1`. A released step is never edited.
const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql")];

pub const SCHEMA_VERSION: i64 = MIGRATIONS.len() as i64;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Int,
    Text,
    Blob,
}

pub(crate) type Column = (&'static str, Kind);

/// A table as the latest migration leaves it. Backends build their set operations from this.
#[derive(Debug)]
pub(crate) struct Table {
    pub name: &'static str,
    pub key: &'static [Column],
    pub rest: &'static [Column],
}

macro_rules! tables {
    ($($constant:ident = $name:ident($($key:ident: $key_kind:ident),+ $(; $($rest:ident: $kind:ident),+)?);)+) => {
        $(pub(crate) const $constant: &Table = &Table {
            name: stringify!($name),
            key: &[$((stringify!($key), Kind::$key_kind)),+],
            rest: &[$($((stringify!($rest), Kind::$kind)),+)?],
        };)+
        pub(crate) const TABLES: &[&Table] = &[$($constant),+];
    };
}

tables! {
    REPO = repo(name: Text; id: Int, version: Int, model: Text, numbering: Text);
    DOMAIN = domain(id: Int; repo: Text);
    LEDGER = ledger(domain: Int; body: Blob);
    RECORD = record(id: Int; body: Blob);
    VERSION = version(record: Int, number: Int; body: Blob);
    ENTRY = entry(id: Int; source: Int, cause: Int, is_open: Int, body: Blob);
    LINK = link(scope: Int, entity: Blob; record: Int, is_live: Int, digest: Blob);
    TOMBSTONE = tombstone(scope: Int, entity: Blob; body: Blob);
    LOOKUP = lookup(space: Int, term: Int, item: Int);
    WORD = word(shelf: Int, block: Int; marks: Blob);
    WAKE = wake(space: Int, term: Int; after_item: Int);
    REQUEST = request(line: Int, place: Int, record: Int, replica: Int);
    DELIVERY = delivery(id: Int; body: Blob);
    CONFLICT = conflict(id: Int; body: Blob);
    BATCH = batch(id: Int; domain: Int, ended: Int, body: Blob);
    QUEUE = queue(scope: Int, place: Int, batch: Int);
    INPUT = batch_input(batch: Int, start: Int; body: Blob);
    RESULT = batch_result(batch: Int, start: Int; body: Blob);
    EVENT = event(batch: Int, entity: Int, serial: Int; body: Blob);
    IDEMPOTENCY = idempotency(scope: Int, name: Blob; digest: Blob, batch: Int);
    FEED = feed(repo: Text, last: Int; at: Int, body: Blob);
    SUBSCRIPTION = subscription(repo: Text, source: Int; body: Blob);
    SUBSCRIPTION_TASK = errand(id: Int; repo: Text, source: Int, body: Blob);
    MARK = mark(scope: Int, entity: Blob; body: Blob);
    WANT = want(space: Int, term: Int, item: Int);
    TOKEN = token(digest: Blob; name: Text, body: Blob);
    SESSION = session(digest: Blob; expires: Int, body: Blob);
    AUDIT = audit(id: Int; repo: Text, body: Blob);
    FLOW = flow(id: Int; body: Blob);
    MESSAGE = message(flow: Int, item: Blob; state: Int, place: Int, body: Blob);
    MEMO = memo(flow: Int, item: Blob; body: Blob);
    RUN = run(flow: Int, number: Int; body: Blob);
    INBOX = inbox(flow: Int, received: Int, draw: Int; body: Blob);
    NOTE = note(repo: Int, name: Blob; body: Blob);
}

/// The tables whose `id` comes from [`Session::next_id`].
pub(crate) const NUMBERED: [&Table; 3] = [BATCH, AUDIT, SUBSCRIPTION_TASK];

impl Table {
    pub fn columns(&self) -> impl Iterator<Item = &'static Column> + use<> {
        self.key.iter().chain(self.rest)
    }

    /// What turns an insert into an upsert, in both dialects.
    pub fn on_conflict(&self) -> String {
        let updates = list(self.rest, |_, name| format!("{name} = excluded.{name}"), ", ");
        let action = if updates.is_empty() { "NOTHING".into() } else { format!("UPDATE SET {updates}") };
        format!(" ON CONFLICT ({}) DO {action}", names(self.key))
    }
}

/// Something for each column, given its number from one and its name.
pub(crate) fn list<'c>(
    columns: impl IntoIterator<Item = &'c Column>,
    each: impl Fn(usize, &str) -> String,
    separator: &str,
) -> String {
    columns
        .into_iter()
        .zip(1..)
        .map(|((name, _), number)| each(number, name))
        .collect::<Vec<_>>()
        .join(separator)
}

pub(crate) fn names<'c>(columns: impl IntoIterator<Item = &'c Column>) -> String {
    list(columns, |_, name| name.into(), ", ")
}

/// Brings the database up to date. Of nodes that start at once, one does so and the others wait.
pub(crate) fn migrate(session: &mut dyn Session) -> Result<()> {
    if stored_version(session)? == SCHEMA_VERSION {
        return Ok(());
    }
    session.begin(Access::Write)?;
    session.lock(Lock::Schema, LockWait::Forever)?;
    let version = stored_version(session)?;
    for step in MIGRATIONS.iter().skip(usize::try_from(version).unwrap_or(0)) {
        session.migrate(step)?;
    }
    session.execute("UPDATE schema_version SET version = ?1", &row![SCHEMA_VERSION])?;
    session.commit()
}

/// Zero for an empty database.
pub(crate) fn stored_version(session: &mut dyn Session) -> Result<i64> {
    if !session.has_schema()? {
        return Ok(0);
    }
    let stored = session.query("SELECT version FROM schema_version", &[])?.pop();
    match Cells::of(stored.unwrap_or_default()).int()? {
        found if found > SCHEMA_VERSION => Err(StoreError::NewerSchema { found, known: SCHEMA_VERSION }),
        found => Ok(found),
    }
}
