//! Chooses one field type for columns whose databases have different types.

use crosstie_model::Limits;

use super::{
    names::plain,
    proposal::{FieldKind, Scalar},
    sample::Values,
    schema::{Column, Kind, Table},
};

/// A column with its sample.
pub(super) type Sampled<'s> = (&'s Column, &'s Values);

/// The error says why no field can hold all of these columns.
pub(super) fn unify(columns: &[Sampled]) -> Result<FieldKind, String> {
    let mut kinds: Vec<_> = columns.iter().map(|&column| kind_of(column)).collect();
    let has_numbers = kinds.iter().any(|kind| matches!(kind, Kind::Integer | Kind::Decimal));
    for kind in kinds.iter_mut().filter(|kind| **kind == Kind::Flag) {
        *kind = if has_numbers { Kind::Integer } else { Kind::Boolean };
    }
    let any = |test: fn(&Kind) -> bool| kinds.iter().any(test);
    let all_are = |count: fn(&Values) -> usize| columns.iter().all(|(_, values)| values.all(count));
    if let Some(Kind::Unsupported(name)) = kinds.iter().find(|kind| matches!(kind, Kind::Unsupported(_))) {
        return Err(format!("a flow cannot carry values of the type {name}"));
    }
    if any(|kind| *kind == Kind::Binary) {
        // One such value would keep its whole row from being read.
        let limit = Limits::default().entity_bytes;
        if columns.iter().any(|(_, values)| values.most_bytes / 3 * 4 > limit) {
            return Err(format!(
                "some of its values are over the limit of {limit} bytes for a row, in base64"
            ));
        }
        return match kinds.iter().all(|kind| matches!(kind, Kind::Binary | Kind::Untyped))
            && all_are(|values| values.bytes)
        {
            true => Ok(FieldKind::Bytes),
            false => Err("it holds bytes in some places, and other values in others".into()),
        };
    }
    if let Some(Kind::Array(item)) = kinds.iter().find(|kind| matches!(kind, Kind::Array(_))) {
        let holds_lists = |(kind, (_, values)): (&Kind, &Sampled)| match kind {
            Kind::Array(_) | Kind::Json | Kind::Text | Kind::Untyped => values.all(|values| values.lists),
            other => *other == Kind::Set,
        };
        return match (
            kinds.iter().zip(columns).all(holds_lists),
            columns.iter().any(|(_, values)| values.nested > 0),
        ) {
            (true, false) => Ok(FieldKind::List(scalar_of(item))),
            (true, true) => Err("its lists hold other lists or objects".into()),
            (false, _) => Err("it holds arrays in one database, and not JSON lists in another".into()),
        };
    }
    if let Some(labels) = shared_labels(&kinds) {
        return Ok(FieldKind::Enum(labels));
    }
    let scalars: Vec<_> = kinds.iter().filter(|kind| **kind != Kind::Untyped).map(scalar_of).collect();
    let has = |scalar: Scalar| scalars.contains(&scalar);
    let only = |others: &[Scalar]| scalars.iter().all(|scalar| others.contains(scalar));
    let are_times = columns.iter().all(|(_, values)| values.times + values.epochs == values.filled);
    use Scalar::*;
    Ok(FieldKind::Plain(match () {
        () if has(Boolean) && only(&[Boolean, Integer, Text]) && all_are(|values| values.flags) => Boolean,
        () if has(Boolean) && has(Text) => {
            return Err("it holds booleans in one database, and other text in another".into());
        }
        () if has(Date) && only(&[Date, Text]) && all_are(|values| values.midnights) => Date,
        () if (has(DateTime) || has(Date)) && only(&[DateTime, Date, Text, Integer]) && are_times => DateTime,
        () if has(Time) && only(&[Time, Text]) && all_are(|values| values.clocks) => Time,
        () if scalars.is_empty() || !all_are(|values| values.numbers) => Text,
        () if has(Decimal) && only(&[Decimal, Integer, Boolean, Text]) => Decimal,
        () if only(&[Integer, Boolean]) && all_are(|values| values.integers) => Integer,
        () if only(&[Integer, Boolean]) => Decimal,
        () => Text,
    }))
}

pub(super) fn holds_bytes(table: &Table, column: usize) -> bool {
    kind_of((&table.columns[column], &table.sample.columns[column])) == Kind::Binary
}

/// The declared type, unless the values show another. In SQLite any column may hold anything.
fn kind_of((column, values): Sampled) -> Kind {
    match &column.kind {
        _ if values.bytes > 0 => Kind::Binary,
        Kind::Binary if values.filled > 0 => Kind::Text,
        Kind::Untyped if values.filled > 0 && values.all(|values| values.numbers) => Kind::Decimal,
        Kind::Untyped if values.filled > 0 => Kind::Text,
        declared => declared.clone(),
    }
}

fn scalar_of(kind: &Kind) -> Scalar {
    match kind {
        Kind::Integer => Scalar::Integer,
        Kind::Decimal => Scalar::Decimal,
        Kind::Boolean => Scalar::Boolean,
        Kind::Date => Scalar::Date,
        Kind::DateTime | Kind::Instant => Scalar::DateTime,
        Kind::Time => Scalar::Time,
        _ => Scalar::Text,
    }
}

/// The labels of all the columns, if all are enums. A column of text may come to hold any other label, so its
/// field stays text.
fn shared_labels(kinds: &[Kind]) -> Option<Vec<String>> {
    let mut all: Vec<String> = Vec::new();
    for kind in kinds {
        let Kind::Enum(labels) = kind else { return None };
        let is_new = |label: &&String| counterpart(label, &all).is_none();
        all.extend(labels.iter().filter(is_new).cloned().collect::<Vec<_>>());
    }
    all.iter().all(|label| !label.is_empty() && label.trim() == label).then_some(all)
}

/// The label among `others` that is this one, perhaps in another spelling: `In Progress` for `in_progress`.
pub(super) fn counterpart<'o>(label: &str, others: &'o [String]) -> Option<&'o String> {
    let mut alike = others.iter().filter(|other| plain(other) == plain(label) && !plain(label).is_empty());
    others.iter().find(|other| *other == label).or(alike.next().filter(|_| alike.next().is_none()))
}
