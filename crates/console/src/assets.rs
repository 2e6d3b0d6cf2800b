//! The style sheet, script and icon that pages load. They are compiled into the program.

use std::sync::LazyLock;

use axum::{
    extract::Path,
    http::header,
    response::{IntoResponse, Redirect, Response},
};

use crate::url::Url;

const STYLES: &str = concat!(
    include_str!("../assets/frame.css"),
    include_str!("../assets/controls.css"),
    include_str!("../assets/content.css"),
    include_str!("../assets/drawings.css"),
);

/// Each file's name, content type and text. They share `/console/{name}` with the repositories, and cannot
/// clash with one because a repository's name has no dot.
const FILES: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", STYLES),
    ("console.js", "text/javascript; charset=utf-8", include_str!("../assets/console.js")),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

/// The URL has a hash of the files in it, so a browser can cache them for ever and still gets a new
/// release's.
pub(crate) fn url_of(name: &str) -> Url {
    static VERSION: LazyLock<String> =
        LazyLock::new(|| blake3::hash(FILES.map(|file| file.2).concat().as_bytes()).to_hex()[..12].into());
    Url::of(&[name]).with("v", &*VERSION)
}

pub(crate) async fn file_or_repository(Path(name): Path<String>) -> Response {
    match FILES.into_iter().find(|file| file.0 == name) {
        Some((_, kind, text)) => {
            ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=31536000, immutable")], text)
                .into_response()
        }
        None => Redirect::to(&Url::of(&[&name, "overview"]).to_string()).into_response(),
    }
}
