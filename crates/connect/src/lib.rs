//! Crosstie's file formats.
