//! Rewords the hub's errors for a client of DataHub's API.

use crosstie_hub::{Error, Invalid};

pub(super) fn hub_error_message(error: &Error) -> String {
    match error {
        Error::Invalid(Invalid::BadCursor { cursor }) => {
            format!(
                "`{cursor}` is no token of this list in this order. Pass the offsetToken of the page before, or start again"
            )
        }
        _ => error.to_string(),
    }
}
