//! Parses numbers as people write them. No number ever passes through a float.

use std::borrow::Cow;

use crate::locale::DecimalSeparator;

/// The most digits that a number may have once it is written out.
pub(crate) const MAX_DIGITS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BadNumber {
    Unreadable,
    /// It would be a number under some `decimal_separator`, but not under this source's.
    Separator,
    TooLong,
}

/// Returns the number in plain digits, with no exponent and no needless zero: `1.50` becomes `1.5`.
pub(crate) fn canonical(text: &str, separator: Option<DecimalSeparator>) -> Result<Cow<'_, str>, BadNumber> {
    if separator != Some(DecimalSeparator::Comma) && is_canonical(text) {
        return Ok(text.into());
    }
    let written = match separator {
        Some(separator) => NumberParts::read(text, separator),
        // With no separator declared, `1,234` is refused: it is over a thousand in Britain, and a little over
        // one in Germany.
        None => NumberParts::read(text, DecimalSeparator::Point)
            .filter(|_| NumberParts::read(text, DecimalSeparator::Comma).is_none() || !text.contains(',')),
    };
    match written {
        Some(written) => written.plain().map(Cow::Owned),
        None if [DecimalSeparator::Point, DecimalSeparator::Comma]
            .iter()
            .any(|&other| NumberParts::read(text, other).is_some()) =>
        {
            Err(BadNumber::Separator)
        }
        None => Err(BadNumber::Unreadable),
    }
}

/// The number in plain digits, if the text is one under this separator.
pub fn plain_number(text: &str, separator: DecimalSeparator) -> Option<String> {
    canonical(text.trim(), Some(separator)).ok().map(Cow::into_owned)
}

/// What a text shows of the way that its writer marks decimals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WrittenNumber {
    /// Such as `1.200`: a little over one, or twelve hundred.
    AmbiguousPoint,
    /// Such as `800,5`, `1.234,50` or `1.200.000`. `1,200` counts too, since its comma may mark decimals.
    DecimalComma,
    Other,
}

impl WrittenNumber {
    pub fn of(text: &str) -> Self {
        let text = text.trim();
        if !text.contains([',', '.']) || NumberParts::read(text, DecimalSeparator::Comma).is_none() {
            Self::Other
        } else if !text.contains(',') && NumberParts::read(text, DecimalSeparator::Point).is_some() {
            Self::AmbiguousPoint
        } else {
            Self::DecimalComma
        }
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_canonical(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let whole = match unsigned.split_once('.') {
        Some((_, fraction)) if fraction.is_empty() || fraction.ends_with('0') || !is_digits(fraction) => {
            return false;
        }
        Some((whole, _)) => whole,
        None => unsigned,
    };
    let plain_whole = whole == "0" || (!whole.is_empty() && !whole.starts_with('0') && is_digits(whole));
    plain_whole && text != "-0" && text.len() <= MAX_DIGITS
}

struct NumberParts<'a> {
    negative: bool,
    /// The digits before the decimals, perhaps with marks between the thousands.
    whole: &'a str,
    fraction: &'a str,
    exponent: &'a str,
}

impl<'a> NumberParts<'a> {
    fn read(text: &'a str, separator: DecimalSeparator) -> Option<Self> {
        let (point, thousands) = match separator {
            DecimalSeparator::Point => ('.', ','),
            DecimalSeparator::Comma => (',', '.'),
        };
        let (negative, unsigned) = without_sign(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once(point).unwrap_or((mantissa, ""));
        let power = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
        let readable = !(whole.is_empty() && fraction.is_empty())
            && (is_digits(whole) || is_grouped(whole, thousands))
            && is_digits(fraction)
            && !power.is_empty()
            && is_digits(power);
        readable.then_some(Self { negative, whole, fraction, exponent })
    }

    fn plain(&self) -> Result<String, BadNumber> {
        let all: String =
            self.whole.chars().filter(char::is_ascii_digit).chain(self.fraction.chars()).collect();
        let from_first = all.trim_start_matches('0');
        let digits = from_first.trim_end_matches('0');
        if digits.is_empty() {
            return Ok("0".into());
        }
        let exponent: i32 = self.exponent.parse().map_err(|_| BadNumber::TooLong)?;
        let before_point = from_first.len() as i64 - self.fraction.len() as i64 + i64::from(exponent);
        let after_point = digits.len() as i64 - before_point;
        if before_point.max(1) + after_point.max(0) > MAX_DIGITS as i64 {
            return Err(BadNumber::TooLong);
        }
        let sign = if self.negative { "-" } else { "" };
        let zeros = |count: i64| "0".repeat(count as usize);
        Ok(if after_point <= 0 {
            format!("{sign}{digits}{}", zeros(-after_point))
        } else if before_point <= 0 {
            format!("{sign}0.{}{digits}", zeros(-before_point))
        } else {
            let (whole, fraction) = digits.split_at(before_point as usize);
            format!("{sign}{whole}.{fraction}")
        })
    }
}

/// Whether a number is negative, and its digits. Ledgers write `4-` and `(4)`, and an export that keeps spreadsheets
/// from running formulas writes `'-4`.
fn without_sign(text: &str) -> (bool, &str) {
    const MINUS: [char; 2] = ['-', '−'];
    let before = || text.strip_prefix('\'').unwrap_or(text).strip_prefix(MINUS);
    let bracketed = || text.strip_prefix('(')?.strip_suffix(')').map(str::trim);
    match before().or_else(|| text.strip_suffix(MINUS).map(str::trim_end)).or_else(bracketed) {
        Some(digits) => (true, digits),
        None => (false, text.strip_prefix('+').unwrap_or(text)),
    }
}

/// Whether the digits are grouped in threes, with the same mark between all groups.
fn is_grouped(whole: &str, thousands: char) -> bool {
    let Some(mark) =
        whole.chars().find(|&c| c == thousands || matches!(c, ' ' | '\u{a0}' | '\u{202f}' | '\'' | '’'))
    else {
        return false;
    };
    let mut groups = whole.split(mark);
    groups
        .next()
        .is_some_and(|first| matches!(first.len(), 1..=3) && is_digits(first) && !first.starts_with('0'))
        && groups.all(|group| group.len() == 3 && is_digits(group))
}
