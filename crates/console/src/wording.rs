//! The hub's errors, with the remedies of a steward in a browser, who has no flags and no parameters.

use crosstie_hub::{Error, Forbidden, Invalid, Outdated, Unauthorized, WrongState};

use crate::words::number;

pub(crate) fn worded(error: &Error) -> String {
    match error {
        Error::NoRepository(name) => {
            format!("there is no repository `{name}`. Check the address, or ask an admin")
        }
        Error::Unauthorized(
            Unauthorized::UnknownToken
            | Unauthorized::TokenExpired { .. }
            | Unauthorized::TokenRevoked { .. },
        ) => format!("{error}. Ask an admin for a new one"),
        Error::Forbidden(Forbidden::MaskedField { field, .. }) => {
            format!("`{field}` is masked for you. Leave it out, or ask an admin for a token that is unmasked")
        }
        Error::Invalid(Invalid::BadCursor { .. }) | Error::CursorExpired => {
            "this page of the list cannot be found. Start again from its first page".into()
        }
        Error::Invalid(Invalid::BadFilter { cause }) => format!("the filter cannot be used: {cause}"),
        Error::Outdated(cause @ Outdated::RecordVersion { .. }) => {
            format!("{cause}. Look at it again before you go on")
        }
        Error::Outdated(cause @ Outdated::ModelVersion { .. }) => cause.to_string(),
        Error::DataLoss(losses) => format!(
            "this model would lose data: {}. Plan it again, and tick the box if that is meant",
            losses.join("; ")
        ),
        Error::WrongState(WrongState::TooManyToSort { most }) => format!(
            "up to {} records can be sorted here, so these stand oldest first. Narrow the search, or export them",
            number(*most as u64)
        ),
        _ => error.to_string(),
    }
}
