//! Encrypts a rotated refresh token, under a key from the environment.

use ring::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    digest::{SHA256, SHA256_OUTPUT_LEN, digest},
    hkdf,
};

use crate::{Fault, secrets::Secrets};

const VARIABLE: &str = "CROSSTIE_SECRET_KEY";
const MIN_KEY_LENGTH: usize = 16;

/// The stored bytes are a digest of the first refresh token, which came from the environment, then a nonce,
/// and then the ciphertext.
pub(super) struct TokenCipher {
    key: LessSafeKey,
    origin: Vec<u8>,
}

impl TokenCipher {
    pub fn new(first_token: &str, secrets: &Secrets) -> Result<Self, Fault> {
        let secret = secrets.variable(VARIABLE).ok().filter(|secret| secret.len() >= MIN_KEY_LENGTH).ok_or_else(|| {
            Fault::Misconfigured(format!("a refresh token is stored encrypted. Set {VARIABLE} to {MIN_KEY_LENGTH} or more random characters"))
        })?;
        let material =
            hkdf::Salt::new(hkdf::HKDF_SHA256, b"crosstie refresh token").extract(secret.as_bytes());
        let key = material
            .expand(&[], &CHACHA20_POLY1305)
            .map(UnboundKey::from)
            .expect("a key is short enough for HKDF");
        Ok(Self {
            key: LessSafeKey::new(key),
            origin: digest(&SHA256, first_token.as_bytes()).as_ref().into(),
        })
    }

    pub fn encrypt(&self, token: &str) -> Vec<u8> {
        let (nonce, mut text): ([u8; NONCE_LEN], _) = (rand::random(), token.as_bytes().to_vec());
        let sealed =
            self.key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut text);
        sealed.expect("a token is short enough to seal");
        [&self.origin, &nonce[..], &text].concat()
    }

    /// Returns `None` if the environment now has another first token. Setting a new one is how an admin
    /// starts over.
    pub fn decrypt(&self, sealed: &[u8]) -> Result<Option<String>, Fault> {
        if sealed.get(..SHA256_OUTPUT_LEN) != Some(&self.origin) {
            return Ok(None);
        }
        let opened = sealed[SHA256_OUTPUT_LEN..].split_first_chunk().and_then(|(nonce, text)| {
            let mut text = text.to_vec();
            let plain =
                self.key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), &mut text).ok()?;
            String::from_utf8(plain.into()).ok()
        });
        let remedy = format!(
            "the stored refresh token was sealed under another {VARIABLE}. Set that one, or give a new refresh_token"
        );
        opened.map(Some).ok_or(Fault::Misconfigured(remedy))
    }
}
