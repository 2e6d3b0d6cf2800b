//! Applies a hub flow's `fields`: turns a system's rows into entities, and the hub's requests into payloads.

use crosstie_model::{
    Domain, EntityOp, Moment, Raw, RawEntity, RecordId, Source, Text,
    flow::{ChildRows, Endpoint, FieldMapping, HubFlow, Path, id_in},
    shortened,
};
use serde_json::{Map, Value as Json};

use super::conversion::{Conversion, Unreadable};
use crate::Via;

#[derive(Clone, Copy)]
pub struct Mapper<'m> {
    pub flow: &'m HubFlow,
    pub domain: &'m Domain,
    pub source: &'m Source,
}

impl Mapper<'_> {
    /// The entity for a row. A deleted row keeps those of its values that can be mapped, since they show which
    /// record it belongs to.
    pub fn entity(&self, row: &Json, via: Via) -> Result<RawEntity, String> {
        let with = &self.flow.with;
        let mut entity = self.identified(with, row, via)?;
        let survivor = self.survivor(with, row)?;
        let is_deleted = survivor.is_some() || with.is_deleted(row).map_err(|error| error.0)?;
        for mapping in &self.flow.fields {
            match self.field(mapping, row, with.omits_empty) {
                Ok(field) => entity.0.extend(field),
                Err(_) if is_deleted => {}
                Err(Unreadable::UnknownCode(code)) => {
                    entity.0.push((mapping.field.clone(), Raw::unknown_code(&code)))
                }
                Err(Unreadable::Failed(cause)) => return Err(format!("for `{}`, {cause}", mapping.field)),
            }
        }
        entity.0.extend(self.named_record(row));
        if is_deleted {
            mark_deleted(&mut entity, survivor);
        }
        Ok(entity)
    }

    /// For a row on which [`Self::entity`] fails: the fields that can be mapped, which may show which record it
    /// belongs to.
    pub fn mappable_part(&self, id: &str, row: &Json) -> RawEntity {
        let mut entity = self.stored(row).1;
        entity.set("id", Raw::Text(id.into()));
        entity.0.extend(self.named_record(row));
        Via::List.mark(&mut entity);
        entity
    }

    /// The record that the row's key field names. Any other value there was put in by an admin, and is ignored.
    fn named_record(&self, row: &Json) -> Option<(Text, Raw)> {
        let key = self.flow.with.key_field.as_ref()?.id(row).filter(|key| key.parse::<RecordId>().is_ok())?;
        Some(("_record".into(), Raw::Text(key.into())))
    }

    /// The entities for a row that was asked for by its ID.
    ///
    /// Some systems answer for a merged row with the row that it was merged into, which gives a merge and then that
    /// row. But a wrong URL would also answer with another row, and would do so for every ID. So an HTTP flow must
    /// say with `merged_into` that its system merges.
    pub fn answer(&self, asked: &Text, row: &Json) -> Result<Vec<RawEntity>, String> {
        let with = &self.flow.with;
        // Only over HTTP can a row be available by its ID and yet be left out of the list, or have other fields
        // there.
        let entity =
            self.entity(row, if with.capabilities().reread_matches_list { Via::List } else { Via::Id })?;
        let answered = entity.id().unwrap_or_default();
        if self.is_same_id(asked, answered) {
            return Ok(vec![entity]);
        }
        if with.capabilities().reread_may_give_wrong_row && with.merged_into.is_none() {
            return Err(format!(
                "it was answered with `{}`. Check reread, or add merged_into if that is how the system tells of a merge",
                shortened(answered, 100)
            ));
        }
        let mut merged = Self::deletion_of(asked, Via::Absence);
        merged.set("_merged_into", Raw::Text(answered.into()));
        Ok(vec![merged, entity])
    }

    /// The entity for a row of the flow's `deletions`.
    pub fn deletion(&self, endpoint: &Endpoint, row: &Json) -> Result<RawEntity, String> {
        let mut entity = self.identified(endpoint, row, Via::Absence)?;
        mark_deleted(&mut entity, self.survivor(endpoint, row)?);
        Ok(entity)
    }

    pub fn deletion_of(id: &Text, via: Via) -> RawEntity {
        let mut entity = RawEntity::with_id(id.clone());
        entity.set(Via::DIRECTIVE, Raw::Text(via.code().into()));
        entity.set_op(EntityOp::Delete);
        entity
    }

    /// When the row last changed, by its system's clock.
    pub fn changed(&self, endpoint: &Endpoint, row: &Json) -> Option<Moment> {
        let field = endpoint.modified.as_ref().or(endpoint.since.as_ref().map(|since| &since.field))?;
        field.moment(row, &self.source.locale).ok()?
    }

    fn is_same_id(&self, first: &str, second: &str) -> bool {
        let key = |id: &str| self.source.key_of(id.trim()).ok();
        first.trim() == second.trim() || key(first).is_some_and(|first| Some(first) == key(second))
    }

    /// The other row that this one was merged into.
    fn survivor(&self, endpoint: &Endpoint, row: &Json) -> Result<Option<Text>, String> {
        let Some(formula) = &endpoint.merged_into else { return Ok(None) };
        let value = formula.evaluate_if_present(row).map_err(|error| format!("for merged_into, {error}"))?;
        let own = endpoint.id.id(row).unwrap_or_default();
        // Many systems write 0, -1, a word or a UUID of zeros for none.
        let is_none = |id: &str| {
            ["-1", "none", "null", "n/a", "false"].iter().any(|word| id.eq_ignore_ascii_case(word))
                || id.chars().all(|c| matches!(c, '0' | '-'))
        };
        Ok(value
            .as_ref()
            .and_then(id_in)
            .filter(|id| !is_none(id) && !self.is_same_id(id, own))
            .map(Text::from))
    }

    fn identified(&self, endpoint: &Endpoint, row: &Json, via: Via) -> Result<RawEntity, String> {
        let id = endpoint.id.exact_id(row).ok_or_else(|| format!("it has no ID in `{}`", endpoint.id))?;
        let mut members = Vec::with_capacity(self.flow.fields.len() + 4);
        members.push(("id".into(), Raw::Text(id.into())));
        members.push((Via::DIRECTIVE.into(), Raw::Text(via.code().into())));
        if let Some(modified) = &endpoint.modified
            && let Some(at) = modified.moment(row, &self.source.locale)?
        {
            members.push(("_at".into(), Raw::Text(at.to_string().into())));
        }
        Ok(RawEntity(members))
    }

    fn conversion<'c>(&'c self, mapping: &'c FieldMapping) -> Option<Conversion<'c>> {
        let field = self.domain.field_named(&mapping.field)?;
        Some(Conversion {
            field,
            mapping,
            endpoint: &self.flow.with,
            locale: &self.source.locale,
            is_list: field.list,
        })
    }

    fn field(
        &self,
        mapping: &FieldMapping,
        row: &Json,
        absent_is_empty: bool,
    ) -> Result<Option<(Text, Raw)>, Unreadable> {
        let Some(conversion) = self.conversion(mapping) else { return Ok(None) };
        Ok(conversion.read(row, absent_is_empty)?.map(|value| (mapping.field.clone(), value.into())))
    }

    /// The body to send for a request's fields, in the system's own field names.
    pub fn payload(&self, fields: &Json) -> Result<Json, String> {
        self.payload_over(fields, None, Json::from(Map::with_capacity(self.flow.fields.len() + 1)))
    }

    /// The same payload, but with the row's own spelling of each code and child that already means the right thing.
    pub fn respelt(&self, fields: &Json, row: &Json, mut payload: Json) -> Result<Json, String> {
        if let Some(members) = payload.as_object_mut() {
            members.retain(|name, _| self.flow.with.children_named(name).is_none());
        }
        self.payload_over(fields, Some(row), payload)
    }

    fn payload_over(&self, fields: &Json, row: Option<&Json>, mut payload: Json) -> Result<Json, String> {
        let given = self.flow.fields.iter().filter(|mapping| fields.get(mapping.field.as_str()).is_some());
        let has_spellings = |mapping: &&FieldMapping| mapping.codes.is_some() || mapping.rows.is_some();
        for conversion in given
            .filter(|mapping| row.is_none() || has_spellings(mapping))
            .filter_map(|mapping| self.conversion(mapping))
        {
            if let Some(Err(Unreadable::UnknownCode(code))) = row.map(|row| conversion.read(row, false)) {
                let field = &conversion.field.name;
                return Err(format!(
                    "it would overwrite `{code}` in `{field}`. Add that code to the field's values"
                ));
            }
            conversion.write(fields, row, &mut payload)?;
        }
        Ok(payload)
    }

    /// What a new row gets where its payload has nothing: `on_create`, and what `default` and `out` give for empty
    /// fields, which a create's request leaves out. An expression that fails on null gives nothing.
    pub fn defaults(&self) -> Vec<(Path, Json)> {
        let mut defaults = self.flow.with.on_create.clone();
        for mapping in self.flow.fields.iter().filter(|mapping| mapping.rows.is_none()) {
            for (theirs, formula) in &mapping.outbound {
                let value = formula.evaluate(&Json::Null).ok().filter(|value| !value.is_null());
                let value = value.or_else(|| mapping.default.clone());
                if defaults.iter().all(|(given, _)| given != theirs) {
                    defaults.extend(value.map(|value| (theirs.clone(), value)));
                }
            }
        }
        defaults
    }

    /// Like [`Self::stored`], for the row that a write has left. `fields` is what was written, and `before` is the row
    /// as it was.
    ///
    /// Emptying an email deletes the first email row, and the second then shows in its place. That is not what the
    /// system has made of the write. So the field counts as emptied, and the next read brings the other email as news.
    pub fn stored_by(&self, fields: &Json, before: Option<&Json>, row: &Json) -> (Option<Moment>, RawEntity) {
        let (at, mut stored) = self.stored(row);
        for mapping in self.flow.fields.iter().filter(|mapping| mapping.rows.is_some()) {
            let value_in = |row| self.field(mapping, row, false).ok().flatten();
            let is_single = self.domain.field_named(&mapping.field).is_some_and(|field| !field.list);
            if is_single
                && fields.get(mapping.field.as_str()).is_some_and(Json::is_null)
                && before.is_some_and(|before| value_in(before) != value_in(row))
            {
                stored.set(&mapping.field, Raw::Null);
            }
        }
        (at, stored)
    }

    /// The time of change and the values of a row, as its system has stored them. Fields that cannot be mapped are
    /// left out.
    pub fn stored(&self, row: &Json) -> (Option<Moment>, RawEntity) {
        let modified = self.flow.with.modified.as_ref();
        let fields =
            self.flow.fields.iter().filter_map(|mapping| self.field(mapping, row, false).ok().flatten());
        (
            modified.and_then(|modified| modified.moment(row, &self.source.locale).ok()?),
            RawEntity(fields.collect()),
        )
    }
}

fn mark_deleted(entity: &mut RawEntity, survivor: Option<Text>) {
    entity.set_op(EntityOp::Delete);
    survivor.into_iter().for_each(|id| entity.set("_merged_into", Raw::Text(id)));
}

/// Whether a row has all the values in a create's payload. A payload without values matches no row. A number
/// matches the same number as text. Child rows do not count, since they may have yet to be written.
pub fn holds_payload(row: &Json, payload: &Json) -> bool {
    let is_blank = |value: &Json| value.is_null() || value.as_str() == Some("");
    match payload {
        Json::Object(members) => {
            let mut given = members
                .iter()
                .filter(|(name, value)| !is_blank(value) && !ChildRows::is_name(name))
                .peekable();
            given.peek().is_some() && given.all(|(name, value)| holds_payload(&row[name], value))
        }
        _ => row == payload || id_in(payload).is_some_and(|text| id_in(row) == Some(text)),
    }
}
