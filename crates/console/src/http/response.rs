//! Builds HTTP responses: a page, a redirect, an error or a download.

use std::io::{self, BufWriter, Write};

use axum::{
    body::Body,
    http::StatusCode,
    response::{Html, IntoResponse, Redirect, Response},
};
use maud::Markup;
use tokio::sync::mpsc::{Sender, channel};

use crate::{error::PageError, layout, reply::Writer, url::Url};

pub(crate) fn document(status: StatusCode, markup: Markup) -> Response {
    (status, Html(markup.into_string())).into_response()
}

pub(crate) fn redirect(next: &Url) -> Response {
    Redirect::to(&next.to_string()).into_response()
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        document(self.status, layout::standalone_error_page(&self))
    }
}

/// Streams what `write` writes. An error aborts the response, so that the browser does not take half a file
/// for a whole one.
pub(crate) fn streamed(write: Writer) -> Body {
    let (sender, mut receiver) = channel(4);
    tokio::task::spawn_blocking(move || {
        let mut out = BufWriter::with_capacity(1 << 16, Pipe(sender.clone()));
        if let Err(error) = write(&mut out).and_then(|()| out.flush()) {
            sender.blocking_send(Err(error)).ok();
        }
    });
    Body::from_stream(futures_util::stream::poll_fn(move |context| receiver.poll_recv(context)))
}

struct Pipe(Sender<io::Result<Vec<u8>>>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .blocking_send(Ok(bytes.into()))
            .map(|()| bytes.len())
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.0.is_closed() { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(()) }
    }
}
