//! The types that a value can take without losing anything.

use crosstie_model::{Field, FieldId, FieldType, Locale, Raw};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scalar {
    Boolean,
    Integer,
    Decimal,
    Date,
    DateTime,
    Time,
    Text,
}

impl Scalar {
    pub const NARROWEST_FIRST: [Self; 7] =
        [Self::Boolean, Self::Integer, Self::Decimal, Self::Date, Self::DateTime, Self::Time, Self::Text];

    pub fn name(self) -> &'static str {
        match self {
            Self::Boolean => "boolean",
            Self::Integer => "integer",
            Self::Decimal => "decimal",
            Self::Date => "date",
            Self::DateTime => "datetime",
            Self::Time => "time",
            Self::Text => "text",
        }
    }

    /// Whether the value is written in this type's usual form, and the hub would accept it.
    pub fn holds(self, raw: &Raw, text: &str) -> bool {
        let (is_spelled_so, kind) = match self {
            Self::Boolean => {
                (["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word)), FieldType::Boolean)
            }
            Self::Integer => (is_integer(text), FieldType::Integer),
            Self::Decimal => (is_decimal(raw, text), FieldType::Decimal),
            Self::Date => (text.len() == DATE.len() && starts_like(text, DATE), FieldType::Date),
            Self::DateTime => (starts_like(text, DATE) && has_micros_at_most(text), FieldType::DateTime),
            Self::Time => (is_time(text), FieldType::Time),
            Self::Text if matches!(raw, Raw::Text(_)) => return true,
            Self::Text => (true, FieldType::Text { max_length: None, pattern: None }),
        };
        let field = Field::plain(FieldId(0), "", kind);
        is_spelled_so && field.parse(raw, &Locale::default()).is_ok()
    }
}

const DATE: &str = "0000-00-00";

/// Each `0` in the pattern stands for a digit.
fn starts_like(text: &str, pattern: &str) -> bool {
    text.len() >= pattern.len()
        && text
            .bytes()
            .zip(pattern.bytes())
            .all(|(byte, like)| byte == like || (like == b'0' && byte.is_ascii_digit()))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Digits with no plus sign and no leading zero.
fn is_whole_part(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    is_digits(digits) && (digits == "0" || !digits.starts_with('0'))
}

/// A number too long for an integer is taken for a code rather than an amount.
fn is_integer(text: &str) -> bool {
    is_whole_part(text) && text != "-0" && text.parse::<i64>().is_ok()
}

/// In text, `1E5` is more likely a code than a number.
fn is_decimal(raw: &Raw, text: &str) -> bool {
    match text.split_once('.') {
        Some((whole, fraction)) => is_whole_part(whole) && fraction.starts_with(|c: char| c.is_ascii_digit()),
        None => is_integer(text) || (matches!(raw, Raw::Number(_)) && text.contains(['e', 'E'])),
    }
}

/// Whether a number's point must be a decimal point, because it could not separate thousands.
pub(super) fn shows_decimal_point(raw: &Raw, text: &str) -> bool {
    let cannot_group =
        |(whole, fraction): (&str, &str)| whole == "0" || whole.len() > 3 || fraction.len() != 3;
    matches!(raw, Raw::Number(_)) || text.trim_start_matches('-').split_once('.').is_some_and(cannot_group)
}

fn is_time(text: &str) -> bool {
    starts_like(text, "00:00")
        && text.bytes().all(|byte| b"0123456789:.".contains(&byte))
        && has_micros_at_most(text)
}

pub(super) fn has_micros_at_most(text: &str) -> bool {
    let fraction = text.split_once(['.', ',']).map_or("", |(_, fraction)| fraction);
    fraction.bytes().take_while(u8::is_ascii_digit).skip(6).all(|digit| digit == b'0')
}
