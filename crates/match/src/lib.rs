//! Crosstie's text comparisons for matching.
