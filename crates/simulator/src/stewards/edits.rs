//! Accounts for every edit, a user's or a steward's.

use crosstie_hub::Resolution;

use super::{Stewards, Survey, check::Homes};
use crate::{
    Checked,
    setup::Field,
    truth::{Author, Edit, Standing, Thing, Value, untidied},
    world::World,
};

/// A value, with the record or row and the field in which it stands.
type Placed = (Thing, Field, Value);

/// Where an edit may have ended up.
#[derive(Default)]
struct Books {
    golden: Vec<Placed>,
    conflicts: Vec<Placed>,
    /// In entries that the steward rejected or deleted.
    turned_away: Vec<Placed>,
    /// In entries that a newer entity superseded.
    superseded: Vec<Placed>,
}

impl World<'_, Stewards> {
    pub(super) fn check_edits(&mut self, survey: &Survey, homes: &Homes) -> Checked {
        let books = self.books(survey)?;
        for (place, edit) in self
            .truth
            .edits
            .iter()
            .enumerate()
            .filter(|(_, edit)| !matches!(edit.standing, Standing::Blank | Standing::EarlyEcho))
        {
            let Some(fate) = self.fate_of(place, &books, homes) else {
                let (author, field) = (self.setup.name_of(edit.author), edit.field.name());
                let [of, over, value] =
                    [Value::Reference(edit.thing), edit.over, edit.value].map(|one| self.told(one));
                return Err(format!("{author}'s edit of {field} of {of} from {over} to {value} was lost"));
            };
            self.tally.count(&format!("edits: {fate}"), 1);
        }
        Ok(())
    }

    fn books(&mut self, survey: &Survey) -> Checked<Books> {
        let mut books = Books::default();
        for (thing, record) in &survey.records {
            for field in Field::ALL {
                books.golden.push((*thing, field, self.golden(thing.kind, record, field)?));
            }
        }
        for (kind, conflict) in &survey.conflicts {
            books.conflicts.extend(self.loser_of(*kind, conflict)?);
        }
        for entry in self.all_entries()? {
            let book = match entry.resolution {
                Some(Resolution::Rejected | Resolution::Deleted) => &mut books.turned_away,
                Some(Resolution::Superseded) => &mut books.superseded,
                _ => continue,
            };
            let row = self.row(self.row_of_entry(&entry)?).thing;
            for field in Field::ALL {
                if let Some(shown) = entry.entity.get(field.name()) {
                    book.push((row, field, self.meaning(row.kind, field, &untidied(shown))?));
                }
            }
        }
        Ok(books)
    }

    fn fate_of(&self, place: usize, books: &Books, homes: &Homes) -> Option<&'static str> {
        let (kin, edit) = (&self.rules.kin, &self.truth.edits[place]);
        let is_beside = |other: &&Edit| other.field == edit.field && kin.are_kin(other.thing, edit.thing);
        let earlier = || self.truth.edits[..place].iter().filter(is_beside);
        let later = || self.truth.edits[place + 1..].iter().filter(is_beside);
        let others = || earlier().chain(later());
        let is_listed = |book: &[Placed]| {
            book.iter().any(|&(thing, field, value)| {
                field == edit.field && kin.are_kin(thing, edit.thing) && kin.are_alike(value, edit.value)
            })
        };
        let is_entered = |book: &[Placed]| book.contains(&(edit.thing, edit.field, edit.value));
        let was_split =
            |thing| self.rules.split.iter().chain(&self.rules.moved).any(|&split| kin.are_kin(split, thing));
        let givers_of = |value| others().filter(|other| kin.are_alike(other.value, value)).count();
        let was_deleted =
            |value| self.truth.deleted.iter().any(|&row| kin.are_alike(Value::Reference(row), value));
        let was_ended =
            |value| self.rules.ended.iter().any(|&record| kin.are_alike(Value::Reference(record), value));
        let replaces = |other: &Edit| kin.are_alike(other.over, edit.value) && other.value != edit.value;
        let outranks = |other: &Edit| other.is_opinion() && self.setup.rank(other) < self.setup.rank(edit);
        let is_shared = matches!(edit.value, Value::Reference(_)) && givers_of(edit.value) > 0;
        let own_edits = others()
            .filter(|other| other.thing == edit.thing && other.standing != Standing::Correction)
            .count();
        Some(match (edit.standing, edit.value) {
            _ if self.is_kept(edit, books, homes) => "kept",
            _ if later().any(replaces) || is_shared && earlier().any(replaces) => {
                "replaced by someone who saw it"
            }
            _ if is_listed(&books.conflicts) => "listed as a conflict",
            _ if is_listed(&self.rules.settled) => "settled as a conflict",
            _ if later().any(outranks) => "outranked by a later edit",
            _ if earlier().any(outranks) => "outranked by an earlier edit",
            _ if is_listed(&self.rules.left_behind) => "left behind by a user who merged its row",
            _ if is_entered(&books.turned_away) => "turned away by the steward",
            (Standing::OverwrittenUnheard, _) => "overwritten in its own system before it was sent",
            (Standing::DeletedUnheard, _) => "deleted with its row before it was sent",
            (Standing::SameAsCrossingWrite, _) => "taken for the echo of a write of the same value",
            (Standing::Correction, _) if own_edits > 1 => "a correction that the row's next edit replaced",
            _ if is_entered(&books.superseded)
                && (self.truth.deleted.contains(&edit.thing) || was_deleted(edit.value)) =>
            {
                "in quarantine when its row or its target was deleted"
            }
            (_, Value::Reference(target))
                if was_split(target) && !homes.contains_key(&edit.thing) && is_listed(&books.golden) =>
            {
                "a reference that stayed in a split, since its row had gone"
            }
            (_, Value::Reference(_))
                if self.rules.moved.contains(&edit.thing)
                    && was_deleted(edit.value)
                    && is_listed(&books.golden) =>
            {
                "a reference to a deleted thing, which stayed in the record that its row left"
            }
            (_, Value::Reference(_))
                if was_deleted(edit.value)
                    && later().any(|other| other.over == Value::Empty && other.value != Value::Empty) =>
            {
                "a reference to a deleted thing, which a user replaced"
            }
            (_, Value::Empty) if was_deleted(edit.over) || was_ended(edit.over) => {
                "an emptied reference to a deleted thing"
            }
            (_, Value::Empty) if was_split(edit.thing) || givers_of(edit.over) > 1 => {
                "an emptied field that a split or another's edit filled again"
            }
            _ => return None,
        })
    }

    /// A user's edit must be in the record of that very row, and refer to the record of the very row that it named.
    fn is_kept(&self, edit: &Edit, books: &Books, homes: &Homes) -> bool {
        let kin = &self.rules.kin;
        let leads_to =
            |from: Thing, to: Thing| match homes.get(&from).filter(|_| edit.author != Author::Steward) {
                Some(home) => homes.get(&to) == Some(home),
                None => kin.are_kin(from, to),
            };
        let mut held = books
            .golden
            .iter()
            .filter(|&&(record, field, _)| field == edit.field && leads_to(edit.thing, record));
        held.any(|&(_, _, golden)| match (edit.value, golden) {
            (Value::Empty, _) => !kin.are_alike(golden, edit.over),
            (Value::Reference(named), Value::Reference(target)) => leads_to(named, target),
            (value, _) => value == golden,
        })
    }
}
