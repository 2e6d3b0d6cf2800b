//! `demo`: a short story on the terminal, then a larger example to explore in the console.

mod story;
mod wholesale;

use anyhow::Result;
use clap::Args;
use crosstie_hub::{Caller, Hub};
use serde_json::json;

use super::serve::ListenOptions;
use crate::{
    options::{GlobalOptions, hub_options, local_user},
    output::note,
};

#[derive(Args)]
pub struct Demo {
    /// Exit after the sample sync, without serving the console. --json does so too
    #[arg(long)]
    no_serve: bool,
    #[command(flatten)]
    listening: ListenOptions,
}

impl Demo {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        let listener = (!self.no_serve && !global.json).then(|| self.listening.bind()).transpose()?;
        let folder = tempfile::Builder::new().prefix("crosstie-demo-").tempdir()?.keep().canonicalize()?;
        let hub = Hub::open(&folder.join("crosstie.db").to_string_lossy(), hub_options())?;
        let repo = hub.repo("main", Caller::system());
        let transcript = story::play(&folder, &repo)?;
        global.print(&json!({"folder": folder, "status": repo.monitor().status()?}), |_| transcript)?;
        let Some(listener) = listener else { return Ok(()) };

        let business = folder.join(wholesale::NAME);
        wholesale::set_up(&business, &hub)?;
        let (address, token) =
            (listener.local_addr()?, hub.tokens(&local_user()).create_first()?.unwrap_or_default());
        note(format_args!(
            "\nListening on http://{address}. The console has a wholesaler's systems too, with work for a steward:\n\n   \
             http://{address}/console/{}/overview#token={token}\n\n\
             To try loading a file, take {}. Ctrl-C ends the demo.",
            wholesale::NAME,
            business.join(crosstie_examples::wholesale::LEADS.name).display(),
        ));
        Ok(crosstie_server::serve(&hub, listener, None)?)
    }
}
