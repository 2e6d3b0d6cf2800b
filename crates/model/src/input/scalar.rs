//! Reads one value of a type that has no parts.

use std::borrow::Cow;

use jiff::civil::Date;

use super::{
    calendar::{self, WrittenDate},
    number::{self, BadNumber, MAX_DIGITS},
};
use crate::{
    FieldType, Locale, Pattern, Raw, Reference, Text, Value,
    locale::DecimalSeparator,
    names::{shown, suggestion},
};

/// What is wrong with a value and how to correct it. It completes a sentence that starts with the value, as
/// in `"abc" is not a number.`
pub(crate) type Reason = String;

pub(crate) fn read(kind: &FieldType, raw: &Raw, locale: &Locale) -> Result<Value, Reason> {
    let text = match raw {
        Raw::Null => return Ok(Value::Empty),
        Raw::Text(text) | Raw::Number(text) => trimmed(text),
        Raw::Bool(_) if matches!(kind, FieldType::Reference(_)) => {
            return Err("is not an ID. Send a string or a number.".into());
        }
        // Some APIs send false for every empty field. As text, it would match every other such record.
        Raw::Bool(false) if is_text_without(kind, "false") => return Ok(Value::Empty),
        Raw::Bool(true) if matches!(kind, FieldType::Text { .. }) => {
            return Err("is a boolean, not text. Send a string, or make the field a boolean.".into());
        }
        Raw::Bool(value) => if *value { "true" } else { "false" }.into(),
        Raw::List(items) if items.is_empty() => return Ok(Value::Empty),
        Raw::List(_) => return Err("is a list. Send one value, or give the field list: true.".into()),
        Raw::Object(_) => return Err("is an object. Send one value, or make the field a group.".into()),
    };
    if text.is_empty() {
        return Ok(Value::Empty);
    }
    // A JSON number always has a decimal point, whichever separator the source uses in text.
    let separator = if matches!(raw, Raw::Number(_)) { None } else { locale.decimal_separator };
    match kind {
        FieldType::Text { max_length, pattern } => constrained(text, *max_length, pattern.as_ref()),
        FieldType::Integer => integer(&text, separator),
        FieldType::Decimal => Ok(Value::Decimal(match digits(&text, separator)? {
            Cow::Borrowed(_) => text.clone(),
            Cow::Owned(digits) => digits.into(),
        })),
        FieldType::Boolean => boolean(&text),
        FieldType::Date => date(text, locale),
        FieldType::DateTime => written_date(&text, locale, "a date and time", "2024-02-03T10:00:00Z")?
            .moment(locale)
            .map(Value::DateTime)
            .ok_or_else(|| "is out of range. Send a time in the years 0 to 9999, in UTC.".into()),
        FieldType::Time => match calendar::clock(&text) {
            Some((time, None)) => Ok(Value::Time(time.to_string().into())),
            Some((_, Some(_))) => {
                Err("has a time zone. Send the time alone, or make the field a datetime.".into())
            }
            None => Err("is not a time. Write it like 14:30 or 14:30:15.".into()),
        },
        FieldType::Enum { values } => choice(&text, values),
        FieldType::Reference(_) => Ok(Value::Reference(Reference::Foreign(text))),
        FieldType::Group { .. } => Err("is not a group. Send a JSON object of its members.".into()),
    }
}

/// Whether the type holds text, and does not list this word among its values.
fn is_text_without(kind: &FieldType, word: &str) -> bool {
    match kind {
        FieldType::Enum { values } => !values.iter().any(|value| value.eq_ignore_ascii_case(word)),
        other => matches!(other, FieldType::Text { .. }),
    }
}

fn trimmed(text: &Text) -> Text {
    let inner = text.trim();
    if inner.len() == text.len() { text.clone() } else { inner.into() }
}

fn constrained(text: Text, max_length: Option<usize>, pattern: Option<&Pattern>) -> Result<Value, Reason> {
    if let Some(limit) = max_length.filter(|&limit| text.len() > limit && text.chars().count() > limit) {
        let length = text.chars().count();
        return Err(format!(
            "has {length} characters. Shorten it to {limit}, or raise the field's max_length."
        ));
    }
    match pattern.filter(|pattern| !pattern.matches(&text)) {
        Some(pattern) => Err(format!(
            "does not match the pattern {}. Correct it, or change the field's pattern.",
            shown(pattern.as_str())
        )),
        None => Ok(Value::Text(text)),
    }
}

fn digits(text: &str, separator: Option<DecimalSeparator>) -> Result<Cow<'_, str>, Reason> {
    number::canonical(text, separator).map_err(|bad| match (bad, separator) {
        (BadNumber::Unreadable, _) => "is not a number. Send digits with no unit, like 41 or -0.5.".into(),
        (BadNumber::Separator, None) => {
            "has a comma that could mark decimals. Set the source's decimal_separator to \".\" or \",\"."
                .into()
        }
        (BadNumber::Separator, Some(_)) => {
            "does not follow the source's decimal_separator. Correct the number or the setting.".into()
        }
        (BadNumber::TooLong, _) => {
            format!("has over {MAX_DIGITS} digits. Correct it, or make the field text.")
        }
    })
}

fn integer(text: &str, separator: Option<DecimalSeparator>) -> Result<Value, Reason> {
    if let Ok(number) = text.parse() {
        return Ok(Value::Integer(number));
    }
    let digits = digits(text, separator)?;
    digits.parse().map(Value::Integer).map_err(|_| {
        let fault = if digits.contains('.') { "is not a whole number" } else { "does not fit in 64 bits" };
        format!("{fault}. Correct it, or make the field a decimal.")
    })
}

fn boolean(text: &str) -> Result<Value, Reason> {
    let is_among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_among(["true", "yes", "1", "t", "y"]) {
        Ok(Value::Boolean(true))
    } else if is_among(["false", "no", "0", "f", "n"]) {
        Ok(Value::Boolean(false))
    } else {
        Err("is not a boolean. Send true or false, yes or no, 1 or 0.".into())
    }
}

fn date(text: Text, locale: &Locale) -> Result<Value, Reason> {
    let looks_canonical = matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _]);
    if looks_canonical && locale.date_format.is_none() && text.parse::<Date>().is_ok() {
        return Ok(Value::Date(text));
    }
    let day = written_date(&text, locale, "a date", "2024-02-03")?.day(locale);
    day.map(|day| Value::Date(day.to_string().into())).ok_or_else(|| {
        "has a time of day. If it is midnight where it comes from, set the source's timezone. \
         Otherwise send the date alone, or make the field a datetime."
            .into()
    })
}

fn written_date(text: &str, locale: &Locale, what: &str, example: &str) -> Result<WrittenDate, Reason> {
    WrittenDate::read(text, locale).or_else(|| WrittenDate::epoch(text)).ok_or_else(|| {
        match &locale.date_format {
            Some(format) => {
                format!(
                    "is not {what}. Follow the source's date_format, {format}, or write it like {example}."
                )
            }
            None if calendar::needs_date_format(text) => format!(
                "does not say which is the day and which the month. \
             Set the source's date_format, such as DD/MM/YYYY, or write it like {example}."
            ),
            None if text.len() >= 9 && text.parse::<i64>().is_ok() => format!(
                "is a number that could be more than one time. Write it like {example}, \
             or set the source's date_format to seconds or milliseconds."
            ),
            None => {
                format!(
                    "is not {what}. Write one that exists, like {example}, or set the source's date_format."
                )
            }
        }
    })
}

fn choice(text: &Text, values: &[Text]) -> Result<Value, Reason> {
    if values.contains(text) {
        return Ok(Value::Text(text.clone()));
    }
    let folded = || text.chars().flat_map(char::to_lowercase);
    let mut alike = values.iter().filter(|value| value.chars().flat_map(char::to_lowercase).eq(folded()));
    match (alike.next(), alike.next()) {
        (Some(only), None) => Ok(Value::Text(only.clone())),
        _ => {
            let remedy = suggestion(text, values.iter().map(Text::as_str)).unwrap_or_default();
            Err(format!("is not one of the field's values. {remedy}"))
        }
    }
}
