//! The console's async side: routes, signing in, and the conversions from requests and to responses.

mod dispatch;
mod repositories;
mod response;
pub(crate) mod routes;
mod security;
mod sign_in;
