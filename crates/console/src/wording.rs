//! Rewords errors for a steward in a browser, who has no flags and no API parameters.

use crosstie_hub::{Error, Forbidden, Invalid, Missing, Outdated, Unauthorized, WrongState};

use crate::format::number;

pub(crate) fn hub_error_message(error: &Error) -> String {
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
        Error::Invalid(Invalid::BadTime { text, .. }) => {
            format!("`{text}` cannot be read as a time. Write it like 2024-05-01T10:00:00Z")
        }
        Error::Invalid(Invalid::BadExpiry { .. }) => error.to_string().replacen("`expires`", "Expires", 1),
        Error::Invalid(Invalid::BadToken { rule }) => rule
            .replace("`source` goes", "choosing a source goes")
            .replace("Leave `unmasked` out", "Untick \"Sees masked fields\"")
            .replace("Name that", "Untick \"For every repository\""),
        Error::Invalid(Invalid::ResolvedEntries) => {
            "only open entries can be acted on. Set State to open".into()
        }
        Error::NotFound(Missing::UnknownItem { flow, key }) => {
            format!("no item `{key}` waits in `{flow}` any more. Load the page again")
        }
        Error::NotFound(Missing::UnknownToken { name }) => {
            format!("there is no token `{name}`. Load the page again")
        }
        Error::WrongState(WrongState::SourcePaused { name }) => {
            format!("the source `{name}` is paused. Activate it under Sources first")
        }
        Error::WrongState(WrongState::DeliveryInFlight { destination, delivery }) => format!(
            "delivery {delivery} is in flight to `{destination}`. Before removing that channel, let the \
             program that fetched it acknowledge it. If that is a flow, run it"
        ),
        _ => error.to_string(),
    }
}

/// The file reader's messages name command-line flags. This puts the upload form's labels in their place.
pub(crate) fn with_form_labels(message: &str) -> String {
    [
        ("--encoding", "Reading options › Encoding:"),
        ("--sheet", "Reading options › Sheet"),
        ("--null", "Reading options › Read as empty:"),
        ("--id COLUMN", "the row for `id`"),
        ("--id ", "id="),
        ("--map ", ""),
    ]
    .iter()
    .fold(message.into(), |message: String, (flag, label)| message.replace(flag, label))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_names_no_parameter_of_the_api() {
        for (case, parameter) in [
            (Invalid::BadTime { parameter: "as_of", text: "soon".into() }, "`as_of`"),
            (Invalid::BadExpiry { text: "soon".into() }, "`expires`"),
            (Invalid::BadCursor { cursor: "x".into() }, "`next`"),
            (Invalid::ResolvedEntries, "`state`"),
        ] {
            let error = Error::from(case);
            assert!(error.to_string().contains(parameter), "{error}");
            assert!(!hub_error_message(&error).contains(parameter), "{error}");
        }
    }
}
