//! Crosstie's schema and its set-based reads and writes.
