//! The console: pages rendered on the server, as one more client of the hub.
//!
//! `http` turns a request into a `PageContext`, and each page is a plain, blocking function of that. A form posts to
//! the page that shows it, so a refused form is shown again with what was typed.
//!
//! The modules are declared in layers. Each uses only its own layer and those declared before it.

// Text and errors.
mod error;
mod format;
mod wording;

// What a request carries, and what all requests share.
mod assets;
mod context;
mod params;
mod session;
mod state;
mod url;

// The parts that pages are made of.
mod ui;

// What a page returns, and what is drawn around it.
mod layout;
mod navigation;
mod reply;

// The pages of a repository.
mod pages;

// Routing, signing in, and HTTP responses.
mod http;

pub use crate::{http::routes::paths, state::Console};
