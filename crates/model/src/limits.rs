/// The sizes past which input is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub body_bytes: usize,
    pub entity_bytes: usize,
    pub depth: usize,
    pub id_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { body_bytes: 64 << 20, entity_bytes: 1 << 20, depth: 32, id_bytes: 1024 }
    }
}
