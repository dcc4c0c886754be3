//! The `handover` binary, run as a user would. Tests that need outside servers are ignored by default; `.ci/run` runs
//! them.
#![cfg(unix)]

mod commands;
mod crashes;
mod docs;
mod mcp;
mod real_model;
mod router;
mod sandbox;
mod team_files;
// Elsewhere the roots to trust cannot be given in a variable.
#[cfg(target_os = "linux")]
mod tls;
mod tools;
