//! Access tokens. Only their digests are kept.

use crosstie_engine::Token;

use crate::{Result, Transaction, cell::row, codec::pack, schema::TOKEN, transaction::body};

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

    pub fn token(&mut self, digest: TokenDigest) -> Result<Option<Token>> {
        self.get_one(TOKEN, row![digest.0.as_bytes().to_vec()], |cells| {
            cells.text().and_then(|_| body(cells))
        })
    }

    pub fn token_named(&mut self, name: &str) -> Result<Option<Token>> {
        Ok(self.select_bodies("SELECT body FROM token WHERE name = ?1", &row![name])?.pop())
    }

    pub fn tokens(&mut self) -> Result<Vec<Token>> {
        self.select_bodies("SELECT body FROM token ORDER BY name", &[])
    }

    pub fn add_token(&mut self, digest: TokenDigest, token: &Token) -> Result<()> {
        self.add(TOKEN, [row![digest.0.as_bytes().to_vec(), token.name.as_str(), pack(token)]])
    }

    pub fn update_token(&mut self, token: &Token) -> Result<()> {
        self.execute("UPDATE token SET body = ?2 WHERE name = ?1", &row![token.name.as_str(), pack(token)])
    }
}
