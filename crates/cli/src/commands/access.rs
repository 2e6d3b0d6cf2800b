//! `token`, which manages access, and `audit`, which shows who did what.

use anyhow::Result;
use clap::{Args, Subcommand};
use crosstie_hub::{AuditQuery, NewToken, Page, Role, view::TokenView};

use crate::{
    options::{GlobalOptions, ListOptions, local_user, parse_code},
    output::{note, to_the_second},
};

#[derive(Subcommand)]
pub enum Tokens {
    /// Create a token for the repository. Its secret is shown only this once
    Create {
        /// A name that says who or what it is for. The audit log shows it
        name: String,
        /// What it may do: admin, steward, reader or source
        #[arg(long, value_parser = parse_code::<Role>, default_value = "admin")]
        role: Role,
        /// With --role source: the source that it may send and fetch for
        #[arg(long)]
        source: Option<String>,
        /// With --role reader: let it read only this domain. Repeat it for several
        #[arg(long = "domain", value_name = "DOMAIN")]
        domains: Vec<String>,
        /// Let a steward or a reader see masked fields
        #[arg(long)]
        unmasked: bool,
        /// When it expires: a period such as 90d, or a time such as 2030-01-01T00:00:00Z [default: never]
        #[arg(long)]
        expires: Option<String>,
        /// Make it valid in every repository
        #[arg(long)]
        all_repos: bool,
    },
    /// List the tokens of every repository, without their secrets
    List,
    /// Revoke a token. It stops working at once, on every node
    Revoke {
        /// The token's name
        name: String,
    },
}

impl Tokens {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        let (hub, user) = (global.open()?, local_user());
        match self {
            Self::Create { name, role, source, domains, unmasked, expires, all_repos } => {
                let repo = if all_repos { "*".into() } else { global.repo.clone() };
                let created = hub.tokens(&user).create(&NewToken {
                    name,
                    role,
                    repo,
                    source,
                    domains,
                    unmasked,
                    expires,
                })?;
                note(describe(&created));
                global.print(&created, |created| created.token.iter().cloned().collect())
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
    let until =
        token.expires_at.as_ref().map(|at| format!(" (until {})", to_the_second(at))).unwrap_or_default();
    format!("{}: {}{unmasked}; {}{until}", token.name, parts.join(" "), token.state)
}

#[derive(Args)]
pub struct Audit {
    /// Only what was done with the token of this name, or on the command line by local:USER
    #[arg(long)]
    actor: Option<String>,
    /// Only this action, such as merge
    #[arg(long)]
    action: Option<String>,
    /// Only what was done to the record, or other thing, with this ID
    #[arg(long)]
    subject: Option<String>,
    /// Only what was done at or after this time, such as 2024-05-01T10:00:00Z
    #[arg(long)]
    since: Option<String>,
    /// Only what was done before this time
    #[arg(long)]
    until: Option<String>,
    /// Show the hub's own log instead, which has the tokens made with --all-repos
    #[arg(long)]
    all_repos: bool,
    #[command(flatten)]
    listing: ListOptions,
}

impl Audit {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        let Self { actor, action, subject, since, until, all_repos, listing } = self;
        let (hub, query) = (global.open()?, AuditQuery { actor, action, subject, since, until });
        let repo = (!all_repos).then_some(global.repo.as_str());
        global.print_page(
            &listing.collect_pages(|paging| hub.audit(&local_user(), repo, &query, paging))?,
            |entry| {
                let mut words = vec![entry.action.clone()];
                words.extend(entry.domain.iter().chain(entry.subjects.iter().take(4)).cloned());
                words.extend(
                    entry
                        .subjects
                        .get(4..)
                        .filter(|rest| !rest.is_empty())
                        .map(|rest| format!("and {} more", rest.len())),
                );
                words.extend(entry.detail.as_ref().map(|detail| format!("({detail})")));
                [format!("{}  {}  {}", to_the_second(&entry.at), entry.actor, words.join(" "))]
            },
        )
    }
}
