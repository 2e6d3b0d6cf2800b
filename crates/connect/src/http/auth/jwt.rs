//! Signed assertions, by RFC 7523.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use crosstie_model::flow::{Jwt, JwtAlgorithm};
use jiff::Timestamp;
use ring::{
    rand::SystemRandom,
    signature::{self, EcdsaKeyPair, RsaEncoding, RsaKeyPair},
};
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use serde_json::{Value as Json, json};

use crate::{Fault, secrets::Secrets};

/// Some servers refuse an assertion that lasts longer.
const LIFE_SECONDS: i64 = 180;

pub(super) struct Assertion {
    header: Json,
    claims: Json,
    key: Key,
}

enum Key {
    Rsa(RsaKeyPair, &'static dyn RsaEncoding),
    Elliptic(EcdsaKeyPair),
}

impl Assertion {
    pub fn new(settings: &Jwt, secrets: &Secrets) -> Result<Self, Fault> {
        // An environment variable often has a backslash and an `n` in place of each line break.
        let pem = secrets.expand(&settings.key)?.replace("\\n", "\n");
        let der = PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok();
        let rsa = |padding| match der.as_ref()? {
            PrivateKeyDer::Pkcs1(key) => {
                RsaKeyPair::from_der(key.secret_pkcs1_der()).ok().map(|key| Key::Rsa(key, padding))
            }
            key => RsaKeyPair::from_pkcs8(key.secret_der()).ok().map(|key| Key::Rsa(key, padding)),
        };
        let elliptic = || {
            let algorithm = &signature::ECDSA_P256_SHA256_FIXED_SIGNING;
            EcdsaKeyPair::from_pkcs8(algorithm, der.as_ref()?.secret_der(), &SystemRandom::new())
                .ok()
                .map(Key::Elliptic)
        };
        let (name, key) = match settings.algorithm {
            JwtAlgorithm::Rs256 => ("RS256", rsa(&signature::RSA_PKCS1_SHA256)),
            JwtAlgorithm::Ps256 => ("PS256", rsa(&signature::RSA_PSS_SHA256)),
            JwtAlgorithm::Es256 => ("ES256", elliptic()),
        };
        let unfit = || {
            Fault::Misconfigured(format!(
                "the jwt's key is no private key for {name}. Give an RSA key, or for ES256 a P-256 one, in PEM (PKCS #8), without a password"
            ))
        };
        let mut header = json!({"alg": name, "typ": "JWT"});
        if let Some(id) = &settings.key_id {
            header["kid"] = secrets.expand(id)?.into();
        }
        let claims = settings.claims.iter().map(|(name, value)| Ok((name, secrets.expand(value)?)));
        Ok(Self { header, claims: claims.collect::<Result<_, Fault>>()?, key: key.ok_or_else(unfit)? })
    }

    pub fn sign(&self) -> Result<String, Fault> {
        let (mut claims, now) = (self.claims.clone(), Timestamp::now().as_second());
        (claims["iat"], claims["exp"], claims["jti"]) =
            (now.into(), (now + LIFE_SECONDS).into(), super::nonce().into());
        let signed = [&self.header, &claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let signature = match &self.key {
            Key::Rsa(key, padding) => {
                let mut signature = vec![0; key.public().modulus_len()];
                key.sign(*padding, &SystemRandom::new(), signed.as_bytes(), &mut signature)
                    .map(|()| signature)
            }
            Key::Elliptic(key) => {
                key.sign(&SystemRandom::new(), signed.as_bytes()).map(|signature| signature.as_ref().into())
            }
        };
        let signature = signature.map_err(|_| Fault::Stopped("the jwt cannot be signed".into()))?;
        Ok(format!("{signed}.{}", BASE64.encode(signature)))
    }
}
