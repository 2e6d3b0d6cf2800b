//! A short fingerprint, by which the hub recognises an entity or a request that it has seen before.

use minicbor::{Decode, Encode};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct Digest(#[cbor(with = "minicbor::bytes")] pub [u8; 16]);

impl Digest {
    pub(crate) fn of(content: &impl Encode<()>) -> Self {
        let mut bytes = Vec::with_capacity(512);
        minicbor::encode(content, &mut bytes).expect("writing to memory cannot fail");
        let mut digest = [0; 16];
        digest.copy_from_slice(&blake3::hash(&bytes).as_bytes()[..16]);
        Self(digest)
    }
}
