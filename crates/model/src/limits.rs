/// The sizes past which input is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub body_bytes: usize,
    /// Each entity of a body costs memory, however few bytes it has.
    pub body_entities: usize,
    pub entity_bytes: usize,
    pub depth: usize,
    pub id_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            body_bytes: 64 << 20,
            body_entities: 1_000_000,
            entity_bytes: 1 << 20,
            depth: 32,
            id_bytes: 1024,
        }
    }
}
