//! Crosstie's rules, with no I/O.
