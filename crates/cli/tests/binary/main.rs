//! Tests of the built program, from outside.

mod api;
mod commands;
mod outages;
mod support;
