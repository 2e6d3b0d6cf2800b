//! The IDs that the hub makes. Users see them as opaque strings.

use std::{fmt, str::FromStr};

use minicbor::{Decode, Encode};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not an ID that the hub made")]
pub struct InvalidId;

/// A domain's tag, unique in its database. It is drawn at random, so that a hub that is built again
/// from nothing does not reuse the record IDs that destinations still hold.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode, Serialize, Deserialize,
)]
#[cbor(transparent)]
pub struct DomainId(pub u32);

/// There are no vowels, so that a tag cannot spell a word.
const TAG_LETTERS: &[u8; 20] = b"bcdfghjklmnpqrstvwxz";
const TAG_LENGTH: u32 = 5;
const SERIAL_BITS: u32 = 40;

impl DomainId {
    /// Tags run from zero to below this.
    pub const COUNT: u32 = 20u32.pow(TAG_LENGTH);
}

impl fmt::Display for DomainId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (0..TAG_LENGTH).rev().try_for_each(|power| {
            fmt::Write::write_char(f, char::from(TAG_LETTERS[(self.0 / 20u32.pow(power) % 20) as usize]))
        })
    }
}

impl FromStr for DomainId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        if text.len() != TAG_LENGTH as usize {
            return Err(InvalidId);
        }
        text.bytes().try_fold(Self(0), |tag, letter| {
            let digit = TAG_LETTERS.iter().position(|&known| known == letter).ok_or(InvalidId)?;
            Ok(Self(tag.0 * 20 + digit as u32))
        })
    }
}

/// A source's number in its repository. It is never given to another name.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode, Serialize, Deserialize,
)]
#[cbor(transparent)]
pub struct SourceId(pub u16);

impl SourceId {
    /// Stands where a source would, for what a steward wrote. No source is ever given this number.
    pub const STEWARD: Self = Self(u16::MAX);
}

/// A field's number in its domain. It is never used again once the field is removed.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode, Serialize, Deserialize,
)]
#[cbor(transparent)]
pub struct FieldId(pub u16);

/// Parses a number with no sign and no leading zero. Each ID then has one spelling, so clients can compare
/// IDs as text.
fn plain_number<N: FromStr>(text: &str) -> Result<N, InvalidId> {
    let plain = text.bytes().all(|byte| byte.is_ascii_digit()) && (text == "0" || !text.starts_with('0'));
    text.parse().ok().filter(|_| plain).ok_or(InvalidId)
}

/// Defines an ID whose high bits are a domain's tag, and whose low bits are a serial number. A domain's rows
/// are then one contiguous range of a table.
macro_rules! serial_id {
    ($(#[$doc:meta])* $name:ident, $separator:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
        #[cbor(transparent)]
        pub struct $name(pub i64);

        impl $name {
            pub fn new(domain: DomainId, serial: u64) -> Self {
                Self(i64::from(domain.0) << SERIAL_BITS | serial as i64)
            }

            /// A bound below every ID of the domain, since serial numbers start at one.
            pub fn floor(domain: DomainId) -> Self {
                Self::new(domain, 0)
            }

            /// A bound above every ID of the domain.
            pub fn ceiling(domain: DomainId) -> Self {
                Self::new(domain, (1 << SERIAL_BITS) - 1)
            }

            pub fn domain(self) -> DomainId {
                DomainId((self.0 >> SERIAL_BITS) as u32)
            }

            pub fn serial(self) -> u64 {
                self.0 as u64 & ((1 << SERIAL_BITS) - 1)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}{}{}", self.domain(), $separator, self.serial())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl FromStr for $name {
            type Err = InvalidId;

            fn from_str(text: &str) -> Result<Self, InvalidId> {
                let (tag, serial) = text.split_once($separator).ok_or(InvalidId)?;
                let serial: u64 = plain_number(serial)?;
                if serial >> SERIAL_BITS != 0 {
                    return Err(InvalidId);
                }
                Ok(Self::new(tag.parse()?, serial))
            }
        }
    };
}

serial_id!(
    /// A golden record, such as `kqzfb-1042`.
    RecordId, "-"
);
serial_id!(
    /// A quarantine entry.
    EntryId, "-q"
);
serial_id!(
    /// A fetched set of requests.
    DeliveryId, "-d"
);
serial_id!(
    /// A value that was replaced before its destination had seen it.
    ConflictId, "-c"
);

impl<'de> Deserialize<'de> for RecordId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct BatchId(pub i64);

impl fmt::Display for BatchId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for BatchId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        plain_number(text).map(Self)
    }
}

/// Identifies the processing of one entity, by its batch and its position in that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct TransactionId {
    #[n(0)]
    pub batch: BatchId,
    /// Counted from zero.
    #[n(1)]
    pub position: u32,
}

impl fmt::Display for TransactionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "t{}-{}", self.batch, self.position)
    }
}

impl FromStr for TransactionId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let (batch, position) =
            text.strip_prefix('t').and_then(|rest| rest.split_once('-')).ok_or(InvalidId)?;
        Ok(Self { batch: batch.parse()?, position: plain_number(position)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_has_exactly_one_spelling() {
        let id = RecordId::new(DomainId(DomainId::COUNT - 1), 1042);
        assert_eq!(id.to_string(), "zzzzz-1042");
        assert_eq!("zzzzz-1042".parse(), Ok(id));
        for other in
            ["zzzzz-01042", "zzzzz-+1042", "ZZZZZ-1042", "zzzz-1", "zzzzz-q1", "zzzzz-1099511627776", ""]
        {
            assert_eq!(other.parse::<RecordId>(), Err(InvalidId), "{other}");
        }
    }
}
