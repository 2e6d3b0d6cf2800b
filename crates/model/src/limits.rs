//! The limits on what a client may send.

/// The sizes past which input is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub body_bytes: usize,
    /// Entities are limited apart from bytes, since each costs memory however short it is.
    pub body_entities: usize,
    /// Values are limited for the same reason. A field, a cell and an item of a list each count as one.
    pub body_values: usize,
    pub entity_bytes: usize,
    pub depth: usize,
    pub id_bytes: usize,
    /// The most client connections. Together with the files that a node opens, they stay under the usual
    /// limit of 1,024 descriptors.
    pub connections: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            body_bytes: 64 << 20,
            body_entities: 1_000_000,
            body_values: 12_000_000,
            entity_bytes: 1 << 20,
            depth: 32,
            id_bytes: 1024,
            connections: 800,
        }
    }
}
