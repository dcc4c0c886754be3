//! A support team behind a server, and a client for that server.

mod ag_ui;
mod chat;
mod client;
mod server;
mod shop;
mod team;

pub use self::ag_ui::{AgUiRun, from_user};
pub use self::chat::Chat;
pub use self::client::{RequestExt, client, deltas, strings_at};
pub use self::server::{APP, OPERATOR, TestServer, listen, wait_until};
pub use self::shop::Shop;
