//! Flows as a user runs them, against REST systems on loopback, SQLite files and plain files.

mod child_rows;
mod codes;
mod cycles;
mod databases;
mod direct;
mod doubts;
mod dry_runs;
mod evidence;
mod examples;
mod files;
mod hub_flows;
mod key_edits;
mod keys;
mod killing;
mod new_tables;
mod ordinary;
mod preferring;
mod quotas;
mod redeploying;
mod round_trips;
mod stewardship;
mod support;
mod tables;
mod two_ways;
mod vendors;
