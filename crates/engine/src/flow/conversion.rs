//! Converts one field between the hub's value and a system's row, by its mapping: expressions, codes, a default and
//! child rows.

use crosstie_model::{
    Field, FieldType, Locale, Raw, Value,
    flow::{Codes, Endpoint, FieldMapping, RowsMapping, loose_form},
    shortened,
};
use foldhash::HashMap;
use serde_json::{Map, Value as Json, json};

use super::reference_parts;

/// Why a row's field has no value in the hub's terms.
pub(super) enum Unreadable {
    /// `values` does not list this code.
    UnknownCode(String),
    Failed(String),
}

/// A field of the hub, or a member of one, with its mapping.
#[derive(Clone, Copy)]
pub(super) struct Conversion<'m> {
    pub field: &'m Field,
    pub mapping: &'m FieldMapping,
    pub endpoint: &'m Endpoint,
    pub locale: &'m Locale,
    /// The value is a list. This is false for one item of a list, in its child row.
    pub is_list: bool,
}

impl<'m> Conversion<'m> {
    /// The hub's value. None if the row does not show the field.
    pub fn read(self, row: &Json, absent_is_empty: bool) -> Result<Option<Json>, Unreadable> {
        let Some(inbound) = &self.mapping.inbound else { return Ok(None) };
        if let Some(rows) = &self.mapping.rows {
            let children = match &row[&rows.children] {
                Json::Array(children) => children,
                Json::String(cause) => return Err(Unreadable::Failed(cause.clone())),
                _ => return Ok(None),
            };
            let mut items = children.iter().map(|child| self.read_child(rows, child));
            return Ok(Some(match self.is_list {
                true => items.collect::<Result<_, _>>()?,
                false => items.next().transpose()?.unwrap_or_default(),
            }));
        }
        let value =
            if absent_is_empty { inbound.evaluate(row).map(Some) } else { inbound.evaluate_if_present(row) };
        let Some(value) = value.map_err(|error| Unreadable::Failed(error.0))? else { return Ok(None) };
        match (&self.mapping.codes, self.unpacked(value)) {
            (Some(codes), Json::Array(items)) if self.is_list => {
                items.iter().map(|code| self.decoded(codes, code)).collect::<Result<_, _>>().map(Some)
            }
            (Some(_), code) if self.is_list && loose_form(&code).is_empty() => Ok(Some(Json::Null)),
            (Some(codes), code) => self.decoded(codes, &code).map(Some),
            (None, value) if self.is_default(&value) || reference_parts::is_blank(self.mapping, row) => {
                Ok(Some(Json::Null))
            }
            (None, value) => Ok(Some(value)),
        }
    }

    /// A child row is always whole, so a field that it lacks is empty.
    fn read_child(self, rows: &'m RowsMapping, child: &Json) -> Result<Json, Unreadable> {
        let mut values = self.columns(rows).map(|column| {
            Ok((column.mapping.field.to_string(), column.read(child, true)?.unwrap_or_default()))
        });
        match self.field.members() {
            [] => Ok(values.next().transpose()?.map(|(_, value)| value).unwrap_or_default()),
            _ => values.collect::<Result<Map<_, _>, _>>().map(Json::Object),
        }
    }

    fn columns(self, rows: &'m RowsMapping) -> impl Iterator<Item = Conversion<'m>> {
        rows.columns.iter().map(move |mapping| match self.field.member(&mapping.field) {
            Some(field) => Self { field, mapping, is_list: field.list, ..self },
            None => Self { mapping, is_list: false, ..self },
        })
    }

    fn decoded(self, codes: &Codes, code: &Json) -> Result<Json, Unreadable> {
        let form = loose_form(code);
        match codes.value_of(code) {
            Some(value) => Ok(value.to_plain_json()),
            None if form.is_empty()
                || self.mapping.default.iter().any(|default| loose_form(default) == form) =>
            {
                Ok(Json::Null)
            }
            None => Err(Unreadable::UnknownCode(shortened(&form, 100))),
        }
    }

    /// A column may spell the default in its own way, as `1900-01-01 00:00:00` for `1900-01-01`.
    fn is_default(self, value: &Json) -> bool {
        let Some(default) = &self.mapping.default else { return false };
        loose_form(default) == loose_form(value)
            || self.typed(default).is_some_and(|default| Some(default) == self.typed(value))
    }

    fn typed(self, value: &Json) -> Option<Value> {
        Some(self.field.parse(&Raw::from(value.clone()), self.locale).ok()?.over(&Value::Empty))
    }

    /// Undoes what a typed column, or a cell of text, has made of a value.
    fn unpacked(self, value: Json) -> Json {
        let is_nested = self.is_list || !self.field.members().is_empty();
        let is_typed = !is_nested && self.endpoint.capabilities().has_typed_columns;
        match (&self.field.kind, &value) {
            // One table may keep a flag as 0 or 1, and another as a boolean. This is only for SQL, since an API's
            // `false` may mean "empty".
            (FieldType::Integer, Json::Bool(flag)) if is_typed => i64::from(*flag).into(),
            // A text that was written to a `json` column is read back as an object or a list.
            (FieldType::Text { .. }, Json::Object(_) | Json::Array(_)) if is_typed => {
                value.to_string().into()
            }
            // A column holds a list or a group as JSON text.
            (_, Json::String(text)) if is_nested && text.starts_with(['[', '{']) => {
                text.parse().unwrap_or(value)
            }
            _ => value,
        }
    }

    /// Adds the field to a payload. `fields` has its value, under the hub's name for it.
    ///
    /// `held` is the row as it is now, if that is known. Whatever it holds that already means the right thing is kept
    /// in the row's own spelling. So a second code for a value stays, and a child whose key is spelt in another way is
    /// still recognised.
    pub fn write(self, fields: &Json, held: Option<&Json>, payload: &mut Json) -> Result<(), String> {
        let value = &fields[self.mapping.field.as_str()];
        if let Some(rows) = self.mapping.rows.as_ref().filter(|_| !self.mapping.outbound.is_empty()) {
            let held = held.and_then(|row| row[&rows.children].as_array()).map_or(&[][..], Vec::as_slice);
            add_rows(payload, &rows.children, self.child_rows(rows, value, held)?);
            return Ok(());
        }
        if !self.mapping.reference_parts.is_empty() && !self.mapping.outbound.is_empty() {
            return reference_parts::write(self.mapping, value, payload);
        }
        for (theirs, formula) in &self.mapping.outbound {
            let kept = held.filter(|row| self.is_held(value, row)).and_then(|row| theirs.value(row));
            let written = match kept {
                Some(kept) => kept.clone(),
                None => self
                    .encoded(formula.evaluate(fields).map_err(|error| format!("for `{theirs}`, {error}"))?)?,
            };
            theirs.set(payload, written);
        }
        Ok(())
    }

    fn is_held(self, value: &Json, row: &Json) -> bool {
        let held = self.read(row, true).ok().flatten().and_then(|held| self.typed(&held));
        held.is_some() && held == self.typed(value)
    }

    fn encoded(self, value: Json) -> Result<Json, String> {
        match (&self.mapping.codes, value) {
            (_, Json::Null) => Ok(self.mapping.default.clone().unwrap_or_default()),
            (None, value) => Ok(value),
            (Some(_), Json::Array(items)) => items.into_iter().map(|item| self.encoded(item)).collect(),
            (Some(codes), value) => codes.code_of(&value).cloned().ok_or_else(|| {
                let (field, value) = (&self.mapping.field, loose_form(&value));
                format!(
                    "`{field}` is `{}`, which has no code. Add it to the field's values in the flow",
                    shortened(&value, 100)
                )
            }),
        }
    }

    fn child_rows(self, rows: &'m RowsMapping, value: &Json, held: &[Json]) -> Result<Vec<Json>, String> {
        let row_of = |item: &Json, held: Option<&Json>| {
            let own = self.field.members().is_empty().then(|| json!({self.field.name.as_str(): item}));
            let mut row = Json::from(Map::new());
            self.columns(rows)
                .try_for_each(|column| column.write(own.as_ref().unwrap_or(item), held, &mut row))?;
            Ok(row)
        };
        if !self.is_list {
            return Ok(vec![row_of(value, held.first())?]);
        }
        let mut by_identity = HashMap::<_, Vec<_>>::default();
        for child in held.iter().rev() {
            let identity = self.read_child(rows, child).ok().and_then(|item| self.identity(&item));
            identity.into_iter().for_each(|identity| by_identity.entry(identity).or_default().push(child));
        }
        let mut partner = |item: &Json| match by_identity.is_empty() {
            true => None,
            false => by_identity.get_mut(&self.identity(item)?)?.pop(),
        };
        value.as_array().into_iter().flatten().map(|item| row_of(item, partner(item))).collect()
    }

    /// What tells one item of the list from another: its key, or else all of it.
    fn identity(self, item: &Json) -> Option<Vec<Value>> {
        let list = self.typed(&json!([item]))?;
        let item = list.items().first()?;
        Some(match self.field.key() {
            [] => vec![item.clone()],
            key => key.iter().map(|part| item.member(part).clone()).collect(),
        })
    }
}

/// Puts the wanted child rows into a payload. If another field has given its part of the same row, the two are joined.
pub(super) fn add_rows(payload: &mut Json, children: &str, rows: Vec<Json>) {
    fn join(row: &mut Json, more: Json) {
        match more {
            Json::Object(members) if row.is_object() => {
                members.into_iter().for_each(|(name, value)| join(&mut row[name], value));
            }
            value => *row = value,
        }
    }
    match payload[children].get_mut(0) {
        Some(shared) => rows.into_iter().for_each(|row| join(shared, row)),
        None => payload[children] = rows.into(),
    }
}
