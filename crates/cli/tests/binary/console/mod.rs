//! The console: a steward's day in a real browser, and its guards over plain HTTP.

mod browser;
mod day;
mod forms;
mod guards;
mod visitor;
