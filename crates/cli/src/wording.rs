//! The hub's errors, with the remedies of someone at the command line.

use crosstie_hub::{Error, Invalid};

/// The whole chain of causes, on one line.
pub fn worded(error: &anyhow::Error) -> String {
    let causes =
        error.chain().map(|cause| cause.downcast_ref().map_or_else(|| cause.to_string(), of_the_hub));
    causes.collect::<Vec<_>>().join(": ")
}

fn of_the_hub(error: &Error) -> String {
    match error {
Error::NoRepository(name) => format!("there is no repository `{name}`. Deploy a model to make it, with `crosstie apply`"),
Error::DataLoss(losses) => format!("this model would lose data:\n  {}\nNothing was changed. If that is meant, pass --allow-data-loss", losses.join("\n  ")),
Error::CursorExpired => "the events after this cursor are no longer kept, or it is of another feed. Pass --cursor latest, read the records again, and go on from there".into(),
Error::Invalid(Invalid::BadCursor { cursor }) => format!("`{cursor}` is no cursor of this list. Pass the --cursor that the same command printed"),
Error::Invalid(Invalid::BadTime { parameter, text }) => format!("--{} is `{text}`. Give an RFC 3339 time, such as 2024-05-01T10:00:00Z", parameter.replace('_', "-")),
Error::Invalid(Invalid::BadLimit { limit, .. }) => format!("--limit is {limit}. Ask for 1 or more"),
Error::Invalid(Invalid::BadFilter { cause }) => format!("--filter cannot be used: {cause}"),
Error::Invalid(Invalid::UnnarrowedQuery) => "nothing narrows the selection, so this would end-date every record. Give words, --where, --filter or another criterion".into(),
Error::Invalid(Invalid::AlreadyEndDated) => "those records are end-dated already. Leave --end-dated out".into(),
_ => error.to_string(),
}
}
