//! Fellegi-Sunter weights: what each kind of agreement says, in bits.

use minicbor::{Decode, Encode};

use crate::{
    cell::{Agreement, LEVELS, Level},
    matcher::MAX_COLUMNS,
};

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(crate) struct Weights {
    /// The log odds that two rows are the same thing, before anything is known of them.
    #[n(0)]
    pub prior: f32,
    /// The weight of each level in each column. For equal values, the value's own rarity is still to be
    /// added.
    #[n(1)]
    pub levels: Vec<[f32; LEVELS]>,
    #[n(2)]
    pub caps: Vec<Cap>,
}

/// A column that adds little once a finer one agrees, as a country does after a town.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub(crate) struct Cap {
    #[n(0)]
    pub column: usize,
    #[n(1)]
    pub finer: usize,
    #[n(2)]
    pub most: f32,
}

impl Weights {
    /// The odds that one pair is a match.
    pub fn odds(&self, agreements: &[Agreement]) -> f32 {
        let mut bits = [0.0; MAX_COLUMNS];
        self.weigh(agreements, &mut bits);
        (self.prior + bits[..agreements.len()].iter().sum::<f32>()).clamp(-100.0, 100.0).exp2()
    }

    /// Fills in what each column says of one pair.
    pub fn weigh(&self, agreements: &[Agreement], bits: &mut [f32]) {
        for ((bits, agreement), levels) in bits.iter_mut().zip(agreements).zip(&self.levels) {
            let if_equal = levels[0] + agreement.rarity.bits();
            *bits = match agreement.level {
                Level::MISSING => 0.0,
                Level::EQUAL => if_equal,
                Level(level) => levels[usize::from(level)].min(if_equal.max(0.0)),
            };
        }
        for cap in &self.caps {
            if agreements[cap.column].level.agrees() && agreements[cap.finer].level.agrees() {
                bits[cap.column] = bits[cap.column].min(cap.most);
            }
        }
    }
}
