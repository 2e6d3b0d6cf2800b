//! Connectors, against real databases, real files and HTTP servers on loopback.

mod auth;
mod conformance;
mod http;
mod http_endings;
mod http_reads;
mod http_writes;
mod sql;
mod sql_ids;
mod sql_keys;
mod sql_schemas;
mod sql_trouble;
mod sql_urls;
mod sql_values;
mod support;
