//! How the engine's keys become columns. Each packed number has the domain in its high bits.

use std::ops::Range;

use crosstie_engine::{AwaitedMatchKey, EntityKey, IndexKey, Queue, RequestRow, Space};
use crosstie_model::{DomainId, SourceId};

use crate::{
    Result,
    cell::{Row, row, unexpected_cell},
};

/// PostgreSQL cannot index more than about 2,700 bytes, and the limit on an ID's length can be raised.
const MAX_NAME_BYTES: usize = 512;
/// Starts the hash of a longer name. No UTF-8 starts with this byte, so a hash never equals a short name.
pub(super) const HASHED: u8 = 0xff;

/// One source in one domain.
pub(super) fn scope(domain: DomainId, source: SourceId) -> i64 {
    i64::from(domain.0) << 16 | i64::from(source.0)
}

pub(super) fn split_scope(scope: i64) -> (DomainId, SourceId) {
    (DomainId((scope >> 16) as u32), SourceId(scope as u16))
}

pub(super) fn scopes(domain: DomainId) -> Range<i64> {
    scope(domain, SourceId(0))..scope(DomainId(domain.0 + 1), SourceId(0))
}

/// One queue of one source's channel, for the column `line`.
pub(super) fn line(domain: DomainId, source: SourceId, queue: Queue) -> i64 {
    scope(domain, source) << 4 | queue as i64
}

pub(super) fn lines(domain: DomainId) -> Range<i64> {
    scopes(domain).start << 4..scopes(domain).end << 4
}

/// One kind of lookup in one domain.
pub(super) fn space(key: IndexKey) -> i64 {
    spaces(key.domain).start | key.space as i64
}

pub(super) fn spaces(domain: DomainId) -> Range<i64> {
    i64::from(domain.0) << 8..i64::from(domain.0 + 1) << 8
}

pub(super) fn domain_of_space(space: i64) -> DomainId {
    DomainId((space >> 8) as u32)
}

pub(super) fn index_key(space: i64, term: i64) -> Result<IndexKey> {
    let kind = Space::ALL.get(space as usize & 0xff).ok_or_else(|| unexpected_cell("a kind of lookup"))?;
    Ok(kind.key(domain_of_space(space), term))
}

/// A user's text as a key. Bytes, because PostgreSQL's text takes no NUL and sorts by locale.
pub(super) fn name(text: &str) -> Vec<u8> {
    if text.len() <= MAX_NAME_BYTES {
        return text.into();
    }
    [&[HASHED][..], blake3::hash(text.as_bytes()).as_bytes()].concat()
}

pub(super) fn entity(key: &EntityKey) -> Row {
    row![scope(key.domain, key.source), name(&key.key)]
}

pub(super) fn lookup(&(key, item): &(IndexKey, i64)) -> Row {
    row![space(key), key.key, item]
}

pub(super) fn request(request: &RequestRow) -> Row {
    let line = line(request.record.domain(), request.source, request.queue);
    row![line, request.rank, request.record.0, request.replica.0]
}

pub(super) fn want(want: &AwaitedMatchKey) -> Row {
    row![scope(want.domain, want.source), want.key, want.record.0]
}
