//! The explanation of a learned matcher's score, as it is stored with a link.

use std::fmt;

use crosstie_match::Score;
use crosstie_model::{LearnedRule, RecordId, Text};
use minicbor::{Decode, Encode};

/// Why a learned matcher takes an entity to be a record, or may.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Scoring {
    #[n(0)]
    pub total: Bits,
    /// The score before any field is looked at.
    #[n(1)]
    pub start: Bits,
    /// The fields that both have, the weightiest first.
    #[n(2)]
    pub fields: Vec<FieldScore>,
    /// Other records that the entity showed to be the same, and that were merged for it.
    #[n(3)]
    pub bridged: Vec<RecordId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct FieldScore {
    #[n(0)]
    pub name: Text,
    /// Such as "one edit apart".
    #[n(1)]
    pub agreement: Text,
    #[n(2)]
    pub bits: Bits,
}

/// A score, in tenths of a bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub struct Bits(i16);

impl From<f32> for Bits {
    fn from(bits: f32) -> Self {
        Self((bits * 10.0).round() as i16)
    }
}

impl fmt::Display for Bits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:+.1}", f32::from(self.0) / 10.0)
    }
}

impl Scoring {
    pub(crate) fn of(rule: &LearnedRule, score: &Score) -> Self {
        let field = |part: &crosstie_match::ScorePart| FieldScore {
            name: rule.inputs[part.input].name.as_str().into(),
            agreement: part.level.name().into(),
            bits: part.bits.into(),
        };
        let mut fields: Vec<_> = score.significant_parts().map(field).collect();
        fields.sort_by_key(|field| std::cmp::Reverse(field.bits.0.abs()));
        Self { total: score.total.into(), start: score.start.into(), fields, bridged: Vec::new() }
    }
}

impl fmt::Display for Scoring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a score of {} bits ({} to start with", self.total, self.start)?;
        self.fields
            .iter()
            .try_for_each(|field| write!(f, "; `{}` {} {}", field.name, field.agreement, field.bits))?;
        f.write_str(")")
    }
}
