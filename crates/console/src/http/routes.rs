//! The table of pages, and the console's router.

use axum::{
    Router,
    middleware::from_fn,
    response::Redirect,
    routing::{any, get, post},
};

use super::{
    dispatch::{self, Handler},
    repositories, security, sign_in,
};
use crate::{assets, error::PageError, pages::*, state::Console, url::ROOT};

/// Each page's path below `/console/{repo}/`, the function that shows it, and the one that takes its forms.
const PAGES: &[(&str, Handler, Option<Handler>)] = &[
    ("overview", overview::show, None),
    ("records", records::first_domain, None),
    ("records/{domain}", records::show, None),
    ("records/{domain}/export", records::export, None),
    ("records/{domain}/suggestions", records::suggestions, None),
    ("record/{id}", record::show, Some(requests::act)),
    ("record/{id}/referrers", record::referrers, None),
    ("record/{id}/waits/{source}", requests::chain_page, Some(requests::act)),
    ("record/{id}/{action}", change::show, Some(change::act)),
    ("quarantine", inbox::show, None),
    ("quarantine/{domain}", entries::show, Some(entries::act)),
    ("entry/{id}", entry::show, Some(entry::act)),
    ("waiting", waiting::first_tab, None),
    ("waiting/{tab}", waiting::show, Some(waiting::act)),
    ("flows", flows::list, Some(flows::act)),
    ("flows/{flow}", flows::show, Some(flows::act)),
    ("subscriptions/{name}", subscriptions::show, Some(subscriptions::act)),
    ("cross-references", cross_references::show, Some(cross_references::act)),
    ("load", upload::show, Some(upload::act)),
    ("staging/{domain}/{source}/{area}", staging::show, Some(staging::act)),
    ("batches", batches::list, None),
    ("batches/{id}", batches::show, None),
    ("model", model::show, Some(model::act)),
    ("sources", sources::show, Some(sources::act)),
    ("tokens", tokens::show, Some(tokens::act)),
    ("audit", audit::show, None),
];

/// The patterns of a repository's pages, each with whether it takes a form.
pub fn paths() -> impl Iterator<Item = (&'static str, bool)> {
    PAGES.iter().map(|(path, _, act)| (*path, act.is_some()))
}

impl Console {
    pub fn router<S: Clone + Send + Sync + 'static>(self) -> Router<S> {
        let pages = PAGES.iter().fold(Router::new(), |router, &(path, show, act)| {
            router.route(&format!("{ROOT}/{{repo}}/{path}"), dispatch::page(show, act))
        });
        let home = || get(async || Redirect::to(ROOT));
        pages
            .route("/", home())
            .route("/console/", home())
            .route(ROOT, get(repositories::choose).post(repositories::choose))
            .route("/console/sign-in", get(sign_in::sign_in_form).post(sign_in::sign_in))
            .route("/console/sign-out", post(sign_in::sign_out))
            .route("/console/{repo}", get(assets::file_or_repository))
            .route("/console/{repo}/", get(assets::file_or_repository))
            .route("/console/{repo}/{*rest}", any(async || PageError::no_such_page()))
            .route_layer(from_fn(security::protect))
            .with_state(self)
    }
}
