//! `serve`: sets up logging and the first token, and starts the server.

use std::{env, io, net::TcpListener};

use anyhow::{Result, anyhow};
use clap::{Args, ValueEnum};
use crosstie_hub::{FixedToken, Hub, Options};
use crosstie_model::Limits;
use tracing_subscriber::filter::LevelFilter;

use crate::{
    options::{EntityLimits, GlobalOptions, hub_options, local_user},
    output::note,
};

#[derive(Args)]
pub struct ListenOptions {
    /// The host and port to listen on
    #[arg(long, value_name = "ADDRESS", env = "CROSSTIE_LISTEN", default_value = "127.0.0.1:7070")]
    listen: String,
}

impl ListenOptions {
    pub fn bind(&self) -> Result<TcpListener> {
        TcpListener::bind(&self.listen).map_err(|error| {
            anyhow!("cannot listen on {}: {error}. Give --listen a free HOST:PORT", self.listen)
        })
    }
}

#[derive(Args)]
struct LogOptions {
    /// The format of the log, which goes to standard error
    #[arg(long, env = "CROSSTIE_LOG_FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// How much to log: error, warn or info
    #[arg(long, env = "CROSSTIE_LOG_LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    listening: ListenOptions,
    /// The largest request body to accept, in bytes
    #[arg(long, env = "CROSSTIE_BODY_BYTES", default_value_t = Limits::default().body_bytes)]
    body_bytes: usize,
    /// The most entities to accept in one request
    #[arg(long, env = "CROSSTIE_BODY_ENTITIES", default_value_t = Limits::default().body_entities)]
    body_entities: usize,
    /// The most values to accept in one request, over all of its entities
    #[arg(long, env = "CROSSTIE_BODY_VALUES", default_value_t = Limits::default().body_values)]
    body_values: usize,
    /// The most connections to keep open at once
    #[arg(long, env = "CROSSTIE_CONNECTIONS", default_value_t = Limits::default().connections as u16)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    connections: u16,
    #[command(flatten)]
    limits: EntityLimits,
    #[command(flatten)]
    logging: LogOptions,
}

impl Serve {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        let Self { listening, body_bytes, body_entities, body_values, connections, limits, logging } = self;
        let limits = Limits {
            body_bytes,
            body_entities,
            body_values,
            connections: connections.into(),
            ..limits.into()
        };
        // Never go below `info`: at `debug`, libraries log queries and bodies, which hold users' data.
        let level = logging.log_level.min(LevelFilter::INFO);
        let log = tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).with_max_level(level);
        match logging.log_format {
            LogFormat::Text => log.init(),
            LogFormat::Json => log.json().flatten_event(true).init(),
        }
        let listener = listening.bind()?;
        let hub = Hub::open(&global.db, Options { limits, ..hub_options() })?;
        // The token has no flag, because any user of the machine can read a process's command line.
        let token = env::var("CROSSTIE_TOKEN").ok().filter(|secret| !secret.trim().is_empty());
        let address = listener.local_addr()?;
        let greeting =
            format!("Listening on http://{address}. That is the console, and /docs/ describes the API");
        if logging.log_format == LogFormat::Json {
            tracing::info!("{greeting}")
        } else {
            note(greeting)
        }
        if token.is_none()
            && let Some(secret) = hub.tokens(&local_user()).create_first()?
        {
            note(format_args!("The admin token, which is shown only this once: {secret}"));
        }
        Ok(crosstie_server::serve(&hub, listener, token.map(|secret| FixedToken::new(secret.trim())))?)
    }
}
