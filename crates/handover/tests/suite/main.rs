//! The library, tested through its public API.
//!
//! Tests that need outside data or servers are ignored by default. `.ci/run` runs them.

mod applications;
mod custom_models;
mod custom_stores;
mod delegates;
mod faults;
mod guardrails;
mod layers;
mod library;
mod promises;
mod properties;
mod providers;
mod random;
mod repair;
mod reports;
mod routers;
mod service;
mod simulation;
mod stores;
mod support;
#[cfg(feature = "team-file")]
mod testing;
mod threads;
mod tools;
mod unlucky_timing;
mod workflows;
