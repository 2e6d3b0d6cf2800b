//! Access tokens. Only their digests are kept.

use crate::{Result, Transaction, cell::row, schema::TOKEN};

#[derive(Clone, Copy)]
pub struct TokenDigest(blake3::Hash);

impl TokenDigest {
    /// The hub's tokens are long and random, so a fast hash is enough.
    pub fn of(secret: &str) -> Self {
        Self(blake3::hash(secret.as_bytes()))
    }

    /// Takes the same time wherever the two differ.
    pub fn matches(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Transaction<'_> {
    pub fn has_tokens(&mut self) -> Result<bool> {
        Ok(!self.select("SELECT name FROM token LIMIT 1", &[], |cells| cells.text())?.is_empty())
    }

    pub fn token_name(&mut self, digest: TokenDigest) -> Result<Option<String>> {
        self.get_one(TOKEN, row![digest.0.as_bytes().to_vec()], |cells| cells.text())
    }

    pub fn add_token(&mut self, digest: TokenDigest, name: &str) -> Result<()> {
        self.add(TOKEN, [row![digest.0.as_bytes().to_vec(), name]])
    }
}
