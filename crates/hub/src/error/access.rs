//! The cases of `unauthorized` (the hub does not know the caller) and of `forbidden` (it knows, and says no).

use crosstie_model::Text;
use serde::Serialize;

#[derive(Debug, Serialize, thiserror::Error)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum Unauthorized {
    #[error("there is no token")]
    NoToken,
    #[error("this hub does not know the token")]
    UnknownToken,
    #[error("the token `{token}` has expired")]
    TokenExpired { token: Text },
    #[error("the token `{token}` has been revoked")]
    TokenRevoked { token: Text },
    #[error("sign in first")]
    NoSession,
    #[error("the session has ended. Sign in again")]
    SessionEnded,
}

#[derive(Debug, Serialize, thiserror::Error)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum Forbidden {
    #[error("the token `{token}` is for the repository `{repo}` alone. Use another token")]
    OtherRepository { token: Text, repo: Text },
    /// `has` and `needs` are in words, such as "a reader of contacts".
    #[error("the token `{token}` is for {has}, and this needs one for {needs}")]
    Role { token: Text, has: String, needs: String },
    #[error("`{field}` is masked for the token `{token}`. Leave it out, or use a token that is unmasked")]
    MaskedField { token: Text, field: Text },
    #[error(
        "the token `{token}` is not for `{publisher}`. Only an admin of both repositories can declare the \
         subscription `{subscription}`, or change what it takes"
    )]
    Publisher { token: Text, publisher: Text, subscription: Text },
}
