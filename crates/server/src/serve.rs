//! Starts the workers, the scheduler and the HTTP server, and stops them on a signal.

use std::{io, net::TcpListener, sync::Arc, time::Duration};

use crosstie_flow::{Runner, Scheduler};
use crosstie_hub::{FixedToken, Hub, Workers};
use tokio::sync::{Semaphore, watch};

use crate::{app::App, connections, metrics, routes};

/// How long a stopping server waits for the requests that are under way.
const GRACE: Duration = Duration::from_secs(10);
const SCANS_AT_ONCE: usize = 2;
const READS_AT_ONCE: usize = 8;
const FETCHES_AT_ONCE: usize = 4;

/// Serves until SIGTERM or Ctrl-C, then finishes the requests and the chunks that are under way.
pub fn serve(hub: &Hub, listener: TcpListener, token: Option<FixedToken>) -> io::Result<()> {
    let _workers = Workers::start(hub);
    let runner = Runner::default();
    let scheduler = Scheduler::start(hub, &runner);
    let (stop, stopping) = watch::channel(false);
    let app = App {
        hub: hub.clone(),
        runner,
        runs: scheduler.requests(),
        token,
        stopping,
        budget: Arc::default(),
        scans: Arc::new(Semaphore::new(SCANS_AT_ONCE)),
        reads: Arc::new(Semaphore::new(READS_AT_ONCE)),
        fetches: Arc::new(Semaphore::new(FETCHES_AT_ONCE)),
        latencies: metrics::latencies(),
    };
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Runtime::new()?;
    let served = runtime.block_on(async {
        let signal = stop_signal()?;
        let server =
            connections::accept(tokio::net::TcpListener::from_std(listener)?, routes::router(&app), &app);
        let deadline = async {
            signal.await;
            tracing::info!("stopping");
            stop.send_replace(true);
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! {
            () = server => {}
            () = deadline => tracing::warn!("some requests did not finish in time"),
        }
        Ok(())
    });
    // Any blocking call that is left is waiting for a lock and has answered no client, so it can be
    // abandoned.
    runtime.shutdown_timeout(Duration::from_secs(1));
    served
}

#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(windows)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await.unwrap_or_default() })
}
