//! Tests of the `handover` binary, which is run as a user would run it.
//!
//! The tests that need outside programs are ignored by default. `.ci/run` provides those programs
//! and runs them.
#![cfg(unix)]

mod browser;
mod bursts;
mod clients;
mod commands;
mod connections;
mod crashes;
mod eval;
mod fixtures;
mod import;
mod incidents;
mod lifetime;
mod limits;
mod live_check;
mod manual;
mod mcp;
#[cfg(target_os = "linux")]
mod memory;
// On other systems the roots to trust cannot be given in an environment variable.
#[cfg(target_os = "linux")]
mod network;
mod orphans;
mod pgbouncer;
mod postgres;
mod postgres_settings;
mod real_model;
mod reload;
mod replicas;
mod report;
mod retrying_clients;
mod router;
mod search;
mod serve;
mod shop;
mod support;
mod team_file_parts;
mod team_files;
mod testing;
mod tools;
mod upgrades;
mod waiting_messages;
