//! One budget of memory for the bodies of all requests, whatever their route.
//!
//! A body needs room twice: for its bytes while they arrive, and for what they are turned into. It takes nothing
//! until its handler reads it, so a caller who is turned away costs nothing.

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{
    BoxError,
    body::{Body, BodyDataStream, Bytes, HttpBody},
    extract::{Request, State},
    middleware::Next,
    response::Response,
};
use futures_util::{StreamExt, stream};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout},
};

use crate::{app::App, connections::CLIENT_PATIENCE};

const ARRIVING_BYTES: usize = 256 << 20;
const READ_BYTES: usize = 768 << 20;
/// A list of one-digit numbers takes this many times its text's size.
const GROWTH: usize = 36;
/// Up to these sizes a body waits for no other. The limit on connections bounds all such bodies together.
const ARRIVES_FREELY: usize = 128 << 10;
const IS_READ_FREELY: usize = 16 << 10;
/// A body has stalled if this much more of it has not come in time.
const PROGRESS: usize = 64 << 10;
/// The time for that, while another body waits for this one's room.
const PATIENCE_IN_A_QUEUE: Duration = Duration::from_secs(2);

pub(crate) struct Budget {
    arriving: Pool,
    read: Pool,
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
        Self { arriving: pool(ARRIVING_BYTES), read: pool(READ_BYTES) }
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
    if request.body().is_end_stream() {
        return next.run(request).await;
    }
    let request = request.map(|body| {
        let size = body.size_hint().exact().map_or(app.hub.limits().body_bytes, |size| size as usize);
        let upload = Upload {
            chunks: body.into_data_stream(),
            budget: app.budget,
            room: room.clone(),
            size,
            received: 0,
            progress: None,
        };
        Body::from_stream(stream::try_unfold(upload, async |mut upload| {
            Ok::<_, BoxError>(upload.next().await?.map(|chunk| (chunk, upload)))
        }))
    });
    next.run(request).await
}

struct Upload {
    chunks: BodyDataStream,
    budget: Arc<Budget>,
    room: Room,
    /// The most that it can come to.
    size: usize,
    received: usize,
    /// When it last made progress, and how much had come by then.
    progress: Option<(Instant, usize)>,
}

impl Upload {
    async fn next(&mut self) -> Result<Option<Bytes>, BoxError> {
        let (since, had) = *self.progress.get_or_insert((Instant::now(), self.received));
        let is_large = self.received > ARRIVES_FREELY;
        let chunk = loop {
            let is_in_the_way = is_large && self.budget.arriving.waiting.load(Relaxed) > 0;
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
        if !is_large && self.received > ARRIVES_FREELY {
            self.budget.arriving.take(self.size, &self.room).await;
            self.progress = None;
        }
        if chunk.is_none() && self.received > IS_READ_FREELY {
            self.budget.read.take(self.received.saturating_mul(GROWTH), &self.room).await;
        }
        Ok(chunk)
    }
}
