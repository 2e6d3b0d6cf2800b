//! Which version of an item a direct flow may send: none that is older than another, and none that would
//! undo an edit which the flow in the other direction has yet to carry.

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
pub struct Versions {
    /// The latest time of change that it has taken.
    #[n(0)]
    pub modified: Option<Moment>,
    #[n(1)]
    pub sent: Option<Sent>,
}

/// The last write of an item whose [`SharedFields`] another flow carries back.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Sent {
    /// Of those fields in the source.
    #[n(0)]
    read: Digest,
    /// Of those in the destination, as the write left them.
    #[n(1)]
    written: Digest,
    #[n(2)]
    at: Moment,
    /// When these values were first sent.
    #[n(3)]
    first_at: Moment,
}

/// An item's time of change. One in the future counts as none, or it would shut out every true one.
pub fn modified_at(
    flow: &DirectFlow,
    item: &Json,
    locale: &Locale,
    now: Moment,
) -> Result<Option<Moment>, String> {
    let Some((path, text)) = flow.from.modified.as_ref().and_then(|path| Some((path, path.id(item)?))) else {
        return Ok(None);
    };
    let at = locale.moment(text).ok_or_else(|| format!("`{path}` is not a time"))?;
    Ok(Some(at).filter(|&at| at <= now.after(CLOCK_TOLERANCE)))
}

impl Versions {
    /// Whether this item, changed `at`, is known to be older than one that was taken.
    pub fn is_newer_than(&self, flow: &DirectFlow, item: &Json, at: Moment, locale: &Locale) -> bool {
        // A local time in the hour that clocks repeat is read as its first pass, and may be its second.
        let text = flow.from.modified.as_ref().and_then(|path| path.id(item)).unwrap_or_default();
        let is_local = text.parse::<Moment>().is_err() && text.parse::<f64>().is_err();
        let latest = || if is_local { at.after(repeated_after(at, locale)) } else { at };
        self.modified.is_some_and(|taken| at < taken && latest() < taken)
    }
}

impl Sent {
    /// Whether the other flow has changed the source since. The item must then go again even if it looks
    /// unchanged: a user may have put the earlier value back.
    pub fn is_overwritten_by(self, opposite: Self) -> bool {
        opposite.first_at > self.at && opposite.written != self.read
    }
}

/// The fields that two flows in opposite directions both carry, so that each could undo an edit to them.
#[derive(Clone, Debug)]
pub struct SharedFields {
    source: Selection,
    destination: Selection,
}

#[derive(Clone, Debug)]
enum Selection {
    Only(Vec<Path>),
    /// Neither flow has a `map`.
    AllBut(Vec<Path>),
}

/// An update that is about to be sent.
pub struct Update<'u> {
    pub item: &'u Json,
    pub read_at: Moment,
    pub payload: &'u Json,
    pub last: Option<Sent>,
}

/// Whether an update may go, where the other direction carries the same fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crossing {
    /// It overwrites nothing that is new.
    Clear,
    /// Only the destination was edited, and the other flow has yet to carry that.
    Waiting,
    /// The other flow has changed the source since the item was read. The next read brings it as it is now.
    Outdated,
    BothEdited,
}

impl SharedFields {
    /// None unless the flows update the same things in opposite directions, each with a field that the other reads.
    pub fn of(flow: &DirectFlow, opposite: &DirectFlow) -> Option<Self> {
        Some(Self { source: Selection::of(opposite, flow)?, destination: Selection::of(flow, opposite)? })
    }

    /// What to remember of a write, which the destination answered with `row`.
    pub fn sent(&self, update: &Update, row: &Json, at: Moment) -> Sent {
        let read = self.source.digest(&[update.item]);
        let first_at = update.last.filter(|last| last.read == read).map_or(at, |last| last.first_at);
        Sent { read, written: self.destination.digest(&[update.payload, row]), at, first_at }
    }

    /// `row` is what the destination holds now, and `opposite` the other flow's last write of it.
    ///
    /// The shop's phone=1 goes to the ERP, and a user then sets phone=2 in the shop. The ERP's row comes back
    /// with phone=1, which is only what was written there, and the shop holds a value that neither flow has
    /// seen. So that update waits. Had the ERP's row come back with phone=3, both were edited.
    pub fn crossing(&self, update: &Update, row: &Json, opposite: Option<Sent>) -> Crossing {
        let (read, held) = (self.source.digest(&[update.item]), self.destination.digest(&[row]));
        // What the source and the destination held after the last write in either direction.
        let (own, theirs) = (update.last.map(|own| own.at), opposite.map(|theirs| theirs.at));
        let agreed = [
            update.last.filter(|_| own >= theirs).map(|own| (own.read, own.written)),
            opposite.filter(|_| theirs >= own).map(|theirs| (theirs.written, theirs.read)),
        ];
        if held == self.destination.digest(&[row, update.payload]) {
            Crossing::Clear
        } else if opposite.is_some_and(|theirs| theirs.at > update.read_at && theirs.written != read) {
            Crossing::Outdated
        } else if agreed.iter().flatten().any(|&(_, destination)| destination == held) {
            Crossing::Clear
        } else if agreed.iter().flatten().any(|&(source, _)| source == read) {
            Crossing::Waiting
        } else {
            Crossing::BothEdited
        }
    }
}

impl Selection {
    /// The fields that `writer` updates and `reader` sends back.
    fn of(writer: &DirectFlow, reader: &DirectFlow) -> Option<Self> {
        let (subject, theirs) = writer.subject().zip(reader.subject())?;
        let is_reversed =
            writer.to.connection.name == reader.from.connection.name && subject.domain == theirs.domain;
        if !is_reversed || subject.filter == Filter::NotExistOnly {
            return None;
        }
        let own = [Some(&writer.to.id), writer.to.key_field.as_ref(), reader.from.modified.as_ref()];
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

    /// Of these objects, each laid over those before it.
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

/// A table may give a number back as text, a boolean as a number, and a blank as null.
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
