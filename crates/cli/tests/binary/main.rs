//! Tests of the built program, from outside.

mod access;
mod api;
mod commands;
mod flows;
mod outages;
mod stewardship;
mod subscriptions;
mod support;
