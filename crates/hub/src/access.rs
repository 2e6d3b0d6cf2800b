//! Tokens. The secret is shown once, and only its digest is stored.

use crosstie_model::is_valid_name;
use crosstie_store::{Lock, Patience, TokenDigest, Transaction};
use rand::distr::{Alphanumeric, SampleString};

use crate::{Error, Hub, Result};

/// A token that the operator chose, which lives only in this process.
#[derive(Clone, Copy)]
pub struct FixedToken(TokenDigest);

impl FixedToken {
    pub fn new(secret: &str) -> Self {
        Self(TokenDigest::of(secret))
    }

    pub fn is(&self, secret: &str) -> bool {
        self.0.matches(&TokenDigest::of(secret))
    }
}

impl Hub {
    pub fn create_token(&self, name: &str) -> Result<String> {
        if !is_valid_name(name) {
            return Err(Error::Invalid("a token's name is 1 to 64 letters, digits, _ and -".into()));
        }
        self.issue(self.0.store.write()?, name)
    }

    /// Makes a token if the database has none. Of nodes that start at once, one gets it.
    pub fn create_first_token(&self) -> Result<Option<String>> {
        let mut tx = self.0.store.write()?;
        tx.lock(Lock::Name("first token"), Patience::Wait)?;
        if tx.has_tokens()? { Ok(None) } else { self.issue(tx, "admin").map(Some) }
    }

    pub fn knows_token(&self, secret: &str) -> Result<bool> {
        Ok(self.0.store.read()?.token_name(TokenDigest::of(secret))?.is_some())
    }

    fn issue(&self, mut tx: Transaction<'_>, name: &str) -> Result<String> {
        let secret = format!("xt_{}", Alphanumeric.sample_string(&mut rand::rng(), 40));
        tx.add_token(TokenDigest::of(&secret), name)?;
        self.commit(tx)?;
        Ok(secret)
    }
}
