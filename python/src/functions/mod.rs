//! Puts Python functions behind the engine's interfaces.

mod guardrails;
mod handoffs;
mod middleware;
mod models;
mod reply;
mod tools;

pub use self::guardrails::GuardrailDefinition;
pub use self::handoffs::{FunctionRouter, filter_with, read_from_context};
pub use self::middleware::FunctionMiddleware;
pub use self::models::{ModelDefinition, Script};
pub use self::tools::{FunctionSource, ToolDefinition};
