//! Rewords the hub's errors for a client of the JSON API, where a remedy is a route or a header.

use crosstie_hub::{Error, Invalid, Unauthorized};

pub(crate) fn hub_error_message(error: &Error) -> String {
    match error {
        Error::NoRepository(name) => format!(
            "there is no repository `{name}`. Check its name, or make it by deploying a model with \
             PUT /v1/repos/REPO/model or `crosstie apply`"
        ),
        Error::Unauthorized(Unauthorized::NoToken) => {
            format!("{error}. Send the header `Authorization: Bearer TOKEN`")
        }
        Error::Unauthorized(_) => format!("{error}. Make a new one with `crosstie token create`"),
        Error::Invalid(Invalid::BadLimit { .. }) => format!("{error}, and call again for the rest"),
        _ => error.to_string(),
    }
}
