//! Accepts connections up to a limit. When every slot is taken, it closes idle ones to let new ones in.

use std::{
    collections::VecDeque,
    io,
    pin::Pin,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::Router;
use hyper::{server::conn::http1, service::Service, service::service_fn};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{copy, sink},
    net::{TcpListener, TcpStream},
    sync::{Notify, Semaphore},
    time::{sleep, timeout},
};
use tokio_io_timeout::TimeoutStream;

use crate::app::App;

/// How long a client has to send its next request's header, or to read more of a response.
pub(crate) const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
const HEADER_BYTES: usize = 64 << 10;
/// How long to wait for an evicted connection to close, before evicting another.
const EVICTION_INTERVAL: Duration = Duration::from_millis(20);
/// How long a client that has had its last answer is given to close the connection.
const LINGER: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Connection {
    has_had_request: AtomicBool,
    /// Its requests that have yet to be answered.
    active_requests: AtomicUsize,
    evict: Notify,
}

/// Returns once the server is stopping and every connection has ended.
pub(crate) async fn accept(listener: TcpListener, router: Router, app: &App) {
    let max_connections = app.hub.limits().connections;
    let (slots, mut open) = (Arc::new(Semaphore::new(max_connections)), VecDeque::new());
    let serve = async {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // The process may have run out of file descriptors, so free one.
                evict_one(&mut open);
                sleep(EVICTION_INTERVAL).await;
                continue;
            };
            let slot = loop {
                (slots.available_permits() == 0).then(|| evict_one(&mut open));
                if let Ok(slot) = timeout(EVICTION_INTERVAL, slots.clone().acquire_owned()).await {
                    break slot;
                }
                app.budget.is_crowded.store(true, Relaxed);
            };
            app.budget.is_crowded.store(false, Relaxed);
            if open.len() >= 2 * max_connections {
                open.retain(|connection| connection.strong_count() > 0);
            }
            let connection = Arc::new(Connection::default());
            open.push_back(Arc::downgrade(&connection));
            let serving = serve_connection(stream, router.clone(), connection, app.stopped());
            tokio::spawn(async move { (serving.await, slot) });
        }
    };
    tokio::select! {
        () = serve => {}
        () = app.stopped() => drop(listener),
    }
    slots.acquire_many(max_connections as u32).await.ok();
}

/// Closes the oldest connection that has never made a request, or else the oldest that has none under way.
fn evict_one(open: &mut VecDeque<Weak<Connection>>) {
    let first = |is_wanted: fn(&Connection) -> bool| {
        open.iter()
            .position(|connection| connection.upgrade().is_some_and(|connection| is_wanted(&connection)))
    };
    let index = first(|one| !one.has_had_request.load(Relaxed))
        .or_else(|| first(|one| one.active_requests.load(Relaxed) == 0));
    if let Some(connection) = index.and_then(|index| open.remove(index)?.upgrade()) {
        connection.evict.notify_one();
    }
}

async fn serve_connection(
    stream: TcpStream,
    router: Router,
    connection: Arc<Connection>,
    stopped: impl Future<Output = ()>,
) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(|request| {
        connection.has_had_request.store(true, Relaxed);
        connection.active_requests.fetch_add(1, Relaxed);
        let (answer, connection) = (router.call(request), connection.clone());
        async move { answer.await.inspect(|_| _ = connection.active_requests.fetch_sub(1, Relaxed)) }
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(CLIENT_TIMEOUT).max_buf_size(HEADER_BYTES);
    // Without vectored writes, hyper would copy a response into a buffer of its own, which the budget does
    // not count.
    http.writev(true);
    let Ok(mut stream) = with_write_timeout(stream) else { return };
    let mut serving = http.serve_connection(TokioIo::new(&mut stream), service);
    let has_ended = tokio::select! {
        _ = &mut serving => true,
        () = connection.evict.notified() => false,
        () = stopped => false,
    };
    if !has_ended && connection.has_had_request.load(Relaxed) {
        Pin::new(&mut serving).graceful_shutdown();
        (&mut serving).await.ok();
    }
    drop(serving);
    // Read and discard what the client still sends. Closing a socket that has unread bytes resets it, and the
    // client could lose the end of our response.
    let (linger, mut nowhere) = (if has_ended { LINGER } else { Duration::ZERO }, sink());
    tokio::select! {
        _ = timeout(linger, copy(&mut stream, &mut nowhere)) => {}
        () = connection.evict.notified() => {}
    }
}

fn with_write_timeout(stream: TcpStream) -> io::Result<Pin<Box<TimeoutStream<TcpStream>>>> {
    stream.set_nodelay(true)?;
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(CLIENT_TIMEOUT));
    Ok(Box::pin(stream))
}
