//! The handlers of the server's own API, and the bodies that they take and return.
//!
//! The doc comments on those bodies are also their descriptions in the OpenAPI document.

pub(crate) mod commands;
pub(crate) mod events;
pub(crate) mod graph;
pub(crate) mod identity;
pub(crate) mod listing;
pub(crate) mod markdown;
pub(crate) mod report;
pub(crate) mod status;
pub(crate) mod team;
pub(crate) mod threads;
