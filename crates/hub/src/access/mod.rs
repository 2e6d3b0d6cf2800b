//! Who is calling, what they may do and see, and the log of what they did.

mod audit;
mod caller;
mod masker;
mod sessions;
mod tokens;

pub use audit::AuditQuery;
pub use caller::Caller;
pub use masker::MASK;
pub(crate) use masker::{Masker, WITHHELD};
pub use sessions::SESSION_LIFE;
pub use tokens::{FixedToken, NewToken, Tokens};
