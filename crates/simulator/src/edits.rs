//! Checks that no edit was lost in a `things` history. Each must be kept, or have one of a few accepted
//! explanations. It also checks that rankings and `prefer` won, and that each listed conflict is real.

use crosstie_hub::{ConflictCause, EntryQuery, EntryState, Paging, view::ConflictView};
use crosstie_model::Moment;
use serde_json::{Value as Json, json};

use crate::{
    CheckResult,
    check::Records,
    setup::{Clock, Field},
    system::Tick,
    things::Things,
    truth::{Author, Edit, EditStatus, Thing, Value, item_of, untidied},
    world::World,
};

/// What the hub shows of one field of one thing.
struct FieldHistory {
    /// Each value that the record has had, with the time until which it had it. The present one is last.
    held: Vec<(Value, Tick)>,
    is_live: bool,
    /// Each conflict, with its kept value and its replaced value.
    conflicts: Vec<(ConflictView, Value, Value)>,
    /// The texts that wait in quarantine.
    waiting: Vec<Value>,
}

impl FieldHistory {
    fn golden(&self) -> Value {
        self.held.last().map_or(Value::Empty, |&(value, _)| value)
    }

    fn has_held(&self, value: Value) -> bool {
        self.held.iter().any(|&(held, _)| held == value)
    }

    fn lists(&self, value: Value) -> bool {
        self.conflicts.iter().any(|&(_, _, replaced)| replaced == value)
    }
}

impl World<'_, Things> {
    pub fn check_edits(&mut self, records: &Records) -> CheckResult {
        let mut counted = Vec::new();
        for &thing in &self.truth.things {
            for (field, history) in Field::ALL.into_iter().zip(self.field_histories(thing, records)?) {
                let edits: Vec<_> = self
                    .truth
                    .edits
                    .iter()
                    .filter(|edit| (edit.thing, edit.field) == (thing, field))
                    .collect();
                let location = format!("{} of {thing}", field.name());
                for edit in edits.iter().filter(|edit| edit.status != EditStatus::Blank) {
                    let lost = || {
                        format!(
                            "{}'s edit of {location} to {} was lost",
                            self.setup.name_of(edit.author),
                            edit.value
                        )
                    };
                    counted.push(format!("edits: {}", self.explain(edit, &history).ok_or_else(lost)?));
                }
                // The best-ranked edit may rightly lose if it waited in quarantine while a newer value came. It
                // must then be listed as a conflict.
                let is_listed = |best: &Edit| history.golden() != best.value && history.lists(best.value);
                if let Some(best) =
                    self.best_ranked(&edits).filter(|best| history.is_live && !is_listed(best))
                {
                    if history.golden() != best.value {
                        let name = self.setup.name_of(best.author);
                        return Err(format!(
                            "{location} is {}, but {name} ranks first and gave {}",
                            history.golden(),
                            best.value
                        ));
                    }
                    counted.push("rankings that were seen to win".into());
                }
                if let Some(preferred) = self.preferred(&edits, &history)? {
                    if history.golden() != preferred.value {
                        let name = self.setup.name_of(preferred.author);
                        return Err(format!(
                            "{location} is {}, but {name} is preferred and gave {}",
                            history.golden(),
                            preferred.value
                        ));
                    }
                    counted.push("preferences that were seen to win".into());
                }
                for (conflict, kept, replaced) in &history.conflicts {
                    let refused =
                        edits.iter().find(|edit| edit.value == *replaced && !history.has_held(edit.value));
                    if conflict.cause.is_none()
                        && refused.is_some_and(|edit| self.is_known_to_replace(edit, *kept, &edits))
                    {
                        return Err(format!("a later edit of {location} was refused: {}", json!(conflict)));
                    }
                    if !self.is_real(conflict, (*kept, *replaced), &edits) {
                        return Err(format!("a conflict in {location} is not real: {}", json!(conflict)));
                    }
                    counted.push(format!(
                        "conflicts: {}",
                        conflict.cause.map_or("crossed edits", ConflictCause::code)
                    ));
                }
            }
        }
        counted.iter().for_each(|what| self.tally.count(what, 1));
        Ok(())
    }

    /// The history of each of the thing's fields, in the order of `Field::ALL`.
    fn field_histories(&self, thing: Thing, records: &Records) -> CheckResult<Vec<FieldHistory>> {
        let (domain, all) = (thing.kind.name(), &Paging::all());
        let own = || records.values().filter(|(of, _)| *of == thing).map(|(_, record)| record);
        let record = own().min_by_key(|record| record.end_dated);
        let mut versions = Vec::new();
        if let Some(record) = record {
            versions = self.node.call_until_done(|repo| repo.records(domain).history(&record.id, all))?.items;
            versions.sort_by_key(|version| version.version);
        }
        let tick_of = |at: &str| at.parse().map_or(Tick::MAX, |at: Moment| at.0 / 1_000_000);
        let ends = || versions.iter().skip(1).map(|next| tick_of(&next.at)).chain([Tick::MAX]);
        let mut conflicts = self.node.call_until_done(|repo| repo.records(domain).conflicts(all))?.items;
        conflicts.retain(|conflict| {
            self.node
                .repo
                .records(domain)
                .get(&conflict.record, None)
                .is_ok_and(|found| own().any(|one| one.id == found.id))
        });
        let entries = self
            .node
            .call_until_done(|repo| repo.quarantine().list(domain, &EntryQuery::default(), all))?
            .items;
        let history = |field: Field| {
            let parse_value = |shown: Option<&Json>| self.parse_value(shown.unwrap_or(&Json::Null), records);
            let held = versions
                .iter()
                .zip(ends())
                .map(|(version, end)| Ok((parse_value(version.fields.get(field.name()))?, end)));
            let listed = conflicts.iter().filter(|conflict| conflict.field.as_deref() == Some(field.name()));
            let listed = listed.map(|one| {
                Ok((
                    one.clone(),
                    parse_value(Some(&one.kept.value))?,
                    parse_value(Some(&untidied(&one.replaced.value)))?,
                ))
            });
            Ok(FieldHistory {
                held: held.collect::<CheckResult<_>>()?,
                is_live: record.is_some_and(|record| !record.end_dated),
                conflicts: listed.collect::<CheckResult<_>>()?,
                waiting: entries
                    .iter()
                    .filter_map(|entry| parse_value(entry.entity.get(field.name())).ok())
                    .collect(),
            })
        };
        Field::ALL.into_iter().map(history).collect()
    }

    /// What became of an edit, as it is counted in the tally. None if it was lost.
    fn explain(&self, edit: &Edit, history: &FieldHistory) -> Option<&'static str> {
        let (value, golden) = (edit.value, history.golden());
        Some(match edit.status {
            _ if history.is_live && golden == value => "kept",
            _ if self.is_replaced(edit) => "replaced by a user who saw it",
            _ if history.lists(value) => "listed as a conflict",
            _ if self.is_gone(value)
                || value == Value::Empty && (self.is_gone(golden) || self.is_gone(edit.over)) =>
            {
                "a reference to a deleted thing"
            }
            _ if !history.is_live && self.was_seen_by_deleter(edit) => "deleted by a user who saw it",
            _ if !history.is_live && history.waiting.contains(&value) => {
                "in quarantine, since its thing is deleted"
            }
            _ if !history.is_live && !matches!(value, Value::Text(_)) => "no text, in a deleted thing",
            _ if self.is_outranked(edit, history) => "outranked",
            EditStatus::OverwrittenUnheard => "overwritten in its own system before it was sent",
            EditStatus::DeletedUnheard => "deleted with its row before it was sent",
            EditStatus::SameAsCrossingWrite => "taken for the echo of a write of the same value",
            _ => return None,
        })
    }

    /// Whether a user who saw this edit's value replaced it.
    fn is_replaced(&self, edit: &Edit) -> bool {
        let replacements = self
            .truth
            .edits_of_same_field(edit)
            .filter(|other| other.over == edit.value && other.value != edit.value);
        // Say one edit fills an empty field and this edit empties it again. The first also looks like an edit over
        // an empty value, but it came earlier and replaced nothing. It counts only if that value was given more
        // than once.
        let is_origin = |other: &Edit| edit.value == Value::Empty && other.value == edit.over;
        let (origins, others): (Vec<_>, Vec<_>) = replacements.partition(|other| is_origin(other));
        let givers = self.truth.edits_of_same_field(edit).filter(|other| is_origin(other)).count();
        !others.is_empty() || !origins.is_empty() && givers > 1
    }

    fn was_seen_by_deleter(&self, edit: &Edit) -> bool {
        let deleters = self.truth.deletes.iter().filter(|(thing, _)| *thing == edit.thing);
        let rows = deleters.flat_map(|&(_, system)| &self.systems[system].rows);
        rows.filter(|row| row.thing == edit.thing)
            .any(|row| row.cells[&edit.field].held_since(edit.value).is_some())
    }

    /// Whether the edit lost to a better-ranked source. That source's value must have stood in the record after the
    /// edit was made and, if the record took the edit, after that too.
    fn is_outranked(&self, edit: &Edit, history: &FieldHistory) -> bool {
        let taken = history.held.iter().position(|&(value, until)| value == edit.value && until >= edit.at);
        // Texts are unique, so only a text in the record's history is sure to have come from this very edit.
        let since = taken.filter(|_| matches!(edit.value, Value::Text(_))).unwrap_or(0);
        let stood = |other: &Edit| {
            history.held[since..].iter().any(|&(value, until)| value == other.value && until >= edit.at)
        };
        self.truth.edits_of_same_field(edit).any(|other| {
            self.setup.rank(other) < self.setup.rank(edit) && other.counts_in_ranking() && stood(other)
        })
    }

    /// The last edit of the most trusted source that made any, if the hub is sure to have heard it as news.
    fn best_ranked<'e>(&self, edits: &[&'e Edit]) -> Option<&'e Edit> {
        let opinions = || edits.iter().copied().filter(|edit| edit.counts_in_ranking());
        let rank = opinions().map(|edit| self.setup.rank(edit)).min().filter(|&rank| rank != usize::MAX)?;
        let last = opinions().rfind(|edit| self.setup.rank(edit) == rank)?;
        let is_sure =
            last.status == EditStatus::MustSurvive && last.value != Value::Empty && !self.is_gone(last.value);
        // Another author gave the same value. If a user enters a row with the same reference as a create that is on
        // its way, the hub takes that row for the create's echo, and not for an edit.
        let is_shared = edits.iter().any(|other| other.value == last.value && other.author != last.author);
        (is_sure && !is_shared).then_some(last)
    }

    /// The edit that `prefer` must have chosen, if the field's only two edits are texts that crossed.
    fn preferred<'e>(&self, edits: &[&'e Edit], history: &FieldHistory) -> CheckResult<Option<&'e Edit>> {
        let made: Vec<_> = edits.iter().copied().filter(|edit| edit.status != EditStatus::Blank).collect();
        let [first, second] = made[..] else { return Ok(None) };
        let is_plain = |edit: &Edit| {
            edit.status == EditStatus::MustSurvive
                && matches!(edit.value, Value::Text(_))
                && !self.is_replaced(edit)
                && self.setup.rank(edit) == usize::MAX
        };
        let have_crossed = is_plain(first) && is_plain(second) && second.over == Value::Empty;
        if !history.is_live || !have_crossed || self.setup.preference(first) == self.setup.preference(second)
        {
            return Ok(None);
        }
        let preferred = std::cmp::min_by_key(first, second, |edit| self.setup.preference(edit));
        // An edit that waits in quarantine gives way to any newer value.
        let query = EntryQuery { state: EntryState::All, ..EntryQuery::default() };
        let entries = self.node.call_until_done(|repo| {
            repo.quarantine().list(first.thing.kind.name(), &query, &Paging::all())
        })?;
        let text = json!(preferred.value.to_string());
        let has_waited =
            entries.items.iter().any(|entry| *item_of(&entry.entity[first.field.name()]) == text);
        Ok((!has_waited).then_some(preferred))
    }

    /// Whether something happened in this history that justifies the conflict.
    fn is_real(&self, conflict: &ConflictView, (kept, replaced): (Value, Value), edits: &[&Edit]) -> bool {
        let system = |name: &str| self.setup.systems.iter().position(|profile| profile.name == name);
        let by = |name: &str, value| {
            let author = system(name).map(Author::User);
            edits.iter().filter(move |edit| edit.value == value && Some(edit.author) == author)
        };
        let was_written = replaced == Value::Empty || edits.iter().any(|edit| edit.value == replaced);
        was_written
            && match conflict.cause {
                None => {
                    let mut winners = by(&conflict.kept.source, kept).peekable();
                    winners.peek().is_none()
                        || !winners.all(|edit| self.is_known_to_replace(edit, replaced, edits))
                }
                Some(ConflictCause::Deleted) => edits.iter().any(|edit| {
                    self.truth
                        .deletes
                        .iter()
                        .any(|&(thing, by)| thing == edit.thing && Some(by) == system(&conflict.kept.source))
                }),
                Some(ConflictCause::FutureTime) => system(&conflict.kept.source)
                    .is_some_and(|system| self.setup.systems[system].clock == Clock::Leaping),
                // These systems take every write that they acknowledge, so only a user can have gone back.
                Some(ConflictCause::NotTaken) => by(&conflict.replaced.source, replaced).next().is_some(),
                Some(ConflictCause::Reverted) => by(&conflict.kept.source, kept).next().is_some(),
                // No system here is ever restored from a backup, or reuses an ID.
                Some(ConflictCause::RolledBack | ConflictCause::IdReused) => false,
                Some(ConflictCause::Stale | ConflictCause::Altered) => system(&conflict.replaced.source)
                    .is_some_and(|system| {
                        let rows = self.systems[system].rows.iter();
                        rows.flat_map(|row| row.cells.values())
                            .any(|cell| cell.held_since(replaced).is_some())
                    }),
            }
    }

    /// Whether the hub must have known that the user replaced this text on purpose, so that there was no conflict.
    /// It had heard that the row held the text, and neither a write nor another system's edit can have been on its
    /// way there.
    fn is_known_to_replace(&self, edit: &Edit, text: Value, edits: &[&Edit]) -> bool {
        let Author::User(system) = edit.author else { return false };
        let Some(origin) = edits.iter().find(|other| other.value == text) else { return false };
        let was_heard = self.systems[system].row_for(edit.thing).is_some_and(|index| {
            let row = &self.systems[system].rows[index];
            row.value_heard(edit.field, edit.at) == Some(text)
                && !self.was_crossed((system, index), edit.field, edit.at)
        });
        let is_rival = |other: &&Edit| {
            other.author != edit.author && other.at != origin.at && other.status != EditStatus::Blank
        };
        matches!(text, Value::Text(_)) && edit.over == text && was_heard && !edits.iter().any(is_rival)
    }
}
