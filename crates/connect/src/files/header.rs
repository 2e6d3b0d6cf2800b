//! Finding a table's header below the titles that people put above it.

use std::cmp::Reverse;

use super::row::TableRow;

/// How many rows that are not blank are searched.
pub(super) const SAMPLE_ROWS: usize = 50;

/// Says whether a text is the name of a column that the reader expects.
pub(super) type Recogniser<'a> = &'a dyn Fn(&str) -> bool;

pub(super) fn recognised(row: &TableRow, recogniser: Recogniser) -> usize {
    row.names().filter(|name| !name.is_empty() && recogniser(name)).count()
}

/// The header's index among `rows`, none of which is blank.
pub(super) fn find(rows: &[TableRow], recogniser: Recogniser) -> usize {
    by_names(rows, recogniser).or_else(|| by_shape(rows)).unwrap_or(0)
}

fn by_names(rows: &[TableRow], recogniser: Recogniser) -> Option<usize> {
    let mut fullest_above = 0;
    let candidates = rows.iter().enumerate().filter_map(|(index, row)| {
        // A single known name may be data, as `ID` is for Indonesia. It is enough only in a row that is
        // fuller than all those above it, which are then titles.
        let needed = if row.filled() > fullest_above { 1 } else { 2 };
        fullest_above = fullest_above.max(row.filled());
        let names = recognised(row, recogniser);
        (names >= needed).then_some((Reverse(names), index))
    });
    candidates.min().map(|(_, index)| index)
}

/// Picks the first row that is as wide as most rows are, and more than half as full as the fullest.
fn by_shape(rows: &[TableRow]) -> Option<usize> {
    let fullest = rows.iter().map(TableRow::filled).max()?;
    let mut extents: Vec<_> = rows.iter().map(TableRow::extent).collect();
    extents.sort_unstable();
    let usual_extent = extents[(extents.len() - 1) / 2];
    rows.iter().position(|row| row.filled() * 2 > fullest && row.extent() >= usual_extent)
}
