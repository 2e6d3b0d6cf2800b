//! Blocking keys. Only rows that share a key are compared, and the rows that share one are its *block*.

use minicbor::{Decode, Encode};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Profile;

/// A larger block says too little, and is ignored. So no common value can make matching quadratic.
pub const MAX_BLOCK_SIZE: usize = 100;
const SHORTLIST: usize = 40;
const MAX_WORD_KEYS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(flat)]
pub(crate) enum BlockingKey {
    #[n(0)]
    Value(#[n(0)] usize),
    #[n(1)]
    Pair(#[n(0)] usize, #[n(1)] usize),
    #[n(2)]
    Word(#[n(0)] usize),
    /// Every column at once, so that rows of nothing but common values still meet their copies.
    #[n(3)]
    Whole,
    /// The rarest words of the whole text.
    #[n(4)]
    Passage,
}

fn mix(a: u64, b: u64) -> u64 {
    xxh3_64_with_seed(&b.to_le_bytes(), a)
}

impl BlockingKey {
    pub fn emit(self, profile: &Profile, each: &mut impl FnMut(u64)) {
        let value = |column: usize| profile.cell(column).map(|cell| mix(column as u64, cell.hash));
        match self {
            Self::Value(column) => value(column).into_iter().for_each(each),
            Self::Pair(a, b) => value(a).zip(value(b)).into_iter().for_each(|(a, b)| each(mix(a, b))),
            Self::Word(column) => {
                let words =
                    profile.cell(column).into_iter().flat_map(|cell| cell.words.heaviest(MAX_WORD_KEYS));
                words.for_each(|word| each(mix(!(column as u64), word.into())));
            }
            Self::Whole => {
                (0..profile.cells.len()).filter_map(value).reduce(mix).into_iter().for_each(|all| each(!all))
            }
            Self::Passage => profile
                .passage
                .iter()
                .flat_map(|passage| &passage.keys)
                .for_each(|&token| each(mix(u64::MAX / 2, token.into()))),
        }
    }

    pub fn last_column(self) -> Option<usize> {
        match self {
            Self::Value(column) | Self::Word(column) => Some(column),
            Self::Pair(a, b) => Some(a.max(b)),
            Self::Whole | Self::Passage => None,
        }
    }
}

/// Picks the members of these blocks that are worth scoring: those that are in the most blocks, with small
/// blocks counting for more. The result is in ascending order.
pub fn shortlist<'b, T: Copy + Ord + 'b>(
    blocks: impl IntoIterator<Item = &'b [T]>,
    is_wanted: impl Fn(T) -> bool,
) -> Vec<T> {
    let mut votes = Vec::new();
    for block in blocks.into_iter().filter(|block| block.len() <= MAX_BLOCK_SIZE) {
        let weight = (2 * MAX_BLOCK_SIZE / block.len().max(1)).ilog2();
        votes.extend(block.iter().filter(|&&member| is_wanted(member)).map(|&member| (member, weight)));
    }
    votes.sort_unstable();
    let tally =
        |same: &[(T, u32)]| (std::cmp::Reverse(same.iter().map(|vote| vote.1).sum::<u32>()), same[0].0);
    let mut members: Vec<_> = votes.chunk_by(|a, b| a.0 == b.0).map(tally).collect();
    if members.len() > SHORTLIST {
        members.select_nth_unstable(SHORTLIST);
        members.truncate(SHORTLIST);
        members.sort_unstable_by_key(|member| member.1);
    }
    members.into_iter().map(|member| member.1).collect()
}
