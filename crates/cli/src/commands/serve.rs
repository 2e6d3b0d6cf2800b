//! `serve` and `token`.

use std::{env, io, net::TcpListener};

use anyhow::{Result, anyhow};
use crosstie_hub::{FixedToken, Hub, Options};
use crosstie_model::Limits;
use serde_json::json;

use crate::{arguments::Global, output::note};

pub fn run(global: &Global, address: &str, limits: Limits) -> Result<()> {
    tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).init();
    let listener = TcpListener::bind(address)
        .map_err(|error| anyhow!("cannot listen on {address}: {error}. Give --listen a free HOST:PORT"))?;
    let hub = Hub::open(&global.db, Options { limits, ..Options::default() })?;
    // Not a flag, because anyone on the machine can read a command line.
    let token = env::var("CROSSTIE_TOKEN").ok().filter(|secret| !secret.trim().is_empty());
    let address = listener.local_addr()?;
    note(format_args!("Listening on http://{address}. The API is described at http://{address}/docs/"));
    if token.is_none()
        && let Some(secret) = hub.create_first_token()?
    {
        note(format_args!("The admin token, which is shown only this once: {secret}"));
    }
    Ok(crosstie_server::serve(&hub, listener, token.map(|secret| FixedToken::new(secret.trim())))?)
}

pub fn create_token(global: &Global, name: &str) -> Result<()> {
    let secret = global.open()?.create_token(name)?;
    global.print(&json!({"name": name, "token": secret}), |_| vec![secret.clone()])
}
