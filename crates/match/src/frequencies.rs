//! How common each value, word or trigram is. Only short hashes of them are kept.

use foldhash::HashMap;
use minicbor::{Decode, Encode};
use xxhash_rust::xxh3::xxh3_64;

/// How unlikely a row is to have some value, in eighths of a bit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub(crate) struct Rarity(pub u8);

impl Rarity {
    fn of(count: f64, rows: usize) -> Self {
        Self(((rows as f64 / count).log2() * 8.0).round() as u8)
    }

    pub fn bits(self) -> f32 {
        f32::from(self.0) / 8.0
    }

    /// The inverse document frequency, as TF-IDF uses it.
    pub fn term_weight(self) -> f32 {
        self.bits().exp2().ln_1p()
    }
}

pub(crate) fn hash(text: &str) -> u64 {
    xxh3_64(text.as_bytes())
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub(crate) struct Frequencies {
    /// Each entry is 24 bits of a hash followed by a rarity. They are sorted.
    #[n(0)]
    listed: Vec<u32>,
    #[n(1)]
    unlisted: Rarity,
}

/// This many rows are added to every count of rows, since in a small sample every value would seem common.
const SMOOTHING_ROWS: usize = 20;

fn head(hash: u64) -> u32 {
    (hash >> 40) as u32
}

impl Frequencies {
    /// Each item is a hash, with a number of rows that have it. A value that only one or two rows have is not
    /// listed, and gets the highest rarity.
    pub fn count(items: impl Iterator<Item = (u64, u32)>, rows: usize) -> Self {
        let mut counts: HashMap<u64, u32> = HashMap::default();
        items.for_each(|(hash, rows)| *counts.entry(hash).or_default() += rows);
        let common = counts.into_iter().filter(|&(_, count)| count > 2);
        let mut listed: Vec<_> = common
            .map(|(hash, count)| {
                head(hash) << 8 | u32::from(Rarity::of(count.into(), rows + SMOOTHING_ROWS).0)
            })
            .collect();
        listed.sort_unstable();
        listed.dedup_by_key(|item| *item >> 8);
        Self { listed, unlisted: Rarity::of(2.0, rows + 5 * SMOOTHING_ROWS) }
    }

    pub fn rarity(&self, hash: u64) -> Rarity {
        let found = self.listed.binary_search_by_key(&head(hash), |item| item >> 8);
        found.map_or(self.unlisted, |index| Rarity(self.listed[index] as u8))
    }

    /// Keeps the `most` commonest entries. The dropped ones then count as a little rarer than the commonest
    /// of them.
    pub fn keep_commonest(&mut self, most: usize) {
        let mut rarities: Vec<_> = self.listed.iter().map(|&item| item as u8).collect();
        rarities.sort_unstable();
        if let Some(&first_dropped) = rarities.get(most) {
            self.listed.retain(|&item| (item as u8) < first_dropped);
            self.unlisted = self.unlisted.min(Rarity(first_dropped.saturating_add(8)));
        }
    }
}
