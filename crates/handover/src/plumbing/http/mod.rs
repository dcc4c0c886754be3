//! The HTTP client that every request goes through, and its care for keys.

mod ascii;
mod body;
mod cause;
mod client;
mod connect;
mod endpoint;
mod headers;
mod masking;
mod pool;
mod proxy;
mod redirect;
mod sensitive;
mod url_keys;

pub(crate) use self::ascii::escape_to_ascii;
pub(crate) use self::body::{Body, BodyError, read_body, read_body_watched, read_pieces};
pub(crate) use self::cause::{BoxError, describe};
pub use self::client::HttpClient;
pub(crate) use self::endpoint::Endpoint;
pub use self::headers::Headers;
pub(crate) use self::headers::{header_map, insert_secret, secret_from_env};
pub(crate) use self::masking::{Keys, quote_without};
pub(crate) use self::pool::{Response, SendError};
#[cfg(feature = "mcp")]
pub(crate) use self::sensitive::variable_holds_key;
