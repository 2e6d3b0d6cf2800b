//! The event feed: what has happened to a repository's records, in the order of the commits.

use std::{fmt, str::FromStr};

use crosstie_engine::{Need, RecordEvent};
use crosstie_model::{Model, Moment};
use crosstie_store::FeedPosition;

use super::Publishing;
use crate::{
    Error, Paging, Result,
    storage::RepoTransaction,
    view::{EventPage, FeedEvent},
};

/// As a cursor: from the present end of the feed.
pub(crate) const LATEST: &str = "latest";

#[derive(Clone, Copy)]
struct Cursor(FeedPosition);

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:x}", self.0.number, self.0.at.0)
    }
}

impl FromStr for Cursor {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (number, at) = text.split_once('-').ok_or(())?;
        let (number, at) = (number.parse().map_err(drop)?, u64::from_str_radix(at, 16).map_err(drop)?);
        Ok(Self(FeedPosition { number, at: Moment(at as i64) }))
    }
}

impl Publishing<'_> {
    /// Those of the domains that the caller may read. Without a cursor it starts at the oldest that is kept.
    pub fn events(&self, paging: &Paging) -> Result<EventPage> {
        let (mut tx, deployed) = self.repo.read(Need::Overview)?;
        let (head, mut found) = (tx.feed_head(&self.repo.name)?, self.repo.page_builder(paging)?);
        let given = match paging.cursor.as_deref() {
            Some(LATEST) => Some(head),
            _ => paging.after(|_: &Cursor| true)?.map(|cursor| cursor.0),
        };
        given.into_iter().try_for_each(|position| self.check_is_kept(&mut tx, position, head))?;
        let mut reached = given.unwrap_or_default();
        while found.has_room() && reached != head {
            for (position, event) in tx.feed_from(&self.repo.name, reached.number + 1, found.next_count())? {
                found.offer(Cursor(position), self.event(&deployed.model, position, event));
                reached = if found.has_room() { position } else { reached };
            }
        }
        let (items, behind) = (found.into_page().items, head.number - reached.number);
        Ok(EventPage { items, next: Cursor(reached).to_string(), behind, model: deployed.version() })
    }

    fn check_is_kept(
        &self,
        tx: &mut RepoTransaction<'_>,
        position: FeedPosition,
        head: FeedPosition,
    ) -> Result<()> {
        let is_kept = position == head
            || tx.feed_from(&self.repo.name, position.number, 1)?.iter().any(|(kept, _)| {
                match position.number {
                    0 => kept.number == 1,
                    _ => *kept == position,
                }
            });
        if is_kept { Ok(()) } else { Err(Error::CursorExpired) }
    }

    fn event(&self, model: &Model, position: FeedPosition, event: RecordEvent) -> Option<FeedEvent> {
        let domain = model.domain(event.record.domain()).filter(|domain| self.repo.may_read(domain))?;
        Some(FeedEvent {
            kind: event.kind.to_string(),
            domain: domain.name.to_string(),
            record: event.record.to_string(),
            version: event.version,
            at: position.at.to_string(),
        })
    }
}

pub(crate) fn events_beyond(tx: &mut RepoTransaction<'_>, repo: &str, cursor: &str) -> Result<u64> {
    let read = cursor.parse().map_or(0, |Cursor(position)| position.number);
    Ok(tx.feed_head(repo)?.number.saturating_sub(read))
}
