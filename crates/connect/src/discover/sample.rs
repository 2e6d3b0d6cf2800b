//! The rows that were read from a table, kept as a digest of each value and a profile of each column.

use std::{borrow::Cow, sync::LazyLock};

use crosstie_match::{fold, fold_keeping_case};
use crosstie_model::{DecimalSeparator, Locale, Placeholders, plain_number};
use foldhash::HashSet;
use serde_json::Value as Json;
use xxhash_rust::xxh3::xxh3_64;

use super::schema::Kind;

/// A longer text is cut to this many characters before it leaves the database.
pub(crate) const LONGEST_TEXT: usize = 200;
/// Bytes are read as this character, followed by their hex digits or, if there are many, by `#` and their number.
pub(crate) const BYTES_MARK: char = '\u{1}';
const MICROSECONDS_A_DAY: i64 = 86_400_000_000;

/// A value, as far as matching needs it. Values that the hub takes for equal have equal digests, however their
/// databases spell them.
///
/// The high bits are a hash without regard to case. The low 16 bits tell apart the values that differ only
/// in case, and the lowest of them marks a placeholder such as `n/a`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Digest(u64);

impl Digest {
    pub const EMPTY: Self = Self(0);
    const LOW_BITS: u64 = 0xffff;

    fn of(text: &str) -> Self {
        static PLACEHOLDERS: LazyLock<Placeholders> = LazyLock::new(Placeholders::default);
        let folded = fold(text);
        let high = xxh3_64(folded.as_bytes()) & !Self::LOW_BITS;
        let case = if folded == text { 0 } else { xxh3_64(fold_keeping_case(text).as_bytes()) & 0xfffe };
        Self(high | case | u64::from(folded.len() < 16 && PLACEHOLDERS.has_text(&folded)))
    }

    pub fn zero() -> Self {
        Self::of("0")
    }

    /// Stands for the thing with this number, in place of a reference to it.
    pub fn of_thing(number: usize) -> Self {
        Self((number as u64 + 1) << 16)
    }

    pub fn is_empty(self) -> bool {
        self == Self::EMPTY
    }

    pub fn is_placeholder(self) -> bool {
        self.0 & 1 == 1
    }

    pub fn without_case(self) -> Self {
        Self(self.0 & !Self::LOW_BITS)
    }

    /// One digest for this value followed by another.
    pub fn followed_by(self, next: Self) -> Self {
        Self(xxh3_64(&(u128::from(self.0) << 64 | u128::from(next.0)).to_le_bytes()))
    }
}

#[derive(Default)]
pub(crate) struct Sample {
    pub rows: usize,
    /// These are all of the table's rows.
    pub is_whole: bool,
    pub columns: Vec<Values>,
}

/// One column of a sample.
#[derive(Default)]
pub(crate) struct Values {
    /// One for each row.
    pub digests: Vec<Digest>,
    /// The values that are neither null nor blank. The counts below are of those among them that have a form.
    pub filled: usize,
    pub numbers: usize,
    pub integers: usize,
    pub zeros: usize,
    /// Whole numbers that could be seconds or milliseconds since 1970.
    pub epochs: usize,
    pub flags: usize,
    pub times: usize,
    pub midnights: usize,
    pub clocks: usize,
    pub uuids: usize,
    pub emails: usize,
    pub bytes: usize,
    /// The number of bytes in the longest binary value, unless all are short.
    pub most_bytes: usize,
    pub lists: usize,
    pub objects: usize,
    /// Lists that hold lists or objects.
    pub nested: usize,
    first: Option<Json>,
    varies: bool,
}

impl Sample {
    pub fn new(columns: usize) -> Self {
        Self { columns: (0..columns).map(|_| Values::default()).collect(), ..Self::default() }
    }

    pub fn push<'r>(&mut self, row: impl Iterator<Item = (&'r Kind, &'r Json)>) {
        self.rows += 1;
        for (values, (kind, cell)) in self.columns.iter_mut().zip(row) {
            values.push(kind, cell);
        }
    }

    /// One digest for what these columns hold in a row. It is empty if any of them is.
    pub fn key(&self, columns: &[usize], row: usize) -> Digest {
        let parts = || columns.iter().map(|&column| self.columns[column].digests[row]);
        match parts().any(Digest::is_empty) {
            true => Digest::EMPTY,
            false => parts().reduce(Digest::followed_by).unwrap_or_default(),
        }
    }
}

impl Values {
    /// Whether every value has the form that `count` counts. That holds too if there is no value.
    pub fn all(&self, count: fn(&Self) -> usize) -> bool {
        count(self) == self.filled
    }

    /// The different values, without regard to case, and without the placeholders.
    pub fn distinct(&self) -> HashSet<Digest> {
        let telling = self.digests.iter().filter(|digest| !digest.is_empty() && !digest.is_placeholder());
        telling.map(|digest| digest.without_case()).collect()
    }

    /// Whether a few values each occur in several rows, as those of a status do.
    pub fn are_codes(&self) -> bool {
        self.distinct().len() * 2 <= self.filled
    }

    /// The value that every row holds, if there is one.
    pub fn constant(&self) -> Option<&Json> {
        self.first.as_ref().filter(|_| !self.varies && self.filled > 0)
    }

    fn push(&mut self, kind: &Kind, cell: &Json) {
        self.varies |= !self.varies && self.first.get_or_insert_with(|| cell.clone()) != cell;
        let text: Cow<str> = match cell {
            Json::Null => "".into(),
            Json::Bool(flag) => if *flag { "1" } else { "0" }.into(),
            Json::String(text) => text.trim().into(),
            Json::Number(number) => {
                plain_number(number.as_str(), DecimalSeparator::Point).unwrap_or_default().into()
            }
            other => other.to_string().into(),
        };
        let digest = if text.is_empty() { Digest::EMPTY } else { self.observe(kind, &text) };
        self.digests.push(digest);
    }

    fn observe(&mut self, kind: &Kind, text: &str) -> Digest {
        let count = |counter: &mut usize, holds: bool| *counter += usize::from(holds);
        self.filled += 1;
        let words = ["1", "0", "t", "f", "y", "n", "true", "false", "yes", "no"];
        count(&mut self.flags, words.iter().any(|word| word.eq_ignore_ascii_case(text)));
        count(&mut self.bytes, text.starts_with(BYTES_MARK));
        let length = text.strip_prefix([BYTES_MARK]).and_then(|rest| rest.strip_prefix('#')?.parse().ok());
        self.most_bytes = self.most_bytes.max(length.unwrap_or(0));
        count(&mut self.emails, text.contains('@') && !text.contains(' '));
        count(&mut self.uuids, is_uuid(text));
        count(&mut self.clocks, text.get(2..3) == Some(":") && text.parse::<jiff::civil::Time>().is_ok());
        count(&mut self.objects, text.starts_with('{'));
        if let Some(items) = text.strip_prefix('[') {
            self.lists += 1;
            count(&mut self.nested, items.trim_start().starts_with(['[', '{']));
        }
        if is_number(text) {
            let whole = text.parse::<i64>().ok();
            self.numbers += 1;
            count(&mut self.integers, whole.is_some());
            count(&mut self.zeros, whole == Some(0));
            count(&mut self.epochs, whole.is_some() && [9, 10, 12, 13].contains(&text.len()));
        }
        let is_dated = matches!(text.as_bytes(), [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, ..]);
        if is_dated && let Some(at) = Locale::default().moment(text) {
            self.times += 1;
            count(&mut self.midnights, at.0 % MICROSECONDS_A_DAY == 0);
            return Digest::of(&format!("@{}", at.0));
        }
        match (kind, text.starts_with(['[', '{'])) {
            // The databases space JSON differently.
            (_, true) => Digest::of(&text.replace(char::is_whitespace, "")),
            (Kind::Boolean, _) => {
                Digest::of(if text.starts_with(['1', 't', 'T', 'y', 'Y']) { "1" } else { "0" })
            }
            _ => Digest::of(text),
        }
    }
}

/// A code such as `007` is no number, since a number column would drop its zeros.
fn is_number(text: &str) -> bool {
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    digits(whole) && digits(fraction) && (whole == "0" || !whole.starts_with('0'))
}

fn is_uuid(text: &str) -> bool {
    let fits = |(at, byte): (usize, u8)| match at {
        8 | 13 | 18 | 23 => byte == b'-',
        _ => byte.is_ascii_hexdigit(),
    };
    text.len() == 36 && text.bytes().enumerate().all(fits)
}
