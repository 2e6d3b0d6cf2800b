//! A connection that blocks, and that can give up on a server which has stopped answering.

use std::{
    future::poll_fn,
    pin::pin,
    task::{Poll, ready},
    time::Duration,
};

use tokio::{
    runtime::{Builder, Runtime},
    sync::mpsc::{UnboundedReceiver, unbounded_channel},
    task::JoinHandle,
    time::timeout,
};
use tokio_postgres::{
    AsyncMessage, Config, Row,
    error::{DbError, SqlState},
    types::{ToSql, Type},
};
use tokio_postgres_rustls::MakeRustlsConnect;

/// How long a dropped connection is given to close cleanly.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", causes(.0))]
    Driver(#[from] tokio_postgres::Error),
    #[error("it did not answer within {0:?}")]
    TimedOut(Duration),
    #[error("{0}")]
    Other(String),
}

impl Error {
    /// What the server said, if it is the server that refused.
    pub fn refusal(&self) -> Option<&DbError> {
        if let Self::Driver(error) = self { error.as_db_error() } else { None }
    }

    pub fn code(&self) -> Option<&SqlState> {
        self.refusal().map(DbError::code)
    }
}

fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

pub struct Client {
    driver: tokio_postgres::Client,
    /// How long to wait for each answer. Without it, a call waits for as long as the connection lasts.
    pub answer_timeout: Option<Duration>,
    notifications: UnboundedReceiver<()>,
    socket: Socket,
}

/// Drives the socket while a call waits. It must be dropped after the driver, whose own drop tells it to
/// close.
struct Socket {
    runtime: Runtime,
    task: JoinHandle<Result<(), tokio_postgres::Error>>,
}

impl Drop for Socket {
    fn drop(&mut self) {
        if !self.task.is_finished() {
            self.runtime.block_on(async { timeout(CLOSE_TIMEOUT, &mut self.task).await.ok() });
        }
    }
}

impl Client {
    /// Here `answer_timeout` also limits the whole handshake.
    pub(crate) fn open(
        config: &Config,
        tls: MakeRustlsConnect,
        answer_timeout: Duration,
    ) -> Result<Self, Error> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::Other(error.to_string()))?;
        let connected = runtime.block_on(async { timeout(answer_timeout, config.connect(tls)).await });
        let (driver, mut connection) = connected.map_err(|_| Error::TimedOut(answer_timeout))??;
        let (notify, notifications) = unbounded_channel();
        let task = runtime.spawn(poll_fn(move |context| {
            while let Some(message) = ready!(connection.poll_message(context)) {
                matches!(message?, AsyncMessage::Notification(_)).then(|| notify.send(()));
            }
            Poll::Ready(Ok(()))
        }));
        Ok(Self {
            driver,
            answer_timeout: Some(answer_timeout),
            notifications,
            socket: Socket { runtime, task },
        })
    }

    /// Pass the driver's futures to [`Self::wait`].
    pub fn driver(&self) -> &tokio_postgres::Client {
        &self.driver
    }

    /// Blocks until the call is answered. After a timeout the connection is closed, so that nothing more
    /// waits for it, and the server ends its transaction.
    pub fn wait<T>(&self, call: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T, Error> {
        let Socket { runtime, task } = &self.socket;
        let Some(answer_timeout) = self.answer_timeout else { return Ok(runtime.block_on(call)?) };
        let mut call = pin!(call);
        // Most rows of a read have arrived already, and need no timer.
        if let Poll::Ready(answer) =
            runtime.block_on(poll_fn(|context| Poll::Ready(call.as_mut().poll(context))))
        {
            return Ok(answer?);
        }
        let answer = runtime.block_on(async { timeout(answer_timeout, call).await });
        Ok(answer.inspect_err(|_| task.abort()).map_err(|_| Error::TimedOut(answer_timeout))??)
    }

    pub fn batch_execute(&self, sql: &str) -> Result<(), Error> {
        self.wait(self.driver.batch_execute(sql))
    }

    pub fn query_typed(
        &self,
        sql: &str,
        parameters: &[(&(dyn ToSql + Sync), Type)],
    ) -> Result<Vec<Row>, Error> {
        self.wait(self.driver.query_typed(sql, parameters))
    }

    /// Waits up to this long for a `NOTIFY`, and says whether one came. It consumes all that have arrived.
    pub fn is_notified(&mut self, within: Duration) -> Result<bool, Error> {
        match self.socket.runtime.block_on(async { timeout(within, self.notifications.recv()).await }) {
            Ok(Some(())) => {
                while self.notifications.try_recv().is_ok() {}
                Ok(true)
            }
            Ok(None) => Err(Error::Other("it closed the connection".into())),
            Err(_) => Ok(false),
        }
    }
}
