use std::{env, io, net::TcpListener};

use anyhow::{Result, anyhow};
use clap::{Args, ValueEnum};
use crosstie_hub::{FixedToken, Hub, Options};
use crosstie_model::Limits;
use tracing_subscriber::filter::LevelFilter;

use crate::{
    arguments::{Global, hub_options, local_user},
    output::note,
};

#[derive(Args)]
pub struct Listening {
    #[arg(long, value_name = "ADDRESS", env = "CROSSTIE_LISTEN", default_value = "127.0.0.1:7070")]
    listen: String,
}

impl Listening {
    pub fn bind(&self) -> Result<TcpListener> {
        TcpListener::bind(&self.listen).map_err(|error| {
            anyhow!("cannot listen on {}: {error}. Give --listen a free HOST:PORT", self.listen)
        })
    }
}

#[derive(Args)]
pub struct Logging {
    #[arg(long, env = "CROSSTIE_LOG_FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// error, warn or info
    #[arg(long, env = "CROSSTIE_LOG_LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum LogFormat {
    Text,
    /// One object a line
    Json,
}

pub fn run(global: &Global, listening: &Listening, limits: Limits, logging: &Logging) -> Result<()> {
    // Libraries log queries and bodies at the finer levels.
    let level = logging.log_level.min(LevelFilter::INFO);
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).with_max_level(level);
    match logging.log_format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    let listener = listening.bind()?;
    let hub = Hub::open(&global.db, Options { limits, ..hub_options() })?;
    // Not a flag, because anyone on the machine can read a command line.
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
