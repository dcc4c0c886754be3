//! The `handover` binary, run as a user would. Tests that need outside servers are ignored by default; `.ci/run` runs
//! them.
#![cfg(unix)]

mod clients;
mod commands;
mod crashes;
mod docs;
mod fixtures;
mod limits;
mod mcp;
mod postgres;
mod real_model;
mod replicas;
mod router;
mod sandbox;
mod serve;
mod team_files;
// Elsewhere the roots to trust cannot be given in a variable.
#[cfg(target_os = "linux")]
mod tls;
mod tools;
