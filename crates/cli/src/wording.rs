//! Rewords the hub's errors for the command line, where a remedy is a flag or another command.

use crosstie_datahub::MigrationError;
use crosstie_hub::{Error, Invalid, Missing, WrongState};

/// The whole chain of causes, on one line.
pub fn error_message(error: &anyhow::Error) -> String {
    let causes = error.chain().map(|cause| match (cause.downcast_ref(), cause.downcast_ref()) {
        (Some(error), _) | (_, Some(MigrationError::Hub(error))) => hub_error_message(error),
        _ => cause.to_string(),
    });
    causes.collect::<Vec<_>>().join(": ")
}

pub fn hub_error_message(error: &Error) -> String {
    match error {
        Error::NoRepository(name) => {
            format!("there is no repository `{name}`. Deploy a model to make it, with `crosstie apply`")
        }
        Error::DataLoss(losses) => format!(
            "this model would lose data:\n  {}\nNothing was changed. If that is meant, pass --allow-data-loss",
            losses.join("\n  ")
        ),
        Error::CursorExpired => "the events after this cursor are no longer kept, or it is of another feed. \
            Pass --cursor latest, read the records again, and go on from there"
            .into(),
        Error::Invalid(case) => invalid_message(case),
        Error::NotFound(Missing::UnknownItem { flow, key }) => {
            format!("no item `{key}` waits in `{flow}`. `crosstie flows items {flow}` shows their keys")
        }
        Error::NotFound(Missing::UnknownToken { name }) => {
            format!("there is no token `{name}`. `crosstie token list` shows their names")
        }
        Error::WrongState(WrongState::ItemInDoubt { .. }) => format!("{error} with `crosstie flows settle`"),
        Error::WrongState(WrongState::SourcePaused { .. }) => {
            format!("{error}, on the console's Sources page or through the API")
        }
        Error::WrongState(WrongState::DeliveryInFlight { destination, delivery }) => format!(
            "delivery {delivery} is in flight to `{destination}`. Before removing that channel, let the \
             program that fetched it acknowledge it. If that is a flow, run `crosstie sync`"
        ),
        _ => error.to_string(),
    }
}

fn invalid_message(case: &Invalid) -> String {
    match case {
        Invalid::BadCursor { cursor } => {
            format!("`{cursor}` is no cursor of this list. Pass the --cursor that the same command printed")
        }
        Invalid::BadTime { parameter, text } => format!(
            "--{} is `{text}`. Give an RFC 3339 time, such as 2024-05-01T10:00:00Z",
            parameter.replace('_', "-")
        ),
        // Most lists take any larger --limit, because they read it a page at a time.
        Invalid::BadLimit { limit: 0, .. } => "--limit is 0. Ask for 1 or more".into(),
        Invalid::BadLimit { limit, most } => format!("--limit is {limit}. Ask for 1 to {most}"),
        Invalid::BadFilter { cause } => format!("--filter cannot be used: {cause}"),
        Invalid::UnnarrowedQuery => "nothing narrows the selection, so this would end-date every record. \
            Give words, --where, --filter or another criterion"
            .into(),
        Invalid::AlreadyEndDated => "those records are end-dated already. Leave --end-dated out".into(),
        Invalid::SameSource => "FROM and TO are the same source. Name two".into(),
        Invalid::BadExpiry { .. } => case.to_string().replacen("`expires`", "--expires", 1),
        Invalid::BadToken { rule } => rule
            .replace("`repo`", "--repo")
            .replace("`source`", "--source")
            .replace("`unmasked`", "--unmasked"),
        _ => case.to_string(),
    }
}
