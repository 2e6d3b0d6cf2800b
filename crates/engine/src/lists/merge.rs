//! A three-way merge of a list: what a source held, what the record has, and what the source now says.
//!
//! The ERP held `CAP×1, MUG×1`, and now says `CAP×1, MUG×7`. Meanwhile the CRM has made the record `CAP×5, MUG×1`.
//! The ERP has changed only the mugs, so the record becomes `CAP×5, MUG×7`.
//!
//! A *part* is one member of one item, or a whole item that is added or removed. A part that both sides have changed,
//! each in its own way, is *contested*. The merge does not decide those. It gives the result of either decision.

use crosstie_model::{Field, Value};
use foldhash::HashMap;

use super::order::compare_items;
use crate::outbound::{EchoKind, classify_echo};

/// An item's tidied form is looked for among this many of its neighbours on each side, in sorted order.
const NEIGHBOURS: usize = 8;

/// A value with both sides' edits.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Merged {
    /// The contested parts are as the source has them.
    pub taken: Value,
    /// The contested parts are as the record has them.
    pub kept: Value,
}

impl Merged {
    fn agreed(value: &Value) -> Self {
        Self { taken: value.clone(), kept: value.clone() }
    }

    fn contested(record: &Value, theirs: &Value) -> Self {
        Self { taken: theirs.clone(), kept: record.clone() }
    }
}

/// Merges `theirs` into `record`. All values are in the record's terms.
///
/// `bases` has what the source may have held before its edit: its view, and a write in flight, which it may or may
/// not have made yet. A part that equals either is no edit. `is_ordered` says that the source keeps the list's order,
/// so that moving an item is an edit too.
pub(crate) fn merge(
    field: &Field,
    bases: &[&Value],
    record: &Value,
    theirs: &Value,
    is_ordered: bool,
) -> Merged {
    let table = ItemTable::new(field, bases, record, theirs);
    if table.may_be_one_item_edited_twice() {
        return Merged::contested(record, &in_order_of(field, record, theirs));
    }
    let merged = table.order(is_ordered).into_iter().map(|row| {
        let Row { bases, record, theirs, .. } = &table.rows[row];
        let Merged { taken, kept } = merge_item(field, bases, record, theirs);
        (taken, kept)
    });
    let (taken, kept) = merged.unzip();
    Merged { taken: Value::list(taken), kept: Value::list(kept) }
}

/// The items of `list`, in the order that `model` has them. Those that it lacks come last.
pub(crate) fn in_order_of(field: &Field, model: &Value, list: &Value) -> Value {
    let table = ItemTable::new(field, &[], model, list);
    Value::list(table.order(false).into_iter().map(|row| table.rows[row].theirs.clone()).collect())
}

/// `from`, changed to `to` in those parts in which `witness` is like `to`.
pub(crate) fn changed_as_in(field: &Field, (from, to): (&Value, &Value), witness: &Value) -> Value {
    if witness == to || from == to || !field.merges_items() {
        return changed_item_as_in(field, (from, to), witness);
    }
    let table = ItemTable::new(field, &[witness], from, to);
    let items = table.order(false).into_iter().map(|row| {
        let Row { bases, record: from, theirs: to } = &table.rows[row];
        changed_item_as_in(field, (from, to), bases[0])
    });
    Value::list(items.collect())
}

/// What a system has made of a write, where `shown` is its list afterwards. The parts that the write did not touch are
/// left as they were sent. If the system shows other values there, a user has edited them meanwhile or the system has
/// computed them, and the next read brings them as news.
pub(crate) fn outcome_of_write(field: &Field, (before, sent): (&Value, &Value), shown: &Value) -> Value {
    let table = ItemTable::new(field, &[before], sent, shown);
    // An item that was sent and does not show may be there under a tidied key, which must not pass for a new item.
    if table
        .rows
        .iter()
        .any(|row| row.record != row.bases[0] && !row.record.is_empty() && row.theirs.is_empty())
    {
        return shown.clone();
    }
    table.by_parts(&|_, before, sent, shown| if before == sent { sent } else { shown })
}

/// The list that was `sent`, with those of its written parts that `shown` has in a tidied form as they are there.
pub(crate) fn as_tidied(field: &Field, (before, sent): (&Value, &Value), shown: &Value) -> Value {
    ItemTable::new(field, &[before], sent, shown).by_parts(&|part, before, sent, shown| {
        if before != sent && classify_echo(part, sent, &[], shown) == EchoKind::Tidied { shown } else { sent }
    })
}

fn changed_item_as_in(field: &Field, (from, to): (&Value, &Value), witness: &Value) -> Value {
    match (from, to) {
        _ if witness == to || from == to => to.clone(),
        (Value::Group(_), Value::Group(_)) => {
            let members = field.members().iter().map(|member| {
                let [from, to, witness] = [from, to, witness].map(|group| group.member(&member.name));
                (member.name.clone(), changed_as_in(member, (from, to), witness))
            });
            Value::group(members.collect())
        }
        _ => from.clone(),
    }
}

/// Merges one item of a list, or a group. It is empty where a side lacks it.
fn merge_item(field: &Field, bases: &[&Value], record: &Value, theirs: &Value) -> Merged {
    match (one_sided(bases, record, theirs), record, theirs) {
        (Some(value), ..) => Merged::agreed(value),
        (None, Value::Group(_), Value::Group(_)) => {
            let members = field.members().iter().map(|member| {
                let name = &member.name;
                let bases: Vec<_> = bases.iter().map(|base| base.member(name)).collect();
                let Merged { taken, kept } =
                    merge_member(member, &bases, record.member(name), theirs.member(name));
                ((name.clone(), taken), (name.clone(), kept))
            });
            let (taken, kept) = members.unzip();
            Merged { taken: Value::group(taken), kept: Value::group(kept) }
        }
        _ => Merged::contested(record, theirs),
    }
}

fn merge_member(member: &Field, bases: &[&Value], record: &Value, theirs: &Value) -> Merged {
    match one_sided(bases, record, theirs) {
        Some(value) => Merged::agreed(value),
        None if member.merges_items() => merge(member, bases, record, theirs, true),
        None => merge_item(member, bases, record, theirs),
    }
}

/// The value to keep, if at most one side has changed it, or both have made the same change.
fn one_sided<'v>(bases: &[&Value], record: &'v Value, theirs: &'v Value) -> Option<&'v Value> {
    match theirs == record || bases.contains(&theirs) {
        true => Some(record),
        false => bases.iter().all(|&base| base == record).then_some(theirs),
    }
}

/// One item, as each version of the list has it.
struct Row<'v> {
    bases: Vec<&'v Value>,
    record: &'v Value,
    theirs: &'v Value,
}

type Choice<'v, 'c> = &'c dyn Fn(&Field, &'v Value, &'v Value, &'v Value) -> &'v Value;

/// Lines up the versions of a list, with a row for each item.
struct ItemTable<'v> {
    field: &'v Field,
    rows: Vec<Row<'v>>,
    /// These have the rows of each version, in that version's order.
    bases: Vec<Vec<usize>>,
    record: Vec<usize>,
    theirs: Vec<usize>,
}

impl<'v> ItemTable<'v> {
    fn new(field: &'v Field, bases: &[&'v Value], record: &'v Value, theirs: &'v Value) -> Self {
        // A list without a key may have one item twice, so an item is also known by how many like it came before.
        let mut numbers = HashMap::<(Vec<&Value>, usize), usize>::default();
        let mut number = |list: &'v Value| -> Vec<usize> {
            let mut earlier = HashMap::<Vec<&Value>, usize>::default();
            let rows = list.items().iter().map(|item| {
                let key = key_of(field, item);
                let repeat = *earlier.entry(key.clone()).and_modify(|count| *count += 1).or_default();
                let next = numbers.len();
                *numbers.entry((key, repeat)).or_insert(next)
            });
            rows.collect()
        };
        let (record_rows, their_rows) = (number(record), number(theirs));
        let base_rows = bases.iter().map(|base| number(base)).collect();
        let blank =
            |_| Row { bases: vec![&Value::Empty; bases.len()], record: &Value::Empty, theirs: &Value::Empty };
        let rows = (0..numbers.len()).map(blank).collect();
        let mut table = Self { field, rows, bases: base_rows, record: record_rows, theirs: their_rows };
        table.record.iter().zip(record.items()).for_each(|(&row, item)| table.rows[row].record = item);
        table.theirs.iter().zip(theirs.items()).for_each(|(&row, item)| table.rows[row].theirs = item);
        for (index, (rows, base)) in table.bases.iter().zip(bases).enumerate() {
            rows.iter().zip(base.items()).for_each(|(&row, item)| table.rows[row].bases[index] = item);
        }
        table.pair_tidied_items();
        table
    }

    /// The record has `cap`, which the source keeps as `CAP`. They are one item. Otherwise an edit to `CAP` would add
    /// it beside `cap`, and removing it would remove nothing.
    fn pair_tidied_items(&mut self) {
        let (field, rows) = (self.field, &self.rows);
        let held = |row: usize| rows[row].bases.iter().copied().find(|base| !base.is_empty());
        let mut unsent = self.record.clone();
        unsent.retain(|&row| held(row).is_none() && rows[row].theirs.is_empty());
        unsent.sort_by(|&a, &b| compare_items(field, rows[a].record, rows[b].record));
        let mut pairs = HashMap::<usize, usize>::default();
        for (row, held) in (0..rows.len())
            .filter(|&row| rows[row].record.is_empty())
            .filter_map(|row| Some((row, held(row)?)))
        {
            let place =
                unsent.partition_point(|&other| compare_items(field, rows[other].record, held).is_lt());
            let near = unsent
                .iter()
                .skip(place)
                .take(NEIGHBOURS)
                .chain(unsent[..place].iter().rev().take(NEIGHBOURS));
            let mut originals = near
                .filter(|&other| !pairs.contains_key(other) && is_tidied(field, rows[*other].record, held));
            if let Some(&original) = originals.next() {
                pairs.insert(original, row);
            }
        }
        for original in &mut self.record {
            if let Some(&row) = pairs.get(original) {
                self.rows[row].record = std::mem::replace(&mut self.rows[*original].record, &Value::Empty);
                *original = row;
            }
        }
    }

    /// Without a key, an edit to a group looks like one item removed and another added. If both sides have removed
    /// the same item, and have added different ones, keeping all would have that item twice.
    fn may_be_one_item_edited_twice(&self) -> bool {
        let was_held = |row: &&Row| row.bases.iter().any(|base| !base.is_empty());
        let is_removed_by_both = |row: &Row| {
            row.record.is_empty() && row.theirs.is_empty() && row.bases.iter().all(|base| !base.is_empty())
        };
        let is_added_by_source =
            |row: &Row| !was_held(&row) && row.record.is_empty() && !row.theirs.is_empty();
        let is_added_to_record =
            |row: &Row| !was_held(&row) && row.theirs.is_empty() && !row.record.is_empty();
        self.field.key().is_empty()
            && !self.field.members().is_empty()
            && self.rows.iter().any(is_removed_by_both)
            && self.rows.iter().any(|row| is_added_by_source(row) || is_added_to_record(row))
    }

    /// Makes a list by choosing each part from its first base, the record and the source.
    fn by_parts(&self, choose: Choice<'v, '_>) -> Value {
        let item = |Row { bases, record, theirs }: &Row<'v>| match (record, theirs) {
            (Value::Group(_), Value::Group(_)) => {
                let members = self.field.members().iter().map(|member| {
                    let [base, record, theirs] =
                        [bases[0], record, theirs].map(|group| group.member(&member.name));
                    (member.name.clone(), choose(member, base, record, theirs).clone())
                });
                Value::group(members.collect())
            }
            _ => choose(self.field, bases[0], record, theirs).clone(),
        };
        Value::list(self.order(false).into_iter().map(|row| item(&self.rows[row])).collect())
    }

    /// The rows of the merged list. They keep the record's order, unless the source has moved an item.
    fn order(&self, is_ordered: bool) -> Vec<usize> {
        if !is_ordered {
            let added = self.theirs.iter().filter(|&&row| self.rows[row].record.is_empty());
            return self.record.iter().chain(added).copied().collect();
        }
        let is_as_before = |(index, base): (usize, &Vec<usize>)| {
            let kept = base.iter().filter(|&&row| !self.rows[row].theirs.is_empty());
            kept.eq(self.theirs.iter().filter(|&&row| !self.rows[row].bases[index].is_empty()))
        };
        let is_unchanged_in_record = self.bases.iter().all(|base| *base == self.record);
        match is_unchanged_in_record || !self.bases.iter().enumerate().any(is_as_before) {
            true => interleave(&self.theirs, &self.record, self.rows.len()),
            false => interleave(&self.record, &self.theirs, self.rows.len()),
        }
    }
}

/// The rows of `leading`, in its order. Each row that only `other` has goes before the row that follows it there.
fn interleave(leading: &[usize], other: &[usize], row_count: usize) -> Vec<usize> {
    let mut before: Vec<Option<Vec<usize>>> = vec![None; row_count];
    leading.iter().for_each(|&row| before[row] = Some(Vec::new()));
    let mut waiting = Vec::new();
    for &row in other {
        match &mut before[row] {
            Some(rows) => rows.append(&mut waiting),
            None => waiting.push(row),
        }
    }
    leading
        .iter()
        .flat_map(|&row| before[row].take().into_iter().flatten().chain([row]))
        .chain(waiting)
        .collect()
}

/// An item of a list without a key is its own key.
fn key_of<'v>(field: &Field, item: &'v Value) -> Vec<&'v Value> {
    match field.key() {
        [] => vec![item],
        key => key.iter().map(|name| item.member(name)).collect(),
    }
}

/// Whether the key of `held` is what a system might make of the key of `sent`.
fn is_tidied(field: &Field, sent: &Value, held: &Value) -> bool {
    let is_so = |field, sent, held| classify_echo(field, sent, &[], held) == EchoKind::Tidied;
    let mut key = field.key().iter().filter_map(|name| field.member(name));
    match field.key() {
        [] => is_so(field, sent, held),
        _ => key.all(|part| is_so(part, sent.member(&part.name), held.member(&part.name))),
    }
}
