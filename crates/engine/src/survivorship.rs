//! Survivorship: which of two values a field keeps.
//!
//! Values compete on four occasions. Each makes a [`Claim`] of either value, and [`compare`] decides between the
//! claims. A claim has the best rank among the sources that back it. A value's *giver* is the source that sent it, and
//! its *agreement* is the sources that have said they hold it. The occasions differ in who counts as backing a value,
//! and in who wins a tie:
//!
//! | occasion | the record's value is backed by | the other value is backed by | a tie goes to |
//! | --- | --- | --- | --- |
//! | an upsert | its agreement | the source that sends it | the value that is sent |
//! | a merge | its agreement, and its giver unless it is empty | likewise | the survivor's value, unless it is empty |
//! | an echo | its agreement and its giver | its giver | the record's value, unless the echo's row has held that or `prefer` favours it |
//!
//! The fourth is a split. A value goes to the side that its giver goes to. The other side takes the best value that
//! its own entities hold, and of equals the record's present value, or else the latest.
//!
//! In a field without a ranking, every contest is a tie. A new rule that orders values on all four occasions belongs in
//! [`compare`]. One that only turns a source's news away belongs in [`keeps_current_value`].
//!
//! An upsert's tie has one exception. If the news has crossed the record's value, [`in_crossing`] decides.

use std::cmp::Ordering;

use crosstie_model::{Domain, Field, Moment, Ranking, SourceId, Value};

use crate::{Slot, index::sorted_set, references::has_pending};

/// A value that competes for a field.
#[derive(Clone, Copy)]
pub(crate) struct Claim<'v> {
    value: &'v Value,
    /// The rank of the most trusted source behind it. Lower is better, and `usize::MAX` is no rank at all.
    rank: usize,
}

impl<'v> Claim<'v> {
    /// A value that only this source stands behind.
    pub fn of(field: &Field, source: SourceId, value: &'v Value) -> Self {
        Self::backed_by(field, value, [source].into_iter())
    }

    fn backed_by(field: &Field, value: &'v Value, backers: impl Iterator<Item = SourceId>) -> Self {
        let rank = field.ranking.as_ref().and_then(|ranking| backers.map(|one| ranking.rank(one)).min());
        Self { value, rank: rank.unwrap_or(usize::MAX) }
    }

    /// A record's value, backed by the sources that agree with it and, if `counts_giver`, by the one that gave it.
    fn of_slot(field: &Field, slot: &'v Slot, counts_giver: bool) -> Self {
        let backers = slot.agreement.iter().copied().chain(counts_giver.then_some(slot.source));
        Self::backed_by(field, &slot.value, backers)
    }
}

/// `Greater` if the field's rules prefer the first claim, and `Equal` if they do not decide.
fn compare(first: Claim, second: Claim) -> Ordering {
    second.rank.cmp(&first.rank)
}

/// Whether sources are recorded as agreeing with this value. Only rankings need that, and a reference that is
/// pending may yet turn out to mean anything.
pub(crate) fn keeps_agreement(field: &Field, value: &Value) -> bool {
    field.ranking.is_some() && !has_pending(field, value)
}

/// For a merge or an echo in which both records have the same value: whoever agreed with either now agrees with it.
pub(crate) fn unite_agreement(own: &mut Slot, other: &Slot) {
    own.agreement = sorted_set([&own.agreement[..], &other.agreement].concat());
}

/// For an upsert: whether the record keeps its value against this one from a source.
///
/// Having given the value is not enough to defend it. If the CRM gave phone=1 and has since sent another, or
/// the record has been end-dated and restored, nobody agrees with 1, and any source may replace it. A pending
/// reference has no agreement, so there its giver does count.
pub(crate) fn keeps_current_value(field: &Field, current: &Slot, source: SourceId, value: &Value) -> bool {
    field.ranking.is_some() && {
        let current = Claim::of_slot(field, current, has_pending(field, &current.value));
        compare(current, Claim::of(field, source, value)).is_gt()
    }
}

/// Whether a source's value wins by the rules, even against the giver of the present one. If it wins only
/// by being the news, the value that it replaces may have to be listed as a conflict.
pub(crate) fn wins_by_rule(field: &Field, current: &Slot, source: SourceId, value: &Value) -> bool {
    compare(Claim::of(field, source, value), Claim::of_slot(field, current, true)).is_gt()
}

/// The source behind one of two values that have crossed.
#[derive(Clone, Copy)]
pub(crate) struct Contender {
    pub source: SourceId,
    pub is_read_by_flow: bool,
    /// When its row last changed, if its flow says so.
    pub modified: Option<Moment>,
}

/// For news that has crossed the record's value: `Greater` if the news wins, and `Equal` if no rule decides.
///
/// The field's `prefer` goes first, and then the domain's. Between two flows there is always a winner, because the
/// order in which a sync reads them says nothing about the edits. Entities that are sent to the hub do arrive in an
/// order, so there the latest wins by default.
pub(crate) fn in_crossing(domain: &Domain, field: &Field, news: Contender, held: Contender) -> Ordering {
    let place = |contender: Contender| domain.sources.iter().position(|source| source.id == contender.source);
    let between_flows = || match news.is_read_by_flow && held.is_read_by_flow && news.source != held.source {
        true => {
            let by_time =
                news.modified.zip(held.modified).map_or(Ordering::Equal, |(news, held)| news.cmp(&held));
            by_time.then_with(|| place(held).cmp(&place(news)))
        }
        false => Ordering::Equal,
    };
    by_preference(domain, field, news.source, held.source).then_with(between_flows)
}

/// `Greater` if `prefer` favours the first source.
pub(crate) fn by_preference(domain: &Domain, field: &Field, first: SourceId, second: SourceId) -> Ordering {
    let by = |preferred: &Ranking| preferred.rank(second).cmp(&preferred.rank(first));
    by(&field.prefer).then_with(|| by(&domain.prefer))
}

/// How a contest between a record's own value and another record's ends.
#[derive(Clone, Copy)]
pub(crate) struct Contest {
    pub takes_offer: bool,
    /// No rule decided, so the value that lost is listed as a conflict.
    pub is_tie: bool,
}

/// For a merge: the survivor's value against a different one of the loser's.
pub(crate) fn in_merge(field: &Field, own: &Slot, offered: &Slot) -> Contest {
    let (own, offered) = (claim_in_merge(field, own), claim_in_merge(field, offered));
    let order = compare(offered, own);
    Contest { takes_offer: order.is_gt() || order.is_eq() && own.value.is_empty(), is_tie: order.is_eq() }
}

/// For a merge: whether the value that lost would have held its own with this source behind it.
pub(crate) fn would_tie_in_merge(field: &Field, kept: &Slot, source: SourceId, lost: &Value) -> bool {
    compare(Claim::of(field, source, lost), claim_in_merge(field, kept)).is_ge()
}

/// A blank counts only where a source agrees with it. Otherwise a trusted source that merely has no phone
/// number would erase the one that the other record has.
fn claim_in_merge<'v>(field: &Field, slot: &'v Slot) -> Claim<'v> {
    Claim::of_slot(field, slot, !slot.value.is_empty())
}

/// For an echo that made a record of its own before its create was acknowledged: the value of the record that was
/// sent, against a different one of that twin's. `has_seen` says that the twin's row is known to have held the record's
/// value.
///
/// It is refused whenever an upsert would be. But unlike an upsert it loses a tie if its source may never have seen
/// the record's value.
pub(crate) fn in_echo(field: &Field, own: &Slot, offered: &Slot, has_seen: bool) -> Contest {
    if keeps_current_value(field, own, offered.source, &offered.value) {
        return Contest { takes_offer: false, is_tie: false };
    }
    let takes_offer = wins_by_rule(field, own, offered.source, &offered.value) || has_seen;
    Contest { takes_offer, is_tie: !takes_offer }
}

/// For a split: the best of the values that one side's entities offer. The highest `tie_break` wins a tie.
pub(crate) fn in_split<'v, T, K: Ord>(
    offers: impl Iterator<Item = (T, Claim<'v>)>,
    tie_break: impl Fn(&T) -> K,
) -> Option<T> {
    let best = offers.max_by(|a, b| compare(a.1, b.1).then_with(|| tie_break(&a.0).cmp(&tie_break(&b.0))));
    best.map(|(offer, _)| offer)
}
