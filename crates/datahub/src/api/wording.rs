//! The hub's errors, in the terms of a client of DataHub's API.

use crosstie_hub::{Error, Invalid};

pub(super) fn worded(error: &Error) -> String {
    match error {
        Error::Invalid(Invalid::BadCursor { cursor }) => {
            format!(
                "`{cursor}` is no token of this list in this order. Pass the offsetToken of the page before, or start again"
            )
        }
        _ => error.to_string(),
    }
}
