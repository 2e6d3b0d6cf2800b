//! The hub's errors, with the remedies of someone who calls the JSON API.

use crosstie_hub::{Error, Invalid, Unauthorized};

pub(crate) fn worded(error: &Error) -> String {
    match error {
        Error::NoRepository(name) => format!(
            "there is no repository `{name}`. Check its name, or make it by deploying a model with PUT /v1/repos/REPO/model"
        ),
        Error::Unauthorized(Unauthorized::NoToken) => {
            format!("{error}. Send the header `Authorization: Bearer TOKEN`")
        }
        Error::Unauthorized(_) => format!("{error}. Make a new one with `crosstie token create`"),
        Error::Invalid(Invalid::BadLimit { .. }) => format!("{error}, and call again for the rest"),
        _ => error.to_string(),
    }
}
