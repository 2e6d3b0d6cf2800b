//! `token` and `audit`.

use anyhow::Result;
use clap::{Args, Subcommand};
use crosstie_hub::{AuditQuery, NewToken, Page, Role, view::TokenView};

use crate::{
    arguments::{Global, Listing, code, local_user},
    output::{note, seconds},
};

#[derive(Subcommand)]
pub enum Tokens {
    /// Make a token for the repository, and show it this once
    Create {
        /// Who or what it is for
        name: String,
        /// admin, steward, reader or source
        #[arg(long, value_parser = code::<Role>, default_value = "admin")]
        role: Role,
        /// With --role source: the one whose batches and channel it is for
        #[arg(long)]
        source: Option<String>,
        /// With --role reader: limit it to this domain, and any others so named
        #[arg(long = "domain", value_name = "DOMAIN")]
        domains: Vec<String>,
        /// Let a steward or a reader see masked fields
        #[arg(long)]
        unmasked: bool,
        /// A period such as 90d, or an RFC 3339 time [default: never]
        #[arg(long)]
        expires: Option<String>,
        /// Make it for every repository
        #[arg(long)]
        all_repos: bool,
    },
    /// List the tokens of every repository, without their secrets
    List,
    /// Stop a token at once, on every node
    Revoke { name: String },
}

impl Tokens {
    pub fn run(self, global: &Global) -> Result<()> {
        let (hub, user) = (global.open()?, local_user());
        match self {
            Self::Create { name, role, source, domains, unmasked, expires, all_repos } => {
                let repo = if all_repos { "*".into() } else { global.repo.clone() };
                let made = hub.tokens(&user).create(&NewToken {
                    name,
                    role,
                    repo,
                    source,
                    domains,
                    unmasked,
                    expires,
                })?;
                note(describe(&made));
                global.print(&made, |made| made.token.iter().cloned().collect())
            }
            Self::List => global
                .print_page(&Page { items: hub.tokens(&user).list()?, next: None }, |token| {
                    [describe(token)]
                }),
            Self::Revoke { name } => {
                global.print(&hub.tokens(&user).revoke(&name)?, |token| vec![describe(token)])
            }
        }
    }
}

fn describe(token: &TokenView) -> String {
    let mut parts = vec![token.role.to_string()];
    parts.extend(token.source.iter().chain(&token.domains).map(|name| format!("of {name}")));
    parts.push(if token.repo == "*" { "in every repository".into() } else { format!("in {}", token.repo) });
    let unmasked = if token.unmasked { ", unmasked" } else { "" };
    let until = token.expires_at.as_ref().map(|at| format!(" (until {})", seconds(at))).unwrap_or_default();
    format!("{}: {}{unmasked}; {}{until}", token.name, parts.join(" "), token.state)
}

#[derive(Args)]
pub struct Audit {
    /// A token's name, or local:USER
    #[arg(long)]
    actor: Option<String>,
    /// Such as merge
    #[arg(long)]
    action: Option<String>,
    /// The ID of a record, or of anything else that was acted on
    #[arg(long)]
    subject: Option<String>,
    /// An RFC 3339 time
    #[arg(long)]
    since: Option<String>,
    #[arg(long)]
    until: Option<String>,
    /// Show instead what concerns every repository: the tokens made with --all-repos
    #[arg(long)]
    all_repos: bool,
    #[command(flatten)]
    listing: Listing,
}

impl Audit {
    pub fn run(self, global: &Global) -> Result<()> {
        let Self { actor, action, subject, since, until, all_repos, listing } = self;
        let (hub, query) = (global.open()?, AuditQuery { actor, action, subject, since, until });
        let repo = (!all_repos).then_some(global.repo.as_str());
        global.print_page(&listing.gather(|paging| hub.audit(&local_user(), repo, &query, paging))?, |deed| {
            let mut words = vec![deed.action.clone()];
            words.extend(deed.domain.iter().chain(deed.subjects.iter().take(4)).cloned());
            words.extend(
                deed.subjects
                    .get(4..)
                    .filter(|rest| !rest.is_empty())
                    .map(|rest| format!("and {} more", rest.len())),
            );
            words.extend(deed.detail.as_ref().map(|detail| format!("({detail})")));
            [format!("{}  {}  {}", seconds(&deed.at), deed.actor, words.join(" "))]
        })
    }
}
