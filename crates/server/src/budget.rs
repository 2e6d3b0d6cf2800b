//! One budget of memory for the bodies of all requests and answers, whatever their route.
//!
//! A request's body needs room twice: for its bytes while they arrive, and for what they are turned into. It takes
//! nothing until its handler reads it, so a caller who is turned away costs nothing.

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

use crate::{app::App, connections::CLIENT_PATIENCE, problem::Problem};

const ARRIVING_BYTES: usize = 256 << 20;
/// Bodies of up to this size arrive in a pool of their own, so that they never wait for large ones.
const MODEST_BODY: usize = 2 << 20;
const MODEST_BYTES: usize = 64 << 20;
const ANSWER_BYTES: usize = 192 << 20;
const READ_BYTES: usize = 768 << 20;
/// A list of one-digit numbers takes this many times its text's size.
const GROWTH: usize = 36;
/// Up to these sizes a body waits for no other. The limit on connections bounds all such bodies together.
pub(crate) const TRAVELS_FREELY: usize = 128 << 10;
const IS_READ_FREELY: usize = 16 << 10;
/// A body has stalled if this much more of it has not come in time.
const PROGRESS: usize = 64 << 10;
/// The time for that, while another waits for its room or its connection's place.
const PATIENCE_IN_A_QUEUE: Duration = Duration::from_secs(2);

pub(crate) struct Budget {
    modest: Pool,
    arriving: Pool,
    read: Pool,
    answers: Pool,
    /// A new connection waits for a place.
    pub is_crowded: AtomicBool,
}

struct Pool {
    bytes: usize,
    free: Arc<Semaphore>,
    waiting: AtomicUsize,
}

/// What one request holds of the budget, until the last copy of this is dropped.
#[derive(Clone, Default)]
pub(crate) struct Room(Arc<Mutex<Vec<OwnedSemaphorePermit>>>);

#[derive(Debug, thiserror::Error)]
#[error("it stalled")]
pub(crate) struct Stalled;

impl Default for Budget {
    fn default() -> Self {
        let pool =
            |bytes| Pool { bytes, free: Arc::new(Semaphore::new(bytes)), waiting: AtomicUsize::new(0) };
        Self {
            modest: pool(MODEST_BYTES),
            arriving: pool(ARRIVING_BYTES),
            read: pool(READ_BYTES),
            answers: pool(ANSWER_BYTES),
            is_crowded: AtomicBool::new(false),
        }
    }
}

impl Pool {
    /// Waits its turn. What is larger than the pool has all of it.
    async fn take(&self, bytes: usize, room: &Room) {
        struct Waiter<'p>(&'p Pool);
        impl Drop for Waiter<'_> {
            fn drop(&mut self) {
                self.0.waiting.fetch_sub(1, Relaxed);
            }
        }
        self.waiting.fetch_add(1, Relaxed);
        let _waiter = Waiter(self);
        let permit = self.free.clone().acquire_many_owned(bytes.min(self.bytes) as u32).await;
        room.0.lock().unwrap_or_else(PoisonError::into_inner).extend(permit);
    }

    /// An answer takes its memory while it waits, so one that finds no room is dropped.
    async fn hold(&self, response: Response) -> Result<Response, Problem> {
        let size = response.body().size_hint().exact().unwrap_or(0) as usize;
        if size <= TRAVELS_FREELY {
            return Ok(response);
        }
        let room = self.free.clone().try_acquire_many_owned(size.min(self.bytes) as u32).map_err(|_| {
            Problem::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "busy",
                "other clients have yet to take their large answers. Ask again",
            )
        })?;
        let (head, body) = response.into_parts();
        let bytes = to_bytes(body, size).await.map_err(|_| Problem::bug())?;
        Ok(Response::from_parts(head, Bytes::from_owner(Held { bytes, _room: room }).into()))
    }
}

impl Room {
    /// For a handler that is done with its body, and goes on to wait.
    pub fn give_back(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }
}

pub(crate) async fn meter(State(app): State<App>, mut request: Request, next: Next) -> Response {
    let room = Room::default();
    request.extensions_mut().insert(room.clone());
    let request = request.map(|body| {
        if body.is_end_stream() {
            return body;
        }
        let upload = Upload {
            size: body.size_hint().exact().map(|size| size as usize),
            chunks: body.into_data_stream(),
            app: app.clone(),
            room: room.clone(),
            received: 0,
            progress: None,
        };
        Body::from_stream(stream::try_unfold(upload, async |mut upload| {
            Ok::<_, BoxError>(upload.next().await?.map(|chunk| (chunk, upload)))
        }))
    });
    app.budget.answers.hold(next.run(request).await).await.unwrap_or_else(IntoResponse::into_response)
}

/// An answer, which keeps its room until its last byte has been sent.
struct Held {
    bytes: Bytes,
    _room: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

struct Upload {
    chunks: BodyDataStream,
    app: App,
    room: Room,
    /// None if it comes in chunks.
    size: Option<usize>,
    received: usize,
    /// When it last made progress, and how much had come by then.
    progress: Option<(Instant, usize)>,
}

impl Upload {
    /// The pool that it must be in by now, and what it takes of that.
    fn place(&self) -> Option<(&Pool, usize)> {
        let budget = &self.app.budget;
        match self.size.unwrap_or(self.received) {
            _ if self.received <= TRAVELS_FREELY => None,
            ..=MODEST_BODY => Some((&budget.modest, self.size.unwrap_or(MODEST_BODY))),
            _ => Some((&budget.arriving, self.size.unwrap_or(self.app.hub.limits().body_bytes))),
        }
    }

    async fn next(&mut self) -> Result<Option<Bytes>, BoxError> {
        let (since, had) = *self.progress.get_or_insert((Instant::now(), self.received));
        let taken = self.place().map(|(_, bytes)| bytes);
        let chunk = loop {
            let is_in_the_way = self.app.budget.is_crowded.load(Relaxed)
                || self.place().is_some_and(|(pool, _)| pool.waiting.load(Relaxed) > 0);
            match timeout(PATIENCE_IN_A_QUEUE / 4, self.chunks.next()).await {
                Ok(None) => break None,
                Ok(Some(Ok(chunk))) if self.received + chunk.len() - had >= PROGRESS => break Some(chunk),
                _ if since.elapsed() > if is_in_the_way { PATIENCE_IN_A_QUEUE } else { CLIENT_PATIENCE } => {
                    return Err(Stalled.into());
                }
                Ok(Some(chunk)) => break Some(chunk?),
                Err(_) => {}
            }
        };
        self.received += chunk.as_ref().map_or(0, Bytes::len);
        self.progress.take_if(|_| self.received - had >= PROGRESS);
        if let Some((pool, bytes)) = self.place().filter(|&(_, bytes)| Some(bytes) != taken) {
            pool.take(bytes, &self.room).await;
            self.progress = None;
        }
        if chunk.is_none() && self.received > IS_READ_FREELY {
            self.app.budget.read.take(self.received.saturating_mul(GROWTH), &self.room).await;
        }
        Ok(chunk)
    }
}
