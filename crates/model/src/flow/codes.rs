//! A system's own codes for a field's values, such as `A` for `active`.

use foldhash::HashMap;
use serde_json::Value as Json;

use super::loose_form;
use crate::Value;

#[derive(Clone, Debug, Default)]
pub struct Codes {
    /// For each of the hub's values, the code that is written.
    by_value: HashMap<String, (Value, Json)>,
    /// For each code, the first value that is listed with it.
    by_code: HashMap<String, Value>,
}

impl Codes {
    pub(crate) fn add(&mut self, value: &Value, code: &Json) {
        self.by_value
            .entry(loose_form(&value.to_plain_json()))
            .or_insert_with(|| (value.clone(), code.clone()));
        self.by_code.entry(loose_form(code)).or_insert_with(|| value.clone());
    }

    /// Each of the hub's values, with the code that is written for it.
    pub(crate) fn written(&self) -> impl Iterator<Item = &(Value, Json)> {
        self.by_value.values()
    }

    /// Whether some value reads back as another, because the two share a code.
    pub(crate) fn is_shared(&self) -> bool {
        self.written().any(|(value, code)| self.value_of(code) != Some(value))
    }

    pub fn code_of(&self, value: &Json) -> Option<&Json> {
        self.by_value.get(&loose_form(value)).map(|(_, code)| code)
    }

    /// An empty cell has a value only if `""` is one of the codes.
    pub fn value_of(&self, code: &Json) -> Option<&Value> {
        self.by_code.get(&loose_form(code))
    }
}
