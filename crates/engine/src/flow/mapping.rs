//! Applies a hub flow's `fields`: turns a system's rows into entities, and the hub's requests into payloads.

use crosstie_model::{
    Domain, EntityOp, Field, FieldType, Moment, Raw, RawEntity, RecordId, Source, Text,
    flow::{Endpoint, FieldMapping, HubFlow, Path, id_in},
    shortened,
};
use serde_json::{Map, Value as Json};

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
                Err(_) if is_deleted => {}
                field => entity.0.extend(field?),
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

    fn field(
        &self,
        mapping: &FieldMapping,
        row: &Json,
        absent_is_empty: bool,
    ) -> Result<Option<(Text, Raw)>, String> {
        let Some(inbound) = &mapping.inbound else { return Ok(None) };
        let value =
            if absent_is_empty { inbound.evaluate(row).map(Some) } else { inbound.evaluate_if_present(row) };
        let value = value.map_err(|error| format!("for `{}`, {error}", mapping.field))?;
        // A SQL column holds a list or a group as JSON text.
        let is_nested = |field: &Field| field.list || !field.members().is_empty();
        let kind_in_table = || {
            let field = self.domain.field_named(&mapping.field).filter(|field| !is_nested(field));
            field.filter(|_| self.flow.with.capabilities().has_typed_columns).map(|field| &field.kind)
        };
        let unpack = |value: Json| match value.as_str().filter(|text| text.starts_with(['[', '{'])) {
            // One table may keep a flag as 0 or 1, and another as a boolean. This is only for SQL, since an API's
            // `false` may mean "empty".
            None if let Some(flag) =
                value.as_bool().filter(|_| matches!(kind_in_table(), Some(FieldType::Integer))) =>
            {
                i64::from(flag).into()
            }
            // A text that was written to a `json` column is read back as an object or a list.
            None if (value.is_object() || value.is_array())
                && matches!(kind_in_table(), Some(FieldType::Text { .. })) =>
            {
                value.to_string().into()
            }
            Some(text) if self.domain.field_named(&mapping.field).is_some_and(is_nested) => {
                text.parse().unwrap_or(value)
            }
            _ => value,
        };
        Ok(value.map(|value| (mapping.field.clone(), unpack(value).into())))
    }

    /// The body to send for a request's fields, in the system's own field names.
    pub fn payload(&self, fields: &Json) -> Result<Json, String> {
        let mut payload = Json::from(Map::with_capacity(self.flow.fields.len() + 1));
        for mapping in self.flow.fields.iter().filter(|mapping| fields.get(mapping.field.as_str()).is_some())
        {
            for (theirs, formula) in &mapping.outbound {
                theirs.set(
                    &mut payload,
                    formula.evaluate(fields).map_err(|error| format!("for `{theirs}`, {error}"))?,
                );
            }
        }
        Ok(payload)
    }

    /// The values that `out` gives for empty fields. A create's request leaves empty fields out, so these are added
    /// to its payload. An expression that fails on null gives no default.
    pub fn defaults(&self) -> Vec<(Path, Json)> {
        let outbound = self.flow.fields.iter().flat_map(|mapping| &mapping.outbound);
        let values = outbound
            .filter_map(|(theirs, formula)| Some((theirs.clone(), formula.evaluate(&Json::Null).ok()?)));
        values.filter(|(_, value)| !value.is_null()).collect()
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
/// matches the same number as text.
pub fn holds_payload(row: &Json, payload: &Json) -> bool {
    let is_blank = |value: &Json| value.is_null() || value.as_str() == Some("");
    match payload {
        Json::Object(members) => {
            let mut given = members.iter().filter(|(_, value)| !is_blank(value)).peekable();
            given.peek().is_some() && given.all(|(name, value)| holds_payload(&row[name], value))
        }
        _ => row == payload || id_in(payload).is_some_and(|text| id_in(row) == Some(text)),
    }
}
