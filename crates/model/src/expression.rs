//! CEL expressions, with a domain's fields as variables.

use crate::Value;

#[derive(Clone, Debug)]
pub struct Expression {
    text: String,
}

/// The message names the expression and what went wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ExpressionError(pub String);

impl Expression {
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether the expression holds. `variable` gives a field's value by its name; an empty one is null.
    pub fn holds<'v>(&self, _variable: impl Fn(&str) -> &'v Value) -> Result<bool, ExpressionError> {
        todo!()
    }
}
