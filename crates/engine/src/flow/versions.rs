//! Which versions of an item a direct flow may send.
//!
//! It sends none that is older than one it has already taken. Where a second flow carries the same fields in the
//! reverse direction, it also sends none that would undo an edit which that flow has yet to carry.

use std::time::Duration;

use crosstie_model::{
    Formula, Locale, Moment,
    flow::{DirectFlow, Filter, Path, id_in},
};
use minicbor::{Decode, Encode};
use serde_json::{Map, Value as Json};

use super::{cursor::repeated_after, digest_of};
use crate::Digest;

/// A source's clock may be this far ahead before its times count as wrong.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(300);

/// What a direct flow remembers of the versions of one item.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct ItemVersions {
    /// The latest time of change among the versions that it has taken.
    #[n(0)]
    pub modified: Option<Moment>,
    #[n(1)]
    pub sent: Option<LastSent>,
}

/// The last write of an item whose [`SharedFields`] a reverse flow carries back.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct LastSent {
    /// A digest of the shared fields as they were read from the source.
    #[n(0)]
    read: Digest,
    /// A digest of the shared fields as the write left them in the destination.
    #[n(1)]
    written: Digest,
    #[n(2)]
    at: Moment,
    /// When these values were first sent.
    #[n(3)]
    first_at: Moment,
}

/// An item's time of change. A time in the future counts as none, since every true time after it would look older
/// and be dropped.
pub fn modified_at(
    flow: &DirectFlow,
    item: &Json,
    locale: &Locale,
    now: Moment,
) -> Result<Option<Moment>, String> {
    let Some(modified) = &flow.from.modified else { return Ok(None) };
    Ok(modified.moment(item, locale)?.filter(|&at| at <= now.after(CLOCK_TOLERANCE)))
}

impl ItemVersions {
    /// Whether the flow has taken a version that is known to be newer than this item, which changed `at`.
    pub fn is_newer_than(&self, flow: &DirectFlow, item: &Json, at: Moment, locale: &Locale) -> bool {
        // When summer time ends, 02:30 comes twice. A time without a zone is parsed as the first, but may be the
        // second.
        let value = flow.from.modified.as_ref().and_then(|modified| modified.value(item));
        let text = value.as_ref().and_then(crosstie_model::flow::id_in).unwrap_or_default();
        let is_local = text.parse::<Moment>().is_err() && text.parse::<f64>().is_err();
        let latest = || if is_local { at.after(repeated_after(at, locale)) } else { at };
        self.modified.is_some_and(|taken| at < taken && latest() < taken)
    }
}

impl LastSent {
    /// Whether the reverse flow has written other values to the source since this write. The item must then be sent
    /// even if it looks unchanged, because a user may have put the earlier value back.
    pub fn is_overwritten_by(self, reverse: Self) -> bool {
        reverse.first_at > self.at && reverse.written != self.read
    }
}

/// The fields that two flows in opposite directions both carry, so that each could undo an edit to them.
#[derive(Clone, Debug)]
pub struct SharedFields {
    source: FieldSelection,
    destination: FieldSelection,
}

#[derive(Clone, Debug)]
enum FieldSelection {
    Only(Vec<Path>),
    /// Neither flow has a `map`.
    AllBut(Vec<Path>),
}

/// An update that is about to be sent.
pub struct PendingUpdate<'u> {
    pub item: &'u Json,
    pub read_at: Moment,
    pub payload: &'u Json,
    pub last: Option<LastSent>,
}

/// Whether an update may be sent, where a reverse flow carries the same fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TwoWayCheck {
    /// It overwrites no edit, so it may go.
    Clear,
    /// Only the destination was edited, and the other flow has yet to carry that.
    Waiting,
    /// The other flow has changed the source since the item was read. The next read brings it as it is now.
    Outdated,
    /// Both systems were edited, and a person must choose.
    BothEdited,
}

impl SharedFields {
    /// None unless the two flows update the same things in opposite directions, and each writes a field that the
    /// other reads.
    pub fn of(flow: &DirectFlow, reverse: &DirectFlow) -> Option<Self> {
        Some(Self {
            source: FieldSelection::of(reverse, flow)?,
            destination: FieldSelection::of(flow, reverse)?,
        })
    }

    /// What to remember of a write, which the destination answered with `row`.
    pub fn sent(&self, update: &PendingUpdate, row: &Json, at: Moment) -> LastSent {
        let read = self.source.digest(&[update.item]);
        let first_at = update.last.filter(|last| last.read == read).map_or(at, |last| last.first_at);
        LastSent { read, written: self.destination.digest(&[update.payload, row]), at, first_at }
    }

    /// `row` is what the destination holds now, and `reverse` the reverse flow's last write of it.
    ///
    /// The shop's phone=1 goes to the ERP, and a user then sets phone=2 in the shop. The ERP's row comes back
    /// with phone=1, which is only what was written there, and the shop holds a value that neither flow has
    /// seen. So that update waits. Had the ERP's row come back with phone=3, both were edited.
    pub fn check_update(&self, update: &PendingUpdate, row: &Json, reverse: Option<LastSent>) -> TwoWayCheck {
        let (read, held) = (self.source.digest(&[update.item]), self.destination.digest(&[row]));
        // The digests of the source and of the destination after the last write in either direction.
        let (own, theirs) = (update.last.map(|own| own.at), reverse.map(|theirs| theirs.at));
        let agreed = [
            update.last.filter(|_| own >= theirs).map(|own| (own.read, own.written)),
            reverse.filter(|_| theirs >= own).map(|theirs| (theirs.written, theirs.read)),
        ];
        if held == self.destination.digest(&[row, update.payload]) {
            TwoWayCheck::Clear
        } else if reverse.is_some_and(|theirs| theirs.at > update.read_at && theirs.written != read) {
            TwoWayCheck::Outdated
        } else if agreed.iter().flatten().any(|&(_, destination)| destination == held) {
            TwoWayCheck::Clear
        } else if agreed.iter().flatten().any(|&(source, _)| source == read) {
            TwoWayCheck::Waiting
        } else {
            TwoWayCheck::BothEdited
        }
    }
}

impl FieldSelection {
    /// The fields that `writer` updates and `reader` sends back.
    fn of(writer: &DirectFlow, reader: &DirectFlow) -> Option<Self> {
        let (subject, theirs) = writer.subject().zip(reader.subject())?;
        let is_reversed =
            writer.to.connection.name == reader.from.connection.name && subject.domain == theirs.domain;
        if !is_reversed || subject.filter == Filter::NotExistOnly {
            return None;
        }
        let modified = reader.from.modified.as_ref().and_then(|modified| modified.as_field());
        let own = [Some(&writer.to.id), writer.to.key_field.as_ref(), modified];
        let read = || reader.map.iter().flatten().flat_map(|(_, formula)| Formula::variables(formula));
        let mut fields: Vec<Path> = match (&writer.map, &reader.map) {
            (None, None) => return Some(Self::AllBut(own.into_iter().flatten().cloned().collect())),
            (None, Some(_)) => read().map(Path::name).collect(),
            (Some(map), _) => map.iter().map(|(field, _)| field.clone()).collect(),
        };
        let is_read = |field: &Path| reader.map.is_none() || read().any(|name| name == field.root());
        fields.retain(|field| is_read(field) && !own.contains(&Some(field)));
        (!fields.is_empty()).then_some(Self::Only(fields))
    }

    /// A digest of the selected fields. Where several layers have a field, the last one counts.
    fn digest(&self, layers: &[&Json]) -> Digest {
        let mut values = Map::new();
        for layer in layers {
            let given: Vec<(&str, &Json)> = match self {
                Self::Only(fields) => {
                    fields.iter().filter_map(|field| Some((field.as_str(), field.get(layer)?))).collect()
                }
                Self::AllBut(own) => (layer.as_object().into_iter().flatten())
                    .map(|(name, value)| (name.as_str(), value))
                    .filter(|(name, _)| own.iter().all(|field| field.as_str() != *name))
                    .collect(),
            };
            values.extend(given.into_iter().map(|(name, value)| (name.into(), comparable(value))));
        }
        values.retain(|_, value| !value.is_null());
        digest_of(values.into())
    }
}

/// A form in which a value compares equal after a round trip. A table may give a number back as text, a boolean as
/// a number, and a blank as null.
fn comparable(value: &Json) -> Json {
    match value {
        Json::Bool(flag) => u8::from(*flag).to_string().into(),
        Json::Array(_) | Json::Object(_) => value.clone(),
        Json::Number(number) if number.as_str().contains('.') && !number.as_str().contains(['e', 'E']) => {
            number.as_str().trim_end_matches('0').trim_end_matches('.').into()
        }
        _ => id_in(value).into(),
    }
}
