//! Crosstie's service layer.
