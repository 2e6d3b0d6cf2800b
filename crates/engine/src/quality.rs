//! Applies a domain's quality rules, which clean values and check them.

use crosstie_model::{
    Domain, Expression, ExpressionError, Field, FieldId, FieldUpdate, Fields, Locale, QualityRule, Value,
};

use crate::{Cause, Problem};

/// A field that the rules have set.
#[derive(Clone, Debug)]
pub(crate) struct Cleaning {
    pub field: FieldId,
    /// What the source sent for the field, and so still holds.
    pub sent: Option<FieldUpdate>,
    /// The other fields that went into it.
    pub inputs: Vec<FieldId>,
}

/// Which rules to apply.
pub(crate) enum Scope {
    All,
    /// Those that name or set one of these fields.
    Touching(Vec<FieldId>),
}

/// Gives an expression each field's value by its name.
pub fn by_name<'v>(domain: &Domain, value_of: impl Fn(FieldId) -> &'v Value) -> impl Fn(&str) -> &'v Value {
    move |name| domain.field_named(name).map_or(&Value::Empty, |field| value_of(field.id))
}

/// Applies the rules in order, and returns the first problem. The rules after a failed one still clean their
/// fields, so that the quarantined entity can be matched by clean values.
pub(crate) fn clean(
    domain: &Domain,
    fields: &mut Fields<FieldUpdate>,
    mut scope: Scope,
) -> (Vec<Cleaning>, Option<Problem>) {
    let (mut cleanings, mut problem) = (Vec::<Cleaning>::new(), None);
    if domain.quality.is_empty() {
        return (cleanings, problem);
    }
    let mut values: Fields = fields.iter().map(|(field, given)| (field, given.over(&Value::Empty))).collect();
    for rule in &domain.quality {
        let (target, expression) = match rule {
            QualityRule::Set { field, value } => (domain.field(*field), value),
            QualityRule::Require { condition, .. } => (None, condition),
        };
        if let Scope::Touching(touched) = &mut scope {
            if !expression.fields().iter().chain(target).any(|field| touched.contains(&field.id)) {
                continue;
            }
            touched.extend(target.map(|field| field.id));
        }
        match target.map(|field| (field, value_for(domain, field, expression, &values))) {
            None => problem = problem.or_else(|| check(domain, rule, expression, &values)),
            Some((_, Err(failed))) => problem = problem.or(Some(failed)),
            // The rule would see only the part that was sent, and its result would replace the whole value.
            Some((field, _))
                if matches!(fields.get(field.id), Some(FieldUpdate::Patch(_) | FieldUpdate::Members(_))) =>
            {
                let message = format!(
                    "A quality rule sets `{}`, so it cannot come in parts. Send all of it.",
                    field.name
                );
                problem = problem.or(Some(Problem::in_field(Cause::QualityRule, &field.name, message)));
            }
            Some((field, Ok(value))) => {
                let named = expression.fields().iter().map(|input| input.id);
                // An empty result must not clear a field that the entity left out, unless the entity carried every
                // input of the rule.
                if !value.is_empty()
                    || fields.contains(field.id)
                    || named.clone().all(|input| fields.contains(input))
                {
                    note(&mut cleanings, field.id, fields.get(field.id), named.collect());
                    fields.set(field.id, FieldUpdate::Whole(value.clone()));
                    values.set(field.id, value);
                }
            }
        }
    }
    (cleanings, problem)
}

fn note(cleanings: &mut Vec<Cleaning>, field: FieldId, sent: Option<&FieldUpdate>, named: Vec<FieldId>) {
    let earlier = cleanings.iter().filter(|earlier| named.contains(&earlier.field));
    let inputs =
        earlier.flat_map(|earlier| &earlier.inputs).chain(&named).copied().filter(|&input| input != field);
    let inputs = inputs.collect();
    match cleanings.iter_mut().find(|known| known.field == field) {
        Some(known) => known.inputs = inputs,
        None => cleanings.push(Cleaning { field, sent: sent.cloned(), inputs }),
    }
}

fn value_for(
    domain: &Domain,
    field: &Field,
    expression: &Expression,
    values: &Fields,
) -> Result<Value, Problem> {
    let failed = |cause: String| {
        let message = format!("The quality rule that sets `{}` cannot: {cause}", field.name);
        Problem::in_field(Cause::QualityRule, &expression.masked_field().unwrap_or(field).name, message)
    };
    let raw =
        expression.value(by_name(domain, |field| values.value(field))).map_err(|error| failed(error.0))?;
    let given = field.parse(&raw, &Locale::default()).map_err(|invalid| failed(invalid.into_message()))?;
    Ok(given.over(&Value::Empty))
}

fn check(domain: &Domain, rule: &QualityRule, condition: &Expression, values: &Fields) -> Option<Problem> {
    let message = match (condition.holds(by_name(domain, |field| values.value(field))), rule) {
        (Ok(true), _) => return None,
        (Err(error), _) => return Some(unevaluable(Cause::QualityRule, "A quality rule", condition, &error)),
        (Ok(false), QualityRule::Require { message: Some(message), .. }) => message.to_string(),
        (Ok(false), _) => {
            format!("The quality rule `{}` does not hold. Correct the values.", condition.text())
        }
    };
    let field = if let [only] = condition.fields() { Some(only.name.clone()) } else { None };
    Some(Problem { field, ..Problem::new(Cause::QualityRule, message) })
}

/// The problem for an expression that failed. Its error may quote any value that the expression names, so if one of
/// those is masked, the problem counts as being about that field.
pub(crate) fn unevaluable(
    cause: Cause,
    what: &str,
    expression: &Expression,
    error: &ExpressionError,
) -> Problem {
    let field = expression.masked_field().map(|field| field.name.clone());
    Problem { field, ..Problem::new(cause, format!("{what} cannot be checked: {error}")) }
}
