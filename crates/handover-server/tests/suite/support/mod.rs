//! A support team behind a server, and a client for that server.

mod client;
mod server;
mod team;

pub use self::client::{RequestExt, deltas, strings_at};
pub use self::server::{APP, OPERATOR, TestServer, listen};
