//! Teams and scripted models from TOML files.
//!
//! A file is parsed into the structs of `format`, and `team` turns those into calls on the ordinary
//! builders. A mistake does not stop the loading. It is collected in `diagnostics`, so that all of
//! a file's mistakes are reported at once, each with its line.
//!
//! This folder uses only the crate's public API, so a file can do nothing that a program cannot.
//! `tests/team_file_is_public.rs` proves that by compiling these modules as an outside crate.
//!
//! Conversation tests are TOML files too, and share the modules that show a mistake at its line.

mod agents;
mod definitions;
mod description;
pub(crate) mod diagnostics;
mod files;
mod format;
mod guardrails;
mod handoffs;
mod headers;
pub(crate) mod hints;
mod load;
mod loader;
mod locations;
mod mcp;
mod models;
mod programs;
mod providers;
mod reuse;
mod routers;
mod script;
mod script_from_file;
pub(crate) mod source;
mod supplied;
mod team;
mod template;
mod template_check;
mod tools;
mod urls;
pub(crate) mod values;
mod wording;

pub use self::load::TeamFile;
pub use self::loader::TeamLoader;
