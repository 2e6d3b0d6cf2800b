//! Tells the echo of a write from a user's edit, when a source first reports a field that the hub has written.
//!
//! A system may answer "done" and keep something else: `ALEXA` for `Alexandria`, or the value that it had before.
//! Taken for a user's edit, that would spread to every other system and undo the real edit. But users do shorten
//! names and go back to old values, so the result also says when a user could have typed the same.

use crosstie_model::{Field, FieldType, Moment, Value};

use crate::Version;

/// What a reported value is, if it differs from the one that was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EchoKind {
    /// It is what was sent, in another case or punctuation, rounded, or cut in the middle of a word.
    Tidied,
    /// It is the first words of what was sent. A narrow column does that, and so does a user.
    Shortened,
    /// It is what the field held before the write.
    NotTaken,
    Edit,
}

/// Classifies `echoed`. `before` has the values that the source may have held when `sent` was written.
pub(crate) fn classify_echo(field: &Field, sent: &Value, before: &[Value], echoed: &Value) -> EchoKind {
    let change = change(field, sent, echoed);
    // A system that keeps lower case shows `ada` both before and after it is sent `Ada`. Sending again is no use.
    if change <= Alteration::Reformatted {
        return EchoKind::Tidied;
    }
    if before.contains(echoed) {
        return EchoKind::NotTaken;
    }
    match change {
        Alteration::CutInWord => EchoKind::Tidied,
        Alteration::CutAfterWord => EchoKind::Shortened,
        // The source may hold a tidied form of an earlier write, which it never echoed.
        _ if before.iter().any(|earlier| self::change(field, earlier, echoed) < Alteration::CutAfterWord) => {
            EchoKind::NotTaken
        }
        _ => EchoKind::Edit,
    }
}

/// Whether the kept value differs at most in case, punctuation or rounding.
pub(crate) fn is_reformatted(field: &Field, sent: &Value, kept: &Value) -> bool {
    change(field, sent, kept) <= Alteration::Reformatted
}

/// The value in the record's history that a source has tidied into `held`: `Alexandria` for `ALEXA`. If there is
/// none, it is `held` itself.
pub(crate) fn original_of_tidied<'v>(field: &Field, held: &'v Value, history: &'v [Version]) -> &'v Value {
    let value_in = |version: &'v Version| version.fields.value(field.id);
    if history.iter().any(|version| value_in(version) == held) {
        return held;
    }
    let tidied =
        history.iter().filter(|version| classify_echo(field, value_in(version), &[], held) != EchoKind::Edit);
    tidied.max_by_key(|version| (version.stamp.at, version.number)).map_or(held, value_in)
}

/// How a kept value differs from the sent one, from the least that it could be to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Alteration {
    None,
    Reformatted,
    CutInWord,
    CutAfterWord,
    Other,
}

fn change(field: &Field, sent: &Value, kept: &Value) -> Alteration {
    let reformatted = |is_so| if is_so { Alteration::Reformatted } else { Alteration::Other };
    let most = |changes: &mut dyn Iterator<Item = Alteration>| changes.max().unwrap_or(Alteration::None);
    match (&field.kind, sent, kept) {
        _ if sent == kept => Alteration::None,
        (_, Value::List(sent), Value::List(kept)) if sent.len() == kept.len() => {
            most(&mut sent.iter().zip(kept).map(|(sent, kept)| change(field, sent, kept)))
        }
        (FieldType::Group { members, .. }, Value::Group(_), Value::Group(_)) => {
            most(&mut members.iter().map(|one| change(one, sent.member(&one.name), kept.member(&one.name))))
        }
        (FieldType::Text { .. }, Value::Text(sent), Value::Text(kept)) => change_of_text(sent, kept),
        (_, Value::Decimal(sent), Value::Decimal(kept)) => reformatted(is_rounded_number(sent, kept)),
        (_, Value::DateTime(sent), Value::DateTime(kept)) => reformatted(is_rounded_moment(*sent, *kept)),
        (_, Value::Time(sent), Value::Time(kept)) => {
            let on_a_day = |time: &str| format!("1970-01-01T{time}Z").parse().ok();
            reformatted(on_a_day(sent).zip(on_a_day(kept)).is_some_and(|(a, b)| is_rounded_moment(a, b)))
        }
        _ => Alteration::Other,
    }
}

/// A system without accents drops them, or spells them out: `Jörg` becomes `Jorg` or `Joerg`.
fn change_of_text(sent: &str, kept: &str) -> Alteration {
    const SPELT_OUT: [(char, &str); 6] =
        [('ä', "ae"), ('ö', "oe"), ('ü', "ue"), ('å', "aa"), ('æ', "ae"), ('ø', "oe")];
    let spelt_out =
        SPELT_OUT.iter().fold(sent.to_lowercase(), |text, (letter, pair)| text.replace(*letter, pair));
    change_of_words(sent, kept).min(change_of_words(&spelt_out, kept))
}

fn change_of_words(sent: &str, kept: &str) -> Alteration {
    let (sent, kept) = (words(sent), words(kept).concat());
    let whole = sent.concat();
    if kept.is_empty() || !whole.starts_with(&kept) {
        return Alteration::Other;
    }
    let mut word_ends = sent.iter().scan(0, |end, word| {
        *end += word.len();
        Some(*end)
    });
    match word_ends.find(|&end| end == kept.len()) {
        Some(end) if end == whole.len() => Alteration::Reformatted,
        Some(_) => Alteration::CutAfterWord,
        None => Alteration::CutInWord,
    }
}

/// The runs of letters and digits, without their case and accents, or the zeros before a number.
fn words(text: &str) -> Vec<String> {
    let is_number = text.bytes().all(|byte| byte.is_ascii_digit());
    let text = if is_number { text.trim_start_matches('0') } else { text };
    let mut words = Vec::new();
    // Going through upper case turns `ß` into `SS`, as the system may have done.
    crosstie_match::each_word(&text.to_uppercase(), &mut |word| words.push(word.into()));
    words
}

/// Whether `kept` is `sent` rounded up or down to fewer places, or as a binary float holds it.
fn is_rounded_number(sent: &str, kept: &str) -> bool {
    let indexes = |number: &str| number.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let (sent_places, kept_places) = (indexes(sent), indexes(kept));
    if kept_places >= sent_places {
        // 0.1 comes back as 0.10000000149. A user who adds a digit or two means them.
        return kept_places > sent_places + 2 && sent.parse::<f32>().ok() == kept.parse().ok();
    }
    let dropped = sent_places - kept_places;
    let units = |digits: &str| digits.replace('.', "").parse::<i128>().ok();
    let away_from_zero = if sent.starts_with('-') { -1 } else { 1 };
    let Some((cut, kept)) = units(&sent[..sent.len() - dropped]).zip(units(kept)) else { return false };
    // No system makes 13 of 12.4, so a user did.
    let may_round_up = sent.as_bytes()[sent.len() - dropped] >= b'5';
    kept == cut || may_round_up && Some(kept) == cut.checked_add(away_from_zero)
}

/// Whether `kept` is `sent` to a coarser unit, up to a whole day.
fn is_rounded_moment(sent: Moment, kept: Moment) -> bool {
    const SECOND: i64 = 1_000_000;
    // SQL Server's `datetime` counts in steps of 3 or 4 milliseconds, hence the first test.
    let distance = sent.0.abs_diff(kept.0);
    distance < 4_000
        || [SECOND / 100, SECOND / 10, SECOND, 60 * SECOND]
            .into_iter()
            .any(|unit| kept.0 % unit == 0 && distance < unit.unsigned_abs())
        || kept.0 == sent.0 - sent.0.rem_euclid(86_400 * SECOND)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_tidied_by_case_punctuation_and_length() {
        for (sent, kept, expected) in [
            ("Ada King", "ADA KING", Alteration::Reformatted),
            ("Straße", "STRASSE", Alteration::Reformatted),
            ("+1 (555) 010-0100", "15550100100", Alteration::Reformatted),
            ("Müller", "Muller", Alteration::Reformatted),
            ("Jörg Müller", "JOERG MUELLER", Alteration::Reformatted),
            ("00123", "123", Alteration::Reformatted),
            ("O'Neil", "ONeil", Alteration::Reformatted),
            ("Alexandria", "ALEXA", Alteration::CutInWord),
            ("Alexandria", "Alexa…", Alteration::CutInWord),
            ("Ada Lovelace", "Ada", Alteration::CutAfterWord),
            ("Ada", "Ada King", Alteration::Other),
            ("Ada Lovelace", "Lovelace", Alteration::Other),
            ("Ada", "-", Alteration::Other),
        ] {
            assert_eq!(change_of_text(sent, kept), expected, "{sent} as {kept}");
        }
    }

    #[test]
    fn a_number_is_rounded_only_to_a_neighbour() {
        let rounded = [("12.345", "12.35"), ("12.345", "12.34"), ("12.999", "13"), ("-0.75", "-1")];
        for (sent, kept) in rounded.into_iter().chain([("-0.2", "0"), ("0.1", "0.10000000149")]) {
            assert!(is_rounded_number(sent, kept), "{sent} as {kept}");
        }
        for (sent, kept) in [("12.4", "13"), ("12.34", "12.35"), ("12", "12.5"), ("1.5", "-1"), ("12", "10")]
        {
            assert!(!is_rounded_number(sent, kept), "{sent} as {kept}");
        }
    }

    #[test]
    fn a_moment_is_rounded_to_a_unit_that_columns_have() {
        let at = |time: &str| format!("2030-01-01T{time}Z").parse().unwrap();
        for (kept, expected) in [
            ("10:20:31", true),
            ("10:20:00", true),
            ("00:00:00", true),
            ("10:00:00", false),
            ("10:20:35", false),
        ] {
            assert_eq!(is_rounded_moment(at("10:20:30.75"), at(kept)), expected, "{kept}");
        }
    }
}
