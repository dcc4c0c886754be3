//! The HTTP client that providers, URL tools and MCP servers share, and its care for keys.

mod ascii;
mod body;
mod cause;
mod client;
mod endpoint;
mod headers;
mod masking;
mod sensitive;

pub(crate) use self::ascii::escape_to_ascii;
pub(crate) use self::body::{BodyError, read_ahead, read_body};
pub(crate) use self::cause::{BoxError, describe};
pub(crate) use self::endpoint::{Endpoint, Response, SendError};
pub use self::headers::Headers;
pub(crate) use self::headers::{insert_secret, secret_from_env};
pub(crate) use self::masking::{mask_whole_secrets, quote, quote_without, secrets};
