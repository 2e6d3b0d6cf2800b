//! CEL expressions whose variables are a domain's fields.
//!
//! `compile` parses and checks one, `rewrite` and `number` correct the CEL library's arithmetic and times,
//! and `budget` limits its cost. `functions` and `times` add to its functions. `formula` has the expressions of
//! flows.

mod budget;
mod compile;
mod filter;
mod formula;
mod functions;
mod number;
mod pattern;
mod rewrite;
mod times;

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, LazyLock},
};

pub use budget::SearchBudget;
use cel::{Context, Env, IdedExpr, Value as Cel};
pub(crate) use compile::CompileError;
pub use filter::IndexHint;
pub use formula::Formula;
use number::NumberMode;

use crate::{
    Field, Raw, Reference, Text, Value,
    names::{quoted, shortened},
};

#[derive(Clone, Debug)]
pub struct Expression {
    text: String,
    /// The syntax tree as the user wrote it.
    tree: Arc<IdedExpr>,
    /// The tree that is evaluated, after `rewrite`.
    program: Arc<IdedExpr>,
    /// The fields that it names. No others are converted when it is evaluated.
    variables: Vec<Field>,
}

/// The message names the expression and what went wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ExpressionError(pub String);

const OVER_BUDGET: &str = "is over the limit";

/// Expressions are compared by their syntax trees, so spaces and comments make no difference.
impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.tree == other.tree
    }
}

impl Expression {
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The fields that it names.
    pub fn fields(&self) -> &[Field] {
        &self.variables
    }

    /// The first masked field or member among those that it names.
    pub fn masked_field(&self) -> Option<&Field> {
        self.variables
            .iter()
            .flat_map(|field| field.members().iter().chain([field]))
            .find(|field| field.masked)
    }

    /// Evaluates it. The result is untyped, like a value that a source has sent, so that any field can parse
    /// it.
    pub fn value<'v>(&self, variable: impl Fn(&str) -> &'v Value) -> Result<Raw, ExpressionError> {
        let json = formula::to_json(&self.evaluate(variable)?);
        json.map(Raw::from).ok_or_else(|| self.error("gives a value that no field can hold"))
    }

    /// Whether the expression holds. `variable` gives a field's value by its name; an empty one is null.
    pub fn holds<'v>(&self, variable: impl Fn(&str) -> &'v Value) -> Result<bool, ExpressionError> {
        match self.evaluate(variable)? {
            Cel::Bool(holds) => Ok(holds),
            other => Err(self.error(&format!("gives {}, not true or false", other.type_of()))),
        }
    }

    /// Evaluates an `id_key`, which turns an entity's ID into the form in which IDs are compared.
    pub fn key(&self, entity_id: &str) -> Result<Text, ExpressionError> {
        let id = Value::Text(entity_id.into());
        let key = self.evaluate(|_| &id).and_then(|key| match key {
            Cel::String(key) if key.trim().is_empty() => Err(self.error("gives blank text")),
            Cel::String(key) => Ok(key.trim().into()),
            Cel::Int(key) => Ok(key.to_string().into()),
            Cel::UInt(key) => Ok(key.to_string().into()),
            other => Err(self.error(&format!("gives {}, not text", other.type_of()))),
        });
        key.map_err(|error| ExpressionError(format!("for the ID {}, {error}", quoted(entity_id))))
    }

    fn evaluate<'v>(&self, variable: impl Fn(&str) -> &'v Value) -> Result<Cel, ExpressionError> {
        let mut context = context();
        let mut nulls = Vec::new();
        for field in &self.variables {
            let value = variable(&field.name);
            if value.is_empty() {
                nulls.push(field.name.as_str());
            }
            context.add_variable_from_value(field.name.as_str(), to_cel(field, value));
        }
        run(&self.text, &self.program, &context, nulls.first().copied())
    }

    fn error(&self, what_happened: &str) -> ExpressionError {
        failure(&self.text, what_happened)
    }
}

fn run(
    text: &str,
    tree: &IdedExpr,
    context: &Context,
    first_null: Option<&str>,
) -> Result<Cel, ExpressionError> {
    let over_budget = || {
        let (steps, mebibytes) = (budget::MAX_STEPS, budget::MAX_BYTES >> 20);
        failure(text, &format!("{OVER_BUDGET} of {steps} steps and {mebibytes} MiB of text. Make it simpler"))
    };
    match budget::metered(|| without_panic(|| context.resolve(tree))).ok_or_else(over_budget)? {
        Some(Ok(result)) => Ok(result),
        Some(Err(error)) => {
            let hint = first_null.map(|name| format!(". {name} is empty: test for {name} != null first"));
            let cause = shortened(&error.to_string(), 200);
            Err(failure(text, &format!("failed: {cause}{}", hint.unwrap_or_default())))
        }
        None => Err(failure(text, "cannot be evaluated on these values")),
    }
}

fn failure(text: &str, what_happened: &str) -> ExpressionError {
    ExpressionError(format!("the expression `{}` {what_happened}", shortened(text, 200)))
}

fn context() -> Context<'static, 'static> {
    static FUNCTIONS: LazyLock<Arc<Env>> = LazyLock::new(|| {
        let mut functions = Env::stdlib();
        functions.add_extension(cel::extensions::strings).expect("the extension is added once");
        functions.add_extension(rewrite::declare).expect("the extension is added once");
        functions.add_extension(budget::declare).expect("the extension is added once");
        functions.add_extension(self::functions::declare).expect("the extension is added once");
        Arc::new(functions)
    });
    Context::with_env(Arc::clone(&FUNCTIONS))
}

/// Catches a panic in the CEL library. One odd value must not take down the worker, which would meet it again
/// after every restart.
fn without_panic<T>(interpret: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(interpret)).ok()
}

fn to_cel(field: &Field, value: &Value) -> Cel {
    match value {
        Value::Empty => Cel::Null,
        Value::Text(text) | Value::Date(text) | Value::Time(text) => text.as_str().into(),
        Value::Integer(number) => Cel::Int(*number),
        Value::Decimal(digits) => NumberMode::Typed.read(digits).unwrap_or(Cel::Null),
        Value::Boolean(value) => Cel::Bool(*value),
        Value::DateTime(moment) => chrono::DateTime::from_timestamp_micros(moment.0)
            .map_or(Cel::Null, |at| Cel::Timestamp(at.fixed_offset())),
        Value::Reference(Reference::Foreign(id) | Reference::Pending { id, .. }) => id.as_str().into(),
        Value::Reference(Reference::Record(id)) => id.to_string().into(),
        Value::Group(_) => (field.members().iter())
            .map(|member| (member.name.as_str(), to_cel(member, value.member(&member.name))))
            .collect::<HashMap<_, _>>()
            .into(),
        Value::List(items) => items.iter().map(|item| to_cel(field, item)).collect::<Vec<_>>().into(),
    }
}
