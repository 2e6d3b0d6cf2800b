//! Whether a read in which many rows have lost all their child rows is an accident.
//!
//! Someone truncates the table of order lines, or an API answers every call for lines with `{}`. Each order then looks
//! as if a user had removed its lines, and the hub would delete them in every system.

use crosstie_model::{Field, Fields, Raw, RawEntity};

use super::{Mapper, absence::is_most_of_many};

/// A user may well remove the children of the only one or two rows that have any.
const FEWEST_IN_AN_EMPTIED_TABLE: usize = 3;

/// One read's count, for each field that lives in child rows.
#[derive(Default)]
pub struct LostChildren<'m>(Vec<Count<'m>>);

struct Count<'m> {
    field: &'m Field,
    /// The rows that had a value in the field, and now have none.
    emptied: usize,
    filled: usize,
}

/// A field that too many rows have lost.
pub struct MassLoss<'m> {
    pub field: &'m Field,
    pub rows: usize,
    pub out_of: usize,
}

fn is_empty_in(row: &RawEntity, field: &Field) -> Option<bool> {
    row.get(&field.name)
        .map(|value| value.is_blank() || matches!(value, Raw::List(items) if items.is_empty()))
}

impl<'m> LostChildren<'m> {
    pub fn of(Mapper { flow, domain, source }: Mapper<'m>) -> Self {
        let in_rows =
            flow.fields.iter().filter(|mapping| mapping.rows.is_some() && mapping.inbound.is_some());
        let fields = in_rows.filter_map(|mapping| domain.field_named(&mapping.field));
        let taken = fields.filter(|field| !source.ignore.contains(&field.id));
        Self(taken.map(|field| Count { field, emptied: 0, filled: 0 }).collect())
    }

    pub fn has_fields(&self) -> bool {
        !self.0.is_empty()
    }

    /// Counts a linked row's children, and returns whether it lacks any. Only such a row need be compared with its view.
    pub fn note_row(&mut self, row: &RawEntity) -> bool {
        let mut lacks_any = false;
        for count in &mut self.0 {
            let is_empty = is_empty_in(row, count.field);
            count.filled += usize::from(is_empty == Some(false));
            lacks_any |= is_empty == Some(true);
        }
        lacks_any
    }

    /// Counts what the row has lost, and returns whether it has lost anything.
    pub fn note_losses(&mut self, row: &RawEntity, view: &Fields) -> bool {
        let mut has_lost = false;
        for count in &mut self.0 {
            if is_empty_in(row, count.field) == Some(true) && !view.value(count.field.id).is_empty() {
                (count.emptied, has_lost) = (count.emptied + 1, true);
            }
        }
        has_lost
    }

    /// `unread` is how many linked rows the read was not to show. They count as having kept their children.
    /// `is_stopped` says that the last read was refused. New rows have been linked since, and must not outweigh the loss.
    pub fn mass_loss(&self, unread: usize, is_stopped: bool) -> Option<MassLoss<'m>> {
        let loss = |count: &Count<'m>| {
            let (rows, kept) = (count.emptied, count.filled + unread);
            let is_all = (kept == 0 || is_stopped) && rows >= FEWEST_IN_AN_EMPTIED_TABLE;
            (is_all || is_most_of_many(rows, rows + kept)).then_some(MassLoss {
                field: count.field,
                rows,
                out_of: rows + kept,
            })
        };
        self.0.iter().find_map(loss)
    }
}
