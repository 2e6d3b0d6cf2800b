//! Accepts connections, and closes those that hold a place without using it.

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

/// For a request's header, counted from the last answer, and for a client to take more of an answer.
pub(crate) const CLIENT_PATIENCE: Duration = Duration::from_secs(30);
const HEADER_BYTES: usize = 64 << 10;
/// How long a connection that has been asked to close is given, before the next is asked.
const EVICTION: Duration = Duration::from_millis(20);
/// How long a client that has had its last answer is given to close the connection.
const LINGER: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Connection {
    has_asked: AtomicBool,
    /// Its requests that have yet to be answered.
    in_hand: AtomicUsize,
    evict: Notify,
}

/// Returns once the server is stopping and every connection has ended.
pub(crate) async fn accept(listener: TcpListener, router: Router, app: &App) {
    let most = app.hub.limits().connections;
    let (places, mut open) = (Arc::new(Semaphore::new(most)), VecDeque::new());
    let serve = async {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Such as for want of file descriptors.
                evict_one(&mut open);
                sleep(EVICTION).await;
                continue;
            };
            let place = loop {
                (places.available_permits() == 0).then(|| evict_one(&mut open));
                if let Ok(place) = timeout(EVICTION, places.clone().acquire_owned()).await {
                    break place;
                }
                app.budget.is_crowded.store(true, Relaxed);
            };
            app.budget.is_crowded.store(false, Relaxed);
            if open.len() >= 2 * most {
                open.retain(|connection| connection.strong_count() > 0);
            }
            let connection = Arc::new(Connection::default());
            open.push_back(Arc::downgrade(&connection));
            let conversation = converse(stream, router.clone(), connection, app.stopped());
            tokio::spawn(async move { (conversation.await, place) });
        }
    };
    tokio::select! {
        () = serve => {}
        () = app.stopped() => drop(listener),
    }
    places.acquire_many(most as u32).await.ok();
}

/// The oldest that has never made a request, or failing that the oldest that has none in hand.
fn evict_one(open: &mut VecDeque<Weak<Connection>>) {
    let first = |is_wanted: fn(&Connection) -> bool| {
        open.iter()
            .position(|connection| connection.upgrade().is_some_and(|connection| is_wanted(&connection)))
    };
    let place =
        first(|one| !one.has_asked.load(Relaxed)).or_else(|| first(|one| one.in_hand.load(Relaxed) == 0));
    if let Some(connection) = place.and_then(|place| open.remove(place)?.upgrade()) {
        connection.evict.notify_one();
    }
}

async fn converse(
    stream: TcpStream,
    router: Router,
    connection: Arc<Connection>,
    stopped: impl Future<Output = ()>,
) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(|request| {
        connection.has_asked.store(true, Relaxed);
        connection.in_hand.fetch_add(1, Relaxed);
        let (answer, connection) = (router.call(request), connection.clone());
        async move { answer.await.inspect(|_| _ = connection.in_hand.fetch_sub(1, Relaxed)) }
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(CLIENT_PATIENCE).max_buf_size(HEADER_BYTES);
    // Otherwise an answer would be copied out of the room that it has in the budget.
    http.writev(true);
    let Ok(mut stream) = impatient(stream) else { return };
    let mut conversation = http.serve_connection(TokioIo::new(&mut stream), service);
    let has_ended = tokio::select! {
        _ = &mut conversation => true,
        () = connection.evict.notified() => false,
        () = stopped => false,
    };
    if !has_ended && connection.has_asked.load(Relaxed) {
        Pin::new(&mut conversation).graceful_shutdown();
        (&mut conversation).await.ok();
    }
    drop(conversation);
    // A socket that is closed with unread bytes is reset, which loses the part of the answer that is still on its way.
    let (linger, mut nowhere) = (if has_ended { LINGER } else { Duration::ZERO }, sink());
    tokio::select! {
        _ = timeout(linger, copy(&mut stream, &mut nowhere)) => {}
        () = connection.evict.notified() => {}
    }
}

fn impatient(stream: TcpStream) -> io::Result<Pin<Box<TimeoutStream<TcpStream>>>> {
    stream.set_nodelay(true)?;
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(CLIENT_PATIENCE));
    Ok(Box::pin(stream))
}
