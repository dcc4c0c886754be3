//! What providers, URL tools and MCP servers share of HTTP.

mod client;
mod headers;

#[cfg(any(feature = "mcp", feature = "router"))]
pub(crate) use self::client::describe;
pub(crate) use self::client::{BodyError, Endpoint, Response, SendError, read_ahead, read_body};
pub use self::headers::Headers;
pub(crate) use self::headers::{insert_secret, mask_whole_secrets, quote, secret_from_env};
