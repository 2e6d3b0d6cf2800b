//! Bounds the memory that the bodies of all requests and responses take together, whatever their route.
//!
//! A request's body reserves memory twice: for its bytes while they arrive, and for the values that they are
//! parsed into. It reserves nothing until its handler reads it, so a caller with a bad token costs nothing.

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{
    BoxError,
    body::{Body, BodyDataStream, Bytes, HttpBody, to_bytes},
    extract::{Request, State},
    http::StatusCode,
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout},
};

use crate::{app::App, connections::CLIENT_TIMEOUT, problem::Problem};

const LARGE_POOL_BYTES: usize = 256 << 20;
/// Bodies of up to this size arrive in a pool of their own, so that they never wait for large ones.
const SMALL_BODY_BYTES: usize = 2 << 20;
const SMALL_POOL_BYTES: usize = 64 << 20;
const RESPONSE_POOL_BYTES: usize = 192 << 20;
const PARSED_POOL_BYTES: usize = 768 << 20;
/// How many times its size a body can take once parsed. The worst case is a list of one-digit numbers.
const PARSE_GROWTH: usize = 36;
/// A body up to these sizes reserves nothing, and so never waits. The limit on connections bounds how many
/// there can be.
pub(crate) const UNMETERED_TRANSFER_BYTES: usize = 128 << 10;
const UNMETERED_PARSE_BYTES: usize = 16 << 10;
/// A body has stalled if it does not grow by this much within the timeout.
const MIN_PROGRESS_BYTES: usize = 64 << 10;
/// The shorter timeout that applies while another request waits for this one's memory or connection slot.
const CONTENDED_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Budget {
    small: Pool,
    large: Pool,
    parsed: Pool,
    responses: Pool,
    /// Whether a new connection is waiting for a slot.
    pub is_crowded: AtomicBool,
}

struct Pool {
    bytes: usize,
    free: Arc<Semaphore>,
    waiting: AtomicUsize,
}

/// What one request holds of the budget, until the last copy of this is dropped.
#[derive(Clone, Default)]
pub(crate) struct Reservation(Arc<Mutex<Vec<OwnedSemaphorePermit>>>);

#[derive(Debug, thiserror::Error)]
#[error("it stalled")]
pub(crate) struct Stalled;

impl Default for Budget {
    fn default() -> Self {
        let pool =
            |bytes| Pool { bytes, free: Arc::new(Semaphore::new(bytes)), waiting: AtomicUsize::new(0) };
        Self {
            small: pool(SMALL_POOL_BYTES),
            large: pool(LARGE_POOL_BYTES),
            parsed: pool(PARSED_POOL_BYTES),
            responses: pool(RESPONSE_POOL_BYTES),
            is_crowded: AtomicBool::new(false),
        }
    }
}

impl Pool {
    /// Waits until the bytes are free. A body that is larger than the pool takes the whole pool.
    async fn take(&self, bytes: usize, reservation: &Reservation) {
        struct Waiter<'p>(&'p Pool);
        impl Drop for Waiter<'_> {
            fn drop(&mut self) {
                self.0.waiting.fetch_sub(1, Relaxed);
            }
        }
        self.waiting.fetch_add(1, Relaxed);
        let _waiter = Waiter(self);
        let permit = self.free.clone().acquire_many_owned(bytes.min(self.bytes) as u32).await;
        reservation.0.lock().unwrap_or_else(PoisonError::into_inner).extend(permit);
    }

    /// Reserves memory for a response until it has been sent. It is in memory already, so waiting would not
    /// help: if the pool is full, it is dropped and the client gets a 503.
    async fn hold(&self, response: Response) -> Result<Response, Problem> {
        let size = response.body().size_hint().exact().unwrap_or(0) as usize;
        if size <= UNMETERED_TRANSFER_BYTES {
            return Ok(response);
        }
        let reservation =
            self.free.clone().try_acquire_many_owned(size.min(self.bytes) as u32).map_err(|_| {
                Problem::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "busy",
                    "other clients have yet to take their large answers. Ask again",
                )
            })?;
        let (head, body) = response.into_parts();
        let bytes = to_bytes(body, size).await.map_err(|_| Problem::bug())?;
        Ok(Response::from_parts(
            head,
            Bytes::from_owner(ReservedBytes { bytes, _reservation: reservation }).into(),
        ))
    }
}

impl Reservation {
    /// For a handler that has finished with its body, and goes on to wait for something else.
    pub fn release(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }
}

pub(crate) async fn meter(State(app): State<App>, mut request: Request, next: Next) -> Response {
    let reservation = Reservation::default();
    request.extensions_mut().insert(reservation.clone());
    let request = request.map(|body| {
        if body.is_end_stream() {
            return body;
        }
        let upload = Upload {
            size: body.size_hint().exact().map(|size| size as usize),
            chunks: body.into_data_stream(),
            app: app.clone(),
            reservation: reservation.clone(),
            received: 0,
            progress: None,
        };
        Body::from_stream(stream::try_unfold(upload, async |mut upload| {
            Ok::<_, BoxError>(upload.next().await?.map(|chunk| (chunk, upload)))
        }))
    });
    app.budget.responses.hold(next.run(request).await).await.unwrap_or_else(IntoResponse::into_response)
}

/// A response's body, which keeps its reservation until the last byte has been sent.
struct ReservedBytes {
    bytes: Bytes,
    _reservation: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for ReservedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

struct Upload {
    chunks: BodyDataStream,
    app: App,
    reservation: Reservation,
    /// The declared length, or None for a chunked body.
    size: Option<usize>,
    received: usize,
    /// When it last made progress, and how much had come by then.
    progress: Option<(Instant, usize)>,
}

impl Upload {
    /// The pool in which a body of this size needs a reservation, and how many bytes. One of unknown length
    /// reserves the most that its pool allows a body.
    fn pool_needed(&self) -> Option<(&Pool, usize)> {
        let budget = &self.app.budget;
        match self.size.unwrap_or(self.received) {
            _ if self.received <= UNMETERED_TRANSFER_BYTES => None,
            ..=SMALL_BODY_BYTES => Some((&budget.small, self.size.unwrap_or(SMALL_BODY_BYTES))),
            _ => Some((&budget.large, self.size.unwrap_or(self.app.hub.limits().body_bytes))),
        }
    }

    async fn next(&mut self) -> Result<Option<Bytes>, BoxError> {
        let (since, had) = *self.progress.get_or_insert((Instant::now(), self.received));
        let taken = self.pool_needed().map(|(_, bytes)| bytes);
        let chunk = loop {
            let is_contended = self.app.budget.is_crowded.load(Relaxed)
                || self.pool_needed().is_some_and(|(pool, _)| pool.waiting.load(Relaxed) > 0);
            match timeout(CONTENDED_TIMEOUT / 4, self.chunks.next()).await {
                Ok(None) => break None,
                Ok(Some(Ok(chunk))) if self.received + chunk.len() - had >= MIN_PROGRESS_BYTES => {
                    break Some(chunk);
                }
                _ if since.elapsed() > if is_contended { CONTENDED_TIMEOUT } else { CLIENT_TIMEOUT } => {
                    return Err(Stalled.into());
                }
                Ok(Some(chunk)) => break Some(chunk?),
                Err(_) => {}
            }
        };
        self.received += chunk.as_ref().map_or(0, Bytes::len);
        self.progress.take_if(|_| self.received - had >= MIN_PROGRESS_BYTES);
        if let Some((pool, bytes)) = self.pool_needed().filter(|&(_, bytes)| Some(bytes) != taken) {
            pool.take(bytes, &self.reservation).await;
            self.progress = None;
        }
        if chunk.is_none() && self.received > UNMETERED_PARSE_BYTES {
            self.app.budget.parsed.take(self.received.saturating_mul(PARSE_GROWTH), &self.reservation).await;
        }
        Ok(chunk)
    }
}
