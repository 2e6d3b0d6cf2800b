//! A stored body is CBOR inside an LZ4 block. A record repeats its values in each source's view,
//! and compression takes the repeats out again.

use minicbor::{Decode, Encode};

use crate::{Result, StoreError};

/// LZ4 cannot shrink anything by more than this, so a longer stated length is damage, not an allocation to make.
const MAX_COMPRESSION_RATIO: usize = 256;

/// Fewer bodies than this are not worth handing to another thread.
pub(crate) const MIN_PARALLEL_BODIES: usize = 32;

pub(crate) fn pack(body: &impl Encode<()>) -> Vec<u8> {
    let mut plain = Vec::with_capacity(2048);
    minicbor::encode(body, &mut plain).expect("writing to memory cannot fail");
    lz4_flex::compress_prepend_size(&plain)
}

pub(crate) fn unpack<T: for<'b> Decode<'b, ()>>(packed: &[u8]) -> Result<T> {
    let (length, block) = lz4_flex::block::uncompressed_size(packed).map_err(unreadable)?;
    let plain =
        lz4_flex::decompress(block, length.min(block.len() * MAX_COMPRESSION_RATIO)).map_err(unreadable)?;
    minicbor::decode(&plain).map_err(unreadable)
}

pub(crate) fn unpacked_bytes(packed: &[u8]) -> usize {
    lz4_flex::block::uncompressed_size(packed).map_or(0, |(length, _)| length)
}

fn unreadable(cause: impl std::fmt::Display) -> StoreError {
    StoreError::Damaged(format!("a stored value cannot be read ({cause})"))
}
