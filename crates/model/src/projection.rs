//! What is left of a field's value once a system has stored it and it has been read back.
//!
//! An ERP has one code, `A`, for both `active` and `trial`. A record's `trial` is therefore `active` as far as the
//! ERP can tell. The hub compares the ERP's view with that, or it would write `A` for ever, and take each echo for
//! an edit.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use serde_json::Value as Json;

use crate::{Field, Formula, Locale, SourceId, Text, Value, flow::FieldMapping};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Projection {
    Values {
        /// The values that read back as others.
        stand_ins: BTreeMap<Value, Value>,
        /// If the system has codes, the values that have one.
        coded: Option<BTreeSet<Value>>,
    },
    /// The members of a group that the system has, each with its own projection if it needs one.
    Members(Vec<(Text, Option<Projection>)>),
}

impl Field {
    fn projection(&self, source: SourceId) -> Option<&Projection> {
        self.projections.iter().find(|(own, _)| *own == source).map(|(_, projection)| projection)
    }

    /// What a source shows once it has been sent this value.
    pub fn shown_in<'v>(&self, source: SourceId, value: &'v Value) -> Cow<'v, Value> {
        self.projection(source).map_or(Cow::Borrowed(value), |projection| Cow::Owned(projection.of(value)))
    }

    /// Whether a source has a code for everything in this value that needs one.
    pub fn fits_in(&self, source: SourceId, value: &Value) -> bool {
        self.projection(source).is_none_or(|projection| projection.can_hold(value))
    }

    /// The value that a source shows, with all that it cannot tell taken from `fuller`. If it shows `active` and
    /// `fuller` is `trial`, which has the same code there, that gives `trial`.
    pub fn completed(&self, source: SourceId, shown: Value, fuller: &Value) -> Value {
        self.projection(source).map(|projection| projection.completed(self, &shown, fuller)).unwrap_or(shown)
    }
}

impl Projection {
    /// None if the system keeps every value as it is.
    pub(crate) fn of_mapping(field: &Field, mapping: &FieldMapping, locale: &Locale) -> Option<Self> {
        let Some(rows) = &mapping.rows else { return Self::of_column(field, mapping, locale) };
        if field.members().is_empty() {
            return Self::of_column(field, rows.columns.first()?, locale);
        }
        let member = |column: &FieldMapping| {
            Some((column.field.clone(), Self::of_column(field.member(&column.field)?, column, locale)))
        };
        let members: Vec<_> = rows.columns.iter().filter_map(member).collect();
        let is_whole = members.len() == field.members().len() && members.iter().all(|(_, own)| own.is_none());
        (!is_whole).then_some(Self::Members(members))
    }

    fn of_column(field: &Field, mapping: &FieldMapping, locale: &Locale) -> Option<Self> {
        let Some(codes) = &mapping.codes else {
            let is_copied = |(_, out): &(_, Formula)| out.as_field().is_some();
            let default = mapping.default.clone().filter(|_| mapping.outbound.iter().all(is_copied))?;
            let default = field.parse(&default.into(), locale).ok()?.over(&Value::Empty);
            return (!default.is_empty() && !field.has_references())
                .then(|| Self::Values { stand_ins: [(default, Value::Empty)].into(), coded: None });
        };
        let empty = (Value::Empty, mapping.default.clone().unwrap_or(Json::Null));
        let written = codes.written().chain((!field.list).then_some(&empty));
        let stand_ins = written.filter_map(|(value, code)| {
            codes.value_of(code).filter(|&read| read != value).map(|read| (value.clone(), read.clone()))
        });
        let coded = codes.written().map(|(value, _)| value.clone()).collect();
        Some(Self::Values { stand_ins: stand_ins.collect(), coded: Some(coded) })
    }

    fn of(&self, value: &Value) -> Value {
        match (self, value) {
            (_, Value::List(items)) => Value::list(items.iter().map(|item| self.of(item)).collect()),
            (Self::Values { stand_ins, .. }, _) => stand_ins.get(value).unwrap_or(value).clone(),
            (Self::Members(_), Value::Empty) => Value::Empty,
            (Self::Members(members), _) => Value::group(
                (members.iter())
                    .map(|(name, own)| {
                        let member = value.member(name);
                        (name.clone(), own.as_ref().map_or_else(|| member.clone(), |own| own.of(member)))
                    })
                    .collect(),
            ),
        }
    }

    fn can_hold(&self, value: &Value) -> bool {
        match (self, value) {
            (_, Value::Empty) => true,
            (_, Value::List(items)) => items.iter().all(|item| self.can_hold(item)),
            (Self::Values { coded, .. }, _) => coded.as_ref().is_none_or(|coded| coded.contains(value)),
            (Self::Members(members), _) => members
                .iter()
                .all(|(name, own)| own.as_ref().is_none_or(|own| own.can_hold(value.member(name)))),
        }
    }

    fn completed(&self, field: &Field, shown: &Value, fuller: &Value) -> Value {
        match (self, shown) {
            _ if fuller.is_empty() => shown.clone(),
            _ if self.of(fuller) == *shown => fuller.clone(),
            (_, Value::List(items)) => {
                let identity = |item: &Value| match field.key() {
                    [] => vec![item.clone()],
                    key => key.iter().map(|part| item.member(part).clone()).collect(),
                };
                let mut others = BTreeMap::<_, Vec<_>>::new();
                for item in fuller.items().iter().rev() {
                    others.entry(identity(&self.of(item))).or_default().push(item);
                }
                let mut completed = |item: &Value| match others.get_mut(&identity(item)).and_then(Vec::pop) {
                    Some(fuller) => self.completed(field, item, fuller),
                    None => item.clone(),
                };
                Value::list(items.iter().map(&mut completed).collect())
            }
            (Self::Members(members), Value::Group(_)) => fuller.with_members(
                (members.iter())
                    .map(|(name, own)| match own.as_ref().zip(field.member(name)) {
                        Some((own, member)) => {
                            (name.clone(), own.completed(member, shown.member(name), fuller.member(name)))
                        }
                        None => (name.clone(), shown.member(name).clone()),
                    })
                    .collect(),
            ),
            _ => shown.clone(),
        }
    }
}
