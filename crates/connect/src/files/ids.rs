//! Finds the rows whose ID cannot be trusted, because it is repeated or a spreadsheet has rounded it.

use std::{
    collections::hash_map::Entry,
    hash::{BuildHasher, Hash, Hasher},
};

use crosstie_model::{Raw, Text};
use foldhash::{HashMap, quality::RandomState};

/// A spreadsheet keeps this many digits of a number, and puts zeros for the rest.
const SPREADSHEET_DIGITS: usize = 15;

/// Which row counts when a file has an ID more than once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Repeats {
    /// The first counts. A later row that differs is set aside, since it may be another thing, or the
    /// continuation of a row.
    #[default]
    First,
    /// The last counts, because the file is a log of changes.
    Last,
}

/// Whether a column or key makes its rows a log of changes.
pub(crate) fn marks_a_log(name: &str) -> bool {
    ["_op", "_at"].iter().any(|directive| directive.eq_ignore_ascii_case(name.trim()))
}

/// The IDs that one file has shown so far. Each takes 16 bytes, however long it and its row are.
#[derive(Default)]
pub(crate) struct SeenIds {
    hasher: RandomState,
    /// Keyed by the hash of the ID. If two IDs had the same hash, the worst result would be a needless
    /// quarantine entry.
    rows: HashMap<u64, FirstRow>,
}

#[derive(Clone, Copy)]
struct FirstRow {
    /// This is zero once the ID has appeared in a log of changes, where repeats are expected.
    line: u32,
    digest: u32,
}

impl SeenIds {
    /// Records a row. Returns the line of an earlier row that has the same ID and other values.
    pub fn contradicted<'r>(
        &mut self,
        key: &str,
        line: u64,
        cells: impl Iterator<Item = &'r (Text, Raw)>,
    ) -> Option<u64> {
        let (mut digest, mut is_log) = (0_u32, false);
        for (name, value) in cells {
            is_log |= marks_a_log(name);
            digest = digest.wrapping_add(self.member_digest(name, value) as u32);
        }
        let row = FirstRow { line: if is_log { 0 } else { line.try_into().unwrap_or(u32::MAX) }, digest };
        match self.rows.entry(self.hasher.hash_one(key)) {
            Entry::Occupied(first) if !is_log => {
                let first = first.get();
                (first.line != 0 && first.digest != digest).then_some(first.line.into())
            }
            entry => {
                entry.insert_entry(row);
                None
            }
        }
    }

    /// Members are summed, so their order makes no difference. Nor do the spaces around a text.
    fn member_digest(&self, name: &str, value: &Raw) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        name.hash(&mut hasher);
        match value {
            Raw::Null => "".hash(&mut hasher),
            Raw::Bool(flag) => flag.hash(&mut hasher),
            Raw::Number(text) | Raw::Text(text) => text.trim().hash(&mut hasher),
            Raw::List(items) => items.iter().for_each(|item| hasher.write_u64(self.member_digest("", item))),
            Raw::Object(members) => hasher.write_u64(
                members.iter().map(|(name, one)| self.member_digest(name, one)).fold(0, u64::wrapping_add),
            ),
        }
        hasher.finish()
    }
}

/// `option` is the name by which this reader's user asks for the last row to count.
pub(crate) fn repeat_reason(id: &str, (first, line): (u64, u64), option: &str) -> String {
    format!(
        "line {line} has the ID `{id:.80}` of line {first}, with other values, so line {first} stands. \
         Give each row its own ID, or resubmit this one to take its values. If the last row of an ID is the right one, use {option}."
    )
}

/// Returns the reason to refuse an ID that a spreadsheet has rounded. Every barcode from 4006375000000 to
/// 4006384999999 is saved as `4.00638E+12`.
pub(super) fn rounded_id_reason(id: &str, line: u64) -> Option<String> {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let (mantissa, exponent) = id.split_once(['E', 'e'])?;
    let is_rounded = match mantissa.split_once(['.', ',']) {
        Some((whole, fraction)) => {
            whole.len() == 1 && [whole, fraction, exponent.trim_start_matches('+')].into_iter().all(is_digits)
        }
        // With neither a point nor a plus, `4E12` is as likely to be a code.
        None => {
            mantissa.len() == 1 && is_digits(mantissa) && exponent.strip_prefix('+').is_some_and(is_digits)
        }
    };
    is_rounded.then(|| reason_for_rounded(id, line))
}

/// Like `rounded_id_reason`, for an ID that a workbook holds as a number, whose lost digits have become
/// zeros.
pub(super) fn cut_id_reason(id: &str, line: u64) -> Option<String> {
    let is_cut = id.len() > SPREADSHEET_DIGITS && id.ends_with('0') && !id.contains('.');
    is_cut.then(|| reason_for_rounded(id, line))
}

fn reason_for_rounded(id: &str, line: u64) -> String {
    format!(
        "line {line} has the ID `{id:.80}`, which a spreadsheet has rounded, so it may stand for several \
         things. Export the file again with that column formatted as text."
    )
}
