//! Tests of the built program, from outside.

mod access;
mod api;
mod applications;
mod commands;
mod console;
mod datahub;
mod flows;
mod init;
mod limits;
mod manual;
mod matching;
mod office;
mod outages;
mod plans;
mod privacy;
mod promises;
mod stewardship;
mod subscriptions;
mod support;
