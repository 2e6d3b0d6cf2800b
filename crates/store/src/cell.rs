//! The values that both databases hold alike. No column is ever null.

use crate::{Result, StoreError};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Cell {
    Int(i64),
    Text(String),
    Blob(Vec<u8>),
}

pub(crate) type Row = Vec<Cell>;

impl From<i64> for Cell {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<u32> for Cell {
    fn from(number: u32) -> Self {
        Self::Int(number.into())
    }
}

/// For limits, where anything past the largest integer means "all".
impl From<usize> for Cell {
    fn from(number: usize) -> Self {
        Self::Int(i64::try_from(number).unwrap_or(i64::MAX))
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<Vec<u8>> for Cell {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Blob(bytes)
    }
}

macro_rules! row {
    ($($cell:expr),* $(,)?) => { Vec::from([$($crate::cell::Cell::from($cell)),*]) };
}
pub(crate) use row;

/// Takes a row's cells from left to right.
pub(crate) struct Cells(std::vec::IntoIter<Cell>);

impl Cells {
    pub fn of(row: Row) -> Self {
        Self(row.into_iter())
    }

    pub fn int<N: TryFrom<i64>>(&mut self) -> Result<N> {
        match self.0.next() {
            Some(Cell::Int(number)) => {
                N::try_from(number).map_err(|_| unexpected_cell("a number in its range"))
            }
            _ => Err(unexpected_cell("a number")),
        }
    }

    pub fn text(&mut self) -> Result<String> {
        match self.0.next() {
            Some(Cell::Text(text)) => Ok(text),
            _ => Err(unexpected_cell("text")),
        }
    }

    pub fn blob(&mut self) -> Result<Vec<u8>> {
        match self.0.next() {
            Some(Cell::Blob(bytes)) => Ok(bytes),
            _ => Err(unexpected_cell("bytes")),
        }
    }
}

pub(crate) fn unexpected_cell(expected: &str) -> StoreError {
    StoreError::Damaged(format!("a column that should hold {expected} does not"))
}
