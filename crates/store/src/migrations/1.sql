-- Written for SQLite. For PostgreSQL, INTEGER becomes BIGINT, BLOB becomes BYTEA and WITHOUT ROWID goes.
--
-- The ID of a record, entry, delivery or conflict has its domain in the high bits, and so do `scope`
-- (domain, source), `space` (domain, kind of lookup), `line` (domain, source, queue)
-- and `shelf`. A domain's rows are therefore one range of each table.

CREATE TABLE schema_version (version INTEGER NOT NULL);
INSERT INTO schema_version VALUES (1);

CREATE TABLE repo (
    name TEXT NOT NULL PRIMARY KEY, id INTEGER NOT NULL, version INTEGER NOT NULL,
    model TEXT NOT NULL, numbering TEXT NOT NULL
);
-- A removed domain keeps its row, so that its tag is never given out again.
CREATE TABLE domain (id INTEGER PRIMARY KEY, repo TEXT NOT NULL);
CREATE TABLE ledger (domain INTEGER PRIMARY KEY, body BLOB NOT NULL);

CREATE TABLE record (id INTEGER PRIMARY KEY, body BLOB NOT NULL);
CREATE TABLE version (
    record INTEGER NOT NULL, number INTEGER NOT NULL, body BLOB NOT NULL, PRIMARY KEY (record, number)
) WITHOUT ROWID;
CREATE TABLE entry (
    id INTEGER PRIMARY KEY, source INTEGER NOT NULL, cause INTEGER NOT NULL, is_open INTEGER NOT NULL,
    body BLOB NOT NULL
);
CREATE INDEX entry_by_state ON entry (is_open, id);
CREATE INDEX entry_by_cause ON entry (is_open, cause, id);
CREATE INDEX entry_by_source ON entry (is_open, source, id);
CREATE TABLE tombstone (
    scope INTEGER NOT NULL, entity BLOB NOT NULL, body BLOB NOT NULL, PRIMARY KEY (scope, entity)
) WITHOUT ROWID;
CREATE TABLE delivery (id INTEGER PRIMARY KEY, body BLOB NOT NULL);
CREATE TABLE conflict (id INTEGER PRIMARY KEY, body BLOB NOT NULL);

-- These four follow from the records, the entries and the model.
CREATE TABLE link (
    scope INTEGER NOT NULL, entity BLOB NOT NULL, record INTEGER NOT NULL, is_live INTEGER NOT NULL,
    digest BLOB NOT NULL, PRIMARY KEY (scope, entity)
) WITHOUT ROWID;
CREATE TABLE lookup (
    space INTEGER NOT NULL, term INTEGER NOT NULL, item INTEGER NOT NULL, PRIMARY KEY (space, term, item)
) WITHOUT ROWID;
CREATE TABLE request (
    line INTEGER NOT NULL, place INTEGER NOT NULL, record INTEGER NOT NULL, replica INTEGER NOT NULL,
    PRIMARY KEY (line, place, record, replica)
) WITHOUT ROWID;
-- A page of the search index: sorted numbers of eight bytes, each a word's hash and a place in the block.
CREATE TABLE word (shelf INTEGER NOT NULL, block INTEGER NOT NULL, marks BLOB NOT NULL, PRIMARY KEY (shelf, block));

-- What is left of a cascade: the items of a lookup that have yet to be looked at again.
CREATE TABLE wake (
    space INTEGER NOT NULL, term INTEGER NOT NULL, after_item INTEGER NOT NULL, PRIMARY KEY (space, term)
) WITHOUT ROWID;

-- `ended` is a time, or for a batch that is queued or staged a number above any time.
CREATE TABLE batch (id INTEGER PRIMARY KEY, domain INTEGER NOT NULL, ended INTEGER NOT NULL, body BLOB NOT NULL);
CREATE INDEX batch_by_end ON batch (domain, ended, id);
CREATE TABLE queue (
    scope INTEGER NOT NULL, place INTEGER NOT NULL, batch INTEGER NOT NULL, PRIMARY KEY (scope, place, batch)
) WITHOUT ROWID;
CREATE TABLE batch_input (
    batch INTEGER NOT NULL, start INTEGER NOT NULL, body BLOB NOT NULL, PRIMARY KEY (batch, start)
);
CREATE TABLE batch_result (
    batch INTEGER NOT NULL, start INTEGER NOT NULL, body BLOB NOT NULL, PRIMARY KEY (batch, start)
);
CREATE TABLE event (
    batch INTEGER NOT NULL, entity INTEGER NOT NULL, serial INTEGER NOT NULL, body BLOB NOT NULL,
    PRIMARY KEY (batch, entity, serial)
) WITHOUT ROWID;
CREATE TABLE idempotency (
    scope INTEGER NOT NULL, name BLOB NOT NULL, digest BLOB NOT NULL, batch INTEGER NOT NULL,
    PRIMARY KEY (scope, name)
) WITHOUT ROWID;
CREATE INDEX idempotency_by_batch ON idempotency (batch);

-- The events of one commit, or a thousand of them. `last` numbers the last, from one and without gaps.
CREATE TABLE feed (
    repo TEXT NOT NULL, last INTEGER NOT NULL, at INTEGER NOT NULL, body BLOB NOT NULL, PRIMARY KEY (repo, last)
);
CREATE TABLE subscription (repo TEXT NOT NULL, source INTEGER NOT NULL, body BLOB NOT NULL, PRIMARY KEY (repo, source));
CREATE TABLE errand (id INTEGER PRIMARY KEY, repo TEXT NOT NULL, source INTEGER NOT NULL, body BLOB NOT NULL);
CREATE INDEX errand_by_subscription ON errand (repo, source, id);
CREATE TABLE mark (
    scope INTEGER NOT NULL, entity BLOB NOT NULL, body BLOB NOT NULL, PRIMARY KEY (scope, entity)
) WITHOUT ROWID;
-- The match keys that a publisher's records await. It is laid out as `lookup` is, with a scope for its space.
CREATE TABLE want (
    space INTEGER NOT NULL, term INTEGER NOT NULL, item INTEGER NOT NULL, PRIMARY KEY (space, term, item)
) WITHOUT ROWID;

CREATE TABLE token (digest BLOB NOT NULL PRIMARY KEY, name TEXT NOT NULL UNIQUE, body BLOB NOT NULL);
CREATE TABLE session (digest BLOB NOT NULL PRIMARY KEY, expires INTEGER NOT NULL, body BLOB NOT NULL);
-- `repo` is empty for what concerns every repository.
CREATE TABLE audit (id INTEGER PRIMARY KEY, repo TEXT NOT NULL, body BLOB NOT NULL);
CREATE INDEX audit_by_repo ON audit (repo, id);

-- A flow's number is a hash of its repository and its name.
CREATE TABLE flow (id INTEGER PRIMARY KEY, body BLOB NOT NULL);
CREATE TABLE message (
    flow INTEGER NOT NULL, item BLOB NOT NULL, state INTEGER NOT NULL, place INTEGER NOT NULL,
    body BLOB NOT NULL, PRIMARY KEY (flow, item)
);
CREATE INDEX message_by_state ON message (flow, state, place);
CREATE TABLE memo (
    flow INTEGER NOT NULL, item BLOB NOT NULL, body BLOB NOT NULL, PRIMARY KEY (flow, item)
) WITHOUT ROWID;
CREATE TABLE run (
    flow INTEGER NOT NULL, number INTEGER NOT NULL, body BLOB NOT NULL, PRIMARY KEY (flow, number)
);
-- Webhooks that have been answered, and that no run has taken yet.
CREATE TABLE inbox (
    flow INTEGER NOT NULL, received INTEGER NOT NULL, draw INTEGER NOT NULL, body BLOB NOT NULL,
    PRIMARY KEY (flow, received, draw)
);
-- Small things that a repository keeps by name: its model's folder, call budgets and sealed tokens.
CREATE TABLE note (repo INTEGER NOT NULL, name BLOB NOT NULL, body BLOB NOT NULL, PRIMARY KEY (repo, name));
