//! What can go wrong in the database, in classes that say what the operator should do.

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// Trying again later may well work.
    #[error(
        "the database is not available: {0}. Check that it is running and can be reached, then try again"
    )]
    Unavailable(String),
    #[error("the database has no room left: {0}. Nothing was half written. Free some space, then try again")]
    Full(String),
    #[error("cannot open the database {place}: {cause}. {remedy}")]
    Unopenable { place: String, cause: String, remedy: &'static str },
    #[error(
        "the database has schema version {found}, and this Crosstie knows only up to {known}. \
         Upgrade Crosstie; the database has not been touched"
    )]
    NewerSchema { found: i64, known: i64 },
    #[error("the database is damaged: {0}. Restore it from a backup")]
    Damaged(String),
    #[error("{0}")]
    Backup(String),
    #[error("the database refused an operation: {0}")]
    Failed(String),
}
