//! Access tokens and sessions. Only their digests are kept.

use crosstie_engine::{Digest, Session, Token};
use crosstie_model::Moment;

use crate::{
    Result, Transaction,
    cell::row,
    codec::pack,
    schema::{SESSION, TOKEN},
    transaction::body,
};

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

    /// A hash of this digest and a secret, which reveals nothing of the digest to anyone who lacks the secret.
    pub fn sealed_with(&self, secret: &str) -> Digest {
        let mut sealed = [0; 16];
        let mut hasher = blake3::Hasher::new_keyed(self.0.as_bytes());
        hasher.update(secret.as_bytes()).finalize_xof().fill(&mut sealed);
        Digest(sealed)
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

    pub fn live_session(&mut self, digest: TokenDigest, now: Moment) -> Result<Option<Session>> {
        let sql = "SELECT body FROM session WHERE digest = ?1 AND expires > ?2";
        Ok(self.select_bodies(sql, &row![digest.0.as_bytes().to_vec(), now.0])?.pop())
    }

    pub fn add_session(&mut self, digest: TokenDigest, expires: Moment, session: &Session) -> Result<()> {
        self.add(SESSION, [row![digest.0.as_bytes().to_vec(), expires.0, pack(session)]])
    }

    pub fn remove_session(&mut self, digest: TokenDigest) -> Result<()> {
        self.remove(SESSION, [row![digest.0.as_bytes().to_vec()]])
    }

    pub fn remove_expired_sessions(&mut self, now: Moment) -> Result<()> {
        self.execute("DELETE FROM session WHERE expires <= ?1", &row![now.0])
    }
}
