//! Roles, tokens and sessions: who may do what.

use crosstie_model::{Moment, Text};
use minicbor::{Decode, Encode};

use crate::state::coded;

coded! {
    Role {
        /// Everything, models and tokens included.
        Admin = 0 "admin",
        /// Reads, sends and corrects data.
        Steward = 1 "steward",
        Reader = 2 "reader",
        /// One system: its own batches and its own channel.
        Source = 3 "source",
    }
}

/// What a token allows.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Grant {
    #[n(0)]
    pub role: Role,
    /// The one repository that it is limited to, or None for every repository.
    #[n(1)]
    pub repo: Option<Text>,
    /// The source that a token with the role `source` acts for.
    #[n(2)]
    pub source: Option<Text>,
    /// The domains that a reader is limited to. If it is empty, the reader sees them all.
    #[n(3)]
    pub domains: Vec<Text>,
    #[n(4)]
    pub unmasked: bool,
}

/// What a call requires of its caller, besides a token that covers the repository.
#[derive(Clone, Copy, Debug)]
pub enum Need<'n> {
    /// The call shows nothing, or checks again once it knows what it is about.
    Nothing,
    /// The call shows several domains, and leaves out those that the caller may not read.
    Overview,
    Read {
        domain: &'n str,
    },
    /// The call shows data of any domain, so a reader who is limited to some may not make it.
    ReadAll,
    /// To see what became of one source's batches and requests.
    Follow {
        domain: &'n str,
        source: &'n str,
    },
    Send {
        source: &'n str,
    },
    /// To take requests, which are never masked.
    Receive {
        source: &'n str,
    },
    Steward,
    Admin,
}

impl Grant {
    pub fn everything() -> Self {
        Self { role: Role::Admin, repo: None, source: None, domains: Vec::new(), unmasked: true }
    }

    pub fn covers(&self, repo: &str) -> bool {
        self.repo.as_ref().is_none_or(|own| own.as_str() == repo)
    }

    pub fn sees_masked(&self) -> bool {
        self.role == Role::Admin || self.unmasked
    }

    pub fn allows(&self, need: Need) -> bool {
        let reads = |domain| self.domains.is_empty() || self.domains.iter().any(|own| own.as_str() == domain);
        match (self.role, need) {
            (Role::Admin, _) | (_, Need::Nothing) => true,
            (Role::Steward, need) => !matches!(need, Need::Admin | Need::Receive { .. }),
            (Role::Reader, Need::Overview) => true,
            (Role::Reader, Need::Read { domain } | Need::Follow { domain, .. }) => reads(domain),
            (Role::Reader, Need::ReadAll) => self.domains.is_empty(),
            (
                Role::Source,
                Need::Follow { source, .. } | Need::Send { source } | Need::Receive { source },
            ) => self.source.as_deref() == Some(source),
            (Role::Reader | Role::Source, _) => false,
        }
    }
}

/// What is stored of a token, besides the digest of its secret. A revoked token is kept, so that its name is never
/// given to another.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Token {
    #[n(0)]
    pub name: Text,
    #[n(1)]
    pub grant: Grant,
    #[n(2)]
    pub created_at: Moment,
    #[n(3)]
    pub expires_at: Option<Moment>,
    #[n(4)]
    pub revoked_at: Option<Moment>,
}

/// A browser's sign-in. Its secret is kept only as a digest.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(flat)]
pub enum Session {
    /// The user signed in with the token of this name.
    #[n(0)]
    OfToken(#[n(0)] Text),
    /// The user signed in with a node's fixed token. This is a digest of that token and the session's secret
    /// together, so that a copy of the database gives no way to test a guess at the token.
    #[n(1)]
    OfFixedToken(#[n(0)] crate::Digest),
}

coded! {
    TokenState {
        Active = 0 "active",
        Expired = 1 "expired",
        Revoked = 2 "revoked",
    }
}

impl Token {
    pub fn state(&self, now: Moment) -> TokenState {
        match (self.revoked_at, self.expires_at) {
            (Some(_), _) => TokenState::Revoked,
            (_, Some(expiry)) if expiry <= now => TokenState::Expired,
            _ => TokenState::Active,
        }
    }
}
